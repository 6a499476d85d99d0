"""Making two steady parts hold the same kinds of time.

A checkpoint that comes three times belongs to a steady part, and one that comes twice does not. A short run may end
before its first. And steps can grow lighter or heavier as a run goes on. None of that is a change in the program.

So if only one steady part holds such work, both runs are measured from their first step to their last, with every
pause. And a longer run whose later steps take another time is compared only as far as the other goes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.comparison.footprint import Footprint
from traceoverlap.comparison.matching import NEAR_AMOUNT, SAME_AMOUNT, Match, agree
from traceoverlap.core.intervals import Intervals, between
from traceoverlap.measure.run import Run, Stretch
from traceoverlap.measure.study import study_trace
from traceoverlap.structure.budget import Part
from traceoverlap.structure.sampling import choose_samples

_LIKE_PAUSE = 0.2  # of the time that was left out, which is that of one or two pauses of unequal length


class Scope(NamedTuple):
    """The part of one run that is compared. By default it is the steady part as it is."""

    with_pauses: bool = False  # from the first step's start to the last one's end, with nothing left out
    first_steps: int | None = None
    without_tail: bool = False  # up to the last step's end, as the other run's first steps are

    def unit_ns(self, run: Footprint, units: float) -> float:
        """The time of one unit, of which the steady part holds `units`."""
        if self.with_pauses:
            return run.step_with_pauses_ns * run.steps / units
        if self.first_steps:
            return run.time_of_first(self.first_steps) / self.first_steps * run.steps / units
        return (run.wall_ns - run.tail_ns if self.without_tail else run.wall_ns) / units


def _holds_what_is_left_out(run: Footprint, other: Footprint) -> bool:
    """Whether a steady part has pauses as long as those that the other leaves out. Without steps, idle time counts."""
    lengths = np.diff(run.elapsed_ns)
    longest_ns = lengths.max() - np.median(lengths) if run.steps and len(lengths) else run.idle_ns
    matters = not agree(other.wall_ns + other.left_out_ns, other.wall_ns, SAME_AMOUNT)
    return matters and bool(longest_ns > _LIKE_PAUSE * other.left_out_ns)


def _has_a_tail(run: Footprint) -> bool:
    return not agree(run.wall_ns - run.tail_ns, run.wall_ns, SAME_AMOUNT)


def _as_far_as(run: Footprint, units: float, other_units: float) -> Scope:
    """The steps that the other run has too, if the later ones take another time."""
    steps = max(round(run.steps * other_units / units), 1)
    if steps >= run.steps or agree(run.time_of_first(steps) / steps, run.wall_ns / run.steps, SAME_AMOUNT):
        return Scope()
    return Scope(first_steps=steps)


def _with_pauses_as_far_as(run: Footprint, units: float, other: Footprint, other_units: float) -> Scope:
    """With all pauses, but no further than the other run goes: two pauses in 12 steps are not eleven in 48."""
    other_steps = (other.wall_ns + other.left_out_ns - other.tail_ns) / other.step_with_pauses_ns
    steps = round(other_steps * (other_units / other.steps) * (run.steps / units))
    goes_further = 0 < steps < run.steps and run.steps_in_run != other.steps_in_run
    if run.left_out_ns or not goes_further:
        return Scope(with_pauses=True)
    return Scope(first_steps=steps)


def like_scopes(before: Footprint, after: Footprint, match: Match) -> tuple[Scope, Scope]:
    loops = [bool(one.steps and one.step_with_pauses_ns) for one in (before, after)]
    if not all(loops):
        return (
            Scope(with_pauses=loops[0] and _holds_what_is_left_out(after, before)),
            Scope(with_pauses=loops[1] and _holds_what_is_left_out(before, after)),
        )
    one_has_a_tail = _has_a_tail(before) != _has_a_tail(after)
    one_is_longer = not agree(match.before, match.after, NEAR_AMOUNT)
    one_leaves_out = _holds_what_is_left_out(before, after) or _holds_what_is_left_out(after, before)
    if one_leaves_out or (one_has_a_tail and not one_is_longer):
        return (
            _with_pauses_as_far_as(before, match.before, after, match.after),
            _with_pauses_as_far_as(after, match.after, before, match.before),
        )
    if before.steps_in_run == after.steps_in_run:  # they differ only in how many steps they took to warm up
        return Scope(), Scope()
    first, second = _as_far_as(before, match.before, match.after), _as_far_as(after, match.after, match.before)
    if first.first_steps and _has_a_tail(after):
        return first, Scope(without_tail=True)
    if second.first_steps and _has_a_tail(before):
        return Scope(without_tail=True), second
    return first, second


def _spans(run: Run, scope: Scope) -> Intervals:
    if scope.with_pauses and run.loop is not None:
        loop = run.tree.loops[run.loop]
        return between(loop.begin[loop.warm_up_count], loop.end[-1])
    if scope.without_tail and run.loop is not None:
        return run.spans.intersect(between(run.window.start_ns, run.tree.loops[run.loop].end[-1]))
    return run.spans.intersect(between(run.window.start_ns, run.step_edges[scope.first_steps or -1]))


def cut_to(run: Run, scope: Scope) -> Run:
    """That part of a steady run, with stretches of its own."""
    stretches = []
    for start_ns, end_ns in _spans(run, scope).pairs():
        steps = Part("steps", between(start_ns, end_ns), True, run.loop)
        piece = replace(run.tree, start_ns=start_ns, end_ns=end_ns, parts=(steps,))
        for sample in choose_samples(run.divided.outline, piece, steady_apart=False):
            rows = run.more_rows.cut(replace(run.divided.selection, start_ns=sample.start_ns, end_ns=sample.end_ns))
            study = study_trace(rows, run.framework, run.overrides, run.main.work, sample.weight)
            stretches.append(Stretch(study.without_profiler(run.removal), sample.stands_for, True))
    return run.part(sorted(stretches, key=lambda one: -one.stands_for.length), run.loop)
