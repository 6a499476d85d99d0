"""The notebooks as a code host shows them: Markdown and stored HTML, with no script and no kernel."""

import os
import re
import runpy

import folds
import pytest
import refresh
from markdown_it import MarkdownIt
from places import ROOT

SNAPSHOT = runpy.run_path(str(ROOT / "docs" / "snapshot.py"))
WIDTH = 800

pytestmark = pytest.mark.skipif(
    not SNAPSHOT["find_chromium"]() and not os.environ.get("CI"), reason="Chromium is not on PATH"
)


@pytest.fixture(scope="module")
def long_names(template_runs):
    """The template's tables for kernels whose names have no place to break."""
    outputs = refresh.outputs(template_runs["long names"])
    pieces = [output.get("data", {}).get("text/html", "") for output in outputs]
    return [piece for piece in pieces if "<table" in piece and "<script" not in piece and "cutlass" in piece]


@pytest.fixture(scope="module")
def page(long_names):
    """The template runs first, because its kernel cannot start inside Playwright's event loop."""
    with SNAPSHOT["chromium"]() as browser:
        yield browser.new_page(viewport={"width": WIDTH, "height": 900})


@pytest.mark.parametrize("path", refresh.LESSONS, ids=lambda path: path.stem)
def test_a_fold_shows_only_its_title_until_it_is_opened(page, path):
    for _, fold in folds.stops(refresh.read(path)):
        html = MarkdownIt("commonmark").enable("table").render(fold.source)
        for name, picture in fold.attachments.items():
            html = html.replace(f"attachment:{name}", f"data:image/png;base64,{picture['image/png']}")
        page.set_content(html)
        assert page.inner_text("body").strip() == "Show the answer"
        assert page.locator("img:visible").count() == 0
        page.get_by_text("Show the answer").click()
        text = page.inner_text("body")
        assert "recorded" in text and not re.search(r"</?t[dr]|&#10;|```", text)
        widths = page.locator("img:visible").evaluate_all("all => all.map(one => one.naturalWidth)")
        assert len(widths) == len(fold.attachments) and all(widths)


def test_long_kernel_names_leave_every_table_on_the_screen(page, long_names):
    assert len(long_names) >= 3  # why, the work by name, and the critical path
    page.set_content("".join(long_names))
    edges = page.locator("td:visible").evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")
    assert max(edges) <= WIDTH


def test_a_time_and_an_id_beside_a_long_name_stay_on_one_line(page, long_names):
    page.set_content("".join(long_names))
    figures = page.locator("td:visible").filter(has_text=re.compile(r"^[\d.]+( [num])?s?$"))
    count_lines = """all => all.map(one => {
        const text = new Range();
        text.selectNodeContents(one);
        return text.getClientRects().length;
    })"""
    assert set(figures.evaluate_all(count_lines)) == {1}
