"""A plan holds only what is safe and gains. What hangs on the data is an idea, with its question."""

import pytest
from loops import BATCH, Program
from made_up import DOWN, PAGEABLE, PINNED, UP, causes, notes
from runs import run

import traceoverlap
from traceoverlap import TraceOverlapError, samples
from traceoverlap.diagnose import questions


def fixes(changes):
    return [change.fix.partition("=")[0] for change in changes]


def blocking_download(program, size=BATCH):
    at, start, end = program._place(size // 10_000)
    program.host = end + 1
    program.copy(DOWN, at, start, end, 14, returns=end, call="cuMemcpyDtoH", bytes=size, host=PAGEABLE)


def numba_solver(tmp_path, refill_us=0):
    """Each launch gets a host array. After ten, a field twice its size comes down, and the host tests that."""
    program = Program(tmp_path)
    for _ in range(4):
        for _ in range(10):
            program.work(refill_us)
            program.send(host=PAGEABLE), program.launch("relax", 30), blocking_download(program), program.sync()
        blocking_download(program, 2 * BATCH)
        program.work(3_000)
    return program


def test_numbas_own_copies_go_first_and_take_all_that_they_cost(tmp_path):
    result = numba_solver(tmp_path).analyze(framework="numba", start=0)
    assert (causes(result)[0], fixes(result.plan)[0]) == ("needless-copies", "resident")
    assert result.findings[0].lost_ns == pytest.approx(result.replay_ns - result.plan[0].predicted_ns, rel=0.01)
    assert not {"chunk", "streams"} & set(fixes(result.changes))
    assert "round-trip" in notes(result) and "input-wait" not in notes(result)
    # Of 80 copies, the first upload stays, and the four downloads that the host goes on to read.
    assert result.findings[0].evidence[0].count == 75


def test_the_same_calls_are_no_round_trip_outside_numba(tmp_path):
    assert "needless-copies" not in causes(numba_solver(tmp_path).analyze(framework="cuda", start=0))


def test_arrays_that_the_host_has_time_to_refill_stay_only_as_an_idea(tmp_path):
    result = numba_solver(tmp_path, refill_us=1_000).analyze(framework="numba", start=0)
    assert "resident" not in fixes(result.plan)
    assert {idea.fix: idea.question for idea in result.ideas}["resident"] == questions.UNCHANGED


@pytest.mark.parametrize(("result_bytes", "is_doubted"), [(BATCH, True), (BATCH // 2, False)])
def test_steps_are_not_overlapped_if_each_input_may_be_the_last_result(tmp_path, result_bytes, is_doubted):
    program = Program(tmp_path)
    for _ in range(12):
        program.send(), program.launch("filter", 400), program.send(result_bytes, DOWN), program.sync()
    result = program.analyze(start=0)
    assert set(fixes(result.ideas if is_doubted else result.plan)) == {"no-sync", "streams"}
    assert not (result.plan if is_doubted else result.ideas)
    assert all(idea.question == questions.NEW_DATA for idea in result.ideas)
    assert ("as fast" in result.verdict) != is_doubted
    assert ("only if no step's input is the last one's result" in result.verdict) == is_doubted


def test_nor_if_the_host_works_on_a_result_that_only_pageable_memory_made_it_wait_for(tmp_path):
    program = Program(tmp_path)
    for _ in range(40):
        program.send(4 * BATCH, host=PAGEABLE), program.launch("stencil", 900)
        program.send(4 * BATCH, DOWN, host=PAGEABLE), program.work(3_000)
    result = program.analyze(start=0)
    assert (fixes(result.plan), fixes(result.ideas)) == (["pin"], ["streams"])
    assert "wait for it before you read" in result.plan[0].advice


@pytest.mark.parametrize("passes", [1, 6])
def test_the_plan_says_that_pinning_for_one_copy_may_not_pay(tmp_path, passes):
    program = Program(tmp_path)
    for _ in range(passes):
        program.send(64_000_000, host=PAGEABLE, rate=4_000), program.launch("multiply", 5_000)
        program.send(32_000_000, DOWN, host=PAGEABLE, rate=4_000), program.sync()
    action = program.analyze(start=0).plan[0].advice.partition("Cost:")[0]
    assert ("only if the buffers are used again" in action) == (passes == 1)
    assert ("If you keep the results" in action) == (passes > 1)


def test_the_verdict_has_the_condition_of_any_fix_in_the_main_step(tmp_path):
    program = Program(tmp_path)
    for issue in (program.send, lambda: program.launch("filter", 400), lambda: program.send(kind=DOWN)):
        for _ in range(16):
            issue()
    program.sync()
    result = program.analyze(start=0)
    assert [(step.number, step.fix) for step in result.plan] == [(1, "reorder"), (1, "streams")]
    assert "if the chunks are independent" in result.verdict


def test_merged_chunks_are_as_many_as_a_sweep_finds_best():
    result = traceoverlap.analyze(samples.path("video_small"))
    sweep = result.sweep()
    assert result.steady.ideas[0].fix == f"chunk={sweep.steady.best_count}"


def test_a_wait_for_a_result_that_the_host_tests_stays(tmp_path):
    program = Program(tmp_path)
    for _ in range(12):
        program.launch("relax", 1_000), program.send(kind=DOWN), program.sync(), program.work(2_000)
    result = program.analyze(start=0)
    assert "no-sync" not in fixes(result.plan)
    assert {idea.fix: idea.question for idea in result.ideas}["no-sync"] == questions.RESULT_CAN_WAIT


def test_a_wait_that_hides_a_race_is_not_planned_away():
    result = traceoverlap.analyze(samples.path("missing_join-hidden"), nvtx="run")
    assert not result.plan and "as fast" not in result.verdict
    assert [(idea.fix, idea.question) for idea in result.ideas] == [("no-launch-blocking", questions.JOINED)]


def test_a_split_is_an_idea_in_every_layout(tmp_path, capsys):
    path, page = samples.path("chunk_sweep"), tmp_path / "page.html"
    result = traceoverlap.analyze(path, nvtx="run")
    assert (fixes(result.plan), fixes(result.ideas)) == ([], ["chunk"])
    assert "as fast" not in result.verdict and "fewer" not in result.ideas[0].advice
    assert result.ideas[0].predicted_ns == result.possible_ns
    assert result.to_dict()["ideas"][0]["question"] == result.tables.ideas["question"][0].as_py() == questions.SPLIT
    printed = [run(capsys, "analyze", path, "--nvtx", "run", *form)[1] for form in (["--markdown"], ["--html", page])]
    for text in (*printed, page.read_text(encoding="utf-8")):
        assert "Ideas" in text and questions.SPLIT in " ".join(text.split())


def test_the_wait_for_input_is_a_step_and_comes_before_what_it_would_hide(tmp_path):
    program = Program(tmp_path)
    for step in range(12):
        program.work(20_000 + 3_000 * (step % 3)), program.send(host=PAGEABLE, rate=2_000), program.model()
    result = program.analyze(start=0)
    assert [(step.cause, step.fix) for step in result.plan[:2]] == [("input-wait", "input"), ("pageable-memory", "pin")]
    assert result.plan[1].predicted_ns == result.whatif("input,pin").predicted_ns


@pytest.mark.parametrize("name", ["video_large-serial", "video_small-serial", "slow_download", "train"])
def test_every_step_gains(name):
    result = traceoverlap.analyze(samples.path(name), steady=True)
    times = [result.replay_ns, *{change.number: change.predicted_ns for change in result.changes}.values()]
    assert len(times) > 1 and times == sorted(set(times), reverse=True)


def small_chains(tmp_path, size=lambda number: 20_000):
    program = Program(tmp_path)
    for number in range(64):
        program.send(size(number), UP, PINNED), program.launch("scale", 2), program.send(size(number) // 2, DOWN)
    program.sync()
    return program.analyze(start=0)


def test_requests_of_mixed_sizes_are_no_chunks(tmp_path):
    assert "chunks-too-small" in notes(small_chains(tmp_path))
    (tmp_path / "mixed").mkdir()
    mixed = small_chains(tmp_path / "mixed", lambda number: 12_000 + 256 * number)
    assert "chunks-too-small" not in notes(mixed) and "chunk" not in fixes(mixed.changes)


@pytest.mark.parametrize("name", ["pageable-fixed", "chunk_sweep-fixed", "chunk_sweep-faulty"])
def test_a_sweeps_best_is_never_slower_than_now(name):
    sweep = traceoverlap.sweep(samples.path(name), nvtx="run")
    assert sweep.predicted_ns <= sweep.current_ns == sweep.replay_ns
    assert ("No number of chunks is faster" in str(sweep)) == (sweep.predicted_ns == sweep.current_ns)


def test_a_sweep_says_why_it_finds_nothing_to_cut(tmp_path):
    program = Program(tmp_path)
    program.send(), program.send(), program.sync()
    with pytest.raises(TraceOverlapError, match="no kernel runs"):
        program.analyze().sweep()
    with pytest.raises(TraceOverlapError, match="spans several threads"):
        traceoverlap.sweep(samples.path("train"), steady=True)
