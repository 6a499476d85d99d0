"""Holding a run against limits. Each check passes or fails with a reason that stands on its own in a CI log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from traceoverlap.comparison.allowed import Allowed
from traceoverlap.comparison.baseline import Baseline, given_options
from traceoverlap.comparison.checks import Check, judged, losses, name_of, percent
from traceoverlap.comparison.forbidding import check_names, forbid
from traceoverlap.comparison.regression import hold_against
from traceoverlap.core.text import printable
from traceoverlap.core.units import format_time
from traceoverlap.measure.lines import line_index
from traceoverlap.result.own import without_profiler
from traceoverlap.result.totals import overlappable_ns
from traceoverlap.result.types import Document, Idle, Result, Window
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.verdict import is_sound

_WORTH_OVERLAPPING = 0.01  # of the window; a few flags copied back are not a failure to overlap


@dataclass(frozen=True)
class Limits:
    """Shares run from 0 to 1. `forbid` holds causes, families and notes."""

    max_lost: float | None = None
    max_idle: float | None = None
    min_overlap: float | None = None
    forbid: tuple[str, ...] = ()
    baseline: Baseline | None = None
    tolerance: float = 0.05
    allowed: Allowed = field(default_factory=Allowed)

    def __post_init__(self) -> None:
        check_names(self.forbid)


@dataclass(frozen=True)
class Gate(Document):
    """A trace held against limits. It has passed if no check has failed."""

    passed: bool
    window: Window
    wall_ns: int
    confidence: str
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]


def _max_lost(result: Result, most: float, allowed: Allowed) -> list[Check]:
    """A low confidence must not let a slow run through, so the unexplained time then counts as lost."""
    found = losses(result, allowed)
    lost_ns = sum(loss.lost_ns for loss in found)
    reason = f"{lost_ns / result.wall_ns:.1%} of {name_of(result)} is lost ({format_time(lost_ns)})"
    if accepted_ns := sum(loss.finding.lost_ns for loss in found) - lost_ns:
        reason += f", besides {accepted_ns / result.wall_ns:.1%} at the allowed lines"
    if result.confidence == "low" and result.unexplained_ns > 0:
        lost_ns += result.unexplained_ns
        reason += f" and {result.unexplained_ns / result.wall_ns:.1%} is unexplained, which counts too"
    passed = lost_ns <= most * result.wall_ns
    reason += f"; the limit is {percent(most)}."
    if found and not passed:
        reason += f" The largest cause is {found[0].finding.cause}{found[0].place}: {found[0].finding.advice}"
    if result.examined_share < 1:
        reason += f" The loss is from replays of {result.examined_share:.1%} of the time, which stand for the rest."
    return [judged("max-lost", passed, reason)]


def _counting_ns(result: Result, row: Idle, allowed: Allowed) -> int:
    """The part of some idle time that is not at an accepted line."""
    if row.cause is None:
        return 0 if row.line in allowed else row.idle_ns
    own = (loss for loss in losses(result, allowed) if loss.finding.cause == row.cause)
    return sum(round(row.idle_ns * loss.lost_ns / max(loss.finding.lost_ns, 1)) for loss in own)


def _max_idle(result: Result, most: float, allowed: Allowed) -> list[Check]:
    checks = []
    for device in result.devices:
        rows = [(_counting_ns(result, row, allowed), row) for row in result.idle if row.device == device.id]
        excused_ns = sum(row.idle_ns - idle_ns for idle_ns, row in rows)
        share = (device.idle_ns - excused_ns) / result.wall_ns
        reason = f"GPU {device.id} idles {share:.1%} of {name_of(result)}"
        if excused_ns:
            reason += f", besides {excused_ns / result.wall_ns:.1%} at the allowed lines"
        reason += f"; the limit is {percent(most)}."
        if share > most and rows:
            idle_ns, top = max(rows, key=lambda one: one[0])
            reason += f" The largest part is {top.cause or top.reason}, {format_time(idle_ns)} {top.place}."
        checks.append(judged("max-idle", share <= most, reason))
    return checks


def _min_overlap(result: Result, least: float, allowed: Allowed) -> list[Check]:
    """Overlap is no line's, so none can be accepted."""
    checks = []
    for device in result.devices:
        if overlappable_ns(device) < _WORTH_OVERLAPPING * result.wall_ns:
            busy = f"kernels {format_time(device.kernel_busy_ns)}, copies {format_time(device.copy_busy_ns)}"
            checks.append(Check("min-overlap", "skipped", f"GPU {device.id} has too little to overlap: {busy}."))
            continue
        passed, where = device.overlap_share >= least, " in the steady part" if result.window.steady else ""
        reason = f"Overlap on GPU {device.id} is {device.overlap_share:.1%}{where}; the limit is {percent(least)}."
        if not passed:
            reason += f" With every fix it would be {device.possible_overlap_share:.1%}."
        checks.append(judged("min-overlap", passed, reason))
    return checks


def _have_failed(checks: list[Check]) -> bool:
    return any(check.status == "failed" for check in checks)


_Limit = Callable[[Result, float, Allowed], list[Check]]


def _in_window_and_steady_part(result: Result, limit: _Limit, share: float, allowed: Allowed) -> list[Check]:
    """Set-up can dilute a loss until it passes, so a limit has to hold in the steady part too."""
    whole = limit(without_profiler(result), share, allowed)
    if result.steady is None:
        return whole
    steady = limit(without_profiler(result.steady), share, allowed)
    if _have_failed(steady) or not _have_failed(whole):
        return steady
    hint = " The steady part would pass, so the cause lies in set-up or pauses. Add --steady to check only that part."
    return [Check(one.limit, one.status, one.reason + hint) if one.status == "failed" else one for one in whole]


def _other_options(result: Result, baseline: Baseline) -> Iterator[str]:
    if (baseline.steady_part or baseline.window).confidence == "low":
        yield "The baseline has low confidence, so its lost time is uncertain. Record a new one."
    if baseline.nvtx != result.window.nvtx:
        stored = f"--nvtx {printable(baseline.nvtx, 60)}" if baseline.nvtx else "no --nvtx"
        yield f"The baseline was made with {stored}, so the two windows may hold different work."
    if result.window.device != baseline.device:
        yield "The baseline was made with another --device, so the two windows may hold different work."
    given = given_options(result.to_dict())
    for option in sorted(given.keys() | baseline.given.keys()):
        if given.get(option) != baseline.given.get(option):
            flag = f"--{option.replace('_', '-')}"
            stored = f"{flag} {baseline.given[option]:g}" if option in baseline.given else f"no {flag}"
            yield f"The baseline was made with {stored}, so the lost times are not comparable."


def _unused_places(diagnosis: Diagnosis, allowed: Allowed) -> Iterator[str]:
    """A line's number changes with every edit above it."""
    if allowed.places and diagnosis.result.lines_from is None:
        yield "The trace names no source lines, so --allow has no effect. 'traceoverlap record' records them."
        return
    for place in allowed.places:
        tables = (line_index(one.study).sources for one in diagnosis.run.stretches)
        if not any(place.holds(sources[code]) for sources in tables for code in range(len(sources.names))):
            yield f"--allow {printable(place.text, 80)} names no line that the trace shows. Has it moved?"


def _warnings(diagnosis: Diagnosis, limits: Limits, passed: bool) -> Iterator[str]:
    result, leading = diagnosis.result, without_profiler(diagnosis.leading.result)
    if doubted := next((one for one in (leading, result) if one.confidence == "low"), None):
        doubt = doubted.confidence_reasons[0]
        yield f"{doubt} A cause may have gone unseen. Wall time and overlap are measured, and hold."
    only_lost_time = limits.max_lost is not None and limits.max_idle is None and not limits.allowed.places
    if passed and only_lost_time and not (is_sound(leading) or leading.worth_fixing or doubted):
        yield f"{leading.verdict} That is not lost time; --max-idle and --forbid hold it."
    yield from _unused_places(diagnosis, limits.allowed)
    yield from result.warnings
    if limits.baseline:
        yield from _other_options(result, limits.baseline)


def apply_limits(diagnosis: Diagnosis, limits: Limits) -> Gate:
    result, allowed = diagnosis.result, limits.allowed
    checks: list[Check] = []
    warnings: list[str] = []
    shares = (_max_lost, limits.max_lost), (_max_idle, limits.max_idle), (_min_overlap, limits.min_overlap)
    for limit, share in shares:
        if share is not None:
            checks += _in_window_and_steady_part(result, limit, share, allowed)
    for name in dict.fromkeys(limits.forbid):
        checks += forbid(diagnosis, name, allowed)
    if limits.baseline:
        more, warnings = hold_against(diagnosis, limits.baseline, limits.tolerance, allowed)
        checks += more
    passed = not _have_failed(checks)
    warnings[:0] = _warnings(diagnosis, limits, passed)
    return Gate(passed, result.window, result.wall_ns, result.confidence, tuple(dict.fromkeys(checks)), tuple(warnings))
