"""Which NVTX range a call was made in."""

import numpy as np

from traceoverlap.compiled import frozen, light_loop
from traceoverlap.trace import Array, Trace, column


@light_loop
def _sweep(
    count: int,
    start: Array,
    end: Array,
    owner: Array,
    instant: Array,
    asker: Array,
    top: Array,
    outer: Array,
    found: Array,
) -> None:
    """Each owner has a stack of its open ranges, so any depth of nesting takes linear time."""
    opened = 0
    for row in range(len(instant)):
        while opened < len(start) and start[opened] <= instant[row]:
            outer[opened], top[owner[opened]] = top[owner[opened]], opened
            opened += 1
        inner = top[asker[row]]
        while inner >= 0 and end[inner] <= instant[row]:
            inner = outer[inner]
        top[asker[row]] = found[row] = inner


def innermost_range(trace: Trace, instant: Array, thread: Array) -> Array:
    """For calls at these instants on the trace's clock, the row in ranges, or -1. A thread without a range of its own,
    such as autograd's, gets its process's."""
    found = np.full(len(instant), -1, np.int32)
    if not trace.ranges.num_rows or not len(instant):
        return found
    start, end, owner = (column(trace.ranges, name) for name in ("start_ns", "end_ns", "thread"))
    order, threads = np.argsort(instant, kind="stable"), trace.threads.num_rows
    process = np.append(np.unique(column(trace.threads, "pid"), return_inverse=True)[1], threads)
    for group in (np.arange(threads + 1), process):
        rows = order[found[order] < 0]
        inner = np.full(len(rows), -1, np.int32)
        inputs = frozen(start), frozen(end), frozen(group[owner], np.int32), frozen(instant[rows], np.int64)
        state = np.full(threads + 1, -1, np.int32), np.empty(len(start), np.int32)
        _sweep(max(len(rows), len(start)), *inputs, frozen(group[thread[rows]], np.int32), *state, inner)
        found[rows] = inner
    return found
