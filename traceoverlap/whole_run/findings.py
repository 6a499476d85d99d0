"""Writing up a cause: its evidence, where it arises, and the advice."""

import numpy as np

from traceoverlap.advice import advise
from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Rows, column
from traceoverlap.diagnose.cause import Cause, Suspects
from traceoverlap.diagnose.certainty import assumptions, forecast
from traceoverlap.measure.describe import call_counts, instance
from traceoverlap.measure.lines.by_line import split_by_line
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Evidence, Finding, Share
from traceoverlap.structure.ranges import range_places

_MOST_SHARES = 10
_FRAMES = 6
_DRIVER_FRAMES = ("cu", "libcu", "0x", "__cuda", "[")


def public_fix(fix: Fix) -> Fix:
    """The parts of reorder go by its one name."""
    return Fix("reorder") if fix.name == "reorder" else fix


def _evidence(study: Study, suspects: Suspects, weight: Array) -> Evidence:
    worst = None
    if len(weight):
        row = int(weight.argmax())
        blocker = None if suspects.blocker is None else int(suspects.blocker[row])
        worst = instance(study, int(suspects.actions[row]), int(weight[row]), blocker)
    return Evidence(suspects.text, call_counts(study, suspects.actions), len(weight), int(weight.sum()), worst)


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


def write_finding(study: Study, cause: Cause, fix: Fix, lost_ns: int, predicted_ns: int) -> Finding:
    suspects = cause.suspects(study, fix)
    weight = np.maximum(suspects.end - suspects.start, 0)
    advice = advise(study, cause, fix, suspects)
    reach, trust = forecast(study, [public_fix(fix)], predicted_ns)
    return Finding(
        cause=cause.id,
        family=cause.family,
        title=cause.title,
        lost_ns=lost_ns,
        fix=str(public_fix(fix)),
        predicted_ns=predicted_ns,
        predicted_range_ns=reach,
        advice=advice.text,
        snippet=advice.snippet,
        assumptions=assumptions(study, [fix]),
        evidence=(_evidence(study, suspects, weight),),
        by_range=_by_range(study, suspects.actions, weight, lost_ns),
        confidence=trust.level,
        by_stack=_by_stack(study, suspects.actions, weight, lost_ns),
        by_line=split_by_line(study, suspects.actions, weight, lost_ns),
    )
