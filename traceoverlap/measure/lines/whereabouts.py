"""Where each thread was at any instant, for traces that say so exactly: in which operator, and in which function."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Rows, Times, Trace, column
from traceoverlap.measure.lines.sources import Place, Sources
from traceoverlap.structure.ranges import operator_edges, operator_places


class _Moves(NamedTuple):
    """One thread's, in the order of time. Each code holds until the next."""

    time: Times
    code: Array


def _look_up(moves: Mapping[int, _Moves], instant: Times, thread: Rows) -> Array:
    found = np.full(len(instant), -1, np.int32)
    for one, (time, code) in moves.items():
        mine = thread == one
        found[mine] = pick(code, np.searchsorted(time, instant[mine], "right") - 1)
    return found


def _by_thread(time: Times, thread: Rows, code: Array) -> dict[int, _Moves]:
    order = np.argsort(time, kind="stable")
    rows = {one: order[thread[order] == one] for one in np.unique(thread).tolist()}
    return {one: _Moves(time[own], code[own]) for one, own in rows.items()}


class Whereabouts:
    """Times count from the window's start. A code is a place in `sources`, or -1."""

    def __init__(self, trace: Trace) -> None:
        exact = column(trace.samples, "kind") == SampleKind.FROM_HERE
        time, thread, line = (column(trace.samples, name)[exact] for name in ("time_ns", "thread", "line"))
        self.has_functions = bool((line >= 0).any())
        self.function_changes: Times = time - trace.start_ns
        functions = _by_thread(time, thread, line)

        time, thread = (np.concatenate(pair) for pair in zip((time, thread), operator_edges(trace), strict=True))
        line, (operator, operators) = _look_up(functions, time, thread), operator_places(trace, time, thread)
        somewhere = (line >= 0) | (operator >= 0)
        code = np.full(len(time), -1, np.int32)
        code[somewhere], first = number_groups(line[somewhere], operator[somewhere])
        self._moves = _by_thread(time - trace.start_ns, thread, code)

        frames, names = [*(Place(**row) for row in trace.lines.to_pylist()), Place()], [*operators, ""]
        pairs = zip(line[somewhere][first].tolist(), operator[somewhere][first].tolist(), strict=True)
        self.sources = Sources(
            [frames[one]._replace(operator=names[inner]) for one, inner in pairs], trace.source_files
        )

    def at(self, instant: Times, thread: Rows) -> Array:
        return _look_up(self._moves, instant, thread)
