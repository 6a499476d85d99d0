"""The terminal report: the verdict, both timelines, the ranked findings and the plan, on one screen."""

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.glance import Glance
from traceoverlap.analysis.result import Device, Finding, Instance, Result
from traceoverlap.report.details import details
from traceoverlap.report.terminal import console, format_range, labelled, plain_table, show, text
from traceoverlap.trace import Array
from traceoverlap.units import counted, format_instant, format_time

_COLOURS = {"upload": "blue", "kernels": "green", "download": "yellow", "peer": "magenta"}
_IN_FULL = 2  # findings after these get one line
_MOST_DEVICES = 4


def _bar(busy: Array, width: int, shades: str) -> str:
    edges = np.linspace(0, len(busy), width + 1).astype(int)
    share = np.add.reduceat(busy, edges[:-1]) / np.diff(edges)
    return "".join(shades[level] for level in np.digitize(share, [1e-9, 0.35, 0.7]))


def _timelines(glance: Glance, result: Result, width: int, unicode: bool) -> RenderableType:
    runs = [("actual", glance.actual, result.wall_ns)]
    if result.worth_fixing:
        runs.append(("possible", glance.possible, result.possible_ns))
    width, lines = max(width - 30, 10), []
    for title, lanes, length_ns in runs:
        used = max(1, round(width * length_ns / glance.axis_ns))
        for number, (lane, busy) in enumerate(lanes.items()):
            bar = _bar(busy, width, " ░▒█" if unicode else " .=#")[:used]
            line = Text.assemble(
                (f"{'' if number else title:9}", "bold"), (f"{lane:9}", "dim"), "|", (bar, _COLOURS[lane])
            )
            lines.append(line.append("|" if number else f"| {format_time(length_ns)}"))
    if len(result.devices) > 1:
        lines.append(Text(f"{'':18} GPU {glance.device}, which copies most", "dim"))
    return Group(*lines)


def describe_overlap(device: Device, worth_fixing: bool) -> str:
    busy = f"kernels {format_time(device.kernel_busy_ns)}, copies {format_time(device.copy_busy_ns)}"
    if not (device.kernel_busy_ns and device.copy_busy_ns):
        return f"{busy}: nothing to overlap"
    actual = f"{busy}, overlap {format_time(device.overlap_ns)} ({device.overlap_share:.0%})"
    possible = f", possible {format_time(device.possible_overlap_ns)} ({device.possible_overlap_share:.0%})"
    return actual + possible * worth_fixing


def _gpus(result: Result) -> RenderableType:
    rows = [
        (f"GPU {device.id}", describe_overlap(device, result.worth_fixing)) for device in result.devices[:_MOST_DEVICES]
    ]
    if more := len(result.devices) - len(rows):
        rows.append(("", f"and {counted(more, 'more GPU')}; see --verbose"))
    return labelled(rows, "bold")


def locate(worst: Instance) -> str:
    """Where to look in a timeline."""
    places = {"thread": worst.thread, "stream": worst.stream, "range": worst.nvtx and f"'{worst.nvtx}'", "op": worst.op}
    where = ", ".join(f"{name} {value}" for name, value in places.items() if value is not None)
    waited = f"; it waited for {worst.waited_for}" if worst.waited_for else ""
    return f"{worst.call}, {format_time(worst.duration_ns)} at {format_instant(worst.start_ns)} ({where}){waited}"


def _finding(rank: int, finding: Finding, wall_ns: int, in_full: bool) -> RenderableType:
    heading = Text.assemble(
        (f"{rank}. {finding.title}", "bold"),
        f": {format_time(finding.lost_ns)} lost ({finding.lost_ns / wall_ns:.0%}) ",
        (f"[{finding.cause}]", "dim"),
    )
    if not in_full:
        return heading
    rows: list[tuple[str, RenderableType]] = []
    for evidence in finding.evidence:
        rows.append(("   seen", evidence.text))
        if evidence.worst:
            rows.append(("  worst", locate(evidence.worst)))
    rows.append(("    fix", f"{finding.advice} Alone: {format_time(finding.predicted_ns)}."))
    rows += [("", Text(finding.snippet, "cyan")), ("assumes", text(finding.assumptions[0], "dim"))]
    return Group(heading, labelled(rows))


def _plan(result: Result) -> RenderableType:
    table = plain_table("Plan", "fix", ">then", "range", "")
    for number, step in enumerate(result.plan, 1):
        needs = f"gains nothing without {' and '.join(step.needs)}" if step.needs else ""
        time = Text(format_time(step.predicted_ns), "bold")
        table.add_row(f"{number}.", Text(step.fix, "cyan"), time, format_range(step.predicted_range_ns), needs)
    return table


def trust_rows(result: Result) -> list[tuple[str, RenderableType]]:
    error = (result.replay_ns - result.wall_ns) / result.wall_ns
    rows: list[tuple[str, RenderableType]] = [("Note", note.text) for note in result.notes]
    rows += [
        (
            "Steps",
            f"'{one.name}' x {one.count:,}: {format_time(one.wall_ns)} each"
            + f", possible {format_time(one.possible_ns)}" * result.worth_fixing
            + f"; the first {one.warm_up_count} ({format_time(one.warm_up_ns)}) set apart as warm-up"
            * bool(one.warm_up_count),
        )
        for one in result.repeats[:1]
    ]
    rows += [("Warning", text(warning, "yellow")) for warning in result.warnings]
    if result.counters:
        rows.append(("Rows", ", ".join(f"{one.count:,} {one.id.replace('_', ' ')}" for one in result.counters)))
    replay = f"{format_time(result.replay_ns)} for the recorded {format_time(result.wall_ns)} ({error:+z.1%})"
    rows.append(("Replay", " ".join([f"{replay}; confidence {result.confidence}.", *result.confidence_reasons])))
    return rows


def render_diagnosis(diagnosis: Diagnosis, width: int, unicode: bool, verbose: bool) -> list[RenderableType]:
    result = diagnosis.result
    colour = "red" if result.confidence == "low" else "yellow" if result.worth_fixing else "green"
    parts: list[RenderableType] = [text(result.verdict, f"bold {colour}"), _gpus(result), ""]
    parts += [_timelines(diagnosis.glance, result, width, unicode), ""]
    for rank, finding in enumerate(result.findings, 1):
        in_full = verbose or (
            result.worth_fixing and rank <= _IN_FULL and finding.lost_ns >= result.findings[0].lost_ns / 10
        )
        parts.append(_finding(rank, finding, result.wall_ns, in_full))
    parts += [""] * bool(result.findings)
    if verbose:
        parts += [*details(result), ""]
    parts.append(labelled(trust_rows(result)))
    if result.plan and (result.worth_fixing or verbose):
        parts += ["", _plan(result)]
    return parts


def print_diagnosis(diagnosis: Diagnosis, verbose: bool = False) -> None:
    out = console()
    show(*render_diagnosis(diagnosis, out.width, out.encoding.startswith("utf"), verbose))
