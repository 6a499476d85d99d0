"""Choosing and reading the stretches that stand for a long run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.trace import Selection, Trace
from traceoverlap.readers.nsys.long_export import LongExport
from traceoverlap.replay.excerpts import find_phases, widened
from traceoverlap.whole_run.long_runs.survey import Survey, survey_run

STRETCH_ROWS = 200_000


class Stretch(NamedTuple):
    trace: Trace
    phase: Intervals  # the parts of the window that it stands for


@dataclass(frozen=True, eq=False)
class LongTrace:
    """The stretch that stands for the most work comes first."""

    selection: Selection
    rows: int
    unusable_ops: int
    survey: Survey
    stretches: tuple[Stretch, ...]

    @property
    def start_ns(self) -> int:
        return int(self.survey.edges[0])

    @property
    def end_ns(self) -> int:
        return int(self.survey.edges[-1])


def _with_an_operation(survey: Survey, first: int, stop: int) -> tuple[int, int]:
    """The times of some bins. If no operation begins in them, they reach to the nearest one, so that there is a call
    to name the pause by."""
    edges, busy = survey.edges, np.flatnonzero(survey.op_count)
    if survey.op_count[first:stop].any():
        return int(edges[first]), int(edges[stop])
    if len(later := busy[busy >= stop]):
        return int(edges[first]), min(int(survey.first_end[later[0]]) + 1, int(edges[-1]))
    return int(edges[busy[-1]]), int(edges[stop])


def read_stretches(export: LongExport, selection: Selection, read: Callable[[Selection], Trace]) -> LongTrace:
    """`read` reads a part of the same export."""
    survey = survey_run(export)
    took = np.diff(survey.edges)
    shares = np.stack(list(survey.busy.values()), axis=1) / (took[:, None] * len(survey.devices))
    chosen, phase = find_phases(shares, took)
    ops_before = np.append(0, np.cumsum(survey.op_count))
    enough_ops = STRETCH_ROWS * ops_before[-1] // export.rows
    # As among a run's loops: time alone would favour a long set-up.
    weights = np.bincount(phase, took) * np.bincount(phase, survey.busy["kernels"] + 1)
    stretches = []
    for number in np.argsort(-weights, kind="stable"):
        if (mine := phase == number).any():
            start_ns, end_ns = _with_an_operation(survey, *widened(chosen[number], phase, ops_before, enough_ops))
            trace = read(Selection(None, start_ns, end_ns, selection.device))
            stretches.append(Stretch(trace, union(survey.edges[:-1][mine], survey.edges[1:][mine])))
    return LongTrace(selection, export.rows, export.unusable_ops, survey, tuple(stretches))
