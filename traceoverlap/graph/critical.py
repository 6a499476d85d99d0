"""Walking back from an operation through whatever it waited for last: the critical path, and the answer to "why"."""

from typing import Final, NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, inlined, loop
from traceoverlap.core.neighbours import previous
from traceoverlap.core.trace import Array, Mask, Rows, Times
from traceoverlap.graph.blockers import Blockers
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import FINISH, LANES, NO_HOLD, NO_LANE, OP, UNTIL_END, Program, Timing

# How a row of a path hangs on the one before it. The first four are the rules of `graph.rules`.
LINKS = (
    "stream-order",
    "event",
    "default-stream",
    "copy-queue",
    "engine",
    "issue",
    "host-wait",
    "own-operation",
    "host-order",
    "other-thread",
    "start",
)
ENGINE: Final = 4
ISSUE: Final = 5
HOST_WAIT: Final = 6
OWN_OPERATION: Final = 7
HOST_ORDER: Final = 8
OTHER_THREAD: Final = 9
START: Final = 10

_QUEUED_NS: Final = 15_000  # an operation that started this long after it was ready was kept by its engine
# The three places at which the walk can stand in an action.
_ON_GPU: Final = 0  # the end of its operation
_ISSUING: Final = 1  # the instant at which its call handed the operation over
_LEAVING: Final = 2  # the return of its call


class Path(NamedTuple):
    """Rows from the last to the first. Each covers the time from its `begin` to the previous row's."""

    action: Rows
    on_gpu: Mask  # the row is the action's operation, not its call
    link: Array
    begin: Times
    totals: Times  # per lane, the time on the path; NO_LANE has the host's


@inlined
def _issued(program: Program, timing: Timing, blockers: Blockers, action: int) -> int:
    begun: int = timing.enter[action]
    if program.hold[action] == NO_HOLD:
        begun = timing.leave[action]
    elif blockers.host[action] >= 0:
        begun = max(begun, timing.end[blockers.host[action]]) + program.cost[action]
    else:
        begun += program.cost[action]
    return min(begun, int(timing.start[action]))


@inlined
def _held_by(program: Program, timing: Timing, blockers: Blockers, action: int) -> tuple[int, int]:
    """The link that decided when an operation started, and the action at its other end."""
    link, other, ready = ISSUE, action, _issued(program, timing, blockers, action)
    ruled, ahead = blockers.gpu[action], blockers.engine[action]
    if ruled >= 0 and timing.end[ruled] > ready:
        link, other, ready = blockers.rule[action], ruled, timing.end[ruled]
    if ahead >= 0 and timing.end[ahead] > ready and timing.start[ahead] < timing.start[action]:
        freed = timing.end[ahead] <= timing.start[action]
        crowded_out = timing.start[action] - ready > _QUEUED_NS and timing.end[ahead] < timing.end[action]
        if freed or crowded_out:
            link, other = ENGINE, ahead
    return link, other


@loop
def _explain_starts(count: int, program: Program, timing: Timing, blockers: Blockers, link: Array, by: Rows) -> None:
    for action in range(count):
        if program.enqueues[action] == OP:
            link[action], by[action] = _held_by(program, timing, blockers, action)


def start_reasons(seen: Observed) -> tuple[Array, Rows]:
    """Per action with an operation: the link that decided its start, and the action that held it (itself for ISSUE)."""
    link, by = np.full(seen.program.size, START, np.int8), np.full(seen.program.size, -1, np.int32)
    _explain_starts(seen.program.size, seen.program, seen.timing, seen.blockers, link, by)
    return link, by


@loop
def _walk(
    count: int,
    action: int,
    place: int,
    program: Program,
    timing: Timing,
    blockers: Blockers,
    before: Rows,
    path: Path,
) -> int:
    """Fill `path` as far as it has room, and return its whole length. `before` is each thread's previous action."""
    rows, time = 0, timing.end[action] if place == _ON_GPU else timing.leave[action]
    while action >= 0 and rows < 3 * count:
        other, next_place, waited = action, _ON_GPU, blockers.host[action]
        if place == _ON_GPU:
            link, other = _held_by(program, timing, blockers, action)
            next_place = _ISSUING if link == ISSUE else _ON_GPU
            begin = _issued(program, timing, blockers, action) if link == ISSUE else timing.end[other]
        elif place == _LEAVING and program.hold[action] != NO_HOLD:
            link, begin = OWN_OPERATION, timing.end[action] if program.hold[action] == UNTIL_END else time
        elif waited >= 0 and timing.end[waited] > timing.enter[action]:
            link, other, begin = HOST_WAIT, waited, timing.end[waited]
        else:
            link, other, next_place, giver = HOST_ORDER, before[action], _LEAVING, program.follows[action]
            if giver >= 0 and (other < 0 or timing.leave[giver] > timing.leave[other]):
                link, other = OTHER_THREAD, giver
            link, begin = (START, 0) if other < 0 else (link, timing.leave[other])
        begin = min(begin, time)
        path.totals[program.lane[action] if place == _ON_GPU else NO_LANE] += time - begin
        if rows < len(path.action):
            path.action[rows] = action
            path.on_gpu[rows] = place == _ON_GPU
            path.link[rows] = link
            path.begin[rows] = begin
        rows, action, place, time = rows + 1, other, next_place, begin
    return rows


def walk_back(seen: Observed, action: int | None = None, most_rows: int | None = None) -> Path:
    """The path to an action's operation, or to the end of the window. `most_rows` does not cut the totals."""
    program, timing, place = seen.program, seen.timing, _ON_GPU
    if action is None:
        ops = program.enqueues == OP
        action = int(np.where(ops, timing.end, -1).argmax())  # the last operation to end
        for finish in np.flatnonzero(program.has(FINISH)):
            if timing.leave[finish] > timing.end[action]:
                action, place = int(finish), _LEAVING
    size = 3 * program.size if most_rows is None else most_rows
    columns = [np.empty(size, kind) for kind in (np.int32, np.bool_, np.int8, np.int64)]
    path = Path._make([*columns, np.zeros(LANES, np.int64)])
    before = frozen(previous(program.thread))
    rows = _walk(program.size, action, place, program, timing, seen.blockers, before, path)
    return Path(path.action[:rows], path.on_gpu[:rows], path.link[:rows], path.begin[:rows], path.totals)
