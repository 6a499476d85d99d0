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

PIECE_BYTES = 1 << 19  # Arrow's parser takes no document of over 1 MB
RECORD_AGAIN = "Record with torch.profiler and export_chrome_trace, or with 'traceoverlap record -- COMMAND'."
# In a string that is escaped as it should be, a brace cannot be followed by a bare quote.
BETWEEN_EVENTS = re.compile(rb'\}[\s,]+(?=\{\s*"(?:ph|cat|name|pid|tid|ts|dur|args|id|bp|s)"\s*:)')

_EVENTS_BEGIN = re.compile(rb'"traceEvents"\s*:\s*\[')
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

    def pieces(self) -> Iterator[tuple[int, int]]:
        """The first byte and the length of each run of whole events."""
        with self.path.open("rb") as file:
            first = self.first
            while first < self.stop:
                last, following = _next_gap(file, first + PIECE_BYTES, self.stop)
                yield first, last - first
                first = following

    def read(self, piece: tuple[int, int]) -> bytes:
        with self.path.open("rb") as file:
            return _read(file, *piece)


def _read(file: BinaryIO, first: int, length: int) -> bytes:
    file.seek(first)
    return file.read(length)


def _next_gap(file: BinaryIO, after: int, stop: int) -> tuple[int, int]:
    """Where the first event ends that another follows, and where that one begins."""
    length = 1 << 12
    while after < stop:
        if gap := BETWEEN_EVENTS.search(_read(file, after, min(length, stop - after))):
            return after + gap.start() + 1, after + gap.end()
        if after + length >= stop:
            break
        length *= 4
    return stop, stop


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


def _without_events(name: str, head: bytes, tail: bytes) -> TraceOverlapError:
    """Say what a JSON file is that has no list of trace events."""
    is_a_list = head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if is_a_list and b'"CPU functions"' in head:
        what = "was written by the old torch.autograd.profiler, which records no kernels or copies"
    elif is_a_list and _PHASE.search(head):
        what = "is a Chrome trace of another tool, not of the PyTorch profiler"
    elif _PHASE.search(head):
        return TraceOverlapError(f"{name} is truncated: its start is missing. Copy or record it again.")
    elif not tail.rstrip().endswith((b"}", b"]")) or b'"schemaVersion"' in head:
        return _cut_short(name)
    elif b'"schema_version"' in head and b'"wall_ns"' in head:
        return TraceOverlapError(f"{name} is a result of traceoverlap, not a trace. Name the trace it was made from.")
    else:
        what = "is JSON, but not a trace of the PyTorch profiler: it has no traceEvents"
    return TraceOverlapError(f"{name} {what}. {RECORD_AGAIN}")


def _end_of_events(tail: bytes) -> re.Match[bytes] | None:
    """The list of events closes after the last of them, and then the file's object does."""
    phases = [phase.end() for phase in _PHASE.finditer(tail)]
    closing = _EVENTS_END.search(tail, phases[-1]) if phases else None
    return closing if tail.rstrip().endswith(b"}") else None


def open_json(path: Path, name: str) -> JsonFile:
    """Find the events of a plain file in UTF-8."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for length in _EDGE_BYTES:
            head = _read(file, 0, length)
            if begin := _EVENTS_BEGIN.search(head):
                break
        else:
            raise _without_events(name, head, _read(file, max(size - 64, 0), 64))
        before = head[: begin.start()]
        for length in _EDGE_BYTES:
            tail_start = max(size - length, begin.end())
            tail = _read(file, tail_start, length)
            if _PHASE.search(tail):
                break
    if end := _end_of_events(tail):
        stop, after = tail_start + end.end(1), tail[end.end() :]
    elif tail_start == begin.end() and tail.rstrip().endswith(b"}") and b"]" in tail and not _PHASE.search(tail):
        stop, after = begin.end(), tail  # the list is empty
    else:
        raise _cut_short(name)
    return JsonFile(path, name, begin.end(), stop, (before + after).decode(errors="replace"))
