"""How a GPU shares itself out, judged from the waits in its trace.

The default is one engine per direction that takes whichever copy is ready. Anything stricter needs an operation
that was seen to wait for that reason, and a recording that never contradicts it.
"""

from dataclasses import replace

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Array, Mask, Rows
from traceoverlap.graph.blockers import ahead_on
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import DOWN, ENGINES, OP, PAGEABLE, SM, UP, Streams
from traceoverlap.replay.hardware import Device

_STALL_NS = 50_000  # a shorter wait is ordinary latency
_MOST_PAIRS = 256  # of streams that are tested for a shared queue
_PROMPT_NS = 30_000  # an operation that starts within this time of another's end was waiting for it


def busy(seen: Observed, rows: Rows) -> Intervals:
    return union(seen.timing.start[rows], seen.timing.end[rows])


def starts_when_ready(seen: Observed, rows: Rows) -> Mask:
    """False for a pageable upload, which starts once the host has staged a part of it, and so shows no wait."""
    return np.asarray(~((seen.program.lane[rows] == UP) & seen.program.has(PAGEABLE)[rows]))


def _never_together(one: Intervals, other: Intervals) -> bool:
    return one.intersect(other).length <= 0.01 * min(one.length, other.length)


def _waited_for_other_lane(seen: Observed, rows: Rows, prompt_ns: int) -> bool:
    """Whether one of these operations was ready, with its own engine free, until one of another kind ended."""
    among = np.full(seen.program.size, -1, np.int8)
    among[rows] = 0
    ahead, start = ahead_on(among, seen.timing)[rows], seen.timing.start[rows]
    could_start = np.maximum(seen.ready(rows), seen.end_of(seen.blockers.engine[rows]))
    ended = seen.end_of(ahead)
    held = (ended - could_start > _STALL_NS) & (np.abs(start - ended) < prompt_ns) & starts_when_ready(seen, rows)
    return bool(held.sum() >= 2 or (ended - could_start)[held].sum() > 10 * _STALL_NS)


def _switch_ns(seen: Observed, kernels: Rows) -> int:
    """How long the GPU takes to turn to another process's kernel, or -1 if it was not seen to do so."""
    process = seen.streams.process[seen.program.stream[kernels]]
    if (process == process[:1]).all():
        return -1
    ahead = seen.blockers.engine[kernels]
    foreign = (ahead >= 0) & (seen.streams.process[seen.program.stream[ahead]] != process)
    queued = foreign & (seen.ready(kernels) < seen.end_of(ahead))
    pauses = seen.timing.start[kernels[queued]] - seen.end_of(ahead[queued])
    return int(np.median(pauses)) if len(pauses) and np.median(pauses) > 0 else -1


def fit_engines(seen: Observed, device: Device, rows: Rows, reported_engines: int, batches: bool) -> Device:
    """`rows` are the device's operations; `batches` says that the driver is WDDM, natively or under WSL2."""
    lane = seen.program.lane[rows]
    copies, kernels = rows[lane <= DOWN], rows[lane >= SM]
    device = replace(device, switch_ns=_switch_ns(seen, kernels))
    prompt_ns = _PROMPT_NS * (10 if batches else 1)
    if _never_together(busy(seen, rows[lane == UP]), busy(seen, rows[lane == DOWN])):
        device = replace(device, one_engine=reported_engines == 1 or _waited_for_other_lane(seen, copies, prompt_ns))
    if batches and len(rows):
        first = rows[seen.timing.start[rows].argmin()][None]
        if (seen.timing.start[first] - seen.ready(first))[0] > 2 * _STALL_NS:
            device = replace(device, awake_ns=int(seen.timing.start[first][0]))
        if _never_together(busy(seen, copies), busy(seen, kernels)) and _waited_for_other_lane(seen, rows, prompt_ns):
            device = replace(device, serial=True, one_engine=reported_engines == 1)
    return device


def _stuck_pairs(seen: Observed, copies: Rows) -> Array:
    """Pairs of streams: a ready copy of one waited, with the engine idle, for an unready earlier copy of the other."""
    ahead = seen.blockers.engine[copies]
    issued_later = (ahead >= 0) & (ahead < copies)
    follows = issued_later & (seen.timing.start[copies] - seen.end_of(ahead) < _PROMPT_NS)
    behind, ahead = copies[follows], ahead[follows]
    ready, ahead_ready = seen.ready(behind), seen.ready(ahead)
    idle = ahead_ready - ready - busy(seen, copies).within(ready, ahead_ready)
    ahead_started_once_ready = seen.timing.start[ahead] - ahead_ready < _PROMPT_NS
    stuck = (ahead_ready > ready) & (idle > _STALL_NS) & ahead_started_once_ready
    return np.stack([seen.program.stream[behind[stuck]], seen.program.stream[ahead[stuck]]], axis=1)


def _in_issue_order(seen: Observed, copies: Rows, members: Mask) -> bool:
    rows = copies[members[seen.program.stream[copies]]]
    start = seen.timing.start[rows]
    return bool((start >= pick(start, previous(seen.engine[rows]), 0)).all())


def fit_queues(seen: Observed) -> Streams:
    """Find the streams whose copies share a hardware queue: all of a context, or else those seen to block."""
    streams = seen.streams
    on_a_copy_engine = seen.engine % ENGINES != SM
    copies = np.flatnonzero((seen.program.enqueues == OP) & (seen.program.lane <= DOWN) & on_a_copy_engine)
    found = [_stuck_pairs(seen, copies[seen.engine[copies] == one]) for one in np.unique(seen.engine[copies])]
    pairs = np.unique(np.concatenate(found), axis=0) if found else ()
    queue = np.full(streams.size, -1, np.int32)
    refuted = set()
    for one, other in pairs[:_MOST_PAIRS]:
        if streams.context[one] != streams.context[other] or queue[one] == queue[other] >= 0:
            continue
        members = streams.context == streams.context[one]
        if streams.context[one] in refuted or not _in_issue_order(seen, copies, members):
            refuted.add(streams.context[one])
            members = (queue >= 0) & np.isin(queue, queue[[one, other]])
            members[[one, other]] = True
            if not _in_issue_order(seen, copies, members):
                continue
        queue[members] = members.argmax()
    return streams.replace(queue=queue)
