"""Where the GPU's idle time goes, and the notes that follow from it."""

import pytest
from loops import BATCH, Program
from made_up import DOWN, PAGEABLE, UP, US, Run, causes, notes
from runs import run_json

import traceoverlap


def idle_ns(result, reason):
    return sum(row.idle_ns for row in result.idle if row.reason == reason)


def test_a_pause_before_each_upload_is_a_wait_for_input(tmp_path, capsys):
    program = Program(tmp_path)
    for _ in range(11):  # no wait that a finding could claim; the GPU works through 1,921 us of each pause
        program.work(1_921 + 6_000), program.send(), program.model()
    result = program.analyze(start="8921us", framework="pytorch")
    assert not causes(result)
    note = notes(result)["input-wait"]
    assert note.figures["idle_ns"] == idle_ns(result, "input") == pytest.approx(60_000 * US, rel=0.01)
    assert "waiting for input" in result.verdict
    assert "more workers" in note.advice and "DataLoader" not in note.advice
    assert result.idle[0].place == "between cudaLaunchKernel and cudaMemcpyAsync"
    hidden, halved = (result.wall_ns - result.whatif(fix).predicted_ns for fix in ("input", "input=2"))
    assert (hidden, halved) == pytest.approx((60_000 * US, 10 * 7_921 / 2 * US), rel=0.01)
    gate = run_json(capsys, "check", program.path, "--max-idle", "50%", status=1)
    assert "The largest part is input" in gate["checks"][0]["reason"]
    assert run_json(capsys, "check", program.path, "--max-idle", "80%")["passed"]


def test_a_pause_elsewhere_is_a_stall_and_is_split_among_the_users_ranges(tmp_path):
    program = Program(tmp_path)
    for _ in range(8):
        program.model(), program.read_back()
        for name, took in (("decode", 3_000), ("log", 1_000)):
            program.export.range(name, program.host * US, (program.host + took) * US)
            program.export.range("aten::item, op_id = 7", program.host * US, (program.host + 500) * US)
            program.work(took)
    program.launch("embed")
    result = program.analyze(start=0)
    assert [(row.nvtx, row.idle_ns) for row in result.idle[:2]] == [("decode", 24_000 * US), ("log", 8_000 * US)]
    assert {"host-stall", "input-wait"} & notes(result).keys() == {"host-stall"}
    assert result.wall_ns - result.whatif("host=2").predicted_ns == pytest.approx(16_500 * US, rel=0.01)
    path = result.frames.critical_path
    assert (path.end_ns - path.start_ns)[path.name == "host work"].sum() == pytest.approx(33_000 * US, rel=0.01)


def test_time_that_a_finding_claims_is_not_a_notes_too(tmp_path):
    program = Program(tmp_path)
    for _ in range(20):  # without the wait, the GPU would work during the host's 1.5 ms
        program.work(1_500), program.send(), program.model(), program.send(BATCH // 2, DOWN), program.sync()
    result = program.analyze(start="2500us")
    assert "host-sync" in causes(result)
    assert idle_ns(result, "finding") > 0.9 * result.devices[0].idle_ns
    assert "input-wait" not in notes(result)


def test_a_gpu_that_mostly_idles_is_never_called_sound(tmp_path):
    program = Program(tmp_path)
    for number in range(50):
        program.launch(f"kernel {number}", 2), program.work(20)
    verdict = program.analyze().verdict
    assert "the GPU idles 88%" in verdict
    assert "between launches" in verdict


def test_a_read_back_note_holds_only_the_read_backs_own_time(tmp_path):
    program = Program(tmp_path)
    for _ in range(50):
        program.launch("solve", 50), program.read_back()
    result = program.analyze()
    note = notes(result)["read-backs"]
    # As recorded: 5 us to wake, 8 to launch, 1 between.
    assert note.figures["idle_ns"] == pytest.approx(49 * 14 * US - result.profiler_ns, rel=0.02)


@pytest.mark.parametrize(("arrays", "noted"), [(2, True), (1, False)])
def test_inputs_that_come_back_after_every_kernel_are_a_round_trip(tmp_path, arrays, noted):
    program = Program(tmp_path)
    for _ in range(10):
        for _ in range(arrays):
            program.send(host=PAGEABLE)
        program.launch("relax")
        for _ in range(arrays):
            program.send(kind=DOWN, host=PAGEABLE)
    result = program.analyze()
    assert ("round-trip" in notes(result)) == ([step.fix for step in result.plan][:1] == ["resident"]) == noted
    assert result.whatif("resident").predicted_ns == pytest.approx((1_000 + 800 * arrays) * US, rel=0.05)


def test_each_gpu_has_books_of_its_own(tmp_path):
    run = Run(tmp_path)
    run.export.gpu(1, "Test GPU")
    run.kernel(0, 7, 10_000, 14)
    run.kernel(10, 17, 4_000, 30, device=1)
    result = run.analyze()
    assert [device.idle_ns for device in result.devices] == [7 * US, 6_017 * US]
    assert idle_ns(result, "other-gpu") == 6_000 * US
    assert "GPU 1 of 2 idles most" in str(result)


def test_allocation_before_the_first_kernel_is_not_in_the_loop(tmp_path):
    program = Program(tmp_path)
    program.send()
    for took in (20_000, 20_000, 20_000, 5):
        program.call("cudaMalloc", program.host, program.host + took), program.work(took + 1)
    for _ in range(6):
        program.launch("layer", 5_000), program.call("cudaMalloc", program.host), program.work(6)
    assert "allocation" not in causes(program.analyze(start=0))


def test_a_run_without_kernels_gets_no_all_clear(tmp_path):
    program = Program(tmp_path)
    program.send(), program.send()
    result = program.analyze()
    assert (result.confidence, result.verdict[:13]) == ("low", "No kernel ran")


@pytest.mark.parametrize(("name", "limit"), [("ncclDevKernel_AllReduce", "communication"), ("gemm", "compute")])
def test_nccl_is_not_compute(tmp_path, name, limit):
    program = Program(tmp_path)
    program.launch(name, 9_000), program.launch("scale")
    assert program.analyze().limit == limit


def test_the_host_does_not_limit_a_gpu_that_is_nearly_always_busy(tmp_path):
    program = Program(tmp_path)
    for pause in (2_000, 9_500, 7_000, 12_000):  # waits for the GPU, too unlike each other to be recognised
        program.launch("solve", pause - 50 - pause // 8), program.work(pause)
    result = program.analyze(start=0)
    assert result.devices[0].idle_ns > 0.1 * result.wall_ns
    assert result.limit == "compute"


@pytest.mark.parametrize(("join", "tid"), [("cuStreamWaitValue32", 1), (None, 2), (None, 1)])
def test_stale_data_needs_one_thread_and_no_join(tmp_path, join, tid):
    run = Run(tmp_path)
    run.copy(UP, 0, 7, 107, 14)
    run.export.record(10 * US, event=1, stream=14)
    run.wait("cudaStreamWaitEvent", 12, 13, stream=15, event=1)
    run.kernel(14, 110, 1_110, 15, tid=tid)
    if join:
        run.call(join, 20)
    run.copy(DOWN, 30, 1_115 if join else 112, 1_200, 14)
    assert ("unordered-download" in notes(run.analyze())) == (join is None and tid == 1)


def test_python_names_options_as_keywords(tmp_path, capsys):
    program = Program(tmp_path)
    program.send(host=PAGEABLE, rate=1_000), program.launch("work")
    answer = traceoverlap.whatif(program.export.write(program.path), "pin")
    assert "pinned_rate= sets it" in " ".join(str(answer).split())
    assert "--pinned-rate sets it" in " ".join(run_json(capsys, "whatif", program.path, "--fix", "pin")["assumptions"])
