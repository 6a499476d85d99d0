"""From a trace to the program that it recorded: first what CUDA promises, then what the times suggest."""

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Trace
from traceoverlap.graph.actions import collect_actions
from traceoverlap.graph.infer import infer
from traceoverlap.graph.infer.thresholds import INLINE_BYTES, SKEW_NS
from traceoverlap.graph.program import BLOCKING_COPY, NO_HOLD, NO_WAIT, PAGEABLE, UNTIL_END, UNTIL_START, WAIT_STREAM
from traceoverlap.graph.recording import Recording
from traceoverlap.graph.results import mark_results


def _copy_holds(recording: Recording) -> Recording:
    """Synchronous and pageable copies make the host wait until they end. A pageable upload returns earlier, once its
    data is staged. CUDA allows any of them to return earlier still, so a wait that the recording lacks is left out."""
    program, timing = recording.program, recording.timing
    rows = np.flatnonzero(program.has(PAGEABLE | BLOCKING_COPY))
    leave, start, end = timing.leave[rows], timing.start[rows], timing.end[rows]
    staged = (program.kind[rows] == OpKind.UPLOAD) & program.has(PAGEABLE)[rows]
    waited_for_its_start = staged & (program.bytes[rows] > INLINE_BYTES) & (leave > start)
    waited_for_its_end = ~staged & (leave + SKEW_NS >= end)
    hold = np.select([waited_for_its_start, waited_for_its_end], [UNTIL_START, UNTIL_END], NO_HOLD)
    drains = waited_for_its_start | (staged & program.has(BLOCKING_COPY)[rows])
    return recording.with_program(program.edit(rows, hold=hold, wait=np.where(drains, WAIT_STREAM, NO_WAIT)))


def rebuild(trace: Trace, framework: str) -> Recording:
    """The program that a trace recorded, with everything that is known or inferred about its waits."""
    return mark_results(infer(_copy_holds(collect_actions(trace, framework))))
