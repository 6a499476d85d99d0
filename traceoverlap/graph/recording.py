"""Turning a trace's rows into the actions of a program, in the order of issue, with their recorded times."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.frameworks import communicating
from traceoverlap.core.schema import CallKind, Memory, OpKind
from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.graph.blocks import Blocks, group_ops
from traceoverlap.graph.neighbours import earlier_peak, following, pick, previous
from traceoverlap.graph.program import (
    ALLOC,
    BLOCKING_COPY,
    FINISH,
    FREE,
    IN_STREAM_ORDER,
    LOADING,
    MARK,
    NOTHING,
    ON_EVENT,
    OP,
    PAGEABLE,
    POLL,
    RIGID,
    SYNC,
    UNDER_WAY,
    UNDIVIDED,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
    Streams,
    Timing,
    make_program,
    make_streams,
)
from traceoverlap.readers.range_names import chosen_ranges

_LONG_CALL_NS = 50_000  # a shorter call that neither issues nor waits is part of the host time before the next action
_BACK_TO_BACK_NS = 20_000
_POLL_INTERVAL_NS = 2_000_000  # queries that are further apart are an allocator looking now and then, not a wait
_MOST_LOST_CALLS = 64  # in a row; after more, the last recorded call says little about who made the next


def _by_kind(values: dict[CallKind, int]) -> Array:
    table = np.zeros(len(CallKind) + 1, np.int32)  # the last entry answers for "no call"
    table[list(values)] = list(values.values())
    return table


_FLAGS = _by_kind(
    {
        CallKind.COPY: BLOCKING_COPY,
        CallKind.DEVICE_SYNC: SYNC,
        CallKind.STREAM_SYNC: SYNC,
        CallKind.EVENT_SYNC: SYNC | ON_EVENT,
        CallKind.STREAM_QUERY: SYNC | POLL,
        CallKind.EVENT_QUERY: SYNC | POLL | ON_EVENT,
        CallKind.STREAM_WAIT: ON_EVENT,
        CallKind.ALLOC: ALLOC,
        CallKind.FREE: FREE,
        CallKind.POOL_ALLOC: ALLOC | IN_STREAM_ORDER,
        CallKind.POOL_FREE: FREE | IN_STREAM_ORDER,
        CallKind.MODULE_LOAD: LOADING,
    }
)
_WAITS = _by_kind(
    {CallKind.DEVICE_SYNC: WAIT_DEVICE, CallKind.STREAM_SYNC: WAIT_STREAM, CallKind.STREAM_QUERY: WAIT_STREAM}
)
_MARKS = _by_kind({CallKind.EVENT_RECORD: 1, CallKind.STREAM_WAIT: 1}).astype(np.bool_)
_QUERIES = _FLAGS & POLL != 0
_HOLD_STREAMS = _by_kind({CallKind.HOST_FUNCTION: 1, CallKind.VALUE_WAIT: 1}).astype(np.bool_)
_FROM_A_POOL = _FLAGS & IN_STREAM_ORDER != 0  # these take microseconds, unless the pool is empty
_ALWAYS_ACTIONS = (_MARKS | _HOLD_STREAMS | (_FLAGS & ~BLOCKING_COPY != 0)) & ~_QUERIES & ~_FROM_A_POOL


@dataclass(frozen=True)
class Recording:
    """A program as it ran, and the way back from its actions to the trace's rows."""

    trace: Trace
    program: Program
    streams: Streams
    timing: Timing
    op: Array  # per action, its row in ops (the first, if it has several), or -1
    call: Array  # per action, its row in calls, or -1
    action_of_op: Array  # per row in ops, the action that it is or belongs to; -1 for a migration on a page fault
    process: Array  # per thread. The last thread issues the operations whose calls are unknown.
    framework: str

    def with_program(self, program: Program) -> "Recording":
        return replace(self, program=program)

    def names(self) -> Array:
        """Per action, a code for its operation's name or, without one, for its function's."""
        codes = pick(column(self.trace.ops, "name"), self.op, pick(column(self.trace.calls, "name"), self.call))
        return codes.astype(np.min_scalar_type(-1 - int(codes.max(initial=0))))


class _Calls(NamedTuple):
    row: Array
    enter: Array


def _streams(trace: Trace) -> tuple[Streams, Array]:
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


def _idle_calls(trace: Trace, issuing: Array) -> _Calls:
    """The calls without an operation that become actions. A run of failed queries and its success become one."""
    start, end, kind, thread, failed = (
        column(trace.calls, name) for name in ("start_ns", "end_ns", "kind", "thread", "failed")
    )
    issues = np.zeros(len(kind), np.bool_)
    issues[issuing[issuing >= 0]] = True
    query = _QUERIES[kind]
    wanted = ((_ALWAYS_ACTIONS[kind] & ~failed) | (end - start > _LONG_CALL_NS)) & ~issues & ~query
    enter = start
    if (query & failed).any():
        target = np.full(len(kind), -1, np.int32)
        target[column(trace.syncs, "call")] = np.maximum(column(trace.syncs, "event"), column(trace.syncs, "stream"))
        before = previous(thread, query | wanted | issues)
        goes_on = query & pick(query & failed, before, False) & (pick(target, before) == target)
        goes_on &= start - pick(end, before, 0) <= _POLL_INTERVAL_NS
        polled = goes_on & ~failed
        enter = np.where(polled, pick(start, previous(thread, query & ~goes_on), 0), start)
        wanted |= polled
    rows = np.flatnonzero(wanted & (start < trace.end_ns)).astype(np.int32)
    return _Calls(rows, enter[rows])


def _calls_before_lost_ones(trace: Trace, blocks: Blocks) -> Array:
    """Per block whose own call is missing among recorded ones, the call that came just before it; otherwise -1.
    Correlation ids count a process's calls, so they tell which that was."""
    found = np.full(len(blocks.op), -1, np.int32)
    lost = np.flatnonzero((blocks.call < 0) & (column(trace.ops, "correlation")[blocks.op] > 0))
    if not len(lost) or not trace.calls.num_rows:
        return found
    pid = column(trace.threads, "pid")[column(trace.calls, "thread")]
    keys = pid.astype(np.int64) << 32 | column(trace.calls, "correlation")
    order = np.argsort(keys, kind="stable")
    lost_pid = column(trace.streams, "pid")[blocks.stream[lost]]
    wanted = lost_pid.astype(np.int64) << 32 | column(trace.ops, "correlation")[blocks.op[lost]]
    before = pick(order, np.searchsorted(keys[order], wanted) - 1)
    just_before = (before >= 0) & (wanted - keys[before] <= _MOST_LOST_CALLS)
    in_time = column(trace.calls, "end_ns")[before] <= blocks.start[lost]
    found[lost] = np.where(just_before & in_time, before, -1)
    return found


def _issue_keys(trace: Trace, blocks: Blocks, neighbour: Array) -> Array:
    """When each operation entered its stream. The keys rise along a stream, as its operations do."""
    key = pick(column(trace.calls, "end_ns"), neighbour, blocks.start)
    key = pick(column(trace.calls, "start_ns"), blocks.call, key)
    if (unknown := (blocks.call < 0) & (neighbour < 0)).any():
        # One that ran right behind another was queued already; it was also issued before any that came later.
        before = previous(blocks.stream)
        queued = unknown & (before >= 0) & (blocks.start - blocks.end[before] < _BACK_TO_BACK_NS)
        key = np.where(queued, key[previous(blocks.stream, ~queued)], key)
        key = np.where(unknown, np.minimum(key, pick(key, following(blocks.stream, ~unknown), key)), key)
    return np.maximum(key, pick(key, earlier_peak(blocks.stream, key - key.min(initial=0)), key))


def _finish(trace: Trace, blocks: Blocks) -> tuple[int, int] | None:
    """The thread and the instant at which the host, and not the GPU, may end the window."""
    cut_from_range = trace.selection.steady and trace.selection.end_ns == trace.end_ns
    if not cut_from_range and len(named := chosen_ranges(trace)):
        last = named[column(trace.ranges, "end_ns")[named].argmax()]
        instant, thread = int(column(trace.ranges, "end_ns")[last]), int(column(trace.ranges, "thread")[last])
        if thread >= 0:
            return thread, min(instant, trace.end_ns)
    if blocks.end.max(initial=trace.start_ns) >= trace.end_ns:
        return None
    begun = np.searchsorted(column(trace.calls, "start_ns"), trace.end_ns)
    return int(column(trace.calls, "thread")[begun - 1]) if begun else trace.threads.num_rows, trace.end_ns


def _split_shared_calls(call: Array, timing: Timing) -> None:
    """A call that issues several operations is divided among them."""
    again = np.flatnonzero((call[1:] == call[:-1]) & (call[1:] >= 0))
    handed_on = np.clip(timing.start[again], timing.enter[again], timing.leave[again])
    timing.leave[again] = timing.enter[again + 1] = handed_on


def _bind_syncs(trace: Trace, program: Program, call: Array) -> Program:
    """Give marks and waits their streams and records, where the export names them."""
    action_of_call = np.full(trace.calls.num_rows + 1, -1, np.int32)
    idle = np.flatnonzero((program.enqueues != OP) & (call >= 0))
    action_of_call[call[idle]] = idle
    action = action_of_call[column(trace.syncs, "call")]
    known = action >= 0
    action, record = action[known], action_of_call[column(trace.syncs, "record")[known]]
    record[record >= action] = -1
    marks = program.enqueues[action] == MARK
    program = program.edit(
        action,
        stream=column(trace.syncs, "stream")[known],
        needs=np.where(marks, record, -1),
        awaits=np.where(marks, -1, record),
    )
    # Otherwise a record or a device wait goes with its thread's last operation, and a stream wait is of no use.
    unknown = np.flatnonzero((program.stream < 0) & ~program.has(ON_EVENT) & (program.wait != WAIT_STREAM))
    placed = (program.enqueues == OP) & (program.stream >= 0)
    last = previous(program.thread, placed)[unknown]
    last = np.where(last >= 0, last, following(program.thread, placed)[unknown])
    program = program.edit(unknown, stream=pick(program.stream, last))
    lost = (program.stream < 0) & (program.enqueues == OP) & bool(trace.streams.num_rows)
    return program.edit(lost, stream=0).edit((program.stream < 0) & ~lost, enqueues=NOTHING, needs=-1)


def collect_actions(trace: Trace, framework: str) -> Recording:
    """Return the actions with the waits that the calls' names promise. Host costs are not split yet."""
    blocks = group_ops(trace)
    idle = _idle_calls(trace, blocks.call)
    finish = _finish(trace, blocks)
    neighbour = _calls_before_lost_ones(trace, blocks)
    keys = np.concatenate(
        [_issue_keys(trace, blocks, neighbour), idle.enter, np.array(finish[1:] if finish else [], np.int64)]
    )
    order = np.argsort(keys, kind="stable").astype(np.int32)
    block = np.where(order < len(blocks.op), order, -1)
    call = np.concatenate([blocks.call, idle.row, np.full(int(bool(finish)), -1, np.int32)])[order]
    keys = keys[order]
    is_op, op = block >= 0, pick(blocks.op, block)

    timing = Timing(
        np.where(is_op, pick(column(trace.calls, "start_ns"), call, keys), keys),
        pick(column(trace.calls, "end_ns"), call, keys),
        pick(blocks.start, block, 0),
        pick(blocks.end, block, 0),
    )
    del keys
    for values in timing:
        np.clip(values, trace.start_ns, trace.end_ns, out=values)
        values -= trace.start_ns
    _split_shared_calls(call, timing)

    call_kind, kind = pick(column(trace.calls, "kind"), call), pick(blocks.kind, block)
    link = (kind == OpKind.UPLOAD) | (kind == OpKind.DOWNLOAD)
    flags = _FLAGS[call_kind]
    flags[~link & (kind != OpKind.OTHER_COPY)] &= ~BLOCKING_COPY
    shares_its_call = (call >= 0) & ((call == np.roll(call, 1)) | (call == np.roll(call, -1))) & (len(call) > 1)
    flags[link & shares_its_call] |= UNDIVIDED
    flags[link & (pick(column(trace.ops, "memory"), op) == Memory.PAGEABLE)] |= PAGEABLE
    caller = np.maximum(call, pick(neighbour, block))
    flags[is_op & ((caller < 0) | pick(communicating(trace), op, False))] |= RIGID
    flags[is_op & (timing.start == 0)] |= UNDER_WAY
    thread = pick(column(trace.calls, "thread"), caller, trace.threads.num_rows)
    if finish:
        flags[~is_op & (call < 0)], thread[~is_op & (call < 0)] = FINISH, finish[0]
    program = make_program(
        len(order),
        enqueues=np.where(is_op, np.int8(OP), _MARKS[call_kind].view(np.int8)),
        wait=np.where(is_op, 0, _WAITS[call_kind]),
        flags=flags,
        kind=kind,
        thread=thread,
        stream=pick(blocks.stream, block),
        bytes=pick(column(trace.ops, "bytes"), op, 0),
        fill=pick(blocks.fill, block, 0),
    )
    action_of_block = np.full(len(blocks.op) + 1, -1, np.int32)
    action_of_block[block[is_op]] = np.flatnonzero(is_op)
    streams, process = _streams(trace)
    return Recording(
        trace,
        _bind_syncs(trace, program, call),
        streams,
        timing.freeze(),
        frozen(op),
        frozen(call),
        frozen(action_of_block[blocks.of_op]),
        frozen(process),
        framework,
    )
