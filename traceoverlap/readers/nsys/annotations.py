"""What labels a run: NVTX ranges, and the profiler's own work."""

from functools import partial

import numpy as np

from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.call_kinds import UNNAMED
from traceoverlap.readers.limits import LONGEST_CAPTURE_NS
from traceoverlap.readers.nsys.conditions import Condition
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.reading import Reading
from traceoverlap.readers.rows import (
    NULL,
    Columns,
    concat,
    keep,
    recode,
    renumber,
    sort_rows,
)
from traceoverlap.readers.values import is_time
from traceoverlap.readers.window import Span, overlapping

NVTX = "NVTX_EVENTS"
OVERHEAD_TABLES = ("PROFILER_OVERHEAD", "CUPTI_ACTIVITY_KIND_OVERHEAD")
_RANGE_TYPES = "59, 60, 70, 71"  # push/pop and start/end, from NVTX and from an imported text file


def overhead_name(text: str) -> str:
    """Leave out the argument of a name such as ``dlopen(libmine.so)``."""
    return text.partition("(")[0] or UNNAMED


def is_range(db: Database) -> str:
    """SQL for the NVTX rows that are ranges rather than marks or names."""
    if db.has(NVTX, "eventType"):
        return f"{db.number(NVTX, 'eventType')} IN ({_RANGE_TYPES})"
    return f"{db.number(NVTX, 'end')} IS NOT NULL"


def _convert(reading: Reading, window: Span, unclosed_end: int | None, raw: Columns) -> Columns:
    start, unclosed = raw["start_ns"], raw["end_ns"] == NULL
    end = raw["end_ns"] if unclosed_end is None else np.where(unclosed, np.maximum(start, unclosed_end), raw["end_ns"])
    usable = is_time(start) & is_time(end) & (start <= end) & (end - start <= LONGEST_CAPTURE_NS)
    reading.tally.add("unusable_ranges", ~usable)
    rows = {"start_ns": start, "end_ns": end, "text": raw["text"], "string": raw["string"]}
    rows["thread"] = reading.threads.encode(np.where(raw["thread"] == NULL, 0, raw["thread"]))
    usable &= overlapping(rows, window)
    reading.tally.add("unclosed_ranges", usable & unclosed)
    keep(rows, usable)
    rows["text"], rows["string"] = rows["text"].astype(np.int32), reading.string_ids.encode(rows["string"])
    return rows


def _scan(reading: Reading, table: str, window: Span, unclosed_end: int | None) -> tuple[Columns, list[str]]:
    db, number = reading.db, partial(reading.db.number, table)
    where = reading.touching(table, window)
    if table == NVTX:
        where = Condition(is_range(db)) & (where | Condition(f"{number('end')} IS NULL"))
    columns = {"start_ns": number("start"), "end_ns": number("end"), "thread": number("globalTid")}
    columns["string"] = number("textId" if table == NVTX else "nameId")
    convert = partial(_convert, reading, window, unclosed_end)
    rows = db.scan(table, columns, where, convert, stage="Reading ranges", texts={"text": db.text(table, "text")})
    # A name is in the row itself or else behind an id. There can be as many different ones as there are rows.
    text, string = rows.pop("text"), rows.pop("string")
    behind_id = text == db.columns.texts.numbers([b""])[0]
    names = [] if behind_id.all() else [data.decode("utf-8", "replace") for data in db.columns.texts.values]
    codes = string[behind_id]
    ids = [number for (number,) in renumber(reading.string_ids.values, codes)]
    strings = db.strings(ids)
    text[behind_id] = codes + len(names)
    return rows | {"name": text}, names + [strings.get(number) or UNNAMED for number in ids]


def _sorted(reading: Reading, rows: Columns, texts: list[str]) -> tuple[list[str], int]:
    names = renumber(texts, rows["name"])
    threads = renumber(reading.threads.values, rows["thread"])
    repeats = sort_rows(rows, "start_ns", "-end_ns", "thread", "name")
    recode(reading.threads.numbers(threads), rows["thread"])
    return names, repeats


def read_ranges(reading: Reading, window: Span) -> tuple[Columns, list[str]]:
    """The NVTX ranges that overlap a window, and their labels."""
    lengths = [n for (n,) in reading.db.records("ANALYSIS_DETAILS", "duration") if n and n < LONGEST_CAPTURE_NS]
    rows, texts = _scan(reading, NVTX, window, max([window.end, *lengths]))
    names, repeats = _sorted(reading, rows, texts)
    reading.tally.add("duplicate_rows", repeats)
    return rows, names


def read_overheads(reading: Reading, window: Span, calls: Calls) -> tuple[Columns, list[str]]:
    """The work of the profiler and the driver that overlaps a window, and its names."""
    parts, texts = [dict(calls.inner_loads)], [function.name for function in calls.functions]
    keep(parts[0], overlapping(parts[0], window))
    for table in OVERHEAD_TABLES:
        rows, names = _scan(reading, table, window, None)
        rows["name"] += len(texts)
        parts.append(rows)
        texts += map(overhead_name, names)
    rows = concat(parts)
    return rows, _sorted(reading, rows, texts)[0]  # exporters list some overheads twice, which is not worth a count
