"""What the lessons say in words holds for the recordings and the model. If one fails, reword that answer."""

import pytest
from course import (
    TRACES,
    against,
    gains,
    host_ms,
    host_split,
    load,
    score_unprofiled,
    suspects,
    timed_ms,
    unprofiled_ms,
)

import traceoverlap

MS = 1_000_000


def error(before, fix, after):
    row = against(load(before), fix, load(after))
    return row["predicted ms"] / row["recorded ms"] - 1


def predicted(name, fix):
    return unprofiled_ms(load(name), fix) * MS


def a_step(run, busy):
    return run.per_step(getattr(run.devices[0], busy))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("one_stream-faulty", "single-stream"),
        ("pageable-faulty", "pageable-memory"),
        ("bulk_first-faulty", "copy-engine-busy"),
        ("head_of_line-faulty", "copy-queue-blocked"),
        ("small_copies-faulty", "small-copies"),
        ("chunk_sweep-faulty", "no-chunking"),
        ("video_large-faulty", "shallow-buffering"),
        ("video_small-faulty", "launch-overhead"),
        ("resnet_naive", "pageable-memory"),
        ("resnet_pinned", "host-sync"),
    ],
)
def test_the_diagnosis_leads_with_the_fault_that_the_answer_names(name, cause):
    assert load(name).own_findings[0].cause == cause


def test_1_the_second_upload_waits_for_the_first_download_and_the_rule_for_guessing_holds():
    ops = load("one_stream-faulty").frames.operations
    assert ops[ops.kind == "upload"].blocker.iloc[1] == ops[ops.kind == "download"].op.iloc[0]
    times = ops.groupby("kind", observed=True).duration_ns
    rule = times.sum().max() + times.mean().drop(times.sum().idxmax()).sum()
    assert rule == pytest.approx(load("one_stream-fixed").wall_ns, rel=0.05)


def test_2_pinning_beats_a_factor_of_three_but_not_where_the_timer_measured_the_kernel():
    assert load("pageable-faulty").wall_ns > 3 * load("pageable-fixed").wall_ns
    assert load("slow_download-faulty").wall_ns < 1.1 * load("slow_download-fixed").wall_ns
    assert "wait-in-copy" in {note.id for note in load("slow_download-faulty").notes}


def test_3_each_suspect_sits_in_the_call_that_the_answer_names():
    found = {letter: (host_ms(run).idxmax(), run.own_findings[0].cause) for letter, run in suspects("faulty").items()}
    assert found == {
        "A": ("cuCtxSynchronize", "default-stream"),
        "B": ("cuLaunchKernelEx", "launch-blocking"),
        "C": ("cuStreamSynchronize", "host-sync"),
        "D": ("cuMemFree", "allocation"),
    }


def test_3_streams_gain_only_once_the_memory_is_pinned():
    def gain(pin):
        return predicted("pageable-faulty", f"{pin}streams=1") / predicted("pageable-faulty", f"{pin}streams=4")

    assert gain("") < 1.02 and gain("pin,") > 1.5


def test_4_the_first_preview_is_behind_the_simulations_download():
    first, preview = load("head_of_line-faulty").frames.operations.query("kind == 'download'").head(2).itertuples()
    assert (preview.rule, preview.blocker) == ("copy-queue", first.op)


@pytest.mark.parametrize("name", ["small_copies-faulty", "chunk_sweep-chunks512"])
def test_4_and_5_the_hosts_lane_is_mostly_gaps(name):
    run = load(name)
    assert run.trace.frame("calls").thread.nunique() == 1
    inside, between = host_split(run).ms
    assert inside + between == pytest.approx(run.wall_ns / MS, abs=0.1) and between > 5 * inside > 0


def test_5_the_predictions_are_close_on_the_floor_and_128_chunks_are_on_the_wall():
    for count, variant in {1: "faulty", 4: "chunks4", 16: "fixed"}.items():
        assert abs(error("chunk_sweep-chunks512", f"chunk={count}", f"chunk_sweep-{variant}")) < 0.1
    assert load("chunk_sweep-chunks128").wall_ns > 1.5 * load("chunk_sweep-fixed").wall_ns


def test_5_chunks_are_offered_as_an_idea():
    assert load("chunk_sweep-faulty").ideas[0].fix.startswith("chunk=")


def test_5_three_buffers_are_enough():
    two, three, five = (predicted("video_large-faulty", f"buffers={depth}") for depth in (2, 3, 5))
    assert two > 1.05 * three and five == pytest.approx(three, rel=0.01)


def test_5_the_ring_loses_on_small_frames_and_the_advised_count_is_near_the_recorded_one_in_time():
    small = load("video_small-faulty")
    assert small.wall_ns > load("video_small-serial").wall_ns
    advised = small.own_findings[0].fix
    assert advised.startswith("chunk=")
    assert predicted("video_small-faulty", "chunk=8") < 1.25 * predicted("video_small-faulty", advised)


def test_6_the_join_costs_little_and_hiding_the_bug_far_more():
    racing, hidden, joined = (load(f"missing_join-{variant}") for variant in ("faulty", "hidden", "fixed"))
    assert "unordered-download" in {note.id for note in racing.notes}
    assert racing.wall_ns < joined.wall_ns < 1.05 * racing.wall_ns < 1.3 * racing.wall_ns < hidden.wall_ns
    assert "correct when launches do not wait" in hidden.whatif("no-launch-blocking").assumptions[0]


def test_7_a_step_has_three_copies_and_waits_and_the_pause_after_the_images_goes_with_pinning():
    def pause(run):
        uploads = run.frames.operations.query("kind == 'upload'")
        return (uploads.issued_ns.shift(-1) - uploads.end_ns)[uploads.bytes > 1e6].median()

    naive = load("resnet_naive")
    copies = naive.frames.operations.query("kind in ('upload', 'download')")
    assert copies.bytes.head(3).tolist() == [77_070_336, 1_024, 4]
    assert (naive.trace.frame("calls").name == "cudaStreamSynchronize").sum() // naive.step_count == 3
    assert "host-sync" in {finding.cause for finding in naive.findings}
    assert pause(naive) > 5 * MS > 1 * MS > pause(load("resnet_pinned"))
    assert naive.step_ns - load("resnet_pinned").step_ns > a_step(naive, "copy_busy_ns")


def test_7_each_fix_gains_less_than_the_one_before_and_kernels_are_what_is_left():
    naive, pinned, mended, prefetched = (load(f"resnet_{one}") for one in ("naive", "pinned", "async", "prefetch"))
    gains = naive.step_ns - pinned.step_ns, pinned.step_ns - mended.step_ns, mended.step_ns - prefetched.step_ns
    assert gains[0] > gains[1] > gains[2] > a_step(mended, "copy_busy_ns")
    assert a_step(mended, "copy_busy_ns") < 0.05 * mended.step_ns and mended.devices[0].overlap_ns == 0
    assert prefetched.devices[0].overlap_share > 0.8 and not prefetched.worth_fixing
    assert a_step(prefetched, "kernel_busy_ns") > 0.9 * prefetched.step_ns


def test_8_batches_come_in_pairs_whose_pace_varies_by_more_than_the_fixes_seem_to_gain():
    starved, mended = load("starved"), load("starved_pinned")
    gaps = starved.frames.operations.query("kind == 'upload' and bytes > 1e6").issued_ns.diff().dropna().to_numpy()
    assert (sorted(gaps)[len(gaps) // 2 - 1] < 60 * MS) and (abs(gaps[1:] - gaps[:-1]) > 100 * MS).all()
    a_pair = gaps[1:] + gaps[:-1]
    assert (a_pair.max() - a_pair.min()) / 2 > abs(starved.step_ns - mended.step_ns)
    assert mended.devices[0].idle_ns / mended.wall_ns > starved.devices[0].idle_ns / starved.wall_ns


def test_8_only_the_loader_counts_until_it_keeps_up():
    starved = load("starved")
    assert starved.idle[0].reason == "input"
    assert min(predicted("starved", fix) for fix in ("kernels=2", "pin,no-sync")) > 0.95 * starved.step_ns
    assert predicted("starved", "input,pin,no-sync") < 0.8 * predicted("starved", "input") < 0.3 * starved.step_ns


def saved(name, fix):
    """The share of a step that a fix saves under the profiler and without it, given the real time of a step."""
    told = traceoverlap.analyze(TRACES / f"{name}.sqlite.xz", steady=True, step_time=f"{timed_ms(name):.1f}ms")
    return [int(share.removesuffix("%")) / 100 for share in gains(fix, told).saved]


def test_9_the_gaps_are_the_profilers_and_a_graph_gains_only_in_a_recording():
    quiet = load("gpt_bench_quiet")
    assert timed_ms("gpt_bench_quiet") * MS <= a_step(quiet, "kernel_busy_ns") < 0.85 * quiet.step_ns
    assert a_step(quiet, "copy_busy_ns") == 0 and quiet.profiler_ns > 0.05 * quiet.wall_ns
    profiled, unprofiled = saved("gpt_bench_quiet", "graph")
    assert profiled > 0.1 and unprofiled < 0.04
    assert score_unprofiled("gpt_bench_quiet", 2 * timed_ms("gpt_bench_quiet")).error["your guess"] == "+100.0%"


def test_9_the_read_costs_more_without_the_profiler():
    recorded = load("gpt_bench").step_ns / load("gpt_bench_quiet").step_ns - 1
    assert timed_ms("gpt_bench") / timed_ms("gpt_bench_quiet") - 1 > 2 * recorded > 0
    profiled, unprofiled = saved("gpt_bench", "no-sync")
    assert unprofiled > profiled
