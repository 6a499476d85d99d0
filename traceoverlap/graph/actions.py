"""Turning the rows of a trace into the actions of a program, in the order of issue, with their recorded times."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.frameworks import communicating
from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.schema import Memory, OpKind
from traceoverlap.core.trace import Array, Rows, Trace, column
from traceoverlap.graph.blocks import Blocks, group_ops
from traceoverlap.graph.call_effects import FLAGS, MARKS, WAITS, calls_without_ops
from traceoverlap.graph.issue_times import calls_before_lost_ones, issue_times
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    FINISH,
    MARK,
    NO_WAIT,
    NOTHING,
    ON_EVENT,
    OP,
    PAGEABLE,
    RIGID,
    UNDER_WAY,
    UNDIVIDED,
    WAIT_STREAM,
    Program,
    Streams,
    Timing,
    make_program,
    make_streams,
)
from traceoverlap.graph.recording import Recording
from traceoverlap.readers.range_names import chosen_ranges


class _Finish(NamedTuple):
    thread: int
    time_ns: int


def _streams(trace: Trace) -> tuple[Streams, Array]:
    """The streams, and `Recording.process`."""
    pid, device, context = (column(trace.streams, name) for name in ("pid", "device", "context"))
    device_ids = np.sort(column(trace.devices, "id"))
    pids = np.unique(np.concatenate([pid, column(trace.threads, "pid")]))
    streams = make_streams(
        device=np.minimum(np.searchsorted(device_ids, device), len(device_ids) - 1),
        context=np.unique(np.stack([pid, device, context], axis=1), axis=0, return_inverse=True)[1].ravel(),
        process=np.searchsorted(pids, pid),
        kind=column(trace.streams, "kind"),
        priority=column(trace.streams, "priority"),
    )
    return streams, np.append(np.searchsorted(pids, column(trace.threads, "pid")), -1).astype(np.int32)


def _finish(trace: Trace, blocks: Blocks) -> _Finish | None:
    """The thread and the instant at which the host, and not the GPU, may end the window."""
    cut_from_range = trace.selection.steady and trace.selection.end_ns == trace.end_ns
    if not cut_from_range and len(named := chosen_ranges(trace)):
        last = named[column(trace.ranges, "end_ns")[named].argmax()]
        instant, thread = int(column(trace.ranges, "end_ns")[last]), int(column(trace.ranges, "thread")[last])
        if thread >= 0:
            return _Finish(thread, min(instant, trace.end_ns))
    if blocks.end.max(initial=trace.start_ns) >= trace.end_ns:
        return None
    begun = np.searchsorted(column(trace.calls, "start_ns"), trace.end_ns)
    last_caller = int(column(trace.calls, "thread")[begun - 1]) if begun else trace.threads.num_rows
    return _Finish(last_caller, trace.end_ns)


def _split_shared_calls(call: Rows, timing: Timing) -> None:
    """A call that issues several operations is divided among them, at the instants at which they start."""
    next_has_same_call = np.flatnonzero((call[1:] == call[:-1]) & (call[1:] >= 0))
    handed_on = np.clip(
        timing.start[next_has_same_call], timing.enter[next_has_same_call], timing.leave[next_has_same_call]
    )
    timing.leave[next_has_same_call] = timing.enter[next_has_same_call + 1] = handed_on


def _bind_syncs(trace: Trace, program: Program, call: Rows) -> Program:
    """Give marks and waits their streams and records, where the trace names them."""
    action_of_call = np.full(trace.calls.num_rows, -1, np.int32)
    without_op = np.flatnonzero((program.enqueues != OP) & (call >= 0))
    action_of_call[call[without_op]] = without_op
    action = pick(action_of_call, column(trace.syncs, "call"))
    is_action = action >= 0
    action, record = action[is_action], pick(action_of_call, column(trace.syncs, "record")[is_action])
    record[record >= action] = -1
    stream_waits = program.enqueues[action] == MARK  # otherwise it is the host that waits for the record
    return program.edit(
        action,
        stream=column(trace.syncs, "stream")[is_action],
        needs=np.where(stream_waits, record, -1),
        awaits=np.where(stream_waits, -1, record),
    )


def _guess_streams(trace: Trace, program: Program) -> Program:
    """An action whose stream is unknown takes that of its thread's last operation, or else of its next.

    A wait for a stream or an event gets none, since a wrong guess would add a dependency. `infer` looks at those.
    """
    has_a_target = program.has(ON_EVENT) | (program.wait == WAIT_STREAM)
    guessed = np.flatnonzero((program.stream < 0) & ~has_a_target)
    placed = (program.enqueues == OP) & (program.stream >= 0)
    nearest = previous(program.thread, placed)[guessed]
    nearest = np.where(nearest >= 0, nearest, following(program.thread, placed)[guessed])
    program = program.edit(guessed, stream=pick(program.stream, nearest))
    if trace.streams.num_rows:
        program = program.edit((program.stream < 0) & (program.enqueues == OP), stream=0)
    return program.edit(program.stream < 0, enqueues=NOTHING, needs=-1)


def _flags(trace: Trace, op: Rows, call: Rows, kind: Array) -> Array:
    """The flags that follow from each action's call and from the kind of its operation."""
    flags = pick(FLAGS, pick(column(trace.calls, "kind"), call), 0)
    over_the_link = (kind == OpKind.UPLOAD) | (kind == OpKind.DOWNLOAD)
    may_block = over_the_link | (kind == OpKind.OTHER_COPY)
    flags[~may_block] &= ~BLOCKING_COPY
    same_call_as_a_neighbour = (call == np.roll(call, 1)) | (call == np.roll(call, -1))
    shares_its_call = (call >= 0) & same_call_as_a_neighbour & (len(call) > 1)
    flags[over_the_link & shares_its_call] |= UNDIVIDED
    pageable = pick(column(trace.ops, "memory"), op) == Memory.PAGEABLE
    flags[over_the_link & pageable] |= PAGEABLE
    return flags


def collect_actions(trace: Trace, framework: str) -> Recording:
    """Return the actions with the waits that the calls' names promise. Host costs are not split yet.

    There is an action for each block of operations, for each other call that matters, and for the host's reaching the
    end of the window.
    """
    blocks = group_ops(trace)
    others = calls_without_ops(trace, blocks.call)
    neighbour = calls_before_lost_ones(trace, blocks)
    times, calls = [issue_times(trace, blocks, neighbour), others.enter], [blocks.call, others.row]
    if finish := _finish(trace, blocks):
        times.append(np.array([finish.time_ns], np.int64))
        calls.append(np.array([-1], np.int32))
    issued = np.concatenate(times)
    order = np.argsort(issued, kind="stable").astype(np.int32)
    issued, call = issued[order], np.concatenate(calls)[order]
    is_op = order < len(blocks.op)
    block = np.where(is_op, order, -1)
    op = pick(blocks.op, block)

    timing = Timing(
        np.where(is_op, pick(column(trace.calls, "start_ns"), call, issued), issued),
        pick(column(trace.calls, "end_ns"), call, issued),
        pick(blocks.start, block, 0),
        pick(blocks.end, block, 0),
    )
    del times, issued
    for values in timing:
        np.clip(values, trace.start_ns, trace.end_ns, out=values)
        values -= trace.start_ns
    _split_shared_calls(call, timing)

    call_kind, kind = pick(column(trace.calls, "kind"), call), pick(blocks.kind, block)
    caller = np.maximum(call, pick(neighbour, block))  # its own call or, if that is lost, the one before
    thread = pick(column(trace.calls, "thread"), caller, trace.threads.num_rows)
    flags = _flags(trace, op, call, kind)
    immovable = (caller < 0) | pick(communicating(trace), op, False)
    flags[is_op & immovable] |= RIGID
    flags[is_op & (timing.start == 0)] |= UNDER_WAY
    if finish:
        is_finish = ~is_op & (call < 0)
        flags[is_finish], thread[is_finish] = FINISH, finish.thread
    program = make_program(
        len(order),
        enqueues=np.select([is_op, pick(MARKS, call_kind, False)], [np.int8(OP), np.int8(MARK)], np.int8(NOTHING)),
        wait=np.where(is_op, NO_WAIT, pick(WAITS, call_kind, NO_WAIT)),
        flags=flags,
        kind=kind,
        thread=thread,
        stream=pick(blocks.stream, block),
        bytes=pick(column(trace.ops, "bytes"), op, 0),
        fill=pick(blocks.fill, block, 0),
    )
    action_of_block = np.empty(len(blocks.op), np.int32)
    action_of_block[block[is_op]] = np.flatnonzero(is_op)
    streams, process = _streams(trace)
    return Recording(
        trace,
        _guess_streams(trace, _bind_syncs(trace, program, call)),
        streams,
        timing.freeze(),
        frozen(op),
        frozen(call),
        frozen(pick(action_of_block, blocks.of_op)),
        frozen(process),
        framework,
    )
