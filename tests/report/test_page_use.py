"""The page as people use it: the first view, the ticks, a phone, and a notebook that is not trusted."""

import base64
import io
import re
from importlib.resources import files

import numpy as np
import pytest
from browsing import browser, needs_chromium, visit, wait_until
from drawn import MS, diagnosed, ranks, remarks, serial, snapshots
from loops import Program
from made_up import DOWN, PAGEABLE
from PIL import Image, ImageColor
from playwright.sync_api import expect

import traceoverlap
from traceoverlap import samples
from traceoverlap.api.figures import waterfall_figure
from traceoverlap.api.pages import render_page
from traceoverlap.api.scenes import diagnosis_scenes
from traceoverlap.core.units import format_time
from traceoverlap.report.drawing.style import LOOKS, Style
from traceoverlap.report.notebook import timeline_bundle
from traceoverlap.report.wording.times import each

__all__ = ["browser", "visit"]  # fixtures
pytestmark = needs_chromium


def tap(page, timeline, bar):
    """Playwright's own click would scroll the page."""
    box = timeline.plot().bounding_box()
    page.mouse.click(box["x"] + bar["x"], box["y"] + bar["y"])


def test_with_merged_chunks_the_possible_run_opens_on_its_work(visit):
    analysis = traceoverlap.analyze(samples.path("video_small-faulty"), nvtx="run")
    assert analysis.changes[0].fix.startswith("chunk=")
    _, timeline = visit(render_page(analysis._diagnosis))
    for step in ("#opening", "#next"):
        timeline.press(step)
        start, end = timeline.range(1)
        assert sum(bar["end"] - bar["start"] for bar in timeline.bars("kernel", 1)) > (end - start) / 2
    timeline.press("#whole")
    assert timeline.text("#where").startswith("steps 1 to ")


def test_a_fault_in_every_twentieth_step_is_in_the_first_view_of_both_runs(visit, tmp_path):
    _, timeline = visit(render_page(diagnosed(snapshots(), tmp_path)))
    start, end = timeline.range()
    assert end - start < 200 * MS
    assert any(start <= bar["start"] and bar["end"] <= end for bar in timeline.bars("pageable download"))
    assert timeline.bars("download", 1)


def test_the_time_for_what_is_ticked_stands_by_the_ticks_and_the_rows_name_their_lines(visit):
    analysis = traceoverlap.analyze(samples.path("train"))
    (page, timeline), steady = visit(render_page(analysis._diagnosis)), analysis.steady
    assert page.inner_text("#ticked b") == f"{each(steady, steady.possible_ns)} a step"
    lines = {finding.cause: finding.by_line[0].line.name for finding in steady.findings if finding.by_line}
    for row, change in zip(page.locator("#plan tr:has(input)").all_inner_texts(), steady.plan, strict=True):
        assert lines[change.cause] in row
    assert page.locator(".untrue").count() == 0

    for bit, change in enumerate(steady.plan):
        if change.fix != "no-sync":
            timeline.press(f"input[data-bit='{bit}']")
    alone = analysis.whatif("no-sync").steady
    assert page.inner_text("#ticked b") == f"{each(alone, alone.predicted_ns)} a step"
    assert page.locator(".untrue").count() == 1
    expect(page.locator("#ticked")).to_be_in_viewport()


def test_a_wait_that_leads_the_report_is_hidden_in_the_first_view_and_in_the_figure(visit, tmp_path):
    program = Program(tmp_path).train(30, before=lambda step: 10_000, label="step")
    analysis = traceoverlap.analyze(program.export.write(program.path))
    part, (page, timeline) = analysis.steady or analysis, visit(render_page(analysis._diagnosis))
    hidden = page.inner_text("#ticked b")
    assert f"With that wait hidden: {hidden.removesuffix(' a step')}" in part.verdict
    assert f"<b>Possible: {hidden}</b> with input" in remarks(analysis.timeline())
    assert len(timeline.bars("upload", 1)) > 3 * len(timeline.bars("upload"))
    timeline.press("input[data-bit]:checked")
    assert page.inner_text("#ticked") == "Tick a fix to see the run with it."


def test_an_idea_is_unticked_at_first_and_gives_the_time_of_its_row(visit, tmp_path):
    program = Program(tmp_path)
    program.send(10**8, host=PAGEABLE, rate=5_000), program.launch("stencil", 5_000, gridX=80_000)
    program.send(10**8, DOWN, PAGEABLE, rate=5_000)
    analysis = traceoverlap.analyze(program.export.write(program.path), start=0)
    part, (page, timeline) = analysis.steady or analysis, visit(render_page(analysis._diagnosis))
    assert part.plan and part.ideas
    assert page.locator("input:checked").count() == len(part.plan) and not page.locator(".untrue").count()
    planned = each(part, part.planned_ns)
    assert page.inner_text("#ticked b") == planned and f"Possible: {planned}" in remarks(analysis.timeline())
    for _ in part.ideas:
        timeline.press("input:not(:checked)")
    assert page.inner_text("#ticked b") == each(part, part.ideas[-1].predicted_ns)
    assert part.ideas[0].question in page.inner_text("#plan")


def test_the_profilers_cost_is_drawn_apart_and_is_no_part_of_what_the_ticks_gain(visit, tmp_path):
    program = Program(tmp_path)
    for number in range(600):
        program.launch(f"elementwise_kernel_{number % 20}", 2), program.work(20)
    analysis = traceoverlap.analyze(program.export.write(program.path))
    part, (page, timeline) = analysis.steady or analysis, visit(render_page(analysis._diagnosis))
    own, predicted = part.unprofiled.step_ns, part.whatif([change.fix for change in part.plan]).unprofiled
    assert own < 0.8 * part.step_ns and "profiler" not in page.inner_text("#plan")
    assert timeline.text(".title").endswith(f"({format_time(own)} without the profiler)")
    speedup = predicted.replay_ns / predicted.predicted_ns
    assert page.inner_text("#ticked").endswith(f"{each(part, predicted.predicted_ns)} a step, {speedup:.3g}x as fast")
    blocks = timeline.element.evaluate("(viewer) => viewer.panels[1].gains")
    assert [block["time_ns"] for block in blocks if block["title"] == "The profiler"] == [part.profiler_ns]
    assert blocks[-1]["end"] == pytest.approx(part.wall_ns, rel=0.01)


def test_a_kernels_whole_name_is_in_its_description(visit, tmp_path):
    signature = f"void cutlass::Kernel2<cutlass_80_tensorop_gemm>({'cutlass::Params<float>, ' * 120}int)"
    page, timeline = visit(render_page(diagnosed(serial(2, name=signature), tmp_path, start=0)))
    for place in (0, 1):
        bar = timeline.bars("kernel", place)[0]
        assert timeline.hover(bar["x"], bar["y"], place)[-1].startswith(f"full name: {signature[:200]}")
    timeline.plot(1).click(position={"x": bar["x"], "y": bar["y"]})
    assert page.locator("#chosen span").last.inner_text() == f"full name: {signature}"


def test_a_narrow_bar_keeps_the_part_of_its_name_that_tells_kernels_apart(visit):
    page, _ = visit("<!doctype html>", "html")
    page.add_script_tag(content=files("traceoverlap.report.viewer").joinpath("paint.js").read_text(encoding="utf-8"))
    cut = "(name) => [40, 20, 12, 8].map((letters) => shortened(name, letters))"
    name = "vectorized_elementwise_kernel<clamp_min>"
    assert page.evaluate(cut, name) == [name, "vectoriz…<clamp_min>", "clamp_min", "clamp_m…"]
    assert page.evaluate(cut, "batch_norm_backward")[2] == "batch_norm_…"


@pytest.mark.parametrize(("width", "height"), [(390, 660), (1280, 640)])
def test_a_clicked_bar_of_four_gpus_and_its_description_are_both_on_the_screen(visit, tmp_path, width, height):
    page, timeline = visit(render_page(diagnosed(ranks(), tmp_path, start=0)))
    page.set_viewport_size({"width": width, "height": height})
    wait_until(page, "timeline.panels[0].axis.width === timeline.panels[0].plot.clientWidth")
    bar = min(timeline.bars("communication (NCCL)"), key=lambda one: one["y"])
    page.evaluate("(down) => scrollBy(0, down)", timeline.plot().bounding_box()["y"] + bar["y"] - height + 30)
    tap(page, timeline, bar)
    description = page.locator("#kept").bounding_box()
    assert "nccl" in timeline.text("#chosen")
    assert 0 < timeline.plot().bounding_box()["y"] + bar["y"] < description["y"]
    assert round(description["y"] + description["height"]) <= height
    timeline.press("#close")
    assert not page.locator("#kept").is_visible()


def test_from_the_whole_run_a_click_on_the_strip_zooms_in_and_the_worst_leads_back_to_its_card(visit, tmp_path):
    diagnosis = diagnosed(serial(100), tmp_path)
    page, timeline = visit(render_page(diagnosis))
    timeline.press("#whole")
    page.locator(".overview").click(position={"x": 0.3 * timeline.plot().bounding_box()["width"], "y": 8})
    start, end = timeline.range()
    assert 120 * MS < start < 151 * MS < end < 180 * MS

    timeline.press(f"[data-worst={diagnosis.leading.result.findings[1].cause}]")
    timeline.press("#card")
    expect(page.locator("#finding-2 h3")).to_be_in_viewport(ratio=1)
    expect(page.locator("#finding-2 [data-zoom]")).to_be_focused()


def test_the_strips_of_a_comparison_have_one_scale(visit, tmp_path):
    paths = [serial(steps).write(tmp_path / f"{steps}.sqlite") for steps in (40, 20)]
    traceoverlap.compare(*paths).save_html(tmp_path / "both.html")
    page, timeline = visit((tmp_path / "both.html").read_text(encoding="utf-8"))
    timeline.press("#whole")
    before, after = (frame.bounding_box()["width"] for frame in page.locator(".frame").all())
    assert after / before == pytest.approx(0.5, abs=0.02)


def test_a_figure_has_no_button_that_sends_it_away(visit, tmp_path):
    figure = waterfall_figure(diagnosed(serial(), tmp_path).result)
    page, _ = visit(figure.to_html().replace("<head>", '<head><link rel="icon" href="data:,">'), ".modebar-btn")
    buttons = page.locator(".modebar-btn").evaluate_all("(all) => all.map((one) => one.dataset.title)")
    assert "Zoom in" in buttons
    assert not re.search("share|cloud|studio", " ".join(buttons), re.IGNORECASE)


def test_without_its_script_a_notebooks_timeline_is_a_still_of_the_same_view(visit, tmp_path):
    bundle = timeline_bundle(diagnosis_scenes(diagnosed(serial(40), tmp_path)))
    html = f'<!doctype html><link rel="icon" href="data:,">{bundle["text/html"]}'
    page, _ = visit(re.sub(r"(?s)<script>.*</script>", "", html), "img")
    assert page.locator("img").evaluate("(image) => image.decode().then(() => image.height)") > 200

    page, timeline = visit(html)
    assert not page.locator("img").is_visible()
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(bundle["image/png"]))))
    is_kernel = (pixels == (*ImageColor.getrgb(LOOKS[Style.KERNEL].fill), 255)).all(axis=2)
    lane = is_kernel[np.flatnonzero(is_kernel.any(axis=1))[4]]
    starts = np.flatnonzero(lane[1:] & ~lane[:-1])
    bars = timeline.bars("kernel")
    in_top_lane = np.array([bar["start"] for bar in bars if bar["y"] == min(one["y"] for one in bars)])
    start, end = timeline.range()
    assert (starts / 2 - 150) / 820 == pytest.approx((in_top_lane - start) / (end - start), abs=0.003)
