"""What each action waited for last, read from any timing of a program: the recorded one or a replay's."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, loop
from traceoverlap.core.neighbours import earlier_peak, pick
from traceoverlap.core.trace import Array, Rows
from traceoverlap.graph.program import MARK, NOTHING, OP, Program, Timing
from traceoverlap.graph.rules import STREAM_ORDER, Graph


class Blockers(NamedTuple):
    """Each column holds an action, or -1. In place of a mark that takes no time, it is the operation before that."""

    gpu: Rows  # the last to end of the actions that the rules put before this one on the GPU
    rule: Array  # the rule that did so
    host: Rows  # the last to end of the actions that the host waits for in this one
    engine: Rows  # the last to end of the operations that its engine took earlier


@loop
def _trace_back(count: int, enqueues: Array, graph: Graph, timing: Timing, found: Blockers) -> None:
    first, middle, sources, rules, end = graph.first, graph.middle, graph.source, graph.rule, timing.end
    for action in range(count):
        host_end = gpu_end = -1
        for edge in range(first[action], first[action + 1]):
            source, rule = sources[edge], rules[edge]
            if enqueues[source] == NOTHING:
                source = found.host[source]
            elif enqueues[source] == MARK:
                if rule == STREAM_ORDER:
                    rule = found.rule[source]
                source = found.gpu[source]
            if source < 0:
                continue
            if edge < middle[action]:
                if end[source] > host_end:
                    host_end = end[source]
                    found.host[action] = source
            elif end[source] > gpu_end:
                gpu_end = end[source]
                found.gpu[action] = source
                found.rule[action] = rule


def ahead_on(resource: Array, timing: Timing) -> Rows:
    """For each action, the last to end of those that started earlier on its resource. A negative resource is none."""
    ahead = np.full(len(resource), -1, np.int32)
    for one in range(int(resource.max(initial=-1)) + 1):
        rows = np.flatnonzero(resource == one)
        start = timing.start[rows]
        out_of_order = (start[1:] < start[:-1]).any()
        if out_of_order:
            rows = rows[np.argsort(start, kind="stable")]
        ahead[rows] = pick(rows, earlier_peak(np.zeros(len(rows), np.int32), timing.end[rows]))
    return ahead


def find_blockers(program: Program, graph: Graph, timing: Timing, engine: Array) -> Blockers:
    found = Blockers(
        np.full(program.size, -1, np.int32),
        np.zeros(program.size, np.int8),
        np.full(program.size, -1, np.int32),
        ahead_on(np.where(program.enqueues == OP, engine, -1), timing),
    )
    holds_its_stream = (program.enqueues == MARK) & (program.work > 0)
    enqueues = frozen(np.where(holds_its_stream, np.int8(OP), program.enqueues))
    _trace_back(program.size, enqueues, graph, timing, found)
    return Blockers(*map(frozen, found))
