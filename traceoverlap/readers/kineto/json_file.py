"""A trace as a JSON file: where its events lie, the few facts around them, and whether it is whole.

Kineto pastes strings in unescaped, and people save files again with another layout. So the text around the events is
searched and never parsed, and nothing here relies on lines or indentation.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_bytes
from traceoverlap.readers import limits

PIECE_BYTES = 1 << 19  # Arrow's parser takes no document of over 1 MB
RECORD_AGAIN = "Record with torch.profiler and export_chrome_trace, or with 'traceoverlap record -- COMMAND'."
RECORD_WITH_NSYS = "Record the program with 'traceoverlap record -- COMMAND'"
# The comma before an object that has a phase among its own keys, in whatever order they come. An object in a list of
# arguments has none, and in a string that is escaped as it should be, a quote follows a backslash.
_NESTED = rb"\{(?:[^{}]++|\{[^{}]*+\})*+\}"
BETWEEN_EVENTS = re.compile(rb'\}[\s,]++(?=\{(?:[^{}"]++|"(?!ph")|' + _NESTED + rb')*+"ph"\s*:)')

_EVENTS_BEGIN = re.compile(rb'"traceEvents"\s*:\s*\[')
_BARE_LIST_BEGINS = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*\[(?=\s*\{)")  # Chrome's format allows the events alone
_PHASE = re.compile(rb'"ph"\s*:')
_EVENTS_END = re.compile(rb"(\})[\s,]*\]")
_SIGNS = re.compile(r'"(deviceProperties|distributedInfo|[Ee]xternal id|cpu_op|cuda_runtime|python_function)"')
_EDGE_BYTES = (1 << 16, 1 << 26)  # how much of either end is searched at first, and at most


@dataclass(frozen=True)
class JsonFile:
    """`name` is what the user called the file; `path` may be an unpacked copy."""

    path: Path
    name: str
    first: int  # the events lie between these two bytes
    stop: int
    around: str  # the text before and after them

    def fact(self, key: str) -> Any:
        """The value of a key outside the events, or None if it is missing or damaged."""
        found = re.search(rf'"{key}"\s*:\s*', self.around)
        try:
            return json.JSONDecoder(strict=False).raw_decode(self.around, found.end())[0] if found else None
        except (ValueError, RecursionError):
            return None

    @property
    def has_a_damaged_header(self) -> bool:
        """Whether the text around the events was overwritten, or has a description of the GPUs that cannot be read."""
        return "\0" in self.around or ('"deviceProperties"' in self.around and self.fact("deviceProperties") is None)

    def pieces(self) -> Iterator[tuple[int, int]]:
        """The first byte and the length of each run of whole events."""
        with self.path.open("rb") as file:
            first = self.first
            while first < self.stop:
                last, following = self._next_gap(file, first + PIECE_BYTES)
                yield first, last - first
                first = following

    def _next_gap(self, file: BinaryIO, after: int) -> tuple[int, int]:
        """Where the first event ends that another follows, and where that one begins."""
        length = 1 << 12
        while after < self.stop:
            if gap := BETWEEN_EVENTS.search(_read(file, after, min(length, self.stop - after))):
                return after + gap.start() + 1, after + gap.end()
            if after + length >= self.stop:
                break
            if length >= limits.LARGEST_EVENT:
                raise _too_large(self.name)
            length = min(4 * length, limits.LARGEST_EVENT)
        return self.stop, self.stop

    def read(self, piece: tuple[int, int]) -> bytes:
        with self.path.open("rb") as file:
            return _read(file, *piece)


def _read(file: BinaryIO, first: int, length: int) -> bytes:
    file.seek(first)
    return file.read(length)


def is_json(head: bytes) -> bool:
    """Whether a file with these first bytes is JSON, in any of its encodings, or a trace whose start is lost."""
    text = head.decode(json.detect_encoding(head), errors="ignore")
    return text.lstrip().startswith(("{", "[")) or bool(_EVENTS_BEGIN.search(head) or _PHASE.search(head))


def looks_like_kineto(head: bytes) -> bool:
    """Whether the start of a JSON file has the keys or the categories that only this profiler writes."""
    return bool(_SIGNS.search(head.decode(json.detect_encoding(head), errors="ignore")))


def _cut_short(name: str) -> TraceOverlapError:
    return TraceOverlapError(
        f"{name} is truncated: its JSON stops before its end. If the profiler is still writing it, or it is being "
        "copied, wait; otherwise copy or record it again."
    )


def _too_large(name: str) -> TraceOverlapError:
    return TraceOverlapError(
        f"{name} has an event of over {format_bytes(limits.LARGEST_EVENT)}, which is the limit, or is damaged for as "
        "long a stretch. Copy it again, or record it again without record_shapes and large metadata."
    )


def _without_events(name: str, head: bytes, tail: bytes) -> TraceOverlapError:
    """Say what a JSON file is that has no list of trace events."""
    if _PHASE.search(head):
        return TraceOverlapError(f"{name} is truncated: its start is missing. Copy or record it again.")
    if len(head) == _EDGE_BYTES[-1] and b'"schemaVersion"' in head:
        return TraceOverlapError(
            f"{name} has over {format_bytes(len(head))} before its events, which is the limit. Record it again "
            "without large metadata."
        )
    if not tail.rstrip().endswith((b"}", b"]")) or b'"schemaVersion"' in head:
        return _cut_short(name)
    if b'"schema_version"' in head and b'"wall_ns"' in head:
        return TraceOverlapError(f"{name} is a result of traceoverlap, not a trace. Name the trace it was made from.")
    return TraceOverlapError(
        f"{name} is JSON, but not a trace of the PyTorch profiler: it has no traceEvents. {RECORD_AGAIN}"
    )


def _start_of_events(head: bytes) -> re.Match[bytes] | None:
    is_a_bare_list = _BARE_LIST_BEGINS.match(head) and _PHASE.search(head)
    return _BARE_LIST_BEGINS.match(head) if is_a_bare_list else _EVENTS_BEGIN.search(head)


def _end_of_events(tail: bytes) -> re.Match[bytes] | None:
    """Where the list closes after its last event. A list among that event's arguments may close first."""
    phases = [phase.end() for phase in _PHASE.finditer(tail)]
    if not phases:
        return None
    depth, counted_to = 1, phases[-1]
    for closing in _EVENTS_END.finditer(tail, phases[-1]):
        depth += tail.count(b"{", counted_to, closing.end()) - tail.count(b"}", counted_to, closing.end())
        counted_to = closing.end()
        if depth <= 0:
            return closing
    return _EVENTS_END.search(tail, phases[-1])  # a name in the event has a brace that it never closes


def open_json(path: Path, name: str) -> JsonFile:
    """Find the events of a plain file in UTF-8."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for length in _EDGE_BYTES:
            head = _read(file, 0, length)
            if begin := _start_of_events(head):
                break
        else:
            raise _without_events(name, head, _read(file, max(size - 64, 0), 64))
        for length in _EDGE_BYTES:
            tail_start = max(size - length, begin.end())
            tail = _read(file, tail_start, length)
            if _PHASE.search(tail):
                break
    if not tail.rstrip().endswith(b"]" if begin.re is _BARE_LIST_BEGINS else b"}"):
        raise _cut_short(name)
    if end := _end_of_events(tail):
        stop, after = tail_start + end.end(1), tail[end.end() :]
    elif tail_start == begin.end() and b"]" in tail and not _PHASE.search(tail):
        stop, after = begin.end(), tail  # the list is empty
    elif tail_start > begin.end() and not _PHASE.search(tail):
        raise _too_large(name)
    else:
        raise _cut_short(name)
    return JsonFile(path, name, begin.end(), stop, (head[: begin.start()] + after).decode(errors="replace"))
