"""Threads that stage or allocate at once slow each other, because the driver lets one of them in at a time.

A replay keeps such a wait as a part of the call's cost. The fix that removes the staging or the allocation also takes
that part out of the other threads' calls.
"""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Mask, Rows, Times
from traceoverlap.graph.infer.thresholds import INLINE_BYTES, LOCK_WAIT_NS, QUICK_QUANTILE
from traceoverlap.graph.program import ALLOC, FREE, LOADING, NO_HOLD, NOTHING, PAGEABLE, Program, Timing


class Contention(NamedTuple):
    """Per recorded action, the shares of its cost that are a wait for another thread."""

    staging: Array  # behind a pageable copy
    allocating: Array  # of what is left: behind an allocation or a free

    @property
    def share(self) -> Array:
        """Both together."""
        return np.asarray(1 - (1 - self.staging) * (1 - self.allocating))


def _keeps_others_out(staging: Intervals, begin: Times, end: Times) -> bool:
    """Whether more calls were held until a copy had been staged than went through meanwhile."""
    met_ns = staging.within(begin, end)
    went_through = (met_ns > 0) & (met_ns == end - begin)
    was_held = (met_ns > LOCK_WAIT_NS) & ~went_through
    return bool(was_held.sum() > went_through.sum())


def _excess_ns(cost: Times, function: Array) -> Times:
    """How much longer each slow call took than a quick one of its function."""
    excess = np.zeros(len(cost), np.int64)
    for one in np.unique(function[cost > LOCK_WAIT_NS]):
        mine = function == one
        excess[mine] = cost[mine] - np.quantile(cost[mine], QUICK_QUANTILE)
    return np.where(excess > LOCK_WAIT_NS, excess, 0)


def _waits_ns(program: Program, timing: Timing, names: Array, here: Mask) -> tuple[Rows, Times, Times]:
    """The calls of one process that can meet the lock, and how long each was behind staging and behind allocations.
    A thread makes one call at a time, so whatever overlaps a call is another thread's."""
    stages = here & program.has(PAGEABLE) & (program.bytes > INLINE_BYTES)
    allocates = here & program.has(ALLOC | FREE)
    slow_by_nature = program.has(LOADING) | (program.kind == OpKind.GRAPH)
    issues = (program.enqueues != NOTHING) & (program.hold == NO_HOLD) & ~slow_by_nature
    rows = np.flatnonzero(allocates | (here & issues & ~stages))
    begin, end = timing.leave[rows] - program.cost[rows], timing.leave[rows]
    excess = _excess_ns(program.cost[rows], np.where(allocates[rows], names[rows], -1 - program.lane[rows]))

    staging = union(timing.start[stages], timing.leave[stages])
    behind_staging = np.minimum(staging.within(begin, end), excess) * _keeps_others_out(staging, begin, end)
    allocating = union(timing.enter[allocates], timing.leave[allocates]).without(staging)
    behind_allocating = np.minimum(allocating.within(begin, end), excess - behind_staging)
    return rows, behind_staging, np.where(allocates[rows], 0, behind_allocating)


def find_contention(program: Program, timing: Timing, process: Array, names: Array) -> Contention | None:
    """`process` is per thread, and `names` per action. None if no thread waited for another."""
    threads = np.flatnonzero(np.bincount(program.thread))
    processes, thread_counts = np.unique(process[threads], return_counts=True)
    with_several_threads = processes[thread_counts > 1]
    if not len(with_several_threads) or not program.has(PAGEABLE | ALLOC | FREE).any():
        return None
    staging, allocating = np.zeros((2, program.size), np.float32)
    for one in with_several_threads:
        rows, staging_ns, allocating_ns = _waits_ns(program, timing, names, process[program.thread] == one)
        staging[rows] = staging_ns / np.maximum(program.cost[rows], 1)
        allocating[rows] = allocating_ns / np.maximum(program.cost[rows] - staging_ns, 1)
    return Contention(frozen(staging), frozen(allocating)) if staging.any() or allocating.any() else None


def without_waits(program: Program, shares: Array) -> Program:
    """Take some shares, given per recorded action, out of the calls' costs."""
    rows = np.flatnonzero(shares[program.origin] > 0)
    return program.edit(rows, cost=np.rint(program.cost[rows] * (1 - shares[program.origin[rows]])))
