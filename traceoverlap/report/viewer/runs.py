"""Packing one run for the viewer: every row if there is room, or else some stretches and a summary of the rest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import KERNEL_KINDS, NOUNS, Memory, OpKind
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Array, Trace, column, labels
from traceoverlap.measure.describe import several_processes
from traceoverlap.report.drawing.hover import MEMORY_WORDS
from traceoverlap.report.drawing.lanes import VIEWS, stream_names
from traceoverlap.report.drawing.style import LOOKS, Spec, Style
from traceoverlap.report.viewer.packing import Columns, pack
from traceoverlap.report.viewer.tracks import Drawn, Tracks
from traceoverlap.whole_run.timeline import Sketch, Timeline

MOST_OPS = 300_000  # of a run that is held whole
_MOST_ROWS = 1_500_000  # calls and operations
_ROWS_IN_STRETCHES = 200_000
_FEWEST_ROWS = 500
_SAMPLES = 4  # stretches from the start of a long run to its end
_BINS = 2_000
_LONGEST_NAME = 10_000
_ENGINES = {  # the lane, its style, and its style for pageable memory
    "upload": ("uploads", Style.UPLOAD, Style.PAGEABLE_UPLOAD),
    "compute": ("kernels", Style.KERNEL, Style.KERNEL),
    "download": ("downloads", Style.DOWNLOAD, Style.PAGEABLE_DOWNLOAD),
    "peer": ("peer copies", Style.PEER, Style.PEER),
}


class Lines(NamedTuple):
    """The source line of each call."""

    code: Array  # a place in `texts`, or -1
    texts: Sequence[str]


class _Held(NamedTuple):
    """The stretches whose rows are packed; None for the whole run."""

    ops: Intervals | None
    rest: Intervals | None

    def of(self, table: str) -> Intervals | None:
        """The phases and the loops are always held whole."""
        return {"ops": self.ops, "parts": None}.get(table, self.rest)


def _stretches(trace: Trace, wanted: Sequence[int], most_rows: int) -> Intervals:
    """As many rows around each wanted instant as at a few places from the run's start to its end."""
    starts = np.sort(np.concatenate([column(table, "start_ns") for table in (trace.ops, trace.calls)]), kind="stable")
    middles = np.append(np.searchsorted(starts, wanted), np.linspace(0, len(starts), _SAMPLES).astype(np.int64))
    each = max(most_rows // len(middles), 2)
    first = np.clip(middles - each // 2, 0, max(len(starts) - each, 0))
    bounds = np.clip(np.concatenate([[trace.start_ns], starts[1:], [trace.end_ns]]), trace.start_ns, trace.end_ns)
    return union(bounds[first], bounds[np.minimum(first + each, len(starts))])


def _choices(trace: Trace, wanted: Sequence[int]) -> Iterator[_Held]:
    """From the most detail to the least. The operations are the last to go."""
    if trace.ops.num_rows <= MOST_OPS:
        if trace.ops.num_rows + trace.calls.num_rows <= _MOST_ROWS:
            yield _Held(None, None)
        yield _Held(None, _stretches(trace, wanted, _ROWS_IN_STRETCHES // 4))
    most_rows = min(_ROWS_IN_STRETCHES, (trace.ops.num_rows + trace.calls.num_rows) // 2)
    while most_rows >= _FEWEST_ROWS:
        stretches = _stretches(trace, wanted, most_rows)
        yield _Held(stretches, stretches)
        most_rows //= 3


def _kept(tracks: Tracks, tables: dict[str, Drawn], held: _Held) -> dict[str, Array]:
    """Per table, the rows in the held stretches, and those that they point to."""
    kept = {}
    for table, rows in tables.items():
        spans = held.of(table)
        inside = True if spans is None else spans.within(rows.start - 1, rows.end + 1) > 0
        kept[table] = (rows.track >= 0) & inside
    timeline = tracks.timeline
    calls = column(timeline.trace.ops, "call")[kept["ops"]]
    blockers = np.append(column(timeline.waits, "blocker")[kept["ops"]], timeline.holds.blocker[kept["calls"]])
    kept["calls"][calls[calls >= 0]] = kept["ops"][blockers[blockers >= 0]] = True
    return {table: np.flatnonzero(mask) for table, mask in kept.items()}


def _summary(rows: Drawn, edges: Array) -> dict[int, list[int]]:
    """Per track, the percentage of each bin that it covers. A bin with anything in it has at least 1."""
    order = np.argsort(rows.track, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(rows.track[order])) + 1)
    return {
        int(rows.track[mine[0]]): _percent(union(rows.start[mine], rows.end[mine]).shares(edges))
        for mine in groups
        if len(mine) and rows.track[mine[0]] >= 0
    }


def _percent(shares: Array) -> list[int]:
    return list(np.ceil(shares * 100).astype(int).tolist())


def _used(codes: Array, texts: Sequence[str]) -> tuple[Array, list[str]]:
    """Codes for only the texts that are used. -1 becomes an empty text."""
    used, new_codes = np.unique(codes, return_inverse=True)
    return new_codes, [printable(texts[code], _LONGEST_NAME) if code >= 0 else "" for code in used.tolist()]


def _op_names(trace: Trace, rows: Array) -> tuple[Array, list[str]]:
    """A kernel has its own name, and anything else a name such as ``pageable upload``."""
    kind, memory = (column(trace.ops, name)[rows].astype(np.int32) for name in ("kind", "memory"))
    nouns = [MEMORY_WORDS.get(memory, "") + NOUNS.get(kind, "") for kind in OpKind for memory in Memory]
    own = len(nouns) + column(trace.ops, "name")[rows]
    return _used(np.where(np.isin(kind, KERNEL_KINDS), own, kind * len(Memory) + memory), nouns + labels(trace.ops))


def _details(timeline: Timeline, lines: Lines, kept: dict[str, Array]) -> tuple[dict[str, Columns], Spec]:
    """What the hovers need: more columns, and the texts that their codes stand for."""
    trace, (ops, calls, ranges) = timeline.trace, (kept[table] for table in ("ops", "calls", "ranges"))

    def renumbered(rows: Array, among: Array) -> Array:
        return np.where(np.isin(rows, among, kind="table"), np.searchsorted(among, rows), -1)

    names = {
        "ops": _op_names(trace, ops),
        "calls": _used(column(trace.calls, "name")[calls], labels(trace.calls)),
        "ranges": _used(column(trace.ranges, "name")[ranges], labels(trace.ranges)),
    }
    line, line_texts = _used(lines.code[calls], lines.texts)
    is_kernel = np.isin(column(trace.ops, "kind")[ops], KERNEL_KINDS)
    full_name, full_names = _used(
        np.where(is_kernel, column(trace.ops, "full_name")[ops], -1), labels(trace.ops, "full_name")
    )
    columns: dict[str, Columns] = {
        "ops": {
            "fullName": full_name,
            "id": column(trace.ops, "correlation")[ops],
            "stream": column(trace.ops, "stream")[ops],
            "bytes": column(trace.ops, "bytes")[ops],
            "call": renumbered(column(trace.ops, "call")[ops], calls),
            "rule": column(timeline.waits, "rule")[ops],
            "blocker": renumbered(column(timeline.waits, "blocker")[ops], ops),
        },
        "calls": {
            "thread": column(trace.calls, "thread")[calls],
            "line": line,
            "rule": timeline.holds.reason[calls],
            "blocker": renumbered(timeline.holds.blocker[calls], ops),
        },
        "ranges": {"thread": column(trace.ranges, "thread")[ranges]},
    }
    texts = {
        "names": {table: texts for table, (_, texts) in names.items()},
        "fullNames": full_names,
        "lines": line_texts,
        "streams": stream_names(trace, np.arange(trace.streams.num_rows)),
        "processes": column(trace.streams, "pid").tolist() if several_processes(trace) else None,
        "threads": column(trace.threads, "tid").tolist(),
    }
    return {table: columns[table] | {"name": codes} for table, (codes, _) in names.items()}, texts


def _pack(tracks: Tracks, lines: Lines, edges: Array, held: _Held) -> str:
    trace, tables = tracks.timeline.trace, tracks.tables
    kept, origin = _kept(tracks, tables, held), trace.start_ns
    details, texts = _details(tracks.timeline, lines, kept)
    bins = np.linspace(0, trace.end_ns - origin, _BINS + 1).astype(np.int64)
    columns: dict[str, Columns] = {"edges": {"start": edges - origin}}
    stretches, shares = {}, dict[int, list[int]]()
    for table, rows in tables.items():
        start, end, track = (values[kept[table]] for values in rows)
        columns[table] = {"start": start - origin, "length": end - start, "track": track} | details.get(table, {})
        if (spans := held.of(table)) is not None:
            stretches[table] = (np.column_stack(spans) - origin).tolist()
            shares |= _summary(rows, bins + origin)
    header = {"origin": origin, "length": trace.end_ns - origin, "lanes": tracks.lanes, "tracks": tracks.specs}
    summary = {"edges": bins.tolist(), "shares": shares} if stretches else None
    return pack(header | texts | {"strip": tracks.strip, "held": stretches, "summary": summary}, columns)


def pack_run(tracks: Tracks, lines: Lines, edges: Array, wanted: Sequence[int], most_bytes: int) -> str:
    """`edges` are those of the steps. Where not all rows fit, those around the `wanted` instants are kept."""
    packed = ""
    for held in _choices(tracks.timeline.trace, wanted):
        if len(packed := _pack(tracks, lines, edges, held)) <= most_bytes:
            break
    return packed


def pack_sketch(sketch: Sketch) -> str:
    """A run without rows: each engine is a track that has only its summary."""
    devices, origin = sorted({device for device, _ in sketch.busy}), int(sketch.edges[0])
    keys = [(device, engine) for device in devices for engine in _ENGINES if (device, engine) in sketch.busy]
    lanes, tracks = [], []
    for place, (device, engine) in enumerate(keys):
        name, plain, pageable = _ENGINES[engine]
        look = LOOKS[pageable if (device, engine) in sketch.pageable else plain].name
        lanes.append({"place": place, "name": f"GPU {device} {name}" if len(devices) > 1 else name})
        tracks.append({"table": "ops", "look": look, "lane": dict.fromkeys(VIEWS, place), "device": device})
    edges, nothing = sketch.edges - origin, np.empty(0, np.int64)
    summary = {"edges": edges.tolist(), "shares": [_percent(sketch.busy[key]) for key in keys]}
    header = {"origin": origin, "length": int(edges[-1]), "lanes": dict.fromkeys(VIEWS, lanes), "tracks": tracks}
    tables = {"edges": {"start": edges[[0, -1]]}, "ops": dict.fromkeys(("start", "length", "track"), nothing)}
    return pack(header | {"held": {"ops": []}, "summary": summary}, tables)
