"""The one or two sentences with which every report begins."""

from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import role_of
from traceoverlap.diagnose.notes.clues import NOTICEABLE
from traceoverlap.result.totals import busiest, lost_ns
from traceoverlap.result.types import Figures, Note, Stepwise

LIMITS = {
    "compute": "compute",
    "upload": "uploads",
    "download": "downloads",
    "host": "the host",
    "communication": "communication between GPUs",
}
WAITS_FOR = {
    "input": "waiting for input",
    "host-work": "waiting for the host's own work",
    "read-back": "after read-backs that the host needs",
    "launch-gaps": "between launches",
    "set-up": "during set-up",
    "tear-down": "during tear-down",
    "other-gpu": "waiting for another GPU",
    "held-stream": "behind host functions or waits for a value",
    "unexplained": "for no reason that the trace shows",
    "finding": "for the small causes below",
}
_MOSTLY = 0.5
_LEADS = 0.2  # of the window; a note that costs less stays below the findings


def steps_of(result: Stepwise) -> str:
    """Such as ``20 steps of 95.0 ms``."""
    name = f" ('{printable(result.step_name, 40)}')" if result.step_name else ""
    return f"{counted(result.step_count or 0, 'step')}{name} of {format_time(result.step_ns or 0)}"


def _could(result: Figures, window_ns: float) -> str:
    speed_up = f"({result.wall_ns / max(window_ns, 1):.1f}x as fast)"
    if result.step_count:
        return f"{steps_of(result)} could take {format_time(result.per_step(window_ns))} each {speed_up}"
    return f"{format_time(result.wall_ns)} could be {format_time(window_ns)} {speed_up}"


def _cost_ns(result: Figures, note: Note) -> float:
    return result.wall_ns - note.figures["predicted_ns"] if role_of(note).gains_if else note.figures.get("idle_ns", 0)


def leading_note(result: Figures) -> Note | None:
    """The note that matters more than all findings together, if there is one."""
    note = max(result.notes, key=lambda note: _cost_ns(result, note), default=None)
    least_ns = max(lost_ns(result), _LEADS * result.wall_ns) if result.worth_fixing else NOTICEABLE * result.wall_ns
    return note if note and _cost_ns(result, note) > least_ns else None


def _idles(result: Figures) -> str:
    subject = f"In {steps_of(result)}" if result.step_count else f"In {format_time(result.wall_ns)}"
    return f"{subject}, the {'busiest ' * (len(result.devices) > 1)}GPU idles"


def _led_by(result: Figures, note: Note) -> str:
    role = role_of(note)
    if role.gains_if:
        return f"{_could(result, note.figures['predicted_ns'])} if {role.gains_if}."
    idles = f"{_idles(result)} {note.figures['idle_ns'] / result.wall_ns:.0%} of the time"
    if role.remedy:
        then = format_time(result.per_step(note.figures["predicted_ns"])) + " each" * bool(result.step_count)
        return f"{idles} {WAITS_FOR[role.idle_reason]}. {role.remedy}: {then}."
    cost = format_time(result.per_step(note.figures["idle_ns"])) + " a step" * bool(result.step_count)
    return f"{idles} ({cost}) {WAITS_FOR[role.idle_reason]}."


def _mostly_idle(result: Figures) -> str:
    device, totals = busiest(result.devices), dict[str, int]()
    for row in result.idle:
        totals[row.reason] = totals.get(row.reason, 0) + row.idle_ns * (row.device == device.id)
    reason = max(totals, key=lambda one: totals[one])
    cost = format_time(result.per_step(totals[reason])) + " a step" * bool(result.step_count)
    return (
        f"{_idles(result)} {device.idle_ns / result.wall_ns:.0%} of the time, most of all {WAITS_FOR[reason]} ({cost})."
    )


def _fixable(result: Figures) -> str:
    top, limit = result.findings[0], LIMITS[result.limit]
    if CAUSES[top.cause].paid_once:
        return (
            f"{format_time(top.lost_ns)} of these {format_time(result.wall_ns)} are one-time start-up. Warmed up and "
            f"fixed, they could be {format_time(result.possible_ns)}, limited by {limit}."
        )
    condition = CAUSES[top.cause].conditions.get(top.fix.partition("=")[0])
    said = f"{_could(result, result.possible_ns)}{f' if {condition}' if condition else ''}, then limited by {limit}."
    inflated = CAUSES[top.cause].last_resort and any(
        role_of(note).inflates_launches and note.advice for note in result.notes
    )
    return said + " But much of that may be the profiler's own overhead." * inflated


def _sound(result: Figures) -> str:
    steps = f"{steps_of(result)}, " if result.step_count else ""
    gain = f" Small changes would gain {lost_ns(result) / result.wall_ns:.0%}." if result.findings else ""
    for note in result.notes:
        if condition := role_of(note).needless_if:
            unless = _could(result, note.figures["predicted_ns"])
            return f"Nothing worth fixing if {condition}. If not, {unless}."
    return f"Nothing worth fixing: {steps}limited by {LIMITS[result.limit]}.{gain}"


def is_sound(result: Figures) -> bool:
    """Whether the run may be called healthy: nothing to fix, and a GPU that has work."""
    return not (
        result.worth_fixing or leading_note(result) or busiest(result.devices).idle_ns > _MOSTLY * result.wall_ns
    )


def _diagnosis(result: Figures) -> str:
    if note := leading_note(result):
        return _led_by(result, note)
    if result.worth_fixing:
        return _fixable(result)
    return _sound(result) if is_sound(result) else _mostly_idle(result)


def verdict_on(result: Figures) -> str:
    said = _diagnosis(result)
    if not any(device.kernel_count for device in result.devices):
        said = f"No kernel ran in these {format_time(result.wall_ns)}, so there is nothing to overlap." + (
            f" {said}" if result.worth_fixing else ""
        )
    elif result.confidence == "low":
        found = "no cause was found" if is_sound(result) else said[0].lower() + said[1:-1]
        said = f"Uncertain. {result.confidence_reasons[0]} In the rest: {found}."
    risks = "".join(f" But {risk}." for note in result.notes if (risk := role_of(note).risk))
    return said + risks
