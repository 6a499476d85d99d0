"""The three parts of reorder: chains depth first, a copy issued once it is ready, and urgent copies first."""

from dataclasses import replace

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import is_bulk, per_chain
from traceoverlap.graph.neighbours import count_earlier, pick, previous, runs
from traceoverlap.graph.program import DOWN, MARK, NOTHING, OP, RIGID, SM, UP, Program
from traceoverlap.replay.scenario import Scenario

_ALONE = 4  # a single stream needs this many of each stage to count as several chains, not one with several inputs


def _depth_first_rows(program: Program) -> Array | None:
    """A new order for each stretch of a thread that issues all uploads, then all kernels, then all downloads."""
    ops, lane = program.enqueues == OP, program.lane
    stage = np.select([lane == UP, lane == DOWN], [np.int8(0), np.int8(2)], np.int8(1))
    before = previous(program.thread, ops)
    barrier = (program.enqueues == MARK) | ((program.enqueues == NOTHING) & program.blocks) | program.has(RIGID)
    opens = (stage < pick(stage, before)) | (previous(program.thread, barrier) > before)
    stretch = runs(np.where(ops & ~program.has(RIGID), program.thread, -1), opens)
    bulk = is_bulk(program)
    rows = np.flatnonzero(np.maximum(*(per_chain(stretch, bulk & (lane == one)) for one in (UP, DOWN))) >= 2)
    if not len(rows):
        return None
    stretch, stage = stretch[rows], stage[rows]
    keys = stretch.astype(np.int64) * (program.stream.max() + 1) + program.stream[rows]
    _, first, part = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(part * 3 + stage, minlength=3 * len(first)).reshape(-1, 3)
    pieces = np.gcd.reduce(counts, axis=1)
    streams = np.bincount(stretch[first])[stretch[first]]
    whole = (counts[:, 1] > 0) & (counts[:, 0] + counts[:, 2] > 0)
    pieces[(streams == 1) & (pieces < _ALONE)] = 1
    movable = np.bincount(stretch[first], ~whole)[stretch] == 0
    piece = count_earlier(part * 3 + stage) // (counts[part, stage] // pieces[part])
    rows, stretch, piece, first = rows[movable], stretch[movable], piece[movable], first[part[movable]]
    order = np.arange(program.size)
    order[rows[np.argsort(stretch, kind="stable")]] = rows[np.lexsort((first, piece, stretch))]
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
            if (
                (2 * program.work[rows] <= program.work[longest]) & (program.stream[rows] != program.stream[longest])
            ).any():
                return replace(scenario, urgent_first=True)
    return scenario
