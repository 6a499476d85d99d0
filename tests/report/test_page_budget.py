"""The run's budget and its loops on the page, and pages of runs that have gaps or are long."""

import html

import pytest
from browsing import browser, needs_chromium, visit
from drawn import MS, US, repeated, serial, shown, small_chunk
from loops import Program
from made_up import DOWN, PAGEABLE

import traceoverlap
from traceoverlap import samples
from traceoverlap.api.pages import render_page
from traceoverlap.api.scenes import diagnosis_scenes
from traceoverlap.core.units import format_time, parse_time
from traceoverlap.readers import limits
from traceoverlap.report.viewer import runs
from traceoverlap.report.viewer.looks import looks
from traceoverlap.result.own import prediction_without_profiler
from traceoverlap.structure import sampling
from traceoverlap.whole_run.verdict import leading_note

__all__ = ["browser", "visit"]  # fixtures
pytestmark = needs_chromium

_ROW = """(viewer, number) => {
  const { lanes, axis, panel: { run } } = viewer.overviews[0], { tracks, top, height } = lanes[number];
  return tracks.flatMap(({ rows, caption }) => rows.map((row) => {
    const start = run.parts.start[row], length = run.parts.length[row];
    return { caption, start: run.origin + start, length, x: axis.x(start + length / 2), y: top + height / 2 };
  }));
}"""


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    """A second of set-up, then 40 steps of a solver. After every tenth, a download and 100 ms of writing it out."""
    program = Program(tmp_path_factory.mktemp("simulation"))
    program.set_up()
    for step in range(40):
        began = program.host
        program.launch("predict", 500)
        for _ in range(20):
            program.launch("relax", 200), program.launch("boundary", 50)
        program.launch("correct", 500), program.sync()
        program.export.range("step", began * US, program.host * US)
        if step % 10 == 9:
            program.send(40_000_000, DOWN, PAGEABLE), program.work(100_000)
    program.launch("checksum"), program.sync()
    return traceoverlap.analyze(program.export.write(program.path))


def row_of_strip(timeline, number):
    return timeline.element.evaluate(_ROW, number)


def predicted_step_ns(part, rows):
    """As the report of `whatif` gives it, for some rows of the plan and the ideas."""
    predicted = prediction_without_profiler(part.whatif([part.changes[row].fix for row in rows]))
    return predicted.per_step(predicted.predicted_ns)


def test_the_strip_divides_the_run_as_its_budget_does(visit, simulation):
    page, timeline = visit(render_page(simulation._diagnosis))
    bars = sorted(row_of_strip(timeline, 0), key=lambda bar: bar["start"])
    ends = [simulation.window.start_ns, *(bar["start"] + bar["length"] for bar in bars)]
    assert [*(bar["start"] for bar in bars), simulation.window.end_ns] == ends

    keys = page.locator(".key button").all_inner_texts()
    for kind in ("set-up", "steps", "output"):
        (phase,) = (one for one in simulation.phases if one.kind == kind)
        mine = [bar for bar in bars if bar["caption"] == kind.capitalize()]
        assert (len(mine), sum(bar["length"] for bar in mine)) == (phase.stretch_count, phase.wall_ns)
        assert f"{kind.capitalize()} {phase.wall_ns / simulation.wall_ns:.0%}" in keys
        assert timeline.strip_colour(mine[1 % len(mine)]["x"], mine[0]["y"] + 7) == looks()[f"phase: {kind}"]["fill"]


def test_a_phase_says_what_it_is_and_leads_to_its_stretch(visit, simulation):
    page, timeline = visit(render_page(simulation._diagnosis))
    outputs = [bar for bar in row_of_strip(timeline, 0) if bar["caption"] == "Output"]
    place = {"x": outputs[2]["x"], "y": outputs[2]["y"]}
    page.locator(".overview").hover(position=place)
    title, when, about = page.locator("#tip > *").all_inner_texts()
    assert (title, when.split(" at ")[0]) == ("Output", "104 ms") and "4 times" in about

    page.locator(".overview").click(position=place)
    assert [bar["start"] for bar in timeline.bars("phase: output")] == [outputs[2]["start"]]
    assert timeline.lanes()[:2] == ["budget", "steps"]
    timeline.press(".key button:has-text('Set-up')")
    assert timeline.range()[0] == simulation.window.start_ns and timeline.bars("phase: set-up")


def test_the_strip_has_a_row_for_each_loop_and_a_turn_leads_into_it(visit, simulation):
    page, timeline = visit(render_page(simulation._diagnosis))
    (outer,) = (loop for loop in simulation.loops if loop.counted)
    (inner,) = (loop for loop in simulation.loops if loop.step_ns < MS)
    names = page.locator("#overviews .names > *").all_inner_texts()[1:]
    row = next(number for number, name in enumerate(names) if name.endswith(f"{simulation.steady.step_count} steps"))
    assert names[row + 1] == f"\N{DOWNWARDS ARROW WITH TIP RIGHTWARDS} {inner.step_count} x 252 us"
    steps = [bar for bar in row_of_strip(timeline, row) if bar["caption"] == "A step of the loop 'step'"]
    assert len(steps) == outer.step_count

    page.locator(".overview").click(position={"x": steps[14]["x"], "y": steps[14]["y"]})
    start, end = timeline.range()
    assert start < steps[14]["start"] < steps[14]["start"] + steps[14]["length"] < end < start + 10 * MS


def test_the_first_view_shows_the_wait_that_leads_the_report(visit, tmp_path):
    """Rare long kernels take more of the time than the rare waits do."""
    program = Program(tmp_path)
    for step in range(60):
        began = program.host
        program.work(60_000 if step % 15 == 12 else 0)
        program.send(), program.launch("solve", 100_000 if step % 15 == 3 else 2_000), program.read_back()
        program.export.range("step", began * US, program.host * US)
    analysis = traceoverlap.analyze(program.export.write(program.path))
    assert leading_note(analysis.steady or analysis).id == "input-wait"
    _, timeline = visit(render_page(analysis._diagnosis))
    start, end = timeline.range()
    assert end - start < 100 * MS
    assert sum(bar["end"] - bar["start"] for bar in timeline.bars("idle: waiting for input")) > 59 * MS


def test_a_pause_that_the_steady_part_leaves_out_is_not_counted_opened_on_or_called_lost(visit):
    analysis = traceoverlap.analyze(samples.path("pageable"))
    (pause,) = (phase for phase in analysis.phases if phase.kind == "pause")
    page, timeline = visit(render_page(analysis._diagnosis))
    assert f"{analysis.steady.step_count} steps" in page.locator("#overviews .names > *").all_inner_texts()
    start, end = timeline.range()
    assert end <= pause.start_ns or pause.end_ns <= start

    figure = analysis.timeline()
    last_ends = [max(bars.base) + max(bars.x) for bars in shown(figure, "download", "y2")]
    assert shown(figure, "lost", "y2")[0].base[0] == pytest.approx(max(last_ends), abs=0.001)


def test_on_a_run_of_over_300000_operations_each_set_of_ticks_gives_the_time_of_whatif(visit, tmp_path):
    analysis = traceoverlap.analyze(repeated(serial(1), tmp_path / "long.sqlite", 5 * MS, runs.MOST_OPS // 3 + 1_000))
    part, (page, _) = analysis.steady or analysis, visit(render_page(analysis._diagnosis))
    assert part.examined_share < 0.1 and len(part.changes) == 3
    assert page.locator("#overviews .names > *").last.inner_text() == f"{part.step_count:,} steps"
    times = set()
    for ticked in ({0}, {0, 1}, {0, 1, 2}, {0, 2}, {2}, {1, 2}, {1}):
        for bit in range(3):
            page.locator(f"input[data-bit='{bit}']").set_checked(bit in ticked)
        page.wait_for_selector("[data-shows]")
        times.add(time := f"{format_time(predicted_step_ns(part, ticked))} a step")
        assert page.inner_text("#ticked b") == time
        assert page.locator("section .title b").last.inner_text() == f"Possible: {time}"
    assert len(times) > 3


def test_chunks_that_are_merged_stretch_by_stretch_take_about_as_long_as_whatif_says(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "WHOLE_OPS", 5_000)
    analysis = traceoverlap.analyze(repeated(small_chunk(), tmp_path / "small.sqlite", 30 * US, 12_000))
    part = analysis.steady or analysis
    assert part.examined_share < 0.5 and part.changes[0].fix.startswith("chunk=")
    time = diagnosis_scenes(analysis._diagnosis)["replays"][1]["time"].removesuffix(" a step")
    assert parse_time(time) == pytest.approx(predicted_step_ns(part, {0}), rel=0.03)


def test_a_page_of_one_stretch_says_so_and_gives_the_verdict_of_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OUTLINED_ROWS", 3_000)
    monkeypatch.setattr(limits, "most_rows", lambda: 5_000)
    monkeypatch.setattr(sampling, "WHOLE_OPS", 100)
    monkeypatch.setattr(sampling, "BLOCK_OPS", (60, 60))
    analysis = traceoverlap.analyze(repeated(serial(1), tmp_path / "long.sqlite", 5 * MS, 2_000))
    analysis.save_html(tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert f"For all of the run: {(analysis.steady or analysis).verdict}" in page
    assert "of set-up" not in page
    assert "in one stretch of a run too long to draw" in analysis.timeline().layout.annotations[0].text
