"""What several fixes do to a program: take calls out, and move operations to other streams."""

import numpy as np

from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.schema import StreamKind
from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.program import (
    DOWN,
    MARK,
    NO_HOLD,
    NO_WAIT,
    NOTHING,
    ON_EVENT,
    OP,
    SM,
    SYNC,
    WAIT_DEVICE,
    Program,
    Streams,
)
from traceoverlap.replay.scenario import Scenario


def must_hold(scenario: Scenario) -> Mask:
    """The copies whose result the host needs at once: for a decision, or because no later wait covers it."""
    program = scenario.program
    is_last = following(program.thread, program.blocks | (program.enqueues == OP)) < 0
    return np.asarray((scenario.flow.decisions | is_last) & (program.hold != NO_HOLD) & (program.lane == DOWN))


def drop(program: Program, rows: Rows | Mask) -> Program:
    """Take calls out of a program. The host time before them stays."""
    nothing = {"wait": NO_WAIT, "hold": NO_HOLD, "flags": 0, "cost": 0, "tail": 0, "work": 0, "bytes": 0}
    return program.edit(rows, enqueues=NOTHING, kind=-1, needs=-1, awaits=-1, **nothing)


def widen_last_waits(program: Program) -> Program:
    """Each thread's last wait becomes one for the whole device, now that the work has spread out."""
    waits = program.has(SYNC) & (program.enqueues == NOTHING)
    no_work_follows = following(program.thread, program.enqueues == OP) < 0
    no_wait_follows = following(program.thread, waits) < 0
    rows = np.flatnonzero(waits & no_work_follows & no_wait_follows)
    stream = pick(program.stream, previous(program.thread, program.enqueues == OP)[rows])
    return program.edit(rows[stream >= 0], wait=WAIT_DEVICE, stream=stream[stream >= 0])


def move(program: Program, stream: Rows) -> Program:
    """Put the operations into new streams. A stream wait goes with the next operation of its old stream, and a record
    or a host wait with the previous one."""
    ops = program.enqueues == OP
    looks_ahead = (program.enqueues == MARK) & program.has(ON_EVENT)
    neighbour = np.where(looks_ahead, following(program.stream, ops), previous(program.stream, ops))
    return widen_last_waits(program.replace(stream=np.where(ops, stream, pick(stream, neighbour, program.stream))))


def add_streams(streams: Streams, like: Rows, count: int) -> tuple[Streams, Rows]:
    """Add `count` non-blocking streams for each of the given ones. Also returns the first new one of each."""
    rows = np.append(np.arange(streams.size), np.repeat(like, count))
    more = streams.replace(**{name: values[rows] for name, values in streams._asdict().items()})
    kind = np.where(np.arange(len(rows)) < streams.size, more.kind, StreamKind.NON_BLOCKING)
    return more.replace(kind=kind), streams.size + count * np.arange(len(like))


def partner_stream(program: Program, streams: Streams, rows: Rows, partners: Mask) -> Rows:
    """For each of the rows, the stream of the partner operation that it feeds or drains; its own if there is none."""
    before, after = previous(program.thread, partners)[rows], following(program.thread, partners)[rows]
    lane = program.lane
    kernel_with_input = (lane[rows] >= SM) & (pick(lane, before, DOWN) != DOWN)
    uses_earlier_work = (lane[rows] == DOWN) | kernel_with_input
    backwards = (uses_earlier_work | (after < 0)) & (before >= 0)
    own = program.stream[rows]
    found = pick(program.stream, np.where(backwards, before, after), own)
    return np.where(streams.context[found] == streams.context[own], found, own)
