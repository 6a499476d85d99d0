"""The lines that a team has accepted. What is lost or risked at them fails no check."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PureWindowsPath

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.result.types import LineShare, SourceLine

_WITH_NUMBERS = re.compile(
    r"(.+?)(?:\s*:\s*|,?\s+line\s+)(\d{1,9})(?:\s*[-\u2010-\u2014]\s*(\d{1,9}))?:?", re.IGNORECASE
)
_AFTER_A_PLACE = re.compile(r"(?<=\d)\s*,\s*(?!\s|line\s)|(?<=\.py)\s*,\s*(?!\s|line\s)")  # C++ names have commas too


def _parts(file: str) -> tuple[str, ...]:
    """From the name outwards, whichever system the path is from."""
    path = PureWindowsPath(file.strip("'\""))
    return tuple(part for part in reversed(path.parts[bool(path.anchor) :]) if part != "..")


@dataclass(frozen=True)
class Place:
    """Some lines of a file, all of it, or whatever a report calls by that name."""

    text: str
    file: tuple[str, ...]
    numbers: range | None

    def holds(self, line: SourceLine) -> bool:
        """A report gives only the folders that tell two files apart, so either path may be the longer."""
        if line.name == self.text:
            return True
        same_file = line.file and all(mine == its for mine, its in zip(self.file, _parts(line.file), strict=False))
        return bool(same_file) and (self.numbers is None or (line.number or 0) in self.numbers)


def _place(text: str) -> Place:
    found = _WITH_NUMBERS.fullmatch(text)
    file = _parts(found[1] if found else text)
    numbers = range(int(found[2]), int(found[3] or found[2]) + 1) if found else None
    if not file or not re.search(r"[^\W\d]", text) or (numbers is not None and not (numbers and numbers[0])):
        raise TraceOverlapError(
            f"'{printable(text, 80)}' is no place in a program. Give --allow a line as the report names it, such as "
            "train.py:39, several as in train.py:39-42, or a file."
        )
    return Place(text, file, numbers)


@dataclass(frozen=True)
class Allowed:
    places: tuple[Place, ...] = ()

    def __contains__(self, line: SourceLine | None) -> bool:
        return line is not None and any(place.holds(line) for place in self.places)

    def lost_ns(self, by_line: Iterable[LineShare]) -> int:
        """The part of a finding that is accepted."""
        return sum(share.lost_ns for share in by_line if share.line in self)


def read_allowed(texts: Iterable[str]) -> Allowed:
    """Each text names a place, or several with commas between them."""
    spaced = (" ".join(text.split()) for text in texts)
    return Allowed(tuple(_place(one) for text in spaced for one in _AFTER_A_PLACE.split(text.rstrip(","))))
