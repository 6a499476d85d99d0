"""Laying a report out for the page. Every text goes through `escaped`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from traceoverlap.report.document import Block, Code, Line, Report, Section, Table
from traceoverlap.report.drawing.style import cause_colour
from traceoverlap.report.page.shell import escaped


def _table(table: Table, rows: Iterable[Sequence[str]], attributes: str = "") -> str:
    """The cells of `rows` are HTML."""
    kinds = [' class="number"' * right for right in table.to_the_right]

    def row(tag: str, cells: Iterable[str]) -> str:
        return (
            "<tr>" + "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in zip(kinds, cells, strict=True)) + "</tr>"
        )

    body = row("th", map(escaped, table.titles)) + "".join(row("td", cells) for cells in rows)
    return f'<div class="scroll"><table {attributes}>{body}</table></div>'


@dataclass(frozen=True)
class Sections:
    report: Report
    zooms: Collection[str] = ()  # the causes and notes that the picture can zoom to

    @property
    def _findings(self) -> list[Section]:
        return [block for block in self.report.body if isinstance(block, Section) and block.key]

    def _rank(self, cause: str | None) -> int:
        return [section.key for section in self._findings].index(cause)

    def _coloured(self, cause: str | None) -> str:
        return f'style="--cause: {cause_colour(self._rank(cause))}"'

    def _zoom_button(self, key: str | None) -> str:
        return f' <button data-zoom="{escaped(key)}">Zoom to worst</button>' * (key in self.zooms)

    def _words(self, line: Line) -> str:
        return escaped(line.text) + self._zoom_button(line.key)

    def _entry(self, block: Line | Code) -> str:
        if isinstance(block, Code):
            code = "\n".join(map(escaped, block.code.splitlines()))
            return f"<dt></dt><dd><pre>{code}</pre></dd>"
        return f'<dt>{escaped(block.label)}</dt><dd class="{block.tone}">{self._words(block)}</dd>'

    def _section(self, section: Section) -> str:
        body = self._blocks(section.blocks)
        if not section.key:
            return f"<details><summary>{escaped(section.title)}</summary>{body}</details>"
        title = f"{self._zoom_button(section.key)}{escaped(section.title)} <code>{escaped(section.key)}</code>"
        place = f'id="finding-{self._rank(section.key) + 1}" {self._coloured(section.key)}'
        return f'<article class="finding" {place}><h3>{title}</h3>{body}</article>'

    def _blocks(self, blocks: Sequence[Block]) -> str:
        parts = []
        for listed, group in groupby(blocks, lambda block: isinstance(block, Line | Code)):
            html = ""
            for block in group:
                if isinstance(block, Table):
                    html += _table(block, ([escaped(cell) for cell in row] for row in block.rows))
                else:
                    html += self._section(block) if isinstance(block, Section) else self._entry(block)
            parts.append(f"<dl>{html}</dl>" if listed else html)
        return "".join(parts)

    def head(self) -> str:
        lines = (
            f'<p class="muted">{f"<b>{escaped(line.label)}</b> " * bool(line.label)}{self._words(line)}</p>'
            for line in self.report.summary
        )
        return f"<h1>{escaped(self.report.headline)}</h1>{''.join(lines)}"

    def plan(self) -> str:
        """Each row gets the box that ticks its fix, and its finding's title."""
        if (plan := self.report.plan) is None:
            return ""
        rows = []
        for cause, (number, fix, time, *rest) in zip(plan.keys, plan.rows, strict=True):
            rank, state = self._rank(cause), " checked" * (not plan.minor)
            tick = f'<input type="checkbox" autocomplete="off" data-rank="{rank}" {self._coloured(cause)}{state}>'
            label = f"<label>{tick}<code>{escaped(fix)}</code></label>"
            title = escaped(self._findings[rank].title)
            if cause in self.zooms:
                title = f'<button class="link" data-zoom="{escaped(cause)}" title="Zoom to worst">{title}</button>'
            rows.append([number, label, f"<b>{escaped(time)}</b>", *map(escaped, rest), title])
        return _table(Table([*plan.headers, "finding"], ()), rows, 'id="plan"')

    def body(self) -> str:
        return self._blocks([block for block in self.report.body if not block.minor])

    def details(self) -> str:
        return self._blocks([block for block in self.report.body if block.minor])
