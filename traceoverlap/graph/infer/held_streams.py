"""Streams that something outside the GPU's own work held up."""

from dataclasses import replace

import numpy as np

from traceoverlap.core.neighbours import following, pick
from traceoverlap.core.trace import column
from traceoverlap.graph.call_effects import HOLDS_ITS_STREAM
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, nothing
from traceoverlap.graph.observed import observe
from traceoverlap.graph.program import ENGINES, MARK, NOTHING, OP, SM, Timing
from traceoverlap.graph.recording import Recording


def held_streams(recording: Recording) -> Inferred:
    """A host function or a wait for a value holds its stream for as long as the operation after it started late."""
    program, timing = recording.program, recording.timing
    call_kind = pick(column(recording.trace.calls, "kind"), recording.call)
    holders = np.flatnonzero(pick(HOLDS_ITS_STREAM, call_kind, False) & (program.enqueues == NOTHING))
    if not len(holders):
        return nothing(recording)
    # The call names no stream. It is taken for that of the next operation, and of several such calls the first counts.
    held, first = np.unique(following(program.thread, program.enqueues == OP)[holders], return_index=True)
    holders, held = holders[first][held >= 0], held[held >= 0]
    engine = pick(recording.streams.device, program.stream, 0) * ENGINES + np.minimum(program.lane, SM)
    seen = observe(program, recording.streams, timing, engine.astype(np.int16))
    could_start = np.maximum(seen.ready(held), seen.end_of(seen.blockers.engine[held]))
    late = timing.start[held] - could_start > limit.WAKE_NS
    holders, held = holders[late], held[late]
    start, end = timing.start.copy(), timing.end.copy()
    start[holders] = np.maximum(timing.leave[holders], seen.end_of(seen.blockers.gpu[held]))
    end[holders] = timing.start[held] - limit.SKEW_NS
    recording = replace(recording, timing=Timing(timing.enter, timing.leave, start, end).freeze())
    return edited(recording, holders, enqueues=MARK, stream=program.stream[held], work=(end - start)[holders])
