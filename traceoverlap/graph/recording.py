"""A program as it ran, and the way back from its actions to the rows of the trace."""

from dataclasses import dataclass, replace

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Rows, Trace, column
from traceoverlap.graph.program import (
    Program,
    Streams,
    Timing,
)


@dataclass(frozen=True)
class Recording:
    trace: Trace
    program: Program
    streams: Streams
    timing: Timing
    op: Rows  # per action, its row in ops (the first, if it has several), or -1
    call: Rows  # per action, its row in calls, or -1
    action_of_op: Rows  # per row in ops, the action that it is or belongs to; -1 for a migration on a page fault
    process: Array  # per thread. The last thread issues the operations whose calls are unknown.
    framework: str

    def with_program(self, program: Program) -> "Recording":
        return replace(self, program=program)

    def names(self) -> Array:
        """Per action, a code for its operation's name or, without one, for its function's."""
        codes = pick(column(self.trace.ops, "name"), self.op, pick(column(self.trace.calls, "name"), self.call))
        return codes.astype(np.min_scalar_type(-1 - int(codes.max(initial=0))))
