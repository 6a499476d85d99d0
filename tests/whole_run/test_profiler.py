"""The profiler's cost is taken out before causes are sought."""

import json

import pytest
from kineto import Kineto
from loops import Program
from made_up import DOWN, PAGEABLE, US, Run, causes
from runs import run

import traceoverlap
from traceoverlap import TraceOverlapError
from traceoverlap.readers.nsys.additions import CALIBRATION, write_addition

STEPS, LAUNCHES = 12, 20


def eager(tmp_path, kernel_us, pause_us=20):
    """Steps of 20 different kernels. Each takes the host 10 us in its call, and a pause before it."""
    made = Run(tmp_path)
    at = free = 100
    for number in range(STEPS * LAUNCHES):
        start = max(at + 11, free)
        made.kernel(at, start, free := start + kernel_us, 14, at + 10, name=f"elementwise_kernel_{number % LAUNCHES}")
        at += 10 + pause_us
    return made


def test_half_of_a_call_and_three_tenths_of_its_dispatch_are_the_profilers(tmp_path):
    result = eager(tmp_path, 2).analyze()
    assert result.step_ns == pytest.approx(LAUNCHES * 30 * US, rel=0.01)
    assert result.unprofiled.step_ns == pytest.approx(LAUNCHES * (5 + 14) * US, rel=0.01)
    assert (result.unprofiled.measured, result.unprofiled.source) == (False, "estimate")
    low, high = result.unprofiled.range_ns
    assert low < result.unprofiled.step_ns < high < result.step_ns
    assert causes(result) == ["launch-overhead"] and "profiler" not in [step.cause for step in result.changes]


def test_a_long_pause_is_the_programs_own(tmp_path):
    result = eager(tmp_path, 2, pause_us=600).analyze()
    assert result.step_ns - result.unprofiled.step_ns == pytest.approx(LAUNCHES * (5 + 30) * US, rel=0.02)


def test_a_program_that_only_the_profiler_makes_launch_bound_is_sound(tmp_path):
    result = eager(tmp_path, 22).analyze()
    assert [finding.cause for finding in result.findings] == ["profiler"]
    assert result.limit == "compute" and result.verdict.startswith("Nothing worth fixing: 12 steps of 450 us")
    assert "of the recorded 60" in " ".join(str(result).split())


def test_a_gpu_that_never_idles_hears_nothing_of_the_host(tmp_path):
    result = eager(tmp_path, 31).analyze()
    assert not result.notes and not causes(result) and "Profiler" not in str(result)


def test_a_gain_that_may_be_all_the_profilers_is_doubted_until_the_step_time_is_given(tmp_path):
    made = eager(tmp_path, 14)
    assert "may be all the profiler's cost" in made.analyze().verdict
    assert "profiler" not in made.analyze(step_time="400us").verdict
    assert "profiler" not in eager(tmp_path, 2).analyze().verdict


@pytest.mark.parametrize("kernel_us", [2, 14])
@pytest.mark.parametrize("step_us", [300, 450, 590])
def test_the_cost_is_fitted_to_a_step_time(tmp_path, kernel_us, step_us):
    own = eager(tmp_path, kernel_us).analyze(step_time=f"{step_us}us").unprofiled
    assert own.step_ns == pytest.approx(step_us * US, rel=0.003)
    assert (own.measured, own.source, own.range_ns) == (True, "step-time", (own.step_ns, own.step_ns))


def test_a_run_that_was_a_little_faster_than_its_kernels_is_fitted_too(tmp_path):
    result = eager(tmp_path, 22).analyze(step_time="420us")
    assert result.unprofiled.step_ns == pytest.approx(420 * US, rel=0.003) and not causes(result)
    assert "shorter than the profiler explains" in result.warnings[0]


@pytest.mark.parametrize("typed", ["0.45 ms", "450us/step", "0.00045s/it", "2222.2it/s", 450_000])
def test_a_step_time_is_read_as_logs_write_it(tmp_path, typed):
    assert eager(tmp_path, 2).analyze(step_time=typed).unprofiled.step_ns == pytest.approx(450 * US, rel=0.003)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("300us", r"cannot be fitted .* took 60\d us under the profiler, so without it about 44\d to 60\d us"),
        ("2ms", "cannot be fitted"),
        ("24", "a number and a unit"),
        ("0ms", "a number and a unit"),
        ("0it/s", "a number and a unit"),
        ("-3ms", "a number and a unit"),
        ("24,5ms", "can mean two things"),
        (0.024, "a number and a unit"),
    ],
)
def test_a_step_time_that_cannot_be_right_gets_a_message(tmp_path, typed, message):
    with pytest.raises(TraceOverlapError, match=message):
        eager(tmp_path, 22).analyze(step_time=typed)


def test_a_step_time_somewhat_above_the_traced_one_says_nothing_of_the_cost(tmp_path):
    made = eager(tmp_path, 2)
    result = made.analyze(step_time="700us")
    assert result.unprofiled == made.analyze().unprofiled
    assert "longer than in the trace" in result.warnings[0]


def test_the_time_of_only_the_short_steps_settles_nothing(tmp_path):
    program = Program(tmp_path).train(24, before=lambda step: 3_000 if step % 2 else 0)
    told = program.analyze(step_time="2.2ms")
    assert not told.unprofiled.measured
    assert "fits only some of the steps" in told.warnings[0]


def test_the_step_time_may_be_that_of_another_loop(tmp_path):
    program = Program(tmp_path)
    for _ in range(10):
        program.send(10_000)
        for _ in range(6):
            for name in "abcde":
                program.work(20), program.launch(f"elementwise_kernel_{name}", 2)
        program.work(20), program.launch("update", 2), program.sync()
    result = program.analyze()
    inner = next(loop for loop in result.loops if not loop.counted)
    told = program.analyze(step_time=round(0.8 * inner.step_ns))
    assert told.unprofiled.step_ns / told.step_ns == pytest.approx(0.8, abs=0.05)


def test_the_step_time_may_leave_out_the_checkpoints(tmp_path):
    program = Program(tmp_path)
    for step in range(40):
        for number in range(LAUNCHES):
            program.work(24), program.launch(f"elementwise_kernel_{number}", 2)
        if step % 10 == 4:
            program.send(1_000_000, DOWN, PAGEABLE), program.work(20_000)
    result = program.analyze(step_time="450us")  # of the 600 us
    assert result.step_ns > 2_000 * US and result.per_step(result.profiler_ns) == pytest.approx(150 * US, rel=0.15)


def test_a_calibration_replaces_the_estimate_of_the_calls_own_cost(tmp_path):
    path = eager(tmp_path, 2).export.write(tmp_path / "calibrated.sqlite")
    for launch_us, left_us in ((2, 8 + 14), (20, 10)):  # the second is more than the call holds
        write_addition(path, CALIBRATION, {"launch_ns": launch_us * US, "copy_ns": 0, "mark_ns": 0})
        own = traceoverlap.analyze(path, cache=False).unprofiled
        assert (own.source, own.step_ns) == ("calibration", pytest.approx(LAUNCHES * left_us * US, rel=0.01))


def test_operators_cost_more_and_stacks_more_still(tmp_path):
    def added_per_launch(operators, stacks):
        trace = Kineto()
        for number in range(STEPS * LAUNCHES):
            at = 100 + number * 45
            for inner in range(operators):
                trace.event("cpu_op", "aten::add", at - 20 + inner, at + 10 - inner)
            if stacks:
                trace.event("python_function", "train.py(3): step", at - 25, at + 12)
            trace.kernel(at, at + 7, at + 9, f"kernel_{number % LAUNCHES}")
        return traceoverlap.analyze(trace.write(tmp_path / "trace.json"), cache=False).profiler_ns / STEPS / LAUNCHES

    bare, default, with_stacks = added_per_launch(0, False), added_per_launch(4, False), added_per_launch(4, True)
    assert bare + 2 * US < default < with_stacks - 2 * US


def test_a_what_if_has_both_runs_and_tells_people_of_their_own(tmp_path, capsys):
    path = eager(tmp_path, 2).export.write(tmp_path / "eager.sqlite")
    words = ["whatif", path, "--fix", "host=2", "--step-time", "380us"]
    answer = json.loads(run(capsys, *words, "--json")[1])
    per_launch = [
        one[key] / STEPS / LAUNCHES / US
        for one in (answer, answer["unprofiled"])
        for key in ("replay_ns", "predicted_ns")
    ]
    assert per_launch == pytest.approx([30, 20, 19, 12], rel=0.02)
    assert "12 steps of 380 us take 24" in run(capsys, *words)[1]


def test_the_profiler_fails_no_check(tmp_path, capsys):
    path = eager(tmp_path, 22).export.write(tmp_path / "eager.sqlite")
    assert run(capsys, "check", path, "--max-lost", "2%", "--max-idle", "5%", "--forbid", "other")[0] == 0


@pytest.mark.parametrize(("read_after", "is_needed"), [("multi_tensor_apply_kernel", False), ("layer_19", True)])
def test_a_read_after_the_optimizer_is_no_decision_but_one_before_it_is(tmp_path, read_after, is_needed):
    program = Program(tmp_path)
    for _ in range(8):
        for name in [*(f"layer_{number}" for number in range(20)), "multi_tensor_apply_kernel"]:
            program.launch(name, 30)
            if name == read_after:
                program.read_back(), program.work(200)
    assert ("host-sync" not in causes(program.analyze(start=0))) == is_needed
