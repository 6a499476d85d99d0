"""How much faster one side is, from runs in turns, and when there have been enough of them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, pvariance
from typing import Literal

from traceoverlap.experiment.outcome import Outcome, Speed, Steps

MARGIN = 1.03  # a smaller ratio is no difference
FEWEST_PAIRS, MOST_PAIRS = 4, 40  # fewer give no interval
_ERROR_RATE = 0.05
_PRIOR = 0.25  # the mixture's precision. Any value is valid; a small one decides a large difference soon.
_WIDEST = math.log(1000)


@dataclass(frozen=True)
class Times:
    run_ns: int
    step_ns: float | None


Pair = tuple[Times, Times]  # BEFORE's and AFTER's


def half_width(values: Sequence[float]) -> float:
    """Of an interval for the mean of normal values, which holds at every count at once.

    Student's interval holds only for a count that was fixed beforehand; looking after each pair and stopping at the
    first clear one would find differences where there are none. This is the same test with the effect size mixed over
    a normal distribution. With n values, variance v, a distance d of the mean from its true value and precision c,
    the likelihood ratio is ``sqrt(c / (n + c)) * (1 - n d^2 / ((n + c) (v + d^2))) ** (-n / 2)``. By Ville's
    inequality it ever exceeds 1 / error rate with at most that probability. Solving for d gives the width.
    """
    count = len(values)
    threshold = (_ERROR_RATE**2 * _PRIOR / (count + _PRIOR)) ** (1 / count)
    share = (1 - threshold) * (count + _PRIOR)
    return math.sqrt(pvariance(values) * share / (count - share)) if share < count else math.inf


def speed_of(before_ns: Sequence[float], after_ns: Sequence[float]) -> Speed:
    """Each pair gives one ratio, so a machine that slowly changes its speed does no harm."""
    ratios = [math.log(before / after) for before, after in zip(before_ns, after_ns, strict=True)]
    mean, width, margin = fmean(ratios), min(half_width(ratios), _WIDEST), math.log(MARGIN)
    outcome: Outcome = "same"
    if abs(mean) > max(width, margin):
        outcome = "faster" if mean > 0 else "slower"
    is_within_margin = abs(mean) + width <= margin
    is_clear = outcome != "same" and width <= abs(mean) / 2
    return Speed(
        round(geometric_mean(before_ns)),
        round(geometric_mean(after_ns)),
        math.exp(mean),
        (math.exp(mean - width), math.exp(mean + width)),
        outcome,
        is_within_margin or is_clear,
    )


def speeds_of(pairs: Sequence[Pair]) -> tuple[Speed, Speed | None]:
    """Of the whole run, and of a step if every run had its steps timed."""
    run = speed_of([before.run_ns for before, _ in pairs], [after.run_ns for _, after in pairs])
    before_ns, after_ns = ([pair[side].step_ns or 0.0 for pair in pairs] for side in (0, 1))
    return run, speed_of(before_ns, after_ns) if all(before_ns + after_ns) else None


def basis_of(run: Speed, step: Speed | None, *, stopped_early: bool) -> Literal["step", "run"]:
    """A step decides, unless the whole run clearly says something else. Part of a run cannot overrule its steps."""
    if step is None:
        return "run"
    run_disagrees = run.outcome not in ("same", step.outcome)
    return "run" if run_disagrees and (step.outcome == "same" or not stopped_early) else "step"


def _is_settled(pairs: Sequence[Pair]) -> bool:
    """Steps that are the same leave the question to the whole run."""
    run, step = speeds_of(pairs)
    if step is None:
        return run.settled
    if step.outcome == "same":
        return run.settled and (step.settled or run.outcome != "same")
    run_leans_the_other_way = (run.speedup > 1) != (step.speedup > 1)
    return step.settled and (run.settled or not run_leans_the_other_way)


def measure(
    time_before: Callable[[], Times],
    time_after: Callable[[], Times],
    budget_s: float,
    now: Callable[[], float] = time.monotonic,
) -> list[Pair]:
    """Run pairs until the answer is settled or another would pass the budget. The sides take turns at going first."""
    pairs: list[Pair] = []
    began = now()
    while len(pairs) < MOST_PAIRS:
        if len(pairs) % 2:
            after, before = time_after(), time_before()
        else:
            before, after = time_before(), time_after()
        pairs.append((before, after))
        with_another_s = (now() - began) * (len(pairs) + 1) / len(pairs)
        if len(pairs) >= FEWEST_PAIRS and (with_another_s > budget_s or _is_settled(pairs)):
            break
    return pairs


def steps_of(clock: str, count: int, timed: int, pairs: Sequence[Pair]) -> Steps | None:
    """None if some run's steps were not timed. A set-up is called longer only if that is clear of its own noise."""
    run, step = speeds_of(pairs)
    if step is None:
        return None
    before_ns, after_ns = (
        [max(1, pair[side].run_ns - count * (pair[side].step_ns or 0)) for pair in pairs] for side in (0, 1)
    )
    before_setup_ns = max(0, run.before_ns - count * step.before_ns)
    after_setup_ns = max(0, run.after_ns - count * step.after_ns)
    cost_ns, gain_ns, repaid_after = after_setup_ns - before_setup_ns, step.before_ns - step.after_ns, None
    if step.outcome == "faster" and speed_of(before_ns, after_ns).outcome == "slower" and min(cost_ns, gain_ns) > 0:
        repaid_after = math.ceil(cost_ns / gain_ns)
    return Steps(clock, count, timed, step, before_setup_ns, after_setup_ns, repaid_after)
