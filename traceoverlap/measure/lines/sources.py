"""What a line is called, and its text if the source file is at hand."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from traceoverlap.core.text import printable
from traceoverlap.core.trace import Trace
from traceoverlap.result.types import SourceLine

# A trace can name any file, and what is read here ends up in reports that people share.
_SOURCE_SUFFIXES = (".py", ".pyw", ".pyx", ".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
_LARGEST_FILE = 2_000_000  # bytes
_LONGEST_TEXT = 120
_MOST_FOLDERS = 8


def _parts(file: str) -> tuple[str, ...]:
    """The folders and the name, whichever system the path is from."""
    path = PureWindowsPath(file)
    return path.parts[bool(path.anchor) :][-_MOST_FOLDERS:]


def _short_names(files: set[str]) -> dict[str, str]:
    """Each file's name, with as many folders as it takes to tell it from the others."""
    names: dict[str, str] = {}
    for length in range(_MOST_FOLDERS, 0, -1):
        tails = {file: "/".join(_parts(file)[-length:]) for file in files}
        counts = Counter(tails.values())
        names |= {file: tail for file, tail in tails.items() if counts[tail] == 1 or file not in names}
    return names


def _candidates(file: str) -> Iterator[Path]:
    """Where it was recorded, unless that is another machine's share; then under the current folder."""
    if not re.match(r"[/\\]{2}", file):
        yield Path(file)
    parts = _parts(file)
    yield from (Path(*parts[first:]) for first in range(len(parts)))


def _read(file: str) -> tuple[list[str], int]:
    """The lines of a regular source file, and when it was last changed."""
    for candidate in _candidates(file):
        try:
            path = candidate.resolve()
            if path.suffix in _SOURCE_SUFFIXES and path.is_file() and 0 < path.stat().st_size <= _LARGEST_FILE:
                return path.read_text("utf-8-sig", "replace").split("\n"), path.stat().st_mtime_ns
        except (OSError, ValueError, RuntimeError):
            continue
    return [], 0


def _text(lines: list[str], number: int, function: str) -> str | None:
    """None where the file cannot be the one that ran: the line is no code, or its function is not above it."""
    text = lines[number - 1].strip() if 0 < number <= len(lines) else ""
    name = re.split(r"[.:]", function)[-1]
    in_its_function = not name.isidentifier() or any(re.search(rf"\b{name}\s*[(\[]", line) for line in lines[:number])
    is_code = text and not text.startswith(("#", "//"))
    return printable(text, _LONGEST_TEXT) if is_code and in_its_function else None


class Place(NamedTuple):
    """A row of the trace's `lines`, a PyTorch operator, or an operator that was called from there."""

    file: str = ""
    number: int = 0
    function: str = ""
    operator: str = ""


class Sources:
    """The places that line codes stand for. A file is read when one of its lines is first described."""

    def __init__(self, rows: Sequence[Place], recorded_at_ns: int | None = None) -> None:
        self._rows, self._recorded_at_ns = rows, recorded_at_ns
        self._short = _short_names({row.file for row in rows if row.file})
        self._files: dict[str, tuple[list[str], int]] = {}
        self._described: dict[int, SourceLine] = {}
        self.names = [" > ".join(filter(None, (self._in_the_code(row), row.operator))) for row in rows]

    def _in_the_code(self, place: Place) -> str:
        """Such as ``train.py:7`` or, if the line is not known, ``train.py:main``."""
        if not place.file:
            return place.function
        return ":".join(filter(None, (self._short[place.file], str(place.number or place.function))))

    def get(self, code: int) -> SourceLine | None:
        return self[code] if code >= 0 else None

    def __getitem__(self, code: int) -> SourceLine:
        if code not in self._described:
            self._described[code] = self._describe(code)
        return self._described[code]

    def _describe(self, code: int) -> SourceLine:
        file, number, function, _ = self._rows[code]
        if not file:
            return SourceLine(printable(self.names[code], _LONGEST_TEXT))
        if number and file not in self._files:
            self._files[file] = _read(file)
        lines, changed_at_ns = self._files.get(file, ([], 0))
        text = _text(lines, number, function)
        edited = bool(text and self._recorded_at_ns and changed_at_ns > self._recorded_at_ns)
        name, short, function = (
            printable(one, _LONGEST_TEXT) for one in (self.names[code], self._short[file], function)
        )
        return SourceLine(name, short, number or None, function, text, edited)


def trace_sources(trace: Trace) -> Sources:
    return Sources([Place(**row) for row in trace.lines.to_pylist()], trace.recorded_at_ns)
