"""An export with too many rows to hold: its window, and all of its operations, a slab of time at a time.

Rows can stand in any order. So one pass deals the operations out to a temporary file for each slab.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Selection, Times
from traceoverlap.readers.kernel_names import short_kernel_name
from traceoverlap.readers.limits import LATEST_NS, LONGEST_CAPTURE_NS
from traceoverlap.readers.nsys.annotations import NVTX
from traceoverlap.readers.nsys.calls import CALLS, scan_calls
from traceoverlap.readers.nsys.database import Database, as_integer, opened_database
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.diagnostics import check_export
from traceoverlap.readers.nsys.named_range import range_span
from traceoverlap.readers.nsys.ops import COPIES, GRAPHS, KERNELS, OP_TABLES, copy_details, op_columns, scan_ops
from traceoverlap.readers.nsys.reading import ID_BITS, IdRanges, Reading
from traceoverlap.readers.nsys.syncs import RECORDS, WAITS
from traceoverlap.readers.rows import Columns, Index, keep, size
from traceoverlap.readers.source import Progress
from traceoverlap.readers.values import LARGEST_COPY, is_time, within
from traceoverlap.readers.window import Span, asked_span, overlapping

SLAB_OPS = 1_000_000
_SAMPLES = 4_096  # rows, by which the export's rows in a window are estimated and its slabs are chosen
_TABLES = (CALLS, WAITS, RECORDS, NVTX, *OP_TABLES)
_FIELDS = {"start_ns": "i8", "end_ns": "i8", "bytes": "i8", "device": "i4", "name": "i4", "kind": "i1", "memory": "i1"}
_OP = np.dtype(list(_FIELDS.items()))


class Slab(NamedTuple):
    """The operations that begin in a stretch of time, or last into it. Their times are not clipped."""

    span: Span
    ops: Array  # with the fields of _OP; a name is a code into `LongExport.names`, or -1
    is_new: Array  # which of them no earlier slab had


def _sampled_starts(db: Database, tables: tuple[str, ...]) -> tuple[Times, float]:
    """The starts of evenly spaced rows, and how many rows each stands for."""
    every, starts = max(sum(map(db.count, tables)) // _SAMPLES, 1), []
    for table in (table for table in tables if db.has(table, "start")):
        starts += db.sample(table, as_integer(db.number(table, "start")), every)
    found = np.array([start for start in starts if start is not None], np.int64)
    return np.sort(found[is_time(found)]), every


def _asked(db: Database, selection: Selection) -> tuple[Span, Span]:
    """The span of the named ranges, and the part of it that the user's times leave."""
    marked, asked = Span() if selection.nvtx is None else range_span(db, selection.nvtx), asked_span(selection)
    return marked, Span(max(marked.start, asked.start), min(marked.end, asked.end))


class LongExport:
    """`rows` estimates those of the window. `op_starts` are those of evenly spaced operations in it."""

    def __init__(self, db: Database, selection: Selection, folder: Path) -> None:
        self._reading, self._selection, self._folder = Reading(db), selection, folder
        marked, self._span = _asked(db, selection)
        starts, _ = _sampled_starts(db, _TABLES)
        inside = (starts >= self._span.start) & (starts <= self._span.end)
        self.rows = round(inside.mean() * sum(map(db.count, _TABLES))) if len(starts) else 0
        self._marked, self._lock = marked, threading.Lock()

    def deal_out(self) -> Span | None:
        """Make the one pass over the operations. Return the window, or None if no operation lies in it."""
        starts, every = _sampled_starts(self._reading.db, tuple(OP_TABLES))
        if not len(starts):
            return None
        self._middle_ns, span = int(starts[len(starts) // 2]), self._span
        if self._marked.end == span.end < asked_span(self._selection).end:
            span = Span(span.start, min(self._issued_until(), asked_span(self._selection).end))
        self.op_starts = starts[(starts > span.start) & (starts < span.end)]
        self._edges = np.unique(self.op_starts[:: max(round(SLAB_OPS / every), 1)])[1:]
        self._first_ns, self._last_ns, db = LATEST_NS, -LATEST_NS, self._reading.db
        for table, what in OP_TABLES.items():
            db.require(table, "start", "end", "deviceId", "streamId", *["copyKind"] * (table == COPIES))
            columns = {
                name: sql for name, sql in op_columns(self._reading, table).items() if name in (*_FIELDS, "copy")
            }
            where = self._reading.touching(table, span)
            db.scan(table, columns, where, partial(self._deal_out, table, span), stage=f"Measuring {what}")
        if self._first_ns == LATEST_NS:
            return None
        start = self._first_call() if span.start == -LATEST_NS else span.start
        self.window = Span(start, self._last_ns if span.end == LATEST_NS else span.end)
        ids = [string for (string,) in self._reading.string_ids.values]
        strings = db.strings(ids)
        self.names = [short_kernel_name(strings.get(string, "")) for string in ids]
        return self.window if self.window.start < self.window.end else None

    @property
    def unusable_ops(self) -> int:
        return self._reading.tally["unusable_ops"]

    def gpu_name(self, device: int) -> str:
        return Gpus(self._reading.db).find(0, device).name

    def _deal_out(self, table: str, span: Span, raw: Columns) -> Columns:
        start, end, device = raw["start_ns"], raw["end_ns"], raw["device"]
        usable = (start > self._middle_ns - LONGEST_CAPTURE_NS) & (end < self._middle_ns + LONGEST_CAPTURE_NS)
        usable &= (start <= end) & (device >= 0) & (device < 2**31)
        self._reading.tally.add("unusable_ops", ~usable)
        chosen = True if self._selection.device is None else device == self._selection.device
        keep(raw, usable & chosen & overlapping(raw, span))
        ops = np.zeros(size(raw), _OP)
        ops["kind"] = {KERNELS: OpKind.KERNEL, GRAPHS: OpKind.GRAPH}.get(table, OpKind.MEMSET)
        ops["name"] = self._reading.string_ids.encode(raw["name"]) if table == KERNELS else -1
        details = copy_details(self._reading, raw) if table == COPIES else {}
        for name, values in ({key: raw[key] for key in ("start_ns", "end_ns", "device")} | details).items():
            ops[name] = values
        ops["bytes"] = within(raw["bytes"], 0, LARGEST_COPY, 0) if "bytes" in raw else 0
        slab = np.searchsorted(self._edges, ops["start_ns"], "right")
        with self._lock:
            self._first_ns = int(ops["start_ns"].min(initial=self._first_ns))
            self._last_ns = int(ops["end_ns"].max(initial=self._last_ns))
            for number in np.flatnonzero(np.bincount(slab)):
                with (self._folder / str(number)).open("ab") as file:
                    file.write(ops[slab == number].data)
        return {"nothing": np.zeros(0)}

    def _call_ids(self, span: Span) -> IdRanges:
        """The least and the greatest correlation id of each process's calls in a span."""
        db = self._reading.db

        def extremes(raw: Columns) -> Columns:
            process, number = raw["thread"] >> ID_BITS, raw["correlation"]
            found = [(one, number[process == one].min(), number[process == one].max()) for one in np.unique(process)]
            return dict(zip(("process", "low", "high"), np.array(found, np.int64).reshape(-1, 3).T, strict=True))

        columns = {"thread": db.number(CALLS, "globalTid"), "correlation": db.number(CALLS, "correlationId")}
        inside = f"{self._reading.starting(CALLS, span.start - 1, span.end - 1)} AND {columns['correlation']} > 0"
        rows = db.scan(CALLS, columns, inside, extremes, stage="Finding the window's end")
        owns = {one: rows["process"] == one for one in np.unique(rows["process"]).tolist()}
        return {one: (int(rows["low"][own].min()), int(rows["high"][own].max())) for one, own in owns.items()}

    def _issued_until(self) -> int:
        """When the work that was issued in the named ranges is done. Correlation ids count a process's calls."""
        reading, ids, end_ns = self._reading, self._call_ids(self._marked), self._marked.end

        def late(table: str) -> str:
            return f"{reading.db.number(table, 'end')} > {end_ns} AND {reading.around(table, 'globalPid', ids)}"

        ends = scan_ops(Reading(reading.db), Gpus(reading.db), self._selection.device, late)["end_ns"]
        return int(ends[ends < end_ns + LONGEST_CAPTURE_NS].max(initial=end_ns))

    def _first_call(self) -> int:
        """The start of the first call that issued an operation, or that of the first operation."""
        reading = Reading(self._reading.db)
        calls = scan_calls(reading, reading.starting(CALLS, self._middle_ns - LONGEST_CAPTURE_NS, self._first_ns))
        keep(calls, calls["correlation"] > 0)
        ids = reading.id_ranges(reading.keys(calls))
        ops = scan_ops(
            reading, Gpus(reading.db), self._selection.device, lambda table: reading.around(table, "globalPid", ids)
        )
        issued = Index(reading.keys(ops)).find(reading.keys(calls)) >= 0
        return int(calls["start_ns"][issued].min(initial=self._first_ns))

    def slabs(self) -> Iterator[Slab]:
        """In the order of time. Together they cover the window."""
        edges = np.clip([self.window.start, *self._edges, self.window.end], self.window.start, self.window.end).tolist()
        running = np.zeros(0, _OP)
        for number in range(len(edges) - 1):
            file = self._folder / str(number)
            ops = np.concatenate([running, np.fromfile(file, _OP)]) if file.exists() else running
            yield Slab(Span(edges[number], edges[number + 1]), ops, np.arange(len(ops)) >= len(running))
            running = ops[ops["end_ns"] > edges[number + 1]]


@contextmanager
def opened_if_long(
    path: Path, name: str, selection: Selection, most_rows: int, progress: Progress | None
) -> Iterator[LongExport | None]:
    """Yield None if the window has no more than `most_rows` rows, or no operation, which the usual reader explains."""
    with opened_database(path, name, progress) as db:
        check_export(db)
        if sum(map(db.count, _TABLES)) <= most_rows:
            yield None
            return
        try:
            with TemporaryDirectory(prefix="traceoverlap-", ignore_cleanup_errors=True) as folder:
                export = LongExport(db, selection, Path(folder))
                yield export if export.rows > most_rows and export.deal_out() else None
        except OSError as error:
            raise TraceOverlapError(
                f"Cannot write the temporary files for {name}: {error.strerror or error}. "
                "Set TMPDIR to a writable folder with more room."
            ) from error
