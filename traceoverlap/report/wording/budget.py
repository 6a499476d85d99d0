"""The budget with which a report opens: where the time of the whole run goes, in a few lines that add up."""

from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_time
from traceoverlap.report.document import Line
from traceoverlap.result.types import Phase, Result

_SLIGHT = 0.02  # of the run; smaller phases share one line
_MOST_LINES = 4  # besides those for set-up, tear-down and the rest
_LONGEST_TEXT = 40
_LABELS = {"output": "Output", "pause": "Pauses", "work": "Work"}


def where(phase: Phase) -> str:
    if phase.line:
        text = f" ({printable(phase.line.text, _LONGEST_TEXT)})" if phase.line.text else ""
        return f" at {phase.line.name}{text}"
    return f" in '{printable(phase.name, _LONGEST_TEXT)}'" if phase.name else ""


def _rounded_down(time_ns: int) -> int:
    """To two digits."""
    unit: int = 10 ** max(len(str(time_ns)) - 2, 0)
    return time_ns // unit * unit


def _steps(phase: Phase, whole: Result) -> tuple[str, str]:
    name = f" ('{printable(phase.name, _LONGEST_TEXT)}')" if phase.name else ""
    steps = f"{counted(phase.step_count or 0, 'step')}{name} of {format_time(phase.step_ns or 0)}"
    inner = [loop for loop in whole.loops if loop.parent == phase.loop]
    largest = max(inner, key=lambda loop: loop.step_count * loop.step_ns, default=None)
    if largest and 2 * largest.step_count * largest.step_ns > phase.wall_ns:
        steps += f", mostly an inner loop of {format_time(largest.step_ns)} a turn"
    is_counted = phase.loop is not None and whole.loops[phase.loop].counted
    with_the_rest_ns = (whole.steady or whole).step_ns or 0
    if is_counted and with_the_rest_ns > (1 + _SLIGHT) * (phase.step_ns or 0):
        steps += f"; {format_time(with_the_rest_ns)} a step with the other work that recurs"
    return "Steps" if is_counted else "Loop", steps


def describe_phase(phase: Phase, whole: Result) -> tuple[str, str]:
    """The label of a phase's line, and what it says after the time."""
    if phase.kind == "steps":
        return _steps(phase, whole)
    if not any(loop.counted for loop in whole.loops):
        return "Work", ""
    if phase.stretch_count == 1:
        return _LABELS[phase.kind].removesuffix("s"), f"once{where(phase)}"
    times = f"{phase.stretch_count:,} times{where(phase)}"
    if 2 * phase.shortest_ns > phase.longest_ns:
        times += f", each {format_time(_rounded_down(phase.shortest_ns))} or more"
    return _LABELS[phase.kind], f"{times}, the longest {format_time(phase.longest_ns)}"


def budget_lines(whole: Result) -> list[Line]:
    """Nothing for a run that is all of one kind."""

    def line(label: str, phases: list[Phase], about: str = "") -> Line:
        time_ns = sum(phase.wall_ns for phase in phases)
        amount = f"{format_time(time_ns)} ({time_ns / whole.wall_ns:.0%})"
        return Line(label, f"{amount}: {about}" if about else amount)

    def is_large(phases: list[Phase]) -> bool:
        return sum(phase.wall_ns for phase in phases) >= _SLIGHT * whole.wall_ns

    before = [phase for phase in whole.phases if phase.kind in ("set-up", "warm-up")]
    after = [phase for phase in whole.phases if phase.kind == "tear-down"]
    amid = sorted((one for one in whole.phases if one not in (*before, *after)), key=lambda one: -one.wall_ns)
    main = [phase for phase in amid if phase.loop is not None and whole.loops[phase.loop].counted] or amid[:1]
    shown = main + [phase for phase in amid if phase not in main and is_large([phase])][: _MOST_LINES - 1]
    lines = []
    if is_large(before):
        warm_up_steps = sum(phase.step_count or 0 for phase in before)
        about = f"with {counted(warm_up_steps, 'step')} of warm-up" if warm_up_steps else ""
        lines.append(line("Set-up", before, about))
    lines += [line(label, [phase], about) for phase in shown for label, about in [describe_phase(phase, whole)]]
    if is_large(after):
        lines.append(line("End", after))
    if len(lines) < 2:
        return []
    rest = [phase for phase in amid if phase not in shown]
    rest += [phase for phases in (before, after) if not is_large(phases) for phase in phases]
    if sum(phase.wall_ns for phase in rest) >= whole.wall_ns / 200:
        lines.append(line("Rest", rest))
    return [Line("Run", f"{format_time(whole.wall_ns)} in all"), *lines]
