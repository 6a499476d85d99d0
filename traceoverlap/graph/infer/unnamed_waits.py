"""Waits whose stream or event the trace leaves out, as the PyTorch profiler does by default."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, ended_during, nothing
from traceoverlap.graph.neighbours import pick, previous
from traceoverlap.graph.program import DOWN, MARK, ON_EVENT, OP, SM, SYNC, UP, WAIT_STREAM, Program
from traceoverlap.graph.recording import Recording


def synchronized_streams(recording: Recording) -> Inferred:
    """A stream synchronize whose stream the trace leaves out is for that of its thread's last operation, if that had
    ended when it returned, unless it plainly waited for another stream."""
    program, timing = recording.program, recording.timing
    rows = np.flatnonzero((program.wait == WAIT_STREAM) & program.has(SYNC) & (program.stream < 0))
    if not len(rows):
        return nothing(recording)
    last = previous(program.thread, program.enqueues == OP)[rows]
    stream, enter, leave = pick(program.stream, last), timing.enter[rows], timing.leave[rows]
    at_the_edge = leave >= recording.trace.end_ns - recording.trace.start_ns
    had_ended = (last >= 0) & ((timing.end[last] <= leave + limit.SKEW_NS) | at_the_edge)
    returned_promptly = leave - np.maximum(enter, timing.end[last]) <= limit.WAKE_NS
    other = ended_during(recording, rows)
    waited_for_another = ~returned_promptly & (other >= 0) & (program.stream[other] != stream)
    fits = had_ended & ~waited_for_another
    return edited(recording, rows[fits], stream=stream[fits])


def unnamed_targets(recording: Recording) -> Inferred:
    """Any other wait whose stream or event the trace leaves out is for the operation that ended last during it."""
    program = recording.program
    has_target = (program.awaits >= 0) | (program.blocks & (program.stream >= 0))
    at_the_edge = recording.timing.leave >= recording.trace.end_ns - recording.trace.start_ns
    rows = np.flatnonzero(program.has(SYNC) & ~has_target & ~at_the_edge)
    target = ended_during(recording, rows)
    return edited(recording, rows[target >= 0], awaits=target[target >= 0])


def unnamed_stream_waits(program: Program) -> Mask:
    """The calls that make a stream wait for an event, where the trace does not say which stream."""
    return np.asarray(program.has(ON_EVENT) & ~program.has(SYNC) & (program.enqueues != MARK))


class Joins(NamedTuple):
    """Operations, each with the one of another stream that it may have been made to wait for, or -1."""

    op: Rows
    source: Rows


def _first_after_a_wait(recording: Recording) -> tuple[Rows, Rows]:
    """The operations that are their stream's first after such a wait in their process, and that wait."""
    program = recording.program
    waits = unnamed_stream_waits(program)
    if not waits.any():
        return np.empty(0, np.int32), np.empty(0, np.int32)
    is_op = program.enqueues == OP
    wait = previous(np.maximum(recording.process[program.thread], 0), waits)
    rows = np.flatnonzero(is_op & (wait > previous(program.stream, is_op)) & (program.needs < 0))
    return rows, wait[rows]


def possible_joins(recording: Recording, sources: Mask) -> Joins:
    """For each operation that such a wait may hold, the last of the `sources` to end before it began that is in another
    stream and was issued before the wait."""
    program, timing = recording.program, recording.timing
    rows, wait = _first_after_a_wait(recording)
    by_end = np.flatnonzero(sources & (program.enqueues == OP))
    by_end = by_end[np.argsort(timing.end[by_end], kind="stable")]
    place, found = np.searchsorted(timing.end[by_end], timing.start[rows], "right"), np.full(len(rows), -1, np.int32)
    for back in range(1, limit.JOIN_CANDIDATES + 1):
        source = pick(by_end, np.maximum(place - back, -1))
        fits = (found < 0) & (source >= 0) & (source < wait) & (program.stream[source] != program.stream[rows])
        found[fits] = source[fits]
    return Joins(rows, found)


def awaited_streams(recording: Recording) -> Inferred:
    """After a stream wait whose streams the trace leaves out, an operation that starts late, and just as one of another
    stream ends, has waited for that one."""
    program, timing = recording.program, recording.timing
    if not unnamed_stream_waits(program).any():
        return nothing(recording)
    rows, source = possible_joins(recording, program.enqueues == OP)
    before_in_stream = previous(program.stream, program.enqueues == OP)[rows]
    ready_at = np.maximum(timing.leave[rows], pick(timing.end, before_in_stream, 0))
    released_at = pick(timing.end, source, 0)
    held = (released_at > ready_at) & (timing.start[rows] - released_at < limit.WAKE_NS)
    shares_a_copy_engine = (program.lane[rows] <= DOWN) & (program.lane[rows] == program.lane[source])
    held &= ~shares_a_copy_engine
    return edited(recording, rows[held], needs=source[held])


def feeding_streams(recording: Recording) -> Inferred:
    """After such a wait, a kernel also waits for the last upload of another stream that had ended, and a download for
    the last such kernel, although they did not have to in the recording."""
    program = recording.program
    if not unnamed_stream_waits(program).any():
        return nothing(recording)
    joined = []
    for source_lane, lane in ((UP, SM), (SM, DOWN)):
        rows, source = possible_joins(recording, program.lane == source_lane)
        fits = (source >= 0) & (program.lane[rows] == lane)
        joined.append(Joins(rows[fits], source[fits]))
    rows, source = map(np.concatenate, zip(*joined, strict=True))
    return edited(recording, rows, needs=source)
