"""The user's files with some edits made, in memory: their text, their lines' old numbers, and the diff."""

import difflib
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path


@dataclass(frozen=True)
class Draft:
    original: Mapping[Path, bytes]
    current: Mapping[Path, bytes]

    def with_file(self, path: Path, content: bytes) -> "Draft":
        return Draft(self.original, {**self.current, path: content})

    @property
    def sources(self) -> dict[Path, str]:
        """The text of each file that has changed."""
        return {path: decode_source(new) for path, new in self.current.items() if new != self.original[path]}

    @property
    def folder(self) -> Path:
        """The current folder if it holds all the files, or else the nearest that does."""
        here = Path.cwd().resolve()
        if all(path.is_relative_to(here) for path in self.original):
            return here
        return Path(os.path.commonpath([path.parent for path in self.original]))

    def name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def old_line(self, path: Path, line: int) -> int:
        """A changed line has the number of the line that it is most like, and a new one that of its neighbour."""
        numbers = _old_numbers(self.original[path], self.current[path])
        return numbers[line - 1] if 0 < line <= len(numbers) else line

    def diff(self, since: "Draft | None" = None) -> str:
        """A patch for ``git apply``. Bytes that are not UTF-8 are kept as surrogates."""
        earlier = since.current if since else self.original
        return "".join(_diff(self.name(path), earlier[path], self.current[path]) for path in sorted(self.current))


def _lines(content: bytes) -> list[str]:
    return io.StringIO(content.decode(errors="surrogateescape"), newline="\n").readlines()


def _diff(name: str, old: bytes, new: bytes) -> str:
    end = "\t" if " " in name else ""
    lines = difflib.unified_diff(_lines(old), _lines(new), f"a/{name}{end}", f"b/{name}{end}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


@lru_cache(maxsize=64)
def _old_numbers(old: bytes, new: bytes) -> list[int]:
    before, after = ([line.strip() for line in _lines(content)] for content in (old, new))
    numbers: list[int] = []
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if tag == "equal":
            numbers += range(start + 1, end + 1)
            continue
        replaced = before[start:end]
        for line in after[new_start:new_end]:
            alike = difflib.get_close_matches(line, replaced, n=1, cutoff=0)
            numbers.append(start + 1 + (replaced.index(alike[0]) if alike else 0))
    return numbers
