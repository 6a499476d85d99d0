"""A run is called healthy only if it is near its busiest engine's time, and no gain goes unmentioned.

The traces are made up, and their times are in microseconds.
"""

import re

import pytest
from loops import Program
from made_up import DOWN, PAGEABLE, PINNED, UP, US, Run, causes, notes
from places import SHARED
from runs import chunked

import traceoverlap


def in_turns(run, order, turns=20, at=0, stream=14):
    """One stream, with everything issued at once. A copy takes 300 and a kernel 20. Returns when the last ends."""
    start = at + 7
    for letter in order * turns:
        end = start + (20 if letter == "k" else 300)
        if letter == "k":
            run.kernel(at, start, end, stream)
        else:
            run.copy(UP if letter == "u" else DOWN, at, start, end, stream)
        at, start = at + 6, end + 5
    run.wait("cudaDeviceSynchronize", at, start)
    return start


@pytest.mark.parametrize("order", ["kud", "ukd", "ud"])
def test_uploads_and_downloads_that_take_turns_are_worth_streams(tmp_path, order):
    in_turns(run := Run(tmp_path), order)
    result = run.analyze(start=0, duplex=1)
    assert causes(result) == ["single-stream"]
    assert result.possible_ns == pytest.approx(21 * 300 * US, rel=0.08)
    assert result.confidence == "high"
    assert "nothing to overlap" not in result.verdict


def peer_copies_between_kernels(run, copy_us):
    """No fix moves a peer copy."""
    start = 7
    for at in range(0, 240, 12):
        run.kernel(at, start, start + 1_000, 14)
        run.copy(10, at + 6, start + 1_005, start + 1_005 + copy_us, 14)
        start += 1_010 + copy_us
    return run.analyze(start=0)


def test_a_run_far_above_its_busiest_engine_is_not_called_healthy(tmp_path):
    result = peer_copies_between_kernels(Run(tmp_path), 800)
    note = notes(result)["above-bound"]
    assert not causes(result)
    assert result.verdict == ("The run takes 1.8x as long as its busiest engine needs, and no finding explains why.")
    assert note.figures["bound_ns"] == 20 * 1_000 * US
    assert note.figures["turns_ns"] == pytest.approx(20 * 800 * US, rel=0.01)
    assert "in which peer copies take turns with it" in note.text


def test_engines_that_take_turns_because_the_host_is_slow_are_said_to(tmp_path):
    run = Run(tmp_path)
    for at in range(0, 20_000, 1_000):
        run.copy(UP, at, at + 7, at + 407, 14)
        run.kernel(at + 300, at + 412, at + 915, 14)
    assert "because the host issues them too late" in notes(run.analyze(start=0))["above-bound"].text


def test_a_run_near_that_bound_is(tmp_path):
    result = peer_copies_between_kernels(Run(tmp_path), 100)
    assert "above-bound" not in notes(result)
    assert result.verdict.startswith("Nothing worth fixing")


def test_time_that_a_note_accounts_for_is_not_called_unexplained(tmp_path):
    run = Run(tmp_path)
    for at in range(0, 20_000, 1_000):
        run.kernel(at, at + 7, at + 600, 14)
    assert {"host-stall", "above-bound"} & set(notes(run.analyze(start=0))) == {"host-stall"}


def steps_with_reads(run, reads_per_step):
    """20 ms of kernels, then for each read a short kernel, a wait for its value, and a kernel that uses it."""
    at = 0
    for reads in reads_per_step:
        for number in range(10):
            run.kernel(at + 6 * number, at + 7 + number * 2_001, at + 2_007 + number * 2_001, 14, name="layer")
        at, start = at + 60, at + 20_020
        for _ in range(reads):
            run.kernel(at, start, start + 100, 14, name="norm")
            run.copy(DOWN, at + 6, start + 105, start + 107, 14, bytes=4)
            run.wait("cudaStreamSynchronize", at + 12, start + 112, stream=14)
            run.kernel(start + 150, start + 157, start + 257, 14, name="update")
            at, start = start + 160, start + 258
        at = start
    return run.analyze(start=0)


def test_the_same_number_of_reads_in_each_step_steers_nothing(tmp_path):
    result = steps_with_reads(Run(tmp_path), [60] * 4)
    assert causes(result)[0] == "host-sync"
    assert result.plan[0].fix == "no-sync"


def test_reads_that_vary_in_number_are_a_solvers_but_their_cost_is_still_named(tmp_path):
    result = steps_with_reads(Run(tmp_path), [60, 52, 71, 57])
    assert "host-sync" not in causes(result)
    assert 0.05 < 1 - result.whatif("no-sync").predicted_ns / result.replay_ns < 0.10
    assert any("no-sync" in note.text for note in result.notes)


@pytest.mark.parametrize("streams", [1, 4])
def test_every_fix_that_gains_over_5_percent_is_named(tmp_path, streams):
    result = traceoverlap.analyze(chunked(chunks=4, streams=streams).write(tmp_path / "run.sqlite"))
    said = " ".join([*(finding.fix for finding in result.findings), *(note.text for note in result.notes)])
    fixes = ("streams", "copy-stream", "chunk=16", "no-sync", "pin", "reorder")
    gaining = [fix for fix in fixes if result.whatif(fix).predicted_ns < 0.95 * result.replay_ns]
    assert gaining == (["streams", "copy-stream", "chunk=16"] if streams == 1 else ["chunk=16"])
    assert all(re.search(rf"(?<![\w-]){fix}", said) for fix in gaining)
    assert "but only if each part of the result needs only its own part" in notes(result)["other-fixes"].text


def test_a_finding_of_over_5_percent_gets_its_advice_even_in_a_healthy_run(tmp_path):
    result = traceoverlap.analyze(chunked(chunks=20, kernel_ns=22_000_000).write(tmp_path / "run.sqlite"))
    assert result.verdict.startswith("Nothing worth fixing")
    assert "round-robin over 4 streams" in " ".join(str(result).split())


def test_a_small_loss_in_the_steps_does_not_hide_a_large_one_after_them(tmp_path):
    program = Program(tmp_path)
    for _ in range(30):
        program.send(1_000_000, host=PAGEABLE, rate=5_000)
        program.model(layers=12), program.read_back()
    program.send(400_000_000, DOWN, host=PAGEABLE, rate=4_000)
    result = program.analyze(pinned_rate=50)
    assert "pageable-memory" in causes(result.steady)
    assert re.search(r"Outside Copies go through pageable memory: 9\d\.\d ms", " ".join(str(result).split()))


def layers(run, gather_us, hidden_us):
    """Each layer's 4,000 of compute begin `hidden_us` before an all-gather in another stream ends."""
    at = 0
    for _ in range(10):
        run.kernel(at, at + 7, at + 7 + gather_us, 15, name="ncclDevKernel_AllGather_RING_LL")
        start = at + 12 + gather_us - hidden_us
        if not hidden_us:
            run.export.record((at + 6) * US, event=1, stream=15)
            run.wait("cudaStreamWaitEvent", at + 8, at + 9, stream=14, event=1)
        run.kernel(at + 10 if not hidden_us else start - 7, start, start + 4_000, 14, name="elementwise_kernel")
        run.wait("cudaDeviceSynchronize", start + 1, start + 4_005)
        at = start + 4_010
    return run.analyze(start=0)


@pytest.mark.parametrize(("gather_us", "gain_us"), [(3_000, 3_000), (9_000, 4_000)])
def test_exposed_communication_can_gain_no_more_than_there_is_compute_to_hide_it(tmp_path, gather_us, gain_us):
    result = layers(Run(tmp_path), gather_us, hidden_us=0)
    note = notes(result)["communication"]
    assert (note.figures["exposed_ns"], note.figures["hidden_ns"]) == (10 * gather_us * US, 0)
    assert result.verdict.startswith("Communication runs with no compute beside it")
    assert note.figures["hideable_ns"] == pytest.approx(10 * gain_us * US, rel=0.01)
    assert "forward_prefetch" in note.advice


def test_hidden_communication_needs_no_advice(tmp_path):
    note = notes(layers(Run(tmp_path), 3_000, hidden_us=2_905))["communication"]
    assert (note.figures["exposed_ns"], note.figures["hidden_ns"]) == (10 * 100 * US, 10 * 2_900 * US)
    assert note.advice is None


def test_a_program_that_hides_most_of_it_is_not_told_to_start(tmp_path):
    note = notes(layers(Run(tmp_path), 3_000, hidden_us=2_700))["communication"]
    assert note.figures["hideable_ns"] > 0.05 * 10 * 4_300 * US and note.advice is None


def test_communication_that_compute_cannot_hide_is_to_be_made_less(tmp_path):
    assert "Send less" in notes(layers(Run(tmp_path), 100_000, hidden_us=0))["communication"].advice


@pytest.mark.parametrize("host", [PAGEABLE, PINNED])
def test_one_upload_many_kernels_and_one_download_lead_with_what_can_be_done(tmp_path, host):
    program = Program(tmp_path)
    program.send(256_000_000, host=host, rate=8_000)
    for _ in range(50):
        program.launch("stencil", 400)
    program.send(256_000_000, DOWN, host=host, rate=8_000), program.sync()
    result = program.analyze(start=0)
    assert "they cannot overlap" in notes(result)["above-bound"].advice
    assert ("as fast" in result.verdict) == (host == PAGEABLE)


def whole_pass(run, at):
    run.copy(UP, at, at + 7, at + 1_207, 14)
    run.kernel(at + 6, at + 1_212, at + 2_412, 14)
    run.copy(DOWN, at + 12, at + 2_417, at + 3_617, 14)
    run.wait("cudaDeviceSynchronize", at + 18, at + 3_622)


def pipelined_pass(run, at):
    for number, stream in enumerate((14, 15, 16)):
        start = at + 7 + number * 405
        run.copy(UP, at + number * 18, start, start + 400, stream)
        run.kernel(at + number * 18 + 6, start + 405, start + 805, stream)
        run.copy(DOWN, at + number * 18 + 12, start + 810, start + 1_210, stream)
    run.wait("cudaDeviceSynchronize", at + 54, at + 2_032)


def one_after_another(run, *passes):
    for number, one in enumerate(passes):
        one(run, number * 20_000)
    return run.analyze()


def test_versions_that_are_timed_in_a_row_are_set_side_by_side(tmp_path):
    run = Run(tmp_path)
    result = one_after_another(run, whole_pass, whole_pass, pipelined_pass)
    note = notes(result)["variants"]
    assert result.verdict == "The run does the same work in 2 ways, and the fastest is 1.8x as fast as the slowest."
    assert "3.62 ms as 1 upload in 1 stream; 2.03 ms as 3 uploads in 3 streams" in note.text
    start, end = re.findall(r"--from (\S+s) --to (\S+?s)", note.advice)[1]
    slowest = run.analyze(start=start, end=end)
    assert (slowest.wall_ns, causes(slowest)) == (3_617 * US, ["no-chunking"])


@pytest.mark.parametrize("passes", [[whole_pass] * 3, [whole_pass, pipelined_pass] * 2])
def test_repeats_and_kinds_of_step_that_alternate_are_no_versions(tmp_path, passes):
    assert "variants" not in notes(one_after_another(Run(tmp_path), *passes))


@pytest.mark.skipif(not (SHARED / "apps").exists(), reason="needs the reference traces")
@pytest.mark.parametrize(
    ("before", "fix", "after"),
    [
        ("examples/frames", "streams", "examples/frames_streams"),
        ("apps/service", "pin", "apps/service_pinned"),
        ("apps/service", "pin,async,hoist-alloc,streams", "apps/service_streams"),
    ],
)
def test_a_prediction_is_near_the_recording_of_the_fixed_program(before, fix, after):
    predicted = traceoverlap.whatif(SHARED / f"{before}.sqlite.xz", fix)
    fixed = traceoverlap.analyze(SHARED / f"{after}.sqlite.xz")
    assert (predicted.steady or predicted).predicted_ns == pytest.approx((fixed.steady or fixed).wall_ns, rel=0.12)
