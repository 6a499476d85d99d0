"""The report of check: a line for each limit, never wrapped, since it is read and searched in a log."""

from collections.abc import Iterator

from rich.text import Text

from traceoverlap.comparison.gate import Gate
from traceoverlap.core.units import counted
from traceoverlap.report.terminal import console, text

_MARKS = {"passed": ("ok", "green"), "failed": ("FAILED", "bold red"), "skipped": ("skipped", "yellow")}


def _summary(gate: Gate) -> Text:
    made = [check.status for check in gate.checks if check.status != "skipped"]
    if not gate.passed:
        return text(f"Failed {made.count('failed')} of {counted(len(made), 'check')}.", "bold red")
    if not made:
        return text("No limit applies to this window, so none is broken. Is it the right one?", "bold yellow")
    if skipped := len(gate.checks) - len(made):
        return text(f"Passed {counted(len(made), 'check')}; {skipped} could not be made.", "bold yellow")
    return text(f"Passed {counted(len(made), 'check')}.", "bold green")


def _lines(gate: Gate) -> Iterator[Text]:
    for check in gate.checks:
        mark, style = _MARKS[check.status]
        yield text(f"{mark:8}", style) + text(f"{check.limit:12}{check.reason}")
    for warning in gate.warnings:
        yield text(f"warning {warning}", "yellow")
    yield _summary(gate)


def gate_text(gate: Gate) -> str:
    return "\n".join(line.plain for line in _lines(gate))


def print_gate(gate: Gate) -> None:
    out = console()
    for line in _lines(gate):
        out.print(line, soft_wrap=True)
