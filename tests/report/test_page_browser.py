"""The HTML report and its timeline in Chromium, opened as a file."""

import re
from html import escape

import pytest
from browsing import FIREFOX, SNAPSHOT, Timeline, browser, needs_chromium, visit, wait_until
from drawn import MS, US, diagnosed, pipelined, ranks, serial
from playwright.sync_api import expect

import traceoverlap
from traceoverlap import samples
from traceoverlap.api.figures import timeline_figure
from traceoverlap.api.pages import render_page
from traceoverlap.api.scenes import diagnosis_scenes
from traceoverlap.core.schema import OpKind
from traceoverlap.core.units import format_bytes, format_time, parse_time
from traceoverlap.report.drawing.style import LOOKS, Style
from traceoverlap.report.page.shell import figure_html, page_shell
from traceoverlap.report.viewer import runs, scenes
from traceoverlap.report.viewer.element import viewer_html
from traceoverlap.report.wording.times import each
from traceoverlap.whole_run.variants import length_without

HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>\"'><a href='//x'>&lt;",
    "<b>%{x}</b> $x^2$ <br>%{meta}",
]
KERNEL = LOOKS[Style.KERNEL].fill

__all__ = ["browser", "visit"]  # fixtures
pytestmark = needs_chromium


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return diagnosed(serial(3000), tmp_path_factory.mktemp("long"))


@pytest.fixture(scope="module")
def long_page(long):
    return render_page(long)


def middle(bar):
    return bar["x"], bar["y"]


def kernels_between(start_ns, end_ns):
    """Where `serial` starts the kernels that touch a stretch."""
    return [at for at in range(3_030 * US, 15_000 * MS, 5 * MS) if start_ns <= at + MS and at <= end_ns]


def test_ticking_a_fix_redraws_the_possible_run_and_its_time(visit, tmp_path):
    whole = diagnosed(serial(), tmp_path)
    (page, timeline), diagnosis, result = visit(render_page(whole)), whole.leading, whole.leading.result
    assert page.inner_text("h1") == result.verdict
    assert timeline.text(".title") == f"Recorded: {format_time(result.step_ns)} a step, overlap 0%"
    possible = page.locator("section .title b").last
    assert possible.inner_text() == f"Possible: {each(result, result.possible_ns)} a step"
    assert timeline.bars("upload", 1)

    timeline.press("input[data-bit='0']")
    rest_ns = length_without(diagnosis, [finding.cause for finding in result.findings[1:]])
    assert possible.inner_text() == f"Possible: {each(result, rest_ns)} a step"
    assert timeline.bars("pageable upload", 1) and not timeline.bars("upload", 1)

    timeline.press("input[data-bit='0']")
    assert possible.inner_text() == f"Possible: {each(result, result.possible_ns)} a step"


@pytest.mark.parametrize("options", [{}, {"nvtx": "run"}])
def test_the_figures_on_screen_add_up(visit, options):
    analysis = traceoverlap.analyze(samples.path("small_copies-faulty"), **options)
    page, _ = visit(render_page(analysis._diagnosis), "body[data-ready]")
    left, right = page.locator("section .remark").last.inner_text().split("(")[0].split("=")
    terms = re.findall(r"(-?) ([\d.]+ \w?s)\b", right)
    recorded = re.match(r"[\d.]+ \w?s", left)[0]
    assert len(terms) == 4  # possible, saved, added by the profiler, unexplained
    total = sum(parse_time(time) * (-1 if sign else 1) for sign, time in terms)
    assert total == pytest.approx(parse_time(recorded), rel=0.01)
    waterfall = page.locator(".figure svg").first.text_content()
    for time, place in ((recorded, "#summary"), (terms[0][1], "h1"), (terms[2][1], "#summary")):
        assert time in page.inner_text(place) and time in waterfall


def test_it_opens_on_a_few_steps_and_goes_from_step_to_step(visit, long, long_page):
    (_, timeline), edges = visit(long_page), long.leading.run.step_edges.tolist()
    start, end = opening = timeline.range()
    first = edges.index(start)
    assert end == edges[first + 8]
    assert timeline.text("#where").startswith(f"steps {first + 1} to {first + 8} of {len(edges) - 1}")
    timeline.press("#next")
    assert timeline.range()[0] == edges[first + 1]
    assert timeline.bars("step", 1)[1]["x"] < timeline.bars("step")[1]["x"]  # the possible steps are shorter
    assert timeline.hover(*middle(timeline.bars("step", 1)[1]), place=1)[0] == f"step {first + 2}"
    timeline.press("#previous")
    assert timeline.range() == opening
    timeline.press("#whole")
    assert timeline.range()[0] == long.result.window.start_ns
    timeline.double_click()
    assert timeline.range() == opening


def test_dragging_anywhere_in_a_long_run_gives_the_operations_there(visit, long_page):
    _, timeline = visit(long_page)
    timeline.press("#whole")
    assert "busy share" in timeline.text("#remark")
    timeline.drag(9_000 * MS, 9_600 * MS)
    timeline.drag(9_300 * MS, 9_320 * MS)
    start, end = timeline.range()
    assert (start, end) == pytest.approx((9_300 * MS, 9_320 * MS), abs=MS)
    bars = timeline.bars("kernel")
    assert [bar["start"] for bar in bars] == kernels_between(start, end)
    assert timeline.colour(bars[1]["x"], bars[1]["y"] - 8) == KERNEL
    assert timeline.colour(timeline.x_of(bars[1]["end"] + 1_300 * US), bars[1]["y"]) != KERNEL
    assert "busy share" not in timeline.text("#remark")
    assert timeline.bars("kernel", 1), "the possible run follows to the same step"


def test_dragging_over_a_step_of_a_pytorch_run_gives_every_kernel_of_it(visit, shared_trace):
    analysis = traceoverlap.analyze(shared_trace("lab/big_torch"))
    _, timeline = visit(render_page(analysis._diagnosis))
    timeline.press("#whole")
    timeline.drag(analysis.window.start_ns + 3_100 * MS, analysis.window.start_ns + 3_145 * MS)
    (start, end), ops = timeline.range(), analysis.trace.frame("ops")
    kernels = ops[(ops.kind == OpKind.KERNEL) & (ops.end_ns >= start) & (ops.start_ns <= end)]
    assert end - start == pytest.approx(45 * MS, rel=0.15)
    assert [bar["start"] for bar in timeline.bars("kernel")] == kernels.start_ns.tolist()
    assert len(kernels) > 500


def test_the_overview_shows_the_whole_run_and_leads_into_it(visit, long, long_page):
    page, timeline = visit(long_page)
    strip, window = page.locator(".overview"), long.result.window
    width = strip.bounding_box()["width"]
    strip.click(position={"x": 0.8 * width, "y": 8})
    at = window.start_ns + 0.8 * (window.end_ns - window.start_ns)
    assert sum(timeline.range()) / 2 == pytest.approx(at, rel=0.005)
    assert page.locator(".frame").bounding_box()["x"] - strip.bounding_box()["x"] == pytest.approx(0.8 * width, abs=5)


def test_the_axis_the_hover_and_the_cards_are_on_one_clock(visit, tmp_path):
    diagnosis = diagnosed(serial(), tmp_path, start=11 * MS)
    page, timeline = visit(render_page(diagnosis))
    assert len(timeline.ticks()) > 2
    for tick in timeline.ticks():
        assert timeline.x_of(parse_time(tick["text"])) == pytest.approx(tick["x"])
    instant = re.search(r" at (\S+s) ", page.inner_text("#finding-1"))[1]
    bar = next(bar for bar in timeline.bars("CUDA call") if bar["start"] == parse_time(instant))
    assert timeline.hover(*middle(bar))[1].endswith(f" at {instant}")


def test_a_run_too_long_to_hold_says_which_stretches_are_held(visit, long, monkeypatch):
    monkeypatch.setattr(runs, "MOST_OPS", 1_000)
    monkeypatch.setattr(runs, "_ROWS_IN_STRETCHES", 3_000)
    page, timeline = visit(render_page(long))
    assert "Recorded: the run is long" not in timeline.text("#remark")
    lane = timeline.bars("kernel")[0]["y"]
    timeline.press("#whole")
    timeline.drag(7_000 * MS, 8_000 * MS)
    assert "Recorded: the run is long, so its single operations and calls are held only" in timeline.text("#remark")
    assert not timeline.bars("kernel")
    assert any(timeline.colour(x, lane + dy) for x in (300, 301) for dy in range(12)), "the busy share is drawn"
    stretch = page.locator("[data-held]").nth(1)
    named = [parse_time(time) for time in stretch.inner_text().split(" to ")]
    stretch.click()
    assert timeline.range() == pytest.approx(named, abs=US)
    assert [bar["start"] for bar in timeline.bars("kernel")] == kernels_between(*timeline.range())


def test_a_set_of_fixes_without_a_replay_of_its_own_is_drawn_as_busy_shares(visit, long, monkeypatch):
    monkeypatch.setattr("traceoverlap.api.scenes.timelines_are_cheap", lambda diagnosis: False)
    page, timeline = visit(render_page(long))
    timeline.press("input[data-bit='0']")
    assert "each engine's busy share" in page.locator("section .remark").last.inner_text()
    assert timeline.lanes(1) == ["uploads", "kernels", "downloads"]
    assert KERNEL in {timeline.colour(300, y, place=1) for y in range(28, 56)}


def test_operations_are_the_last_rows_to_be_left_out(visit, long, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_ROWS", 1_000)
    monkeypatch.setattr(runs, "_ROWS_IN_STRETCHES", 3_000)
    _, timeline = visit(render_page(long))
    timeline.press("#whole")
    assert "calls and idle times are held only" in timeline.text("#remark")
    assert len(timeline.bars("kernel")) == 3_000 > len(timeline.bars("synchronize or poll"))


def test_idle_time_is_coloured_by_its_reason_and_adds_up(visit):
    diagnosis = traceoverlap.analyze(samples.path("sync_in_loop-faulty"), nvtx="run")._diagnosis
    page, timeline = visit(render_page(diagnosis))
    looks = [name for name in page.locator("#legend button").all_inner_texts() if name.startswith("idle")]
    idle_ns = sum(bar["end"] - bar["start"] for look in looks for bar in timeline.bars(look))
    assert idle_ns == diagnosis.result.devices[0].idle_ns
    longest = {look: max(timeline.bars(look), key=lambda bar: bar["end"] - bar["start"]) for look in looks}
    assert len({timeline.colour(*middle(bar)) for bar in longest.values()} - {None}) == len(looks) > 1
    look = max(looks, key=lambda one: longest[one]["end"] - longest[one]["start"])
    assert timeline.hover(*middle(longest[look]))[0] == f"GPU 0 {look}"


def test_pointing_at_an_operation_tells_why_it_waited_and_joins_it_to_its_blocker(visit, tmp_path):
    page, timeline = visit(render_page(diagnosed(pipelined(), tmp_path, start=MS)))
    assert page.locator("input").count() == 0
    assert page.locator("section").count() == 1
    upload = timeline.bars("upload")[0]
    edge = timeline.x_of(upload["end"]), (upload["y"] + timeline.bars("kernel")[0]["y"]) / 2
    assert not timeline.colour(*edge, layer=1)
    assert timeline.hover(*middle(timeline.bars("kernel")[0]))[1:] == [
        "999 us at 0.001200s",
        "stream 14, op 4",
        "started 190 us after its cudaLaunchKernel",
        "why: it waited for an event of another stream",
        "behind: 10.0 MB pinned upload (stream 13, op 1)",
    ]
    assert timeline.colour(*edge, layer=1)


def test_a_host_call_says_why_it_took_its_time(visit, tmp_path):
    _, timeline = visit(render_page(diagnosed(serial(2), tmp_path, start=0)))
    upload, launch, download = (timeline.hover(*middle(bar)) for bar in timeline.bars("CUDA call")[3:6])
    assert upload[-1] == "why: it was held while the driver staged pageable memory"
    assert launch[-1] == "why: it only issued its operation, and did not wait for it"
    assert download[-2].endswith("first had to wait for earlier work") and download[-1].startswith("behind: work")
    sync = timeline.hover(*middle(timeline.bars("synchronize or poll")[0]))
    assert sync[2:] == [
        "thread 1, 910 us after its previous call",
        "why: it found the work that it waits for already done",
    ]


def test_a_thin_kernel_beside_a_wide_one_can_be_pointed_at_and_its_whole_name_read(visit, tmp_path):
    export, name = serial(6, streams=[13]), "thin_" + "template_argument_" * 30
    export.launch(3_050 * US + 5 * MS, 4_030 * US + 5 * MS, 4_031 * US + 5 * MS, name=name, stream=13)
    page, timeline = visit(render_page(diagnosed(export, tmp_path, start=0)))
    x, y = middle(next(bar for bar in timeline.bars("kernel") if bar["end"] - bar["start"] == US))
    assert [timeline.hover(x + away, y)[0] for away in (-2, 2, -12)] == [name, name, "work"]
    timeline.hover(x, y)
    expect(page.locator("#tip")).to_be_in_viewport(ratio=1)
    assert page.locator("#tip").evaluate("(tip) => tip.scrollWidth <= tip.clientWidth")


def test_the_hover_has_the_source_line(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "lines_of_actions", lambda study, steps: (steps % 4, [f"run.py:{n}" for n in range(4)]))
    _, timeline = visit(render_page(diagnosed(serial(2), tmp_path, start=0)))
    for place in (0, 1):
        assert timeline.hover(*middle(timeline.bars("kernel", place)[1]), place=place)[-1] == "from: run.py:1"


def test_the_hover_of_a_sampled_program_has_the_line_that_its_finding_names(visit, shared_trace):
    analysis = traceoverlap.analyze(shared_trace("field/stacks_sampled"))
    page, timeline = visit(render_page(analysis._diagnosis))
    timeline.press("#finding-1 [data-zoom]")
    assert re.search(r"from: (\S+\.py:\d+)", timeline.text("#chosen"))[1] in page.inner_text("#finding-1")


def test_each_gpu_has_its_thread_its_nccl_and_its_idle_share(visit, tmp_path):
    diagnosis = diagnosed(ranks(), tmp_path, start=0)
    page, timeline = visit(render_page(diagnosis))
    assert re.search(r"GPU 2 of 4 idles most, .*\(60%\)\. GPU 2 computes most", page.inner_text("main"))
    expected = []
    for gpu in diagnosis.result.devices:
        idle = f"idle {gpu.idle_ns / diagnosis.result.wall_ns:.0%}" + ", most" * (gpu.id == 2)
        expected += [f"GPU {gpu.id} {lane}" for lane in (f"thread {gpu.id + 1}", "kernels", "NCCL", idle)]
    assert timeline.lanes()[-16:] == expected
    bar = max(timeline.bars("communication (NCCL)"), key=lambda one: one["end"] - one["start"])
    assert timeline.colour(timeline.x_of(bar["start"]) + 2, bar["y"]) == LOOKS[Style.COMMUNICATION].fill
    assert re.fullmatch(r"GPU (\d), stream 13, op 10\1:\d+", timeline.hover(*middle(bar))[2])


def test_a_kind_of_bar_can_be_hidden_and_the_view_keeps_the_zoom(visit, tmp_path):
    _, timeline = visit(render_page(diagnosed(serial(), tmp_path, start=0)))
    timeline.drag(10 * MS, 20 * MS)
    zoom = timeline.range()
    timeline.press("#engines")
    assert timeline.lanes()[-4:-1] == ["uploads", "kernels", "downloads"]
    assert timeline.range() == zoom
    x, y = middle(timeline.bars("kernel")[0])
    assert timeline.colour(x, y - 7) == KERNEL
    timeline.press("[data-look=kernel]")
    assert timeline.colour(x, y - 7) != KERNEL


def test_the_keyboard_goes_through_operations_and_reads_why_they_waited(visit, tmp_path):
    page, timeline = visit(render_page(diagnosed(pipelined(), tmp_path, start=MS)))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator("[aria-live] #chosen > *").all_inner_texts()

    for _ in range(12):
        if not timeline.plot().evaluate("(plot) => plot.matches(':focus')"):
            press("Tab")
    assert "stream 13, op 1" in press("ArrowRight")
    assert "why: it waited for an event of another stream" in press("ArrowDown")
    assert "stream 13, op 1" in press("b")
    assert press("c")[0] == "cudaMemcpyAsync"
    assert "stream 14, op 4" in press("c", "ArrowDown", "Enter")
    assert timeline.range()[1] - timeline.range()[0] < 3.1 * MS
    assert "stream 14, op 24" in press(*["ArrowRight"] * 5)
    assert timeline.range()[0] < 6_200 * US < timeline.range()[1]
    assert "stream 14, op 20" in press("ArrowLeft")
    before = timeline.range()
    press("+")
    assert timeline.range()[1] - timeline.range()[0] == pytest.approx((before[1] - before[0]) / 2)


@pytest.mark.parametrize("width", [390, 700])
def test_nothing_is_cut_off_on_a_narrow_screen(visit, tmp_path, width):
    page, timeline = visit(render_page(diagnosed(serial(name="k" * 300), tmp_path)), "body[data-ready]")
    page.set_viewport_size({"width": width, "height": 800})
    timeline.press("#plan [data-zoom]")
    wait_until(page, "document.documentElement.scrollWidth <= innerWidth")
    for selector in ("h1", "#plan [data-zoom]", "section canvas", "#next", "#chosen", ".figure"):
        box = page.locator(selector).first.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= width, selector
    assert timeline.plot().bounding_box()["width"] > 250


@pytest.mark.skipif(bool(FIREFOX), reason="Firefox's driver cannot change the theme")
def test_a_dark_screen_gets_light_marks_on_a_dark_page(visit, tmp_path):
    page, timeline = visit(render_page(diagnosed(serial(), tmp_path)), "body[data-ready]")
    cause = middle(timeline.bars("pageable-memory")[1])

    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"(one) => getComputedStyle(one).{style}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    on_white = timeline.colour(*cause)
    assert brightness("body", "backgroundColor") > 200 > 60 > brightness("h1", "color")
    page.emulate_media(color_scheme="dark")
    expect(page.locator(".figure .main-svg").first).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    wait_until(page, "timeline.theme.dark")
    assert brightness("body", "backgroundColor") < 60 < 150 < brightness("h1", "color")
    assert brightness(".gtitle", "fill") > 150
    assert sum(bytes.fromhex(timeline.colour(*cause)[1:])) > sum(bytes.fromhex(on_white[1:])) + 150


def test_a_comparison_shows_both_runs_from_the_same_step_and_zooms_both(visit, tmp_path):
    paths = [export.write(tmp_path / f"{name}.sqlite") for name, export in (("a", serial(900)), ("b", serial(700)))]
    traceoverlap.compare(*paths).save_html(tmp_path / "both.html")
    page, timeline = visit((tmp_path / "both.html").read_text(encoding="utf-8"))
    assert page.locator(".title").all_inner_texts() == ["Before: 5.00 ms a step", "After: 5.00 ms a step"]
    timeline.press("#whole")
    timeline.drag(2_000 * MS, 2_060 * MS)
    for place in (0, 1):
        assert [bar["start"] for bar in timeline.bars("kernel", place)] == kernels_between(*timeline.range(place))
        assert timeline.hover(*middle(timeline.bars("kernel", place)[1]), place=place)[0] == "work"


def test_a_notebooks_outputs_each_have_a_timeline_of_their_own(visit, long, tmp_path):
    """As JupyterLab does it: the HTML is put into a cell, which may be out of sight, and then its scripts are run."""
    page, _ = visit("<!doctype html><main hidden></main>", "html")
    for diagnosis in (long, diagnosed(pipelined(), tmp_path)):
        add = "(html) => document.querySelector('main').append(document.createRange().createContextualFragment(html))"
        page.evaluate(add, viewer_html(diagnosis_scenes(diagnosis)))
    expect(page.locator("[data-shows]")).to_have_count(2)
    page.evaluate("document.querySelector('main').hidden = false")
    wait_until(page, "[...document.querySelectorAll('[data-shows]')].every((one) => one.panels[0].axis)")
    first, second = Timeline(page, 0), Timeline(page, 1)
    other = second.range()
    first.press("#whole")
    first.drag(4_000 * MS, 4_200 * MS)
    assert [bar["start"] for bar in first.bars("kernel")] == kernels_between(*first.range())
    assert second.range() == other


def test_the_script_writes_times_and_sizes_as_the_reports_do(visit):
    page, _ = visit("<!doctype html>", "html")
    page.add_script_tag(path=runs.__file__.replace("runs.py", "words.js"))
    values = [0, 7, 999, 1_000, 9_994, 9_996, 99_940, 99_960, 999_499, 999_501, 12_345_678, 4_321 * 10**9]
    assert page.evaluate("(values) => values.map(formatTime)", values) == list(map(format_time, values))
    assert page.evaluate("(values) => values.map(formatBytes)", values) == list(map(format_bytes, values))


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_names_stay_text(visit, tmp_path, name):
    export = serial(4, name=name, label=name)
    export.tables["TARGET_INFO_GPU"][0]["name"] = name
    page, timeline = visit(render_page(diagnosed(export, tmp_path, nvtx=name)), "body[data-ready]")
    assert f"NVTX range '{name}'" in page.inner_text("main")
    for look in ("kernel", "NVTX range"):
        assert timeline.hover(*middle(timeline.bars(look)[1]))[0] == name
    timeline.press("[data-zoom]")
    assert f"range '{name}'" in timeline.text("#chosen")
    assert page.locator("img, svg a").count() == 0


def test_a_figure_in_a_page_of_its_own_switches_its_view(visit, tmp_path):
    figure = timeline_figure(diagnosed(serial(name=HOSTILE[0]), tmp_path))
    page, _ = visit(page_shell(HOSTILE[0], [f"<h1>{escape(HOSTILE[0])}</h1>", figure_html(figure)]), "[data-ready]")
    assert page.title() == page.inner_text("h1") == HOSTILE[0]
    page.locator(".updatemenu-button", has_text="engines").click()
    expect(page.locator(".ytick").last).to_have_text("downloads")


def test_a_name_on_a_dark_bar_of_a_figure_is_white(visit, tmp_path):
    figure = timeline_figure(diagnosed(serial(2), tmp_path, start=0))
    page, _ = visit(page_shell("figure", [figure_html(figure)]), "[data-ready]")
    expect(page.locator(".bartext-inside", has_text="work").first).to_have_css("fill", "rgb(255, 255, 255)")


def test_a_snapshot_is_a_png_of_a_figure_or_a_timeline(tmp_path):
    diagnosis = diagnosed(serial(), tmp_path)
    figure, timeline = timeline_figure(diagnosis), viewer_html(diagnosis_scenes(diagnosis))
    sizes = [
        (png[1:4], int.from_bytes(png[16:20]), int.from_bytes(png[20:24]))
        for png in SNAPSHOT["pictures"]([figure, timeline], width=800)
    ]
    assert sizes[0] == (b"PNG", 800, figure.layout.height)
    assert sizes[1][:2] == (b"PNG", 800) and sizes[1][2] > 400
