"""An export with many rows: the outline of its operations, read without its calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from traceoverlap.core import schema
from traceoverlap.core.outline import Marks, Outline
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Selection, Times, make_table
from traceoverlap.readers.call_kinds import UNNAMED
from traceoverlap.readers.kernel_names import short_kernel_name
from traceoverlap.readers.limits import (
    BYTES_PER_OUTLINED_OP,
    LATEST_NS,
    LONGEST_CAPTURE_NS,
    LONGEST_SIGNATURE,
    RowBudget,
)
from traceoverlap.readers.nsys.annotations import NVTX, read_ranges
from traceoverlap.readers.nsys.calls import CALLS, scan_calls
from traceoverlap.readers.nsys.conditions import Condition
from traceoverlap.readers.nsys.database import Database, as_integer, opened_database
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.diagnostics import check_export
from traceoverlap.readers.nsys.issue_order import Issued, latest_issue, marks_as_issued
from traceoverlap.readers.nsys.named_range import range_span
from traceoverlap.readers.nsys.ops import (
    COPIES,
    GRAPHS,
    KERNELS,
    OP_TABLES,
    copy_details,
    op_columns,
    require_op_columns,
    scan_ops,
)
from traceoverlap.readers.nsys.reading import ID_BITS, IdRanges, Reading
from traceoverlap.readers.nsys.syncs import RECORDS, WAITS
from traceoverlap.readers.rows import Columns, Index, concat, keep, renumber, size
from traceoverlap.readers.source import Progress
from traceoverlap.readers.values import LARGEST_COPY, OP_WORDS, correlations, is_time, within
from traceoverlap.readers.window import Span, asked_span, overlapping

_SAMPLES = 4_096  # rows, by which the export's rows in a window are estimated
_MOST_RANGES = 300_000  # more are a library's own, around every call, and mark no steps
_TABLES = (CALLS, WAITS, RECORDS, NVTX, *OP_TABLES)
_COLUMNS = ("start_ns", "end_ns", "process", "device", "stream", "name", "copy", "memory", "bytes", "correlation")


FindMarks = Callable[[pa.Table], Sequence[Marks]]  # in a table of ranges


class Outlined(NamedTuple):
    outline: Outline
    unusable_ops: int


def _sampled_starts(db: Database, tables: tuple[str, ...]) -> Times:
    """The starts of evenly spaced rows."""
    every, starts = max(sum(map(db.count, tables)) // _SAMPLES, 1), []
    for table in (table for table in tables if db.has(table, "start")):
        starts += db.sample(table, as_integer(db.number(table, "start")), every)
    found = np.array([start for start in starts if start is not None], np.int64)
    return np.sort(found[is_time(found)])


class LongExport:
    """`rows` estimates those of the window."""

    def __init__(self, db: Database, selection: Selection) -> None:
        self._reading, self._selection = Reading(db), selection
        self._marked = Span() if selection.nvtx is None else range_span(db, selection.nvtx)
        asked = asked_span(selection)
        self._span = Span(max(self._marked.start, asked.start), min(self._marked.end, asked.end))
        starts = _sampled_starts(db, _TABLES)
        inside = (starts >= self._span.start) & (starts <= self._span.end)
        self.rows = round(inside.mean() * sum(map(db.count, _TABLES))) if len(starts) else 0
        self._middle_ns = int(starts[len(starts) // 2]) if len(starts) else 0

    def outlined(self, find_marks: FindMarks) -> Outlined | None:
        """Make the one pass over the operations. None if none lies in the window."""
        reading, span, asked_end = self._reading, self._span, asked_span(self._selection).end
        if self._marked.end == span.end < asked_end:
            span = Span(span.start, min(self._issued_until(), asked_end))
        reading.db.budget = RowBudget(reading.db.name, row_bytes=BYTES_PER_OUTLINED_OP)
        ops = self._read_ops(span)
        if not size(ops):
            return None
        start_ns = self._first_call(int(ops["start"][0])) if span.start == -LATEST_NS else span.start
        window = Span(start_ns, int(ops["end"].max()) if span.end == LATEST_NS else span.end)
        if window.start >= window.end:
            return None
        ids = [string for (string,) in reading.string_ids.values]
        strings = reading.db.strings(ids, LONGEST_SIGNATURE)
        texts = [OP_WORDS[kind] for kind in OpKind] + [short_kernel_name(strings.get(one) or UNNAMED) for one in ids]
        names, places = renumber(texts, ops["name"]), renumber(reading.places.values, ops["stream"])
        process_ids, process = np.unique([place[0] for place in places], return_inverse=True)
        issued = latest_issue(ops["start"], process.astype(np.int32)[ops["stream"]], ops.pop("correlation"))
        ops["stream"][ops["kind"] == OpKind.MIGRATION] = -1
        owners, gpus = [place[:2] for place in places], Gpus(reading.db)
        outline = Outline(
            start_ns=window.start,
            end_ns=window.end,
            **ops,
            names=names,
            owners=np.array([owners.index(owner) for owner in owners], np.int32),
            gpu_names={device: gpus.find(process, device).name for process, device in owners},
            marks=self._marks(window, find_marks, issued, process_ids.tolist()),
            issued=issued.latest_ns,
        )
        return Outlined(outline, reading.tally["unusable_ops"])

    def _read_ops(self, span: Span) -> Columns:
        reading, db, parts = self._reading, self._reading.db, []
        for table, what in OP_TABLES.items():
            require_op_columns(db, table)
            columns = {name: sql for name, sql in op_columns(reading, table).items() if name in _COLUMNS}
            convert = partial(self._convert, table, span)
            parts.append(db.scan(table, columns, reading.touching(table, span), convert, stage=f"Measuring {what}"))
        ops = concat(parts, sum(map(size, parts)))
        del parts
        order = np.argsort(ops["start"], kind="stable")
        for name in ops:
            ops[name] = ops[name][order]
        return ops

    def _convert(self, table: str, span: Span, raw: Columns) -> Columns:
        reading, start, end, device = self._reading, raw["start_ns"], raw["end_ns"], raw["device"]
        usable = (start > self._middle_ns - LONGEST_CAPTURE_NS) & (end < self._middle_ns + LONGEST_CAPTURE_NS)
        usable &= (start <= end) & (device >= 0) & (device < 2**31)
        reading.tally.add("unusable_ops", ~usable)
        chosen = True if self._selection.device is None else device == self._selection.device
        keep(raw, usable & chosen & overlapping(raw, span))
        count = size(raw)
        kind = np.full(count, {KERNELS: OpKind.KERNEL, GRAPHS: OpKind.GRAPH}.get(table, OpKind.MEMSET), np.int8)
        ops = copy_details(reading, raw) if table == COPIES else {"kind": kind, "memory": np.zeros(count, np.int8)}
        name = reading.string_ids.encode(raw["name"]) + len(OpKind) if table == KERNELS else ops["kind"]
        return ops | {
            "start": raw["start_ns"],
            "end": raw["end_ns"],
            "device": raw["device"].astype(np.int32),
            "stream": reading.encode_places(raw | {"context": np.zeros(count, np.int64)}),
            "name": name.astype(np.int32),
            "correlation": correlations(raw["correlation"]),
            "bytes": within(raw["bytes"], 0, LARGEST_COPY, 0) if "bytes" in raw else np.zeros(count, np.int64),
        }

    def _marks(self, window: Span, find_marks: FindMarks, issued: Issued, process_ids: list[int]) -> list[Marks]:
        """The marks of the process that has the largest, if it uses the GPU."""
        reading = Reading(self._reading.db)
        if reading.db.count(NVTX) > _MOST_RANGES:
            return []
        ranges, names = read_ranges(reading, window)
        marks = find_marks(make_table(schema.RANGES, {**ranges, "name": (ranges["name"], names)}))
        owners = [reading.threads.values[one.thread][0] >> ID_BITS for one in marks]
        if not marks or owners[0] not in process_ids:
            return list(marks)
        own = [one for one, owner in zip(marks, owners, strict=True) if owner == owners[0]]
        return marks_as_issued(reading.db, own, issued, process_ids.index(owners[0]), owners[0])

    def _call_ids(self, span: Span) -> IdRanges:
        """The least and the greatest correlation id of each process's calls in a span."""
        db = self._reading.db

        def extremes(raw: Columns) -> Columns:
            process, number = raw["thread"] >> ID_BITS, raw["correlation"]
            found = [(one, number[process == one].min(), number[process == one].max()) for one in np.unique(process)]
            return dict(zip(("process", "low", "high"), np.array(found, np.int64).reshape(-1, 3).T, strict=True))

        columns = {"thread": db.number(CALLS, "globalTid"), "correlation": db.number(CALLS, "correlationId")}
        inside = self._reading.starting(CALLS, span.start - 1, span.end - 1) & Condition(
            f"{columns['correlation']} > 0"
        )
        rows = db.scan(CALLS, columns, inside, extremes, stage="Finding the window's end")
        owns = {one: rows["process"] == one for one in np.unique(rows["process"]).tolist()}
        return {one: (int(rows["low"][own].min()), int(rows["high"][own].max())) for one, own in owns.items()}

    def _issued_until(self) -> int:
        """When the work that was issued in the named ranges is done. Correlation ids count a process's calls."""
        reading, ids, end_ns = self._reading, self._call_ids(self._marked), self._marked.end

        def late(table: str) -> Condition:
            return Condition(f"{reading.db.number(table, 'end')} > {end_ns}") & reading.around(table, "globalPid", ids)

        ends = scan_ops(Reading(reading.db), Gpus(reading.db), self._selection.device, late)["end_ns"]
        return int(ends[ends < end_ns + LONGEST_CAPTURE_NS].max(initial=end_ns))

    def _first_call(self, first_op_ns: int) -> int:
        """The start of the first call that issued an operation, or that of the first operation."""
        reading = Reading(self._reading.db)
        calls = scan_calls(reading, reading.starting(CALLS, self._middle_ns - LONGEST_CAPTURE_NS, first_op_ns))
        keep(calls, calls["correlation"] > 0)
        ids = reading.id_ranges(reading.keys(calls))
        ops = scan_ops(
            reading, Gpus(reading.db), self._selection.device, lambda table: reading.around(table, "globalPid", ids)
        )
        issued = Index(reading.keys(ops)).find(reading.keys(calls)) >= 0
        return int(calls["start_ns"][issued].min(initial=first_op_ns))


@contextmanager
def opened_if_long(
    path: Path, name: str, selection: Selection, most_rows: int, progress: Progress | None
) -> Iterator[LongExport | None]:
    """Yield None if the window has no more than `most_rows` rows."""
    with opened_database(path, name, progress) as db:
        check_export(db)
        export = LongExport(db, selection) if sum(map(db.count, _TABLES)) > most_rows else None
        yield export if export and export.rows > most_rows else None
