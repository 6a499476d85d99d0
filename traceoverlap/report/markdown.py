"""Laying a report out as Markdown, to paste into a pull request or a forum post.

A backslash does not stop a code host from linking an @name, a #number or an address. A code span does, so every word
that could be more than text goes into one.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from traceoverlap._version import __version__
from traceoverlap.core.text import printable
from traceoverlap.report.document import Block, Code, Line, Report, Section, Table, major
from traceoverlap.report.terminal import console

_ACTIVE = re.compile(
    r"""[\\`*_~|<>\[\]{}&$@#^!]  # markup, entities, mathematics and mentions
    | \w\.[^\W\d] | (\d+\.){3}\d | :\S | //  # addresses and emoji
    | [A-Z]{2}-\d | [0-9a-f]{7}  # tickets and commits""",
    re.VERBOSE,
)
_SENTENCE = re.compile(r"""([('"]*)(.*?)([)'",.;:]*)""")


def _code(words: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    pad = " " if "`" in words else ""
    return f"{fence}{pad}{words}{pad}{fence}"


def _word(word: str) -> str:
    if not _ACTIVE.search(word):
        return word
    parts = _SENTENCE.fullmatch(word)
    if not parts or not parts[2] or _ACTIVE.search(parts[3]):
        return _code(word)
    code, after = parts[2], parts[3]
    while code.count("(") > code.count(")") and ")" in after:  # a quoted call keeps its closing bracket
        code, after = code + after[0], after[1:]
    return f"{parts[1]}{_code(code)}{after}"


def inert(words: str) -> str:
    """Text that stays text anywhere but at the start of a line."""
    return " ".join(map(_word, printable(words).split()))


def _table(table: Table) -> str:
    """A bar ends a cell even inside a code span, so it is spelt out as a control character is."""
    lines = [
        table.titles,
        ["--:" if right else ":--" for right in table.to_the_right],
        *([inert(cell.replace("|", r"\x7c")) for cell in row] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _paragraphs(blocks: Sequence[Block]) -> Iterator[str]:
    for listed, group in groupby(blocks, lambda block: isinstance(block, Line)):
        items = []
        for block in group:
            if isinstance(block, Line):
                items.append(f"- **{block.label or 'Run'}:** {inert(block.text)}")
            elif isinstance(block, Code):
                yield f"```\n{block.code}\n```"
            elif isinstance(block, Section):
                title = f"**{inert(block.title)}**"
                yield f"{title}, `{block.key}`" if block.key else title
                yield from _paragraphs(block.blocks)
            else:
                yield _table(block)
        if listed:
            yield "\n".join(items)


def report_markdown(report: Report) -> str:
    blocks = major([*report.actions, *report.summary, *report.body])
    return "\n\n".join([f"### {inert(report.headline)}", *_paragraphs(blocks), f"_traceoverlap {__version__}_"]) + "\n"


def print_markdown(report: Report) -> None:
    console().file.write(report_markdown(report))  # which spells out what the output's encoding lacks
