"""The HTML report in Chromium. Every test also fails on a console error, a dialog or a request."""

import os
import runpy
from pathlib import Path

import pytest
from drawn import MS, diagnosed, pipelined, serial
from playwright.sync_api import expect

from traceoverlap.analysis.timeline import length_without
from traceoverlap.report.figures import timeline_figure
from traceoverlap.report.html import render_page
from traceoverlap.report.page.shell import escaped, page_shell
from traceoverlap.units import format_time

SNAPSHOT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "snapshot.py"))
HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>\"'><a href='//x'>&lt;",
    "<b>%{x}</b> $x^2$ <br>%{meta}",
]

pytestmark = pytest.mark.skipif(
    not SNAPSHOT["find_chromium"]() and not os.environ.get("CI"), reason="Chromium is not on PATH"
)


@pytest.fixture(scope="module")
def browser():
    with SNAPSHOT["chromium"]() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    file, trouble = tmp_path / "report.html", []
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != file.as_uri() and trouble.append(request.url))

    def visit(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    page.close()
    assert trouble == []


def press(page, selector):
    page.locator(selector).first.click()
    page.wait_for_selector("#timeline[data-shows]")


def axis(page):
    return page.evaluate("timeline.layout.xaxis.range")


def bars(page, name, yaxis="y"):
    """The start and the end of each bar."""
    found = page.evaluate("([n, y]) => timeline.data.filter((t) => t.name === n && t.yaxis === y)", [name, yaxis])
    return [(start, start + length) for one in found for start, length in zip(one["base"], one["x"], strict=True)]


def drawn_text(page):
    return page.locator("#timeline").text_content()


def point_at(page, name, number=0):
    """Move the pointer to the middle of a bar of the recorded run, and return its label."""
    x, y = page.evaluate(
        """([name, n]) => {
          const { xaxis, yaxis } = timeline._fullLayout, box = timeline.getBoundingClientRect();
          const bar = timeline.data.find((trace) => trace.name === name);
          const x = xaxis._offset + xaxis.l2p(bar.base[n] + bar.x[n] / 2);
          return [box.x + x, box.y + yaxis._offset + yaxis.l2p(bar.y[n])];
        }""",
        [name, number],
    )
    page.mouse.move(x, y, steps=3)
    return page.locator("#timeline .hovertext")


def test_ticking_a_fix_redraws_the_possible_run_and_its_time(visit, tmp_path):
    diagnosis = diagnosed(serial(), tmp_path)
    page, result = visit(render_page(diagnosis)), diagnosis.result
    assert page.inner_text("h1") == result.verdict
    assert page.inner_text("#predicted").startswith(format_time(result.possible_ns))
    assert len(bars(page, "upload", "y2")) == 6

    press(page, "input[data-rank='0']")
    rest_ns = length_without(diagnosis, [finding.cause for finding in result.findings[1:]])
    assert page.inner_text("#predicted").startswith(format_time(rest_ns))
    assert f"Possible: {format_time(rest_ns)}" in drawn_text(page)
    assert bars(page, "upload", "y2") == []
    assert bars(page, "pageable download", "y2")[-1][1] == pytest.approx(rest_ns / MS, rel=0.01)

    press(page, "input[data-rank='0']")
    assert f"Possible: {format_time(result.possible_ns)}" in drawn_text(page)


def test_clicking_a_finding_zooms_to_its_worst_instance_and_the_view_keeps_the_zoom(visit, tmp_path):
    diagnosis = diagnosed(serial(20), tmp_path)
    page, worst = visit(render_page(diagnosis)), diagnosis.result.findings[1].evidence[0].worst
    whole = axis(page)
    press(page, "#finding-2 h3 button")
    start, end = zoom = axis(page)
    assert start <= worst.start_ns / MS - 1 < worst.end_ns / MS - 1 <= end < start + whole[1] / 4
    assert f"worst: {worst.call}" in drawn_text(page)
    expect(page.locator("#timeline")).to_be_in_viewport(ratio=0.95)

    press(page, "[data-view=engines]")
    assert "downloads" in drawn_text(page)
    assert "stream 13" not in drawn_text(page)
    assert axis(page) == zoom
    press(page, "#whole")
    assert axis(page) == whole


def test_a_long_run_gives_its_detail_on_a_click_or_a_drag(visit, tmp_path):
    page = visit(render_page(diagnosed(serial(800), tmp_path)))
    assert "Aggregated: 6,399" in drawn_text(page)
    assert bars(page, "kernel") == []
    for button in ("#detail", "#plan [data-zoom]"):
        press(page, button)
        assert bars(page, "kernel")[0] == pytest.approx((0.00203, 0.00303))
        press(page, "#whole")

    box = page.locator("#timeline .nsewdrag").first.bounding_box()
    x, y = box["x"] + box["width"] * 0.7, box["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y, steps=4)
    page.mouse.up()
    expect(page.locator("#place")).to_contain_text("Every recorded operation", timeout=60_000)
    start, end = axis(page)
    assert sum(start < bar[0] < end for bar in bars(page, "kernel")) == pytest.approx((end - start) / 0.005, abs=1)
    assert "has already ended" in drawn_text(page)

    page.mouse.dblclick(x, y)
    expect(page.locator("#timeline")).to_contain_text("Aggregated: 6,399", timeout=60_000)


def test_pointing_at_an_operation_tells_why_it_waited_and_joins_it_to_its_blocker(visit, tmp_path):
    page = visit(render_page(diagnosed(pipelined(), tmp_path)))
    assert page.locator("input").count() == 0
    assert "Possible" not in drawn_text(page)
    expect(point_at(page, "kernel")).to_contain_text("waited for an event of another stream", timeout=60_000)
    assert page.locator(".links .call, .links .blocker").count() == 2


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_names_stay_text(visit, tmp_path, name):
    export = serial(4, name=name, label=name)
    export.tables["TARGET_INFO_GPU"][0]["name"] = name
    page = visit(render_page(diagnosed(export, tmp_path, nvtx=name)))
    assert f"NVTX range '{name}'" in page.inner_text("main")
    assert f"range '{name}'" in page.inner_text("#finding-1")
    for bar in ("kernel", "NVTX range"):
        expect(point_at(page, bar, 1)).to_contain_text(name, timeout=60_000)
    assert page.locator("img, svg a").count() == 0


def test_a_figure_in_a_page_of_its_own_switches_its_view(visit, tmp_path):
    figure = timeline_figure(diagnosed(serial(name=HOSTILE[0]), tmp_path))
    page = visit(page_shell(HOSTILE[0], [f"<h1>{escaped(HOSTILE[0])}</h1>", figure]))
    assert page.title() == page.inner_text("h1") == HOSTILE[0]
    page.locator(".updatemenu-button", has_text="engines").click()
    expect(page.locator(".ytick").last).to_have_text("downloads", timeout=60_000)


def test_a_snapshot_is_a_png_of_the_figures_size(tmp_path):
    figure = timeline_figure(diagnosed(serial(), tmp_path))
    png = SNAPSHOT["figure_png"](figure, width=800)
    assert png[1:4] == b"PNG"
    assert (int.from_bytes(png[16:20]), int.from_bytes(png[20:24])) == (800, figure.layout.height)
