"""What each step waited for last, read from any timing of a program: the recorded one or a replay's."""

from typing import NamedTuple

import numpy as np

from traceoverlap.compiled import frozen, loop
from traceoverlap.graph.neighbours import earlier_peak, pick
from traceoverlap.graph.program import HOST, MARK, OP, Program, Timing
from traceoverlap.graph.rules import STREAM_ORDER, Graph
from traceoverlap.trace import Array


class Blockers(NamedTuple):
    """Each column holds a step, or -1. Marks that take no time are looked through, to the operation behind them."""

    gpu: Array  # the last to end of the steps that the rules put before this one on the GPU
    rule: Array  # the rule that did so
    host: Array  # the last to end of the steps that the host waits for in this one
    engine: Array  # the last to end of the operations that its engine took earlier


@loop
def _trace_back(count: int, action: Array, graph: Graph, timing: Timing, found: Blockers) -> None:
    first, middle, sources, rules, end = graph.first, graph.middle, graph.source, graph.rule, timing.end
    for step in range(count):
        host_end = gpu_end = -1
        for edge in range(first[step], first[step + 1]):
            source, rule = sources[edge], rules[edge]
            if action[source] == HOST:
                source = found.host[source]
            elif action[source] == MARK:
                if rule == STREAM_ORDER:
                    rule = found.rule[source]
                source = found.gpu[source]
            if source < 0:
                continue
            if edge < middle[step]:
                if end[source] > host_end:
                    host_end = end[source]
                    found.host[step] = source
            elif end[source] > gpu_end:
                gpu_end = end[source]
                found.gpu[step] = source
                found.rule[step] = rule


def ahead_on(resource: Array, timing: Timing) -> Array:
    """For each step, the last to end of those that started earlier on the same resource; a negative one is none."""
    ahead = np.full(len(resource), -1, np.int32)
    for one in range(int(resource.max(initial=-1)) + 1):
        rows = np.flatnonzero(resource == one)
        start = timing.start[rows]
        if (start[1:] < start[:-1]).any():
            rows = rows[np.argsort(start, kind="stable")]
        ahead[rows] = pick(rows, earlier_peak(np.zeros(len(rows), np.int32), timing.end[rows]))
    return ahead


def find_blockers(program: Program, graph: Graph, timing: Timing, engine: Array) -> Blockers:
    found = Blockers(
        np.full(program.size, -1, np.int32),
        np.zeros(program.size, np.int8),
        np.full(program.size, -1, np.int32),
        ahead_on(np.where(program.action == OP, engine, -1), timing),
    )
    holds_its_stream = (program.action == MARK) & (program.work > 0)
    action = frozen(np.where(holds_its_stream, np.int8(OP), program.action))
    _trace_back(program.size, action, graph, timing, found)
    return Blockers(*map(frozen, found))
