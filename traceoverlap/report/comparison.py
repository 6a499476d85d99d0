"""The report of compare, for a terminal and as pieces of HTML."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType

from traceoverlap.analysis.compare import Comparison
from traceoverlap.analysis.result import Result
from traceoverlap.analysis.totals import lost_ns
from traceoverlap.report.cell import GOOD, PLAIN, POOR, UNSURE, as_text, html_banner, html_block, html_line, html_table
from traceoverlap.report.ranks import Rows
from traceoverlap.report.terminal import format_range, labelled, plain_table, show, text
from traceoverlap.units import format_time

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_STYLES = {"faster": "green", "slower": "red", "same": "default", "went": "green", "appeared": "red"}
_COLOURS = {"faster": GOOD, "slower": UNSURE, "same": PLAIN}


def _figures(result: Result, share: float | None) -> list[str]:
    overlap_ns = sum(device.overlap_ns for device in result.devices)
    return [
        format_time(result.wall_ns),
        "none possible" if share is None else f"{format_time(overlap_ns)} ({share:.0%})",
        f"{format_time(lost_ns(result))} ({lost_ns(result) / result.wall_ns:.0%})",
        format_time(result.possible_ns),
    ]


def comparison_rows(comparison: Comparison) -> Rows:
    before = _figures(comparison.before, comparison.before_overlap_share)
    after = _figures(comparison.after, comparison.after_overlap_share)
    names = "wall time", "overlap", "lost", "possible"
    return ["", ">before", ">after"], [list(row) for row in zip(names, before, after, strict=True)]


def change_rows(comparison: Comparison) -> Rows:
    return ["", "cause", ">lost before", ">after", "what it is"], [
        [
            change.status,
            change.cause,
            *(format_time(ns) if ns else "-" for ns in (change.before_lost_ns, change.after_lost_ns)),
            change.title,
        ]
        for change in comparison.causes
    ]


def remarks(comparison: Comparison) -> list[tuple[str, str]]:
    rows = [("Warning", warning) for warning in comparison.warnings]
    if comparison.predicted_ns is not None and comparison.predicted_range_ns:
        fixes = ", ".join(dict.fromkeys(change.fix for change in comparison.causes if change.status == "went"))
        (low, high), measured = comparison.predicted_range_ns, comparison.after.wall_ns
        place = "below" if measured < low else "above" if measured > high else "within"
        predicted = f"{format_time(comparison.predicted_ns)} with {fixes} ({format_range((low, high))})"
        rows.append(("Predicted", f"{predicted}. The measured {format_time(measured)} is {place} that range."))
    known = {note.id for note in comparison.before.notes}
    rows += [("Note", one.text) for one in comparison.after.notes if one.id not in known - {"unordered-download"}]
    return [*rows, ("Next", comparison.next_step)]


def _parts(comparison: Comparison) -> Iterator[RenderableType]:
    yield text(comparison.verdict, f"bold {_STYLES[comparison.outcome] if comparison.same_work else 'yellow'}")
    for headers, rows in (comparison_rows(comparison), change_rows(comparison)):
        if rows:
            table = plain_table(*headers)
            for first, *rest in rows:
                table.add_row(text(first, _STYLES.get(first, "")), *map(text, rest))
            yield from ("", table)
    rows_below = [(label, text(words, "yellow" * (label == "Warning"))) for label, words in remarks(comparison)]
    yield from ("", labelled(rows_below))


def print_comparison(comparison: Comparison) -> None:
    show(*_parts(comparison))


def comparison_text(comparison: Comparison) -> str:
    return as_text(_parts(comparison))


def verdict_html(comparison: Comparison) -> str:
    """What goes above the picture."""
    return html_block(html_banner(_COLOURS[comparison.outcome] if comparison.same_work else POOR, comparison.verdict))


def changes_html(comparison: Comparison) -> str:
    """What goes below the picture."""
    tables = (
        html_table(headers, rows) for headers, rows in (comparison_rows(comparison), change_rows(comparison)) if rows
    )
    return html_block(*tables, *(html_line(label, words) for label, words in remarks(comparison)))


def comparison_page(comparison: Comparison, timelines: "Figure") -> str:
    from traceoverlap.report.html import escaped, page_shell

    parts = [f"<h1>{escaped(comparison.verdict)}</h1>", changes_html(comparison), timelines]
    return page_shell("traceoverlap: before and after", parts)
