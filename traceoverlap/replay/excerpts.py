"""Standing in for a very long run with a stretch of each phase, where many sets of fixes have to be compared."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from traceoverlap.core.neighbours import previous
from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import DataFlow, is_kernel
from traceoverlap.graph.program import ALLOC, DOWN, FREE, LOADING, PAGEABLE, REFERENCES, SYNC, Program, Timing
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.replayer import Replayer
from traceoverlap.replay.scenario import Scenario

WHOLE_ACTIONS = 100_000  # a run of up to this many actions is always replayed whole
_STRETCH_ACTIONS = 6_000
_MARGIN_ACTIONS = 16
_SPANS = 64  # by time
_MOST_PHASES = 8
_ALIKE = 0.01  # of the run's time, weighted by how much it differs from its phase's stretch


@dataclass(frozen=True)
class Excerpts:
    """Each stretch speaks for a span of the run's time, which shrinks by the same factor as the stretch."""

    parts: tuple[tuple[Replayer, int], ...]
    places: tuple[tuple[int, int], ...] = ()  # the first action of each stretch and the one after its last

    @property
    def whole(self) -> bool:
        return not self.places

    def length(self, fixes: Iterable[Fix] = ()) -> int:
        fixes = tuple(fixes)
        if self.whole:
            return self.parts[0][0].length(fixes)
        return round(sum(span * part.length(fixes) / max(part.length(), 1) for part, span in self.parts))

    def extreme(self, slow: bool) -> Excerpts:
        return Excerpts(tuple((part.extreme(slow), span) for part, span in self.parts), self.places)

    def of(self, scenario: Scenario, recorded: Timing) -> Excerpts:
        """The same stretches of another scenario with the same actions."""
        if self.whole:
            return Excerpts(((Replayer(scenario), 0),))
        stretches = (Replayer(_stretch(scenario, recorded, *place)) for place in self.places)
        return Excerpts(tuple(zip(stretches, (span for _, span in self.parts), strict=True)), self.places)


def _stretch(scenario: Scenario, timing: Timing, first: int, stop: int) -> Scenario:
    program, enter = scenario.program, timing.enter[first:stop]
    begins = int(enter.min()) if first else 0
    cut = program.replace(**{name: values[first:stop].copy() for name, values in program._asdict().items()})
    cut = cut.replace(**{name: np.maximum(getattr(cut, name) - first, -1) for name in REFERENCES})
    opens = (previous(cut.thread) < 0) & (cut.follows < 0) & (first > 0)
    cut = cut.edit(opens, gap=(enter - begins)[opens], copy_gap=0)
    cut = cut.edit(cut.due > 0, due=np.maximum(cut.due[cut.due > 0] - begins, 1))
    hardware = scenario.hardware.with_devices(awake_ns=0) if first else scenario.hardware
    return replace(scenario, program=cut, hardware=hardware, known_flow=DataFlow(cut, scenario.flow.parameter_bytes))


def _span_starts(progress: Array) -> Array:
    """A span has few actions and little of the time. An action that takes very long gets a span of its own."""
    size, total = len(progress), int(progress[-1])
    by_time = np.searchsorted(progress, np.arange(1, _SPANS) * (total / _SPANS))
    heavy = np.flatnonzero(np.diff(progress, prepend=0) > 4 * total / _SPANS)
    edges = np.concatenate(
        [np.arange(0, size, _STRETCH_ACTIONS), by_time, heavy - _MARGIN_ACTIONS, heavy + _MARGIN_ACTIONS]
    )
    return np.unique(np.clip(edges, 0, size - 1))


def _profiles(program: Program, recorded: Timing, starts: Array, took: Array) -> Array:
    """Per span, the shares of its time that go into each of the things that tell one phase from another."""
    in_call = recorded.leave - recorded.enter
    parts = (
        (program.work, is_kernel(program)),
        (program.work, program.lane <= DOWN),
        (in_call, program.has(PAGEABLE)),
        (in_call, program.has(SYNC)),
        (in_call, program.has(ALLOC | FREE)),
        (in_call, program.has(LOADING)),
        (program.gap, True),
    )
    sums = np.stack([np.add.reduceat(time * counted, starts) for time, counted in parts], axis=1)
    return np.asarray(np.minimum(sums / np.maximum(took, 1)[:, None], 1.5))


def find_phases(profiles: Array, took: Array) -> tuple[list[int], Array]:
    """The spans that stand for the others, and for each span the number of the one that it is most like. Each new one
    is the span that takes the most difference out of the run."""
    candidates = np.unique(np.searchsorted(np.cumsum(took), np.linspace(0, took.sum(), 4 * _SPANS, endpoint=False)))
    distance = np.abs(profiles[candidates, None] - profiles[None]).sum(axis=2)
    chosen: list[int] = []
    nearest = np.full(len(took), distance.max() + 1)
    while len(chosen) < _MOST_PHASES:
        gains = np.maximum(nearest - distance, 0) @ took
        if chosen and gains.max() < _ALIKE * took.sum():
            break
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distance[chosen[-1]])
    chosen.sort()
    return candidates[chosen].tolist(), distance[chosen].argmin(axis=0)


def widened(span: int, phase: Array, before: Array, enough: int) -> tuple[int, int]:
    """A span and its neighbours in the same phase, until they hold enough: the first, and the one after the last.

    `before` has, for each span and for the end, how much the earlier spans hold.
    """
    first, stop = span, span + 1
    while stop < len(phase) and phase[stop] == phase[span] and before[stop] - before[first] < enough:
        stop += 1
    while first > 0 and phase[first - 1] == phase[span] and before[stop] - before[first] < enough:
        first -= 1
    return first, stop


def choose_excerpts(replayer: Replayer, recorded: Timing) -> Excerpts:
    scenario, size = replayer.base, replayer.base.program.size
    if size <= WHOLE_ACTIONS:
        return Excerpts(((replayer, 0),))
    progress = np.maximum.accumulate(np.maximum(recorded.end, recorded.leave))
    starts = _span_starts(progress)
    edges = np.append(starts, size)
    took = np.diff(progress[edges[1:] - 1], prepend=0)
    spans, phase = find_phases(_profiles(scenario.program, recorded, starts, took), took)
    widths = (widened(span, phase, edges, _STRETCH_ACTIONS) for span in spans)
    places = tuple((int(edges[first]), int(edges[stop])) for first, stop in widths)
    totals = np.bincount(phase, took, len(spans)).astype(np.int64).tolist()
    stretches = (Replayer(_stretch(scenario, recorded, *place)) for place in places)
    return Excerpts(tuple(zip(stretches, totals, strict=True)), places)
