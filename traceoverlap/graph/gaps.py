"""Host time between calls that is really waiting: for another thread, or for the GPU in an unrecorded poll."""

from dataclasses import replace

import numpy as np

from traceoverlap.compiled import frozen
from traceoverlap.graph.neighbours import earlier_peak, following, pick, previous
from traceoverlap.graph.program import FINISH, HOST, NO_HOLD, OP, POLL, SYNC, WAIT_DEVICE, Program, Timing
from traceoverlap.graph.steps import Recording
from traceoverlap.graph.waits import outstanding
from traceoverlap.trace import Array

_HANDOVER_GAP_NS = 100_000
_POLL_GAP_NS = 30_000
_POLL_REACTION_NS = (60_000, 500_000)  # always prompt; and still prompt after a wait that was ten times as long


def _handovers(recording: Recording) -> Program:
    """A thread that ends a long silence just as another begins one was handed its work, as in autograd."""
    program, timing = recording.program, recording.timing
    if (program.thread == program.thread[:1]).all():
        return program
    process = recording.process[program.thread]
    before = previous(process, ~program.has(POLL))
    rows = np.flatnonzero(pick(program.thread, before, program.thread) != program.thread)
    giver = before[rows]
    silent_since = pick(timing.leave, previous(program.thread)[rows], 0)
    resumes = pick(timing.enter, following(program.thread)[giver], np.iinfo(np.int64).max)
    # Threads that are often inside calls at the same time work side by side, and their gaps are their own.
    beside = pick(timing.leave, earlier_peak(process, timing.leave)[rows]) > timing.enter[rows]
    threads = len(recording.process)
    turns = np.bincount(program.thread[rows], minlength=threads)
    takes_turns = np.bincount(program.thread[rows], beside, threads) <= 0.25 * turns
    handed = (
        (takes_turns[program.thread[rows]] | program.has(FINISH)[rows])
        & (timing.enter[rows] - silent_since > _HANDOVER_GAP_NS)
        & (silent_since < timing.leave[giver])
        & (timing.leave[giver] <= timing.enter[rows])
        & (resumes - timing.leave[giver] > _HANDOVER_GAP_NS)
    )
    return program.edit(rows[handed], follows=giver[handed])


def idle_since(program: Program, timing: Timing) -> Array:
    """Per step, when its thread was free to work towards it."""
    return np.maximum(pick(timing.leave, previous(program.thread), 0), pick(timing.leave, program.follows, 0))


def spread(values: Array) -> float:
    """The median distance from the median."""
    return float(np.median(np.abs(values - np.median(values))))


def _polled(recording: Recording) -> tuple[Array, Array]:
    """The steps before which the host polled, and when each poll ended.

    nsys leaves queries out by default. Gaps that keep ending just after the GPU's work does, and that follow its
    length more closely than they keep their own, are waits.
    """
    program, timing = recording.program, recording.timing
    since = idle_since(program, timing)
    rows = np.flatnonzero((timing.enter - since > _POLL_GAP_NS) & (recording.call >= 0))
    done = pick(timing.end, outstanding(recording)[rows], 0) if len(rows) else rows
    pending = done - since[rows] > _POLL_GAP_NS
    rows, done = rows[pending], done[pending]
    gap, reaction = timing.enter[rows] - since[rows], timing.enter[rows] - done
    prompt = (reaction >= 0) & (reaction <= np.clip(gap // 10, *_POLL_REACTION_NS))
    polled = np.zeros(len(rows), np.bool_)
    calls = np.flatnonzero(program.action == OP)[:10_000]
    at_once_ns = max(_POLL_GAP_NS, 2 * np.quantile((timing.enter[calls] - since[calls]), 0.4)) if len(calls) else 0
    for thread in np.flatnonzero(np.bincount(program.thread[rows[prompt]]) >= 3):
        mine = program.thread[rows] == thread
        hits = mine & prompt
        alike = mine & (gap >= np.median(gap[hits]) / 2)
        # Host work that merely lasts as long as the GPU's varies as much as its distance from the GPU's end does.
        varies, wavers = spread(gap[hits]), spread(reaction[hits])
        at_once = (
            np.median(reaction[hits]) <= at_once_ns and wavers <= varies + 1_000 and hits.sum() >= 0.85 * alike.sum()
        )
        if hits.sum() >= 0.7 * (alike | hits).sum() and (at_once or wavers < varies / 2):
            polled |= hits
    return rows[polled], done[polled]


def _insert_polls(recording: Recording) -> Recording:
    steps, done = _polled(recording)
    if not len(steps):
        return recording
    copies = np.ones(recording.program.size, np.int32)
    copies[steps] = 2
    rows, moved = np.repeat(np.arange(len(copies)), copies), np.cumsum(copies, dtype=np.int32) - 1
    polls = moved[steps] - 1
    program = recording.program.take(rows).replace(origin=np.arange(len(rows)))
    program = program.edit(polls + 1, follows=-1).edit(
        polls, action=HOST, wait=WAIT_DEVICE, hold=NO_HOLD, flags=SYNC | POLL, kind=-1, bytes=0, needs=-1, awaits=-1
    )
    timing = Timing(*(values[rows] for values in recording.timing))
    timing.enter[polls] = idle_since(recording.program, recording.timing)[steps]
    timing.leave[polls] = done + (timing.enter[polls + 1] - done) // 2
    op, call = recording.op[rows], recording.call[rows]
    op[program.action != OP] = call[polls] = -1
    return replace(
        recording,
        program=program,
        timing=timing.freeze(),
        op=frozen(op),
        call=frozen(call),
        step_of_op=frozen(pick(moved, recording.step_of_op)),
    )


def explain_gaps(recording: Recording) -> Recording:
    return _insert_polls(replace(recording, program=_handovers(recording)))
