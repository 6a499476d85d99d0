"""The report of check: a line for each limit, never wrapped, since it is read and searched in a log."""

from traceoverlap.comparison.gate import Gate
from traceoverlap.core.units import counted
from traceoverlap.report.terminal import console, text

_MARKS = {"passed": ("ok", "green"), "failed": ("FAILED", "bold red"), "skipped": ("skipped", "yellow")}


def print_gate(gate: Gate) -> None:
    out = console()
    for check in gate.checks:
        mark, style = _MARKS[check.status]
        out.print(text(f"{mark:8}", style) + text(f"{check.limit:12}{check.reason}"), soft_wrap=True)
    for warning in gate.warnings:
        out.print(text(f"warning {warning}", "yellow"), soft_wrap=True)
    made = [check.status for check in gate.checks if check.status != "skipped"]
    if not gate.passed:
        out.print(text(f"Failed {made.count('failed')} of {counted(len(made), 'check')}.", "bold red"))
    elif made:
        out.print(text(f"Passed {counted(len(made), 'check')}.", "bold green"))
    else:
        out.print(text("No limit applies to this window, so none is broken. Is it the right one?", "bold yellow"))
