"""Two runs are compared by the same work, whatever each counts as its steps."""

import random
from dataclasses import replace

import pytest
from loops import Program
from made_up import DOWN, PAGEABLE
from networks import checkpoints, graphed, network
from runs import MS, chunked

import traceoverlap
from traceoverlap import TraceOverlapError
from traceoverlap.comparison.footprint import Footprint
from traceoverlap.comparison.matching import Match, match_steps
from traceoverlap.comparison.sides import work_has_moved
from traceoverlap.result.work import KernelWork


@pytest.fixture
def compared(tmp_path):
    def leading(before, after, make=network):
        found = traceoverlap.compare(network(tmp_path / "a.sqlite", **before), make(tmp_path / "b.sqlite", **after))
        return found.steady or found

    return leading


def footprint(steps, **launches):
    """Each launch takes 100 us."""
    kernels = {name: KernelWork(name, count, count * 100_000, 1, count, False) for name, count in launches.items()}
    count = sum(launches.values())
    return Footprint(10**9, ("GPU",), count, count * 100_000, {}, True, steps, None, 0, 0, 0, kernels, False, steps)


def test_layers_that_one_run_counts_as_steps_are_put_together():
    by_step, by_layer = footprint(30, embed=30, gemm=360), footprint(240, embed=20, gemm=240)
    assert match_steps(by_step, by_layer) == (30, 20)
    assert match_steps(by_layer, by_step) == (20, 30)


def test_a_kernel_that_has_moved_into_each_layer_does_not_make_layers_steps():
    assert match_steps(footprint(30, cast=30, gemm=360), footprint(240, cast=240, gemm=240)) == (30, 20)


def test_an_inner_loop_that_turns_more_often_is_no_more_steps():
    assert match_steps(footprint(30, update=30, sweep=300), footprint(20, update=20, sweep=400)) == (30, 20)


def test_steps_of_other_kernels_are_matched_only_by_their_marks_or_their_copies():
    before, after = footprint(30, eager=300), footprint(20, fused=40)
    assert match_steps(before, after) is None
    assert match_steps(replace(before, step_name="my step"), replace(after, step_name="my\u00a0step")) == (30, 20)
    assert match_steps(replace(before, moved={"upload": 3 * 10**7}), replace(after, moved={"upload": 2 * 10**7}))
    assert not match_steps(replace(before, moved={"upload": 3 * 10**7}), replace(after, moved={"upload": 10**8}))


def test_two_steps_with_their_set_up_are_not_set_against_the_steps_of_a_loop(compared):
    assert compared({"steps": 2, "set_up_us": 0}, {"steps": 12, "set_up_us": 0}).outcome == "unknown"


def test_a_longer_run_of_the_same_steps_is_no_change_and_its_whole_window_gets_no_ratio(tmp_path):
    found = traceoverlap.compare(network(tmp_path / "a.sqlite"), network(tmp_path / "b.sqlite", steps=36))
    assert (found.steady.outcome, found.steady.same_work, found.outcome) == ("same", True, "unknown")
    assert "300% as much work" in found.verdict
    assert "x as" not in found.verdict


def test_the_same_data_in_smaller_batches_is_compared_by_the_larger(compared):
    found = compared({"steps": 12, "pause_us": 1_000}, {"steps": 48, "batch": 0.25, "pause_us": 1_000})
    assert found.speedup == pytest.approx(3.04 / 6.16, rel=0.03)  # the pause and the read-back come four times
    assert found.basis == "A step is that of the first run, and has the work of 4 steps of the second run."
    assert found.same_work


@pytest.mark.parametrize("marked", [False, True])
def test_smaller_batches_of_less_data_get_no_ratio(compared, marked):
    found = compared({"steps": 12, "marked": marked}, {"steps": 20, "batch": 0.25, "marked": marked})
    assert found.outcome == "unknown"
    assert found.verdict.startswith("Cannot tell")
    assert "x as" not in str(found)


@pytest.mark.parametrize(("launches", "steps_in_each"), [(20, 1), (6, 5)])
def test_steps_that_were_merged_into_a_graph_are_matched_by_their_copies(compared, launches, steps_in_each):
    found = compared({"pause_us": 1_000}, {"launches": launches, "steps_in_each": steps_in_each}, graphed)
    assert found.per_step
    assert found.speedup == pytest.approx(3.04 / 1.92, rel=0.03)


def test_a_graph_of_several_steps_without_copies_is_never_taken_for_one_step(compared):
    same, longer = ({"launches": count, "steps_in_each": 3, "copies": False} for count in (4, 30))
    assert not compared({"copies": False}, same, graphed).per_step
    assert compared({"copies": False}, longer, graphed).outcome == "unknown"


@pytest.mark.parametrize("steps", [(45, 29), (29, 45), (45, 9), (9, 45)])
def test_checkpoints_count_alike_however_many_a_run_has_room_for(tmp_path, steps):
    before, after = (network(tmp_path / f"{n}.sqlite", steps=n, between=checkpoints(10, 20_000)) for n in steps)
    found = traceoverlap.compare(before, after).steady
    assert found.speedup == pytest.approx(1, abs=0.15)  # 2 checkpoints in 29 steps, and 4 in 45; without them, 2


def test_steps_that_grow_lighter_are_compared_as_far_as_both_runs_go(compared):
    solver = {"layers": lambda step: 12 if step < 10 else 4, "marked": True}
    found = compared(solver | {"steps": 10}, solver | {"steps": 30, "kernel_us": 110})
    assert found.outcome == "slower"
    assert "steps of the second run count" in found.basis


def test_copies_have_only_moved_into_the_loop_if_the_whole_runs_have_as_many():
    steps = footprint(30, work=30), replace(footprint(30, work=30), moved={"download": 3 * 10**7})
    for earlier_bytes, moved in ((3 * 10**7, True), (0, False)):
        weights = {"upload": 10**10}  # beside them, the two runs copy about the same in either case
        before = replace(steps[0], steady=False, moved=weights | {"download": earlier_bytes})
        after = replace(steps[1], steady=False, moved=weights | steps[1].moved)
        assert work_has_moved((before, after), steps, Match(30, 30)) == moved


def test_a_fix_that_moved_copies_into_the_loop_is_not_slower(shared_trace):
    before, after = (traceoverlap.analyze(shared_trace(f"lab/hol_{name}")) for name in ("blocked", "issued_late"))
    found = traceoverlap.compare(before, after)
    assert (found.steady or found).outcome == "faster"
    assert traceoverlap.check(after, baseline=before)


def test_a_pause_that_a_run_without_steps_holds_counts_in_the_other_too():
    found = traceoverlap.compare(*(traceoverlap.samples.path(f"head_of_line-{one}") for one in ("faulty", "fixed")))
    assert 1 < (found.steady or found).speedup < 2  # the pipeline alone is 1.74 times as fast


def test_what_a_pipeline_copies_ahead_of_its_steady_part_is_no_other_work():
    found = traceoverlap.compare(*(traceoverlap.samples.path(f"small_copies-{one}") for one in ("faulty", "fixed")))
    assert found.steady.same_work
    assert found.steady.speedup > 10


def test_a_range_that_holds_fewer_and_slower_chunks_is_not_faster(tmp_path):
    before = chunked().write(tmp_path / "a.sqlite")
    after = chunked(chunks=5, kernel_ns=2 * MS).write(tmp_path / "b.sqlite")
    found = traceoverlap.compare(before, after, nvtx="run", fix="streams")
    assert (found.outcome, found.miss) == ("unknown", None)
    assert "--steady" in found.next_step
    assert traceoverlap.compare(before, after, nvtx="run", steady=True).speedup == pytest.approx(3 / 4, rel=0.01)


SLOWDOWNS = (
    {"kernel_us": 200},
    {"pause_us": 1_500},
    {"in_each_layer": lambda program: program.send(3_000_000, host=PAGEABLE)},
    {"in_each_layer": lambda program: program.launch("embed", 200)},
    {"in_each_layer": lambda program: (program.read_back(), program.work(200))},
    {"layers": 14},
    {"batch": 2, "pause_us": 4_000},
    {"between": checkpoints(1, 3_000)},
)


@pytest.mark.parametrize("seed", range(16))
def test_a_run_that_is_slower_step_for_step_is_never_faster_and_never_passes(tmp_path, seed):
    choose = random.Random(seed)
    both = {"layers": choose.choice([1, 3, 8]), "copies": choose.random() < 0.7}

    def recording():
        return both | {"steps": choose.choice([2, 3, 4, 6, 12, 24]), "marked": choose.random() < 0.4}

    before = traceoverlap.analyze(network(tmp_path / "a.sqlite", **recording()))
    after = traceoverlap.analyze(network(tmp_path / "b.sqlite", **recording() | SLOWDOWNS[seed % len(SLOWDOWNS)]))
    found = traceoverlap.compare(before, after)
    assert found.outcome != "faster"
    assert (found.steady or found).outcome in ("slower", "unknown")
    for baseline in (before, before.steady or before):
        try:
            passed = traceoverlap.check(after, baseline=baseline).passed
        except TraceOverlapError:  # it cannot tell, and says so
            passed = False
        assert not passed


@pytest.mark.parametrize(
    ("before", "after", "low", "high"),
    [("apps/cavity", "apps/cavity_chunked", 0.55, 0.85), ("traps/layers", "traps/layers_upload", 0.6, 0.8)],
)
def test_real_runs_that_are_slower(shared_trace, before, after, low, high):
    first, second = (traceoverlap.analyze(shared_trace(name)) for name in (before, after))
    assert low < traceoverlap.compare(first, second).steady.speedup < high
    assert not traceoverlap.check(second, baseline=first.steady)


def slow_downloads(program, step):
    if step % 4 == 3:
        program.work(30_000), program.send(8_000_000, DOWN)


@pytest.mark.parametrize("between", [checkpoints(4, 30_000), slow_downloads], ids=["then a pause", "after a pause"])
@pytest.mark.parametrize("steps", [(12, 48), (48, 12), (16, 30), (24, 25)], ids=str)
def test_a_last_checkpoint_counts_in_both_runs_or_in_neither(tmp_path, steps, between):
    paths = [
        network(tmp_path / f"{count}.sqlite", steps=count, between=between, ends_with_a_download=True)
        for count in steps
    ]
    assert traceoverlap.compare(*paths).steady.outcome == "same"
    assert traceoverlap.check(paths[1], baseline=traceoverlap.analyze(paths[0], steady=True))


def relaxing(path, steps, sweeps):
    """No kernel runs once a step, so only the copies show where one ends."""
    program = Program(path.parent)
    program.set_up()
    for _ in range(steps):
        program.work(2_000), program.send()
        for _ in range(sweeps):
            program.launch("sweep")
        program.read_back()
    return program.export.write(path)


@pytest.mark.parametrize(("steps", "outcome"), [(15, "slower"), (40, "unknown"), (8, "faster")])
def test_twice_the_sweeps_to_a_copy_are_a_gain_only_for_the_same_sweeps_in_all(tmp_path, steps, outcome):
    found = traceoverlap.compare(relaxing(tmp_path / "a.sqlite", 16, 10), relaxing(tmp_path / "b.sqlite", steps, 20))
    assert (found.steady or found).outcome == outcome


def test_a_capture_with_two_validations_is_not_two_epochs():
    """It has three epochs' worth of training, less a little at both ends."""
    cut, epochs = footprint(53, gemm=53, accuracy=8), footprint(4, gemm=80, accuracy=16)
    assert match_steps(cut, epochs) is None
    assert match_steps(footprint(60, gemm=60, accuracy=12), epochs) == Match(3, 4)
