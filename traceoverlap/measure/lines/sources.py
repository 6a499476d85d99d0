"""What a line is called, and its text if the source file is known to be the one that ran."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from traceoverlap.core.source_files import SourceFiles, digest_of, read_source
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Trace
from traceoverlap.result.types import SourceLine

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


class _File(NamedTuple):
    lines: Sequence[str] = ()  # none if it may not be quoted
    edited: bool = False


def _under(folder: Path, file: str) -> Iterator[Path]:
    """`folder` with ever shorter ends of the path, as far as they stay inside it."""
    parts = _parts(file)
    for first in range(len(parts)):
        with suppress(OSError, ValueError, RuntimeError):
            path = folder.joinpath(*parts[first:]).resolve()
            if path.is_relative_to(folder.resolve()):
                yield path


def _lines(content: bytes) -> list[str]:
    return re.split(r"\r\n?|\n", content.decode("utf-8-sig", "replace"))


def _by_digest(file: str, digest: str, folder: Path | None) -> _File:
    """The file with that content, where it was recorded or under the named or the current folder."""
    is_on_a_share = re.match(r"[/\\]{2}", file)  # to look would be to connect to another machine
    expected = [*([] if is_on_a_share else [Path(file)]), *(_under(folder, file) if folder else ())]
    for content in map(read_source, [*expected, *_under(Path(), file)]):
        if content and digest_of(content) == digest:
            return _File(_lines(content))
    return _File(edited=any(map(read_source, expected)))


def _by_name(file: str, folder: Path, recorded_at_ns: int | None) -> _File:
    """The file of that name in the folder that the user has named."""
    for path in _under(folder, file):
        if content := read_source(path):
            return _File(_lines(content), bool(recorded_at_ns and path.stat().st_mtime_ns > recorded_at_ns))
    return _File()


def _text(lines: Sequence[str], number: int) -> str | None:
    text = lines[number - 1].strip() if 0 < number <= len(lines) else ""
    is_code = text and not text.startswith(("#", "//"))
    return printable(text, _LONGEST_TEXT) if is_code else None


def _is_in_function(lines: Sequence[str], number: int, function: str) -> bool:
    """Whether the function's name appears above the line. If it does not, the folder holds another version."""
    name = re.split(r"[.:]", function)[-1]
    return not name.isidentifier() or any(re.search(rf"\b{name}\s*[(\[]", line) for line in lines[:number])


class Place(NamedTuple):
    """A row of the trace's `lines`, a PyTorch operator, or an operator that was called from there."""

    file: str = ""
    number: int = 0
    function: str = ""
    operator: str = ""


class Sources:
    """The places that line codes stand for. A file is read when one of its lines is first described."""

    def __init__(self, rows: Sequence[Place], known: SourceFiles, recorded_at_ns: int | None = None) -> None:
        self._rows, self._known, self._recorded_at_ns = rows, known, recorded_at_ns
        self._short = _short_names({row.file for row in rows if row.file})
        self._files: dict[str, _File] = {}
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
            self._files[file] = self._read(file)
        lines, edited = self._files.get(file, _File())
        may_be_right = file in self._known.digests or _is_in_function(lines, number, function)
        text = _text(lines, number) if may_be_right else None
        name, short, function = (
            printable(one, _LONGEST_TEXT) for one in (self.names[code], self._short[file], function)
        )
        return SourceLine(name, short, number or None, function, text, edited)

    def _read(self, file: str) -> _File:
        if digest := self._known.digests.get(file):
            return _by_digest(file, digest, self._known.folder)
        return _by_name(file, self._known.folder, self._recorded_at_ns) if self._known.folder else _File()


def trace_sources(trace: Trace) -> Sources:
    return Sources([Place(**row) for row in trace.lines.to_pylist()], trace.source_files, trace.recorded_at_ns)
