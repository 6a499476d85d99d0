"""How well the graph explains the recording.

A replay of the right length proves little, since every call keeps whatever time no wait accounts for as its cost. So
each operation's start is held against the rules, and each call's cost against what such a call takes.
"""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import union
from traceoverlap.core.schema import OpKind
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import ALLOC, FINISH, FREE, LOADING, NO_HOLD, NO_LANE, NOTHING, OP, SYNC
from traceoverlap.replay.scenario import Scenario

_ORDINARY_NS = 100_000  # no latency or plain call takes longer, unless something holds it


class Fit(NamedTuple):
    late_ns: int  # in which an operation could have started, by the rules, and did not
    absorbed_ns: int  # that calls spent, while the GPU worked, for no reason that the graph has


def _late_ns(seen: Observed, scenario: Scenario) -> int:
    program, hardware = seen.program, scenario.hardware
    ops = np.flatnonzero((program.enqueues == OP) & (program.kind != OpKind.MIGRATION))
    ready = np.maximum(seen.ready(ops), seen.end_of(seen.blockers.engine[ops]))
    ready += max(_ORDINARY_NS, 2 * int(hardware.launch.max()), *(2 * one.switch_ns for one in hardware.devices))
    ready = np.maximum(ready, max(device.awake_ns for device in hardware.devices))
    return union(ready, seen.timing.start[ops]).length


def _absorbed_ns(seen: Observed, scenario: Scenario) -> int:
    program, timing = seen.program, seen.timing
    other_call = (program.enqueues == NOTHING) & ~program.has(SYNC)
    slow_by_nature = program.has(ALLOC | FREE | LOADING | FINISH) | (program.kind == OpKind.GRAPH)
    has_work_of_its_own = other_call | slow_by_nature | (program.hold != NO_HOLD)
    rows = np.flatnonzero(~has_work_of_its_own & (np.maximum(program.cost, program.tail) > _ORDINARY_NS))
    if not len(rows):
        return 0
    ops = program.lane != NO_LANE
    busy = union(timing.start[ops], timing.end[ops])
    kept_ns = np.maximum(program.cost[rows], program.tail[rows])
    if scenario.contention:
        kept_ns -= np.rint(program.cost[rows] * scenario.contention.share[rows]).astype(np.int64)
    absorbed = busy.within(timing.leave[rows] - kept_ns, timing.leave[rows])
    return int(np.bincount(program.thread[rows], absorbed).max())


def measure_fit(seen: Observed, scenario: Scenario) -> Fit:
    return Fit(_late_ns(seen, scenario), _absorbed_ns(seen, scenario))
