"""A run as a tree: parts that happen once, and loops whose steps hold further loops."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, between, joined
from traceoverlap.core.outline import Marks, Outline
from traceoverlap.core.schema import KERNEL_KINDS
from traceoverlap.core.trace import Mask, Times
from traceoverlap.core.units import counted, format_time
from traceoverlap.structure.budget import Counted, Part, divide
from traceoverlap.structure.nesting import Nest, is_profiler_step, nested_loops, the_step
from traceoverlap.structure.sequence import Sequence, issue_sequence, roles
from traceoverlap.structure.single_pass import end_of_set_up, is_the_program
from traceoverlap.structure.steps import marked_steps
from traceoverlap.structure.timing import warm_up_count

_NEARLY_ALL = 0.95  # of the window
_WORTH_A_LINE = 0.05  # of the main loop's time
_AS_IMPORTANT = 1 / 3  # of the main loop's time; a loop beside it with this much is steady too
_MOST_MARKED = 3


class Loop(NamedTuple):
    """The steps of one loop, on the trace's clock."""

    begin: Times
    end: Times
    warm_up_count: int
    name: str | None = None  # of the user's range that matches the steps
    parent: int | None = None  # the number of the loop in whose steps it turns
    helper: int | None = None  # the thread whose loop it is, if that only helps those that run the kernels


@dataclass(frozen=True, eq=False)
class Tree:
    start_ns: int
    end_ns: int
    parts: tuple[Part, ...]  # in the order in which they begin
    loops: tuple[Loop, ...] = ()  # an outer loop comes before those inside it
    main: int | None = None  # the number of the loop whose steps the report counts
    marked: tuple[Loop, ...] = ()  # the instances of the user's largest repeated ranges, whether loops or not
    doubt: str | None = None  # another reading that fits about as well

    @cached_property
    def steady(self) -> Intervals:
        return joined(part.spans for part in self.parts if part.steady)

    @property
    def steady_is_all(self) -> bool:
        return self.steady.length >= _NEARLY_ALL * (self.end_ns - self.start_ns)

    @property
    def work(self) -> Intervals:
        """The time between the set-up, with its warm-up, and the tear-down."""
        last_ns = max(part.spans.end[-1] for part in self.parts if part.steady or part.kind == "steps")
        return between(self.steady.start[0], last_ns)

    @property
    def set_up_ns(self) -> int:
        """The time before the steady part, warm-up included."""
        return int(self.steady.start[0]) - self.start_ns

    def step_count(self, loop: int | None, spans: Intervals) -> int | None:
        """The number of a loop's steps in some spans. None if another loop, which does not take turns with it, has a
        large part of that time."""
        if loop is None:
            return None
        begin, end = self.loops[loop][:2]
        extent = between(begin[0], end[-1])
        others = joined(part.spans for part in self.parts if part.loop not in (None, loop)).intersect(spans)
        if others.without(extent).length > _AS_IMPORTANT * extent.intersect(spans).length:
            return None
        return int(spans.holds(np.maximum(end - 1, begin)).sum()) or None


def _with_parents(nests: list[Nest], parent: Nest | None = None) -> Iterator[tuple[Nest, Nest | None]]:
    for nest in nests:
        yield nest, parent
        yield from _with_parents(nest.inner, nest)


def _beside(main: Nest, nests: list[Nest]) -> Iterator[Nest]:
    """The loops that turn neither inside the main one nor around it, each at the level of its own steps."""
    for nest in nests:
        if main not in nest.with_all_inside():
            yield the_step(nest)
        elif nest is not main:
            yield from _beside(main, nest.inner)


def _counted_loops(main: Nest, outermost: list[Nest], numbers: dict[Nest, int]) -> list[Counted]:
    """The main loop, and the others that deserve a line. A smaller one before it is set-up."""
    found = [Counted(numbers[main], main.steps, True)]
    main_ns = main.steps.recurring_ns
    for nest in _beside(main, outermost):
        steps = nest.steps
        for known in found:
            steps = steps.only(~known.steps.holds(steps.first) & ~known.steps.holds(steps.stop - 1))
        if not steps.count:
            continue
        is_important = steps.recurring_ns >= _AS_IMPORTANT * main_ns
        if steps.stop[-1] <= main.steps.first[0]:
            if is_important and steps.kernel_ns.sum() >= _AS_IMPORTANT * main.kernel_ns:
                found.append(Counted(numbers[nest], steps, True))
        elif steps.recurring_ns >= _WORTH_A_LINE * main_ns:
            found.append(Counted(numbers[nest], steps, is_important))
    return found


def _marked(sequence: Sequence, marks: Marks) -> Loop | None:
    """An instance of a range lasts from its start, or the end of the work before it, to the end of its own work."""
    steps = marked_steps(sequence, marks)
    if steps is None or steps.marks is None or steps.count < 3:
        return None
    end = np.maximum(sequence.done[steps.stop], np.minimum(steps.marks.end, sequence.done[-1]))
    begin = np.clip(steps.marks.start, np.maximum(sequence.done[steps.first], np.append(0, end[:-1])), end)
    return Loop(begin, end, warm_up_count(steps), marks.name)


def _marked_loops(outline: Outline, sequence: Sequence, helping: Mask) -> Iterator[Loop]:
    for marks in outline.marks[: 2 * _MOST_MARKED]:
        of_a_helper = helping & (outline.thread == marks.thread)
        if not of_a_helper.any():
            if loop := _marked(sequence, marks):
                yield loop
        elif loop := _marked(issue_sequence(outline, of_a_helper), marks):
            yield loop._replace(warm_up_count=0, helper=marks.thread)  # the other threads set its pace


def _doubt(main: Nest) -> str | None:
    if main.rival is None:
        return None
    steps = f"{counted(main.rival.count, 'step')} of {format_time(float(np.median(main.rival.wall)))}"
    return f"The run can also be read as {steps}, which changes the times per step. An NVTX range for each settles it."


def _work_after_set_up(window: Intervals, start_ns: int) -> list[Part]:
    set_up = between(window.start[0], start_ns)
    parts = [Part("set-up", set_up, False), Part("work", window.without(set_up), True)]
    return [part for part in parts if part.spans.length]


def find_tree(outline: Outline) -> Tree:
    window, (leading, helping) = between(outline.start_ns, outline.end_ns), roles(outline)
    if not np.isin(outline.kind[leading], KERNEL_KINDS).any():
        return Tree(outline.start_ns, outline.end_ns, (Part("work", window, True),))
    sequence = issue_sequence(outline, leading)
    outermost = nested_loops(sequence, outline.marks)
    family = dict(_with_parents(outermost))
    numbers = {nest: number for number, nest in enumerate(family)}
    loops = tuple(
        Loop(
            nest.steps.begin,
            sequence.done[nest.steps.stop],
            warm_up_count(nest.steps),
            nest.name,
            numbers[parent] if parent else None,
        )
        for nest, parent in family.items()
    )
    marked = tuple(_marked_loops(outline, sequence, helping))[:_MOST_MARKED]
    set_up_ops = end_of_set_up(sequence, outline.end_ns)
    if outermost:
        profiled = [nest for nest in family if is_profiler_step(nest.steps)]
        main = profiled[0] if profiled else the_step(outermost[0])
        counted_loops = _counted_loops(main, outermost, numbers)
        others = [one.steps for one in counted_loops[1:]]
        around = next(nest for nest in outermost if main in nest.with_all_inside())
        if main.name or is_the_program(around.steps, others, set_up_ops, outline.end[helping]):
            parts = divide(window, counted_loops)
            if any(part.steady and part.loop == numbers[main] for part in parts):
                return Tree(outline.start_ns, outline.end_ns, tuple(parts), loops, numbers[main], marked, _doubt(main))
    start_ns = max(int(sequence.issued[set_up_ops]), outline.start_ns) if set_up_ops else outline.start_ns
    return Tree(outline.start_ns, outline.end_ns, tuple(_work_after_set_up(window, start_ns)), loops, None, marked)
