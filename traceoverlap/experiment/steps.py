"""The first runs of an experiment, which find out what a step is and how many there are."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.units import counted
from traceoverlap.experiment.loops import main_loop, named_loop, same_loop, shown
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.running import NO_PROBE, Probe, Run, open_runner
from traceoverlap.experiment.sides import Side

FEWEST_STEPS = 4  # one to warm up, two to time, and the last, whose end is not seen
_WARM_UP = 5  # one step in so many


@dataclass(frozen=True)
class Counted:
    clock: str = ""
    count: int = 0
    ticks: tuple[int, ...] = ()  # the first and the last of the timed steps' borders; none if the run is timed whole
    stopped_early: bool = False
    warnings: tuple[str, ...] = ()


def count_steps(before: Side, after: Side, options: Options) -> Counted:
    """Watch BEFORE twice and AFTER once. A step is the named loop, else the optimizer's, else the GPU's main loop."""
    named = named_loop(before.program, options.line) if options.line else None
    named_after = named_loop(after.program, options.after_line) if options.after_line else None
    before.clock = Probe(loop=named, optimizer=not named, steps=options.steps)
    first = before.watch("callers")
    warnings = _check_loaded(before, first, needs_probe=bool(named or options.steps or after.program.sources))
    if not named and first.ticks < FEWEST_STEPS:
        before.clock = Probe(loop=main_loop(before.program, first.records("caller")), steps=options.steps)
        if options.steps and before.clock.loop:  # that run went to its end, so its results are not like the others'
            before.watched.clear()
            first = before.watch()
    _check_ticks(before, first, options)
    loop = before.clock.loop
    after.clock = replace(before.clock, loop=loop and (named_after or same_loop(loop, before.program, after.program)))
    last = after.watch()
    warnings += _check_loaded(after, last, needs_probe=bool(named or options.steps or after.program.sources))
    _check_ticks(after, last, options)
    second = before.watch()
    stopped_early = bool(second.records("stopped"))
    clock, ticks = str(loop or "optimizer"), second.ticks
    if ticks >= FEWEST_STEPS and last.ticks == ticks:
        return Counted(clock, ticks - stopped_early, _timed_ticks(ticks), stopped_early, tuple(dict.fromkeys(warnings)))
    if stopped_early or last.records("stopped"):
        raise TraceOverlapError("Only one side makes as many steps as --steps asks for. Lower it, or leave it out.")
    if ticks >= FEWEST_STEPS or named:
        made = f"BEFORE makes {counted(ticks, 'step')} at {clock} and AFTER {last.ticks:,}"
        warnings.append(f"{made}, so the runs were timed whole. Steps need the same count, of {FEWEST_STEPS} or more.")
    before.clock = after.clock = Probe()
    return Counted(warnings=tuple(dict.fromkeys(warnings)))


def _timed_ticks(ticks: int) -> tuple[int, int]:
    return 1 + max(1, ticks // _WARM_UP), ticks


def time_step(program: Program, line: str, options: Options, progress: Callable[[str], None]) -> int | None:
    """The nanoseconds of a steady step at ``FILE:LINE``, from a run that counts the steps and one that times them."""
    with open_runner(options) as runner:
        side = Side("BEFORE", program, runner, progress, Probe(loop=named_loop(program, line)))
        ticks = side.run("counting the steps", []).ticks
        step_ns = side.time(_timed_ticks(ticks), with_probe=True).step_ns if ticks >= FEWEST_STEPS else None
    return round(step_ns) if step_ns else None


def _check_loaded(side: Side, run: Run, *, needs_probe: bool) -> list[str]:
    """Refuse to go on without what the user asked for. Return warnings about the rest."""
    if not run.logs and needs_probe:
        raise TraceOverlapError(
            f"The probe did not load in {side.name}, and a patch, --line and --steps need it. {NO_PROBE}. "
            "Any other program can be tried as two commands without those options."
        )
    if not run.logs:
        warning = f"The probe did not load, so no steps, read-backs or races were seen. {NO_PROBE}."
        return [warning] if side.program.looks_like_python else []
    loaded = {record["file"] for record in run.records("loaded")}
    unused = ", ".join(printable(shown(file)) for file in side.program.sources if str(file) not in loaded)
    if unused and loaded.isdisjoint(map(str, side.program.sources)):
        raise TraceOverlapError(f"{side.name} never loads {unused}, so the patch changes nothing. Check the command.")
    return [f"The program never loads {unused}, so that part of the patch was not tried."] if unused else []


def _check_ticks(side: Side, run: Run, options: Options) -> None:
    option = "--line" if side.name == "BEFORE" else "--after-line"
    if options.line and not run.ticks:
        place = f" at {printable(str(side.clock.loop))}" if side.clock.loop else ""
        raise TraceOverlapError(f"{side.name} makes no step{place}. Name a line in its main loop with {option}.")
    if options.steps and not options.line and run.ticks < FEWEST_STEPS:
        raise TraceOverlapError(f"{side.name} has no optimizer or GPU loop whose steps could be counted. Add --line.")
