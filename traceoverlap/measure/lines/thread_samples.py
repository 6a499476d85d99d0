"""The Python samples that tell where each thread was."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Trace, column

_USUAL_PERIOD_NS = 1_000_000
_BUSY_GAP_NS = 200_000  # a thread is at work between two calls that are this close
_LAG_NS = 8_000  # nsys reads a stack this long after it has taken the time, and on a busy machine much later
_MOSTLY = 0.9


class Samples(NamedTuple):
    """One thread's, in the order of time, which counts from the window's start."""

    time: Array
    line: Array  # row in the trace's lines, or -1
    period_ns: float

    def within(self, start: Array, end: Array) -> tuple[Array, Array]:
        """For some spans, the first sample in each, and how many it holds."""
        first = np.searchsorted(self.time, start)
        return first, np.maximum(np.searchsorted(self.time, end) - first, 0)


def _samples(time: Array, line: Array) -> Samples:
    return Samples(time, line, float(np.median(np.diff(time))) if len(time) > 2 else _USUAL_PERIOD_NS)


def _works_in_backward(trace: Trace, thread: int, time: Array, in_backward: Array) -> bool:
    """Whether a thread works only while another, with these samples, waits for a backward pass."""
    calls = column(trace.calls, "thread") == thread
    start, end = (column(trace.calls, name)[calls] - trace.start_ns for name in ("start_ns", "end_ns"))
    if not len(start):
        return False
    busy_until = np.append(np.where(start[1:] - end[:-1] < _BUSY_GAP_NS, start[1:], end[:-1]), end[-1])
    call = np.searchsorted(start, time, "right") - 1
    meanwhile = in_backward[(call >= 0) & (time < busy_until[call])]
    return bool(len(meanwhile) and meanwhile.mean() >= _MOSTLY)


def _filled_in(own: Samples | None, lent: Samples) -> Samples:
    """The lent samples, except where the thread ran the user's code itself, as in a hook or a custom function."""
    if own is None:
        return lent
    mine = Samples(own.time[own.line >= 0], own.line[own.line >= 0], own.period_ns)
    half = round(lent.period_ns / 2)
    needed = mine.within(lent.time - half, lent.time + half)[1] == 0
    time, line = np.append(mine.time, lent.time[needed]), np.append(mine.line, lent.line[needed])
    order = np.argsort(time, kind="stable")
    return Samples(time[order], line[order], lent.period_ns)


def samples_by_thread(trace: Trace) -> dict[int, Samples]:
    """PyTorch's autograd thread runs no Python, so it gets the samples of the thread that waits for it."""
    time, thread, kind, line = (column(trace.samples, name) for name in ("time_ns", "thread", "kind", "line"))
    time, pid = time + _LAG_NS - trace.start_ns, column(trace.threads, "pid")
    periodic = kind != SampleKind.BACKTRACE
    rows = {int(one): np.flatnonzero(periodic & (thread == one)) for one in np.unique(thread[periodic])}
    found = {one: _samples(time[own], line[own]) for one, own in rows.items()}
    waiting = np.unique(thread[(kind == SampleKind.IN_BACKWARD) & (line >= 0)]).tolist()
    for other in set(range(len(pid))).difference(waiting):
        lenders = [
            one
            for one in waiting
            if pid[one] == pid[other]
            and _works_in_backward(trace, other, found[one].time, kind[rows[one]] == SampleKind.IN_BACKWARD)
        ]
        if len(lenders) == 1:
            found[other] = _filled_in(found.get(other), found[lenders[0]])
    return found
