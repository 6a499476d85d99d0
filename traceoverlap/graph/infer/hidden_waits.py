"""Pauses in which the host waits for the GPU without a CUDA call that the trace holds."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.trace import Array
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, idle_since, nothing, outstanding, spread
from traceoverlap.graph.neighbours import following, pick
from traceoverlap.graph.program import DOWN, NO_HOLD, NOTHING, OP, POLL, SYNC, WAIT_DEVICE, Timing
from traceoverlap.graph.recording import Recording


class _Pauses(NamedTuple):
    """The host's pauses that began while the GPU had work left."""

    action: Array  # the one after the pause
    length: Array
    done: Array  # when that work ended
    reaction: Array  # from then until the pause ended

    @property
    def prompt(self) -> Array:
        most_ns = np.clip(self.length * limit.PROMPT_SHARE, *limit.PROMPT_NS)
        return np.asarray((self.reaction >= 0) & (self.reaction <= most_ns))

    def only(self, rows: Array) -> "_Pauses":
        return _Pauses(*(values[rows] for values in self))


def _pauses(recording: Recording) -> _Pauses:
    program, timing = recording.program, recording.timing
    since = idle_since(program, timing)
    rows = np.flatnonzero((timing.enter - since > limit.POLL_GAP_NS) & (recording.call >= 0))
    done = pick(timing.end, outstanding(recording)[rows], 0) if len(rows) else rows
    found = _Pauses(rows, timing.enter[rows] - since[rows], done, timing.enter[rows] - done)
    return found.only(done - since[rows] > limit.POLL_GAP_NS)


def _insert_waits(recording: Recording, pauses: _Pauses) -> Inferred:
    """Put an action that waits for the device into each pause."""
    if not len(pauses.action):
        return nothing(recording)
    copies = np.ones(recording.program.size, np.int32)
    copies[pauses.action] = 2
    rows, moved = np.repeat(np.arange(len(copies)), copies), np.cumsum(copies, dtype=np.int32) - 1
    waits = moved[pauses.action] - 1
    program = recording.program.take(rows).replace(origin=np.arange(len(rows)))
    nothing_issued = {
        "enqueues": NOTHING,
        "hold": NO_HOLD,
        "kind": -1,
        "bytes": 0,
        "work": 0,
        "needs": -1,
        "awaits": -1,
    }
    program = program.edit(waits + 1, follows=-1).edit(waits, wait=WAIT_DEVICE, flags=SYNC | POLL, **nothing_issued)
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
    """`are_waits` judges one process's prompt pauses, given their share of its like pauses. A pool of threads may
    take turns at them."""
    process, prompt = recording.process[recording.program.thread[pauses.action]], pauses.prompt
    waited = np.zeros(len(process), np.bool_)
    for one in np.flatnonzero(np.bincount(process[prompt]) >= limit.REPEATS):
        hits = (process == one) & prompt
        same_threads = np.isin(recording.program.thread[pauses.action], recording.program.thread[pauses.action[hits]])
        alike = same_threads & (pauses.length >= np.median(pauses.length[hits]) / 2)
        if are_waits(pauses.only(hits), hits.sum() / (alike | hits).sum()):
            waited |= hits
    return _insert_waits(recording, pauses.only(waited))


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
    program, timing = recording.program, recording.timing
    gaps = (timing.enter - idle_since(program, timing))[program.enqueues == OP][:10_000]
    at_once_ns = max(limit.POLL_GAP_NS, 2 * np.quantile(gaps, 0.4)) if len(gaps) else 0

    def are_polls(hits: _Pauses, share: float) -> bool:
        # Host work that merely lasts as long as the GPU's varies as much as its distance from the GPU's end does.
        varies, wavers = spread(hits.length), spread(hits.reaction)
        at_once = np.median(hits.reaction) <= at_once_ns and wavers <= varies + 1_000 and share >= limit.NEARLY_ALWAYS
        return share >= limit.MOSTLY and bool(at_once or wavers < varies / 2)

    return _waits(recording, _pauses(recording), are_polls)
