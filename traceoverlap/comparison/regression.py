"""Holding a run against a baseline: its time and its losses, for the same work."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from traceoverlap.comparison.allowed import Allowed
from traceoverlap.comparison.baseline import MAKE_ONE, Baseline, Stored
from traceoverlap.comparison.checks import Check, judged, losses, name_of, percent
from traceoverlap.comparison.footprint import Footprint, footprint_of
from traceoverlap.comparison.gpus import name_gpus, other_gpus
from traceoverlap.comparison.matching import NEAR_AMOUNT, SAME_AMOUNT, Match, agree, amount_of_work, match_steps
from traceoverlap.comparison.scope import like_scopes
from traceoverlap.comparison.sides import name_the_unit, work_has_moved
from traceoverlap.comparison.work import differences
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import counted, format_time
from traceoverlap.measure.run import Run
from traceoverlap.result.types import PROFILER, Result
from traceoverlap.whole_run.diagnosis import Diagnosis

_FIRST_RELEASE = "The baseline is from a release that chose its steps in another way"


class _Pair(NamedTuple):
    """A window of the baseline, and the same window of the run."""

    stored: Stored
    result: Result
    footprint: Footprint


class _Held(NamedTuple):
    """The times of the same work in both."""

    pair: _Pair
    match: Match | None  # None if that work is the whole of the baseline's window
    was_ns: float
    is_ns: float
    check: Check


class Regression(NamedTuple):
    checks: list[Check]
    warnings: list[str]


def _time_check(subject: str, was_ns: float, is_ns: float, tolerance: float, remark: str | None = None) -> Check:
    reason = (
        f"{subject} takes {format_time(is_ns)} and the baseline {format_time(was_ns)} ({is_ns / was_ns - 1:+z.1%}); "
        f"the tolerance is {percent(tolerance)}. {remark or ''}"
    )
    return judged("baseline", round(is_ns) <= round(was_ns * (1 + tolerance)), reason.strip())


def _hold_window(pair: _Pair, tolerance: float) -> _Held | None:
    """None if the run may be shorter only because it did less."""
    was_ns, is_ns, subject = pair.stored.footprint.wall_ns, pair.result.wall_ns, name_of(pair.result).capitalize()
    amount = amount_of_work(pair.stored.footprint, pair.footprint)
    if amount and agree(amount, 1, SAME_AMOUNT):
        return _Held(pair, None, was_ns, is_ns, _time_check(subject, was_ns, is_ns, tolerance))
    if amount and agree(amount, 1, NEAR_AMOUNT):
        remark = f"It does {amount:.0%} as much work."
        if amount < 1:
            subject, is_ns = f"For as much work, {name_of(pair.result)}", round(is_ns / amount)
        return _Held(pair, None, was_ns, is_ns, _time_check(subject, was_ns, is_ns, tolerance, remark))
    if is_ns <= was_ns * (1 + tolerance):
        return None
    work = f"{amount:.0%} as much work" if amount else "other work"
    reason = f"{subject} takes {format_time(is_ns)} and the baseline {format_time(was_ns)}, for {work}."
    if not pair.result.window.steady:
        reason += " To hold only the time of a step, add --steady."
    return _Held(pair, None, was_ns, is_ns, Check("baseline", "failed", reason))


def _bounds_of_a_step(run: Run, footprint: Footprint) -> tuple[float, float]:
    """The time of an ordinary step, and the mean with everything that comes between the steps."""
    steps_ns = sum(part.spans.intersect(run.spans).length for part in run.tree.parts if part.loop == run.loop)
    least_ns = min(steps_ns / footprint.steps, float(np.median(np.diff(run.step_edges))))
    return least_ns, max(footprint.wall_ns / footprint.steps, footprint.step_with_pauses_ns)


def _hold_last_steps(pair: _Pair, match: Match, run: Run, tolerance: float) -> _Held | None:
    """The first release often took more steps for warm-up. If the baseline has over half as many steps as the run, as
    many of the run's last ones hold any pause that recurs. None unless they pass."""
    count, edges = round(match.before), run.step_edges
    if not count < len(edges) - 1 < 2 * count:
        return None
    was_ns, is_ns = pair.stored.footprint.wall_ns / match.before, int(edges[-1] - edges[-1 - count]) / count
    remark = f"That is over the last {counted(count, 'step')} of this run; the baseline has no more."
    check = _time_check("A step", was_ns, is_ns, tolerance, remark)
    return _Held(pair, match, was_ns, is_ns, check) if check.status == "passed" else None


def _hold_old_step(pair: _Pair, match: Match, run: Run, tolerance: float) -> _Held | None:
    """The first release did not store whether it counted slow steps, output and pauses. None if that decides."""
    was_ns, is_ns = pair.stored.footprint.wall_ns / match.before, pair.result.wall_ns / match.after
    least_ns, most_ns = _bounds_of_a_step(run, pair.footprint)
    if round(least_ns) <= round(was_ns * (1 + tolerance)) < round(most_ns):
        return _hold_last_steps(pair, match, run, tolerance)
    return _Held(pair, match, was_ns, is_ns, _time_check("A step", was_ns, is_ns, tolerance))


def _hold_step(pair: _Pair, run: Run, tolerance: float) -> _Held | None:
    """None if the steps cannot be matched."""
    old, new = pair.stored.footprint, pair.footprint
    if (match := match_steps(old, new)) is None:
        return None
    if old.kernels is None:
        return _hold_old_step(pair, match, run, tolerance)
    scopes = like_scopes(old, new, match)
    was_ns, is_ns = max(scopes[0].unit_ns(old, match.before), 1), scopes[1].unit_ns(new, match.after)
    remarks = [name_the_unit(old, new, match, ("the baseline", "this run"))]
    if first_steps := scopes[0].first_steps or scopes[1].first_steps:
        longer = "the baseline" if scopes[0].first_steps else "this run"
        remarks.append(f"That is over the first {counted(first_steps, 'step')} of {longer}; the other has no more.")
    check = _time_check("A step", was_ns, is_ns, tolerance, " ".join(filter(None, remarks)))
    return _Held(pair, match, was_ns, is_ns, check)


def _hold_losses(pair: _Pair, was_ns: float, is_ns: float, tolerance: float, allowed: Allowed, subject: str) -> Check:
    """Only the sum is held, because removing one cause can raise the share of another. The times are those of the same
    work."""
    old, new = pair.stored.footprint, pair.footprint
    stored = {
        cause: (loss.lost_ns - allowed.lost_ns(loss.by_line)) / old.wall_ns * was_ns
        for cause, loss in pair.stored.losses.items()
        if cause != PROFILER
    }
    found = {loss.finding.cause: (loss, loss.lost_ns / new.wall_ns * is_ns) for loss in losses(pair.result, allowed)}
    lost_ns, stored_ns = sum(time_ns for _, time_ns in found.values()), sum(stored.values())
    reason = (
        f"{subject} loses {format_time(lost_ns)} ({lost_ns / is_ns:.1%}) and the baseline {format_time(stored_ns)} "
        f"({stored_ns / was_ns:.1%})."
    )
    if round(lost_ns) <= round(stored_ns + tolerance * was_ns):
        return Check("baseline", "passed", reason)
    was_waiting_ns, is_waiting_ns = was_ns * old.share_without_kernels, is_ns * new.share_without_kernels
    if old.kernels is None and is_waiting_ns <= was_waiting_ns + tolerance * was_ns:
        more = "The time without a kernel has not grown, so this release only explains more of it than the baseline's."
        return Check("baseline", "passed", f"{reason} {more}")
    if found:
        cause = max(found, key=lambda cause: found[cause][1] - stored.get(cause, 0))
        loss = found[cause][0]
        reason += f" {cause} {'grew most' if cause in stored else 'is new'}{loss.place}: {loss.finding.advice}"
    return Check("baseline", "failed", reason)


def _refusal(pair: _Pair) -> TraceOverlapError:
    old, new = pair.stored.footprint, pair.footprint
    if old.kernels is None and (old.steps or new.steps):
        return TraceOverlapError(f"{_FIRST_RELEASE}, and this run's cannot be matched with them. {MAKE_ONE}")
    amount = amount_of_work(old, new)
    said = f"does {amount:.0%} as much work as the baseline" if amount else "does other work than the baseline"
    if pair.result.window.nvtx and not pair.result.window.steady:
        advice = "Record it with the baseline's input, or make the baseline again with --steady, which holds one step."
    else:
        advice = f"Record it with the baseline's input or, if the program has changed, renew the baseline. {MAKE_ONE}"
    return TraceOverlapError(f"This run {said}, and no steps of the two match, so their times say nothing. {advice}")


def _hold_times(whole: _Pair, steady: _Pair, run: Run, tolerance: float) -> list[_Held]:
    """Set-up can hide a slower step, so a whole window is held together with its steady part, which comes last."""
    old, new = steady.stored.footprint, steady.footprint
    has_steps, asked_for_steps = bool(old.steps or new.steps), whole.stored.footprint.steady or whole.footprint.steady
    part = _hold_step(steady, run, tolerance)
    same_amount = agree(amount_of_work(old, new) or 0, 1, SAME_AMOUNT)
    if part is None and (same_amount or (asked_for_steps and not has_steps)):
        part = _hold_window(steady, tolerance)
    moved = part and part.match and work_has_moved((whole.stored.footprint, whole.footprint), (old, new), part.match)
    if asked_for_steps:
        held = [part]
    elif (steady is whole and same_amount) or moved:
        held = [_hold_window(whole, tolerance)]
    else:
        held = [_hold_window(whole, tolerance), part]
    if not any(held):
        raise _refusal(steady)
    return [one for one in held if one]


def _warnings(held: _Held, steady: _Pair, tolerance: float) -> Iterator[str]:
    old, new = held.pair.stored.footprint, held.pair.footprint
    if any(different := differences(old, new, held.match)):
        yield (
            f"The baseline and this run did different work{' in a step' if held.match else ''}: "
            f"{different}. Unless the program changed so, record both with the same input."
        )
    stored = held.pair.stored.losses.get(PROFILER)
    was_ns = held.was_ns * (1 - (stored.lost_ns if stored else 0) / old.wall_ns)
    is_ns = held.is_ns * (1 - held.pair.result.profiler_ns / new.wall_ns)
    if held.check.status == "failed" and old.kernels is not None and is_ns <= was_ns * (1 + tolerance):
        yield (
            f"The difference may be the profiler's: without its cost, the times would be about {format_time(is_ns)} "
            f"and {format_time(was_ns)}. Record both with the same options, or let 'traceoverlap try' time them."
        )
    if held.pair is not steady:
        yield "The steady parts of the two cannot be matched, so only the whole runs were held."
    if new.left_out_ns > old.left_out_ns + tolerance * new.wall_ns:
        yield f"Pauses of {format_time(new.left_out_ns)} in all come too seldom to belong to this run's steady part."


def hold_against(diagnosis: Diagnosis, baseline: Baseline, tolerance: float, allowed: Allowed) -> Regression:
    """Raises TraceOverlapError if no times of the same work can be found."""
    whole = steady = _Pair(baseline.window, diagnosis.result, footprint_of(diagnosis.result))
    if baseline.steady_part or diagnosis.steady:
        leading = diagnosis.leading.result
        steady = _Pair(baseline.steady_part or baseline.window, leading, footprint_of(leading))
    old, new = whole.stored.footprint, whole.footprint
    if other_gpus(old.gpus, new.gpus):
        reason = f"The baseline ran on {name_gpus(old.gpus)} and this on {name_gpus(new.gpus)}"
        skipped = Check("baseline", "skipped", f"{reason}, so only the lost share is held, not the times.")
        wall_ns, subject = steady.result.wall_ns, name_of(steady.result).capitalize()
        return Regression([skipped, _hold_losses(steady, wall_ns, wall_ns, tolerance, allowed, subject)], [])
    times = _hold_times(whole, steady, diagnosis.leading.run, tolerance)
    last = times[-1]
    subject = "A step" if last.match else name_of(last.pair.result).capitalize()
    lost = _hold_losses(last.pair, last.was_ns, last.is_ns, tolerance, allowed, subject)
    return Regression([*(one.check for one in times), lost], list(_warnings(last, steady, tolerance)))
