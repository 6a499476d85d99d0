"""The page's text. Everything that comes from a result goes through `escaped`."""

from collections.abc import Iterable, Sequence

from traceoverlap.analysis.result import Device, Finding, Repeats, Result, Share
from traceoverlap.report.drawing.style import cause_colour
from traceoverlap.report.page.shell import escaped
from traceoverlap.report.page.windows import instances
from traceoverlap.report.terminal import format_range
from traceoverlap.report.text import locate
from traceoverlap.units import counted, format_bytes, format_instant, format_time, printable

_MOST_STEPS = 50
_MOST_SHARES = 5
_LONGEST_NAME = 300


def _name(text: str) -> str:
    return escaped(printable(text, _LONGEST_NAME))


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], attributes: str = "") -> str:
    """The cells are HTML. A header that starts with '>' has its column aligned right."""
    kinds = [' class="number"' * header.startswith(">") for header in headers]

    def row(tag: str, cells: Iterable[str]) -> str:
        return (
            "<tr>" + "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in zip(kinds, cells, strict=True)) + "</tr>"
        )

    body = "".join(row("td", cells) for cells in rows)
    return (
        f'<div class="scroll"><table {attributes}>{row("th", (one.lstrip(">") for one in headers))}{body}</table></div>'
    )


def _coloured(rank: int) -> str:
    return f'style="--cause: {cause_colour(rank)}"'


def _badge(rank: int) -> str:
    return f'<span class="rank" {_coloured(rank)}>{rank + 1}</span>'


def _zoom_button(name: str, result: Result) -> str:
    return f'<button data-zoom="{escaped(name)}">Zoom to worst</button>' * (name in instances(result))


def _lost(finding: Finding, result: Result) -> str:
    return f"{format_time(finding.lost_ns)} ({finding.lost_ns / result.wall_ns:.0%})"


def verdict(result: Result) -> str:
    models = [device.name or "GPU" for device in result.devices]
    gpus = ", ".join(f"{models.count(one)} x " * (models.count(one) > 1) + _name(one) for one in dict.fromkeys(models))
    window = f"NVTX range '{_name(result.window.nvtx)}' on " if result.window.nvtx else ""
    error = (result.replay_ns - result.wall_ns) / result.wall_ns
    trust = (
        f"Confidence <b>{result.confidence}</b>: the replay takes {format_time(result.replay_ns)} "
        f"for the recorded {format_time(result.wall_ns)} ({error:+z.1%})."
    )
    doubts = "".join(f'<p class="warning">{escaped(one)}</p>' for one in result.confidence_reasons)
    return f'<h1>{escaped(result.verdict)}</h1><p class="muted">{window}{gpus}. {trust}</p>{doubts}'


def warnings(result: Result) -> str:
    return "".join(f'<p class="warning">{escaped(warning)}</p>' for warning in result.warnings)


def plan(result: Result) -> str:
    """A row for each step, with the box that ticks its fix."""
    ranks, rows = {finding.cause: rank for rank, finding in enumerate(result.findings)}, []
    for step in result.plan:
        rank = ranks[step.cause]
        finding, state = result.findings[rank], " checked" * result.worth_fixing
        tick = f'<input type="checkbox" autocomplete="off" data-rank="{rank}" {_coloured(rank)}{state}>'
        needs = f" <small>gains nothing without {escaped(' and '.join(step.needs))}</small>" * bool(step.needs)
        rows.append(
            (
                f"<label>{tick}<code>{escaped(step.fix)}</code></label>",
                f'{_badge(rank)}<a href="#finding-{rank + 1}">{escaped(finding.title)}</a>{needs}',
                _lost(finding, result),
                f"<b>{format_time(step.predicted_ns)}</b>",
                format_range(step.predicted_range_ns),
                _zoom_button(finding.cause, result),
            )
        )
    headers = ("Fix, in this order", "Cause", ">Lost", ">Time after it", ">Likely range", ">")
    return _table(headers, rows, 'id="plan"') if rows else ""


def timeline(result: Result) -> str:
    prediction = '<span id="prediction">With the ticked fixes: <output><b id="predicted"></b></output></span>'
    return f"""<section id="picture"><div id="controls">
<button data-view="streams">Streams</button><button data-view="engines">Engines</button>&emsp;
<button id="whole">Whole run</button><button id="detail" hidden>Detail</button>{prediction * bool(result.findings)}
</div><div id="timeline"></div><p id="place" class="muted"></p></section>"""


def _shares(shares: Sequence[Share]) -> str:
    return _list(
        f"{_name(one.name)}: {format_time(one.lost_ns)} in {counted(one.count, 'call')}"
        for one in shares[:_MOST_SHARES]
    )


def _finding(rank: int, finding: Finding, result: Result) -> str:
    rows = []
    for evidence in finding.evidence:
        rows.append(("Seen", escaped(evidence.text)))
        rows += [("Worst", escaped(locate(evidence.worst)))] if evidence.worst else []
    alone = f"{format_time(finding.predicted_ns)} ({format_range(finding.predicted_range_ns)})"
    snippet = "\n".join(map(escaped, finding.snippet.splitlines()))
    rows.append(("Fix", f"{escaped(finding.advice)}<pre>{snippet}</pre>With this fix alone: {alone}."))
    rows += [("Assumes", _list(map(escaped, finding.assumptions)))] * bool(finding.assumptions)
    rows += [("In range", _shares(finding.by_range))] * bool(finding.by_range)
    rows += [("Called from", _shares(finding.by_stack))] * bool(finding.by_stack)
    rows.append(("More", f"<code>traceoverlap explain {escaped(finding.cause)}</code>"))
    button = "<button>Zoom to worst</button>" * (finding.cause in instances(result))
    zoom = f' data-zoom="{escaped(finding.cause)}"' * bool(button)
    return (
        f'<article class="finding" id="finding-{rank + 1}" {_coloured(rank)}>'
        f"<h3{zoom}>{button}{_badge(rank)}{escaped(finding.title)}: {_lost(finding, result)} lost</h3>"
        f"<dl>{''.join(f'<dt>{label}</dt><dd>{body}</dd>' for label, body in rows)}</dl></article>"
    )


def findings(result: Result) -> str:
    cards = "".join(_finding(rank, finding, result) for rank, finding in enumerate(result.findings))
    return f"<h2>Findings</h2>{cards}" if cards else ""


def notes(result: Result) -> str:
    items = [
        f"{escaped(note.text)} <code>{escaped(note.id)}</code> {_zoom_button(note.id, result)}" for note in result.notes
    ]
    return f"<h2>Notes</h2>{_list(items)}" if items else ""


def _device(device: Device) -> tuple[str, ...]:
    nccl = f"<br><small>{format_time(device.communication_ns)} NCCL</small>" * bool(device.communication_ns)
    return (
        f"{device.id} {_name(device.name)}",
        format_time(device.kernel_busy_ns) + nccl,
        format_time(device.copy_busy_ns),
        f"{format_time(device.overlap_ns)} ({device.overlap_share:.0%})",
        f"{format_time(device.possible_overlap_ns)} ({device.possible_overlap_share:.0%})",
        "<br>".join(
            f"{one.memory} {one.direction}: {format_bytes(one.bytes)} at {one.gb_per_s:.1f} GB/s"
            for one in device.bandwidth
        ),
    )


def devices(result: Result) -> str:
    headers = ("GPU", ">Kernels", ">Copies", ">Overlap", ">Possible overlap", "Moved")
    constants = _list(
        f"GPU {device.id}: "
        + ", ".join(f"{one.name} {one.value:,g} {one.unit} ({one.source})" for one in device.constants)
        for device in result.devices
    )
    return (
        f"<h2>Busy time and overlap</h2>{_table(headers, map(_device, result.devices))}"
        f"<details><summary>The rates that the replay uses</summary>{constants}</details>"
    )


def _repeats(repeats: Repeats) -> str:
    rows = [
        (
            str(number),
            format_instant(step.start_ns),
            *map(
                format_time, (step.wall_ns, step.possible_ns, step.kernel_busy_ns, step.copy_busy_ns, step.overlap_ns)
            ),
            "warm-up" * step.warm_up,
        )
        for number, step in enumerate(repeats.steps[:_MOST_STEPS])
    ]
    table = _table((">Step", "At", ">Recorded", ">Possible", ">Kernels", ">Copies", ">Overlap", ""), rows)
    warm_up = f"; the first {repeats.warm_up_count} ({format_time(repeats.warm_up_ns)}) set apart as warm-up"
    part = f"<p><small>The first {len(rows)} of {repeats.count:,}.</small></p>" * (len(rows) < repeats.count)
    return (
        f"<details><summary>'{_name(repeats.name)}' x {repeats.count:,}: {format_time(repeats.wall_ns)} each, possible "
        f"{format_time(repeats.possible_ns)}{warm_up * bool(repeats.warm_up_count)}</summary>{table}{part}</details>"
    )


def steps(result: Result) -> str:
    return "<h2>Steps</h2>" + "".join(map(_repeats, result.repeats)) if result.repeats else ""


def counters(result: Result) -> str:
    rows = [(f"{counter.count:,}", escaped(counter.meaning)) for counter in result.counters]
    return f"<h2>Rows that were unmatched, dropped or repaired</h2>{_table(('>Rows', 'Meaning'), rows)}" if rows else ""
