"""What several inferences read from the recorded times."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import earlier_peak, pick, previous
from traceoverlap.core.trace import Array, Rows, Times
from traceoverlap.graph.program import OP, Program, Timing
from traceoverlap.graph.recording import Recording


class Inferred(NamedTuple):
    """A recording with an inference applied, and the actions that rest on it."""

    recording: Recording
    actions: Rows


def nothing(recording: Recording) -> Inferred:
    """What an inference returns if it does not apply."""
    return Inferred(recording, np.empty(0, np.int32))


def edited(recording: Recording, actions: Rows, **values: object) -> Inferred:
    """What an inference returns to give some actions new values, by the names of `Program`'s columns."""
    return Inferred(recording.with_program(recording.program.edit(actions, **values)), actions)


def outstanding(recording: Recording) -> Rows:
    """Per action, the last to end of the operations that were issued before it in its context, or -1."""
    program = recording.program
    context = pick(recording.streams.context, program.stream)
    return earlier_peak(context, np.where(program.enqueues == OP, recording.timing.end, -1))


def ended_during(recording: Recording, actions: Rows) -> Rows:
    """For each of the actions, the earlier operation of its process that ended last while its call ran, or -1."""
    found = np.full(len(actions), -1, np.int32)
    if not len(actions):
        return found
    program, timing = recording.program, recording.timing
    process = pick(recording.streams.process, program.stream, recording.process[program.thread])
    for one in np.unique(process[actions]):
        ops = np.flatnonzero((process == one) & (program.enqueues == OP))
        ops = ops[np.argsort(timing.end[ops], kind="stable")]
        mine = process[actions] == one
        found[mine] = pick(ops, np.searchsorted(timing.end[ops], timing.leave[actions[mine]], "right") - 1)
    issued_before = found < actions
    still_ran = pick(timing.end, found) > timing.enter[actions]
    return np.where(issued_before & still_ran, found, -1)


def idle_since(program: Program, timing: Timing) -> Times:
    """Per action, when the pause before it began: at the end of its thread's last call, or of the one it `follows`."""
    return np.maximum(pick(timing.leave, previous(program.thread), 0), pick(timing.leave, program.follows, 0))


def gaps(program: Program, timing: Timing) -> Times:
    """Per action, the length of the pause before it."""
    return np.asarray(np.maximum(timing.enter - idle_since(program, timing), 0))


def spread(values: Array) -> float:
    """The median distance from the median."""
    return float(np.median(np.abs(values - np.median(values))))
