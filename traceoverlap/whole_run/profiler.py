"""The finding for what the profiler added."""

from traceoverlap.core.units import counted
from traceoverlap.diagnose.attribution import apportion
from traceoverlap.diagnose.causes.profiler import CAUSE
from traceoverlap.measure.run import Run
from traceoverlap.replay.profiler_cost import threads_with_stacks
from traceoverlap.result.types import Evidence, Finding, Unprofiled

_ADVICE = {
    True: "Nothing in the program needs to change.",
    False: "Nothing in the program needs to change. Time a step without the profiler, and pass that as --step-time.",
}


def profiler_losses(run: Run) -> list[int]:
    """What the profiler added to each stretch and all that it stands for."""
    added = [max(one.weight * (one.study.replay_ns - one.study.replayer.length()), 0) for one in run.stretches]
    return list(apportion(dict(enumerate(added)), run.wall_ns - run.own_wall_ns).values())


def profiler_finding(run: Run, own: Unprofiled) -> Finding:
    trace, lost_ns = run.main.trace, run.wall_ns - run.own_wall_ns
    calls = run.total(lambda study: study.trace.calls.num_rows)
    recorded = [counted(calls, "call")]
    if ranges := run.total(lambda study: study.trace.ranges.num_rows):
        recorded.append(counted(ranges, "range or operator", "ranges and operators"))
    stacks = ", with every Python call" if len(threads_with_stacks(trace)) else ""
    text = f"{', '.join(recorded)}{stacks}: recorded by {trace.profiler.name}."
    low_ns, high_ns = (run.length(()) + (time_ns - own.step_ns) * (run.step_count or 1) for time_ns in own.range_ns)
    return Finding(
        cause=CAUSE.id,
        family=CAUSE.family,
        title=CAUSE.title,
        lost_ns=lost_ns,
        fix="",
        predicted_ns=run.length(()),
        predicted_range_ns=(low_ns, high_ns),
        advice=_ADVICE[own.measured],
        snippet="",
        assumptions=(),
        evidence=(Evidence(text, {}, calls, lost_ns, None),),
        by_range=(),
        by_stack=(),
        confidence="high" if own.measured else "medium",
    )
