"""The stretch of time that a user asks for, the rows that lie in it, and what to say if none does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Array, Selection
from traceoverlap.core.units import format_instant
from traceoverlap.readers.limits import LATEST_NS
from traceoverlap.readers.range_names import PROFILER_STEP, family_name
from traceoverlap.readers.rows import Columns


@dataclass(frozen=True)
class Span:
    """A stretch of time that includes its edges. By default it is all time."""

    start: int = -LATEST_NS
    end: int = LATEST_NS

    @property
    def whole(self) -> bool:
        """Whether it excludes nothing."""
        return self == Span()


def asked_span(selection: Selection) -> Span:
    """The times of --from and --to. An edge that was not given stays open."""
    start = -LATEST_NS if selection.start_ns is None else int(selection.start_ns)
    end = LATEST_NS if selection.end_ns is None else int(selection.end_ns)
    return Span(min(max(start, -LATEST_NS), LATEST_NS), min(max(end, -LATEST_NS), LATEST_NS))


def overlapping(rows: Columns, window: Span) -> Array:
    """Which rows share time with a window or, having no length, lie in it."""
    start, end = rows["start_ns"], rows["end_ns"]
    return ((end > window.start) | (start >= window.start)) & ((start < window.end) | (end <= window.end))


def from_its_step(window: Span, selection: Selection, ranges: Columns, labels: Sequence[str]) -> Span:
    """A window with no chosen start begins with the `ProfilerStep` around its first call, if there is one."""
    if selection.nvtx is not None or selection.start_ns is not None:
        return window
    around = np.flatnonzero((ranges["start_ns"] < window.start) & (ranges["end_ns"] > window.start))
    steps = [row for row in around if family_name(labels[ranges["name"][row]]) == PROFILER_STEP]
    return Span(int(ranges["start_ns"][steps].max()), window.end) if steps else window


def no_work_error(
    name: str, selection: Selection, span: Span, work: Mapping[int, Span], noun: str = "NVTX range"
) -> TraceOverlapError:
    """Say why nothing was selected in the file `name`. `work` is where each device's operations lie, and `noun`
    is what the file's ranges are called."""
    if selection.device is not None and selection.device not in work:
        listed = ", ".join(map(str, sorted(work)[:32]))
        return TraceOverlapError(f"{name} has no GPU work on device {selection.device}. Choose from: {listed}.")
    if selection.nvtx is None and span.whole:
        return TraceOverlapError(f"The GPU work in {name} takes no time, so its times are damaged. Record it again.")
    chosen = [one for device, one in work.items() if selection.device in (None, device)]
    first, last = min(one.start for one in chosen), max(one.end for one in chosen)
    edges = []
    if span.start > -LATEST_NS:
        edges.append(f"from {format_instant(span.start)}")
    if span.end < LATEST_NS:
        edges.append(f"to {format_instant(span.end)}")
    if selection.nvtx is not None:
        part = "" if selection.start_ns is None and selection.end_ns is None else "the chosen part of "
        edges.append(f"({part}{noun} '{printable(selection.nvtx, 80)}')")
    problem = "holds no GPU work" if span.start < span.end else "is empty: it must end after it starts"
    whose = "The GPU work" if selection.device is None else f"The work of device {selection.device}"
    return TraceOverlapError(
        f"The window {' '.join(edges)} {problem}. {whose} in {name} lies between "
        f"{format_instant(first)} and {format_instant(last)}; choose a window that overlaps that."
    )
