"""A report before it is laid out: plain text in lines, tables and sections."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal, TypeAlias

Tone: TypeAlias = Literal["plain", "good", "poor", "unsure"]


@dataclass(frozen=True)
class Line:
    label: str
    text: str
    tone: Tone = "plain"
    minor: bool = False  # left out where room is short
    key: str | None = None  # the note that a picture can zoom to


@dataclass(frozen=True)
class Code:
    code: str
    minor: bool = False


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]  # one that starts with '>' has its column aligned right
    rows: Sequence[Sequence[str]]
    keys: Sequence[str] = ()  # per row, the cause that it is about
    minor: bool = False

    @property
    def titles(self) -> list[str]:
        return [header.lstrip(">") for header in self.headers]

    @property
    def to_the_right(self) -> list[bool]:
        return [header.startswith(">") for header in self.headers]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Line | Code | Table]
    key: str | None = None  # the cause that it is about
    minor: bool = False


Block: TypeAlias = Line | Code | Table | Section


@dataclass(frozen=True)
class Report:
    """The actions follow the headline at once. A picture, where there is one, goes between the summary and the body."""

    headline: str
    tone: Tone
    summary: Sequence[Line] = ()
    body: Sequence[Block] = ()
    actions: Sequence[Line | Table] = ()  # in a table, the untitled columns are the place and then remarks on a row


def major(blocks: Sequence[Block]) -> list[Block]:
    """The blocks without what is minor."""
    kept = (block for block in blocks if not block.minor)
    return [_major_section(block) if isinstance(block, Section) else block for block in kept]


def _major_section(section: Section) -> Section:
    return replace(section, blocks=[block for block in section.blocks if not block.minor])


# Results name options as a terminal takes them. These rewrite them as Python does.
_IN_PYTHON: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"'whatif --sweep chunk'", "sweep()"),
    (r"'whatif --fix ([\w=,.-]+)'", r'whatif("\1")'),
    (r"(?<![\w-])--from (\d\S*?s) --to (\d\S*?s)\b", r'start="\1", end="\2"'),
    (r"(?<![\w-])--from (\d\S*?s)\b", r'start="\1"'),
    (r"(?<![\w-])--to (\d\S*?s)\b", r'end="\1"'),
    (r"(?<![\w-])--nvtx NAME\b", 'nvtx="NAME"'),
    (r"(?<![\w-])--from(?![\w-])", "start="),
    (r"(?<![\w-])--to(?![\w-])", "end="),
    (r"(?<![\w-])--(steady|force)(?![\w-])", r"\1=True"),
    (r"(?<![\w-])--file(?![\w-])", "files="),
    (r"(?<![\w-])--in-full(?![\w-])", "in_full=True"),
    (
        r"(?<![\w-])--(nvtx|device|duplex|fix|framework|jobs|source|pinned-rate|step-time|line|after-line|steps|ignore|tolerance|budget|timeout)(?![\w-])",
        lambda flag: flag[1].replace("-", "_") + "=",
    ),
)


def in_keywords(text: str) -> str:
    """The same text, with options named as keywords and methods."""
    for flag, keyword in _IN_PYTHON if "--" in text else ():
        text = re.sub(flag, keyword, text)
    return text


def _reworded(value: Any) -> Any:
    if isinstance(value, str):
        return in_keywords(value)
    if isinstance(value, Code):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{one.name: _reworded(getattr(value, one.name)) for one in fields(value)})
    return [_reworded(item) for item in value] if isinstance(value, list | tuple) else value


def for_python(report: Report) -> Report:
    """The same report, with options named as keywords and methods."""
    reworded: Report = _reworded(report)
    return reworded
