"""Taking the profiler out of a run: by the step time that the user measured, or else by what the trace suggests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.units import format_range, format_time
from traceoverlap.graph.program import OP
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.profiler_cost import Removal
from traceoverlap.result.types import Unprofiled

_LIKELY, _STRONGEST = Removal(1.0), Removal(2.5)
_NEGLIGIBLE = 0.03  # of the busiest engine's time, which no fix gets below
_MAY_SET_THE_PACE = 0.15  # of the same; the host's calls then take about half as long as that engine
_NOTICEABLE = 0.02  # of the run
_SAME_TIME = 0.03  # two runs of one program differ by about this much
_CLOSE = 0.005  # of the measured time
_FASTER_RUN = 0.1  # runs that the GPU bounds differ by less than this
_SLOWER_RUN = 0.3  # and those that the host bounds by less than this
_SHORT_STEPS = 0.25  # of the steps; a user who timed a part of the run has timed at least so many
_MOST_CALLS = 0.5  # a loop with fewer of them is not the one that the user timed
_HALVINGS = 10
# Ten programs lost 5 to 18 us a launch, and 9 in the median.
_ESTIMATED = (Removal(0.5), Removal(1.6, 1 - _SAME_TIME))


def _added_ns(study: Study) -> float:
    """In the thread that the profiler slows most."""
    return float(np.bincount(study.seen.program.thread, study.added.in_call + study.added.before_call).max())


def _busiest_engine_ns(study: Study) -> float:
    program = study.seen.program
    ops = program.enqueues == OP
    return float(np.bincount(study.seen.engine[ops], program.work[ops]).max())


def _estimated(run: Run) -> Run:
    """The cost stays in if it matters neither now, nor once fixes have brought the run down to its busiest engine."""
    part = run.steady or run
    share_of_the_least = part.total(_added_ns) / max(part.total(_busiest_engine_ns), 1)
    if share_of_the_least < _NEGLIGIBLE:
        return run
    own = run.without_profiler(_LIKELY)
    matters_now = (own.steady or own).own_wall_ns < (1 - _NOTICEABLE) * part.wall_ns
    return own if matters_now or share_of_the_least > _MAY_SET_THE_PACE else run


class _Target(NamedTuple):
    """The run's length without the profiler, if the user's time is that of some steps."""

    length_ns: float
    timed_ns: float  # how much of the recorded run those steps are


def _calls_in(spans: Intervals, study: Study) -> int:
    return int(spans.holds(study.seen.timing.enter + study.trace.start_ns).sum())


def _other_steps(run: Run) -> Iterator[tuple[Intervals, float]]:
    """The counted steps without the pauses in them, then those of each loop: when they run, and how many they are."""
    for part in run.tree.parts:
        if part.kind == "steps" and part.loop == run.loop and run.step_count:
            yield part.spans, run.step_count
    for loop in run.tree.loops:
        inside = run.spans.within(loop.begin, loop.end) / np.maximum(loop.end - loop.begin, 1)
        yield union(loop.begin, loop.end), float(inside.sum())


def _targets(run: Run, step_ns: int) -> Iterator[_Target]:
    """First for the report's step, with all that recurs. But a log may leave out checkpoints and validation, or time a
    loop around the counted one or inside it. The profiler then costs the rest as much for each call."""
    yield _Target(step_ns * (run.step_count or 1), run.wall_ns)
    calls = run.total(lambda study: study.seen.program.size)
    for spans, count in _other_steps(run):
        share, timed_ns = run.total(partial(_calls_in, spans)) / calls, spans.intersect(run.spans).length
        if share >= _MOST_CALLS:
            yield _Target(run.wall_ns - (timed_ns - step_ns * count) / share, timed_ns)


def _refusal(run: Run, step_ns: int, shortest_ns: int) -> TraceOverlapError:
    count = run.step_count or 1
    what = "A step" if run.step_count else "The window, in which no steps were counted,"
    return TraceOverlapError(
        f"The trace cannot be fitted to a step time of {format_time(step_ns)}. {what} took "
        f"{format_time(run.wall_ns / count)} under the profiler, so without it about "
        f"{format_range((round(shortest_ns / count), round(run.wall_ns / count)))}. Give --step-time the mean time of "
        "that step, measured with the same input on the same machine, after warm-up and with a wait for the GPU "
        "at the end. Or leave it out."
    )


def _least(enough: Callable[[float], bool], low: float, high: float) -> float:
    """The least value between the two that is enough. The higher one is."""
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _strength(run: Run, target_ns: float, shortest_ns: int) -> float:
    """Where the GPU bounds the run, many strengths fit. Of those, this is the nearest to the likely cost."""

    def length(strength: float) -> int:
        return run.without_profiler(Removal(strength)).own_wall_ns

    likely_ns, long_ns = length(_LIKELY.strength), max(target_ns, shortest_ns) * (1 + _CLOSE)
    if likely_ns > long_ns:
        return _least(lambda one: length(one) <= long_ns, _LIKELY.strength, _STRONGEST.strength)
    if likely_ns < (short_ns := target_ns * (1 - _CLOSE)):
        return _least(lambda one: length(one) <= short_ns, 0, _LIKELY.strength)
    return _LIKELY.strength


def _fitted(run: Run, target_ns: float, shortest_ns: int) -> Removal:
    """What the strength leaves is put down to the difference between two runs, and evened out over all times."""
    removal = Removal(_strength(run, target_ns, shortest_ns))
    for _ in range(4):  # latencies keep their length, so each round falls a little short
        removal = removal._replace(pace=removal.pace * target_ns / run.without_profiler(removal).own_wall_ns)
    return removal


def _fits_some_steps(run: Run, step_ns: int) -> bool:
    """Whether the steps differ so much that a part of them can have taken this long in the mean."""
    lengths = run.spans.within(run.step_edges[:-1], run.step_edges[1:])
    return bool(np.quantile(lengths, _SHORT_STEPS) <= step_ns <= lengths.mean())


def _with_warning(run: Run, warning: str) -> Run:
    return replace(run, divided=replace(run.divided, warnings=(*run.divided.warnings, warning)))


def _estimated_instead(run: Run, warning: str) -> Run:
    return _estimated(_with_warning(replace(run, overrides=replace(run.overrides, step_ns=None)), warning))


def _measured(run: Run, step_ns: int) -> Run:
    part, given = run.steady or run, f"The step time that you gave, {format_time(step_ns)},"
    shortest_ns = part.without_profiler(_STRONGEST).own_wall_ns

    def can_be_fitted(target: _Target) -> bool:
        least_ns = shortest_ns - _FASTER_RUN * min(target.timed_ns, shortest_ns)
        return least_ns <= target.length_ns <= part.wall_ns + _SLOWER_RUN * target.timed_ns

    target = next(filter(can_be_fitted, _targets(part, step_ns)), None)
    if target is None and _fits_some_steps(part, step_ns):
        warning = (
            f"{given} fits only some of the steps, which vary around a mean of "
            f"{format_time(part.per_step(part.wall_ns))}. The profiler's cost is estimated from the trace instead. "
            "To settle it, time all the steps."
        )
        return _estimated_instead(run, warning)
    if target is None:
        raise _refusal(part, step_ns, shortest_ns)
    longer = (target.length_ns - part.wall_ns) / target.timed_ns
    if longer > _SAME_TIME:
        warning = (
            f"{given} is {longer:.0%} longer than in the trace. The two runs differ in more than the profiler, so its "
            "cost is estimated from the trace instead."
        )
        return _estimated_instead(run, warning)
    if longer >= 0:
        return run
    removal = _fitted(part, target.length_ns, shortest_ns)
    if removal.pace < 1 - _SAME_TIME:
        warning = f"{given} is shorter than the profiler explains. So all times are {1 - removal.pace:.0%} shorter too."
        run = _with_warning(run, warning)
    return run.without_profiler(removal)


def take_profiler_out(run: Run) -> Run:
    """The run whose replays are those of the program alone."""
    step_ns = run.overrides.step_ns
    own = _estimated(run) if step_ns is None else _measured(run, step_ns)
    if any(part.length(()) > part.replay_ns for part in (own, own.steady) if part):
        return own.as_profiled()  # earlier calls can by chance give a worse schedule
    return own


def _other_costs(run: Run) -> list[Run]:
    """The run with the least and the most that the profiler may have cost."""
    if run.overrides.step_ns or not run.removal.strength:
        return [run]
    return [run.without_profiler(removal) for removal in _ESTIMATED]


def _source(run: Run) -> str:
    if run.overrides.step_ns:
        return "step-time"
    return "calibration" if run.main.trace.profiler.calibration else "estimate"


def unprofiled(run: Run, fixes: Sequence[Fix]) -> Unprofiled:
    """`fixes` are those whose gain is in question."""
    runs = [run, *_other_costs(run)]
    lengths = [one.own_wall_ns for one in runs]
    if len(set(lengths)) > 1:  # a loader that was just fast enough for the traced steps may not be for faster ones
        lengths += [min(other.length() + run.wall_ns - run.replay_ns, run.wall_ns) for other in run.readings.values()]
    speedups = [max(one.length(()), 1) / max(one.length(fixes), 1) for one in runs]
    return Unprofiled(
        step_ns=run.per_step(run.own_wall_ns),
        range_ns=(run.per_step(min(lengths)), run.per_step(max(lengths))),
        measured=run.overrides.step_ns is not None,
        source=_source(run),
        speedup_range=(min(speedups), max(speedups)),
    )
