"""The report of compare."""

from collections.abc import Iterator

from traceoverlap.comparison.compare import Comparison
from traceoverlap.core.units import format_range, format_time
from traceoverlap.diagnose.notes import role_of
from traceoverlap.report.document import Line, Report, Table, Tone
from traceoverlap.result.totals import busiest, lost_ns
from traceoverlap.result.types import Result

_TONES: dict[str, Tone] = {"faster": "good", "slower": "unsure", "same": "plain", "unknown": "unsure"}


def _figures(result: Result, share: float | None, units: float) -> list[str]:
    def time(time_ns: int) -> str:
        return format_time(round(time_ns / units))

    overlap_ns, idle_ns = sum(device.overlap_ns for device in result.devices), busiest(result.devices).idle_ns
    return [
        time(result.wall_ns),
        "none possible" if share is None else f"{time(overlap_ns)} ({share:.0%})",
        *(
            f"{time(time_ns)} ({time_ns / result.wall_ns:.0%})"
            for time_ns in (idle_ns, lost_ns(result), result.profiler_ns)
        ),
        time(result.possible_ns),
    ]


def _tables(comparison: Comparison) -> Iterator[Table]:
    before = _figures(comparison.before, comparison.before_overlap_share, comparison.before_units)
    after = _figures(comparison.after, comparison.after_overlap_share, comparison.after_units)
    names = "wall time", "overlap", "idle", "lost", "profiler", "possible"
    figures = list(zip(names, before, after, strict=True))
    if not (comparison.before.profiler_ns or comparison.after.profiler_ns):
        del figures[names.index("profiler")]
    yield Table(["a step" if comparison.per_step else "", ">before", ">after"], figures)
    rows = [
        [
            change.status,
            change.cause,
            *(format_time(ns) if ns else "-" for ns in (change.before_lost_ns, change.after_lost_ns)),
            change.title,
        ]
        for change in comparison.causes
    ]
    if rows:
        yield Table(["", "cause", ">lost before", ">after", "what it is"], rows)


def _remarks(comparison: Comparison) -> Iterator[Line]:
    yield from (Line("Warning", warning, "poor") for warning in comparison.warnings)
    if comparison.predicted_ns is not None and comparison.predicted_range_ns:
        low, high = comparison.predicted_range_ns
        measured = round(comparison.after.wall_ns / comparison.after_units)
        place = "below" if measured < low else "above" if measured > high else "within"
        if place != "within" and format_time(measured) in (format_time(low), format_time(high)):
            place = f"just {place}"
        predicted = f"{format_time(comparison.predicted_ns)} with {', '.join(comparison.fixes)}"
        judged = f"The measured {format_time(measured)} is {place} that range."
        if comparison.outcome == "unknown":
            judged = "That is for the first run's work."
        yield Line("Predicted", f"{predicted} ({format_range((low, high))}). {judged} {comparison.miss or ''}".strip())
    known = {note.id for note in comparison.before.notes if not role_of(note).risk}
    yield from (Line("Note", note.text) for note in comparison.after.notes if note.id not in known)
    yield Line("Next", comparison.next_step)


def comparison_report(whole: Comparison) -> Report:
    comparison = whole.steady or whole
    tone = _TONES[comparison.outcome] if comparison.same_work else "unsure"
    summary = [Line("", said) for said in (comparison.basis, comparison.one_time) if said]
    return Report(comparison.verdict, tone, summary, [*_tables(comparison), *_remarks(comparison)])
