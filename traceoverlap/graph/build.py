"""From a trace to the program that it recorded: first what CUDA promises, then what the times suggest."""

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Trace
from traceoverlap.graph.infer import infer
from traceoverlap.graph.infer.thresholds import INLINE_BYTES, SKEW_NS
from traceoverlap.graph.program import BLOCKING_COPY, NO_HOLD, NO_WAIT, PAGEABLE, UNTIL_END, UNTIL_START, WAIT_STREAM
from traceoverlap.graph.recording import Recording, collect_actions


def _copy_holds(recording: Recording) -> Recording:
    """Synchronous and pageable copies hold the host; a pageable upload returns once its data is staged. CUDA allows
    them to return earlier, so a hold that the recording lacks is left out."""
    program, timing = recording.program, recording.timing
    rows = np.flatnonzero(program.has(PAGEABLE | BLOCKING_COPY))
    leave, start, end = timing.leave[rows], timing.start[rows], timing.end[rows]
    upload, flags = program.kind[rows] == OpKind.UPLOAD, program.flags[rows]
    staged = upload & (flags & PAGEABLE != 0)
    large = program.bytes[rows] > INLINE_BYTES
    hold = np.where(staged, np.where(large & (leave > start), UNTIL_START, NO_HOLD), UNTIL_END)
    hold[~staged & (leave + SKEW_NS < end)] = NO_HOLD
    drains = staged & ((hold != NO_HOLD) | (flags & BLOCKING_COPY != 0))
    return recording.with_program(program.edit(rows, hold=hold, wait=np.where(drains, WAIT_STREAM, NO_WAIT)))


def rebuild(trace: Trace, framework: str) -> Recording:
    return infer(_copy_holds(collect_actions(trace, framework)))
