"""Cutting a GPU's idle time into pieces, by what the host was doing on its way to the next operation."""

from typing import Final, NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, inlined, light_loop
from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Array, Rows, Times
from traceoverlap.graph.program import FINISH, Program, Timing

# Pieces.stage: how far the piece's action had got.
BEFORE_CALL: Final = 0
IN_CALL: Final = 1
AFTER_CALL: Final = 2
STAGES: Final = 3


class Pieces(NamedTuple):
    """In the order of time, which counts from the window's start. Together they are exactly the idle time."""

    start: Times
    end: Times
    action: Rows  # -1 where no call is known to end the idle time
    stage: Array

    @property
    def length(self) -> Times:
        return np.asarray(self.end - self.start)

    def split(self, instants: Times) -> "Pieces":
        """The same, cut at each of some sorted, distinct instants."""
        around = np.searchsorted(self.start, instants) - 1
        inside = (around >= 0) & (instants < pick(self.end, around, 0))
        if not inside.any():
            return self
        cuts, piece = instants[inside], around[inside]
        return Pieces(
            np.insert(self.start, piece + 1, cuts),
            np.insert(self.end, piece, cuts),
            *(np.insert(values, piece, values[piece]) for values in (self.action, self.stage)),
        )


@inlined
def _add(found: Pieces, rows: int, start: int, end: int, action: int, stage: int) -> int:
    if start >= end:
        return rows
    found.start[rows], found.end[rows], found.action[rows], found.stage[rows] = start, end, action, stage
    return rows + 1


@light_loop
def _walk_back(count: int, gaps: Pieces, timing: Timing, before: Array, follows: Array, found: Pieces) -> int:
    rows = 0
    for gap in range(count - 1, -1, -1):
        opened, action = gaps.start[gap], gaps.action[gap]
        time = max(min(timing.leave[action], gaps.end[gap]), opened) if action >= 0 else opened
        rows = _add(found, rows, time, gaps.end[gap], action, AFTER_CALL)
        while time > opened:
            entered = max(min(timing.enter[action], time), opened)
            rows = _add(found, rows, entered, time, action, IN_CALL)
            earlier = before[action]
            if follows[action] >= 0 and (earlier < 0 or timing.leave[follows[action]] > timing.leave[earlier]):
                earlier = follows[action]
            time = max(min(timing.leave[earlier], entered), opened) if earlier >= 0 else opened
            rows = _add(found, rows, time, entered, action, BEFORE_CALL)
            action = earlier
    return rows


def idle_pieces(program: Program, timing: Timing, start: Times, end: Times, action: Rows, length_ns: int) -> Pieces:
    """`start`, `end` and `action` are those of one GPU's operations."""
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable")
        start, end, action = start[order], end[order], action[order]
    finish = np.flatnonzero(program.has(FINISH))
    opened, closed = np.maximum.accumulate(np.append(0, end)), np.append(start, length_ns)
    idle = closed > opened
    action = np.append(action, finish[-1] if len(finish) else -1)[idle]
    gaps = Pieces(frozen(opened[idle]), frozen(closed[idle]), frozen(action, np.int32), frozen([], np.int8))
    most = 3 * len(action) + 2 * program.size
    found = Pieces(
        np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int32), np.empty(most, np.int8)
    )
    rows = _walk_back(len(action), gaps, timing, frozen(previous(program.thread)), program.follows, found)
    return Pieces(*(values[:rows][::-1].copy() for values in found))
