"""Reading only the operations, calls and waits that bear on a window."""

from dataclasses import dataclass

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Array, Selection
from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.limits import LATEST_NS, LONGEST_CAPTURE_NS
from traceoverlap.readers.matching import drop_strays
from traceoverlap.readers.nsys.annotations import NVTX
from traceoverlap.readers.nsys.calls import CALLS, index_calls, scan_calls
from traceoverlap.readers.nsys.conditions import Condition
from traceoverlap.readers.nsys.database import Database, as_integer
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.named_range import range_span
from traceoverlap.readers.nsys.ops import OP_TABLES, scan_ops
from traceoverlap.readers.nsys.reading import IdRanges, Reading
from traceoverlap.readers.nsys.syncs import LOOK_BACK, RECORDS, WAITS, SyncRows, scan_syncs
from traceoverlap.readers.rows import Columns, Index, concat, keep, size
from traceoverlap.readers.values import NO_ID
from traceoverlap.readers.window import Span, asked_span, no_work_error, overlapping


@dataclass(frozen=True)
class Activity:
    """The operations that overlap a window, with the calls in and around it. `ops["call"]` refers to `calls`."""

    window: Span
    ops: Columns
    calls: Calls
    syncs: SyncRows
    busy_calls: (
        Array  # which calls issued an operation, inside the window or not, or may have issued one that was not read
    )
    marked: Span  # by the ranges that the user named


def _no_work(db: Database, selection: Selection, span: Span) -> TraceOverlapError:
    """Say why nothing was selected, and where the GPU's work is."""
    found = []
    for table in filter(db.has, OP_TABLES):
        start, end, device = (as_integer(db.number(table, name)) for name in ("start", "end", "deviceId"))
        usable = f"{-LATEST_NS} <= {start} AND {start} <= {end} AND {end} <= {LATEST_NS} AND {device} >= 0"
        found += db.query(f"SELECT {device}, min({start}), max({end}) FROM {table} WHERE {usable} GROUP BY 1")
    if not found:
        return TraceOverlapError(
            f"{db.name} is damaged: none of its GPU operations has a usable time and device. "
            "Export it again with 'nsys export --type sqlite REPORT'."
        )
    work: dict[int, Span] = {}
    for device, first, last in found:
        known = work.get(device, Span(first, last))
        work[device] = Span(min(first, known.start), max(last, known.end))
    return no_work_error(db.name, selection, span, work)


def _issued_until(reading: Reading, ops: Columns, calls: Columns, span: Span) -> int:
    """When the work that was issued within a span is done; the span's end at the earliest."""
    late = {name: ops[name][ops["end_ns"] > span.end] for name in ("place", "correlation", "end_ns")}
    if not size(late):
        return span.end
    inside = (calls["start_ns"] >= span.start) & (calls["start_ns"] < span.end) & (calls["correlation"] > 0)
    issued = Index(reading.keys(calls)[inside]).find(reading.keys(late)) >= 0
    return int(late["end_ns"][issued & (late["end_ns"] < span.end + LONGEST_CAPTURE_NS)].max(initial=span.end))


def _scan_window(
    reading: Reading, gpus: Gpus, selection: Selection, asked: Span, marked: Span
) -> tuple[Columns, Columns, Span, Span]:
    """Return operations, calls, the window with its open edges still open, and the span that was read at first.

    The calls are complete from that span's start to the window's end. The operations of the span's calls are too.
    """
    db, device = reading.db, selection.device
    extends = marked.end < asked.end
    span = Span(marked.start if extends else max(marked.start, asked.start), min(marked.end, asked.end))
    if span.start > span.end:
        raise _no_work(db, selection, span)
    calls = scan_calls(reading, reading.touching(CALLS, span))
    if span.end == LATEST_NS:
        ops = scan_ops(reading, gpus, device, lambda table: reading.touching(table, span))
    else:  # also the operations that were issued in the span but run after it
        ids = reading.id_ranges(reading.keys(calls))
        late = {t: reading.starting(t, span.end) & reading.around(t, "globalPid", ids) for t in OP_TABLES}
        ops = scan_ops(reading, gpus, device, lambda table: reading.touching(table, span) | late[table])
    end = min(_issued_until(reading, ops, calls, marked), asked.end) if extends else span.end
    if end > span.end:
        added = {t: reading.starting(t, span.end, end) & ~late[t] for t in OP_TABLES}
        ops = concat([ops, scan_ops(reading, gpus, device, added.__getitem__)])
        calls = concat([calls, scan_calls(reading, reading.starting(CALLS, span.end, end))])
    return ops, calls, Span(max(marked.start, asked.start), end), span


def _add_earlier_calls(reading: Reading, ops: Columns, calls: Columns, covered: Span) -> tuple[Columns, SyncRows]:
    """Read the synchronisation of the calls, and the calls outside `covered` that operations and waits refer to."""

    def lacking(wanted: Array) -> Array:
        found: Array = wanted[(Index(keys).find(wanted) < 0) & ((wanted & NO_ID) != 0)] if len(wanted) else wanted
        return found

    def outside(ids: IdRanges) -> Condition:
        return reading.around(CALLS, "globalTid", ids) & ~reading.touching(CALLS, covered)

    keys = reading.keys(calls)
    if len(queued := lacking(reading.keys(ops))):
        # Work that was queued before the window is still ordered by the stream waits among its calls.
        ids = {
            process: (max(low, high - LOOK_BACK), high) for process, (low, high) in reading.id_ranges(queued).items()
        }
        calls = concat([calls, scan_calls(reading, outside(ids))])
        keys = reading.keys(calls)
    syncs = scan_syncs(reading, keys)
    if len(wanted := lacking(np.concatenate([queued, syncs.records["key"]]))):
        calls = concat([calls, scan_calls(reading, outside(reading.id_ranges(wanted)), wanted)])
    return calls, syncs


def read_activity(reading: Reading, gpus: Gpus, selection: Selection) -> Activity:
    """Read what a selection asks for."""
    db = reading.db
    asked = asked_span(selection)
    if asked.start >= asked.end or (selection.device is not None and not 0 <= selection.device < 2**31):
        raise _no_work(db, selection, asked)
    if asked.whole and selection.nvtx is None:
        tables = (CALLS, WAITS, RECORDS, NVTX, *(OP_TABLES if selection.device is None else ()))
        db.budget.check(sum(map(db.count, tables)))
    marked = Span() if selection.nvtx is None else range_span(db, selection.nvtx)
    ops, raw_calls, span, scanned = _scan_window(reading, gpus, selection, asked, marked)
    if scanned.whole:
        syncs = scan_syncs(reading, None)
    else:
        raw_calls, syncs = _add_earlier_calls(reading, ops, raw_calls, Span(scanned.start, span.end))
    db.progress("Matching calls and operations")
    drop_strays(ops, raw_calls, reading.tally)
    if not size(ops):
        raise _no_work(db, selection, span)
    calls = index_calls(reading, raw_calls)
    ops["call"] = calls.find(reading.keys(ops), ops["start_ns"])
    busy = np.zeros(size(calls.rows) + 1, np.bool_)
    busy[ops["call"]] = True
    first = min(int(ops["start_ns"].min()), int(calls.rows["start_ns"][busy[:-1]].min(initial=LATEST_NS)))
    window = Span(
        first if span.start == -LATEST_NS else span.start,
        int(ops["end_ns"].max()) if span.end == LATEST_NS else span.end,
    )
    keep(ops, overlapping(ops, window))
    if window.start >= window.end or not size(ops):
        raise _no_work(db, selection, span)
    unseen = (calls.rows["start_ns"] < scanned.start) | (calls.rows["start_ns"] > scanned.end)
    return Activity(window, ops, calls, syncs, busy[:-1] | unseen | (selection.device is not None), marked)
