"""Results as a notebook shows them: a string of plain text, and pieces of HTML.

The HTML has no script or style sheet and inherits its text colour, so it reads the same in a light or dark theme,
in an untrusted notebook, and on a code host that strips the few inline styles.
"""

import io
from collections.abc import Iterable, Sequence
from html import escape
from itertools import takewhile

from rich.console import Console, RenderableType

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.result import Explanation, Finding, Result, Sweep
from traceoverlap.report.answers import Answer, answer_parts
from traceoverlap.report.terminal import format_range
from traceoverlap.report.text import describe_overlap, locate, render_diagnosis, trust_rows
from traceoverlap.units import format_bytes, format_instant, format_time, printable

_WIDTH = 100
GOOD, POOR, UNSURE, PLAIN = "#009e73", "#e69f00", "#d55e00", "#999999"


def as_text(parts: Iterable[RenderableType]) -> str:
    """rich would otherwise send its own HTML to Jupyter, and a kernel sets FORCE_COLOR."""
    out = io.StringIO()
    console = Console(
        file=out, width=_WIDTH, force_jupyter=False, force_terminal=False, markup=False, emoji=False, highlight=False
    )
    for part in parts:
        console.print(part)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def diagnosis_text(diagnosis: Diagnosis) -> str:
    return as_text(render_diagnosis(diagnosis, _WIDTH, unicode=True, verbose=False))


def answer_text(answer: Answer) -> str:
    return as_text(answer_parts(answer))


def _words(text: object) -> str:
    return escape(printable(str(text)))


def html_block(*pieces: str) -> str:
    """The classes keep MathJax from typesetting a name that holds dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:76em;line-height:1.45">{"".join(pieces)}</div>'


def html_banner(colour: str, headline: str, *lines: str) -> str:
    more = "".join(f"<br>{_words(line)}" for line in lines)
    return (
        f'<p style="border-left:5px solid {colour};padding:.3em .8em;margin:.4em 0">'
        f'<b style="font-size:1.2em">{_words(headline)}</b>{more}</p>'
    )


def html_line(label: str, text: object) -> str:
    return f'<p style="margin:.25em 0"><b>{_words(label)}:</b> {_words(text)}</p>'


def _folded(summary: str, body: str, *, opened: bool = False) -> str:
    return (
        f'<details{" open" * opened} style="margin:.4em 0"><summary style="cursor:pointer">{summary}</summary>'
        f'<div style="margin-left:1.2em">{body}</div></details>'
    )


def _assumptions(assumptions: Sequence[str]) -> str:
    items = "".join(f"<li>{_words(one)}</li>" for one in assumptions)
    return _folded(f"What the prediction assumes ({len(assumptions)})", f"<ul>{items}</ul>") if items else ""


def html_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A header that starts with '>' has its column aligned right."""
    styles = ["text-align:right;white-space:nowrap" if one.startswith(">") else "text-align:left" for one in headers]

    def row(tag: str, cells: Iterable[object]) -> str:
        pairs = zip(styles, cells, strict=True)
        return "<tr>" + "".join(f'<{tag} style="{style}">{_words(cell)}</{tag}>' for style, cell in pairs) + "</tr>"

    head, body = row("th", (one.lstrip(">") for one in headers)), "".join(row("td", cells) for cells in rows)
    return f'<table style="margin:.5em 0;table-layout:auto"><thead>{head}</thead><tbody>{body}</tbody></table>'


def verdict_html(result: Result) -> str:
    """What goes above the picture: enough to know what to look for in it."""
    doubtful = result.confidence == "low" or any(note.id == "unordered-download" for note in result.notes)
    colour = UNSURE if doubtful else POOR if result.worth_fixing else GOOD
    lines = [f"Main cause: {one.title}. {one.advice}" for one in result.findings[:1] if result.worth_fixing]
    lines += [f"GPU {device.id}: {describe_overlap(device, result.worth_fixing)}" for device in result.devices]
    notes = (html_line("Note", note.text) for note in result.notes)
    return html_block(html_banner(colour, result.verdict, *lines), *notes)


def _finding(rank: int, finding: Finding, result: Result) -> str:
    summary = (
        f"<b>{rank}. {_words(finding.title)}</b>: {format_time(finding.lost_ns)} lost "
        f"({finding.lost_ns / result.wall_ns:.0%}) <code>{_words(finding.cause)}</code>"
    )
    body = []
    for evidence in finding.evidence:
        body.append(html_line("Seen", evidence.text))
        if evidence.worst:
            body.append(html_line("Worst", locate(evidence.worst)))
    body.append(html_line("Fix", f"{finding.advice} Alone: {format_time(finding.predicted_ns)}."))
    if finding.snippet:
        code = "\n".join(map(_words, finding.snippet.splitlines()))
        body.append(f'<pre style="margin:.4em 0;padding:.5em .8em;background:rgba(128,128,128,.12)">{code}</pre>')
    body.append(_assumptions(finding.assumptions))
    opened = result.worth_fixing and finding.lost_ns >= result.findings[0].lost_ns / 10
    return _folded(summary, "".join(body), opened=opened)


def _plan(result: Result) -> str:
    rows = [
        (
            f"{number}.",
            step.fix,
            format_time(step.predicted_ns),
            format_range(step.predicted_range_ns),
            f"gains nothing without {' and '.join(step.needs)}" if step.needs else "",
        )
        for number, step in enumerate(result.plan, 1)
    ]
    return html_table(("Plan", "fix", ">then", "range", ""), rows) if rows and result.worth_fixing else ""


def findings_html(result: Result) -> str:
    """What goes below the picture: the findings, the plan, and how far to trust them."""
    findings = (_finding(rank, finding, result) for rank, finding in enumerate(result.findings, 1))
    trust = (html_line(label, text) for label, text in trust_rows(result) if label != "Note")
    return html_block(*findings, _plan(result), *trust)


def headline_html(answer: Answer) -> str:
    """The sentences that the terminal prints first."""
    return html_block(html_banner(PLAIN, *map(str, takewhile(lambda part: part != "", answer_parts(answer)))))


def _chain(answer: Explanation) -> str:
    rows = [
        (format_instant(one.start_ns), format_time(one.end_ns - one.start_ns), one.op or "", one.what, one.because)
        for one in answer.chain
    ]
    more = "" if answer.complete else "<p>The chain goes on: ask about the last operation that it names.</p>"
    return html_table(("at", ">took", "op", "what, going back in time", "why it did not start earlier"), rows) + more


def _points(answer: Sweep) -> str:
    rows = [
        (
            f"{point.count:,}",
            format_bytes(point.chunk_bytes),
            format_time(point.predicted_ns),
            format_range(point.predicted_range_ns),
            ", ".join(["best"] * (point.count == answer.best_count) + ["now"] * (point.count == answer.current_count)),
        )
        for point in answer.points
    ]
    return _folded("The time for each count", html_table((">chunks", ">size", ">time", "range", ""), rows))


def details_html(answer: Answer) -> str:
    if isinstance(answer, Explanation):
        return html_block(_chain(answer))
    replay = f"{format_time(answer.replay_ns)} for the recorded {format_time(answer.wall_ns)}"
    return html_block(
        _points(answer) if isinstance(answer, Sweep) else "",
        _assumptions(answer.assumptions),
        *(html_line("Warning", warning) for warning in answer.warnings),
        html_line("Replay", f"{replay}; confidence {answer.confidence}."),
    )
