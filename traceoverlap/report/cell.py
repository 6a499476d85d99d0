"""Laying a report out for a notebook.

The HTML has no script or style sheet and inherits its text colour, so it reads the same in a light or dark theme,
in an untrusted notebook, and on a code host that strips the few inline styles.
"""

from collections.abc import Iterable
from html import escape

from traceoverlap.core.text import printable
from traceoverlap.report.document import Block, Code, Line, Report, Section, Table

GOOD, POOR, UNSURE, PLAIN = "#009e73", "#e69f00", "#d55e00", "#999999"
_COLOURS = {"good": GOOD, "poor": POOR, "unsure": UNSURE, "plain": PLAIN}
_SHORT = 20  # characters


def _words(text: str) -> str:
    return escape(printable(text))


def _frame(*pieces: str) -> str:
    """The classes keep MathJax from typesetting a name that holds dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:76em;line-height:1.45">{"".join(pieces)}</div>'


def _line(line: Line) -> str:
    return f"<b>{_words(line.label)}:</b> " * bool(line.label) + _words(line.text)


def _column_style(table: Table, column: int) -> str:
    """Figures, times and ids stay whole. A column of longer text breaks anywhere, as a kernel's name has no spaces."""
    if table.to_the_right[column]:
        return "text-align:right;white-space:nowrap"
    is_short = all(len(cells[column]) <= _SHORT for cells in table.rows)
    return f"text-align:left;{'white-space:nowrap' if is_short else 'overflow-wrap:anywhere'}"


def _table(table: Table) -> str:
    styles = [_column_style(table, column) for column in range(len(table.headers))]

    def row(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(styles, cells, strict=True)
        return "<tr>" + "".join(f'<{tag} style="{style}">{_words(cell)}</{tag}>' for style, cell in pairs) + "</tr>"

    head, body = row("th", table.titles), "".join(row("td", cells) for cells in table.rows)
    return f'<table style="margin:.5em 0;table-layout:auto"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _folded(summary: str, body: str, opened: bool) -> str:
    return (
        f'<details{" open" * opened} style="margin:.4em 0"><summary style="cursor:pointer">{summary}</summary>'
        f'<div style="margin-left:1.2em">{body}</div></details>'
    )


def _section(section: Section) -> str:
    title = (
        f"<b>{_words(section.title)}</b> <code>{_words(section.key)}</code>" if section.key else _words(section.title)
    )
    shown = "".join(_block(block) for block in section.blocks if not block.minor)
    more = "".join(_block(block) for block in section.blocks if block.minor)
    body = shown + _folded("More", more, False) if shown and more else shown + more
    return _folded(title, body, bool(shown) and not section.minor)


def _block(block: Block) -> str:
    if isinstance(block, Line):
        return f'<p style="margin:.25em 0">{_line(block)}</p>'
    if isinstance(block, Code):
        code = "\n".join(map(_words, block.code.splitlines()))
        return f'<pre style="margin:.4em 0;padding:.5em .8em;background:rgba(128,128,128,.12)">{code}</pre>'
    return _table(block) if isinstance(block, Table) else _section(block)


def html_above(report: Report) -> str:
    """What goes above the picture: enough to know what to look for in it."""
    lines = "".join(f"<br>{_line(line)}" for line in report.summary)
    return _frame(
        f'<p style="border-left:5px solid {_COLOURS[report.tone]};padding:.3em .8em;margin:.4em 0">'
        f'<b style="font-size:1.2em">{_words(report.headline)}</b>{lines}</p>'
    )


def html_below(report: Report) -> str:
    blocks = [*report.body, *([report.plan] if report.plan and not report.plan.minor else [])]
    more = "".join(_block(block) for block in blocks if block.minor)
    return _frame(*(_block(block) for block in blocks if not block.minor), _folded("Details", more, False) * bool(more))
