"""What the host does while the GPU waits is named as the trace shows it, and the advice follows."""

import pytest
from kineto import Kineto
from loops import Program
from made_up import DOWN, UP, US, Run, notes
from sampled import TORCH, Script

import traceoverlap

SAVING = (f"{TORCH}/serialization.py", 967, "save")
LOADING = (f"{TORCH}/utils/data/dataloader.py", 733, "__next__")
COMPILING = (f"{TORCH}/_dynamo/convert_frame.py", 612, "_compile")
A_USERS_SAVE = ("/home/SECRET/job/serialization.py", 3, "save")


def sampled_loop(tmp_path, *frames):
    """Twelve steps. Each has a pause of 30 ms at line 2, in some frames, before a pageable upload."""
    script = Script()
    for _ in range(12):
        script.at(2, *frames).work(30_000).at(3).upload(2_000).at(5).launch("elementwise_kernel", 3_000).sync()
    return traceoverlap.analyze(script.sampled().write(tmp_path / "loop.sqlite"), start=0)


@pytest.mark.parametrize(
    ("frame", "name", "advice"),
    [(SAVING, "torch.save", "in another thread"), (COMPILING, "torch.compile", "each new shape")],
)
def test_known_work_before_an_upload_is_no_wait_for_input(tmp_path, frame, name, advice):
    result = sampled_loop(tmp_path, frame)
    stall = notes(result)["host-stall"].stalls[0]
    assert "input-wait" not in notes(result)
    assert (stall.work, stall.line.name) == (name, "train.py:2") and advice in stall.advice
    assert stall.idle_ns == pytest.approx(11.5 * 30_000 * US, rel=0.1)
    assert f"{name} at train.py:2 takes" in result.verdict
    assert ("has not been run on a GPU" in stall.snippet) == (frame is SAVING)


@pytest.mark.parametrize("frames", [[LOADING], [SAVING, LOADING], [A_USERS_SAVE], []])
def test_a_dataloader_is_named_only_where_the_trace_shows_one(tmp_path, frames):
    result = sampled_loop(tmp_path, *frames)
    pinning = next(finding for finding in result.findings if finding.fix == "pin")
    for words in (notes(result)["input-wait"].advice, pinning.advice, pinning.snippet):
        assert ("DataLoader" in words) == (LOADING in frames)


def profiled_loop(tmp_path, category, name, steps=6):
    trace = Kineto(origin=0)
    trace.event("python_function", "train.py(3): main", 0, steps * 10_000)
    for step in range(steps):
        at = step * 10_000
        trace.event("user_annotation", f"ProfilerStep#{step}", at, at + 9_990)
        trace.event(category, name, at + 10, at + 7_000)
        issued = trace.call("cudaMemcpyAsync", at + 7_010, at + 7_020)
        trace.on_gpu("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", at + 7_020, at + 7_420, issued, bytes=4_000_000)
        trace.kernel(at + 7_030, at + 7_425, at + 9_900)
        trace.call("cudaDeviceSynchronize", at + 7_040, at + 9_910)
    return traceoverlap.analyze(trace.write(tmp_path / "trace.json"), start=0)


def test_a_recorded_sleep_is_named(tmp_path):
    result = profiled_loop(tmp_path, "python_function", "<built-in function sleep>")
    stall = notes(result)["host-stall"].stalls[0]
    assert (stall.work, stall.line.function) == ("time.sleep", "main") and "input-wait" not in notes(result)


def test_random_input_that_is_made_on_the_cpu_is_named(tmp_path):
    note = notes(profiled_loop(tmp_path, "cpu_op", "aten::randn"))["input-wait"]
    assert "is in aten::randn" in note.text and "device='cuda'" in note.advice


@pytest.mark.parametrize(("name", "note"), [("enumerate(DataLoader)#next", "input-wait"), ("aten::mul", "host-stall")])
def test_a_single_pause_is_a_wait_for_input_only_in_a_loader(tmp_path, name, note):
    trace = Kineto(origin=0)
    trace.kernel(0, 10, 100)
    trace.event("cpu_op", name, 20, 7_000)
    issued = trace.call("cudaMemcpyAsync", 7_010, 7_020)
    trace.on_gpu("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 7_020, 7_420, issued, bytes=4_000_000)
    trace.kernel(7_030, 7_425, 9_900)
    found = notes(traceoverlap.analyze(trace.write(tmp_path / "trace.json"), start=0))
    assert found.keys() & {"input-wait", "host-stall"} == {note}


@pytest.mark.parametrize(("result_bytes", "note"), [(8_000_000, "host-stall"), (100_000, "input-wait")])
def test_a_pause_after_more_came_down_than_goes_up_is_work_on_results(tmp_path, result_bytes, note):
    program = Program(tmp_path)
    for _ in range(12):
        program.send(), program.launch("solve", 1_000), program.send(result_bytes, DOWN), program.sync()
        program.work(6_000)
    found = notes(program.analyze(start=0, framework="cupy"))
    assert found.keys() & {"input-wait", "host-stall"} == {note}
    for stall in found[note].stalls:
        assert stall.kind == "results" and "cupy.abs" in stall.snippet


def test_threads_that_share_a_stream_are_told_to_take_one_each(tmp_path):
    run = Run(tmp_path)
    for request in range(16):
        at, start, thread = 100 + 30 * request, 200 + 1_000 * request, 1 + request % 2
        run.copy(UP, at, start, start + 400, 14, tid=thread, host=1)
        run.kernel(at + 10, start + 401, start + 800, 14, tid=thread)
        run.copy(DOWN, at + 20, start + 801, start + 999, 14, tid=thread, host=1)
    finding = next(one for one in run.analyze(start=0).findings if one.cause == "single-stream")
    assert "Several threads share one stream" in finding.advice and "in each thread" in finding.snippet


def test_rare_pauses_are_given_by_their_number_and_once_by_their_least_length(tmp_path):
    program = Program(tmp_path)
    for step in range(40):
        program.launch("solve", 1_000), program.sync(), program.work({5: 47_300, 15: 52_000, 25: 60_000}.get(step, 0))
    result = program.analyze()
    assert "in 3 long pauses" in notes(result)["host-stall"].stalls[0].text
    assert str(result).count("47.0 ms") == 1
