"""What the kind of a call says about its action, and which calls without an operation become actions at all."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Array, Mask, Rows, Times, Trace, column
from traceoverlap.graph.program import (
    ALLOC,
    BLOCKING_COPY,
    FREE,
    IN_STREAM_ORDER,
    LOADING,
    ON_EVENT,
    POLL,
    SYNC,
    WAIT_DEVICE,
    WAIT_STREAM,
)

_LONG_CALL_NS = 50_000  # a shorter call that neither issues nor waits is part of the host time before the next action
_POLL_INTERVAL_NS = 2_000_000  # queries that are further apart are an allocator looking now and then, not a wait


def _by_kind(values: dict[CallKind, int]) -> Array:
    """A table to look up a `CallKind` in. A kind that is not given has 0."""
    return np.array([values.get(kind, 0) for kind in CallKind], np.int32)


def _one_of(*kinds: CallKind) -> Mask:
    return np.array([kind in kinds for kind in CallKind])


FLAGS = _by_kind(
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
WAITS = _by_kind(
    {CallKind.DEVICE_SYNC: WAIT_DEVICE, CallKind.STREAM_SYNC: WAIT_STREAM, CallKind.STREAM_QUERY: WAIT_STREAM}
)
MARKS = _one_of(CallKind.EVENT_RECORD, CallKind.STREAM_WAIT)
HOLDS_ITS_STREAM = _one_of(CallKind.HOST_FUNCTION, CallKind.VALUE_WAIT)
_QUERIES = _one_of(CallKind.STREAM_QUERY, CallKind.EVENT_QUERY)
# Any other call, a pool's allocation too, becomes an action only if it issues an operation or takes long.
_ALWAYS_ACTIONS = (
    MARKS
    | HOLDS_ITS_STREAM
    | _one_of(
        CallKind.DEVICE_SYNC,
        CallKind.STREAM_SYNC,
        CallKind.EVENT_SYNC,
        CallKind.ALLOC,
        CallKind.FREE,
        CallKind.MODULE_LOAD,
    )
)


class Calls(NamedTuple):
    row: Rows
    enter: Times  # for a poll, that of its first query


def calls_without_ops(trace: Trace, issuing: Rows) -> Calls:
    """The calls that become actions although they issue no operation; `issuing` are those that do.

    Queries that answer "not ready", and the one that then succeeds, become one action: a poll.
    """
    start, end, kind, thread, failed = (
        column(trace.calls, name) for name in ("start_ns", "end_ns", "kind", "thread", "failed")
    )
    issues = np.zeros(len(kind), np.bool_)
    issues[issuing[issuing >= 0]] = True
    query = _QUERIES[kind]
    matters = (_ALWAYS_ACTIONS[kind] & ~failed) | (end - start > _LONG_CALL_NS)
    wanted = matters & ~issues & ~query
    enter = start
    if (not_ready := query & failed).any():
        target = np.full(len(kind), -1, np.int32)
        target[column(trace.syncs, "call")] = np.maximum(column(trace.syncs, "event"), column(trace.syncs, "stream"))
        before = previous(thread, query | wanted | issues)
        asks_again = query & pick(not_ready, before, False) & (pick(target, before) == target)
        asks_again &= start - pick(end, before, 0) <= _POLL_INTERVAL_NS
        ends_a_poll = asks_again & ~failed
        first_query = previous(thread, query & ~asks_again)
        enter = np.where(ends_a_poll, pick(start, first_query, 0), start)
        wanted |= ends_a_poll
    rows = np.flatnonzero(wanted & (start < trace.end_ns)).astype(np.int32)
    return Calls(rows, enter[rows])
