"""The recorded run with its graph: when each operation could have started, and what held it."""

from dataclasses import dataclass

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Rows, Times
from traceoverlap.graph.blockers import Blockers, find_blockers
from traceoverlap.graph.program import NO_HOLD, Program, Streams, Timing
from traceoverlap.graph.rules import build_graph


@dataclass(frozen=True)
class Observed:
    """A program, one timing of it, and what each action waited for in that timing."""

    program: Program
    streams: Streams
    timing: Timing
    engine: Array
    blockers: Blockers

    def end_of(self, actions: Rows) -> Times:
        return pick(self.timing.end, actions, 0)

    def issued(self, rows: Rows) -> Times:
        """When the host had handed the operations to the GPU. A call that waits for its own operation does not show
        that, so there it is the earliest possible time."""
        begun = np.maximum(self.timing.enter[rows], self.end_of(self.blockers.host[rows]))
        return np.where(self.program.hold[rows] == NO_HOLD, self.timing.leave[rows], begun)

    def ready(self, rows: Rows) -> Times:
        """When the operations had been issued and the rules let them start."""
        ready: Times = np.maximum(self.issued(rows), self.end_of(self.blockers.gpu[rows]))
        return ready


def observe(program: Program, streams: Streams, timing: Timing, engine: Array) -> Observed:
    graph = build_graph(program, streams, engine)
    return Observed(program, streams, timing, engine, find_blockers(program, graph, timing, engine))
