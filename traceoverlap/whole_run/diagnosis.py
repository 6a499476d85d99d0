"""The diagnosis of a run: its result, that of its steady part, and the way back to its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from traceoverlap.core.intervals import Intervals, between
from traceoverlap.core.trace import column
from traceoverlap.core.units import format_instant
from traceoverlap.diagnose.idle_time import Books, books_of
from traceoverlap.measure.glance import Glance
from traceoverlap.measure.run import Run, Stretch
from traceoverlap.measure.study import Study
from traceoverlap.measure.work import count_work
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Instance, Result
from traceoverlap.whole_run.budget import list_loops, list_phases
from traceoverlap.whole_run.combining import combine
from traceoverlap.whole_run.verdict import verdict_on


def _books(study: Study) -> dict[int, Books]:
    return {device: books_of(study, device) for device in column(study.trace.devices, "id").tolist()}


class Surroundings(NamedTuple):
    """The stretch in which an instance was found."""

    study: Study
    fixes: Mapping[str, Fix]  # by cause
    idle: Mapping[int, Books]  # by device id


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The result, and what it takes to ask further questions."""

    result: Result
    run: Run
    fixes: Mapping[str, Fix]  # by cause
    glance: Glance
    steady: "Diagnosis | None" = None
    phase_spans: tuple[Intervals, ...] = ()  # the stretches of each of the result's phases
    is_an_excerpt: bool = False  # it is of one stretch, in place of a run whose rows are too many to hold

    @property
    def leading(self) -> "Diagnosis":
        """What a report for people begins with."""
        return self.steady or self

    @cached_property
    def in_detail(self) -> "Diagnosis":
        """The diagnosis for pictures and single operations: this one or, if its rows are too many to hold, that of its
        main stretch."""
        if self.run.whole:
            return self
        study = self.run.main
        span = between(study.trace.start_ns, study.trace.end_ns)
        excerpt = diagnose(self.run.part([Stretch(study, span, True)], self.run.loop))
        rest = (
            f"The run has too many rows to draw, so these figures are for one stretch of it, from "
            f"{format_instant(study.trace.start_ns)} to {format_instant(study.trace.end_ns)}. "
            f"For all of the run: {self.leading.result.verdict}"
        )
        return replace(excerpt, result=replace(excerpt.result, rest=rest), is_an_excerpt=True)

    @property
    def study(self) -> Study:
        """One model of every row in the window of `in_detail`."""
        return self.run.whole or self.run.main

    @property
    def idle(self) -> Mapping[int, Books]:
        """The idle time in that model, by device id."""
        return _books(self.study)

    def around(self, instance: Instance) -> Surroundings:
        def shared_ns(study: Study) -> int:
            return min(study.trace.end_ns, instance.end_ns) - max(study.trace.start_ns, instance.start_ns)

        study = max((one.study for one in self.run.stretches), key=shared_ns)
        return Surroundings(study, self.fixes, _books(study))


def _other_loops(run: Run) -> dict[int, Result]:
    """By its number, the result of each loop beside the main one that has stretches of its own."""
    results = {}
    for part in run.tree.parts:
        if part.kind == "steps" and part.loop is not None and part.loop != run.tree.main:
            own = [
                one for one in run.stretches if 2 * one.stands_for.intersect(part.spans).length > one.stands_for.length
            ]
            if own:
                results[part.loop] = diagnose(run.part(own, part.loop)).result
    return results


def diagnose(run: Run, progress: Callable[[str], None] = lambda stage: None) -> Diagnosis:
    progress("Trying fixes")
    steady = diagnose(run.steady) if run.steady else None
    figures, fixes, glance, idle = combine(run)
    has_a_budget = not (run.window.steady or run.divided.selection.is_chosen)
    phases = list_phases(run, idle, _other_loops(run)) if has_a_budget else []
    result = Result(
        **vars(figures),
        verdict=verdict_on(figures),
        loops=list_loops(run),
        work=count_work(run),
        phases=tuple(phase for phase, _ in phases),
        steady=steady.result if steady else None,
    )
    return Diagnosis(result, run, fixes, glance, steady, tuple(spans for _, spans in phases))
