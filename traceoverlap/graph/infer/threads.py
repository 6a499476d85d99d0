"""Pauses in which one thread waits for another."""

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, nothing
from traceoverlap.graph.neighbours import earlier_peak, following, pick, previous
from traceoverlap.graph.program import DOWN, FINISH, OP, POLL
from traceoverlap.graph.recording import Recording


def _turns(recording: Recording, counted: Array) -> tuple[Array, Array, Array]:
    """Among the `counted` threads: the actions at which a thread takes over from another, the other's last actions, and
    per thread whether it takes turns. Threads that are often inside calls at the same time work side by side."""
    program, timing = recording.program, recording.timing
    ends_its_thread = following(program.thread) < 0  # any thread can be joined, so its last action always counts
    process = np.where(counted[program.thread] | ends_its_thread, recording.process[program.thread], -1)
    before = previous(process, ~program.has(POLL))
    rows = np.flatnonzero(pick(program.thread, before, program.thread) != program.thread)
    inside_a_call = pick(timing.leave, earlier_peak(process, timing.leave)[rows]) > timing.enter[rows]
    turns, beside = (np.bincount(program.thread[rows], one, len(counted)) for one in (None, inside_a_call))
    return rows, before[rows], beside <= limit.SIDE_BY_SIDE * turns


def _helpers(recording: Recording) -> Array:
    """Per thread, whether it works beside the others and launches little itself."""
    program, timing, process = recording.program, recording.timing, recording.process
    kernel_ns = np.bincount(program.thread, (timing.end - timing.start) * is_kernel(program), len(process))
    most_ns = np.zeros(process.max() + 2)
    np.maximum.at(most_ns, process, kernel_ns)
    takes_turns = _turns(recording, np.ones(len(process), np.bool_))[2]
    return np.asarray(~takes_turns & (kernel_ns < limit.HELPER_SHARE * most_ns[process]))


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
    wakes = (
        helper
        & brings_data[program.thread]
        & (timing.enter - silent_since > limit.FEEDER_PAUSE_NS)
        & (program.follows < 0)
    )
    rows = np.flatnonzero(wakes & (np.bincount(program.thread, wakes) >= limit.REPEATS)[program.thread])
    process = recording.process[program.thread]
    fed = previous(process, ~helper)[rows]
    still_in_its_call = pick(timing.leave, fed) > timing.enter[rows]
    fed = np.where(still_in_its_call, pick(previous(process, ~helper), fed), fed)
    moved_on = (pick(timing.leave, fed) > silent_since[rows]) & (pick(timing.leave, fed) <= timing.enter[rows])
    return edited(recording, rows[moved_on], follows=fed[moved_on])
