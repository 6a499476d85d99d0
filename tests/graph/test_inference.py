"""Each inference: a made-up run whose answer is wrong without it, and a near miss on which it must stay silent.

A case writes its run, or with `hit` false the near miss, and returns whether an analysis has the right answer.
"""

import numpy as np
import pytest
from loops import BATCH, Program
from made_up import DOWN, PAGEABLE, UP, US, Run, causes, notes
from places import ROOT

from traceoverlap.graph import infer
from traceoverlap.graph import program as p
from traceoverlap.graph.build import rebuild
from traceoverlap.graph.infer.timing import nothing
from traceoverlap.graph.program import COLD
from traceoverlap.readers.read import read_trace


def gain(result, fix):
    return 1 - result.whatif(fix).predicted_ns / result.replay_ns


def blocking_launches(run, hit):
    for number in range(10):
        at = number * 1_020
        run.kernel(at, at + 7, at + 1_007, 14 + number % 2, returns=at + 1_012 if hit or not number else None, gridX=1)
    return lambda result: "launch-blocking" in causes(result)


def loading_launches(run, hit):
    for number in range(10):
        first_run = number == 5
        took = 3_000 if first_run else 5
        run.kernel(
            run.host, run.host + took + 2, run.host + took + 202, 14, run.host + took, name=f"k{first_run and hit}"
        )
        run.work(took + 200)
    return lambda result: "lazy-loading" in causes(result)


def implicit_waits(run, hit):
    for _ in range(4):
        run.launch("work", 2_000)
        returns = run.gpu + 5 if hit else run.host + 500
        run.call("cudaGraphicsMapResources", run.host, returns)
        run.host = returns + 1
    run.launch("work", 10)
    return lambda result: gain(result, "kernels=2") > 0.45


def driver_locks(run, hit):
    for _ in range(4):
        run.call("cudaHostRegister", run.host, run.host + 5_000, tid=2)
        returns = run.host + (5_005 if hit else 7_000)
        run.kernel(run.host + 10, returns + 2, returns + 102, 14, returns)
        run.host, run.gpu = returns + 1, returns + 102
        run.launch("work"), run.sync()
    return lambda result: any("cudaHostRegister" in link.what for link in result.why("work").chain)


def full_queues(run, hit):
    depth = 200 if hit else 100
    for number in range(3 * depth):
        room_at = 107 + (number - depth) * 101  # when the kernel `depth` launches earlier ends
        returns = max(run.host + 5, room_at + 1)
        run.kernel(run.host, 7 + number * 101, 107 + number * 101, 14, returns)
        run.host = returns + 1
    return lambda result: gain(result, "kernels=2") > 0.45


def synchronized_streams(run, hit):
    """Each wait finds its pageable upload done. Once that is pinned, it is the wait that holds the host."""
    for _ in range(6):
        run.send(host=PAGEABLE)
        run.wait("cudaStreamSynchronize", run.host, run.host + 2, **({} if hit else {"stream": 14}))
        run.work(403), run.launch("work", 10), run.work(20)
    return lambda result: gain(result, "pin") < 0.1


def unnamed_targets(run, hit):
    for _ in range(4):
        run.launch("work", 2_000)
        run.wait(
            *(
                ("cudaEventSynchronize", run.host, run.gpu + 5)
                if hit
                else ("cudaDeviceSynchronize", run.host, run.gpu + 5)
            )
        )
        run.host = run.gpu + 6
    run.launch("work", 10)
    return lambda result: gain(result, "kernels=2") > 0.45


def awaited_streams(run, hit):
    """A ring of one buffer: each upload waits for the kernel before it. In the near miss, neither is late."""
    for number in range(8):
        at, start = (number * 30, 20 + number * 2_010) if hit else (number * 3_000, number * 3_000 + 14)
        run.call("cudaStreamWaitEvent", at)
        run.copy(UP, at + 6, start, start + 1_000, 15)
        run.call("cudaStreamWaitEvent", at + 12)
        run.kernel(at + 18, start + 1_005 if hit else at + 25, start + 2_005, 14)
    return lambda result: causes(result) == ["shallow-buffering"]


def feeding_streams(run, hit):
    """The kernel never has to wait for its pageable upload. Once that is pinned, it does."""
    for at in range(0, 12_000, 3_000):
        run.copy(UP, at, at + 10, at + 1_500, 15, returns=at + 1_500, host=PAGEABLE, bytes=10_000_000)
        if hit:
            run.call("cudaStreamWaitEvent", at + 1_501)
        run.kernel(at + 1_510, at + 1_517, at + 2_990, 14)
        run.wait("cudaStreamSynchronize", at + 1_520, at + 2_995, stream=14)
    return lambda result: gain(result, "pin") < 0.3


def held_streams(run, hit):
    for _ in range(5):
        run.launch("work", 1_000), run.call("cudaLaunchHostFunc", run.host), run.work(6)
        run.gpu += 2_000 * hit
    run.launch("work")
    return lambda result: "held-stream" in notes(result) and result.confidence == "high"


def handovers(run, hit):
    for at in range(0, 12_000, 4_000):
        run.copy(UP, at, at + 100, at + 3_000, 14, returns=at + 3_000, host=PAGEABLE, bytes=1_200_000)
        run.kernel(at + 3_010, at + 3_017, at + 3_317, 14)  # still running at the hand-over, so that is no poll
        other = at + (3_200 if hit else 1_000)  # in the near miss, while the first thread is in its call
        run.kernel(other, other + 7, other + 107, 15, tid=2)
    return lambda result: gain(result, "pin") > 0.7


def feeders(run, hit):
    for _ in range(8):
        run.launch("work", 4_000)
        kind = UP if hit else DOWN
        run.copy(kind, run.host + 100, run.host + 107, run.host + 207, 15, tid=2)
        run.sync()
    return lambda result: gain(result, "kernels=2") > 0.45


def awaited_results(run, hit):
    for number in range(6):
        run.launch("work", 5_000)
        run.host = run.gpu + (200 + number * 37 % 90 if hit else 1_500)
        run.send(4, DOWN)
    return lambda result: gain(result, "kernels=2") > 0.4


def polls(run, hit):
    for took in (1_000, 1_400, 1_050, 1_300, 1_120, 1_200):
        run.launch("work", took)
        run.host = run.gpu + 10 if hit else run.host + 1_500
    run.launch("work", 10)
    return lambda result: gain(result, "kernels=2") > 0.45


def library_staging(run, hit):
    for number in range(8):
        run.work(600 if hit else (100, 2_500, 900, 40)[number % 4])
        run.send(), run.launch("cupy_add"), run.sync()
    return lambda result: gain(result, "pin") > 0.4


def freed_buffers(run, hit):
    for _ in range(8):
        run.launch("elementwise_kernel"), run.send(kind=DOWN, host=PAGEABLE, rate=2_000 if hit else 10_000)
        run.work(800)
    run.launch("elementwise_kernel")
    return lambda result: gain(result, "pin") > 0.75


def paced_input(run, hit):
    for step in range(16):
        run.work(8_000 * (step % 2) if hit else 4_000)
        run.send(host=PAGEABLE, rate=2_000), run.launch("work"), run.sync()
    return lambda result: gain(result, "pin") < 0.05


def cold_calls(run, hit):
    """A pipeline that the link bounds once it is pinned, whose launches take 120 us after each pageable upload."""
    for number in range(60):
        at, stream = run.host + (90 if hit else 600), 13 + number % 4
        run.copy(UP, at, at + 10, at + 610, stream, returns=at + 600, host=PAGEABLE, bytes=1_400_000)
        launch = at + 601 + 700 * (not hit)
        run.kernel(launch, launch + 122, launch + 172, stream, launch + 120)
        run.host = launch + 121
    return lambda result: result.whatif("pin").predicted_ns < 60 * 150 * US  # cold launches would make it 215 a round


def used(result, inference):
    program = result._diagnosis.study.seen.program
    marked = (
        program.has(COLD)
        if inference is infer.blocking_calls.cold_calls
        else program.inferred == infer.number_of(inference)
    )
    return bool(np.any(marked))


@pytest.fixture
def run(tmp_path):
    """It starts with the window: a lead-in would dilute each gain, and count as one of the host's pauses."""
    program = Program(tmp_path)
    program.host = program.gpu = 0
    return program


@pytest.fixture(params=infer.INFERENCES, ids=infer.name_of)
def inference(request):
    return request.param


def test_the_answer_is_right_with_it_and_wrong_without(inference, run, monkeypatch):
    is_right = globals()[inference.__name__](run, True)
    result = run.analyze(start=0)
    assert used(result, inference)
    assert is_right(result)
    monkeypatch.setattr(inference, "__code__", (lambda recording: nothing(recording)).__code__)
    monkeypatch.setitem(inference.__globals__, "nothing", nothing)
    assert not is_right(run.analyze(start=0))


def test_it_stays_silent_on_a_near_miss(inference, run):
    globals()[inference.__name__](run, False)
    assert not used(run.analyze(start=0), inference)


def test_the_manual_gives_its_sentence(inference):
    page = (ROOT / "docs" / "causes.md").read_text(encoding="utf-8")
    assert f"| `{infer.name_of(inference)}` | {infer.sentence_of(inference)} |" in page


def test_why_says_which_links_are_inferred(tmp_path):
    polls(run := Program(tmp_path), True)
    answer = run.analyze().why("last")
    assert {link.inferred for link in answer.chain} == {None, infer.sentence_of(infer.hidden_waits.polls)}
    assert all(link.rule == "host-wait" for link in answer.chain if link.inferred)
    assert "(inferred)" in str(answer)


def test_a_trace_with_two_readings_gets_a_range_that_spans_both(tmp_path):
    paced_input(run := Program(tmp_path), False)
    answer = run.analyze(start=0).whatif("pin")
    assert answer.predicted_ns < 0.8 * answer.wall_ns < answer.wall_ns <= answer.predicted_range_ns[1]
    assert answer.confidence == "medium"
    assert "loader's workers" in answer.warnings[0]


@pytest.mark.parametrize(("checked_in_every_step", "pinning_helps"), [(False, True), (True, False)])
def test_pauses_that_follow_a_rare_download_are_work_and_no_wait_for_a_producer(
    tmp_path, checked_in_every_step, pinning_helps
):
    run = Program(tmp_path)
    for step in range(40):
        run.send(host=PAGEABLE, rate=2_000), run.launch("work"), run.sync()
        if checked_in_every_step or step % 4 == 3:
            run.send(kind=DOWN), run.sync()
        run.work(4_000 * (step % 4 == 3))
    assert (gain(run.analyze(start=0), "pin") > 0.3) == pinning_helps


@pytest.mark.parametrize("size", [4_096, 4_100, 65_536, 65_540, BATCH // 16])
def test_a_decoders_verdict_does_not_flip_with_the_size_of_its_upload(tmp_path, size):
    run = Program(tmp_path)
    for _ in range(30):
        run.work(500), run.send(size), run.launch("decode", 1_000), run.read_back()
    result = run.analyze(start=0)
    said = " ".join(str(result).split())
    promised = result.worth_fixing and result.possible_range_ns[1] < 0.95 * result.wall_ns
    assert not promised
    assert "if the host does not need" in said.lower() or "If it does not need them at once" in said


@pytest.mark.parametrize(("first_free_returns_at", "would_wait"), [(1_105, True), (125, False)])
def test_a_free_on_an_idle_gpu_would_wait_unless_another_was_seen_not_to(tmp_path, first_free_returns_at, would_wait):
    run = Run(tmp_path)
    run.kernel(100, 110, 1_100, 14)
    run.call("cudaFree", 120, first_free_returns_at)
    run.call("cudaFree", 2_000)
    run.kernel(2_100, 2_110, 3_000, 14)
    program = rebuild(read_trace(run.export.write(run.path)), "cuda").program
    second_free = np.flatnonzero(program.has(p.FREE))[1]
    assert (program.wait[second_free] == p.WAIT_DEVICE) == would_wait
