"""The console, and the pieces that all terminal reports are made of."""

import sys
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from traceoverlap.units import format_time, printable

_WIDEST = 110
_PIPED = 100


def console() -> Console:
    """Markup is off, so that a name from a trace stays text. rich itself respects pipes and NO_COLOR."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    out = Console(markup=False, emoji=False, highlight=False)
    out.width = min(out.width, _WIDEST) if out.is_terminal else _PIPED
    return out


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def labelled(rows: Iterable[tuple[str, RenderableType]], style: str = "dim") -> Table:
    """Paragraphs that hang on a short label each."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style=style, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, body in rows:
        grid.add_row(label, text(body) if isinstance(body, str) else body)
    return grid


def plain_table(*headers: str) -> Table:
    """A header that starts with '>' has its column aligned right."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        table.add_column(header.lstrip(">"), justify="right" if header.startswith(">") else "left", overflow="fold")
    return table


def show(*parts: RenderableType) -> None:
    """Print without the blanks that pad each line, which would end up in files and forum posts."""
    out = console()
    with out.capture() as captured:
        for part in parts:
            out.print(part)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def format_range(low_high: tuple[int, int]) -> str:
    low, high = (format_time(ns) for ns in low_high)
    return f"{low.split()[0] if low.split()[1] == high.split()[1] else low} to {high}"
