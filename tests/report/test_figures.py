import subprocess
import sys

import numpy as np
import pytest
from drawn import MS, US, diagnosed, lanes, pipelined, remarks, serial, shown

import traceoverlap
from traceoverlap import samples
from traceoverlap.api.figures import (
    bandwidth_figure,
    stacked_timelines_figure,
    sweep_figure,
    timeline_figure,
    waterfall_figure,
)
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.report.drawing.style import cause_colour
from traceoverlap.report.wording.times import each
from traceoverlap.whole_run.predict import sweep_chunks
from traceoverlap.whole_run.timeline import recorded_timeline
from traceoverlap.whole_run.variants import length_without, possible_timeline, sketch_without


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return diagnosed(serial(), tmp_path_factory.mktemp("slow"))


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return diagnosed(pipelined(), tmp_path_factory.mktemp("healthy"))


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return diagnosed(serial(1500, streams=range(20, 1020)), tmp_path_factory.mktemp("long"))


def test_bars_lie_where_the_operations_ran(slow):
    figure = timeline_figure(slow)
    (kernels,) = shown(figure, "kernel")
    assert kernels.base == pytest.approx([2.03 + 5 * chunk for chunk in range(6)])
    assert kernels.x == pytest.approx([1] * 6)
    names = dict(zip(figure.layout.yaxis.tickvals, lanes(figure), strict=True))
    assert [names[lane] for lane in kernels.y] == ["stream 13", "stream 14"] * 3
    assert figure.layout.xaxis.ticksuffix == " ms"


def test_the_switch_swaps_streams_for_engines(slow):
    figure = timeline_figure(slow)
    assert lanes(figure)[-4:] == ["NVTX", "host thread", "stream 13", "stream 14"]
    visibility, layout = next(one.args for one in figure.layout.updatemenus[0].buttons if one.label == "engines")
    assert list(layout["yaxis"]["ticktext"][-3:]) == ["uploads", "kernels", "downloads"]
    assert list(visibility["visible"]) == [not trace.visible for trace in figure.data]
    assert lanes(timeline_figure(slow, view="engines")) == list(layout["yaxis"]["ticktext"])


def test_pageable_copies_are_hatched_until_they_are_pinned(slow):
    figure = timeline_figure(slow)
    (before,), (after,) = shown(figure, "pageable upload"), shown(figure, "upload", "y2")
    assert before.marker.color == after.marker.color
    assert (before.marker.pattern.shape, after.marker.pattern.shape) == ("/", None)


def test_the_lost_time_fills_the_axis_from_possible_to_recorded(slow):
    figure, result = timeline_figure(slow), slow.result
    blocks, at = shown(figure, "lost", "y2"), result.possible_ns / MS
    assert len({block.marker.line.color for block in blocks}) == len(result.findings) > 1
    for block, finding in zip(blocks, result.findings, strict=True):
        assert (block.base[0], block.x[0]) == pytest.approx((at, finding.lost_ns / MS))
        assert any(finding.cause in lane and block.marker.line.color in lane for lane in lanes(figure))
        at += block.x[0]
    assert at == pytest.approx(result.replay_ns / MS)


def test_hovering_gives_size_rate_id_and_blocker(slow):
    (downloads,) = shown(timeline_figure(slow), "pageable download")
    assert downloads.hovertext[0].split("<br>") == [
        "<b>10.0 MB pageable download</b>",
        "1.00 ms at 10.0 GB/s",
        "stream 13, op 3",
        "started 995 us after its call",
        "why: it came after earlier work in its stream",
        "behind: work (stream 13, op 2)",
    ]


def test_the_wait_from_call_to_start_is_a_line(slow):
    line = shown(timeline_figure(slow, view="engines"), "queued")[0]
    spans = np.array(line.x, float).reshape(-1, 3)[:, :2]
    assert np.isclose(spans, [2.04, 3.035]).all(axis=1).sum() == 1


def test_overlap_is_shaded_for_as_long_as_the_result_says(healthy, slow):
    (shade,) = shown(timeline_figure(healthy), "overlap")
    corners = shade.x[1:].reshape(-1, 2)
    assert (corners[:, 1] - corners[:, 0]).sum() * MS == pytest.approx(healthy.result.devices[0].overlap_ns)
    assert not shown(timeline_figure(slow), "overlap")


def test_an_arrow_leads_from_the_upload_to_the_kernel_that_waited_for_it(healthy):
    (arrows,) = shown(timeline_figure(healthy), "blocker")
    assert arrows.x[:2] == pytest.approx((0.198, 0.2))
    assert [lanes(timeline_figure(healthy))[round(y)] for y in arrows.y[:2]] == ["stream 13", "stream 14"]


def test_a_healthy_run_is_drawn_once(healthy):
    figure = timeline_figure(healthy)
    assert "yaxis2" not in figure.to_dict()["layout"]
    assert healthy.result.verdict in remarks(figure)


def test_an_unlabelled_timeline_gives_nothing_away(slow):
    figure = timeline_figure(slow, view="engines", labelled=False)
    assert shown(figure, "kernel")
    for secret in ("Possible", "why:", "behind:", "blocker", " lost", *slow.fixes):
        assert secret not in figure.to_json()


def test_short_operations_keep_their_own_start_and_end_for_zooming_in(long):
    figure = timeline_figure(long, view="engines")
    (kernels,) = (one for one in figure.data if one.visible and one.legendgroup == "kernel" and one.yaxis == "y")
    starts, ends = kernels.x[1:].reshape(-1, 2).T
    assert starts == pytest.approx(0.00203 + 0.005 * np.arange(1500))
    assert ends - starts == pytest.approx(0.001)
    assert "Aggregated" not in remarks(figure)


def test_a_long_run_is_aggregated_and_says_so(long, monkeypatch):
    monkeypatch.setattr("traceoverlap.report.drawing.bars.MOST_OUTLINED", 1_000)
    monkeypatch.setattr("traceoverlap.report.drawing.bars._MOST_BARS", 10)
    figure = timeline_figure(long, view="engines")
    assert "Aggregated: 11,999 short" in remarks(figure)  # eight a chunk; the last sync is after the window
    assert not shown(figure, "kernel")
    (band,) = (one for one in figure.data if one.visible and one.legendgroup == "kernel" and one.yaxis == "y")
    x, y = np.array(band.x), np.array(band.y)
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert area / 0.7 == pytest.approx(1.5, rel=0.05)  # seconds of kernels, in a lane that bars fill to 0.7


def test_a_window_of_a_long_run_has_every_operation(long):
    figure = timeline_figure(long, start_ns=5_001 * MS, end_ns=5_016 * MS)
    assert shown(figure, "kernel")[0].base == pytest.approx([5.00203, 5.00703, 5.01203])
    assert figure.layout.xaxis.range == pytest.approx((5, 5.015))
    assert "Aggregated" not in remarks(figure)


def test_a_close_up_has_the_possible_run_at_the_same_place_in_the_program(long):
    (kernels,) = shown(timeline_figure(long, start_ns=5_001 * MS, end_ns=5_016 * MS), "kernel", "y2")
    assert "op 4002" in kernels.hovertext[np.searchsorted(kernels.base, 4.9999)]


def test_the_figures_have_the_causes_the_times_and_the_colours_of_the_report():
    analysis = traceoverlap.analyze(samples.path("train"))
    steady, figure = analysis.steady, analysis.timeline(start="+1.5s", end="+1.51s")
    assert analysis.findings[0].lost_ns != steady.findings[0].lost_ns
    for time_ns in (steady.wall_ns, steady.possible_ns):
        assert f": {each(steady, time_ns)} a step</b>" in remarks(figure)
    causes = [f"{rank}. {finding.cause}" for rank, finding in enumerate(steady.findings, 1)]
    assert [lane for lane in lanes(figure) if "<" in lane] == [
        f'<span style="color:{cause_colour(rank)}"><b>{cause}</b></span>' for rank, cause in enumerate(causes)
    ]
    assert list(analysis.waterfall().data[0].y[1:-2]) == causes


@pytest.mark.parametrize("paper", ["#ffffff", "#111111"])
def test_a_figure_can_be_read_on_a_light_and_on_a_dark_notebook(slow, paper):
    def luminance(colour):
        return np.dot([0.2126, 0.7152, 0.0722], (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2) + 0.05

    for figure in (timeline_figure(slow), waterfall_figure(slow.result), bandwidth_figure(slow)):
        assert figure.layout.paper_bgcolor == figure.layout.plot_bgcolor == "rgba(0,0,0,0)"
        for ink in (figure.layout.font.color, *map(cause_colour, range(7))):
            darker, lighter = sorted([luminance(ink), luminance(paper)])
            assert lighter / darker > 3.5


def test_a_thousand_streams_share_a_few_lanes(long):
    names = [name for name in lanes(timeline_figure(long)) if "stream" in name and "<" not in name]
    assert len(names) == 9
    assert names[-1] == "992 more streams"


def test_each_gpu_has_its_lanes_and_the_figure_says_which_are_left_out(tmp_path):
    export = serial(2)
    for device in range(1, 10):
        export.gpu(device, "Test GPU")
        serial(2, device=device, export=export, pid=100 + device)
    figure = timeline_figure(diagnosed(export, tmp_path), view="engines", labelled=False)
    assert lanes(figure)[-3:] == ["GPU 7 uploads", "GPU 7 kernels", "GPU 7 downloads"]
    assert lanes(figure)[-4] == "GPU 7 thread 1"
    assert "2 more GPUs not drawn" in remarks(figure)
    assert "op 100:2" in shown(figure, "kernel")[0].hovertext[0]


def test_nccl_and_memsets_are_not_drawn_as_kernels(tmp_path):
    export = serial(4, name=lambda chunk: "ncclDevKernel_AllReduce" if chunk else "work")
    memset = export.call("cudaMemsetAsync_v3020", 5_200 * US, 5_205 * US)
    export.activity("MEMSET", memset, start=5_210 * US, end=5_220 * US, bytes=64)
    figure = timeline_figure(diagnosed(export, tmp_path, start=0), view="engines")
    counts = [len(shown(figure, name)[0].x) for name in ("kernel", "communication (NCCL)", "memset or local copy")]
    assert counts == [1, 3, 1]
    assert "NCCL" in lanes(figure)


def test_migrations_have_a_lane(shared_trace):
    figure = timeline_figure(traceoverlap.analyze(shared_trace("lab/managed"), nvtx="run")._diagnosis)
    assert "migrations" in lanes(figure)
    assert any(trace.legendgroup == "migration" and trace.yaxis == "y" for trace in figure.data)


def test_a_run_without_calls_is_drawn(tmp_path):
    export = serial(0)
    export.kernel(1000, 2000)
    export.kernel(3000, 4000)
    figure = timeline_figure(diagnosed(export, tmp_path))
    assert lanes(figure) == ["stream 13"]
    assert "after its call" not in shown(figure, "kernel")[0].hovertext[0]


def test_names_are_not_markup(tmp_path):
    figure = timeline_figure(diagnosed(serial(name="<a href='x'>$a$%{x}&amp;\x1b"), tmp_path))
    assert "&lt;a href='x'&gt;&#36;a&#36;&#37;{x}&amp;amp;\\x1b" in shown(figure, "kernel")[0].hovertext[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"view": "threads"}, "streams, engines"), ({"start_ns": 10**12}, "0.001000s to 0.030035s")],
)
def test_a_wrong_argument_is_refused_with_the_choices(slow, options, message):
    with pytest.raises(TraceOverlapError, match=message):
        timeline_figure(slow, **options)


def test_stacked_runs_each_start_at_zero(slow, tmp_path):
    later = diagnosed(serial(), tmp_path, start=11 * MS)
    figure = stacked_timelines_figure(
        [("<b>", recorded_timeline(slow.study)), ("after", recorded_timeline(later.study))]
    )
    assert [shown(figure, "kernel", axis)[0].base[0] for axis in ("y", "y2")] == pytest.approx([2.03, 2.03])
    assert "&lt;b&gt;" in remarks(figure)


def test_the_waterfall_steps_down_from_recorded_to_possible(slow):
    (bars,) = waterfall_figure(slow.result).data
    assert bars.y[:2] == ("recorded", "1. pageable-memory")
    assert bars.base[1] + bars.x[1] == pytest.approx(29.035 / 6)  # a step
    assert bars.x[0] - sum(bars.x[1:-2]) - slow.result.unexplained_ns / 6 / MS == pytest.approx(bars.x[-1], abs=1e-5)


def test_like_copies_share_a_point_of_the_bandwidth_chart(slow):
    points = {trace.name: (trace.x, trace.y) for trace in bandwidth_figure(slow).data}
    assert points["pageable upload"] == ((10**7,), (5,))
    assert points["pageable download"] == ((10**7,), (10,))
    assert "pinned rate (assumed)" in points


def test_the_sweep_marks_the_present_and_the_best_count(slow):
    sweep = sweep_chunks(slow.run, list(slow.fixes.values()))
    curve = sweep_figure(sweep).data[1]
    marks = dict(zip(curve.x, curve.text, strict=True))
    assert "now" in marks[6]
    assert "best" in marks[sweep.best_count]


def test_a_sketch_has_the_length_and_the_busy_time_of_the_full_timeline(slow):
    causes = ["host-sync"]
    sketch, trace = sketch_without(slow, causes), possible_timeline(slow, causes).trace
    assert sketch.edges[-1] - sketch.edges[0] == length_without(slow, causes) == trace.end_ns - trace.start_ns
    assert sketch.busy[0, "compute"] @ np.diff(sketch.edges) == pytest.approx(6 * MS, rel=0.001)
    assert sketch.pageable == {(0, "upload"), (0, "download")}


def test_plotly_is_imported_only_to_draw():
    code = "import sys, traceoverlap.api.objects, traceoverlap.api.pages; sys.exit('plotly' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
