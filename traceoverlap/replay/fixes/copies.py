"""Fixes to the copies themselves: pin, async and batch-copies."""

import numpy as np

from traceoverlap.core.neighbours import pick, previous, runs
from traceoverlap.core.schema import StreamKind
from traceoverlap.core.trace import Array, Mask, Rows, Times
from traceoverlap.graph.dataflow import is_copy, is_kernel
from traceoverlap.graph.infer.thresholds import INLINE_BYTES
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    DOWN,
    LOADING,
    NO_HOLD,
    NO_WAIT,
    NOTHING,
    OP,
    PAGEABLE,
    RIGID,
    STAGED,
    UNTIL_END,
    UP,
    Program,
)
from traceoverlap.replay.contention import without_waits
from traceoverlap.replay.fixes.edits import drop, must_hold, partner_stream
from traceoverlap.replay.scenario import Scenario

SMALL_COPY_BYTES = 2 << 20  # above this, a copy's own overhead is lost in its transfer


def _pinned_ns(scenario: Scenario, rows: Rows, size: Array) -> Times:
    program = scenario.program
    return scenario.hardware.pinned_ns(scenario.streams.device[program.stream[rows]], program.lane[rows], size)


def _in_the_command_queue(program: Program) -> Mask:
    """The small uploads, which travel the same way whether their memory is pinned or not."""
    small: Mask = (program.lane == UP) & (program.bytes <= INLINE_BYTES)
    return small


def staged_copies(program: Program) -> Mask:
    """The pageable copies that pinning changes."""
    pageable = program.has(PAGEABLE | STAGED) & (program.lane <= DOWN)
    return np.asarray(pageable & ~program.has(RIGID) & ~_in_the_command_queue(program))


def pin(scenario: Scenario) -> Scenario:
    program, call_costs = scenario.program, scenario.call_costs
    rows = np.flatnonzero(staged_copies(program))
    if not len(rows):
        return scenario
    holds = (program.has(BLOCKING_COPY) | must_hold(scenario))[rows]
    if scenario.contention:
        program = without_waits(program, scenario.contention.staging)
    program = program.replace(gap=program.gap - program.copy_gap, copy_gap=np.zeros(program.size, np.int64))
    return scenario.with_program(
        program.edit(
            rows,
            flags=program.flags[rows] & ~(PAGEABLE | STAGED),
            work=np.minimum(program.work[rows], _pinned_ns(scenario, rows, program.bytes[rows])),
            cost=np.minimum(program.cost[rows], call_costs.copy_ns),
            tail=np.where(holds, np.minimum(program.tail[rows], call_costs.wake_ns), 0),
            wait=NO_WAIT,
            hold=np.where(holds, UNTIL_END, NO_HOLD),
        )
    )


def blocking_copies(program: Program) -> Mask:
    """The synchronous copies over the link, or between two host buffers."""
    return np.asarray(program.has(BLOCKING_COPY) & (program.enqueues == OP) & ~program.has(RIGID))


def make_async(scenario: Scenario) -> Scenario:
    program, streams = scenario.program, scenario.streams
    rows = np.flatnonzero(blocking_copies(program))
    if not len(rows):
        return scenario
    flags = program.flags[rows]
    needs_no_staging = ~program.has(PAGEABLE) | _in_the_command_queue(program)
    freed = rows[(needs_no_staging & ~must_hold(scenario))[rows]]
    legacy = rows[streams.kind[program.stream[rows]] == StreamKind.LEGACY]
    program = program.edit(legacy, stream=partner_stream(program, streams, legacy, is_kernel(program)))
    program = program.edit(rows, flags=flags & ~BLOCKING_COPY)
    cost = np.minimum(program.cost[freed], scenario.call_costs.copy_ns)
    return scenario.with_program(program.edit(freed, wait=NO_WAIT, hold=NO_HOLD, tail=0, cost=cost))


def copy_runs(program: Program) -> Rows:
    """Per action, the first of the run of small copies that it could merge with: one thread, stream and direction,
    with nothing else issued to the stream and no wait or launch between. -1 outside such runs."""
    small = is_copy(program) & (program.bytes < SMALL_COPY_BYTES) & ~program.has(LOADING)
    before = previous(program.stream, program.enqueues != NOTHING)
    waited = previous(program.thread, ((program.enqueues == NOTHING) & program.blocks) | is_kernel(program))
    joins = small & pick(small, before, False) & (waited < before)
    rows = np.flatnonzero(joins)
    for must_match in (program.kind, program.thread, program.has(PAGEABLE)):
        joins[rows] &= must_match[rows] == must_match[before[rows]]
    in_run = joins.copy()
    in_run[before[joins]] = True
    return runs(np.where(in_run, program.stream, -1), ~joins)


def batch_copies(scenario: Scenario) -> Scenario:
    """The last copy of each run carries all of its bytes, since only then is all of its data at hand."""
    program = scenario.program
    run = copy_runs(program)
    rows = np.flatnonzero(run >= 0)
    if not len(rows):
        return scenario
    firsts, group = np.unique(run[rows], return_inverse=True)
    keeper = np.zeros(len(firsts), np.int64)
    keeper[group] = rows
    size, counts = np.bincount(group, program.bytes[rows]).astype(np.int64), np.bincount(group)
    as_recorded = np.bincount(group, program.work[rows])
    work = np.minimum(_pinned_ns(scenario, keeper, size), as_recorded)
    # Staging goes on at the same rate, so pageable copies keep the host time beyond the price of a call.
    pageable = program.has(PAGEABLE)[keeper]
    spent = np.bincount(group, program.cost[rows] + program.tail[rows]) - counts * scenario.call_costs.copy_ns
    cost = np.where(pageable, np.maximum(spent, 0) + scenario.call_costs.copy_ns, program.cost[keeper])
    work = np.where(pageable, np.maximum(work, as_recorded - (counts - 1) * program.work[keeper] // 2), work)

    stand_in = np.arange(program.size + 1, dtype=np.int32)
    stand_in[rows], stand_in[-1] = keeper[group], -1
    later = rows[rows != run[rows]]
    program = program.edit(later, gap=np.maximum(program.gap[later] - scenario.call_costs.dispatch_ns, 0))
    needs = np.full(len(keeper), -1)
    np.maximum.at(needs, group, program.needs[rows])
    program = program.edit(keeper, bytes=size, work=work, cost=cost, needs=needs)
    program = drop(program, rows[stand_in[rows] != rows])
    for name in ("needs", "awaits"):
        holders = np.flatnonzero(getattr(program, name) >= 0)
        target = stand_in[getattr(program, name)[holders]]
        program = program.edit(holders, **{name: np.where(target < holders, target, -1)})
    return scenario.with_program(program)
