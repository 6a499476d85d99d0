"""Sorting a timeline's ranges, calls and operations into lanes, few enough to read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.frameworks import communicating
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import CallKind, Memory, OpKind, StreamKind
from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.report.drawing.style import Style
from traceoverlap.whole_run.timeline import Timeline

View: TypeAlias = Literal["streams", "engines"]
VIEWS: tuple[View, ...] = ("streams", "engines")

MOST_DEVICES = 8
_MOST_STREAMS = 16  # over all devices
_MOST_THREADS = 4
_MOST_THREADS_OF_A_GPU = 2
_OWN_GPU = 0.8  # the share of a thread's operations from which it belongs to their GPU
_MOST_RANGE_LANES = 3
_OP_STYLES = {
    OpKind.KERNEL: Style.KERNEL,
    OpKind.GRAPH: Style.KERNEL,
    OpKind.UPLOAD: Style.UPLOAD,
    OpKind.DOWNLOAD: Style.DOWNLOAD,
    OpKind.PEER: Style.PEER,
    OpKind.MIGRATION: Style.MIGRATION,
}
_ENGINES = {
    "uploads": (Style.UPLOAD, Style.PAGEABLE_UPLOAD),
    "kernels": (Style.KERNEL, Style.LOCAL),
    "NCCL": (Style.COMMUNICATION,),
    "downloads": (Style.DOWNLOAD, Style.PAGEABLE_DOWNLOAD),
    "peer copies": (Style.PEER,),
}


class Layer(NamedTuple):
    """The rows of one table as bars. A row in lane -1 is not drawn."""

    table: str
    start: Array
    end: Array
    lane: Array
    style: Array

    def within(self, start_ns: int, end_ns: int) -> Array:
        begun = slice(int(np.searchsorted(self.start, end_ns, "right")))
        return np.flatnonzero((self.end[begun] >= start_ns) & (self.lane[begun] >= 0))


@dataclass(frozen=True)
class Lanes:
    timeline: Timeline
    names: list[str]
    ranges: Layer
    calls: Layer
    ops: Layer
    devices: dict[int, range]  # the lanes of the operations of each device that is drawn
    tops: dict[int, int]  # the first lane of each of those devices, which is that of its own thread if it has one

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.ranges, self.calls, self.ops


def _layer(trace: Trace, table: str, lane: Array, style: Array) -> Layer:
    rows = getattr(trace, table)
    return Layer(table, column(rows, "start_ns"), column(rows, "end_ns"), lane.astype(np.int16), style.astype(np.int8))


def _share_out(weight: Array, most: int) -> tuple[Array, Array, int]:
    """A lane for each of the heaviest rows and one for the rest: each row's lane, those rows, and the rest's count."""
    used = np.flatnonzero(weight)
    own = used if len(used) <= most else np.sort(used[np.argsort(-weight[used], kind="stable")[: most - 1]])
    lane = np.full(len(weight), len(own))
    lane[own] = np.arange(len(own))
    return lane, own, len(used) - len(own)


def _ranges(trace: Trace, names: list[str]) -> Layer:
    """The outer levels of the threads that have most ranges. A range around the whole window shows nothing."""
    start, end, thread = (column(trace.ranges, name) for name in ("start_ns", "end_ns", "thread"))
    inside = np.minimum(end, trace.end_ns) - np.maximum(start, trace.start_ns)
    shown = (inside > 0) & (inside < 0.98 * (trace.end_ns - trace.start_ns))
    lane, counts, levels = np.full(len(start), -1), np.bincount(thread[shown]), []
    for one in np.argsort(-counts, kind="stable")[: min(_MOST_RANGE_LANES, np.count_nonzero(counts))]:
        rows = np.flatnonzero(shown & (thread == one))
        depth = np.arange(len(rows)) - np.searchsorted(np.sort(end[rows]), start[rows], "right")
        levels += [(level, one, rows[depth == level]) for level in range(min(depth.max() + 1, _MOST_RANGE_LANES))]
    kept = sorted(levels, key=lambda level: level[0])[:_MOST_RANGE_LANES]
    for level, one, rows in sorted(kept, key=lambda level: level[1]):
        lane[rows] = len(names)
        owner = f" {column(trace.threads, 'tid')[one]}" if np.count_nonzero(counts) > 1 else ""
        names.append("" if level else f"NVTX{owner}")
    return _layer(trace, "ranges", lane, np.full(len(start), Style.RANGE))


def _gpu_of_threads(trace: Trace, drawn: list[int]) -> Array:
    """Per thread, the one GPU of several that it works for, or -1."""
    owner = np.full(trace.threads.num_rows, -1)
    if trace.devices.num_rows > 1:
        call = column(trace.ops, "call")
        thread, device = column(trace.calls, "thread")[call[call >= 0]], column(trace.ops, "device")[call >= 0]
        issued = np.bincount(thread, minlength=len(owner))
        for one in drawn:
            owner[np.bincount(thread[device == one], minlength=len(owner)) > _OWN_GPU * issued] = one
    return owner


def _threads(trace: Trace, weight: Array, most: int, prefix: str, names: list[str]) -> Array:
    """Add lanes for the threads that have any weight, and return the lane of each thread."""
    lane, own, others = _share_out(weight, most)
    first, tids = len(names), column(trace.threads, "tid")
    alone = len(own) == 1 and prefix == "host"
    names += ["host thread"] if alone else [f"{prefix} thread {tids[one]}" for one in own]
    if others:
        names.append(f"{others:,} more threads")
    return first + lane


def _calls(trace: Trace, lane_of_thread: Array) -> Layer:
    thread, kind = column(trace.calls, "thread"), column(trace.calls, "kind")
    waits = (kind >= CallKind.DEVICE_SYNC) & (kind <= CallKind.EVENT_QUERY)
    return _layer(trace, "calls", lane_of_thread[thread], np.where(waits, Style.WAIT, Style.CALL))


def op_styles(trace: Trace) -> Array:
    style = np.array([_OP_STYLES.get(kind, Style.LOCAL) for kind in OpKind], np.int8)[column(trace.ops, "kind")]
    pageable = column(trace.ops, "memory") == Memory.PAGEABLE
    style[pageable & (style == Style.UPLOAD)] = Style.PAGEABLE_UPLOAD
    style[pageable & (style == Style.DOWNLOAD)] = Style.PAGEABLE_DOWNLOAD
    style[communicating(trace) & (style == Style.KERNEL)] = Style.COMMUNICATION
    return np.asarray(style)


def stream_names(trace: Trace, rows: Array) -> list[str]:
    kinds, ids = (pick(column(trace.streams, name), rows).tolist() for name in ("kind", "id"))
    return [
        "no stream" if kind < 0 else "default stream" if kind == StreamKind.LEGACY else f"stream {number}"
        for kind, number in zip(kinds, ids, strict=True)
    ]


def _by_stream(trace: Trace, rows: Array, most: int) -> tuple[Array, list[str]]:
    """The legacy stream keeps its lane however little it does, because it holds the others up."""
    stream, took = column(trace.ops, "stream")[rows], column(trace.ops, "end_ns") - column(trace.ops, "start_ns")
    weight = np.bincount(stream, took[rows] + 1, trace.streams.num_rows).astype(np.float64)
    weight[(weight > 0) & (column(trace.streams, "kind") == StreamKind.LEGACY)] = np.inf
    lane, own, others = _share_out(weight, most)
    pids = column(trace.streams, "pid")
    shared = len(np.unique(pids[weight > 0])) > 1
    names = stream_names(trace, own)
    if shared:
        names = [f"process {pid} {name}" for pid, name in zip(pids[own], names, strict=True)]
    if others:
        names.append(f"{others:,} more streams")
    return lane[stream], names


def _by_engine(style: Array) -> tuple[Array, list[str]]:
    lane, names, counts = np.zeros(len(Style), np.int16), list[str](), np.bincount(style, minlength=len(Style))
    for name, styles in _ENGINES.items():
        if counts[list(styles)].any():
            lane[list(styles)] = len(names)
            names.append(name)
    return lane[style], names


def _ops(trace: Trace, rows: Array, style: Array, view: View, most_streams: int) -> tuple[Array, list[str]]:
    """For the operations of one GPU: the lane of each, counted from 0, and the names of the lanes."""
    moving = style[rows] == Style.MIGRATION
    others = rows[~moving]
    own, titles = _by_stream(trace, others, most_streams) if view == "streams" else _by_engine(style[others])
    lane = np.full(len(rows), len(titles))
    lane[~moving] = own
    return lane, [*titles, "migrations"] if moving.any() else titles


def check_view(view: str) -> None:
    if view not in VIEWS:
        raise TraceOverlapError(f"A timeline has no view {view!r}. Choose from: {', '.join(VIEWS)}.")


def sort_into_lanes(timeline: Timeline, view: View, most_devices: int | None = MOST_DEVICES) -> Lanes:
    """From the top: NVTX ranges, host threads, then for each device its own threads and its streams or engines."""
    check_view(view)
    trace, names = timeline.trace, list[str]()
    drawn = np.sort(column(trace.devices, "id"))[:most_devices].tolist()
    ranges, owner = _ranges(trace, names), _gpu_of_threads(trace, drawn)
    call_count = np.bincount(column(trace.calls, "thread"), minlength=len(owner))
    lane_of_thread = _threads(trace, call_count * (owner < 0), _MOST_THREADS, "host", names)

    style, most_streams = op_styles(trace), max(min(_MOST_STREAMS // len(drawn), 9), 3)
    lane, devices, tops = np.full(len(style), -1), {}, {}
    for one in drawn:
        tops[one], its_own = len(names), owner == one
        beside = _threads(trace, call_count * its_own, _MOST_THREADS_OF_A_GPU, f"GPU {one}", names)
        lane_of_thread[its_own] = beside[its_own]
        rows, first = np.flatnonzero(column(trace.ops, "device") == one), len(names)
        own, titles = _ops(trace, rows, style, view, most_streams)
        lane[rows] = first + own
        names += [f"GPU {one} {title}" if trace.devices.num_rows > 1 else title for title in titles]
        devices[one] = range(first, len(names))
    return Lanes(
        timeline, names, ranges, _calls(trace, lane_of_thread), _layer(trace, "ops", lane, style), devices, tops
    )
