"""Splitting each call's recorded length into its own cost, its waiting and its wake-up. Only waiting is replayed."""

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Times
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import (
    COLD,
    DOWN,
    LOADING,
    MARK,
    NO_HOLD,
    NOTHING,
    OP,
    PAGEABLE,
    RIGID,
    SM,
    SYNC,
    UNTIL_START,
    UP,
    Program,
)
from traceoverlap.replay.scenario import CallCosts

_ENOUGH = 6  # fewer calls do not show what is usual: the first call after a pause is several times slower
_MANY = 50
_SAMPLE = 50_000
_IDLE_SYNC_NS = 2_000
_DISPATCH_LIMIT_NS = {False: 5_000, True: 400_000}  # by whether Python makes the calls


def usual(values: Array, otherwise: int, enough: int = _ENOUGH) -> int:
    """The mean of many values, with outliers pulled in, or the median of some. A few can only lower the default."""
    if len(values) < enough:
        return int(min(otherwise, values.min(initial=otherwise)))
    values = values[:: len(values) // _SAMPLE + 1]
    middle = float(np.median(values))
    if len(values) < _MANY:
        return round(middle)
    reach = max(2 * abs(middle), 10_000)
    return round(float(np.clip(values, middle - reach, middle + reach).mean()))


def _call_costs(seen: Observed, gap: Times, interpreted: bool) -> CallCosts:
    program, default = seen.program, CallCosts()
    took, lane = seen.timing.leave - seen.timing.enter, program.lane
    plain = ~program.blocks & ~program.has(PAGEABLE | LOADING | RIGID | COLD) & (took > 0)
    syncs = np.flatnonzero(program.has(SYNC))
    waited = seen.end_of(seen.blockers.host[syncs])
    gaps = gap[program.enqueues == OP][:_SAMPLE]
    return CallCosts(
        launch_ns=usual(took[plain & (lane == SM)], default.launch_ns),
        copy_ns=usual(took[plain & (lane <= DOWN)], default.copy_ns),
        mark_ns=usual(took[plain & (program.enqueues == MARK)], default.mark_ns),
        wake_ns=max(usual((seen.timing.leave[syncs] - waited)[waited > seen.timing.enter[syncs]], default.wake_ns), 0),
        dispatch_ns=int(np.clip(8 * np.median(gaps) if len(gaps) else 0, 3_000, _DISPATCH_LIMIT_NS[interpreted])),
    )


def _split_waits(seen: Observed, call_costs: CallCosts, cost: Times, tail: Times) -> None:
    program, timing = seen.program, seen.timing
    rows = np.flatnonzero((program.enqueues == NOTHING) & (program.blocks | program.has(SYNC)))
    waited = seen.end_of(seen.blockers.host[rows])
    took, after = cost[rows], np.maximum(timing.leave[rows] - waited, 0)
    did_wait, sync = waited > timing.enter[rows], program.has(SYNC)[rows]
    idle_cost = usual(took[sync & ~did_wait], _IDLE_SYNC_NS)
    cost[rows] = np.where(did_wait, np.minimum(took, np.where(sync, idle_cost, after)), took)
    tail[rows] = np.where(did_wait, after, np.minimum(after, np.where(sync, call_costs.wake_ns, took)))


def _split_holds(seen: Observed, call_costs: CallCosts, launch: Times, cost: Times, tail: Times) -> None:
    """Where nothing stood in an operation's way, the time until it started was the call's; else that is estimated."""
    program, timing = seen.program, seen.timing
    rows = np.flatnonzero((program.enqueues == OP) & program.blocks)
    begun = np.maximum(timing.enter[rows], seen.end_of(seen.blockers.host[rows]))
    cost[rows] = np.maximum(timing.leave[rows] - begun, 0)
    held = program.hold[rows] != NO_HOLD
    rows, begun = rows[held], begun[held]
    lane = program.lane[rows]
    lead = np.maximum(timing.start[rows] - begun - launch[lane], 0)
    clear = np.maximum(seen.end_of(seen.blockers.gpu[rows]), seen.end_of(seen.blockers.engine[rows])) <= begun
    staged = program.has(PAGEABLE)[rows] & (lane == UP)
    estimate = np.where(lane >= SM, call_costs.launch_ns, call_costs.copy_ns)
    if (staged & clear).any():
        estimate[staged] = np.median(lead[staged & clear])
    cost[rows] = np.where(clear, lead, np.minimum(lead, estimate))
    released = np.where(program.hold[rows] == UNTIL_START, timing.start[rows], timing.end[rows])
    tail[rows] = np.maximum(timing.leave[rows] - released, 0)


def split_costs(seen: Observed, launch: Times, interpreted: bool) -> tuple[Program, CallCosts]:
    """Fill in cost and tail. `launch` is the latency per lane; `interpreted` says that Python makes the calls."""
    program, timing = seen.program, seen.timing
    call_costs = _call_costs(seen, program.gap, interpreted)
    let_in = np.maximum(timing.enter, pick(timing.leave, program.follows, 0))  # later than its start, behind a lock
    cost, tail = timing.leave - let_in, np.zeros(program.size, np.int64)
    _split_waits(seen, call_costs, cost, tail)
    _split_holds(seen, call_costs, launch, cost, tail)
    return program.replace(cost=cost, tail=tail), call_costs
