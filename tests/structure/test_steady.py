"""Finding the steady steps of a program that starts cold and has no range."""

import pytest
from exports import check_sane, content
from loops import Program
from made_up import DOWN, PAGEABLE, US, causes
from runs import run

import traceoverlap
from traceoverlap.core.trace import Selection
from traceoverlap.readers.narrowing import narrow

STEP_NS = pytest.approx(2_035 * US, rel=0.01)


@pytest.fixture
def cold(tmp_path):
    program = Program(tmp_path)
    program.set_up()
    return program


def test_set_up_and_warm_up_are_set_apart(cold):
    result = cold.train(22, lambda step: 30_000 * (step == 1)).analyze()
    steady = result.steady
    assert (steady.step_count, steady.step_ns) == (20, STEP_NS)
    assert steady.verdict.startswith("20 steps of 2.0")
    assert steady.rest == "Before them: 1.04 s of set-up, which is 96% of the run."
    assert [phase.kind for phase in result.phases] == ["set-up", "warm-up", "steps"]
    assert sum(phase.wall_ns for phase in result.phases) == result.wall_ns
    assert (result.step_count, result.window.start_ns) == (None, 1_000 * US)  # the top level is the whole run
    assert str(result).startswith(steady.verdict[:40])


def test_the_option_gives_the_same_part_and_a_chosen_window_has_none(cold):
    whole = cold.train(12).analyze()
    assert cold.analyze(steady=True).to_dict() == whole.steady.to_dict()
    assert traceoverlap.read(cold.path, steady=True).start_ns == whole.steady.window.start_ns
    assert cold.analyze(start="1ms").steady is None


def test_a_warm_loop_is_steady_as_a_whole(tmp_path):
    result = Program(tmp_path).train(10).analyze()
    assert (result.steady, result.step_count, result.step_ns) == (None, 10, STEP_NS)


def test_layers_are_not_steps_although_their_shapes_grow(cold):
    for token in range(30):
        cold.model(layers=12, size=10 + 7 * token)
        cold.read_back()
    assert cold.analyze().steady.step_count == 30


def test_a_slow_first_pass_does_not_outweigh_the_quick_loop_after_it(cold):
    for _ in range(12):
        cold.work(400_000)
        for name in ("conv", "norm", "relu"):
            cold.launch(name, 50)
    for _ in range(60):
        cold.send(100_000), cold.launch("whole_model", 600), cold.read_back()
    assert cold.analyze().steady.step_count >= 58


def test_halves_that_share_most_kernels_and_both_read_back_are_one_step(cold):
    for _ in range(20):
        for half in ("forward", "backward"):
            cold.launch("shared_start")
            for number in range(24):
                cold.launch(f"shared_{number}")
            for number in range(3):
                cold.launch(f"{half}_{number}")
            cold.read_back()
    assert cold.analyze().steady.step_count in range(18, 21)


def test_a_snapshot_in_every_twentieth_step_does_not_make_twenty_steps_one(cold):
    for step in range(200):
        cold.launch("stencil", 500), cold.launch("swap")
        if step % 20 == 19:
            cold.send(1_000_000, DOWN), cold.sync()
    assert cold.analyze().steady.step_count >= 190


def test_input_in_bursts_is_counted_in_whole_bursts_and_without_the_prefetched_batches(cold):
    steady = cold.train(40, lambda step: 40_000 * (step >= 8 and step % 4 == 0)).analyze().steady
    assert steady.step_count % 4 == 0
    assert steady.step_ns == pytest.approx((2_035 + 10_000) * US, rel=0.01)


def test_epochs_and_their_validation_are_two_phases_and_each_is_diagnosed(cold):
    for _ in range(2):
        cold.train(20, lambda step: 50_000 * (step == 0))
        for step in range(10):
            cold.work(50_000 * (step == 0))
            cold.send(host=PAGEABLE, rate=2_000), cold.launch("embed"), cold.launch("score"), cold.read_back()
    result = cold.analyze(framework="pytorch")
    training, validation = (phase for phase in result.phases if phase.kind == "steps")
    assert (training.step_count, training.stretch_count, training.step_ns) == (40, 2, STEP_NS)
    assert (validation.step_count, validation.steady) == (20, True)
    assert causes(validation.result)[0] == causes(result.steady)[0] == "pageable-memory"
    (restarts,) = (phase for phase in result.phases if phase.kind == "pause")
    assert (restarts.stretch_count, restarts.longest_ns) == (3, 50_000 * US)


@pytest.mark.parametrize(("label", "name"), [("batch {}", "batch"), ("cub::DeviceScan", None), ("[DALI] Run", None)])
def test_steps_are_named_after_the_users_range_and_never_a_librarys(cold, label, name):
    result = cold.train(12, label=label).analyze()
    assert result.steady.step_name == name
    assert [one.name for one in result.repeats] == [name] * bool(name)


def test_a_loop_that_sets_up_the_weights_is_not_the_program(tmp_path):
    program = Program(tmp_path)
    for _ in range(200):
        program.work(500), program.launch("fill", 3)
    assert program.train(12).analyze().steady.step_ns == STEP_NS


def test_work_that_does_not_repeat_begins_after_the_set_up(cold):
    for name in ("sort", "join", "sum", "filter"):
        cold.launch(name, 5_000)
    steady = cold.analyze().steady
    assert (steady.step_count, steady.wall_ns) == (None, pytest.approx(20_000 * US, rel=0.01))
    assert steady.rest.startswith("Before it: 1.01 s of set-up")


def test_kernels_between_one_upload_and_one_download_keep_their_copies(tmp_path):
    program = Program(tmp_path)
    program.send(40_000_000, host=PAGEABLE, rate=5_000)
    for _ in range(20):
        program.launch("step", 500)
    program.send(40_000_000, DOWN, PAGEABLE, 5_000)
    result = program.analyze()
    assert (result.steady, causes(result)[0]) == (None, "pageable-memory")


@pytest.mark.parametrize(("downloads", "is_the_program"), [(1, True), (12, False)])
def test_a_loop_without_copies_is_not_the_program_if_much_is_copied_after_it(cold, downloads, is_the_program):
    for _ in range(20):
        cold.launch("step", 500)
    cold.sync()
    for number in range(downloads):
        cold.send(5_000_000 * (1 + number), DOWN, PAGEABLE, 5_000)
    assert (cold.analyze().steady.step_count is not None) == is_the_program


@pytest.mark.parametrize("edges", [(1_006_000, 1_012_000), (3_000, 1_007_100), (1_009_500, 1_011_000)])
def test_narrowing_gives_what_reading_that_window_does(cold, edges):
    start, end = (edge * US for edge in edges)
    path = cold.train(12, label="step").export.write(cold.path)
    narrowed = narrow(traceoverlap.read(path), Selection(None, start, end), start, end)
    check_sane(narrowed)
    ours, read = content(narrowed), content(traceoverlap.read(path, start=start, end=end))
    for table in ("ops", "calls", "syncs", "ranges"):
        assert ours[table].to_pylist() == read[table].to_pylist()


def test_whatif_and_compare_speak_per_step(cold, tmp_path, capsys):
    before = cold.train(12, lambda step: 3_000).export.write(tmp_path / "before.sqlite")
    later = Program(tmp_path)
    later.set_up(), later.work(2_000_000)  # the fix has a price that is paid once
    after = later.train(30).export.write(tmp_path / "after.sqlite")
    answer = traceoverlap.whatif(before, "input").steady
    assert answer.per_step(answer.predicted_ns) == STEP_NS  # the pause shrinks to the usual 1 us between calls
    comparison = traceoverlap.compare(before, after, fix="input")
    assert (comparison.outcome, comparison.steady.outcome, comparison.steady.same_work) == ("unknown", "faster", True)
    assert comparison.steady.wall_change_ns == pytest.approx(-3_000 * US, rel=0.01)
    assert "which 667 steps repay" in comparison.steady.one_time
    assert run(capsys, "compare", before, after)[1].startswith("Faster: a step of 5.0")
