"""Sorting a timeline's ranges, calls and operations into lanes, few enough to read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from traceoverlap.analysis.timeline import Timeline
from traceoverlap.errors import TraceOverlapError
from traceoverlap.frameworks import communicating
from traceoverlap.graph.neighbours import pick
from traceoverlap.report.drawing.style import Style
from traceoverlap.schema import CallKind, Memory, OpKind, StreamKind
from traceoverlap.trace import Array, Trace, column

View: TypeAlias = Literal["streams", "engines"]
VIEWS: tuple[View, ...] = ("streams", "engines")

MOST_DEVICES = 8
_MOST_STREAMS = 16  # over all devices
_MOST_THREADS = 4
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
    devices: dict[int, range]  # the lanes of each device that is drawn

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


def _calls(trace: Trace, names: list[str]) -> Layer:
    thread, kind = column(trace.calls, "thread"), column(trace.calls, "kind")
    lane, own, others = _share_out(np.bincount(thread), _MOST_THREADS)
    first, tids = len(names), column(trace.threads, "tid")
    names += ["host thread"] if len(own) == 1 else [f"host thread {tids[one]}" for one in own]
    names += [f"{others:,} more threads"] * bool(others)
    waits = (kind >= CallKind.DEVICE_SYNC) & (kind <= CallKind.EVENT_QUERY)
    return _layer(trace, "calls", first + lane[thread], np.where(waits, Style.WAIT, Style.CALL))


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
    names = [f"process {pid} " * shared + name for pid, name in zip(pids[own], stream_names(trace, own), strict=True)]
    return lane[stream], names + [f"{others:,} more streams"] * bool(others)


def _by_engine(style: Array) -> tuple[Array, list[str]]:
    lane, names, counts = np.zeros(len(Style), np.int16), list[str](), np.bincount(style, minlength=len(Style))
    for name, styles in _ENGINES.items():
        if counts[list(styles)].any():
            lane[list(styles)] = len(names)
            names.append(name)
    return lane[style], names


def _ops(trace: Trace, view: View, names: list[str]) -> tuple[Layer, dict[int, range]]:
    style, device, ids = op_styles(trace), column(trace.ops, "device"), np.sort(column(trace.devices, "id"))
    lane, devices, drawn = np.full(len(style), -1), {}, ids[:MOST_DEVICES].tolist()
    for one in drawn:
        here, first = device == one, len(names)
        rows = np.flatnonzero(here & (style != Style.MIGRATION))
        most = max(min(_MOST_STREAMS // len(drawn), 9), 3)
        own, titles = _by_stream(trace, rows, most) if view == "streams" else _by_engine(style[rows])
        lane[rows] = first + own
        if (migrations := here & (style == Style.MIGRATION)).any():
            lane[migrations] = first + len(titles)
            titles.append("migrations")
        names += [f"GPU {one} {title}" if len(ids) > 1 else title for title in titles]
        devices[one] = range(first, len(names))
    return _layer(trace, "ops", lane, style), devices


def check_view(view: str) -> None:
    if view not in VIEWS:
        raise TraceOverlapError(f"A timeline has no view {view!r}. Choose from: {', '.join(VIEWS)}.")


def sort_into_lanes(timeline: Timeline, view: View) -> Lanes:
    """From the top: NVTX ranges, host threads, then each device's streams or engines."""
    check_view(view)
    names: list[str] = []
    ranges, calls = _ranges(timeline.trace, names), _calls(timeline.trace, names)
    return Lanes(timeline, names, ranges, calls, *_ops(timeline.trace, view, names))
