"""The run with some fixes made, put together from the replays of its stretches."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Times, column
from traceoverlap.diagnose.idle_time import Remaining, remaining_idle
from traceoverlap.measure.glance import Placing
from traceoverlap.measure.outcome import replay_with
from traceoverlap.measure.overlap import Activity, Summary, activity
from traceoverlap.measure.run import Run, Stretch
from traceoverlap.replay.fixes.by_name import Fix


class Progress(NamedTuple):
    """Per operation, in the order of their recorded ends."""

    recorded_end: Times
    replayed_end: Times
    thread: Array


class Replayed(NamedTuple):
    """What is kept of one stretch's replay. The mappings are by device id."""

    stretch: Stretch
    length_ns: int
    limit: str
    busy: dict[int, Activity]
    idle: dict[int, Remaining]
    progress: Progress | None  # None if the work is cut anew


def _replayed(stretch: Stretch, fixes: tuple[Fix, ...]) -> Replayed:
    trace, outcome = stretch.study.trace, replay_with(stretch.study, fixes)
    placed, ids = outcome.placed(), column(trace.devices, "id").tolist()
    spans, progress = outcome.spans(placed), None
    if not any(fix.name == "chunk" for fix in outcome.applied):
        recorded = column(trace.ops, "end_ns")[placed.op]
        order = np.argsort(recorded, kind="stable")
        thread = pick(column(trace.calls, "thread"), column(trace.ops, "call")[placed.op])
        progress = Progress(recorded[order], placed.end[order], thread[order])
    return Replayed(
        stretch,
        outcome.replay.length,
        outcome.limit,
        {device: activity(spans, device) for device in ids},
        {device: remaining_idle(outcome, placed, spans.device == device) for device in ids},
        progress,
    )


def main_limit(limits: Iterable[tuple[str, float]]) -> str:
    """Of the stretches' limits, each with the time that it bounds, the one that bounds the most."""
    totals = Counter[str]()
    for limit, time_ns in limits:
        totals[limit] += round(time_ns)
    return totals.most_common(1)[0][0]


@dataclass(frozen=True)
class Possible:
    stretches: tuple[Replayed, ...]  # as in the run

    @property
    def limit(self) -> str:
        return main_limit((one.limit, one.stretch.weight * one.length_ns) for one in self.stretches)

    def summary(self, device: int) -> Summary | None:
        found = [(one.stretch.weight, one.busy[device]) for one in self.stretches if device in one.busy]
        times = [
            [round(weight * lane.length) for lane in (busy.kernels, busy.copies, busy.overlap)]
            for weight, busy in found
        ]
        return Summary(*map(sum, zip(*times, strict=True))) if times else None

    def placings(self, device: int) -> list[Placing]:
        """The stretches in the order in which their kinds begin, each as long as all that it stands for."""
        return [
            Placing(one.busy.get(device), start_ns, start_ns + one.length_ns, one.stretch.weight)
            for one in sorted(self.stretches, key=lambda one: one.stretch.stands_for.start[0])
            for start_ns in [one.stretch.study.trace.start_ns]
        ]

    def lengths(self, begin: Times, end: Times, thread: int | None = None) -> Times:
        """How long some recorded intervals become, for the work of all threads or of one. Outside the stretches, each
        shrinks as its kind does."""
        lengths = np.zeros(len(begin))
        for one in self.stretches:
            study = one.stretch.study
            if one.progress is None or one.stretch.weight != 1:
                lengths += one.stretch.stands_for.within(begin, end) * (one.length_ns / study.wall_ns)
                continue
            own = slice(None) if thread is None else one.progress.thread == thread
            recorded = one.progress.recorded_end[own]
            reached = np.maximum.accumulate(np.append(study.trace.start_ns, one.progress.replayed_end[own]))
            lengths += (
                reached[np.searchsorted(recorded, end, "right")] - reached[np.searchsorted(recorded, begin, "right")]
            )
        return lengths.astype(np.int64)


def possible_run(run: Run, fixes: Iterable[Fix]) -> Possible:
    fixes = tuple(fixes)
    return Possible(tuple(_replayed(stretch, fixes) for stretch in run.stretches))
