"""What a bar says under the pointer."""

import numpy as np
import pyarrow as pa

from traceoverlap.core.schema import KERNEL_KINDS, NOUNS, Memory, OpKind
from traceoverlap.core.text import LONGEST_KERNEL_NAME
from traceoverlap.core.trace import Array, Trace, column, labels
from traceoverlap.core.units import format_bytes, format_time
from traceoverlap.measure.describe import several_processes
from traceoverlap.measure.why import BECAUSE
from traceoverlap.report.drawing.lanes import stream_names
from traceoverlap.report.drawing.style import literal
from traceoverlap.whole_run.timeline import Timeline

MEMORY_WORDS: dict[Memory, str] = {
    one: f"{one.name.lower()} " for one in Memory if one not in (Memory.NONE, Memory.UNKNOWN)
}


def _values(table: pa.Table, rows: Array, *names: str) -> list[tuple[int, ...]]:
    return list(zip(*(column(table, name)[rows].tolist() for name in names), strict=True))


def names_of(table: pa.Table, rows: Array, longest: int = LONGEST_KERNEL_NAME) -> list[str]:
    codes, texts = column(table, "name")[rows].tolist(), labels(table)
    safe = {code: literal(texts[code], longest) for code in set(codes)}
    return [safe[code] for code in codes]


def _op_titles(trace: Trace, rows: Array) -> list[str]:
    return [
        name
        if kind in KERNEL_KINDS
        else f"{format_bytes(size)} {MEMORY_WORDS.get(Memory(memory), '')}{NOUNS[OpKind(kind)]}"
        for name, (kind, size, memory) in zip(
            names_of(trace.ops, rows), _values(trace.ops, rows, "kind", "bytes", "memory"), strict=True
        )
    ]


def _op_places(trace: Trace, rows: Array) -> list[str]:
    """The stream, and the id that ``why`` takes."""
    pids, places = column(trace.streams, "pid"), []
    several = several_processes(trace)
    names = stream_names(trace, column(trace.ops, "stream")[rows])
    for name, (stream, correlation) in zip(names, _values(trace.ops, rows, "stream", "correlation"), strict=True):
        process = f"{pids[stream]}:" if several else ""
        places.append(f"{name}, op {process}{correlation}" if stream >= 0 and correlation else name)
    return places


def _waits(timeline: Timeline, rows: Array, explained: bool) -> list[str]:
    trace, rules, lines = timeline.trace, labels(timeline.waits, "rule"), []
    blockers = np.maximum(column(timeline.waits, "blocker")[rows], 0)
    for (start, call), (issued, rule, blocker), title, place in zip(
        _values(trace.ops, rows, "start_ns", "call"),
        _values(timeline.waits, rows, "issued_ns", "rule", "blocker"),
        _op_titles(trace, blockers),
        _op_places(trace, blockers),
        strict=True,
    ):
        line = f"<br>started {format_time(start - issued)} after its call" if call >= 0 else ""
        if explained and (call >= 0 or blocker >= 0):
            line += f"<br>why: it {BECAUSE[rules[rule]]}"
        if explained and blocker >= 0:
            line += f"<br>behind: {title} ({place})"
        lines.append(line)
    return lines


def describe_ops(timeline: Timeline, rows: Array, explained: bool) -> list[str]:
    trace, texts = timeline.trace, []
    for (start, end, size), title, place, wait in zip(
        _values(trace.ops, rows, "start_ns", "end_ns", "bytes"),
        _op_titles(trace, rows),
        _op_places(trace, rows),
        _waits(timeline, rows, explained),
        strict=True,
    ):
        rate = f" at {size / (end - start):,.1f} GB/s" if size and end > start else ""
        texts.append(f"<b>{title}</b><br>{format_time(end - start)}{rate}<br>{place}{wait}")
    return texts


def describe_host(trace: Trace, table: pa.Table, rows: Array) -> list[str]:
    """For calls and ranges."""
    tids = column(trace.threads, "tid").tolist()
    return [
        f"<b>{name}</b><br>{format_time(end - start)} on thread {tids[thread]}"
        for name, (start, end, thread) in zip(
            names_of(table, rows), _values(table, rows, "start_ns", "end_ns", "thread"), strict=True
        )
    ]
