""" "Zoom to worst" in Chromium, for every cause and every note that names an instance."""

import pytest
from browsing import browser, needs_chromium, visit, wait_until
from drawn import MS, diagnosed, serial

import traceoverlap
from traceoverlap import samples
from traceoverlap.api.pages import render_page
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import NOTES
from traceoverlap.whole_run.worst import worst_instances

SHOWN_BY = {  # a sample, or with a slash a reference trace
    "pageable-memory": "pageable-faulty",
    "copy-engine-busy": "bulk_first-faulty",
    "copy-queue-blocked": "lab/hol_blocked",
    "small-copies": "small_copies-faulty",
    "single-stream": "one_stream-faulty",
    "default-stream": "default_stream-faulty",
    "host-sync": "sync_in_loop-faulty",
    "blocking-copy": "lab/sync_copy",
    "allocation": "alloc_in_loop-faulty",
    "launch-blocking": "launch_blocking-faulty",
    "issue-order": "lab/breadth",
    "shallow-buffering": "video_large-faulty",
    "no-chunking": "chunk_sweep-faulty",
    "launch-overhead": "video_small-faulty",
    "page-faults": "lab/managed",
    "lazy-loading": "wild/thanh_1",
    "shared-gpu": "lab/two_processes",
    "platform": "public/rtx3060_vecadd_streams_wsl_rx",
    "unordered-download": "missing_join-faulty",
    "needless-copies": "field/heat_implicit",
    "round-trip": "field/heat_implicit",
    "input-wait": "lab/host_bound",
    "host-stall": "wild/torchcodec_8",
    "held-stream": "made/host_function",
    "wait-in-copy": "lab/numba_pageable",
    "read-backs": "field/wave_pinned",
    "staged-peer-copies": "wild/lmp_moe_5",
}
WITHOUT_INSTANCE = {
    "chunks-too-small",
    "one-engine",
    "communication",
    "profiler",
    "above-bound",
    "variants",
    "other-fixes",
}
REPORTED = [("shallow-buffering", "lab/roles_depth1"), ("small-copies", "lab/small_copies")]

__all__ = ["browser", "visit"]  # fixtures
pytestmark = needs_chromium


def test_every_cause_and_note_is_tried():
    assert SHOWN_BY.keys() | WITHOUT_INSTANCE == CAUSES.keys() | NOTES.keys()


@pytest.mark.parametrize(("key", "name"), [*SHOWN_BY.items(), *REPORTED])
def test_the_view_narrows_to_the_named_operation_and_its_hover_explains_it(visit, shared_trace, key, name):
    has_a_range = "/" not in name or name.startswith("lab/")
    path = shared_trace(name) if "/" in name else samples.path(name)
    window = {"nvtx": "run"} if has_a_range else {"start": "13.647s"} if key == "platform" else {}
    whole = traceoverlap.analyze(path, **window)._diagnosis
    result, (page, timeline) = whole.leading.result, visit(render_page(whole))
    named = {one.cause: one.evidence[0].worst for one in result.findings} | {n.id: n.instance for n in result.notes}
    instance = named[key]

    timeline.press(f"[data-zoom={key}]")
    start, end = timeline.range()
    assert end - start < 0.9 * whole.result.wall_ns
    marked = timeline.element.evaluate("(viewer) => viewer.state.worst.spans")
    origin = whole.result.window.start_ns
    assert sum(last - first for first, last in marked) == instance.duration_ns
    assert start <= origin + marked[0][0] < origin + marked[-1][1] <= end
    assert f"{instance.call}, {format_time(instance.duration_ns)}" in timeline.text("#chosen")

    if instance.op:
        looks = page.locator("#legend button").all_inner_texts()
        ops = [bar for look in looks for bar in timeline.bars(look) if bar["id"] == int(instance.op.split(":")[-1])]
        assert ops, "the named operation is in view"
    subject = timeline.chosen()
    assert start < subject["end"] and subject["start"] < end
    assert any(timeline.colour(subject["x"], subject["y"] + dy, layer=1) for dy in range(-14, 0))
    hover = timeline.hover(subject["x"], subject["y"])
    kept = page.locator("#chosen span").all_inner_texts()
    if instance.call.startswith("the pause before"):
        assert " idle: " in hover[0] and kept[:-1] == hover
        assert instance.call.endswith(kept[-1].removeprefix("until: "))
    elif key == "unordered-download":
        assert f"op {instance.op}" in kept[0] and kept[1].startswith("not ordered after: add_slowly")
    else:
        assert any(line.startswith("why: it ") for line in hover)
        assert [line[:200] for line in hover] == [line[:200] for line in kept]  # the hover cuts a full name short
        assert hover[0] in instance.call or any(f"op {instance.op}" in line for line in hover)
    if instance.waited_for:
        blocker = timeline.element.evaluate(
            "({ state: { worst: { blocker: { run, row } } } }) => run.ops.start[row] + run.ops.length[row]"
        )
        assert start <= origin + blocker <= end


def test_a_findings_title_in_the_plan_leads_to_the_picture_and_the_mark_goes_with_the_zoom(visit, tmp_path):
    page, timeline = visit(render_page(diagnosed(serial(40), tmp_path)))
    page.set_viewport_size({"width": 1280, "height": 600})
    for button in ("#plan [data-zoom]", "#finding-2 [data-zoom]"):
        timeline.press(button)
        wait_until(page, "Math.abs(timeline.getBoundingClientRect().top) < 200")
        box = timeline.plot().bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= 600
        assert timeline.range()[1] - timeline.range()[0] < 5 * MS
    width = timeline.plot().bounding_box()["width"]
    assert timeline.colour(width / 2, 3, layer=1)
    page.locator(".overview").click(position={"x": width * 0.93, "y": 8})
    assert not page.locator("#chosen").is_visible()
    assert not any(timeline.colour(x, 3, layer=1) for x in range(0, int(width), 20))


def test_a_race_outlines_the_download_and_the_kernel_and_no_other_download(visit):
    analysis = traceoverlap.analyze(samples.path("missing_join-faulty"), nvtx="run")
    _, timeline = visit(render_page(analysis._diagnosis))
    timeline.press("[data-zoom=unordered-download]")
    download, race = timeline.chosen(), next(note for note in analysis.notes if note.id == "unordered-download")

    def outlined(bar):
        """An outline is opaque, and the shade over the marked time is not."""
        script = """(canvas, [x, y]) => canvas.getContext("2d").getImageData(x, y - 10, 1, 4).data
          .some((part, at) => at % 4 === 3 && part > 200)"""
        canvas = timeline.plot().locator("canvas").last
        return sum(canvas.evaluate(script, [bar["x"] + dx, bar["y"]]) for dx in range(-20, 20, 4)) > 3

    assert [bar["id"] for bar in timeline.bars("download") if outlined(bar)] == [download["id"]]
    (kernel,) = (bar for bar in timeline.bars("kernel") if outlined(bar))
    assert kernel["end"] - download["start"] == race.instance.duration_ns


def test_the_worst_launch_overhead_is_not_a_launch_that_loads(tmp_path):
    export = serial(0)
    export.call("cuModuleLoadData", 1_010_000, 1_890_000)
    export.kernel(1_905_000, 1_906_000, export.call("cudaLaunchKernel_v7000", MS, 1_900_000), name="tiny")
    for at in range(1_910_000, 6 * MS, 10_000):
        export.kernel(at + 9_000, at + 10_000, export.call("cudaLaunchKernel_v7000", at, at + 8_000), name="tiny")
    worst = worst_instances(diagnosed(export, tmp_path, start=0))
    assert worst["lazy-loading"].spans.start[0] < 1_900_000 <= worst["launch-overhead"].spans.start[0]
