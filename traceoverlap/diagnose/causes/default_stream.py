"""Work in the legacy default stream waits for all earlier work in every blocking stream, and all their later work waits
for it. One forgotten stream argument, on a kernel, a memset or an event, is a barrier across the whole GPU.

**In a timeline:** the streams never overlap across an operation in the default stream's row.

**Fix (`no-default-stream`):** give that call the stream of its chunk. Streams made with `cudaStreamNonBlocking` ignore
the barrier, and `--default-stream per-thread` removes it for your own code.

**Take care:** the barrier may be what orders one stream's work after another's. Use an event there.
"""

import numpy as np

from traceoverlap.core.neighbours import previous
from traceoverlap.core.units import counted
from traceoverlap.diagnose.cause import Cause, Suspects, name_calls
from traceoverlap.graph.program import OP
from traceoverlap.graph.rules import LEGACY_BARRIER
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.streams import barriers
from traceoverlap.replay.scenario import Scenario

_PLACES = 2  # a single stretch of default-stream work is a phase of its own, which the streams' work probably needs


def _propose(scenario: Scenario) -> list[Fix]:
    program = scenario.program
    between = barriers(program, scenario.streams)
    if not between.any():
        return []
    context = scenario.streams.context[program.stream]
    places = len(np.unique(previous(context, (program.enqueues == OP) & ~between)[between]))
    return [Fix("no-default-stream")] if places >= _PLACES else []


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen = study.seen
    actions = np.flatnonzero(barriers(seen.program, seen.streams))
    held = int(((seen.blockers.rule == LEGACY_BARRIER) & (seen.program.enqueues == OP)).sum())
    end = np.maximum(seen.timing.end[actions], seen.ready(actions))
    start = np.minimum(np.maximum(seen.timing.enter[actions], seen.timing.start[seen.blockers.gpu[actions]]), end)
    text = (
        f"{name_calls(study, actions)} went to the legacy default stream, each a barrier between the other streams; "
        f"it held up {counted(held, 'operation')}."
    )
    return Suspects(actions, start, end, text)


CAUSE = Cause(
    "default-stream",
    "serialized",
    "The legacy default stream is a barrier between the others",
    __doc__,
    _propose,
    _suspects,
    ("no-default-stream",),
)
