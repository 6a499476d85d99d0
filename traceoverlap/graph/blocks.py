"""What the scheduler moves as one piece: an operation, all nodes of a graph launch, or all pages of a prefetch.

The export does not hold the edges inside a graph, so a launch keeps the shape that it was recorded with.
"""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import CallKind, Memory, OpKind
from traceoverlap.core.trace import Array, Rows, Times, Trace, column


class Blocks(NamedTuple):
    """Sorted by the start of their first operations."""

    op: Rows  # the first operation
    call: Rows
    stream: Rows
    kind: Array
    start: Times
    end: Times
    fill: Array
    of_op: Rows  # per row in ops, its block; -1 for a migration that no call asked for


def _claim_prefetches(trace: Trace, call: Rows, stream: Rows) -> tuple[Rows, Rows]:
    """Migrations name no call and no stream. They go to the latest prefetch, in the stream of the next operation."""
    start = column(trace.ops, "start_ns")
    unclaimed = (stream < 0) & (column(trace.ops, "memory") == Memory.PREFETCHED)
    asked = np.flatnonzero(unclaimed)
    streamed = np.flatnonzero(stream >= 0)
    prefetches = np.flatnonzero(column(trace.calls, "kind") == CallKind.PREFETCH) if len(asked) else asked
    if not len(prefetches) or not len(streamed):
        return call, stream
    latest = np.searchsorted(column(trace.calls, "start_ns")[prefetches], start[asked], "right") - 1
    asked, latest = asked[latest >= 0], latest[latest >= 0]
    call, stream = call.copy(), stream.copy()
    call[asked] = prefetches[latest]
    next_streamed = np.minimum(np.searchsorted(streamed, asked), len(streamed) - 1)
    stream[asked] = stream[streamed[next_streamed]]
    return call, stream


def group_ops(trace: Trace) -> Blocks:
    kind, start, end, fill = (column(trace.ops, name) for name in ("kind", "start_ns", "end_ns", "fill"))
    call, stream = _claim_prefetches(trace, column(trace.ops, "call"), column(trace.ops, "stream"))
    rows = np.arange(len(kind), dtype=np.int32)
    call_kind = pick(column(trace.calls, "kind"), call)
    in_graph, in_prefetch = call_kind == CallKind.GRAPH_LAUNCH, call_kind == CallKind.PREFETCH
    members = np.flatnonzero((in_graph | in_prefetch) & (stream >= 0))
    if not len(members) and (stream >= 0).all():
        return Blocks(rows, call, stream, kind, start, end, fill, rows)

    # The first operation of a graph launch or a prefetch leads its block; any other leads a block of its own.
    leader = np.where(stream >= 0, rows, -1)
    _, firsts, group = np.unique(call[members], return_index=True, return_inverse=True)
    leader[members] = members[firsts][group]
    leads = leader == rows
    op, of_op = rows[leads], pick(np.cumsum(leads, dtype=np.int32) - 1, leader)
    blocks = Blocks(op, call[op], stream[op], kind[op], start[op], end[op], fill[op], of_op)
    np.maximum.at(blocks.end, of_op[members], end[members])
    blocks.kind[in_graph[op]], blocks.fill[in_graph[op]] = OpKind.GRAPH, 1
    # The pages that move while the prefetch call runs are that call's cost; only the rest is left to the stream.
    late = in_prefetch[op]
    blocks.start[late] = np.clip(column(trace.calls, "end_ns")[blocks.call[late]], blocks.start[late], blocks.end[late])
    return blocks
