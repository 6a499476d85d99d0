"""Laying a report out for a terminal, or as plain text."""

import io
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table as Grid
from rich.text import Text

from traceoverlap.core.text import printable
from traceoverlap.measure.glance import Glance
from traceoverlap.report.document import Block, Code, Line, Report, Section, Table, major
from traceoverlap.report.text_timeline import bars

_WIDEST = 110
_PIPED = 100
_STYLES = {"plain": "", "good": "green", "poor": "yellow", "unsure": "red"}


def console() -> Console:
    """Markup is off, so that a name from a trace stays text. rich itself respects pipes and NO_COLOR."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    out = Console(markup=False, emoji=False, highlight=False)
    out.width = min(out.width, _WIDEST) if out.is_terminal else _PIPED
    return out


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _code(block: Code, indent: int) -> Segments:
    """Never wrapped or cut, because half a comment on a line of its own would not paste."""
    lines = (" " * indent + printable(line) for line in block.code.splitlines())
    return Segments([Segment(line, Style(color="cyan")) for line in lines], new_lines=True)


def _labelled(blocks: Sequence[Line | Code], indent: str) -> Iterator[RenderableType]:
    """Paragraphs that hang on a short label each."""
    width = max((text(indent + block.label).cell_len for block in blocks if isinstance(block, Line)), default=2)
    for block in blocks:
        if isinstance(block, Code):
            yield _code(block, width + 1)
            continue
        grid = Grid.grid(padding=(0, 1))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        label = text(indent + block.label)
        label.align("left", width)
        grid.add_row(label, text(block.text, _STYLES[block.tone]))
        yield grid


def _table(table: Table) -> Grid:
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for number, (title, right) in enumerate(zip(table.titles, table.to_the_right, strict=True)):
        one_word = all(" " not in row[number] and len(row[number]) < 20 for row in table.rows)
        grid.add_column(text(title), justify="right" if right else "left", overflow="fold", no_wrap=right or one_word)
    for row in table.rows:
        grid.add_row(*map(text, row))
    return grid


def _steps(table: Table, out: Console) -> Iterator[RenderableType]:
    """Each row has its figures and its place on one line, if they fit, and its remarks below."""
    titles = [title for title in table.titles if title]
    widths = [max(len(cells[column]) for cells in (titles, *table.rows)) for column in range(len(titles))]

    def figures(cells: Sequence[str]) -> str:
        columns = zip(cells, widths, table.to_the_right, strict=False)
        return "  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in columns)

    yield text(figures(titles), "dim")
    for cells in table.rows:
        line, (place, *remarks) = figures(cells), cells[len(titles) :]
        if len(line) + 2 + text(place).cell_len <= out.width:
            yield text(line, "bold") + text(f"  {place}")
        else:
            yield text(line, "bold")
            remarks.insert(0, place)
        yield from (Padding(text(remark), (0, 0, 0, widths[0] + 2)) for remark in remarks if remark)


def _kind(block: Block) -> str:
    if isinstance(block, Line) and not block.label:
        return "sentence"
    return "labelled" if isinstance(block, Line | Code) else type(block).__name__


def _parts(block: Block) -> Iterator[RenderableType]:
    if isinstance(block, Section):
        yield text(block.title, "bold") + text(f" [{block.key}]" if block.key else "", "dim")
        for group in _groups(block.blocks, "   "):
            yield from group
    elif isinstance(block, Table):
        yield _table(block)
    elif isinstance(block, Line):
        yield text(block.text, _STYLES[block.tone])


def _groups(blocks: Sequence[Block], indent: str = "") -> Iterator[list[RenderableType]]:
    """Neighbouring blocks of one kind stand together; each table stands alone."""
    for kind, group in groupby(blocks, _kind):
        if kind == "labelled":
            yield list(_labelled([block for block in group if isinstance(block, Line | Code)], indent))
        elif kind == "Table":
            yield from (list(_parts(block)) for block in group)
        else:
            yield [part for block in group for part in _parts(block)]


def _layout(report: Report, out: Console, glance: Glance | None, verbose: bool) -> Iterator[RenderableType]:
    chosen = list if verbose else major
    yield text(report.headline, f"bold {_STYLES[report.tone]}")
    actions = chosen(report.actions)
    for is_table, blocks in groupby(actions, lambda block: isinstance(block, Table)):
        if is_table:
            yield from (part for table in blocks if isinstance(table, Table) for part in ("", *_steps(table, out)))
        else:
            yield from ("", *_labelled([line for line in blocks if isinstance(line, Line)], ""))
    if actions:
        yield ""
    for group in _groups(chosen(report.summary)):
        yield from group
    if glance:
        yield from ("", bars(glance, out.width, out.encoding.startswith("utf")))
    for group in _groups(chosen(report.body)):
        yield from ("", *group)


def _captured(out: Console, parts: Iterator[RenderableType]) -> str:
    """Without the blanks that pad each line, which would end up in files and forum posts."""
    with out.capture() as captured:
        for part in parts:
            out.print(part, crop=not isinstance(part, Segments))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def show(*parts: RenderableType) -> None:
    print(_captured(console(), iter(parts)))


def _leaves_out_code(report: Report) -> bool:
    """Whether an action is shown without its code."""
    advised = {key for table in major(report.actions) if isinstance(table, Table) for key in table.keys}
    sections = (block for block in report.body if isinstance(block, Section) and block.key in advised)
    return any(isinstance(block, Code) and block.minor for section in sections for block in section.blocks)


def print_report(report: Report, glance: Glance | None = None, *, verbose: bool = False) -> None:
    hint = [text("--verbose has the code for every step.", "dim")] if _leaves_out_code(report) and not verbose else []
    show(*_layout(report, console(), glance, verbose), *hint)


def report_text(report: Report, glance: Glance | None = None) -> str:
    """rich would otherwise send its own HTML to Jupyter, and a kernel sets FORCE_COLOR."""
    plain = {"force_jupyter": False, "force_terminal": False, "markup": False, "emoji": False, "highlight": False}
    out = Console(file=io.StringIO(), width=_PIPED, **plain)  # type: ignore[arg-type]
    return _captured(out, _layout(report, out, glance, verbose=False))
