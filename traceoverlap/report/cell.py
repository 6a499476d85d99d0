"""Laying a report out for a notebook.

The HTML has no script or style sheet and inherits its text colour, so it reads the same in a light or dark theme,
in an untrusted notebook, and on a code host that strips the few inline styles.
"""

from traceoverlap.report.document import Report, Table, major
from traceoverlap.report.templates import macros

GOOD, POOR, UNSURE, PLAIN = "#009e73", "#e69f00", "#d55e00", "#999999"
_COLOURS = {"good": GOOD, "poor": POOR, "unsure": UNSURE, "plain": PLAIN}
_SHORT = 20  # characters


def _column_style(table: Table, column: int) -> str:
    """Figures, times and ids stay whole. A column of longer text breaks anywhere, as a kernel's name has no spaces."""
    if table.to_the_right[column]:
        return "text-align:right;white-space:nowrap"
    is_short = all(len(cells[column]) <= _SHORT for cells in table.rows)
    return f"text-align:left;{'white-space:nowrap' if is_short else 'overflow-wrap:anywhere'}"


def _column_styles(table: Table) -> list[str]:
    return [_column_style(table, column) for column in range(len(table.headers))]


def html_above(report: Report) -> str:
    """What goes above the picture: enough to know what to look for in it."""
    return str(macros("cell.html").above(report, _COLOURS[report.tone]))


def html_below(report: Report) -> str:
    blocks = [*major(report.actions), *report.body]
    shown, more = [block for block in blocks if not block.minor], [block for block in blocks if block.minor]
    return str(macros("cell.html", column_styles=_column_styles).below(shown, more))
