"""The one or two sentences with which every report begins."""

from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import role_of
from traceoverlap.diagnose.notes.clues import NOTICEABLE, WORTH_A_MENTION
from traceoverlap.diagnose.questions import AS_A_CONDITION, JOINED
from traceoverlap.result.own import without_profiler
from traceoverlap.result.totals import busiest, lost_ns
from traceoverlap.result.types import Device, Figures, Note, PlanStep, Stepwise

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
_SLIGHT_GAIN = 1.05
_MATTERS = 0.1  # of the window, for the gain of a plan or of the ideas
_NEAR = 0.03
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
    return note.figures.get(role_of(note).cost, 0)


def leads_with_an_idea(result: Figures) -> bool:
    """Whether the plan gains little, and the findings that are only ideas gain more."""
    result = without_profiler(result)
    gain_ns = result.replay_ns - result.planned_ns
    slight = gain_ns < _MATTERS * result.wall_ns
    return bool(result.ideas) and slight and result.planned_ns - result.possible_ns > gain_ns


def shown_at_first(result: Figures) -> list[str]:
    """The causes whose fixes a picture begins with: those that the verdict speaks of."""
    if not result.worth_fixing:
        return []
    found = {finding.cause for finding in result.findings}
    ideas = [idea for idea in result.ideas if idea.cause in found] if leads_with_an_idea(result) else []
    return [change.cause for change in (*result.plan, *ideas)]


def leading_note(result: Figures) -> Note | None:
    """The note that matters more than all findings together, if there is one."""
    result = without_profiler(result)
    note = max(result.notes, key=lambda note: _cost_ns(result, note), default=None)
    least_ns = max(lost_ns(result), _LEADS * result.wall_ns) if result.worth_fixing else NOTICEABLE * result.wall_ns
    if note and note.stalls and result.worth_fixing and note.stalls[0].idle_ns < lost_ns(result):
        return None  # its places are unlike each other, and none of them matters as much
    return note if note and _cost_ns(result, note) > least_ns else None


def _idles(result: Figures) -> str:
    subject = f"In {steps_of(result)}" if result.step_count else f"In {format_time(result.wall_ns)}"
    gpu = "the busiest GPU" if len(result.devices) > 1 else "the GPU"
    return f"{subject}, {gpu} idles"


def _each(result: Figures, time_ns: float, per_step: str = "a step") -> str:
    time = format_time(result.per_step(time_ns))
    return f"{time} {per_step}" if result.step_count else time


def _named_work(result: Figures) -> str:
    """A sentence on the host's costliest work, if the trace names it and it matters; it begins with a space."""
    for note in result.notes:
        for stall in note.stalls[:1]:
            if stall.work and stall.idle_ns > _MATTERS * result.wall_ns:
                return f" {stall.text}"
    return ""


def _plan_besides(result: Figures) -> str:
    """A sentence on a plan that matters, for a verdict that is about something else; it begins with a space."""
    if result.replay_ns - result.planned_ns < _MATTERS * result.wall_ns:
        return ""
    speed_up = result.wall_ns / max(result.planned_ns, 1)
    return f" The plan alone gives {_each(result, result.planned_ns)} ({speed_up:.1f}x as fast)."


def _led_by(result: Figures, note: Note) -> str:
    role = role_of(note)
    if role.headline:
        return role.headline.format(**note.figures)
    idles = f"{_idles(result)} {note.figures['idle_ns'] / result.wall_ns:.0%} of the time"
    if role.remedy:
        then = _each(result, note.figures["predicted_ns"], "each")
        return f"{idles} {WAITS_FOR[role.idle_reason]}. {role.remedy}: {then}."
    waits = f"({_each(result, note.figures['idle_ns'])}) {WAITS_FOR[role.idle_reason]}"
    return f"{idles} {waits}.{_named_work(result)}{_plan_besides(result)}"


def _mostly_idle(result: Figures) -> str:
    device, totals = busiest(result.devices), dict[str, int]()
    for row in result.idle:
        if row.device == device.id:
            totals[row.reason] = totals.get(row.reason, 0) + row.idle_ns
    reason = max(totals, key=lambda one: totals[one])
    cost = _each(result, totals[reason])
    return (
        f"{_idles(result)} {device.idle_ns / result.wall_ns:.0%} of the time, most of all {WAITS_FOR[reason]} ({cost})."
    )


def _condition(change: PlanStep) -> str | None:
    return CAUSES[change.cause].conditions.get(change.fix.partition("=")[0]) if change.cause in CAUSES else None


def _only_an_idea(result: Figures) -> str:
    subject = steps_of(result) if result.step_count else format_time(result.wall_ns)
    share = (result.planned_ns - result.possible_ns) / result.wall_ns
    first = result.ideas[0]
    if first.question == JOINED:
        return f"Of {subject}, {share:.0%} could go once its streams are joined."
    condition = AS_A_CONDITION.get(first.question) or _condition(first) or "your data allows it"
    return f"Of {subject}, {share:.0%} could go, but only if {condition}, which the trace cannot tell."


def _plan_gets_there(result: Figures) -> bool:
    """Whether the planned run is the possible one, whose limit the result has."""
    return abs(result.planned_ns - result.possible_ns) < _NEAR * result.possible_ns


def _planned(result: Figures) -> str:
    largest_first = [step for finding in result.findings for step in result.plan if step.cause == finding.cause]
    main_step = [step for step in largest_first if step.number == largest_first[0].number]
    condition = next(filter(None, map(_condition, main_step)), None)
    said = _could(result, result.planned_ns) + (f" if {condition}" if condition else "")
    further_ns = result.planned_ns - result.possible_ns
    if _plan_gets_there(result):
        said += f", then limited by {LIMITS[result.limit]}"
    more = " The ideas gain more, if your data allows them." if further_ns > _MATTERS * result.planned_ns else ""
    return f"{said}.{more}{_named_work(result)}"


def _fixable(result: Figures) -> str:
    top = result.findings[0]
    if CAUSES[top.cause].paid_once:
        limit = f", limited by {LIMITS[result.limit]}" if _plan_gets_there(result) else ""
        return (
            f"{format_time(top.lost_ns)} of these {format_time(result.wall_ns)} are one-time start-up. Warmed up and "
            f"fixed, they could be {format_time(result.planned_ns)}{limit}."
        )
    if leads_with_an_idea(result):
        return _only_an_idea(result)
    said = _planned(result)
    own = result.unprofiled
    if own and own.speedup_range[0] < _SLIGHT_GAIN < own.speedup_range[1]:
        return f"{said} But that gain may be all the profiler's cost: time a step without it, and pass --step-time."
    return said


def _main_kernel(result: Figures) -> str:
    """A sentence on a kernel that outweighs all the others in a run that they limit; it begins with a space."""
    if result.limit != "compute" or len(result.top_kernels) < 2 or result.top_kernels[0].share <= _MOSTLY:
        return ""
    first = result.top_kernels[0]
    return f" Kernel '{printable(first.name, 40)}' takes {first.share:.0%} of the kernel time."


def _small_gains(result: Figures) -> str:
    """A sentence on the findings of a run that is not worth fixing, if it has any; it begins with a space."""
    if not result.findings:
        return ""
    said, largest = f" Small changes would gain {lost_ns(result) / result.wall_ns:.0%}", result.findings[0]
    is_worth_naming = largest.lost_ns > WORTH_A_MENTION * result.wall_ns
    return f"{said}, above all {largest.fix}." if is_worth_naming else f"{said}."


def _sound(result: Figures) -> str:
    steps = f"{steps_of(result)}, " if result.step_count else ""
    for note in result.notes:
        if condition := role_of(note).needless_if:
            unless = _could(result, note.figures["predicted_ns"])
            return f"Nothing worth fixing if {condition}. If not, {unless}."
    said = f"Nothing worth fixing: {steps}limited by {LIMITS[result.limit]}."
    return said + _small_gains(result) + _main_kernel(result)


def is_sound(result: Figures) -> bool:
    """Whether the run may be called healthy: nothing to fix, a GPU that has work, and no time left unexplained."""
    result = without_profiler(result)
    mostly_idle = busiest(result.devices).idle_ns > _MOSTLY * result.wall_ns
    unsettled = any(role_of(note).unsettles for note in result.notes)
    return not (result.worth_fixing or leading_note(result) or mostly_idle or unsettled)


def _diagnosis(result: Figures) -> str:
    if note := leading_note(result):
        return _led_by(result, note)
    if result.worth_fixing:
        return _fixable(result)
    return _sound(result) if is_sound(result) else _mostly_idle(result)


def copies_in_several_directions(device: Device) -> bool:
    return sum(bool(one.busy_ns) for one in device.directions) > 1


def _without_kernels(result: Figures, said: str) -> str:
    """Uploads can still overlap downloads."""
    if any(map(copies_in_several_directions, result.devices)):
        return f"No kernel ran. {said}"
    start = f"No kernel ran in these {format_time(result.wall_ns)}"
    return f"{start}, so there is nothing to overlap." + (f" {said}" if result.worth_fixing else "")


def verdict_on(result: Figures) -> str:
    result = without_profiler(result)
    said = _diagnosis(result)
    if not any(device.kernel_count for device in result.devices):
        said = _without_kernels(result, said)
    elif result.confidence == "low":
        found = "no cause was found" if is_sound(result) else said[0].lower() + said[1:-1]
        said = f"Uncertain. {result.confidence_reasons[0]} In the rest: {found}."
    risks = "".join(f" But {risk}." for note in result.notes if (risk := role_of(note).risk))
    return said + risks
