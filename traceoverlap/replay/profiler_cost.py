"""What a profiler added to each action, and the scenario without that.

Tracing costs time in four places:

- inside each recorded call, where the profiler takes its times and prepares a record;
- in the framework's code before the call. A framework makes many more calls than are recorded, and the profiler
  intercepts those too. A C++ loop has no such code, and so no such cost;
- at each range and operator that is recorded, and at each Python function if stacks are;
- on the GPU, between one kernel and the next.

Each cost is a share of a recorded time, or is counted in launch calls, so it follows the speed of the host. The shares
were fitted to programs that were timed with and without a profiler; docs/profiler-cost.md says which. Where `record`
has calibrated the calls on the same machine, that takes the place of the first share.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Calibration, Trace, column
from traceoverlap.graph.program import OP, SM
from traceoverlap.graph.recording import Recording
from traceoverlap.replay.hardware import Hardware
from traceoverlap.replay.scenario import CallCosts, Scenario

_IN_A_CALL = 0.5  # of its time
_LONGEST_CALL = 2  # launches; what a call takes beyond that is its own work, such as staging or allocating
_BEFORE_A_CALL = 0.3  # of the framework's time
_LONGEST_DISPATCH = 10  # launches; what a pause takes beyond that is the program's own work, or a wait
_PER_RANGE = 0.2  # launches; on an H200 host that is the 1.5 us which benchmarks/profiler_cost.py measured
_WITH_STACKS = 0.12  # more of the framework's time, in a thread whose Python calls are all recorded
_BETWEEN_KERNELS = 0.5  # of the pause between two that follow each other
_MOST_BETWEEN_KERNELS_NS = 1_000  # the timestamps take no longer on a GPU whose pauses are longer
_MOST = 0.85  # of any time; the rest is the program's, whatever the strength


class Removal(NamedTuple):
    """How much to take out."""

    strength: float = 0.0  # 1 takes out the likely cost
    pace: float = 1.0  # what is left is scaled by this, to match a run that was measured


LEFT_IN = Removal()


class Added(NamedTuple):
    """Per action, the likely nanoseconds that the profiler added."""

    in_call: Array
    before_call: Array
    calibration: Calibration | None = None  # what they rest on


def _ranges_before(recording: Recording) -> Array:
    """Per action, how many ranges its thread has opened since its previous action."""
    trace, program = recording.trace, recording.program
    opened, owner = column(trace.ranges, "start_ns") - trace.start_ns, column(trace.ranges, "thread")
    counts = np.zeros(program.size, np.int64)
    for thread in np.intersect1d(owner, program.thread):
        actions = np.flatnonzero(program.thread == thread)
        so_far = np.searchsorted(opened[(owner == thread) & (opened >= 0)], recording.timing.enter[actions], "right")
        counts[actions] = np.diff(so_far, prepend=0).clip(0)
    return counts


def threads_with_stacks(trace: Trace) -> Array:
    """Those whose every Python call was recorded. Sampling has no cost that could be measured."""
    return np.unique(column(trace.samples, "thread")[column(trace.samples, "kind") == SampleKind.FROM_HERE])


def _in_call(cost_ns: Array, launch_ns: int) -> Array:
    return np.asarray(_IN_A_CALL * np.minimum(cost_ns, _LONGEST_CALL * launch_ns))


def _calibrated(recording: Recording, calibration: Calibration) -> Array:
    """Per action. A call that issues no operation leaves one record, as an event's does."""
    program = recording.program
    issuing_ns = np.where(program.lane < SM, calibration.copy_ns, calibration.launch_ns)
    return np.where(program.enqueues == OP, issuing_ns, calibration.mark_ns) * (recording.call >= 0)


def _dispatch(gap_ns: Array, launch_ns: int) -> Array:
    return np.asarray(np.minimum(gap_ns, _LONGEST_DISPATCH * launch_ns))


def added_by_profiler(recording: Recording, scenario: Scenario) -> Added:
    program, launch_ns = scenario.program, scenario.call_costs.launch_ns
    has_stacks = np.isin(program.thread, threads_with_stacks(recording.trace))
    own_gap = np.where(program.due > 0, 0, program.gap - program.copy_gap)
    share = _BEFORE_A_CALL + _WITH_STACKS * has_stacks
    of_ranges = np.minimum(_PER_RANGE * launch_ns * _ranges_before(recording), own_gap / 2)
    of_framework = share * _dispatch(own_gap - of_ranges, launch_ns)
    calibration = recording.trace.profiler.calibration
    if calibration is None:
        return Added(_in_call(program.cost, launch_ns), of_ranges + of_framework)
    # The calibration timed whole calls from outside, so what the recorded call cannot hold was spent around it.
    per_call = _calibrated(recording, calibration)
    in_call = np.minimum(per_call, _MOST * program.cost)
    return Added(in_call, of_ranges + np.maximum(of_framework, np.minimum(per_call - in_call, own_gap)), calibration)


def _less(time_ns: Array, added_ns: Array, removal: Removal) -> Array:
    return np.asarray(np.rint((time_ns - np.minimum(removal.strength * added_ns, _MOST * time_ns)) * removal.pace))


def _call_costs(traced: CallCosts, calibration: Calibration | None, removal: Removal) -> CallCosts:
    calls = np.array([traced.launch_ns, traced.copy_ns, traced.mark_ns])
    added_ns = np.array(calibration) if calibration else _in_call(calls, traced.launch_ns)
    launch_ns, copy_ns, mark_ns = map(int, _less(calls, added_ns, removal))
    dispatch = np.array(traced.dispatch_ns)
    dispatch_ns = int(_less(dispatch, _BEFORE_A_CALL * _dispatch(dispatch, traced.launch_ns), removal))
    return replace(traced, launch_ns=launch_ns, copy_ns=copy_ns, mark_ns=mark_ns, dispatch_ns=dispatch_ns)


def _hardware(traced: Hardware, removal: Removal) -> Hardware:
    handover = traced.handover.copy()
    added_ns = np.minimum(_BETWEEN_KERNELS * handover[:, SM, SM], _MOST_BETWEEN_KERNELS_NS)
    handover[:, SM, SM] = _less(handover[:, SM, SM], added_ns, removal)
    return replace(traced, handover=handover)


def without_profiler(traced: Scenario, added: Added, removal: Removal) -> Scenario:
    program, pace = traced.program, removal.pace
    copy_gap = np.rint(program.copy_gap * pace)
    program = program.replace(
        cost=_less(program.cost, added.in_call, removal),
        gap=_less(program.gap - program.copy_gap, added.before_call, removal) + copy_gap,
        copy_gap=copy_gap,
    )
    if pace != 1:
        program = program.replace(work=np.rint(program.work * pace), due=np.rint(program.due * pace))
    return replace(
        traced,
        program=program,
        hardware=_hardware(traced.hardware, removal),
        call_costs=_call_costs(traced.call_costs, added.calibration, removal),
    )
