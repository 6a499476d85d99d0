"""Pauses in which the host waits for the GPU without a CUDA call that the trace holds."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.neighbours import following, pick
from traceoverlap.core.trace import Mask, Rows, Times
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, idle_since, nothing, outstanding, spread
from traceoverlap.graph.program import DOWN, NO_HOLD, NOTHING, OP, POLL, SYNC, WAIT_DEVICE, Timing
from traceoverlap.graph.recording import Recording


class _Pauses(NamedTuple):
    """The host's pauses that began while the GPU had work left."""

    action: Rows  # the one after the pause
    length: Times
    done: Times  # when that work ended
    reaction: Times  # from then until the pause ended

    @property
    def prompt(self) -> Mask:
        """The pauses that ended just after the GPU's work."""
        most_ns = np.clip(self.length * limit.PROMPT_SHARE, *limit.PROMPT_NS)
        return np.asarray((self.reaction >= 0) & (self.reaction <= most_ns))

    def only(self, rows: Mask) -> "_Pauses":
        return _Pauses(*(values[rows] for values in self))


def _pauses(recording: Recording) -> _Pauses:
    program, timing = recording.program, recording.timing
    since = idle_since(program, timing)
    paused = timing.enter - since > limit.POLL_GAP_NS
    rows = np.flatnonzero(paused & (recording.call >= 0))
    done = pick(timing.end, outstanding(recording)[rows], 0) if len(rows) else rows
    found = _Pauses(rows, timing.enter[rows] - since[rows], done, timing.enter[rows] - done)
    gpu_had_work_left = done - since[rows] > limit.POLL_GAP_NS
    return found.only(gpu_had_work_left)


def _insert_waits(recording: Recording, pauses: _Pauses) -> Inferred:
    """Put an action that waits for the device into each pause."""
    if not len(pauses.action):
        return nothing(recording)
    # The action after each pause is taken twice, and the first of the two is turned into the wait.
    times_taken = np.ones(recording.program.size, np.int32)
    times_taken[pauses.action] = 2
    rows = np.repeat(np.arange(len(times_taken)), times_taken)
    moved = np.cumsum(times_taken, dtype=np.int32) - 1
    waits = moved[pauses.action] - 1
    program = recording.program.take(rows).replace(origin=np.arange(len(rows)))
    program = program.edit(waits, enqueues=NOTHING, hold=NO_HOLD, kind=-1, bytes=0, work=0, needs=-1, awaits=-1)
    program = program.edit(waits, wait=WAIT_DEVICE, flags=SYNC | POLL).edit(waits + 1, follows=-1)
    timing = Timing(*(values[rows] for values in recording.timing))
    timing.enter[waits] = timing.enter[waits + 1] - pauses.length
    timing.leave[waits] = pauses.done + pauses.reaction // 2
    op, call = recording.op[rows], recording.call[rows]
    op[program.enqueues != OP] = call[waits] = -1
    action_of_op = frozen(pick(moved, recording.action_of_op))
    longer = replace(
        recording, program=program, timing=timing.freeze(), op=frozen(op), call=frozen(call), action_of_op=action_of_op
    )
    return Inferred(longer, waits)


def _waits(recording: Recording, pauses: _Pauses, are_waits: Callable[[_Pauses, float], bool]) -> Inferred:
    """Turn the prompt pauses of a process into waits, if `are_waits` says so.

    It is given those pauses, and their share of the pauses that are like them. A process is judged as a whole, since
    the threads of a pool take turns at waiting.
    """
    thread, prompt = recording.program.thread[pauses.action], pauses.prompt
    process = recording.process[thread]
    waited = np.zeros(len(process), np.bool_)
    for one in np.flatnonzero(np.bincount(process[prompt]) >= limit.REPEATS):
        hits = (process == one) & prompt
        long_enough = pauses.length >= limit.LIKE_PAUSE * np.median(pauses.length[hits])
        alike = np.isin(thread, thread[hits]) & long_enough
        # A kernel that is as short as a call from Python ends just before each next call, without any wait.
        outlast_a_call = np.median(pauses.length[hits]) > min(_at_once_ns(recording), limit.CALL_GAP_NS)
        if outlast_a_call and are_waits(pauses.only(hits), hits.sum() / (alike | hits).sum()):
            waited |= hits
    return _insert_waits(recording, pauses.only(waited))


def _at_once_ns(recording: Recording) -> float:
    """The longest pause that is only the time which this program takes to make its next call."""
    program, timing = recording.program, recording.timing
    gaps = (timing.enter - idle_since(program, timing))[program.enqueues == OP][: limit.SAMPLE_SIZE]
    usual_gap_ns = float(np.quantile(gaps, limit.USUAL_GAP_QUANTILE)) if len(gaps) else 0
    return max(limit.POLL_GAP_NS, limit.AT_ONCE_FACTOR * usual_gap_ns)


def awaited_results(recording: Recording) -> Inferred:
    """Pauses that keep ending with a download just after the GPU's work are waits for that result, as in JAX's futures
    or Julia's condition variables."""
    program, pauses = recording.program, _pauses(recording)
    is_op = program.enqueues == OP
    next_op = np.where(is_op[pauses.action], pauses.action, following(program.thread, is_op)[pauses.action])
    fetches = pick(program.lane, next_op) == DOWN
    return _waits(recording, pauses.only(fetches), lambda hits, share: share >= limit.MOSTLY)


def polls(recording: Recording) -> Inferred:
    """Pauses that keep ending just after the GPU's work, at once or however long that takes, are polls. nsys leaves
    queries out by default."""
    at_once_ns = _at_once_ns(recording)

    def are_polls(hits: _Pauses, share: float) -> bool:
        # A poll keeps its distance from the GPU's end. Host work that merely lasts as long keeps its own length.
        length_spread, reaction_spread = spread(hits.length), spread(hits.reaction)
        tied_to_the_gpu = reaction_spread < limit.TIED_SPREAD * length_spread
        not_against_it = reaction_spread <= length_spread + limit.JITTER_NS
        always_at_once = share >= limit.NEARLY_ALWAYS and np.median(hits.reaction) <= at_once_ns
        return share >= limit.MOSTLY and bool(tied_to_the_gpu or (always_at_once and not_against_it))

    return _waits(recording, _pauses(recording), are_polls)
