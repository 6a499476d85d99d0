"""A run, or its steady part, as the stretches that stand for it. Every question about a trace starts from this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import recognise
from traceoverlap.core.intervals import Intervals, joined
from traceoverlap.core.trace import Times, Trace
from traceoverlap.measure.study import Study, study_trace
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.profiler_cost import LEFT_IN, Removal
from traceoverlap.replay.weighted import Weighted
from traceoverlap.result.types import Window
from traceoverlap.structure.divided import Cut, Divided, cut_out
from traceoverlap.structure.tree import Tree

_LARGE = 0.05  # of the run; a stretch that stands for less counts in every sum, but has no say in the confidence


class MoreRows(NamedTuple):
    """The way to the rows outside the stretches."""

    everything: Callable[[], Trace | None]  # None if they are too many to hold
    cut: Cut


def in_memory(trace: Trace) -> MoreRows:
    return MoreRows(lambda: trace, partial(cut_out, trace))


class Stretch(NamedTuple):
    study: Study
    stands_for: Intervals
    steady: bool

    @property
    def weight(self) -> float:
        """How many times the stretch counts. It is 1 unless the run is long."""
        return self.stands_for.length / self.study.wall_ns


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    stretches: tuple[Stretch, ...]  # the steady one that stands for the most comes first
    window: Window
    loop: int | None  # the number of the loop in the tree whose steps are counted
    step_count: int | None
    divided: Divided
    overrides: Overrides
    more_rows: MoreRows
    removal: Removal = LEFT_IN  # how much of the profiler's cost is taken out of the replays

    @property
    def tree(self) -> Tree:
        return self.divided.tree

    @property
    def main(self) -> Study:
        return self.stretches[0].study

    @property
    def large(self) -> list[Study]:
        """The main stretch, and the others that stand for much."""
        least_ns = _LARGE * self.wall_ns
        return [self.main, *(one.study for one in self.stretches[1:] if one.stands_for.length >= least_ns)]

    @property
    def framework(self) -> str:
        return self.main.framework

    @cached_property
    def spans(self) -> Intervals:
        """The time that counts. A steady part leaves out a long pause that comes only once or twice."""
        return joined(one.stands_for for one in self.stretches)

    @property
    def wall_ns(self) -> int:
        return self.spans.length

    @property
    def examined_share(self) -> float:
        return sum(one.study.wall_ns for one in self.stretches) / self.wall_ns

    @property
    def warnings(self) -> tuple[str, ...]:
        of_stretches = (warning for one in self.stretches for warning in one.study.trace.warnings)
        return tuple(dict.fromkeys([*self.divided.warnings, *of_stretches]))

    @cached_property
    def replays(self) -> Weighted:
        return Weighted(tuple((one.study.replayer, one.weight) for one in self.stretches))

    @cached_property
    def readings(self) -> dict[str, Weighted]:
        """The other ways to read the trace: what each leaves open, and the run as it would then be."""
        doubts = dict.fromkeys(doubt for one in self.stretches for doubt in one.study.readings)
        return {
            doubt: Weighted(
                tuple((one.study.readings.get(doubt, one.study.replayer), one.weight) for one in self.stretches)
            )
            for doubt in doubts
        }

    @property
    def replay_ns(self) -> int:
        """With the profiler's cost, as it was recorded. `length` and `replays` are without it."""
        return sum(round(one.weight * one.study.replay_ns) for one in self.stretches)

    @property
    def own_wall_ns(self) -> int:
        """The recorded time, less what the profiler added."""
        return self.wall_ns - self.replay_ns + self.length(())

    def without_profiler(self, removal: Removal) -> "Run":
        if removal == self.removal:
            return self
        stretches = (one._replace(study=one.study.without_profiler(removal)) for one in self.stretches)
        return replace(self, stretches=tuple(stretches), removal=removal)

    def as_profiled(self) -> "Run":
        """The same run with the profiler's cost left in, to set its predictions beside another recording."""
        return self.without_profiler(LEFT_IN)

    def length(self, fixes: Iterable[Fix]) -> int:
        return self.replays.length(fixes)

    def applied(self, fixes: Iterable[Fix]) -> set[Fix]:
        """Those of some fixes that change something, anywhere in the run."""
        fixes = tuple(fixes)
        return {fix for one in self.stretches for fix in one.study.replayer.apply(fixes)[1]}

    def total(self, measure: Callable[[Study], float]) -> int:
        """A time or a count that can be taken in any stretch, for the whole run."""
        return self.most(measure)[1]

    def most(self, measure: Callable[[Study], float]) -> tuple[Study, int]:
        """The stretch that stands for the most of a time or a count, and the total over the run."""
        amounts = [round(one.weight * measure(one.study)) for one in self.stretches]
        return self.stretches[amounts.index(max(amounts))].study, sum(amounts)

    def per_step(self, time_ns: float) -> int:
        """A time that counts over the run, for one step. Without steps it stays as it is."""
        return round(time_ns / (self.step_count or 1))

    @property
    def step_edges(self) -> Times:
        """The run cut into its steps, each with what comes before it. Without steps, its two ends."""
        ends = self.tree.loops[self.loop].end if self.step_count and self.loop is not None else np.zeros(0, np.int64)
        return np.concatenate([[self.window.start_ns], ends[self.spans.holds(ends - 1)][:-1], [self.window.end_ns]])

    def part(self, stretches: Iterable[Stretch], loop: int | None) -> "Run":
        """Some of the stretches as a run of their own."""
        stretches = tuple(stretches)
        spans = joined(one.stands_for for one in stretches)
        window = replace(self.window, start_ns=int(spans.start[0]), end_ns=int(spans.end[-1]), steady=True)
        return replace(
            self, stretches=stretches, window=window, loop=loop, step_count=self.tree.step_count(loop, spans)
        )

    @cached_property
    def steady(self) -> "Run | None":
        """None if the user chose the window, or if nearly all of it is steady."""
        return None if self.window.steady or self.divided.selection.is_chosen else _steady_part(self)

    @cached_property
    def whole(self) -> Study | None:
        """One model of every row from the run's start to its end, for pictures, tables and single operations."""
        if len(self.stretches) == 1 and self.examined_share == 1:
            return self.main
        if (trace := self.more_rows.everything()) is None:
            return None
        start_ns, end_ns, steady = self.window.start_ns, self.window.end_ns, self.window.steady
        rows = cut_out(trace, replace(trace.selection, start_ns=start_ns, end_ns=end_ns, steady=steady))
        return study_trace(rows, self.framework, self.overrides, self.main.work).without_profiler(self.removal)

    def in_one_stretch(self) -> "Run":
        """The same run with every row replayed together, if it has no gaps and its rows can be held."""
        if len(self.spans.start) > 1 or self.whole is None:
            return self
        return replace(self, stretches=(Stretch(self.whole, self.spans, self.window.steady),))


def _steady_part(run: Run) -> Run | None:
    steady = [one for one in run.stretches if one.steady]
    if run.tree.steady_is_all or len(steady) in (0, len(run.stretches)):
        return None
    return run.part(steady, run.tree.main)


def _framework(divided: Divided) -> str:
    if divided.trace:
        return recognise(divided.trace)
    return recognise(max(divided.samples, key=lambda one: one[1].ops.num_rows)[1])


def study_run(
    divided: Divided,
    more_rows: MoreRows,
    framework: str | None = None,
    overrides: Overrides | None = None,
    steady: bool = False,
) -> Run:
    """Model each stretch. With `steady`, the run is only the steady part of the window."""
    tree, chosen = divided.tree, divided.selection
    framework, overrides = framework or _framework(divided), overrides or Overrides()
    has_structure = steady or not chosen.is_chosen
    work = tree.work if has_structure else None
    samples = sorted(divided.samples, key=lambda one: (not one[0].steady, -one[0].stands_for.length))
    stretches = (
        Stretch(study_trace(trace, framework, overrides, work, one.weight), one.stands_for, one.steady)
        for one, trace in samples
    )
    by_time = chosen.start_ns is not None or chosen.end_ns is not None
    window = Window(tree.start_ns, tree.end_ns, chosen.nvtx, chosen.device, steady, by_time)
    run = Run(tuple(stretches), window, tree.main, None, divided, overrides, more_rows)
    if not has_structure:
        return run
    if part := _steady_part(run):
        return part if steady else run
    return replace(run, step_count=tree.step_count(tree.main, run.spans))
