"""Both timelines in the JSON trace event format, which Perfetto opens, with an arrow from each blocker to the blocked.

Each timeline has a process for its host threads and one for each GPU. Events are written as text in batches, since
a dictionary for each would take several times as long and as much memory.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.timeline import Timeline, possible_timeline, recorded_timeline
from traceoverlap.graph.neighbours import pick
from traceoverlap.report.export.table import KINDS, MEMORIES
from traceoverlap.report.export.tracks import spread
from traceoverlap.schema import StreamKind
from traceoverlap.trace import Array, Trace, column, labels

IN_FULL = 100_000  # operations; a larger window leaves the details out, so that the viewer can still load it
_BATCH = 50_000


class _Slices(NamedTuple):
    """Where the rows of a table are drawn."""

    pid: Array
    tid: Array
    start: Array
    end: Array


def _rows(*columns: Array) -> Iterator[tuple[Any, ...]]:
    for first in range(0, len(columns[0]), _BATCH):
        yield from zip(*(one[first : first + _BATCH].tolist() for one in columns), strict=True)


def _quoted(table: Any, name: str = "name") -> list[str]:
    return [json.dumps(label) for label in labels(table, name)]


class _Writer:
    """Hands out the numbers of processes, threads and flows, which are unique over the file."""

    def __init__(self, in_full: bool) -> None:
        self._in_full = in_full
        self._next_id = 1
        self._flows = itertools.count(1)
        self._headings: list[dict[str, Any]] = []

    def _add(self, kind: str, name: str, pid: int | None = None) -> int:
        """A new process, or a new thread of `pid`."""
        number, self._next_id = self._next_id, self._next_id + 1
        place = {"ph": "M", "pid": pid or number, "tid": number if pid else 0}
        self._headings.append(place | {"name": f"{kind}_name", "args": {"name": name}})
        self._headings.append(place | {"name": f"{kind}_sort_index", "args": {"sort_index": number}})
        return number

    def _place(self, table: Any, owner: Array, homes: dict[int, tuple[int, str]], nested: bool = False) -> _Slices:
        """`homes` has each owner's process and the name of its track."""
        start = column(table, "start_ns")
        end = np.maximum(column(table, "end_ns"), start + 1)  # an arrow cannot end on a slice of no length
        track, tracks = spread(owner, start, end, nested=nested)
        pids = [homes[one][0] for one, _ in tracks]
        tids = [
            self._add("thread", homes[one][1] + f" ({lane + 1})" * bool(lane), homes[one][0]) for one, lane in tracks
        ]
        return _Slices(np.array(pids, np.int64)[track], np.array(tids, np.int64)[track], start, end)

    def _place_ops(self, title: str, trace: Trace) -> _Slices:
        gpus = {
            one["id"]: self._add("process", f"{title}: GPU {one['id']} {one['name']}".strip())
            for one in trace.devices.to_pylist()
        }
        streams = trace.streams.to_pylist()
        several = len({one["pid"] for one in streams}) > 1
        homes = {len(streams) + index: (pid, "managed memory") for index, pid in enumerate(gpus.values())}
        for row, one in enumerate(streams):
            name = f"stream {one['id']}" + " (default)" * (one["kind"] == StreamKind.LEGACY)
            homes[row] = gpus.get(one["device"], 0), f"process {one['pid']}, " * several + name
        stream, ids = column(trace.ops, "stream"), column(trace.devices, "id")
        order = np.argsort(ids)
        gpu = order[np.searchsorted(ids[order], column(trace.ops, "device"))]
        return self._place(trace.ops, np.where(stream < 0, len(streams) + gpu, stream), homes)

    def _place_on_host(self, trace: Trace, table: Any, host: int, what: str) -> _Slices:
        homes = {row: (host, f"thread {one['tid']}: {what}") for row, one in enumerate(trace.threads.to_pylist())}
        return self._place(table, column(table, "thread"), homes, nested=what == "NVTX")

    def _arrows(self, timeline: Timeline, rows: Array, source: _Slices, at: Array, target: _Slices) -> Iterator[str]:
        """An arrow's ends attach to the slices that are open on their tracks at their times."""
        rows, at = (one[source.start[at] <= target.start[rows]] for one in (rows, at))
        rules = _quoted(timeline.waits, "rule")
        ends = source.pid[at], source.tid[at], source.start[at], target.pid[rows], target.tid[rows], target.start[rows]
        for rule, pid, tid, start, to_pid, to_tid, to_start in _rows(column(timeline.waits, "rule")[rows], *ends):
            flow = f'"cat":"wait","name":{rules[rule]},"id":{next(self._flows)}'
            yield f'{{"ph":"s",{flow},"pid":{pid},"tid":{tid},"ts":{start / 1000:.3f}}}'
            yield f'{{"ph":"f","bp":"e",{flow},"pid":{to_pid},"tid":{to_tid},"ts":{to_start / 1000:.3f}}}'

    def events(self, title: str, timeline: Timeline) -> Iterator[str]:
        trace, blocker = timeline.trace, column(timeline.waits, "blocker")
        ops = self._place_ops(title, trace)
        yield from _slices(trace.ops, ops, _details(timeline) if self._in_full else None)
        blocked = blocker >= 0
        if not self._in_full:
            blocked &= pick(ops.tid, blocker) != ops.tid
        yield from self._arrows(timeline, np.flatnonzero(blocked), ops, blocker[blocked], ops)

        with_ranges = 0 < trace.ranges.num_rows <= 2 * IN_FULL
        host = self._add("process", f"{title}: host") if self._in_full or with_ranges else 0
        if with_ranges:
            yield from _slices(trace.ranges, self._place_on_host(trace, trace.ranges, host, "NVTX"))
        if self._in_full:
            calls, call = self._place_on_host(trace, trace.calls, host, "CUDA calls"), column(trace.ops, "call")
            yield from _slices(trace.calls, calls)
            issued = (blocker < 0) & (call >= 0)
            yield from self._arrows(timeline, np.flatnonzero(issued), calls, call[issued], ops)
        yield from map(json.dumps, self._headings)
        self._headings.clear()


def _slices(table: Any, place: _Slices, details: Iterator[str] | None = None) -> Iterator[str]:
    names = _quoted(table)
    rows = _rows(column(table, "name"), *place)
    for (name, pid, tid, start, end), more in zip(rows, details or itertools.repeat(""), strict=False):
        times = f'"ts":{start / 1000:.3f},"dur":{(end - start) / 1000:.3f}'
        yield f'{{"ph":"X","name":{names[name]},"pid":{pid},"tid":{tid},{times}{more}}}'


def _details(timeline: Timeline) -> Iterator[str]:
    ops, waits = timeline.trace.ops, timeline.waits
    rules, waited = _quoted(waits, "rule"), column(ops, "start_ns") - column(waits, "issued_ns")
    own = (column(ops, name) for name in ("kind", "correlation", "bytes", "memory"))
    for kind, correlation, size, memory, rule, waited_ns in _rows(*own, column(waits, "rule"), waited):
        moved = f',"bytes":{size}' * bool(size) + f',"memory":"{MEMORIES[memory]}"' * bool(memory)
        facts = f'"correlation":{correlation},"rule":{rules[rule]},"waited_ns":{waited_ns}{moved}'
        yield f',"cat":"{KINDS[kind]}","args":{{{facts}}}'


def is_in_full(diagnosis: Diagnosis) -> bool:
    """If not, the file has no calls, no arguments and no arrows within a stream."""
    trace = diagnosis.study.trace
    return bool(trace.ops.num_rows <= IN_FULL and trace.calls.num_rows <= 4 * IN_FULL)


def write_perfetto(diagnosis: Diagnosis, file: BinaryIO) -> None:
    writer, separator = _Writer(is_in_full(diagnosis)), b""

    def events() -> Iterator[str]:
        yield from writer.events("Recorded", recorded_timeline(diagnosis.study))
        fixes = ", ".join(dict.fromkeys(step.fix for step in diagnosis.result.plan))
        yield from writer.events(f"Possible ({fixes or 'no fix'})", possible_timeline(diagnosis))

    file.write(b'{"displayTimeUnit":"ns","traceEvents":[\n')
    remaining = events()
    while batch := list(itertools.islice(remaining, _BATCH)):
        file.write(separator + ",\n".join(batch).encode())
        separator = b",\n"
    file.write(b"\n]}\n")
