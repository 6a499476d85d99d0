"""Writing up a cause: its evidence, where it arises, and the advice."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from traceoverlap.advice import advise
from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Rows, column
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.cause import Cause, Suspects
from traceoverlap.diagnose.certainty import assumptions, forecast
from traceoverlap.measure.describe import call_counts, instance
from traceoverlap.measure.lines.by_line import MOST_LINES, split_by_line
from traceoverlap.measure.run import Run, Stretch
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Evidence, Finding, LineShare, Share
from traceoverlap.structure.ranges import range_places

_MOST_SHARES = 10
_FRAMES = 6
_DRIVER_FRAMES = ("cu", "libcu", "0x", "__cuda", "[")

_Share = TypeVar("_Share", Share, LineShare)


def public_fix(fix: Fix) -> Fix:
    """The parts of reorder go by its one name."""
    return Fix("reorder") if fix.name == "reorder" else fix


def _largest_groups(group: Array, weight: Array, lost_ns: int) -> list[tuple[int, int, int]]:
    """The code, count and lost time of the groups with the most evidence; a negative code is no group."""
    totals, counts = np.bincount(group + 1, weight)[1:], np.bincount(group + 1)[1:]
    codes = [code for code in np.argsort(-totals, kind="stable")[:_MOST_SHARES] if totals[code]]
    return [(int(code), int(counts[code]), int(lost_ns * totals[code] / weight.sum())) for code in codes]


def _by_range(study: Study, actions: Rows, weight: Array, lost_ns: int) -> tuple[Share, ...]:
    trace = study.trace
    code, names = range_places(
        trace, study.seen.timing.enter[actions] + trace.start_ns, study.seen.program.thread[actions]
    )
    return tuple(Share(names[one], count, lost) for one, count, lost in _largest_groups(code, weight, lost_ns))


def _by_stack(study: Study, actions: Rows, weight: Array, lost_ns: int) -> tuple[Share, ...]:
    def name(row: int) -> str:
        frames = study.trace.stacks.column("frames")[row].as_py()
        own = next((depth for depth, frame in enumerate(frames) if not frame.startswith(_DRIVER_FRAMES)), 0)
        return " < ".join(frames[own : own + _FRAMES])

    stack = pick(column(study.trace.calls, "stack"), study.recording.call[actions])
    return tuple(Share(name(row), count, lost) for row, count, lost in _largest_groups(stack, weight, lost_ns))


class _Local(NamedTuple):
    """A cause in one stretch, with the time that it loses in all that the stretch stands for."""

    stretch: Stretch
    suspects: Suspects
    lost_ns: int

    @property
    def weight(self) -> Array:
        """How much each suspect counts."""
        return np.asarray(np.maximum(self.suspects.end - self.suspects.start, 0))


def _merged(
    each: Iterable[tuple[_Local, tuple[_Share, ...]]], key: Callable[[_Share], Hashable], most: int
) -> tuple[_Share, ...]:
    """The shares of several stretches as one list, the largest first."""
    merged: dict[Hashable, _Share] = {}
    for local, shares in each:
        for share in shares:
            known = merged.get(key(share)) or replace(share, count=0, lost_ns=0)
            count = known.count + round(local.stretch.weight * share.count)
            merged[key(share)] = replace(known, count=count, lost_ns=known.lost_ns + share.lost_ns)
    return tuple(sorted(merged.values(), key=lambda share: -share.lost_ns)[:most])


def _evidence(run: Run, found: list[_Local]) -> Evidence:
    """The words and the worst instance are those of the stretch that loses most. The counts are the run's."""
    (study, _, _), suspects, _ = lead = found[0]
    worst = None
    if len(lead.weight):
        row = int(lead.weight.argmax())
        blocker = None if suspects.blocker is None else int(suspects.blocker[row])
        worst = instance(study, int(suspects.actions[row]), int(lead.weight[row]), blocker)
    calls = Counter[str]()
    for stretch, own, _ in found:
        calls.update({name: round(stretch.weight * n) for name, n in call_counts(stretch.study, own.actions).items()})
    count = sum(round(one.stretch.weight * len(one.weight)) for one in found)
    total_ns = sum(round(one.stretch.weight * one.weight.sum()) for one in found)
    text = suspects.text
    if count != len(lead.weight):
        text = f"In {format_time(study.wall_ns)} of the {format_time(run.wall_ns)}: {text}"
    return Evidence(text, dict(calls.most_common()), count, total_ns, worst)


def _suspects(study: Study, cause: Cause, fix: Fix, first: Sequence[Fix]) -> Suspects:
    """Without the calls that are gone once the fixes that come first are made."""
    found = cause.suspects(study, fix)
    if not first or fix in first:
        return found
    kept = study.replayer.apply(first)[0].program.cost[found.actions] > 0
    if kept.all() or not kept.any():
        return found
    text = f"{found.text} Of those, {kept.sum():,} remain after {' and '.join(map(str, first))}."
    blocker = None if found.blocker is None else found.blocker[kept]
    return Suspects(found.actions[kept], found.start[kept], found.end[kept], text, blocker)


def write_finding(run: Run, cause: Cause, fix: Fix, lost: Sequence[int], first: Sequence[Fix] = ()) -> Finding:
    """`lost` has, for each stretch of the run, what the cause loses in all that the stretch stands for."""
    found = [
        _Local(stretch, _suspects(stretch.study, cause, fix, first), lost_ns)
        for stretch, lost_ns in zip(run.stretches, lost, strict=True)
        if lost_ns
    ]
    found.sort(key=lambda one: -one.lost_ns)

    def split(by: Callable[[Study, Rows, Array, int], tuple[_Share, ...]]) -> list[tuple[_Local, tuple[_Share, ...]]]:
        return [(one, by(one.stretch.study, one.suspects.actions, one.weight, one.lost_ns)) for one in found]

    advice = advise(found[0].stretch.study, cause, fix, found[0].suspects)
    predicted_ns = run.length([public_fix(fix)])
    reach, trust = forecast(run, [public_fix(fix)], predicted_ns)
    return Finding(
        cause=cause.id,
        family=cause.family,
        title=cause.title,
        lost_ns=sum(lost),
        fix=str(public_fix(fix)),
        predicted_ns=predicted_ns,
        predicted_range_ns=reach,
        advice=advice.text,
        snippet=advice.snippet,
        assumptions=assumptions(run, [fix]),
        evidence=(_evidence(run, found),),
        by_range=_merged(split(_by_range), lambda share: share.name, _MOST_SHARES),
        confidence=trust.level,
        by_stack=_merged(split(_by_stack), lambda share: share.name, _MOST_SHARES),
        by_line=_merged(split(split_by_line), lambda share: share.line, MOST_LINES),
    )
