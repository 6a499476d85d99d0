"""Choosing what is compared: a step of each run, their steady parts, or the whole windows."""

from collections.abc import Callable
from typing import NamedTuple

from traceoverlap.comparison.footprint import Footprint, footprint_of
from traceoverlap.comparison.matching import SAME_AMOUNT, Match, agree, amount_of_work, match_steps
from traceoverlap.comparison.scope import Scope, cut_to, like_scopes
from traceoverlap.comparison.work import differences
from traceoverlap.core.units import counted, format_time
from traceoverlap.result.types import Result
from traceoverlap.whole_run.diagnosis import Diagnosis, diagnose

_MOSTLY_STEADY = 0.75  # of a window; in such a one, what comes before the steps is the filling of a pipeline
_AT_THE_EDGES = 0.25  # of a step's work; a pipeline does less than this before its steady part, or after it
_WHICH = "first", "second"


class Side(NamedTuple):
    diagnosis: Diagnosis
    footprint: Footprint
    units: float = 1  # how many of what is compared the window holds

    @property
    def result(self) -> Result:
        return self.diagnosis.result

    def time(self, time_ns: float) -> int:
        """A time that counts over the window, for one unit."""
        return round(time_ns / self.units)


class Sides(NamedTuple):
    before: Side
    after: Side
    per_step: bool = False
    basis: str | None = None  # what was compared, unless that goes without saying
    same_work: bool = False  # the whole runs show that any difference comes from where the steady parts were cut

    @property
    def amount_in_runs(self) -> float | None:
        """How many times the first run's units the second has, with those outside the steady parts."""
        old, new = (
            side.units * (side.footprint.steps_in_run or 0) / side.footprint.steps if side.footprint.steps else 0
            for side in (self.before, self.after)
        )
        return new / old if self.per_step and old and new else None


def whole_windows(first: Diagnosis, second: Diagnosis) -> Sides:
    return Sides(Side(first, footprint_of(first.result)), Side(second, footprint_of(second.result)))


def _have_the_same_amount(sides: Sides) -> bool:
    return agree(amount_of_work(sides.before.footprint, sides.after.footprint) or 0, 1, SAME_AMOUNT)


def _shift(whole: tuple[Footprint, Footprint], steady: tuple[Footprint, Footprint], match: Match) -> float:
    """The share of a step's bytes or kernel time that the other run does outside its steps, if the whole runs do the
    same work. Otherwise 0."""
    if not agree(amount_of_work(*whole) or 0, 1, SAME_AMOUNT) or any(differences(*whole)):
        return 0

    def made_up_for(amount: Callable[[Footprint], int]) -> float:
        old, new = amount(steady[0]) / match.before, amount(steady[1]) / match.after
        is_made_up = abs(amount(whole[1]) - amount(whole[0])) < abs(new - old) * min(match) / 2
        return abs(new - old) / max(old, new) if is_made_up else 0

    different = differences(*steady, match)
    of_copies = made_up_for(lambda one: one.bytes) if different.of_copies else 0
    return max(of_copies, made_up_for(lambda one: one.kernel_ns) if different.other else 0)


def work_has_moved(whole: tuple[Footprint, Footprint], steady: tuple[Footprint, Footprint], match: Match) -> bool:
    """Whether a fix has moved copies or kernels into the loop or out of it, and the whole runs do the same as before.
    A step then says nothing about the run."""
    return _shift(whole, steady, match) > _AT_THE_EDGES


def name_the_unit(before: Footprint, after: Footprint, match: Match, names: tuple[str, str]) -> str | None:
    """None if the unit is the step that both runs count."""
    if match == (before.steps, after.steps):
        return None
    (own, other), run, units = (names, after, match.after)
    if match.before != before.steps:
        (other, own), run, units = (names, before, match.before)
    if not run.steps:
        return f"A step is that of {own}; {other} does the work of {units:,.3g} of them without a loop of its own."
    return f"A step is that of {own}, and has the work of {run.steps / units:,.3g} steps of {other}."


def _scoped(side: Side, units: float, scope: Scope) -> Side:
    if scope == Scope():
        return side._replace(units=units)
    diagnosis = diagnose(cut_to(side.diagnosis.run, scope))
    footprint = footprint_of(diagnosis.result)
    return Side(diagnosis, footprint, units * (footprint.steps or side.footprint.steps) / side.footprint.steps)


def _name_the_scopes(steady: Sides, scopes: tuple[Scope, Scope]) -> str | None:
    for which, side, scope in zip(_WHICH, (steady.before, steady.after), scopes, strict=True):
        if scope.first_steps:
            return (
                f"Only the first {counted(scope.first_steps, 'step')} of the {which} run count, since the other has "
                f"no more. Over all {side.result.step_count:,}, one takes {format_time(side.result.step_ns or 0)}."
            )
    if any(scope.with_pauses for scope in scopes):
        return "The times are from the first step to the last, with all pauses between them."
    return None


def _by_the_step(steady: Sides, match: Match) -> Sides:
    before, after = steady.before, steady.after
    scopes = like_scopes(before.footprint, after.footprint, match)
    unit = name_the_unit(before.footprint, after.footprint, match, ("the first run", "the second run"))
    basis = " ".join(filter(None, [unit, _name_the_scopes(steady, scopes)])) or None
    return Sides(_scoped(before, match.before, scopes[0]), _scoped(after, match.after, scopes[1]), True, basis)


def steady_sides(whole: Sides) -> Sides | None:
    """A step of each run or, without steps, their work after set-up. None if the whole windows are the better
    comparison, or the only one."""
    first, second = whole.before.diagnosis, whole.after.diagnosis
    steady = whole_windows(first.leading, second.leading) if first.steady or second.steady else whole
    before, after = steady.before.footprint, steady.after.footprint
    match = match_steps(before, after)
    if match is None:
        if steady is whole or not _have_the_same_amount(steady):
            return None
        return steady._replace(basis="The work after set-up is compared.")
    if first.result.window.steady and second.result.window.steady:
        return _by_the_step(steady, match)
    same_steps = match == (before.steps, after.steps)
    mostly_steady = all(one.leading.result.wall_ns > _MOSTLY_STEADY * one.result.wall_ns for one in (first, second))
    one_is_undivided = any(not (one.steps or one.steady) for one in (before, after))
    whole_says_it_all = steady is whole or one_is_undivided or (mostly_steady and not same_steps)
    if whole_says_it_all and _have_the_same_amount(whole):
        return None
    footprints = (whole.before.footprint, whole.after.footprint), (before, after)
    if work_has_moved(*footprints, match):
        return None
    return _by_the_step(steady, match)._replace(same_work=_shift(*footprints, match) > 0)


def name_the_set_up(whole: Sides) -> str | None:
    """For whole windows in which the change may be lost among other things."""
    runs = whole.before.diagnosis, whole.after.diagnosis
    if all(one.leading.result.wall_ns > _MOSTLY_STEADY * one.result.wall_ns for one in runs):
        return None
    was, now = (format_time(one.result.wall_ns - one.leading.result.wall_ns) for one in runs)
    return f"These are the whole runs, with {was} and {now} of set-up and pauses. --nvtx NAME compares a marked part."
