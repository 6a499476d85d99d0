"""A run's budget and its loops, as rows of bars for the overview strip."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Array, Mask
from traceoverlap.core.units import counted, format_time
from traceoverlap.report.viewer.looks import phase_look, turn_look
from traceoverlap.report.wording.budget import describe_phase, where
from traceoverlap.result.types import Loop, Phase, Result
from traceoverlap.whole_run.diagnosis import Diagnosis

AROUND_THE_WORK = ("set-up", "warm-up", "tear-down")
_MOST_BARS = 5_000  # of one phase or loop; of more, neighbours are drawn as one
_MOST_LOOPS = 4
_LONGEST_NAME = 40


class Bars(NamedTuple):
    """The stretches of one phase, or the turns of one loop."""

    start: Array
    end: Array
    look: str
    caption: str  # on each bar
    about: str  # all of them together


def _few(start: Array, end: Array, result: Result) -> tuple[Array, Array]:
    if len(start) <= _MOST_BARS:
        return start, end
    return union(start, end, bridge_ns=result.wall_ns // _MOST_BARS)


def _phase_bars(phase: Phase, spans: Intervals, result: Result) -> Bars:
    label, about = (phase.kind.capitalize(), "") if phase.kind in AROUND_THE_WORK else describe_phase(phase, result)
    amount = f"{format_time(phase.wall_ns)} in all, {phase.wall_ns / result.wall_ns:.0%} of the run"
    caption = label if phase.loop is not None else label + where(phase)
    look = phase_look("other loop" if label == "Loop" else phase.kind)
    return Bars(*_few(*spans, result), look, printable(caption), printable(f"{amount}: {about}" if about else amount))


def phase_bars(whole: Diagnosis) -> list[Bars]:
    """In the order of `Result.phases`. A run that is all of one kind has none."""
    result = whole.result
    if len(result.phases) < 2:
        return []
    return [_phase_bars(phase, spans, result) for phase, spans in zip(result.phases, whole.phase_spans, strict=True)]


def _largest_loops(result: Result) -> list[int]:
    """The loop whose steps are counted, those that the budget names, and then the others by their time."""
    in_budget = {phase.loop for phase in result.phases}

    def rank(number: int) -> tuple[bool, bool, int]:
        loop = result.loops[number]
        return loop.counted, number in in_budget, loop.step_count * loop.step_ns

    return sorted(sorted(range(len(result.loops)), key=rank, reverse=True)[:_MOST_LOOPS])


def _about(loop: Loop, result: Result, lengths: Array) -> str:
    turns = counted(len(lengths), "step" if loop.counted else "turn")
    about = [f"{turns}, of {format_time(lengths.mean())} on average"]
    if loop.parent is not None:
        about.append(f"inside the loop of {format_time(result.loops[loop.parent].step_ns)}")
    if loop.line:
        about.append(f"each passes {printable(loop.line.name)}")
    return "; ".join(about)


def _turns_that_count(whole: Diagnosis, number: int) -> Mask:
    """Those after the warm-up. The steady part also leaves out a step that a rare pause leads up to."""
    tree = whole.run.tree
    times = tree.loops[number]
    is_steady = tree.steady.holds(np.maximum(times.end - 1, times.begin))
    if number == tree.main and whole.result.phases and is_steady.any():
        return is_steady
    return np.arange(len(times.end)) >= times.warm_up_count


def _turns(whole: Diagnosis, number: int, counts: Mask) -> list[Bars]:
    result, (begin, end, *_) = whole.result, whole.run.tree.loops[number]
    loop = result.loops[number]
    noun, look = ("step", "steps") if loop.counted else ("turn", "other loop")
    of_loop = f"of the loop '{printable(loop.name, _LONGEST_NAME)}'" if loop.name else "of a loop"
    caption = f"A {noun} {of_loop}" if counts.sum() <= _MOST_BARS else f"{noun.capitalize()}s {of_loop}"
    about = _about(loop, result, (end - begin)[counts])
    found = [Bars(*_few(begin[counts], end[counts], result), turn_look(look), caption, about)]
    if not counts.all():
        left_out = _few(begin[~counts], end[~counts], result)
        found.append(Bars(*left_out, turn_look("warm-up"), f"Warm-up {of_loop}", "It is not counted."))
    return found


def loop_bars(whole: Diagnosis) -> Iterator[tuple[str, list[Bars]]]:
    """The name of a row and its bars, for each of the largest loops. An outer loop comes before those inside it."""
    shown = _largest_loops(whole.result)
    for number in shown:
        loop, counts = whole.result.loops[number], _turns_that_count(whole, number)
        count = int(counts.sum())
        name = counted(count, "step") if loop.counted else f"{count:,} x {format_time(loop.step_ns)}"
        if loop.parent in shown:
            name = f"\N{DOWNWARDS ARROW WITH TIP RIGHTWARDS} {name}"
        yield name, _turns(whole, number, counts)
