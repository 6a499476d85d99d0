"""Both timelines in the JSON trace event format, which Perfetto opens, with an arrow from each blocker to the blocked.

Each timeline is a process, with a track for each stream and host thread. Events are written as text in batches, since
a dictionary for each would take several times as long and as much memory.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import OpKind, StreamKind
from traceoverlap.core.trace import Array, Trace, column, labels
from traceoverlap.measure.describe import several_processes
from traceoverlap.report.export.nesting import spread
from traceoverlap.report.tables import KINDS, MEMORIES
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import Timeline

IN_FULL = 100_000  # operations; a larger window leaves the details out, so that the viewer can still load it
_BATCH = 50_000
_EXACT_NS = 2**43 * 1000  # viewers hold microseconds in a double, which keeps nanoseconds only up to here


class _Slices(NamedTuple):
    """Where the rows of a table are drawn."""

    tid: Array
    start: Array
    end: Array


def _rows(*columns: Array) -> Iterator[tuple[Any, ...]]:
    for first in range(0, len(columns[0]), _BATCH):
        yield from zip(*(one[first : first + _BATCH].tolist() for one in columns), strict=True)


def _origin_ns(trace: Trace) -> int:
    """What the file's times count from: 0, or a round time shortly before a window on a clock that began in 1970."""
    return 0 if trace.end_ns < _EXACT_NS else (trace.start_ns // 10**12 - 1) * 10**12


def _microseconds(ns: int) -> str:
    """With every digit, which a float would lose."""
    whole, rest = divmod(abs(ns), 1000)
    sign = "-" if ns < 0 else ""
    return f"{sign}{whole}.{rest:03}"


def _quoted(table: pa.Table, name: str = "name") -> list[str]:
    return [json.dumps(label) for label in labels(table, name)]


def _stream_tracks(trace: Trace) -> tuple[Array, list[str]]:
    """Each operation's owner, and the owners' names: the streams by GPU, then each GPU's migrations."""
    streams, gpus = trace.streams.to_pylist(), np.sort(column(trace.devices, "id"))
    several = several_processes(trace)
    order = sorted(range(len(streams)), key=lambda row: [streams[row][key] for key in ("device", "pid", "id")])
    names = [
        f"Stream {one['id']} (GPU {one['device']}"
        + (", default" if one["kind"] == StreamKind.LEGACY else "")
        + (f", process {one['pid']}" if several else "")
        + ")"  # Perfetto puts the track's number after its name
        for one in (streams[row] for row in order)
    ]
    stream, migrating = column(trace.ops, "stream"), len(streams) + np.searchsorted(gpus, column(trace.ops, "device"))
    owner = np.where(stream < 0, migrating, pick(np.argsort(order), stream))
    return owner, names + [f"Managed memory (GPU {gpu})" for gpu in gpus]


def _details(timeline: Timeline) -> Iterator[str]:
    ops, waits = timeline.trace.ops, timeline.waits
    rules, waited = _quoted(waits, "rule"), column(ops, "start_ns") - column(waits, "issued_ns")
    own = (column(ops, name) for name in ("kind", "correlation", "bytes", "memory", "full_name"))
    full_names = _quoted(ops, "full_name")
    for kind, correlation, size, memory, name, rule, waited_ns in _rows(*own, column(waits, "rule"), waited):
        moved = f',"bytes":{size}' if size else ""
        if memory:
            moved += f',"memory":"{MEMORIES[memory]}"'
        facts = f'"correlation":{correlation},"rule":{rules[rule]},"waited_ns":{waited_ns}{moved}'
        if kind == OpKind.KERNEL:
            facts += f',"full_name":{full_names[name]}'
        yield f',"cat":"{KINDS[kind]}","args":{{{facts}}}'


class _Process:
    """The events of one timeline. The numbers of processes, threads and flows are unique over the file."""

    def __init__(self, title: str, timeline: Timeline, numbers: Iterator[int], flows: Iterator[int]) -> None:
        self._origin_ns = _origin_ns(timeline.trace)
        if self._origin_ns:
            title += f", from {self._origin_ns // 10**9}s"
        self._timeline, self._numbers, self._flows, self._pid = timeline, numbers, flows, next(numbers)
        self._headings = [{"ph": "M", "name": "process_name", "pid": self._pid, "args": {"name": title}}]

    def _place(self, table: pa.Table, owner: Array, names: list[str], *, nested: bool = False) -> _Slices:
        start, end = (column(table, name) - self._origin_ns for name in ("start_ns", "end_ns"))
        end = np.maximum(end, start + 1)  # an arrow cannot end on a slice of no length
        track, tracks = spread(owner, start, end, nested=nested)
        tids = [next(self._numbers) for _ in tracks]
        for tid, (one, lane) in zip(tids, tracks, strict=True):
            named = {"name": f"{names[one]} [{lane + 1}]" if lane else names[one]}
            self._headings.append({"ph": "M", "name": "thread_name", "pid": self._pid, "tid": tid, "args": named})
        return _Slices(np.array(tids, np.int64)[track], start, end)

    def _place_on_host(self, table: pa.Table, what: str, *, nested: bool = False) -> _Slices:
        names = [f"{what} (thread {tid})" for tid in column(self._timeline.trace.threads, "tid")]
        return self._place(table, column(table, "thread"), names, nested=nested)

    def _slices(self, table: pa.Table, place: _Slices, details: Iterator[str] | None = None) -> Iterator[str]:
        names, rows = _quoted(table), _rows(column(table, "name"), *place)
        for (name, tid, start, end), more in zip(rows, details or itertools.repeat(""), strict=False):
            times = f'"ts":{_microseconds(start)},"dur":{_microseconds(end - start)}'
            yield f'{{"ph":"X","name":{names[name]},"pid":{self._pid},"tid":{tid},{times}{more}}}'

    def _arrows(self, source: _Slices, cause: Array, ops: _Slices) -> Iterator[str]:
        """`cause` is each operation's row in `source`, or -1. An end attaches to the slice that is open at its time."""
        rows = np.flatnonzero(cause >= 0)
        rows = rows[source.start[cause[rows]] <= ops.start[rows]]
        rules, rule = _quoted(self._timeline.waits, "rule"), column(self._timeline.waits, "rule")
        ends = source.tid[cause[rows]], source.start[cause[rows]], ops.tid[rows], ops.start[rows]
        for why, tid, start, to_tid, to_start in _rows(rule[rows], *ends):
            flow = f'"cat":"wait","name":{rules[why]},"id":{next(self._flows)},"pid":{self._pid}'
            yield f'{{"ph":"s",{flow},"tid":{tid},"ts":{_microseconds(start)}}}'
            yield f'{{"ph":"f","bp":"e",{flow},"tid":{to_tid},"ts":{_microseconds(to_start)}}}'

    def events(self, in_full: bool) -> Iterator[str]:
        trace, blocker = self._timeline.trace, column(self._timeline.waits, "blocker")
        ops = self._place(trace.ops, *_stream_tracks(trace))
        yield from self._slices(trace.ops, ops, _details(self._timeline) if in_full else None)
        if in_full or trace.ranges.num_rows <= IN_FULL:
            yield from self._slices(trace.ranges, self._place_on_host(trace.ranges, "NVTX", nested=True))
        if in_full:
            calls = self._place_on_host(trace.calls, "CUDA calls")
            yield from self._slices(trace.calls, calls)
            yield from self._arrows(calls, np.where(blocker < 0, column(trace.ops, "call"), -1), ops)
        yield from self._arrows(ops, np.where(in_full | (pick(ops.tid, blocker) != ops.tid), blocker, -1), ops)
        yield from map(json.dumps, self._headings)


def is_in_full(diagnosis: Diagnosis) -> bool:
    """If not, the file has no calls, no arguments and no arrows within a stream."""
    trace = diagnosis.study.trace
    return bool(trace.ops.num_rows <= IN_FULL and trace.calls.num_rows + trace.ranges.num_rows <= 5 * IN_FULL)


def _events(diagnosis: Diagnosis, timelines: Iterator[Timeline]) -> Iterator[str]:
    counters, in_full = (itertools.count(1), itertools.count(1)), is_in_full(diagnosis)
    yield from _Process("Recorded", next(timelines), *counters).events(in_full)
    fixes = ", ".join(
        dict.fromkeys(change.fix for change in diagnosis.result.changes if change.cause in diagnosis.fixes)
    )
    yield from _Process(f"Possible ({fixes or 'no fix'})", next(timelines), *counters).events(in_full)


def write_perfetto(diagnosis: Diagnosis, timelines: Iterator[Timeline], file: BinaryIO) -> None:
    """`timelines` gives the recorded run, then the possible one."""
    origin_ns = _origin_ns(diagnosis.study.trace)
    base = f'"baseTimeNanoseconds":{origin_ns},' if origin_ns else ""
    file.write(f'{{"displayTimeUnit":"ns",{base}"traceEvents":['.encode())
    events, separator = _events(diagnosis, timelines), b"\n"
    while batch := list(itertools.islice(events, _BATCH)):
        file.write(separator + ",\n".join(batch).encode())
        separator = b",\n"
    file.write(b"\n]}\n")
