"""Which stream or event each synchronising call addresses, and which record each wait is bound to.

The export's `syncType` means different things in different releases, so a call's name says what it is.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Array
from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.call_kinds import ON_EVENT, ON_RECORD, ON_STREAM, QUERIES, one_of
from traceoverlap.readers.nsys.conditions import EVERY_ROW, Condition
from traceoverlap.readers.nsys.reading import Reading
from traceoverlap.readers.rows import (
    Columns,
    Index,
    keep,
    latest,
    recode,
    renumber,
    row_codes,
    size,
    sort_rows,
    translate,
)
from traceoverlap.readers.values import NO_ID, correlations, within

WAITS = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"
RECORDS = "CUPTI_ACTIVITY_KIND_CUDA_EVENT"
LOOK_BACK = 100_000  # how many calls before a window an event record is still looked for


def _convert(reading: Reading, raw: Columns) -> Columns:
    return {
        "place": reading.encode_places(raw),
        "correlation": correlations(raw["correlation"]),
        "event": within(raw["event"], 0, NO_ID, NO_ID).astype(np.uint32),
        "use": correlations(raw["use"]),
    }


def _scan(reading: Reading, table: str, where: Condition) -> Columns:
    number = partial(reading.db.number, table)
    columns = {**reading.place_columns(table), "event": number("eventId"), "use": number("eventSyncId")}
    rows = reading.db.scan(table, columns, where, partial(_convert, reading), stage="Reading synchronisation")
    rows["key"] = reading.keys(rows)
    places = renumber(reading.places.values, rows["place"])
    reading.tally.add("duplicate_rows", sort_rows(rows, "key", "place", "event", "use"))
    recode(reading.places.numbers(places), rows["place"])
    return rows


def _bind(reading: Reading, waits: Columns, records: Columns) -> Array:
    """For each wait, the row of the record that it waits for, or -1."""
    bound = np.full(size(waits), -1, np.int32)
    if not size(records):
        return bound
    wanted, offered = reading.keys(waits, "event"), reading.keys(records, "event")
    open_ = waits["event"] != NO_ID
    numbered = open_ & (waits["use"] != 0)  # newer exports number each use of an event
    if records["use"].any() and numbered.any():
        found = Index(reading.keys(records, "use")).find(reading.keys(waits, "use"))
        exact = numbered & (found >= 0) & (offered[found] == wanted) & (records["key"][found] < waits["key"])
        bound[exact] = found[exact]
        open_ &= ~exact
    bound[open_] = latest(offered, records["correlation"], wanted[open_], waits["correlation"][open_])
    bound[open_ & numbered & (records["use"][bound] != 0)] = -1  # an older use, so the right record is missing
    return bound


@dataclass(frozen=True)
class SyncRows:
    """The export's rows for waits and for event records. `waits["record"]` is the key of a record's call, or 0."""

    waits: Columns
    records: Columns


def scan_syncs(reading: Reading, call_keys: Array | None) -> SyncRows:
    """Read the rows that belong to some calls, or to all, and the earlier records that they wait for."""
    if call_keys is None:
        waits, records = _scan(reading, WAITS, EVERY_ROW), _scan(reading, RECORDS, EVERY_ROW)
    else:
        ids = reading.id_ranges(call_keys)
        waits = _scan(reading, WAITS, reading.around(WAITS, "globalPid", ids))
        records = _scan(reading, RECORDS, reading.around(RECORDS, "globalPid", ids, LOOK_BACK))
    bound = _bind(reading, waits, records)
    waits["record"] = np.append(records["key"], 0)[bound]
    if call_keys is not None:
        known = Index(call_keys)
        keep(waits, known.find(waits["key"]) >= 0)
        keep(records, (known.find(records["key"]) >= 0) | (Index(waits["record"]).find(records["key"]) >= 0))
    return SyncRows(waits, records)


def join_syncs(reading: Reading, calls: Calls, found: SyncRows) -> Columns:
    """One row for each synchronising call. `place` is -1 where the export has no row for it."""
    call = np.flatnonzero(one_of(calls.rows["kind"], (CallKind.DEVICE_SYNC, *ON_STREAM, *ON_EVENT))).astype(np.int32)
    kind = calls.rows["kind"][call]
    syncs = {"call": call} | {name: np.full(len(call), -1, np.int32) for name in ("place", "record")}
    syncs["event"] = np.full(len(call), NO_ID, np.uint32)
    row_of_call = np.full(size(calls.rows) + 1, -1, np.int32)
    row_of_call[call] = np.arange(len(call), dtype=np.int32)
    for rows in (found.waits, found.records):
        owner = calls.find(rows["key"])
        reading.tally.add("syncs_without_call", owner < 0)
        at = row_of_call[owner]
        fits = at >= 0
        fits[fits] = (kind[at[fits]] == CallKind.EVENT_RECORD) == (rows is found.records)
        syncs["place"][at[fits]] = rows["place"][fits]
        syncs["event"][at[fits]] = rows["event"][fits]
        if rows is found.waits:
            record = calls.find(rows["record"][fits])
            valid = (calls.rows["kind"][record] == CallKind.EVENT_RECORD) & (record < owner[fits])
            syncs["record"][at[fits]] = np.where(valid & one_of(kind[at[fits]], ON_RECORD), record, -1)
    return syncs


def number_events(reading: Reading, syncs: Columns, calls: Columns) -> None:
    """Make event numbers unique over processes, mark the calls that name a stream, and count what is not known."""
    kind = calls["kind"][syncs["call"]]
    places = reading.places.values
    on_stream, on_event = one_of(kind, ON_STREAM), one_of(kind, ON_EVENT)
    syncs["has_stream"] = on_stream & translate(syncs["place"], [place[3] >= 0 for place in places], np.bool_, False)
    has_event = on_event & (syncs["event"] != NO_ID)
    process = translate(syncs["place"][has_event], [place[0] for place in places], np.int64)
    numbers, _ = row_codes(process, syncs["event"][has_event])
    syncs["event"] = np.full(len(kind), -1, np.int32)
    syncs["event"][has_event] = numbers
    # A query that finds the work unfinished has no row, and a call that failed has none either.
    matters = ~one_of(kind, QUERIES) & ~calls["failed"][syncs["call"]]
    reading.tally.add("syncs_without_target", matters & ((on_stream & ~syncs["has_stream"]) | (on_event & ~has_event)))
    reading.tally.add("waits_without_record", matters & has_event & one_of(kind, ON_RECORD) & (syncs["record"] < 0))
