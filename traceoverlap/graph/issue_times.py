"""When each operation entered its stream, also where the trace has lost the call that issued it."""

import numpy as np

from traceoverlap.core.neighbours import earlier_peak, following, pick, previous
from traceoverlap.core.trace import Rows, Times, Trace, column
from traceoverlap.graph.blocks import Blocks

_BACK_TO_BACK_NS = 20_000  # an operation that starts this soon after the one before it was queued behind that
_MOST_LOST_CALLS = 64  # in a row; after more, the last recorded call says little about who made the next


def calls_before_lost_ones(trace: Trace, blocks: Blocks) -> Rows:
    """Per block whose own call is missing among recorded ones, the call that came just before it; otherwise -1.
    Correlation ids count a process's calls, so they tell which that was."""
    found = np.full(len(blocks.op), -1, np.int32)
    had_a_call = column(trace.ops, "correlation")[blocks.op] > 0
    lost = np.flatnonzero(had_a_call & (blocks.call < 0))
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


def issue_times(trace: Trace, blocks: Blocks, neighbour: Rows) -> Times:
    """Per block, when it was issued. `neighbour` is what `calls_before_lost_ones` gave.

    The times never fall along a stream, since a stream runs its work in the order of issue.
    """
    issued = pick(column(trace.calls, "end_ns"), neighbour, blocks.start)
    issued = pick(column(trace.calls, "start_ns"), blocks.call, issued)
    unknown = (blocks.call < 0) & (neighbour < 0)
    if unknown.any():
        before = previous(blocks.stream)
        was_queued = unknown & (before >= 0) & (blocks.start - blocks.end[before] < _BACK_TO_BACK_NS)
        head_of_queue = previous(blocks.stream, ~was_queued)
        issued = np.where(was_queued, issued[head_of_queue], issued)
        next_known = pick(issued, following(blocks.stream, ~unknown), issued)
        issued = np.where(unknown, np.minimum(issued, next_known), issued)
    latest_before = pick(issued, earlier_peak(blocks.stream, issued - issued.min(initial=0)), issued)
    return np.asarray(np.maximum(issued, latest_before))
