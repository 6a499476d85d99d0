"""Pauses in which one thread waits for another."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import earlier_peak, following, pick, previous
from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, nothing
from traceoverlap.graph.program import DOWN, FINISH, OP, POLL
from traceoverlap.graph.recording import Recording


class _Turns(NamedTuple):
    """The places at which the calls of a process pass from one thread to another."""

    taker: Rows  # the first action of the thread that takes over
    giver: Rows  # the last action before it, of another thread
    takes_turns: Mask  # per thread; false if it often begins while another is inside a call, and so works beside that


def _turns(recording: Recording, counted: Mask) -> _Turns:
    """`counted` says, per thread, whether to look at it."""
    program, timing = recording.program, recording.timing
    ends_its_thread = following(program.thread) < 0  # any thread can be joined, so its last action always counts
    process = np.where(counted[program.thread] | ends_its_thread, recording.process[program.thread], -1)
    before = previous(process, ~program.has(POLL))
    other_thread_before = pick(program.thread, before, program.thread) != program.thread
    taker = np.flatnonzero(other_thread_before)
    inside_a_call = pick(timing.leave, earlier_peak(process, timing.leave)[taker]) > timing.enter[taker]
    turns = np.bincount(program.thread[taker], minlength=len(counted))
    beside = np.bincount(program.thread[taker], inside_a_call, len(counted))
    return _Turns(taker, before[taker], beside <= limit.SIDE_BY_SIDE * turns)


def _helpers(recording: Recording) -> Mask:
    """Per thread, whether it works beside the others and launches little itself."""
    program, timing = recording.program, recording.timing
    kernel_ns = np.bincount(program.thread, (timing.end - timing.start) * is_kernel(program), len(recording.process))
    processes, process = np.unique(recording.process, return_inverse=True)
    busiest_ns = np.zeros(len(processes))
    np.maximum.at(busiest_ns, process, kernel_ns)
    launches_little = kernel_ns < limit.HELPER_SHARE * busiest_ns[process]
    return ~_turns(recording, np.ones(len(process), np.bool_)).takes_turns & launches_little


def _one_thread(recording: Recording) -> bool:
    return bool((recording.program.thread == recording.program.thread[:1]).all())


def handovers(recording: Recording) -> Inferred:
    """A thread that ends a long silence just as another begins one was handed its work, as in autograd."""
    if _one_thread(recording):
        return nothing(recording)
    program, timing = recording.program, recording.timing
    rows, giver, takes_turns = _turns(recording, ~_helpers(recording))
    silent_since = pick(timing.leave, previous(program.thread)[rows], 0)
    giver_resumes = pick(timing.enter, following(program.thread)[giver], np.iinfo(np.int64).max)
    was_silent = timing.enter[rows] - silent_since > limit.SILENCE_NS
    giver_ended_meanwhile = (silent_since < timing.leave[giver]) & (timing.leave[giver] <= timing.enter[rows])
    giver_falls_silent = giver_resumes - timing.leave[giver] > limit.SILENCE_NS
    may_take_over = (takes_turns[program.thread[rows]] | program.has(FINISH)[rows]) & (program.follows[rows] < 0)
    handed = may_take_over & was_silent & giver_ended_meanwhile & giver_falls_silent
    return edited(recording, rows[handed], follows=giver[handed])


def feeders(recording: Recording) -> Inferred:
    """A helper thread that keeps sleeping between its bursts of work waits for room in a queue, as a prefetching
    loader does, and so keeps pace with the thread that it feeds."""
    if _one_thread(recording):
        return nothing(recording)
    program, timing, helper = recording.program, recording.timing, _helpers(recording)[recording.program.thread]
    silent_since = pick(timing.leave, previous(program.thread), 0)
    brings_data = np.bincount(program.thread, (program.enqueues == OP) & (program.lane != DOWN)) > 0
    slept = timing.enter - silent_since > limit.FEEDER_PAUSE_NS
    wakes = helper & brings_data[program.thread] & slept & (program.follows < 0)
    keeps_waking = np.bincount(program.thread, wakes) >= limit.REPEATS
    rows = np.flatnonzero(wakes & keeps_waking[program.thread])
    # It is woken by the last call that the thread which it feeds had finished by then.
    last_of_the_fed = previous(recording.process[program.thread], ~helper)
    fed = last_of_the_fed[rows]
    still_in_its_call = pick(timing.leave, fed) > timing.enter[rows]
    fed = np.where(still_in_its_call, pick(last_of_the_fed, fed), fed)
    fed_left = pick(timing.leave, fed)
    moved_on_meanwhile = (silent_since[rows] < fed_left) & (fed_left <= timing.enter[rows])
    return edited(recording, rows[moved_on_meanwhile], follows=fed[moved_on_meanwhile])
