"""The outline of a trace that is in memory."""

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Times, Trace, column, labels
from traceoverlap.structure.ranges import repeated_marks


def _exact_lines(trace: Trace, issued: Times, thread: Array) -> Array | None:
    """Per operation, the source line of its call, where that was recorded for every call and not only sampled."""
    if (column(trace.stacks, "line") >= 0).any():
        return pick(column(trace.stacks, "line"), pick(column(trace.calls, "stack"), column(trace.ops, "call")))
    time, owner, line, kind = (column(trace.samples, name) for name in ("time_ns", "thread", "line", "kind"))
    moves = kind == SampleKind.FROM_HERE
    if not moves.any():
        return None
    found = np.full(len(issued), -1, np.int32)
    for one in np.unique(owner[moves]):
        own = moves & (owner == one)
        found[thread == one] = pick(line[own], np.searchsorted(time[own], issued[thread == one], "right") - 1)
    return found


def _issue_times(trace: Trace) -> Times:
    """An operation whose call was not recorded was issued before it began, and before the next one in its stream."""
    call, stream = column(trace.ops, "call"), column(trace.ops, "stream")
    issued = pick(column(trace.calls, "start_ns"), call, column(trace.ops, "start_ns"))
    for one in np.unique(stream[(call < 0) & (stream >= 0)]):
        last_first = np.flatnonzero(stream == one)[::-1]
        issued[last_first] = np.where(
            call[last_first] < 0, np.minimum.accumulate(issued[last_first]), issued[last_first]
        )
    return issued


def outline_of(trace: Trace) -> Outline:
    ops, call = trace.ops, column(trace.ops, "call")
    issued = _issue_times(trace)
    thread = pick(column(trace.calls, "thread"), call)
    places = np.stack([column(trace.streams, "pid"), column(trace.streams, "device")], axis=1)
    return Outline(
        start_ns=trace.start_ns,
        end_ns=trace.end_ns,
        start=column(ops, "start_ns"),
        end=column(ops, "end_ns"),
        **{name: column(ops, name) for name in ("kind", "memory", "bytes", "device", "name", "stream")},
        names=labels(ops),
        owners=np.unique(places, axis=0, return_inverse=True)[1].ravel().astype(np.int32),
        gpu_names={row["id"]: row["name"] for row in trace.devices.to_pylist()},
        marks=repeated_marks(trace.ranges, trace.operators),
        issued=issued,
        thread=thread,
        line=_exact_lines(trace, issued, thread),
    )
