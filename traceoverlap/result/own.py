"""A result on the program's own clock, which is what reports for people give."""

from dataclasses import replace
from typing import TypeVar

from traceoverlap.result.totals import busiest
from traceoverlap.result.types import PROFILER, Figures, Prediction

_Figures = TypeVar("_Figures", bound=Figures)


def without_profiler(result: _Figures) -> _Figures:
    """The same result as if nothing had been added to the run. Its books still balance."""
    added_ns = result.profiler_ns
    if not added_ns:
        return result
    idle_ns = {row.device: row.idle_ns for row in result.idle if row.cause == PROFILER}
    gpu = busiest(result.devices)
    idle_left = 1 - idle_ns.get(gpu.id, 0) / max(gpu.idle_ns, 1)
    return replace(
        result,
        wall_ns=result.wall_ns - added_ns,
        replay_ns=result.replay_ns - added_ns,
        step_ns=result.step_ns and result.per_step(result.wall_ns - added_ns),
        findings=result.own_findings,
        idle=tuple(row for row in result.idle if row.cause != PROFILER),
        lines=tuple(replace(one, idle_ns=round(one.idle_ns * idle_left)) for one in result.lines),
        devices=tuple(replace(one, idle_ns=one.idle_ns - idle_ns.get(one.id, 0)) for one in result.devices),
    )


def prediction_without_profiler(answer: Prediction) -> Prediction:
    own = answer.unprofiled
    if own is None:
        return answer
    return replace(
        answer,
        wall_ns=answer.wall_ns - answer.replay_ns + own.replay_ns,
        replay_ns=own.replay_ns,
        step_ns=answer.step_ns and own.step_ns,
        predicted_ns=own.predicted_ns,
        predicted_range_ns=own.predicted_range_ns,
        limit=own.limit,
    )
