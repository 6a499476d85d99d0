"""What an edit is: a `Kind` knows how to find them, and each `Edit` is one change to one file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.script import Script

COPYING = ("needless-copies", "pageable-memory", "blocking-copy", "small-copies", "single-stream", "no-chunking")
WAITING = ("host-sync", "blocking-copy")
RANDOM_ORDER = "It changes the order of random numbers, so a seeded run gives other results."


@dataclass(frozen=True)
class Edit:
    line: int
    summary: str  # what it does, with the program's own names
    lines: frozenset[int]  # those that take less time afterwards; empty if they could be anywhere
    change: Change
    apart: str | None = None  # why results may differ although the edit is sound


@dataclass(frozen=True)
class Kind:
    name: str
    find: Callable[[Script], Iterator[Edit]]
    fix: str  # the what-if that it makes, wholly or in part
    causes: tuple[str, ...]  # the findings and notes whose time it saves
    assumes: str = ""  # what the file's text cannot show


def listed(names: Sequence[str]) -> str:
    """Such as "`a`, `b` and `c`"."""
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last
