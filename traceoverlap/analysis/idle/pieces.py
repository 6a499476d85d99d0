"""Cutting a GPU's idle time into pieces, by what the host was doing on its way to the next operation."""

from typing import Final, NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, inlined, light_loop
from traceoverlap.core.trace import Array
from traceoverlap.graph.neighbours import previous
from traceoverlap.graph.program import FINISH, Program, Timing

# Pieces.stage: how far the piece's step had got.
BEFORE_CALL: Final = 0
IN_CALL: Final = 1
AFTER_CALL: Final = 2
STAGES: Final = 3


class Pieces(NamedTuple):
    """In the order of time, which counts from the window's start. Together they are exactly the idle time."""

    start: Array
    end: Array
    step: Array  # -1 where no call is known to end the idle time
    stage: Array

    @property
    def length(self) -> Array:
        return np.asarray(self.end - self.start)

    def split(self, instants: Array) -> "Pieces":
        """The same, cut at each of some sorted instants."""
        first = np.searchsorted(instants, self.start, "right")
        cuts = np.searchsorted(instants, self.end, "left") - first
        if not cuts.any():
            return self
        piece = np.repeat(np.arange(len(cuts)), cuts + 1)
        number = np.arange(len(piece)) - (np.cumsum(cuts + 1) - cuts - 1)[piece]
        at = np.append(instants, 0)[first[piece] + number]
        end = np.where(number < cuts[piece], at, self.end[piece])
        return Pieces(np.where(number > 0, np.roll(at, 1), self.start[piece]), end, self.step[piece], self.stage[piece])


@inlined
def _add(found: Pieces, rows: int, start: int, end: int, step: int, stage: int) -> int:
    if start >= end:
        return rows
    found.start[rows], found.end[rows], found.step[rows], found.stage[rows] = start, end, step, stage
    return rows + 1


@light_loop
def _walk_back(count: int, gaps: Pieces, timing: Timing, before: Array, follows: Array, found: Pieces) -> int:
    rows = 0
    for gap in range(count - 1, -1, -1):
        opened, step = gaps.start[gap], gaps.step[gap]
        time = max(min(timing.leave[step], gaps.end[gap]), opened) if step >= 0 else opened
        rows = _add(found, rows, time, gaps.end[gap], step, AFTER_CALL)
        while time > opened:
            entered = max(min(timing.enter[step], time), opened)
            rows = _add(found, rows, entered, time, step, IN_CALL)
            earlier = before[step]
            if follows[step] >= 0 and (earlier < 0 or timing.leave[follows[step]] > timing.leave[earlier]):
                earlier = follows[step]
            time = max(min(timing.leave[earlier], entered), opened) if earlier >= 0 else opened
            rows = _add(found, rows, time, entered, step, BEFORE_CALL)
            step = earlier
    return rows


def idle_pieces(program: Program, timing: Timing, start: Array, end: Array, step: Array, length_ns: int) -> Pieces:
    """`start`, `end` and `step` are those of one GPU's operations."""
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable")
        start, end, step = start[order], end[order], step[order]
    finish = np.flatnonzero(program.has(FINISH))
    opened, closed = np.maximum.accumulate(np.append(0, end)), np.append(start, length_ns)
    idle = closed > opened
    step = np.append(step, finish[-1] if len(finish) else -1)[idle]
    gaps = Pieces(frozen(opened[idle]), frozen(closed[idle]), frozen(step, np.int32), frozen([], np.int8))
    most = 3 * len(step) + 2 * program.size
    found = Pieces(*(np.empty(most, kind) for kind in (np.int64, np.int64, np.int32, np.int8)))
    rows = _walk_back(len(step), gaps, timing, frozen(previous(program.thread)), program.follows, found)
    return Pieces(*(values[:rows][::-1].copy() for values in found))
