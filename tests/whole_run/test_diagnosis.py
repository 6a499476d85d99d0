"""Made-up traces, in microseconds, for situations that the samples do not hold, and near misses of them."""

import pytest
from made_up import DOWN, PAGEABLE, UP, US, Run, causes, notes

import traceoverlap
from traceoverlap.diagnose.attribution import apportion, shapley
from traceoverlap.readers.scrub import scrub


def upload_behind_a_download(run, upload_starts):
    run.kernel(0, 7, 10_007, 14, name="detect")
    run.copy(DOWN, 10, 10_012, 10_112, 14)
    run.copy(UP, 100, upload_starts, upload_starts + 9_000, 15, tid=2, call="cudaMemcpy2DAsync")


@pytest.mark.parametrize("engines", [1, 2])
def test_an_upload_stuck_behind_a_download_on_one_engine_names_its_blocker(tmp_path, engines):
    upload_behind_a_download(run := Run(tmp_path, engines), 10_114)
    result = run.analyze()
    assert causes(result) == ["copy-queue-blocked"]
    assert result.possible_ns == pytest.approx(10_112 * US, rel=0.01)
    evidence = result.findings[0].evidence[0]
    assert all(words in evidence.text for words in ("1.00 MB download in stream 14", "'detect'", "One engine"))
    assert (evidence.worst.call, evidence.worst.thread, evidence.worst.stream) == ("cudaMemcpy2DAsync", 2, 15)
    assert [link.rule for link in result.why(evidence.worst.op).chain][:2] == ["copy-queue", "stream-order"]


def test_an_upload_that_passes_the_waiting_download_is_healthy(tmp_path):
    upload_behind_a_download(run := Run(tmp_path, engines=1), 107)
    assert run.analyze().verdict == "Nothing worth fixing: limited by compute."


@pytest.mark.parametrize(("engines", "noted"), [(1, True), (2, False)])
def test_a_single_engine_for_both_directions_is_pointed_out(tmp_path, engines, noted):
    run = Run(tmp_path, engines)
    run.copy(UP, 0, 7, 1_007, 14)
    run.copy(DOWN, 6, 1_012, 2_012, 14)
    assert ("one-engine" in notes(run.analyze())) == noted


def test_a_delay_that_no_rule_explains_is_called_unexplained(tmp_path):
    run = Run(tmp_path)
    run.copy(UP, 0, 7, 107, 14)
    run.kernel(10, 5_000, 10_000, 14)
    result = run.analyze()
    assert (result.confidence, causes(result)) == ("low", [])
    assert result.unexplained_ns == pytest.approx(4_890 * US, rel=0.01)
    assert result.verdict.startswith("Uncertain")
    assert result.why("work").unexplained_ns == 4_893 * US


def chunks_with_pauses(run, pause):
    """Six chunks on two streams; `pause` gives the time from a chunk's first call to the next chunk's."""
    at = 0
    for number, kernel in enumerate((500, 700, 520, 640, 560, 600)):
        stream = 14 + number % 2
        run.copy(UP, at, at + 7, at + 407, stream)
        run.kernel(at + 6, at + 412, at + 412 + kernel, stream)
        at += pause(412 + kernel)


def test_pauses_that_keep_ending_with_the_gpus_work_are_a_poll(tmp_path):
    chunks_with_pauses(run := Run(tmp_path), lambda gpu: gpu + 10)
    result = run.analyze()
    assert causes(result)[0] == "host-sync"
    assert "polling loop" in result.findings[0].evidence[0].text


def test_pauses_of_their_own_length_are_the_hosts_work(tmp_path):
    chunks_with_pauses(run := Run(tmp_path), lambda gpu: 1_150)
    assert "host-sync" not in causes(run.analyze())


def test_host_work_that_happens_to_last_as_long_as_the_gpus_is_no_poll(tmp_path):
    run, at = Run(tmp_path), 0
    for number, jitter in enumerate((0, 18, -15, 9, -20, 14, -6, 20)):
        run.copy(UP, at, at + 7, at + 407, 14 + number % 2)
        run.kernel(at + 6, at + 412, at + 1_000, 14 + number % 2)
        at += 1_040 + jitter
    assert not causes(run.analyze())


def test_a_loop_that_keeps_its_pace_is_said_to_gain_only_latency(tmp_path):
    run = Run(tmp_path)
    for frame in range(14):
        at, took = frame * 10_000, 3_000 + frame * 37 % 11 * 100
        run.copy(UP, at, at + 100, at + took, 14, returns=at + took, host=PAGEABLE, bytes=2_000_000)
    result = run.analyze(start=0)
    assert result.confidence == "medium"
    assert "starts every 10.0 ms" in result.confidence_reasons[0]


def test_stream_waits_without_event_records_are_inferred_and_lower_the_confidence(tmp_path):
    run = Run(tmp_path)
    for number in range(6):
        at, start = number * 30, 7 + number * 1_010
        if number:
            run.wait("cudaStreamWaitEvent", at - 4, at - 3, stream=14, event=2)
        run.copy(UP, at, start, start + 500, 14)
        run.wait("cudaStreamWaitEvent", at + 8, at + 9, stream=15, event=1)
        run.kernel(at + 10, start + 505, start + 1_005, 15)
    result = run.analyze()
    assert (causes(result), result.confidence) == (["shallow-buffering"], "medium")
    assert "--cuda-event-trace=true" in result.confidence_reasons[-1]


def test_recorded_failed_queries_and_their_success_are_one_wait(tmp_path):
    chunks_with_pauses(run := Run(tmp_path), lambda gpu: 1_300)
    for at in range(0, 6_500, 1_300):
        for query in range(at + 20, at + 1_280, 100):
            run.call("cudaStreamQuery", query, returnValue=600)
        run.call("cudaStreamQuery", at + 1_290)
    finding = run.analyze().findings[0]
    assert (finding.cause, finding.evidence[0].calls) == ("host-sync", {"cudaStreamQuery": 5})


def test_a_thread_that_is_handed_work_speeds_up_with_the_other(tmp_path):
    run = Run(tmp_path)
    for at in range(0, 12_000, 4_000):
        run.copy(UP, at, at + 100, at + 3_000, 14, returns=at + 3_000, host=PAGEABLE, bytes=1_200_000)
        run.kernel(at + 3_010, at + 3_017, at + 3_117, 14)
        run.kernel(at + 3_200, at + 3_207, at + 3_307, 14, tid=2)
    assert run.analyze().whatif("pin").predicted_ns < 3_000 * US  # its 4 ms pauses would otherwise stay


def solver(run, read_back):
    for at in range(0, 8_000, 1_000):
        run.kernel(at, at + 7, at + 507, 14)
        run.copy(DOWN, at + 6, at + 512, at + 514, 14, bytes=read_back)
        run.wait("cudaStreamSynchronize", at + 12, at + 519, stream=14)


@pytest.mark.parametrize("read_back", [8, 100_000])
def test_a_small_read_back_between_kernels_is_a_decision_and_gets_a_note(tmp_path, read_back):
    solver(run := Run(tmp_path), read_back)
    result = run.analyze()
    assert not causes(result)
    assert notes(result)["host-stall"].figures["idle_ns"] == 7 * 481 * US  # the host's work is not the read-back's
    assert result.whatif("no-sync").predicted_ns < 0.6 * result.wall_ns


def test_the_same_loop_with_real_output_is_a_host_sync(tmp_path):
    solver(run := Run(tmp_path), read_back=2_000_000)
    result = run.analyze()
    assert causes(result)[0] == "host-sync"
    assert "if the host does not need each result" in result.verdict


def forked(run, join):
    run.kernel(0, 7, 107, 14)
    run.export.record(10 * US, event=1, stream=14)
    run.wait("cudaStreamWaitEvent", 12, 13, stream=15, event=1)
    run.kernel(14, 110, 1_110, 15, name="side")
    at = join(run)
    run.copy(DOWN, at, max(at + 7, 112 if at == 20 else 1_115), 1_200, 14)
    run.wait("cudaStreamSynchronize", at + 6, 1_205, stream=14)


def join_by_event(run):
    run.export.record(20 * US, event=2, stream=15)
    run.wait("cudaStreamWaitEvent", 22, 23, stream=14, event=2)
    return 24


def join_on_the_host(run):
    run.wait("cudaStreamSynchronize", 20, 1_115, stream=15)
    return 1_116


def test_a_download_that_does_not_wait_for_forked_work_is_a_risk(tmp_path):
    forked(run := Run(tmp_path), join=lambda run: 20)
    text = notes(run.analyze())["unordered-download"].text
    assert all(words in text for words in ("kernel 'side' in stream 15", "covers only stream 14", "not a proof"))


@pytest.mark.parametrize("join", [join_by_event, join_on_the_host])
def test_a_joined_download_is_not(tmp_path, join):
    forked(run := Run(tmp_path), join)
    assert "unordered-download" not in notes(run.analyze())


def test_a_fix_that_harms_until_another_is_made_is_still_found(tmp_path):
    run = Run(tmp_path)
    run.copy(UP, 0, 10, 2_010, 14, returns=2_010, host=PAGEABLE, bytes=10_000_000)
    run.kernel(2_020, 2_030, 3_030, 14)
    run.copy(DOWN, 2_040, 3_035, 4_035, 14, returns=4_040, host=PAGEABLE, bytes=10_000_000)
    assert [(step.cause, step.needs) for step in run.analyze().changes] == [
        ("pageable-memory", ()),
        ("no-chunking", ("pin",)),
    ]


def test_a_slow_copy_call_is_split_into_waiting_and_transfer(tmp_path):
    run = Run(tmp_path)
    run.kernel(0, 7, 40_007, 14)
    run.copy(DOWN, 7, 40_010, 40_040, 14, returns=40_040, host=PAGEABLE, bytes=275_000)
    figures = notes(run.analyze(pinned_rate=27.5))["wait-in-copy"].figures
    assert (figures["call_ns"], figures["wait_ns"], figures["transfer_ns"]) == (40_033 * US, 40_000 * US, 30 * US)
    assert figures["pin_gain_ns"] == (33 - 2 - 10) * US  # a pinned copy: 2 us, and its bytes at the given rate


def test_steps_are_measured_one_by_one_with_the_warm_up_apart(tmp_path):
    run, at = Run(tmp_path), 0
    for number, length in enumerate((3_000, 1_000, 1_000, 1_000, 1_000)):
        run.export.range(f"step {number}", at * US, (at + length) * US)
        run.kernel(at, at + 7, at + length, 14)
        at += length
    (steps,) = run.analyze().repeats
    assert (steps.name, steps.count, steps.warm_up_count) == ("step", 5, 1)
    assert (steps.warm_up_ns, steps.wall_ns, steps.steps[1].kernel_busy_ns) == (3_000 * US, 1_000 * US, 993 * US)


def test_lost_time_goes_to_the_innermost_range_and_the_call_stack(tmp_path):
    run = Run(tmp_path)
    run.export.range("epoch", 0, 9_000 * US)
    for stack, (name, at, end) in enumerate((("load", 0, 6_000), ("store", 6_000, 8_000)), 1):
        run.export.range(name, at * US, end * US)
        issued = run.call("cudaMemcpyAsync_v3020", at + 1, end - 1)
        run.call("cudaMemcpyAsync", at, end, correlation=issued, callchainId=stack)  # as --cudabacktrace records it
        run.export.copy((at + 50) * US, (end - 1) * US, issued, host=PAGEABLE, bytes=1_000_000, stream=14)
        for depth, frame in enumerate(("cudaMemcpyAsync", f"{name}_batch", "main")):
            run.export.row("CUDA_CALLCHAINS", id=stack, stackDepth=depth, symbol=run.export.string(frame))
    finding = run.analyze().findings[0]
    assert [share.name for share in finding.by_range] == ["load", "store"]
    assert [share.name for share in finding.by_stack] == ["load_batch < main", "store_batch < main"]
    assert finding.by_range[0].lost_ns == pytest.approx(0.75 * finding.lost_ns, rel=0.01)


def test_the_critical_path_tiles_the_window(tmp_path):
    upload_behind_a_download(run := Run(tmp_path), 10_114)
    result = run.analyze()
    path = result.critical_path().to_pydict()
    assert path["where"] == ["host", "compute", "download", "upload"]
    assert [*path["start_ns"], result.window.end_ns] == [result.window.start_ns, *path["end_ns"]]


def test_causes_that_mask_each_other_share_their_gain():
    lengths = {(): 100, ("pin",): 40, ("sync",): 100, ("pin", "sync"): 10}
    assert shapley(["pin", "sync"], lambda fixed: lengths[tuple(sorted(fixed))]) == {"pin": 75, "sync": 15}


def test_shares_are_rounded_so_that_they_add_up():
    assert apportion({"a": 1.0, "b": 1.0, "c": 1.0}, 100) == {"a": 33, "b": 34, "c": 33}


@pytest.mark.parametrize(
    ("kernel", "framework", "shown"),
    [
        ("blur[abi:v1,cw51cXTLSUwv1sDUaKthrqNgqqmj]", "numba", "blur [numba]"),
        ("vectorized_elementwise_kernel", "pytorch", "vectorized_elementwise_kernel"),
        ("cupy_add__float32", "cupy", "cupy_add__float32"),
        ("trt_ampere_h1688cudnn", "tensorrt", "trt_ampere_h1688cudnn"),
        ("blur", "cuda", "blur"),
    ],
)
def test_the_framework_is_recognised_even_after_renaming(tmp_path, kernel, framework, shown):
    (run := Run(tmp_path)).kernel(0, 7, 107, 14, name=kernel)
    result = run.analyze()
    assert (result.framework, result.trace.ops["name"].to_pylist()) == (framework, [shown])
    scrub(run.path, tmp_path / "renamed.sqlite", rename=True)
    assert traceoverlap.analyze(tmp_path / "renamed.sqlite").framework == framework


def test_a_window_in_mid_run_keeps_the_stream_waits_that_were_queued_before_it(tmp_path):
    run = Run(tmp_path)
    for number in range(8):
        at, start = number * 30, 7 + number * 1_010
        if number:
            run.wait("cudaStreamWaitEvent", at - 4, at - 3, stream=14, event=2)
        run.copy(UP, at, start, start + 500, 14)
        run.export.record((at + 6) * US, event=1, stream=14)
        run.wait("cudaStreamWaitEvent", at + 8, at + 9, stream=15, event=1)
        run.kernel(at + 10, start + 505, start + 1_005, 15)
        run.export.record((at + 16) * US, event=2, stream=15)
    result = run.analyze(start="2200us", end="7300us")
    assert (causes(result), result.confidence) == (["shallow-buffering"], "high")


@pytest.mark.parametrize(("downloads", "kept"), [(True, True), (False, False)])
def test_the_waits_that_turn_a_ring_of_three_stages_are_needed(tmp_path, downloads, kept):
    run = Run(tmp_path)
    for at in range(0, 6 * 1_100, 1_100):
        run.copy(UP, at, at + 7, at + 1_007, 14)
        run.kernel(at + 10, at + 17, at + 417, 15)
        if downloads:
            run.copy(DOWN, at + 20, at + 27, at + 227, 16)
        run.wait("cudaDeviceSynchronize", at + 30, at + 1_012)
    result = run.analyze()
    assert not result.whatif("no-sync").unchanged
    assert bool(result.whatif("no-sync=keep-needed").unchanged) == kept
