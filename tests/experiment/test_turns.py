"""From given times to faster, slower or the same."""

import itertools
import math
import random

import pytest

from traceoverlap.experiment.timing import (
    MOST_PAIRS,
    Times,
    basis_of,
    half_width,
    measure,
    speed_of,
    speeds_of,
    steps_of,
)


def noisy(run_ns, noise, chance):
    return lambda: Times(round(run_ns * math.exp(chance.gauss(0, noise))), None)


def tried(before_ns, after_ns, noise, seed):
    chance = random.Random(seed)
    pairs = measure(noisy(before_ns, noise, chance), noisy(after_ns, noise, chance), 60, now=lambda: 0)
    return speeds_of(pairs)[0], len(pairs)


def steady(before_ns, after_ns):
    return speed_of([before_ns] * 4, [after_ns] * 4)


def test_the_interval_ends_where_the_likelihood_ratio_is_twenty():
    values = [0.1, 0.3, 0.2, 0.6, 0.3]  # their variance is 0.028
    distance = half_width(values)
    share = 5 * distance**2 / (5.25 * (0.028 + distance**2))
    assert math.sqrt(0.25 / 5.25) * (1 - share) ** -2.5 == pytest.approx(20)
    assert half_width(values[:3]) == math.inf


def test_stopping_as_soon_as_it_is_clear_finds_no_difference_where_there_is_none():
    outcomes = [tried(1e9, 1e9, 0.2, seed)[0].outcome for seed in range(200)]
    assert outcomes.count("same") >= 190


def test_the_interval_holds_the_true_speedup_however_early_the_runs_stop():
    ranges = [tried(1.3e9, 1e9, 0.05, seed)[0].speedup_range for seed in range(200)]
    assert sum(low <= 1.3 <= high for low, high in ranges) >= 190


@pytest.mark.parametrize(("after_ns", "outcome"), [(500e6, "faster"), (2000e6, "slower"), (990e6, "same")])
def test_a_quiet_machine_needs_few_runs(after_ns, outcome):
    speed, pairs = tried(1e9, after_ns, 0.002, seed=1)
    assert (speed.outcome, speed.settled) == (outcome, True) and pairs <= 5
    assert speed.speedup == pytest.approx(1e9 / after_ns, rel=0.01)


def test_noise_that_hides_the_answer_leaves_it_unsettled():
    speed, pairs = tried(1e9, 1e9, 0.3, seed=1)
    assert (speed.outcome, speed.settled, pairs) == ("same", False, MOST_PAIRS)


@pytest.mark.parametrize(("budget_s", "pairs"), [(0, 4), (21, 10)])
def test_the_sides_take_turns_within_the_budget(budget_s, pairs):
    order, lengths = [], itertools.cycle([100, 150, 170])

    def run(side):
        order.append(side)
        return Times(next(lengths), None)

    assert len(measure(lambda: run("b"), lambda: run("a"), budget_s, now=lambda: len(order))) == pairs
    assert "".join(order).startswith("baabbaab")


@pytest.mark.parametrize(
    ("run", "step", "stopped_early", "basis"),
    [
        ((100, 99), (10, 5), False, "step"),
        ((100, 50), (10, 10), False, "run"),  # a gain in the set-up alone
        ((100, 200), (10, 5), False, "run"),  # the faster steps do not repay the set-up
        ((100, 200), (10, 5), True, "step"),  # but the real run is longer
        ((100, 100), (10, 10), False, "step"),
    ],
)
def test_a_step_decides_unless_the_whole_run_says_otherwise(run, step, stopped_early, basis):
    assert basis_of(steady(*run), steady(*step), stopped_early=stopped_early) == basis


def test_a_longer_setup_is_repaid_by_steps_unless_it_is_noise():
    def steps_with(*after_ns):
        return steps_of("a.py:3", 20, 15, [(Times(300, 10), Times(run_ns, 6)) for run_ns in after_ns])

    steps = steps_with(520, 520, 520, 520)
    assert (steps.before_setup_ns, steps.after_setup_ns, steps.repaid_after) == (100, 400, 75)
    assert steps_with(220, 220, 220, 220).repaid_after is None
    assert steps_with(200, 520, 210, 600).repaid_after is None
