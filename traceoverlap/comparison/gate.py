"""Holding a result against limits. Each check passes or fails with a reason that stands on its own in a CI log."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from traceoverlap.comparison.baseline import Baseline, given_options
from traceoverlap.comparison.work import name_gpus, other_gpus
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import NOTES
from traceoverlap.result.totals import lost_ns, overlappable_ns
from traceoverlap.result.types import Document, Result, Window

_OTHER_WORK = 0.1  # of the kernels
_WORTH_OVERLAPPING = 0.01  # of the window; a few flags copied back are not a failure to overlap


@dataclass(frozen=True)
class Limits:
    """Shares run from 0 to 1. `forbid` holds causes, families and notes."""

    max_lost: float | None = None
    min_overlap: float | None = None
    forbid: tuple[str, ...] = ()
    baseline: Baseline | None = None
    tolerance: float = 0.05
    max_idle: float | None = None

    def __post_init__(self) -> None:
        known = {*CAUSES, *(cause.family for cause in CAUSES.values()), *NOTES}
        for name in self.forbid:
            if name not in known:
                close = "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(name, known, 1))
                raise TraceOverlapError(f"'{name}' is no cause or note.{close} 'traceoverlap explain' lists them.")


@dataclass(frozen=True)
class Check:
    """`limit` is `max-lost`, `max-idle`, `min-overlap`, `forbid` or `baseline`. `status` is `passed`, `failed` or
    `skipped`."""

    limit: str
    status: str
    reason: str


@dataclass(frozen=True)
class Gate(Document):
    """A trace held against limits. It has passed if no check has failed."""

    passed: bool
    window: Window
    wall_ns: int
    confidence: str
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]


def _check(limit: str, passed: bool, reason: str) -> Check:
    return Check(limit, "passed" if passed else "failed", reason)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _max_lost(result: Result, most: float) -> Check:
    """A low confidence must not let a slow run through, so the unexplained time then counts as lost."""
    lost = lost_ns(result)
    reason = f"{lost / result.wall_ns:.1%} of the run is lost ({format_time(lost)})"
    if result.confidence == "low" and result.unexplained_ns > 0:
        lost += result.unexplained_ns
        reason += f" and {result.unexplained_ns / result.wall_ns:.1%} is unexplained, which counts too"
    passed = lost <= most * result.wall_ns
    reason += f"; the limit is {_percent(most)}."
    if result.findings and not passed:
        reason += f" The largest cause is {result.findings[0].cause}: {result.findings[0].advice}"
    return _check("max-lost", passed, reason)


def _max_idle(result: Result, most: float) -> Iterator[Check]:
    for device in result.devices:
        share = device.idle_ns / result.wall_ns
        reason = f"GPU {device.id} idles {share:.1%} of the run; the limit is {_percent(most)}."
        if share > most:
            top = max((row for row in result.idle if row.device == device.id), key=lambda row: row.idle_ns)
            reason += f" The largest part is {top.cause or top.reason}, {format_time(top.idle_ns)} {top.place}."
        yield _check("max-idle", share <= most, reason)


def _min_overlap(result: Result, least: float) -> Iterator[Check]:
    for device in result.devices:
        if overlappable_ns(device) < _WORTH_OVERLAPPING * result.wall_ns:
            busy = f"kernels {format_time(device.kernel_busy_ns)}, copies {format_time(device.copy_busy_ns)}"
            yield Check("min-overlap", "skipped", f"GPU {device.id} has too little to overlap: {busy}.")
            continue
        passed = device.overlap_share >= least
        reason = f"Overlap on GPU {device.id} is {device.overlap_share:.1%}; the limit is {_percent(least)}."
        if not passed:
            reason += f" With every fix it would be {device.possible_overlap_share:.1%}."
        yield _check("min-overlap", passed, reason)


def _forbid(result: Result, name: str) -> list[Check]:
    reasons = [
        f"{one.cause} loses {format_time(one.lost_ns)} ({one.lost_ns / result.wall_ns:.1%}): {one.advice}"
        for one in result.findings
        if name in (one.cause, one.family)
    ]
    reasons += [f"{name}: {note.text}" for note in result.notes if note.id == name]
    return [_check("forbid", False, reason) for reason in reasons] or [_check("forbid", True, f"{name} is absent.")]


def _for_as_many_steps(baseline: Baseline, result: Result) -> Baseline:
    """The steady parts of two runs seldom hold the same number of steps."""
    if not (result.window.steady and result.step_ns and baseline.step_ns):
        return baseline
    scale = result.wall_ns / result.step_ns * baseline.step_ns / baseline.wall_ns
    lost_ns = {cause: round(time_ns * scale) for cause, time_ns in baseline.lost_ns.items()}
    kernels = round(baseline.kernel_count * scale)
    return replace(baseline, wall_ns=round(baseline.wall_ns * scale), lost_ns=lost_ns, kernel_count=kernels)


def _against(result: Result, baseline: Baseline, tolerance: float) -> Iterator[Check]:
    """Only the sum of the losses is held, because removing one cause can raise the share of another."""
    gpus, scale = [device.name for device in result.devices], 1.0
    if other_gpus(list(baseline.gpus), gpus):
        scale = result.wall_ns / baseline.wall_ns
        reason = f"The baseline ran on {name_gpus(baseline.gpus)} and this on {name_gpus(gpus)}"
        yield Check("baseline", "skipped", f"{reason}, so only the lost share is held, not the times.")
    else:
        yield _check(
            "baseline",
            result.wall_ns <= baseline.wall_ns * (1 + tolerance),
            f"The run takes {format_time(result.wall_ns)} and the baseline {format_time(baseline.wall_ns)} "
            f"({result.wall_ns / baseline.wall_ns - 1:+z.1%}); the tolerance is {_percent(tolerance)}.",
        )
    lost, stored = lost_ns(result), sum(baseline.lost_ns.values())
    passed = lost <= (stored + tolerance * baseline.wall_ns) * scale
    reason = (
        f"The run loses {format_time(lost)} ({lost / result.wall_ns:.1%}) and the baseline "
        f"{format_time(stored)} ({stored / baseline.wall_ns:.1%})."
    )
    if result.findings and not passed:
        grown = max(result.findings, key=lambda one: one.lost_ns - baseline.lost_ns.get(one.cause, 0) * scale)
        reason += f" {grown.cause} {'grew most' if grown.cause in baseline.lost_ns else 'is new'}: {grown.advice}"
    yield _check("baseline", passed, reason)


def _differences(result: Result, baseline: Baseline) -> Iterator[str]:
    kernels = sum(device.kernel_count for device in result.devices)
    if baseline.kernel_count and abs(kernels / baseline.kernel_count - 1) > _OTHER_WORK:
        yield (
            f"The window holds {kernels:,} kernels and the baseline's {baseline.kernel_count:,}. Unless the program "
            "changed so, choose the same part of both."
        )
    if result.window.device != baseline.device:
        yield "The baseline was made with another --device, so the two windows may hold different work."
    given = given_options(result.to_dict())
    for option in sorted(given.keys() | baseline.given.keys()):
        if given.get(option) != baseline.given.get(option):
            flag = f"--{option.replace('_', '-')}"
            stored = f"{flag} {baseline.given[option]:g}" if option in baseline.given else f"no {flag}"
            yield f"The baseline was made with {stored}, so the lost times are not comparable."


def _warnings(result: Result, limits: Limits) -> Iterator[str]:
    if result.confidence == "low":
        doubt = result.confidence_reasons[0]
        yield f"{doubt} A cause may have gone unseen. Wall time and overlap are measured, and hold."
    if limits.baseline and limits.baseline.confidence == "low":
        yield "The baseline has low confidence, so its lost time is uncertain. Record a new one."
    if limits.baseline and limits.baseline.nvtx != result.window.nvtx:
        stored = f"--nvtx {limits.baseline.nvtx}" if limits.baseline.nvtx else "no --nvtx"
        yield f"The baseline was made with {stored}, so the two windows may hold different work."
    if limits.baseline:
        yield from _differences(result, limits.baseline)
    yield from result.warnings


def _fixed_limits(result: Result, limits: Limits) -> Iterator[Check]:
    if limits.max_lost is not None:
        yield _max_lost(result, limits.max_lost)
    if limits.max_idle is not None:
        yield from _max_idle(result, limits.max_idle)
    if limits.min_overlap is not None:
        yield from _min_overlap(result, limits.min_overlap)
    for name in limits.forbid:
        yield from _forbid(result, name)


def _steady_warnings(result: Result, limits: Limits, passed: bool) -> Iterator[str]:
    """Set-up can dilute a loss until it passes, or idle so long that a sound program fails."""
    if result.steady is None:
        return
    failed = [check for check in _fixed_limits(result.steady, limits) if check.status == "failed"]
    if passed and failed:
        yield f"The steady part would fail {failed[0].limit}: {failed[0].reason} Add --steady to check that part."
    elif not failed and any(check.status == "failed" for check in _fixed_limits(result, limits)):
        yield "The steady part would pass, so the cause lies in set-up or pauses. Add --steady to check only that part."


def apply_limits(result: Result, limits: Limits) -> Gate:
    checks = list(_fixed_limits(result, limits))
    if limits.baseline:
        baseline = _for_as_many_steps(limits.baseline, result)
        checks += _against(result, baseline, limits.tolerance)
        limits = replace(limits, baseline=baseline)
    passed = all(check.status != "failed" for check in checks)
    warnings = (*_steady_warnings(result, limits, passed), *_warnings(result, limits))
    return Gate(passed, result.window, result.wall_ns, result.confidence, tuple(dict.fromkeys(checks)), warnings)
