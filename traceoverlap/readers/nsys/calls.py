"""The API calls of an export."""

from functools import partial

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.call_kinds import PROFILER_CALL, function
from traceoverlap.readers.nsys.conditions import Condition
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.reading import Reading
from traceoverlap.readers.rows import (
    NULL,
    Columns,
    Index,
    keep,
    recode,
    renumber,
    sort_rows,
)
from traceoverlap.readers.values import correlations, is_time, within

CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
CALLCHAINS = "CUDA_CALLCHAINS"


def _convert(reading: Reading, wanted: Index | None, raw: Columns) -> Columns:
    usable = is_time(raw["start_ns"]) & is_time(raw["end_ns"]) & (raw["thread"] != NULL)
    reading.tally.add("unusable_calls", ~usable)
    keep(raw, usable)
    calls = {
        "start_ns": raw["start_ns"],
        "end_ns": raw["end_ns"],
        "thread": reading.threads.encode(raw["thread"]),
        "correlation": correlations(raw["correlation"]),
        "name": reading.string_ids.encode(raw["name"]),
        "failed": (raw["result"] != 0) & (raw["result"] != NULL),
    }
    if "stack" in raw:
        calls["stack"] = within(raw["stack"], 0, 2**31 - 1, -1).astype(np.int32)
    if wanted:
        keep(calls, wanted.find(reading.keys(calls)) >= 0)
    reading.tally.add("reversed_calls", calls["end_ns"] < calls["start_ns"])
    calls["end_ns"] = np.maximum(calls["start_ns"], calls["end_ns"])
    return calls


def not_the_profilers(db: Database) -> str:
    """SQL that leaves out the calls that the profiler made."""
    if not db.has("StringIds", "id", "value"):
        return "1"
    ids = db.query(
        f"SELECT DISTINCT {db.number('StringIds', 'id')} FROM StringIds WHERE value = ? LIMIT 8", [PROFILER_CALL]
    )
    name = db.number(CALLS, "nameId")
    return " AND ".join(f"{name} IS NOT {string}" for (string,) in ids if isinstance(string, int)) or "1"


def scan_calls(reading: Reading, where: Condition, keys: Array | None = None) -> Columns:
    """Read the API rows that meet a condition and, if `keys` are given, have one of them."""
    db, number = reading.db, partial(reading.db.number, CALLS)
    db.require(CALLS, "start", "end", "globalTid", "correlationId", "nameId")
    columns = {
        "start_ns": number("start"),
        "end_ns": number("end"),
        "thread": number("globalTid"),
        "correlation": number("correlationId"),
        "name": number("nameId"),
        "result": number("returnValue"),
    }
    if db.count(CALLCHAINS):
        columns["stack"] = number("callchainId")
    convert = partial(_convert, reading, None if keys is None else Index(keys))
    return db.scan(CALLS, columns, Condition(not_the_profilers(db)) & where, convert, stage="Reading API calls")


def index_calls(reading: Reading, rows: Columns) -> Calls:
    """Name and sort the scanned rows, and make one row of those that describe the same call."""
    ids = [string for (string,) in reading.string_ids.values]
    strings = reading.db.strings(ids)
    functions = renumber([function(strings.get(string, "")) for string in ids], rows["name"])
    threads = renumber(reading.threads.values, rows["thread"])
    reading.tally.add("duplicate_rows", sort_rows(rows, "start_ns", "thread", "-end_ns", "correlation", "name"))
    recode(reading.threads.numbers(threads), rows["thread"])
    return Calls(rows, functions, reading.keys(rows), reading.tally)
