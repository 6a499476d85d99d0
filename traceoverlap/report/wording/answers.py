"""The reports of whatif and why."""

import numpy as np
import pyarrow as pa

from traceoverlap.core.text import LONGEST_KERNEL_NAME, printable
from traceoverlap.core.trace import column, labels
from traceoverlap.core.units import counted, format_bytes, format_instant, format_range, format_time
from traceoverlap.report.document import Block, Line, Report, Table
from traceoverlap.report.wording.profiler import profiler_lines
from traceoverlap.report.wording.source_lines import quoted
from traceoverlap.report.wording.times import each, per_step_range, replay_line
from traceoverlap.result.own import prediction_without_profiler
from traceoverlap.result.types import Explanation, Link, Prediction, Result, Sweep
from traceoverlap.whole_run.verdict import LIMITS, steps_of

Answer = Prediction | Sweep | Explanation

_BAR = 30
_MOST_ROWS = 15


def _footer(answer: Prediction | Sweep) -> list[Block]:
    return [
        *(Line("Assumes", assumption) for assumption in answer.assumptions),
        *(Line("Warning", warning, "poor") for warning in answer.warnings),
        replay_line(answer.replay_ns, answer.wall_ns, answer.confidence),
    ]


def _change(before_ns: int, after_ns: int) -> str:
    ratio = max(before_ns, 1) / max(after_ns, 1)
    if abs(ratio - 1) < 0.01:
        return "no gain"
    return f"{ratio:.3g}x as fast" if ratio > 1 else f"{1 / ratio:.3g}x as slow"


def _whole_run(whole: Prediction) -> list[Line]:
    if whole.steady is None:
        return [Line("", whole.rest)] if whole.rest else []
    becomes = f"The whole run: {format_time(whole.replay_ns)} becomes {format_time(whole.predicted_ns)}."
    return [Line("", f"{whole.steady.rest or ''} {becomes}".strip())]


def _prediction(whole: Prediction) -> Report:
    recorded = whole.steady or whole
    answer = prediction_without_profiler(recorded)
    fixes, lines = ", ".join(answer.fixes), [*_whole_run(prediction_without_profiler(whole)), *profiler_lines(recorded)]
    if len(answer.unchanged) == len(answer.fixes):
        stays = (
            f"it stays at {steps_of(answer)}"
            if answer.step_count
            else f"the run stays at {format_time(answer.wall_ns)}"
        )
        return Report(f"With {fixes}: nothing to change, so {stays}.", "plain", lines, _footer(recorded))
    if answer.step_count:
        becomes = f"{steps_of(answer)} take {each(answer, answer.predicted_ns)} each"
    else:
        replayed = "the replayed " if abs(answer.replay_ns / answer.wall_ns - 1) > 0.01 else ""
        becomes = f"{replayed}{format_time(answer.replay_ns)} becomes {format_time(answer.predicted_ns)}"
    change = _change(answer.replay_ns, answer.predicted_ns)
    likely = Line(
        "", f"Likely range: {per_step_range(answer, answer.predicted_range_ns)}; confidence {answer.confidence}."
    )
    headline = f"With {fixes}: {becomes} ({change}), limited by {LIMITS[answer.limit]}."
    return Report(headline, "plain", [likely, *lines], _footer(recorded))


def _sweep(answer: Sweep) -> Report:
    best, now = (
        next(point for point in answer.points if point.count == count)
        for count in (answer.best_count, answer.current_count)
    )
    now_ns = answer.current_ns or now.predicted_ns
    as_it_is = f"{counted(now.count, 'chunk')}, {format_time(now_ns)}"
    gains = answer.predicted_ns < now_ns
    headline = f"No number of chunks is faster than now: {as_it_is}."
    if gains:
        pieces = f"{counted(best.count, 'chunk')} of {format_bytes(best.chunk_bytes)}"
        headline = (
            f"Best: {pieces}, {format_time(best.predicted_ns)} ({_change(now_ns, best.predicted_ns)}). Now: {as_it_is}."
        )
    if answer.break_even_bytes:
        pays = f"Below about {format_bytes(answer.break_even_bytes)} a chunk, streams do not pay: one chunk is faster."
    else:
        pays = f"Down to {format_bytes(answer.points[-1].chunk_bytes)} a chunk, streams are no slower than one chunk."
    changes = " and ".join([*answer.fixes, "async copies over streams"])
    lines = [Line("", f"Every count is predicted with {changes}; the recording took {format_time(answer.wall_ns)}.")]
    longest = max(point.predicted_ns for point in answer.points)
    rows = [
        [
            f"{point.count:,}",
            format_bytes(point.chunk_bytes),
            format_time(point.predicted_ns),
            format_range(point.predicted_range_ns),
            "#" * max(1, round(_BAR * point.predicted_ns / max(longest, 1))),
            ", ".join(mark for mark, holds in (("best", gains and point is best), ("now", point is now)) if holds),
        ]
        for point in answer.points
    ]
    lines += [Line("", pays), *([Line("", f"This is for the steady part. {answer.rest}")] if answer.rest else [])]
    table = Table([">chunks", ">size", ">time", "range", "", ""], rows)
    return Report(headline, "plain", [*lines, *profiler_lines(answer)], [table, *_footer(answer)])


def _located(link: Link) -> str:
    if not link.line:
        return link.what
    at = "mostly at" if link.count > 1 else "at"
    return f"{link.what} ({at} {link.line.name})"


def _explanation(answer: Explanation) -> Report:
    where = f", in range '{answer.nvtx}'" if answer.nvtx else ""
    headline = f"Op {answer.op}, {answer.what}, started {format_time(answer.waited_ns)} after its call{where}."
    rows = [
        [
            format_instant(link.start_ns),
            format_time(link.end_ns - link.start_ns),
            link.op or "",
            _located(link),
            f"{link.because} (inferred)" if link.inferred else link.because,
        ]
        for link in answer.chain
    ]
    body: list[Block] = [Table(["at", ">took", "op", "what, going back in time", "why it did not start earlier"], rows)]
    others = dict.fromkeys(link.line for link in answer.chain if link.line != answer.line)
    body += [Line("Line", quoted(line)) for line in others if line and line.text]
    body += [
        Line("Inferred", sentence) for sentence in dict.fromkeys(link.inferred for link in answer.chain) if sentence
    ]
    if not answer.complete:
        body.append(Line("", "The chain goes on: ask about the last operation that it names."))
    if answer.full_name and f"'{answer.full_name}'" not in answer.what:
        body.append(Line("Full name", answer.full_name))
    summary = [Line("Issued at", quoted(answer.line))] if answer.line else []
    if answer.unexplained_ns:
        summary.append(
            Line("", f"No rule explains the last {format_time(answer.unexplained_ns)} of that wait.", "poor")
        )
    return Report(headline, "plain", summary, body)


def answer_report(answer: Answer) -> Report:
    if isinstance(answer, Prediction):
        return _prediction(answer)
    return _sweep(answer.steady or answer) if isinstance(answer, Sweep) else _explanation(answer)


def critical_path_report(result: Result, path: pa.Table) -> Report:
    """Rows of the same name are added up; the table itself has each."""
    took, places, names = column(path, "end_ns") - column(path, "start_ns"), labels(path, "where"), labels(path)
    key = column(path, "name").astype(np.int64) * len(places) + column(path, "where")
    totals, counts, whole = np.bincount(key, took), np.bincount(key), max(int(took.sum()), 1)
    shares = np.bincount(column(path, "where"), took)
    summary = ", ".join(f"{places[i]} {shares[i] / whole:.0%}" for i in np.argsort(-shares) if shares[i] >= whole / 200)
    rows = []
    for one in [one for one in np.argsort(-totals)[:_MOST_ROWS] if totals[one]]:
        name, place = divmod(one, len(places))
        figures = format_time(totals[one]), f"{totals[one] / whole:.1%}", f"{counts[one]:,}"
        rows.append([*figures, places[place], printable(names[name], LONGEST_KERNEL_NAME)])
    headline = f"The critical path of {format_time(whole)} has {counted(len(took), 'link')}: {summary}."
    lines = [Line("", f"This is for the steady part. {result.rest}")] if result.rest else []
    return Report(headline, "plain", lines, [Table([">time", ">share", ">count", "where", "what"], rows)])
