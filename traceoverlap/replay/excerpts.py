"""Standing in for a very long run with a few stretches of it, where many sets of fixes have to be compared."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from traceoverlap.graph.neighbours import previous
from traceoverlap.graph.program import REFERENCES, Timing
from traceoverlap.replay.catalogue import Fix
from traceoverlap.replay.replayer import Replayer
from traceoverlap.replay.scenario import Scenario
from traceoverlap.trace import Array

WHOLE_STEPS = 100_000  # a run of up to this many steps is always replayed whole
_STRETCH_STEPS = 6_000
_MARGIN_STEPS = 16
_PARTS = 4
_SLIGHT = 1 / 16  # of the run's time


@dataclass(frozen=True)
class Excerpts:
    """Each stretch speaks for a span of the run's time, which shrinks by the same factor as the stretch."""

    parts: tuple[tuple[Replayer, int], ...]
    whole: bool

    def length(self, fixes: Iterable[Fix] = ()) -> int:
        fixes = tuple(fixes)
        if self.whole:
            return self.parts[0][0].length(fixes)
        return round(sum(span * part.length(fixes) / max(part.length(), 1) for part, span in self.parts))

    def leaning(self, slow: bool) -> Excerpts:
        return Excerpts(tuple((part.leaning(slow), span) for part, span in self.parts), self.whole)


def _stretch(scenario: Scenario, timing: Timing, first: int, stop: int) -> Scenario:
    program = scenario.program
    cut = program.replace(**{name: values[first:stop].copy() for name, values in program._asdict().items()})
    cut = cut.replace(**{name: np.maximum(getattr(cut, name) - first, -1) for name in REFERENCES})
    opens = (previous(cut.thread) < 0) & (cut.follows < 0) & (first > 0)
    cut = cut.edit(opens, gap=(timing.enter[first:stop] - timing.enter[first:stop].min())[opens])
    hardware = scenario.hardware.with_devices(awake_ns=0) if first else scenario.hardware
    return replace(scenario, program=cut, hardware=hardware)


def _span_edges(progress: Array) -> list[int]:
    """Spans hold equal shares of the time or of the steps, and a step that takes very long gets a span of its own."""
    size, total, shares = len(progress), int(progress[-1]), np.arange(1, _PARTS) / _PARTS
    edges = [0]
    for edge in np.sort(np.append(np.searchsorted(progress, shares * total), shares * size).astype(int)):
        if progress[edge] - progress[edges[-1]] > total * _SLIGHT:
            edges.append(int(edge))
    heavy = np.flatnonzero(np.diff(progress, prepend=0) > total * _SLIGHT)
    around = np.clip(np.append(heavy - _MARGIN_STEPS, heavy + _MARGIN_STEPS), 0, size - 1)
    return sorted({*edges, *around.tolist()})


def choose_excerpts(replayer: Replayer, recorded: Timing) -> Excerpts:
    scenario, size = replayer.base, replayer.base.program.size
    if size <= WHOLE_STEPS:
        return Excerpts(((replayer, 0),), True)
    progress = np.maximum.accumulate(np.maximum(recorded.end, recorded.leave))
    edges = _span_edges(progress)
    parts = []
    for first, stop in zip(edges, [*edges[1:], size], strict=True):
        begin, end = int(progress[first - 1]) if first else 0, int(progress[stop - 1])
        middle = int(np.searchsorted(progress, (begin + end) // 2))
        first = max(first, min(middle - _STRETCH_STEPS // 2, stop - _STRETCH_STEPS))
        stretch = _stretch(scenario, recorded, first, min(stop, first + _STRETCH_STEPS))
        parts.append((Replayer(stretch), end - begin))
    return Excerpts(tuple(parts), False)
