"""Static pictures of plotly figures, for the README and the notebooks. Needs Playwright, and Chromium on PATH."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright
from plotly.graph_objects import Figure

from traceoverlap.report.html import page_shell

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


def figure_png(figure: Figure, *, width: int = 1100, scale: float = 1) -> bytes:
    """Return a figure as a PNG of `width` times `scale` pixels, without its buttons."""
    still = Figure(figure)
    still.layout.update(width=width, updatemenus=[{"visible": False}] * len(still.layout.updatemenus))

    def shoot() -> bytes:
        with chromium() as browser:
            page = browser.new_page(viewport={"width": width + 100, "height": 900}, device_scale_factor=scale)
            page.set_content(page_shell("figure", [still]))
            page.wait_for_selector("body[data-ready]")
            return page.locator(".figure .svg-container").screenshot(style=".modebar { display: none }")

    with ThreadPoolExecutor(1) as pool:  # Playwright refuses a thread that runs an event loop, as a notebook's does
        return pool.submit(shoot).result()
