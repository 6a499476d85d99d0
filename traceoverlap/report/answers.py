"""The terminal reports of whatif and why."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from rich.console import RenderableType
from rich.text import Text

from traceoverlap.analysis.diagnose import LIMITS
from traceoverlap.analysis.result import Explanation, Prediction, Sweep
from traceoverlap.report.terminal import format_range, labelled, plain_table, show, text
from traceoverlap.trace import column, labels
from traceoverlap.units import counted, format_bytes, format_instant, format_time, printable

Answer = Prediction | Sweep | Explanation

_BAR = 30
_MOST_ROWS = 15


def _footer(answer: Prediction | Sweep) -> RenderableType:
    rows: list[tuple[str, RenderableType]] = [("Assumes", assumption) for assumption in answer.assumptions]
    rows += [("Warning", text(warning, "yellow")) for warning in answer.warnings]
    replay = f"{format_time(answer.replay_ns)} for the recorded {format_time(answer.wall_ns)}"
    return labelled([*rows, ("Replay", f"{replay}; confidence {answer.confidence}.")])


def _change(before_ns: int, after_ns: int) -> str:
    ratio = max(before_ns, 1) / max(after_ns, 1)
    if abs(ratio - 1) < 0.01:
        return "no gain"
    return f"{ratio:.3g}x as fast" if ratio > 1 else f"{1 / ratio:.3g}x as slow"


def _prediction_parts(answer: Prediction) -> Iterator[RenderableType]:
    fixes = ", ".join(answer.fixes)
    if len(answer.unchanged) == len(answer.fixes):
        yield text(f"With {fixes}: nothing to change, so the run stays at {format_time(answer.wall_ns)}.", "bold")
    else:
        yield text(
            f"With {fixes}: {'the replayed ' * (abs(answer.replay_ns / answer.wall_ns - 1) > 0.01)}"
            f"{format_time(answer.replay_ns)} becomes {format_time(answer.predicted_ns)} "
            f"({_change(answer.replay_ns, answer.predicted_ns)}), limited by {LIMITS[answer.limit]}.",
            "bold",
        )
        yield f"Likely range: {format_range(answer.predicted_range_ns)}."
    yield ""
    yield _footer(answer)


def _sweep_parts(answer: Sweep) -> Iterator[RenderableType]:
    best = next(point for point in answer.points if point.count == answer.best_count)
    yield text(
        f"Best: {counted(best.count, 'chunk')} of {format_bytes(best.chunk_bytes)}, {format_time(best.predicted_ns)} "
        f"({_change(answer.replay_ns, best.predicted_ns)}). "
        f"Now: {counted(answer.current_count, 'chunk')}, {format_time(answer.wall_ns)}.",
        "bold",
    )
    if answer.break_even_bytes:
        yield f"Below about {format_bytes(answer.break_even_bytes)} a chunk, streams do not pay: one chunk is faster."
    else:
        yield f"Down to {format_bytes(answer.points[-1].chunk_bytes)} a chunk, streams are no slower than one chunk."
    table, longest = (
        plain_table(">chunks", ">size", ">time", "range", "", ""),
        max(p.predicted_ns for p in answer.points),
    )
    for point in answer.points:
        marks = ["best"] * (point is best) + ["now"] * (point.count == answer.current_count)
        table.add_row(
            f"{point.count:,}",
            format_bytes(point.chunk_bytes),
            format_time(point.predicted_ns),
            format_range(point.predicted_range_ns),
            Text("#" * max(1, round(_BAR * point.predicted_ns / max(longest, 1))), "green" if point is best else "dim"),
            ", ".join(marks),
        )
    yield from ("", table, "", _footer(answer))


def _explanation_parts(answer: Explanation) -> Iterator[RenderableType]:
    where = f", in range '{answer.nvtx}'" if answer.nvtx else ""
    yield text(f"Op {answer.op}, {answer.what}, started {format_time(answer.waited_ns)} after its call{where}.", "bold")
    if answer.unexplained_ns:
        yield text(f"No rule explains the last {format_time(answer.unexplained_ns)} of that wait.", "yellow")
    table = plain_table("at", ">took", "op", "what", "why it did not start earlier")
    for link in answer.chain:
        times = format_instant(link.start_ns), format_time(link.end_ns - link.start_ns)
        table.add_row(*times, link.op or "", text(link.what), f"{link.because}{':' * (link.rule != 'start')}")
    yield from ("", table)
    if not answer.complete:
        yield text("The chain goes on: ask about the last operation that it names.", "dim")


def answer_parts(answer: Answer) -> Iterator[RenderableType]:
    if isinstance(answer, Prediction):
        return _prediction_parts(answer)
    return _sweep_parts(answer) if isinstance(answer, Sweep) else _explanation_parts(answer)


def print_answer(answer: Answer) -> None:
    show(*answer_parts(answer))


def print_critical_path(path: pa.Table) -> None:
    """Rows of the same name are added up; --json has each."""
    took, places, names = column(path, "end_ns") - column(path, "start_ns"), labels(path, "where"), labels(path)
    key = column(path, "name").astype(np.int64) * len(places) + column(path, "where")
    totals, counts, whole = np.bincount(key, took), np.bincount(key), max(int(took.sum()), 1)
    shares = np.bincount(column(path, "where"), took)
    summary = ", ".join(f"{places[i]} {shares[i] / whole:.0%}" for i in np.argsort(-shares) if shares[i] >= whole / 200)
    table = plain_table(">time", ">share", ">count", "where", "operation, or call with the host work before it")
    for one in [one for one in np.argsort(-totals)[:_MOST_ROWS] if totals[one]]:
        name = printable(names[one // len(places)], 60)
        table.add_row(
            format_time(totals[one]), f"{totals[one] / whole:.1%}", f"{counts[one]:,}", places[one % len(places)], name
        )
    show(
        text(f"The critical path of {format_time(whole)} has {counted(len(took), 'link')}: {summary}.", "bold"),
        "",
        table,
    )
