"""Pauses in which the host waits for input that comes at a pace of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Array, Mask, Rows, Times, column
from traceoverlap.graph.dataflow import DataFlow, is_bulk
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, spread
from traceoverlap.graph.program import DOWN, OP, Program, Timing
from traceoverlap.graph.recording import Recording


class Supply(NamedTuple):
    """How one thread gets its new data."""

    actions: Rows  # for each batch, the action with the longest pause on the way to its upload
    waited: Mask  # which of them paused for long
    starved: bool  # those pauses take a noticeable part of the time
    paced: bool  # and they shrink when the rest of the step grows, as a producer's do and work does not


def _works_on_a_result(long: Mask, downloaded: Array) -> Mask:
    """Which long pauses follow a larger download than any step without one makes, as those of a convergence test or a
    snapshot do. The program causes such a pause itself, whereas a producer cannot know what the step has done."""
    if long.all():
        return ~long
    return np.asarray(long & (downloaded > downloaded[~long].max()))


def _supply(actions: Rows, pause: Times, enter: Times, downloaded: Array) -> Supply:
    """`downloaded` has the bytes of the download that comes last before each pause, or 0 after any other operation."""
    period = np.diff(enter)
    long = pause > max(limit.INPUT_WAIT_NS, limit.INPUT_WAIT_SHARE * period.mean())
    long &= ~_works_on_a_result(long, downloaded)
    starved = long.sum() >= limit.REPEATS and pause[long].sum() >= limit.STARVED_SHARE * period.sum()
    if not starved:
        return Supply(actions, long, starved=False, paced=False)
    ready_at_once = pause < np.median(pause[long]) / limit.BURST_FACTOR
    in_bursts = ready_at_once.sum() >= limit.REPEATS and len(actions) <= limit.MOST_WORKERS * long.sum()
    keeps_its_period = long.all() and spread(period) < limit.PERIOD_SPREAD * spread(pause[1:])
    return Supply(actions, long, starved=True, paced=bool(in_bursts or keeps_its_period))


def supplies(program: Program, timing: Timing) -> Iterator[Supply]:
    """One for each thread that uploads new input again and again."""
    leads_to = DataFlow(program).leads_to_input
    rows = np.flatnonzero(leads_to >= 0)
    pause = program.gap - program.copy_gap
    rows = rows[np.lexsort((pause[rows], leads_to[rows]))]  # by upload, and within each by pause
    last_of_its_upload = np.diff(leads_to[rows], append=-1) != 0
    longest = rows[last_of_its_upload]
    result_bytes = program.bytes * (is_bulk(program) & (program.lane == DOWN))
    last_op = previous(program.thread, program.enqueues == OP)
    for thread in np.flatnonzero(np.bincount(program.thread[longest]) > limit.REPEATS):
        actions = longest[program.thread[longest] == thread]
        yield _supply(actions, pause[actions], timing.enter[actions], pick(result_bytes, last_op[actions], 0))


def _has_a_pinning_thread(recording: Recording) -> bool:
    """A DataLoader with workers pins their batches in a thread that issues nothing, and only looks for free buffers."""
    calls = recording.trace.calls
    looks = np.isin(column(calls, "kind"), (CallKind.EVENT_QUERY, CallKind.ALLOC))
    issuing = recording.program.thread[recording.program.enqueues == OP]
    idle_threads = ~np.isin(column(calls, "thread"), issuing)
    return recording.framework == "pytorch" and bool((looks & idle_threads).sum() >= limit.REPEATS)


def paced_input(recording: Recording) -> Inferred:
    """Input that comes in bursts, at a fixed period or from a loader's workers is a producer's: a batch that was
    waited for is there when it was in the recording, however early the host asks for it."""
    starved = [one for one in supplies(recording.program, recording.timing) if one.starved]
    from_workers = bool(starved) and _has_a_pinning_thread(recording)
    found = [one.actions[one.waited] for one in starved if one.paced or from_workers]
    actions = np.concatenate([np.empty(0, np.int64), *found])
    actions = actions[recording.program.follows[actions] < 0]
    return edited(recording, actions, due=recording.timing.enter[actions])
