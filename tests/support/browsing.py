"""Opening a page in a browser, and using its timeline. Every visit fails on a console error, a dialog or a request."""

import os
import runpy
from contextlib import contextmanager

import pytest
from places import ROOT
from playwright.sync_api import expect, sync_playwright

SNAPSHOT = runpy.run_path(str(ROOT / "docs" / "snapshot.py"))
FIREFOX = os.environ.get("TRACEOVERLAP_FIREFOX")  # the program, to use in place of Chromium
needs_chromium = pytest.mark.skipif(
    not SNAPSHOT["find_chromium"]() and not os.environ.get("CI"), reason="Chromium is not on PATH"
)
PATIENCE_MS = 120_000  # for any condition; a busy machine can take a while
expect.set_options(timeout=PATIENCE_MS)

_BARS = """(viewer, [look, place]) => {
  const panel = viewer.panels[place], { run, axis } = panel;
  const tracks = run.tracks.filter((one) => one.look === look);
  const items = look ? tracks.flatMap((one) => run.itemsWithin(one, axis.from, axis.to)) : [viewer.state.chosen];
  return items.map((item) => {
    const rows = run[item.table], start = rows.start[item.row], end = start + rows.length[item.row];
    const [x, y] = panel.point(item, (Math.max(start, axis.from) + Math.min(end, axis.to)) / 2);
    return { start: run.origin + start, end: run.origin + end, x, y, id: rows.id?.[item.row] };
  }).sort((a, b) => a.start - b.start);
}"""
_COLOUR = """(canvas, [x, y]) => {
  const [red, green, blue, opacity] = canvas.getContext("2d").getImageData(x, y, 1, 1).data;
  return opacity ? "#" + [red, green, blue].map((part) => part.toString(16).padStart(2, "0")).join("") : null;
}"""


def wait_until(page, condition):
    """Playwright's own wait for a condition needs `eval`, which the page forbids."""
    for _ in range(PATIENCE_MS // 100):
        if page.evaluate(condition):
            return
        page.wait_for_timeout(100)
    pytest.fail(f"never true: {condition}")


class Timeline:
    """Times are on the trace's clock. A place is that of a run, from the top."""

    def __init__(self, page, number=0):
        self.page, self.element = page, page.locator(".traceoverlap-timeline").nth(number)

    def press(self, selector):
        self.page.locator(selector).first.click()
        self.page.wait_for_selector("[data-shows]")

    def text(self, selector):
        return self.element.locator(selector).first.inner_text()

    def plot(self, place=0):
        return self.element.locator("section .plot").nth(place)

    def lanes(self, place=0):
        return self.element.locator("section .names").nth(place).locator("> *").all_inner_texts()

    def range(self, place=0):
        script = (
            "(viewer, at) => ['from', 'to'].map((end) => viewer.panels[at].run.origin + viewer.panels[at].axis[end])"
        )
        return self.element.evaluate(script, place)

    def ticks(self):
        return self.element.evaluate("(viewer) => viewer.panels[0].ticks")

    def bars(self, look, place=0):
        """Those in view, each with its times and the middle of it in the picture."""
        return self.element.evaluate(_BARS, [look, place])

    def chosen(self):
        return self.bars(None)[0]

    def colour(self, x, y, place=0, layer=0):
        """Of a pixel of the picture, or with layer 1 of the marks upon it."""
        return self.plot(place).locator("canvas").nth(layer).evaluate(_COLOUR, [x, y])

    def strip_colour(self, x, y):
        return self.element.locator(".overview canvas").first.evaluate(_COLOUR, [x, y])

    def x_of(self, time_ns):
        start, end = self.range()
        return (time_ns - start) / (end - start) * self.plot().bounding_box()["width"]

    def hover(self, x, y, place=0):
        """The lines of the description under the pointer."""
        self.plot(place).hover(position={"x": x, "y": y})
        return self.element.locator("#tip:visible > *").all_inner_texts()

    def double_click(self):
        if FIREFOX:  # its driver sends two single clicks
            self.plot().dispatch_event("dblclick")
        else:
            self.plot().dblclick()

    def drag(self, start_ns, end_ns):
        self.plot().scroll_into_view_if_needed()
        box, mouse = self.plot().bounding_box(), self.page.mouse
        left, right = (box["x"] + self.x_of(time) for time in (start_ns, end_ns))
        mouse.move(left, box["y"] + 30)
        mouse.down()
        mouse.move(right, box["y"] + 30, steps=3)
        mouse.up()


@contextmanager
def _firefox():
    """An ordinary Firefox, by way of WebDriver BiDi."""
    with sync_playwright() as playwright:
        yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)


@pytest.fixture(scope="module")
def browser():
    with _firefox() if FIREFOX else SNAPSHOT["chromium"]() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    file, trouble = tmp_path / "report.html", []
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.set_default_timeout(PATIENCE_MS)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))

    def visit(html, ready="[data-shows]"):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        page.wait_for_selector(ready)
        return page, Timeline(page)

    yield visit
    page.close()
    assert trouble == []
