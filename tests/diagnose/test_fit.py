"""The check of the model can fail, and the answers that it used to get wrong in silence."""

import numpy as np
import pytest
from exports import CALLS, PID
from hypothesis import given
from loops import BATCH, Program
from made_up import DOWN, PAGEABLE, UP, US, Run, causes, notes
from programs import MB, Writer, writers

import traceoverlap
from traceoverlap import samples
from traceoverlap.core.schema import StreamKind
from traceoverlap.graph import program as p
from traceoverlap.graph.build import rebuild
from traceoverlap.measure import study
from traceoverlap.replay.fixes.by_name import CATALOGUE, parse_fixes
from traceoverlap.replay.hardware import assumed_device
from traceoverlap.replay.replayer import Replayer
from traceoverlap.structure import sampling


def without_waits(recording):
    everywhere = np.arange(recording.program.size)
    return recording.with_program(recording.program.edit(everywhere, wait=p.NO_WAIT, hold=p.NO_HOLD, awaits=-1))


def without_events(recording):
    return recording.with_program(recording.program.edit(np.arange(recording.program.size), needs=-1))


def without_the_barrier(recording):
    streams = recording.streams.replace(kind=np.full(recording.streams.size, StreamKind.NON_BLOCKING))
    return type(recording)(**vars(recording) | {"streams": streams})


@pytest.mark.parametrize(
    ("sample", "rob"),
    [
        ("sync_in_loop", without_waits),
        ("launch_blocking", without_waits),
        ("video_large", without_events),
        ("default_stream", without_the_barrier),
    ],
)
def test_a_graph_that_was_robbed_is_found_out(sample, rob, monkeypatch):
    assert traceoverlap.analyze(samples.path(sample), nvtx="run").confidence == "high"
    monkeypatch.setattr(study, "rebuild", lambda *arguments: rob(rebuild(*arguments)))
    assert traceoverlap.analyze(samples.path(sample), nvtx="run").confidence == "low"


def test_a_prediction_has_a_confidence_of_its_own(tmp_path):
    program = Program(tmp_path)
    for _ in range(8):
        program.send(), program.launch("gemm", 2_000), program.launch("ncclDevKernel_AllReduce", 1_000)
    result = program.analyze()
    answer = result.whatif("copy-stream")
    assert (result.confidence, answer.confidence) == ("high", "medium")
    assert "NCCL" in answer.warnings[0]


def pipeline(run, chunks, streams, host=1):
    """Chunks of 1 ms each for upload, kernel and download, and a wait for all of them."""
    free, engines = dict.fromkeys(streams, run.host), [0, 0, 0]
    for number in range(chunks):
        stream = streams[number % len(streams)]
        for engine, kind in enumerate((UP, None, DOWN)):
            start = max(run.host + 7, free[stream] + 5, engines[engine] + 2)
            free[stream] = engines[engine] = end = start + (1_000 if host or not kind else 3_000)
            if kind:
                run.copy(kind, run.host, start, end, stream, None if host else end + 1, host=host, bytes=12_000_000)
            else:
                run.kernel(run.host, start, end, stream)
            run.host = end + 2 if kind and not host else run.host + 6
    run.wait("cudaDeviceSynchronize", run.host, max(engines) + 10)
    run.host = max(engines) + 20


def test_a_healthy_phase_does_not_hide_a_faulty_one(tmp_path):
    pipeline(run := Program(tmp_path), 24, [14])
    for _ in range(3):
        pipeline(run, 48, [13, 14, 15, 16])
    assert causes(run.analyze(start=0)) == ["single-stream"]


def test_the_stretches_of_a_long_run_cover_a_phase_of_few_steps(tmp_path, monkeypatch):
    run = Program(tmp_path)
    for _ in range(4):
        for _ in range(1_500):
            run.launch("layer", 100)
        run.sync()
        pipeline(run, 14, [13, 14, 15, 16], host=PAGEABLE)
    exact = run.analyze(start=0).whatif("pin")
    monkeypatch.setattr(sampling, "WHOLE_OPS", 1_000)
    monkeypatch.setattr(sampling, "_LARGEST_BLOCK_OPS", 300)
    sampled = run.analyze(start=0)
    assert sampled.examined_share < 0.8
    assert sampled.own_findings[0].cause == "pageable-memory"
    assert sampled.own_findings[0].predicted_ns == pytest.approx(exact.unprofiled.predicted_ns, rel=0.05)


def test_one_kernel_without_its_call_changes_nothing(tmp_path):
    run = Program(tmp_path)
    for _ in range(12):
        run.work(1_000), run.send(), run.launch("work", 600), run.send(kind=DOWN), run.sync()
    whole = run.analyze(start=0)
    del run.export.tables[CALLS][-3]
    assert run.analyze(start=0).possible_ns == pytest.approx(whole.possible_ns, rel=0.01)
    assert whole.possible_ns < 0.6 * whole.wall_ns


@pytest.mark.parametrize("blocks", [1, 40, 115, 8_000])
def test_chunks_gain_no_more_than_the_copies_take(tmp_path, blocks):
    run = Program(tmp_path)
    run.send(40 * BATCH), run.launch("solve", 1_000_000, gridX=blocks, blockX=1 if blocks == 1 else 256)
    run.send(40 * BATCH, DOWN)
    result = run.analyze()
    for count in (1, 4, 32):
        assert result.replay_ns - result.whatif(f"chunk={count}").predicted_ns <= result.devices[0].copy_busy_ns
    assert result.whatif("chunk=1").unchanged


def test_chunk_leaves_a_chain_alone_that_another_thread_takes_part_in():
    writer = Writer()
    for _ in range(4):
        writer.up(1, MB)
        backward = writer.kernel(1, MB, thread=1, follows=writer.kernel(1, MB))
        writer.kernel(1, MB, follows=backward)
    assert not Replayer(writer.scenario()).apply(parse_fixes(["chunk=1"]))[1]


def test_a_sweep_gains_against_the_run_with_the_other_fixes():
    sweep = traceoverlap.sweep(samples.path("pageable"), "pin", nvtx="run")
    assert 1 <= sweep.current_ns / sweep.predicted_ns < 1.1  # pinning gains 7x, which is not the chunks' doing
    assert f"now: 16 chunks, {sweep.current_ns / 1e6:.1f} ms" in str(sweep).lower()


@given(writers())
def test_a_fix_that_changes_nothing_predicts_nothing(writer):
    replayer = Replayer(writer.scenario())
    for name, entry in CATALOGUE.items():
        fixes = parse_fixes([f"{name}=3" if entry.numbers else name])
        assert replayer.apply(fixes)[1] or replayer.length(fixes) == replayer.length()


@pytest.mark.parametrize("fix", ["pin", "hoist-alloc", "input", "host=2", "kernels=2", "warm-up", "batch-copies"])
@pytest.mark.parametrize("sample", ["pageable", "alloc_in_loop", "small_copies", "video_large"])
def test_no_fix_gains_more_than_the_time_that_it_touches(sample, fix):
    found = traceoverlap.analyze(samples.path(sample), nvtx="run")._diagnosis.study
    old, timing = found.replayer.base.program, found.seen.timing
    new = found.replayer.apply(parse_fixes([fix]))[0].program
    touched = np.logical_or.reduce([was != now for was, now in zip(old, new, strict=True)])
    time_ns = np.sum(
        old.gap + timing.leave - timing.enter + (timing.end - timing.start) * (old.enqueues == p.OP), where=touched
    )
    assert found.replayer.length() - found.replayer.length(parse_fixes([fix])) <= time_ns


@pytest.mark.parametrize("name", ["cudaMallocAsync", "cuMemMap"])
def test_a_pool_that_keeps_growing_anew_is_an_allocation(tmp_path, name):
    run = Program(tmp_path)
    for _ in range(8):
        run.call(name, run.host, run.host + 3_000), run.work(3_001), run.launch("work", 500), run.read_back()
    assert causes(run.analyze(start=0))[0] == "allocation"


def test_a_batch_of_copies_is_not_told_to_become_one(tmp_path):
    run = Program(tmp_path)
    for _ in range(4):
        call = run.call("cuMemcpyBatchAsync", run.host, run.host + 100)
        for at in range(run.host + 100, run.host + 1_000, 3):
            run.export.copy(at * US, (at + 2) * US, call, stream=14, bytes=8_192)
        run.host, run.gpu = run.host + 101, run.host + 1_000
        run.launch("work"), run.sync()
    assert "small-copies" not in causes(run.analyze(start=0))


def test_a_copy_between_host_buffers_is_a_blocking_copy(tmp_path):
    run = Program(tmp_path)
    for _ in range(8):
        run.launch("work", 3_000)
        run.copy(9, run.host, run.gpu + 2, run.gpu + 102, 14, run.gpu + 105, call="cudaMemcpy")
        run.host = run.gpu + 3_100
    assert causes(run.analyze(start=0)) == ["blocking-copy"]


def test_a_peer_copy_through_the_host_is_named(tmp_path):
    run = Run(tmp_path)
    run.export.gpu(1, "Test GPU")
    run.kernel(0, 7, 107, 14)
    call = run.call("cudaMemcpyPeerAsync", 10)
    run.export.copy(110 * US, 510 * US, call, kind=DOWN, host=7, stream=14, bytes=BATCH)
    run.export.copy(515 * US, 915 * US, call, kind=UP, host=7, stream=30, device=1, bytes=BATCH)
    assert notes(run.analyze())["staged-peer-copies"].figures == {"count": 1, "busy_ns": 800 * US}


def test_processes_that_take_turns_share_the_gpu(tmp_path):
    run = Run(tmp_path)
    for number in range(12):
        start = 100 + number * 700
        run.kernel(number * 6, start, start + 500, 14, pid=PID + number % 2)
    finding = run.analyze(start=0).own_findings[0]
    assert (finding.cause, finding.lost_ns) == ("shared-gpu", pytest.approx(11 * 200 * US, rel=0.05))


@pytest.mark.parametrize(("migration_cause", "found"), [(2, ["page-faults"]), (1, [])])
def test_pages_that_fault_in_under_a_kernel_stall_it(tmp_path, migration_cause, found):
    run = Run(tmp_path)
    run.kernel(0, 7, 10_007, 14)
    for at in range(10, 9_000, 100):
        run.export.copy(
            at * US, (at + 10) * US, kind=11, host=7, stream=0, bytes=65_536, migrationCause=migration_cause
        )
    assert causes(run.analyze()) == found


@pytest.mark.parametrize(
    ("name", "integrated", "rate"),
    [
        ("NVIDIA GeForce RTX 5060", False, 27),
        ("NVIDIA RTX 5880 Ada Generation", False, 24.5),
        ("NVIDIA GB10", True, 20),
    ],
)
def test_the_assumed_rate_follows_the_gpus_own_link(name, integrated, rate):
    assert assumed_device(name, integrated).rate[0].value == rate
