"""Python's stack frames, which nsys stores as JSON in NVTX marks: periodic samples, and backtraces of CUDA calls."""

import html
import json
import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from traceoverlap.core.host_work import UNKNOWN, work_of_frame
from traceoverlap.core.schema import SampleKind
from traceoverlap.readers.frames import Frame, own_frames, packages_beside_libraries, waits_for_autograd
from traceoverlap.readers.nsys.additions import INSTALLED, read_addition
from traceoverlap.readers.nsys.annotations import NVTX
from traceoverlap.readers.nsys.database import Database, as_integer
from traceoverlap.readers.nsys.reading import ID_BITS, Reading
from traceoverlap.readers.rows import Columns, Numbering, concat, sort_rows
from traceoverlap.readers.window import Span

MARK, DOMAIN = 34, 75  # values of eventType
SAMPLING, BACKTRACES = "Python Periodic Sampling", "Python Backtrace on CUDA"
_BATCH_ROWS = 4096
_LONGEST_JSON = 100_000  # characters: some 2,000 frames

Stack = tuple[Frame, ...]


class Mark(NamedTuple):
    """One row of the export. Its stack is innermost first; it is None if the JSON is missing or damaged."""

    time_ns: int
    thread: int  # the global id
    exact: bool
    stack: Stack | None
    has_json: bool


def _domains(db: Database) -> dict[tuple[int, int], bool]:
    """By process and domain id, whether one of Python's two domains holds backtraces."""
    if not db.has(NVTX, "eventType", "domainId", "globalTid", "start"):
        return {}
    thread, domain, string = (as_integer(db.number(NVTX, name)) for name in ("globalTid", "domainId", "textId"))
    named = db.query(
        f"SELECT DISTINCT {thread} >> {ID_BITS}, {domain}, {db.text(NVTX, 'text')}, {string} FROM {NVTX} "
        f"WHERE {db.number(NVTX, 'eventType')} = {DOMAIN}"
    )
    strings = db.strings(row[3] for row in named if row[3] is not None)
    names = {(process, number): text or strings.get(string) for process, number, text, string in named}
    return {key: name == BACKTRACES for key, name in names.items() if name in (SAMPLING, BACKTRACES)}


def _numbers(text: str) -> list[tuple[int, int, int]] | None:
    """The file's id, the line and the function's id of each frame."""
    try:
        (payload,) = json.loads(text).values()
        frames = [(frame["File"], frame["Line"], frame["Function"]) for frame in payload.get("Frames", ())]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
    usable = all(type(number) is int and abs(number) < 2**63 for frame in frames for number in frame)
    return frames if usable else None


def _stacks(db: Database, texts: set[str], strings: dict[int, str]) -> dict[str, Stack | None]:
    """What some JSON texts stand for. `strings` keeps the names that have been looked up."""
    parsed = {text: _numbers(text) for text in texts}
    distinct = {frame for frames in parsed.values() for frame in frames or ()}
    new = {number for file, _, function in distinct for number in (file, function)} - strings.keys()
    found = db.strings(new)
    strings.update({number: html.unescape(found.get(number, "")) for number in new})
    named = {
        (file, line, function): Frame(strings[file], line if 0 < line < 2**31 else 0, strings[function])
        for file, line, function in distinct
    }
    return {text: None if frames is None else tuple(named[one] for one in frames) for text, frames in parsed.items()}


def read_marks(db: Database, span: Span, threads: list[int]) -> Iterator[list[Mark]]:
    """The marks of some threads, a batch at a time, since their JSON can be most of the file."""
    if not (domains := _domains(db)):
        return
    start, thread, domain = (as_integer(db.number(NVTX, name)) for name in ("start", "globalTid", "domainId"))
    text = f"ifnull(substr(CAST(jsonText AS TEXT), 1, {_LONGEST_JSON}), '')" if db.has(NVTX, "jsonText") else "''"
    cursor = db.connection.execute(
        f"SELECT {start}, {thread}, {domain}, {text} FROM {NVTX} WHERE {db.number(NVTX, 'eventType')} = {MARK} "
        f"AND {start} BETWEEN {span.start} AND {span.end} AND {thread} IN ({', '.join(map(str, threads))})"
    )
    strings: dict[int, str] = {}
    while rows := cursor.fetchmany(_BATCH_ROWS):
        rows = [row for row in rows if (row[1] >> ID_BITS, row[2]) in domains]
        stacks = _stacks(db, {row[3] for row in rows}, strings)
        yield [
            Mark(time_ns, owner, domains[owner >> ID_BITS, number], stacks[payload], bool(payload))
            for time_ns, owner, number, payload in rows
        ]


def python_files(connection: sqlite3.Connection) -> list[str]:
    """The Python files that an export names."""
    text = "CAST(value AS TEXT)"
    rows = connection.execute(f"SELECT {text} FROM StringIds WHERE {text} GLOB '*.py' OR {text} GLOB '*.py[wx]'")
    return [html.unescape(name) for (name,) in rows]


def installed_packages(db: Database) -> set[str]:
    """The paths of the packages outside site-packages: as `record` has found them, or else as the paths suggest."""
    if recorded := read_addition(db, INSTALLED):
        return {path.replace("\\", "/") for path in recorded}
    has_frames = _domains(db) and db.has("StringIds", "value")
    return packages_beside_libraries(python_files(db.connection)) if has_frames else set()


def _own_line(stack: Stack, installed: Collection[str], lines: Numbering[Frame]) -> int:
    innermost = next((frame for frame, own in zip(stack, own_frames(stack, installed), strict=True) if own), None)
    return -1 if innermost is None else lines.numbers([innermost])[0]


def _work(stack: Stack, installed: Collection[str]) -> int:
    of_libraries = (frame for frame, own in zip(stack, own_frames(stack, installed), strict=True) if not own)
    return min({work_of_frame(frame.file, frame.function) for frame in of_libraries} - {UNKNOWN}, default=UNKNOWN)


def _kind(mark: Mark) -> SampleKind:
    if mark.exact:
        return SampleKind.BACKTRACE
    return SampleKind.IN_BACKWARD if waits_for_autograd(mark.stack or ()) else SampleKind.SAMPLE


def _rows(reading: Reading, marks: list[Mark], installed: Collection[str], lines: Numbering[Frame]) -> Columns:
    reading.db.budget.spend(len(marks))
    reading.tally.add("samples_without_frames", sum(not mark.has_json for mark in marks))
    reading.tally.add("unusable_samples", sum(mark.has_json and mark.stack is None for mark in marks))
    marks = [mark for mark in marks if mark.stack is not None]
    line_of = {stack: _own_line(stack or (), installed, lines) for stack in dict.fromkeys(mark.stack for mark in marks)}
    work_of = {stack: _work(stack or (), installed) for stack in line_of}
    return {
        "time_ns": np.array([mark.time_ns for mark in marks], np.int64),
        "thread": reading.threads.encode(np.array([mark.thread for mark in marks], np.int64)),
        "kind": np.array([_kind(mark) for mark in marks], np.int8),
        "line": np.array([line_of[mark.stack] for mark in marks], np.int32),
        "work": np.array([work_of[mark.stack] for mark in marks], np.int8),
    }


def read_samples(reading: Reading, span: Span, threads: list[int], lines: Numbering[Frame]) -> Columns:
    """The columns of the table `samples`, for the threads with those global ids. `line` refers to `lines`."""
    installed = installed_packages(reading.db)
    parts = (_rows(reading, marks, installed, lines) for marks in read_marks(reading.db, span, threads))
    rows = concat(parts) or _rows(reading, [], installed, lines)
    sort_rows(rows, "time_ns", "thread", "kind", "line")
    return rows


def recorded_at(db: Database) -> int | None:
    """When the capture began, in nanoseconds since 1970."""
    return next((time for (time,) in db.records("TARGET_INFO_SESSION_START_TIME", "utcEpochNs") if time), None)
