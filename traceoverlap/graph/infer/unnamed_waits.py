"""Waits whose stream or event the trace leaves out, as the PyTorch profiler does by default."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, ended_during, nothing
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
    """The calls that make a stream wait, if the trace does not say for which record. Where it does say so for most,
    the others wait for an event from before the window, or for one that was never recorded."""
    waits = program.has(ON_EVENT) & ~program.has(SYNC)
    unnamed: Mask = waits.copy()
    unnamed[waits] = pick(program.enqueues, program.needs[waits]) != MARK
    return unnamed if 2 * unnamed.sum() > waits.sum() else np.zeros_like(waits)


class Joins(NamedTuple):
    """Operations, each with a wait that may have held it, and the operation of another stream that it would be for."""

    op: Rows
    wait: Rows
    source: Rows

    def only(self, rows: Mask) -> "Joins":
        return Joins(*(values[rows] for values in self))


def possible_joins(recording: Recording, sources: Mask) -> Joins:
    """For each operation that is its stream's first after a wait that is still open, the last of the `sources` to end
    before it began that is in another stream and was issued before the wait."""
    program, timing, is_op = recording.program, recording.timing, recording.program.enqueues == OP
    is_open = unnamed_stream_waits(program) & (program.needs < 0)
    in_any_stream = previous(np.maximum(recording.process[program.thread], 0), is_open & (program.stream < 0))
    wait = np.maximum(in_any_stream, previous(program.stream, is_open))
    rows = np.flatnonzero(is_op & (wait > previous(program.stream, is_op)) & (program.inferred == 0))
    by_end = np.flatnonzero(sources & is_op)
    by_end = by_end[np.argsort(timing.end[by_end], kind="stable")]
    place, found = np.searchsorted(timing.end[by_end], timing.start[rows], "right"), np.full(len(rows), -1, np.int32)
    for back in range(1, limit.JOIN_CANDIDATES + 1):
        source = pick(by_end, np.maximum(place - back, -1))
        fits = (found < 0) & (source >= 0) & (source < wait[rows]) & (program.stream[source] != program.stream[rows])
        found[fits] = source[fits]
    return Joins(rows, wait[rows], found).only(found >= 0)


def _joined(recording: Recording, joins: Joins) -> Inferred:
    """Each wait goes into the stream of the first operation that it held. Any further one gets the tie itself."""
    has_the_wait = np.zeros(len(joins.op), np.bool_)
    has_the_wait[np.unique(joins.wait, return_index=True)[1]] = True
    first, further, program = joins.only(has_the_wait), joins.only(~has_the_wait), recording.program
    program = program.edit(first.wait, enqueues=MARK, stream=program.stream[first.op], needs=first.source)
    program = program.edit(further.op, needs=further.source)
    return Inferred(recording.with_program(program), np.concatenate([joins.op, first.wait]))


def awaited_streams(recording: Recording) -> Inferred:
    """After a stream wait whose event the trace leaves out, an operation that starts late, and just as one of another
    stream ends, has waited for that one."""
    program, timing = recording.program, recording.timing
    if not unnamed_stream_waits(program).any():
        return nothing(recording)
    joins = possible_joins(recording, program.enqueues == OP)
    before_in_stream = previous(program.stream, program.enqueues == OP)[joins.op]
    ready_at = np.maximum(timing.leave[joins.op], pick(timing.end, before_in_stream, 0))
    released_at = timing.end[joins.source]
    held = (released_at > ready_at) & (timing.start[joins.op] - released_at < limit.WAKE_NS)
    shares_a_copy_engine = (program.lane[joins.op] <= DOWN) & (program.lane[joins.op] == program.lane[joins.source])
    return _joined(recording, joins.only(held & ~shares_a_copy_engine))


def feeding_streams(recording: Recording) -> Inferred:
    """After such a wait, a kernel also waits for the last upload of another stream that had ended, and a download for
    the last such kernel, although neither had to in the recording."""
    program = recording.program
    if not unnamed_stream_waits(program).any():
        return nothing(recording)
    found = []
    for source_lane, lane in ((UP, SM), (SM, DOWN)):
        joins = possible_joins(recording, program.lane == source_lane)
        found.append(joins.only(program.lane[joins.op] == lane))
    return _joined(recording, Joins(*map(np.concatenate, zip(*found, strict=True))))
