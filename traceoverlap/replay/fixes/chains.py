"""What the fixes take for granted about data, since a trace holds no addresses.

A chain is uploads, then the kernels that use them, then the downloads of their results. Chains are independent of
each other, except where the host reads back a few bytes and then launches more kernels.
"""

import numpy as np

from traceoverlap.graph.neighbours import following, pick, previous, runs
from traceoverlap.graph.program import (
    DOWN,
    HOST,
    MARK,
    NO_HOLD,
    NO_WAIT,
    ON_EVENT,
    OP,
    RIGID,
    SM,
    SYNC,
    UP,
    WAIT_DEVICE,
    Program,
    Streams,
)
from traceoverlap.schema import OpKind, StreamKind
from traceoverlap.trace import Array

TINY_BYTES = 4_096  # a copy of up to this size carries parameters or a verdict, not a chain's data
_SMALL_RESULT_BYTES = 1 << 18
_MOST_READ_BACKS = 8


def is_copy(program: Program) -> Array:
    copies: Array = (program.lane <= DOWN) & ~program.has(RIGID)
    return copies


def is_bulk(program: Program) -> Array:
    """The copies that carry a chain's data."""
    bulk: Array = is_copy(program) & (program.bytes > TINY_BYTES)
    return bulk


def is_kernel(program: Program) -> Array:
    kernels: Array = (program.kind == OpKind.KERNEL) | (program.kind == OpKind.GRAPH)
    return kernels


def chains(program: Program, group: Array) -> Array:
    """Per operation, the first step of its chain within its group (a stream or a thread); -1 for other steps."""
    group = np.where(program.action == OP, group, -1)
    lane, bulk = program.lane, is_bulk(program)
    # Memsets and tiny uploads belong to what follows them.
    telling = bulk | is_kernel(program) | (lane == DOWN)
    stage = np.where(telling, lane, pick(lane, following(group, telling), DOWN))
    before = pick(stage, previous(group), UP)
    return runs(group, ((stage == UP) & (before != UP)) | ((before == DOWN) & (stage != DOWN)))


def per_chain(chain: Array, counted: Array) -> Array:
    """Per step, how many of the counted steps its chain holds."""
    counts: Array = np.bincount(chain[counted & (chain >= 0)], minlength=len(chain) + 1).astype(np.int32)[chain]
    return counts


def decisions(program: Program) -> Array:
    """The steps from a small read-back up to the next kernel, with no new data between: the host needs that value.

    Over a few kB, it must also be slight beside the kernels, and they must go on in the same stream.
    """
    thread, size, kernel = program.thread, program.bytes, is_kernel(program)
    reads: Array = (program.lane == DOWN) & (size <= _SMALL_RESULT_BYTES)
    if not reads.any():
        return reads
    after = following(thread, kernel | (is_bulk(program) & (program.lane == UP)))
    goes_on, larger = pick(kernel, after, False), np.flatnonzero(reads & (size > TINY_BYTES))
    per_read = np.bincount(thread, program.work * kernel)[thread[larger]] / np.bincount(thread[reads])[thread[larger]]
    same_stream = pick(program.stream, previous(thread, kernel)[larger]) == program.stream[after[larger]]
    reads[larger] = same_stream & (program.work[larger] < per_read / 5)
    major = kernel | (is_bulk(program) & ~reads)
    # Many small copies in a row are data in pieces.
    stretch = runs(thread, major)
    reads &= np.bincount(stretch[reads], minlength=program.size)[stretch] <= _MOST_READ_BACKS
    return np.asarray((reads | pick(reads, previous(thread, reads | major), False)) & ~major & goes_on)


def trailing(program: Program) -> Array:
    """The steps after which their thread issues no operation."""
    last: Array = following(program.thread, program.action == OP) < 0
    return last


def must_hold(program: Program) -> Array:
    """The copies whose result the host needs at once: for a decision, or because no later wait covers it."""
    needed: Array = decisions(program) | (following(program.thread, program.blocks | (program.action == OP)) < 0)
    needed &= (program.hold != NO_HOLD) & (program.lane == DOWN)
    return needed


def drop(program: Program, rows: Array) -> Program:
    """Take calls out of a program. The host time before them stays."""
    nothing = {"wait": NO_WAIT, "hold": NO_HOLD, "flags": 0, "cost": 0, "tail": 0, "work": 0, "bytes": 0}
    return program.edit(rows, action=HOST, kind=-1, needs=-1, awaits=-1, **nothing)


def wait_for_all_at_last(program: Program) -> Program:
    """Each thread's last wait becomes one for the whole device, now that the work has spread out."""
    waits = program.has(SYNC) & (program.action == HOST)
    rows = np.flatnonzero(waits & trailing(program) & (following(program.thread, waits) < 0))
    stream = pick(program.stream, previous(program.thread, program.action == OP)[rows])
    return program.edit(rows[stream >= 0], wait=WAIT_DEVICE, stream=stream[stream >= 0])


def move(program: Program, stream: Array) -> Program:
    """Put the operations into new streams. A stream wait goes with the next operation of its old stream, and a record
    or a host wait with the previous one."""
    ops = program.action == OP
    looks_ahead = (program.action == MARK) & program.has(ON_EVENT)
    neighbour = np.where(looks_ahead, following(program.stream, ops), previous(program.stream, ops))
    return wait_for_all_at_last(program.replace(stream=np.where(ops, stream, pick(stream, neighbour, program.stream))))


def add_streams(streams: Streams, like: Array, count: int) -> tuple[Streams, Array]:
    """Add `count` non-blocking streams for each of the given ones. Also returns the first new one of each."""
    rows = np.append(np.arange(streams.size), np.repeat(like, count))
    more = streams.replace(**{name: values[rows] for name, values in streams._asdict().items()})
    kind = np.where(np.arange(len(rows)) < streams.size, more.kind, StreamKind.NON_BLOCKING)
    return more.replace(kind=kind), streams.size + count * np.arange(len(like))


def partner_stream(program: Program, streams: Streams, rows: Array, partners: Array) -> Array:
    """For each of the rows, the stream of the partner operation that it feeds or drains; its own if there is none."""
    before, after = previous(program.thread, partners)[rows], following(program.thread, partners)[rows]
    lane = program.lane
    fed = (lane[rows] >= SM) & (pick(lane, before, DOWN) != DOWN)
    backwards = ((lane[rows] == DOWN) | fed | (after < 0)) & (before >= 0)
    own = program.stream[rows]
    found = pick(program.stream, np.where(backwards, before, after), own)
    return np.where(streams.context[found] == streams.context[own], found, own)
