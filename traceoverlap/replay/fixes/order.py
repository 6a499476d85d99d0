"""The three parts of reorder: chains depth first, a copy issued once it is ready, and urgent copies first."""

from dataclasses import replace

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.neighbours import count_earlier, pick, previous, runs
from traceoverlap.core.trace import Array, Rows
from traceoverlap.graph.dataflow import STAGES, is_bulk, per_chain, stage_of
from traceoverlap.graph.program import DOWN, MARK, NOTHING, OP, RIGID, SM, UP, Program
from traceoverlap.replay.scenario import Scenario

_ALONE = 4  # a single stream needs this many of each stage to count as several chains, not one with several inputs


def _stretches(program: Program, stage: Array) -> Rows:
    """Per operation, the first of its stretch: a thread's operations whose stages never go back, with no event or wait
    between them."""
    ops = program.enqueues == OP
    before = previous(program.thread, ops)
    barrier = (program.enqueues == MARK) | ((program.enqueues == NOTHING) & program.blocks) | program.has(RIGID)
    opens = (stage < pick(stage, before)) | (previous(program.thread, barrier) > before)
    return runs(np.where(ops & ~program.has(RIGID), program.thread, -1), opens)


def _depth_first_rows(program: Program) -> Rows | None:
    """A new order for each stretch of a thread that issues all uploads, then all kernels, then all downloads."""
    stage, bulk = stage_of(program.lane), is_bulk(program)
    stretch = _stretches(program, stage)
    uploads, downloads = (per_chain(stretch, bulk & (program.lane == lane)) for lane in (UP, DOWN))
    rows = np.flatnonzero((uploads >= 2) | (downloads >= 2))
    if not len(rows):
        return None

    # A part is what one stretch issues to one stream. It holds as many chains as divide each of its stages evenly.
    stretch, stage = stretch[rows], stage[rows]
    part, first = number_groups(stretch, program.stream[rows])
    counts = np.bincount(part * STAGES + stage, minlength=STAGES * len(first)).reshape(-1, STAGES)
    chains = np.gcd.reduce(counts, axis=1)
    is_the_only_part = np.bincount(stretch[first])[stretch[first]] == 1
    chains[is_the_only_part & (chains < _ALONE)] = 1
    chain = count_earlier(part * STAGES + stage) // (counts[part, stage] // chains[part])

    has_several_stages = np.count_nonzero(counts, axis=1) >= 2
    movable = np.bincount(stretch[first], ~has_several_stages)[stretch] == 0
    rows, stretch, chain, first = rows[movable], stretch[movable], chain[movable], first[part[movable]]
    order = np.arange(program.size)
    order[rows[np.argsort(stretch, kind="stable")]] = rows[np.lexsort((first, chain, stretch))]
    return order if (order[1:] < order[:-1]).any() else None


def depth_first(scenario: Scenario) -> Scenario:
    program = scenario.program
    order = _depth_first_rows(program)
    if order is None:
        return scenario
    # Whatever handed work to a stretch still does so at its start.
    return scenario.with_program(program.take(order).replace(follows=program.follows))


def issue_when_ready(scenario: Scenario) -> Scenario:
    """A copy that enters the queue only once it is ready holds up no other, as if each stream had its own queue."""
    streams = scenario.streams
    if (streams.queue < 0).all():
        return scenario
    return replace(scenario, streams=streams.replace(queue=np.full(streams.size, -1)))


def urgent_first(scenario: Scenario) -> Scenario:
    """Changes nothing unless some direction has copies of very different lengths in different streams."""
    program = scenario.program
    for lane in range(SM):
        rows = np.flatnonzero(program.lane == lane)
        if len(rows):
            longest = rows[program.work[rows].argmax()]
            much_shorter = 2 * program.work[rows] <= program.work[longest]
            if (much_shorter & (program.stream[rows] != program.stream[longest])).any():
                return replace(scenario, urgent_first=True)
    return scenario
