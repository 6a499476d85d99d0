"""The tree of loops and the budget of a run."""

import pytest
from loops import Program
from made_up import DOWN, PAGEABLE, UP, US, causes


@pytest.fixture
def cold(tmp_path):
    program = Program(tmp_path)
    program.set_up()
    return program


def phases_of(result, *kinds):
    return [phase for phase in result.phases if phase.kind in kinds]


def time_step(program, iterations):
    """A flow solver's step: two kernels around a pressure solve that runs until it has converged."""
    program.send(host=PAGEABLE, rate=4_000), program.launch("momentum", 300)
    for _ in range(iterations):
        program.launch("jacobi", 50), program.launch("boundary", 10)
    program.launch("project", 300), program.send(kind=DOWN), program.sync()


def test_a_solver_is_an_inner_loop_however_often_it_turns(cold):
    for iterations in [60] * 10 + [10] * 14:
        time_step(cold, iterations)
    result = cold.analyze()
    outer, inner = result.loops
    assert (outer.parent, outer.counted, inner.parent) == (None, True, 0)
    assert outer.step_count == result.steady.step_count >= 23
    assert inner.step_ns == pytest.approx(62 * US, rel=0.05)
    assert "pageable-memory" in causes(result.steady)


@pytest.mark.parametrize("kernels_before_it", [0, 2], ids=["right after the step", "inside the next step's worth"])
def test_the_last_of_three_snapshots_belongs_to_the_loop_like_the_others(cold, kernels_before_it):
    for step in range(24):
        time_step(cold, 10)
        cold.work(100_000 * (step % 8 == 7))
    for _ in range(kernels_before_it):
        cold.launch("momentum", 10)
    cold.send(kind=DOWN), cold.sync()
    result = cold.analyze()
    snapshots = phases_of(result, "pause", "output")
    assert all(phase.steady for phase in snapshots)
    assert sum(phase.wall_ns for phase in snapshots) == pytest.approx(300_000 * US, rel=0.02)
    assert sum(phase.wall_ns for phase in result.phases) == result.wall_ns


@pytest.mark.parametrize(("pauses", "is_steady"), [(1, False), (2, False), (3, True)])
def test_a_pause_belongs_to_the_steady_part_from_the_third_time_on(cold, pauses, is_steady):
    result = cold.train(80, lambda step: 300_000 * (step in (20, 40, 60)[:pauses])).analyze()
    (pause,) = phases_of(result, "pause")
    assert (pause.stretch_count, pause.steady) == (pauses, is_steady)
    assert pause.longest_ns == pytest.approx(300_000 * US, rel=0.01)
    assert (result.steady.step_ns > 10_000 * US) == is_steady


def test_a_fault_in_a_rare_kind_of_step_is_found_and_weighed(cold):
    for step in range(200):
        cold.launch("stencil", 500), cold.launch("swap")
        if step % 20 == 19:
            cold.send(40_000_000, DOWN, PAGEABLE, 5_000)  # 8 ms after 12 ms of steps
    steady = cold.analyze().steady
    assert causes(steady)[0] == "pageable-memory"
    assert steady.worth_fixing
    assert steady.step_ns == pytest.approx(1_000 * US, rel=0.05)


def test_micro_batches_are_parts_of_the_optimizers_step(cold):
    for _ in range(10):
        for _ in range(4):
            cold.send(), cold.model()
        cold.launch("multi_tensor_apply_kernel", 300), cold.read_back()
    assert cold.analyze().steady.step_count in (9, 10)


def test_a_capture_that_begins_and_ends_inside_a_step_has_its_steps(tmp_path):
    program, step = Program(tmp_path), [f"stage_{number}" for number in range(20)]
    for name in [*step[8:], *step * 5, *step[:6]]:
        program.launch(name)
    result = program.analyze()
    assert (result.steady or result).step_ns == pytest.approx(20 * 101 * US, rel=0.05)


def test_marked_steps_of_two_loops_that_take_turns_each_get_a_line(cold):
    for _ in range(3):
        cold.train(8, label="train")
        for _ in range(8):
            began = cold.host
            cold.send(), cold.launch("score", 1_500), cold.read_back()
            cold.export.range("validate", began * US, cold.host * US)
    assert {phase.name for phase in phases_of(cold.analyze(), "steps")} == {"train", "validate"}


def test_loaders_that_restart_outside_the_steady_part_are_named(tmp_path):
    program = Program(tmp_path)
    for _ in range(2):
        program.train(60, lambda step: 50_000 * (step == 0))
        for step in range(25):
            program.work(50_000 * (step == 0))
            program.send(), program.launch("score", 400), program.read_back()
    result = program.analyze()
    assert result.steady.step_ns < 2_100 * US
    assert sum(phase.stretch_count for phase in phases_of(result, "pause")) == 3
    assert "The GPU waits for input for 1" in " ".join(str(result).split()).partition("Outside")[2]


def test_steps_that_run_side_by_side_wait_for_nothing(tmp_path):
    program = Program(tmp_path)
    for chain in range(48):
        at, stream, start = 1_000 + 20 * chain, 13 + chain % 24, 1_100 + 20 * (chain % 24) + 9_000 * (chain // 24)
        program.copy(UP, at, start, start + 10, stream, bytes=100_000)
        program.kernel(at + 8, start + 12, start + 8_900, stream)
    result = program.analyze()
    assert [phase.kind for phase in result.phases if phase.wall_ns > result.wall_ns / 20] == ["steps"]


def test_a_first_step_that_the_others_overtake_is_no_warm_up(tmp_path):
    program = Program(tmp_path)
    for chain in range(8):  # all uploads run first, then all kernels, then all downloads
        at, stream = 1_000 + 30 * chain, 13 + chain
        program.copy(UP, at, 1_300 + 1_000 * chain, 2_290 + 1_000 * chain, stream, bytes=10_000_000)
        program.kernel(at + 10, 9_300 + 200 * chain, 9_490 + 200 * chain, stream)
        program.copy(DOWN, at + 20, 11_000 + 1_000 * chain, 11_990 + 1_000 * chain, stream, bytes=10_000_000)
    result = program.analyze()
    assert (result.steady, result.step_count) == (None, 8)


def test_ranges_that_overlap_by_a_nanosecond_of_rounding_are_all_steps(tmp_path):
    program = Program(tmp_path)
    for _ in range(5):
        began = program.host
        program.send(), program.model(), program.read_back()
        program.export.range("frame", began * US, program.host * US + 1)
    result = program.analyze()
    assert (result.step_name, result.step_count, result.repeats[0].count) == ("frame", 5, 5)


def test_a_verdict_about_the_hosts_work_also_gives_the_plans_gain(cold):
    for step in range(24):
        time_step(cold, 10)
        cold.work(60_000 * (step % 4 == 1))
        cold.launch("probe", 5), cold.send(20_000_000, host=PAGEABLE, rate=5_000), cold.launch("relax", 5)
    steady = cold.analyze().steady
    assert "waiting for the host's own work" in steady.verdict
    assert f"({steady.wall_ns / steady.planned_ns:.1f}x as fast)" in steady.verdict


def test_epochs_are_not_the_steps_although_only_their_validation_uploads(cold):
    for _ in range(4):
        for _ in range(30):
            cold.model(), cold.read_back()
        for _ in range(6):
            cold.send(), cold.launch("score", 400), cold.read_back()
    assert cold.analyze().steady.step_count >= 118


@pytest.mark.parametrize(("afterwards_us", "is_the_program"), [(1_000, True), (12_000, False)])
def test_a_few_steps_are_not_the_program_if_more_kernel_time_follows_them(cold, afterwards_us, is_the_program):
    cold.train(5).launch("solve", afterwards_us)
    assert (cold.analyze().steady.step_count is not None) == is_the_program


def test_a_loop_between_two_others_is_no_stack_of_layers(cold):
    for name, took in (("first", 300), ("second", 900), ("third", 300)):
        for _ in range(40):
            cold.launch(name, took), cold.launch(f"after_{name}", 20)
    counts = [phase.step_count for phase in phases_of(cold.analyze(), "steps")]
    assert len(counts) == 3
    assert all(count >= 39 for count in counts)


def test_a_loop_is_not_the_whole_program_while_another_thread_goes_on_without_it(cold):
    for _ in range(30):
        cold.launch("stencil", 1_000)
    for number in range(20):
        at = cold.gpu + 1_000 * number
        cold.copy(DOWN, at, at + 10, at + 110, 15, tid=2, bytes=1_000_000)
    result = cold.analyze()
    assert result.steady.window.end_ns == result.window.end_ns


def test_an_epochs_last_batch_is_not_one_more_epoch(cold):
    for _ in range(3):
        for _ in range(12):
            cold.model(), cold.read_back()
        for _ in range(4):
            cold.send(), cold.launch("embed")
            for name in ("norm", "gemm", "gelu") * 4:
                cold.launch(name)
            cold.launch("head"), cold.launch("loss"), cold.launch("accuracy", 20), cold.read_back()
    cold.work(30_000), cold.send(20_000_000, DOWN, PAGEABLE)
    steady = cold.analyze().steady
    batches = next(one.count for one in steady.work.kernels if one.name == "embed")
    assert batches / steady.step_count == pytest.approx(1 if steady.step_count > 3 else 16, rel=0.05)


def test_read_backs_that_come_mostly_in_the_validation_do_not_make_the_training_a_warm_up(cold):
    for step in range(14):
        cold.send()
        for _ in range(12):
            cold.launch("stencil")
        if step >= 10:
            cold.launch("accuracy", 20)
        if step % 5 == 4 or step >= 10:
            cold.read_back()
    assert cold.analyze().steady.step_count >= 13


def test_steps_that_were_queued_before_the_capture_began_keep_their_place(tmp_path):
    program = Program(tmp_path)
    for _ in range(30):
        program.send(), program.model()
    del program.export.tables["CUPTI_ACTIVITY_KIND_RUNTIME"][: 15 * 17]
    result = program.analyze()
    assert (result.steady or result).step_count >= 28
    assert (result.steady or result).step_ns == pytest.approx(2_017 * US, rel=0.02)
