"""Pictures of figures and timelines, for the README and the notebooks. Needs Playwright, and Chromium on PATH."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright
from plotly.graph_objects import Figure

from traceoverlap.report.page.shell import figure_html, page_shell
from traceoverlap.report.viewer.element import MARK

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    """A headless browser."""
    if not (program := find_chromium()):
        raise RuntimeError(f"Found none of {', '.join(_NAMES)} on PATH. Install Chromium.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
        yield browser


def pictures(parts: Sequence[Figure | str], *, width: int = 1100, scale: float = 1) -> list[bytes]:
    """A PNG of `width` times `scale` pixels for each plotly figure, or HTML of a timeline, without its buttons.

    They share a page, because starting the browser takes longer than drawing them.
    """

    def still(part: Figure | str) -> str:
        if isinstance(part, str):
            html = part.replace(MARK, f"{MARK} data-still", 1)
        else:
            html = figure_html(Figure(part.data, part.layout.to_plotly_json() | {"width": width, "updatemenus": []}))
        return f'<div class="still" style="width: {width}px">{html}</div>'

    def shoot() -> list[bytes]:
        with chromium() as browser:
            page = browser.new_page(viewport={"width": width + 100, "height": 900}, device_scale_factor=scale)
            page.set_content(
                page_shell(
                    "pictures",
                    [
                        "<style>main { padding: 0 } [data-still] { margin: 0; padding: 4px 12px }</style>",
                        *map(still, parts),
                    ],
                )
            )
            page.wait_for_selector("body[data-ready]", timeout=120_000)
            return [one.screenshot() for one in page.locator(".still").all()]

    with ThreadPoolExecutor(1) as pool:  # Playwright refuses a thread that runs an event loop, as a notebook's does
        return pool.submit(shoot).result()
