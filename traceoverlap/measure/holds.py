"""Why each API call took as long as it did."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import (
    ALLOC,
    BLOCKING_LAUNCH,
    FREE,
    LOADING,
    MARK,
    NO_HOLD,
    ON_EVENT,
    OP,
    PAGEABLE,
    QUEUE_FULL,
    SYNC,
)

HELD_BECAUSE = {  # the first that applies to a call is its reason
    "loading": "loaded a module, or launched a kernel for the first time",
    "queue-full": "was held until the GPU's queue had room again",
    "pageable-behind": "was held by a copy of pageable memory, which first had to wait for earlier work",
    "pageable": "was held while the driver staged pageable memory",
    "blocking-launch": "was held until its kernel was done, as every launch is under CUDA_LAUNCH_BLOCKING",
    "own-behind": "was held until its own operation was done, which first had to wait for earlier work",
    "own": "was held until its own operation was done",
    "memory-behind": "waited for the GPU's work to end before it allocated or freed memory",
    "wait": "waited for the GPU",
    "memory": "allocated or freed memory",
    "done": "found the work that it waits for already done",
    "stream-wait": "did not wait itself, but made its stream wait for an event",
    "issue": "only issued its operation, and did not wait for it",
    "poll": "asked whether the GPU was done",
    "none": "shows no wait for the GPU",
}


class Holds(NamedTuple):
    """Per row of a trace's calls."""

    reason: Array  # a place in HELD_BECAUSE
    blocker: Array  # the row in ops of what it waited for last, or -1


def find_holds(trace: Trace, seen: Observed, action_of_call: Array, op_of_action: Array) -> Holds:
    program, timing = seen.program, seen.timing
    holding = program.hold != NO_HOLD
    ahead = np.where(
        holding & (seen.end_of(seen.blockers.gpu) > seen.end_of(seen.blockers.host)),
        seen.blockers.gpu,
        seen.blockers.host,
    )
    behind = seen.end_of(ahead) > timing.enter
    pageable, memory = holding & program.has(PAGEABLE), program.has(ALLOC | FREE)
    applies = {
        "loading": program.has(LOADING),
        "queue-full": program.has(QUEUE_FULL),
        "pageable-behind": pageable & behind,
        "pageable": pageable,
        "blocking-launch": holding & program.has(BLOCKING_LAUNCH),
        "own-behind": holding & behind,
        "own": holding,
        "memory-behind": memory & behind,
        "wait": behind,
        "memory": memory,
        "done": program.has(SYNC),
        "stream-wait": (program.enqueues == MARK) & program.has(ON_EVENT),
        "issue": program.enqueues == OP,
    }
    code = {name: np.int8(place) for place, name in enumerate(HELD_BECAUSE)}
    of_action = np.select(list(applies.values()), [code[name] for name in applies], code["none"])
    polls = np.isin(column(trace.calls, "kind"), (CallKind.STREAM_QUERY, CallKind.EVENT_QUERY))
    reason = pick(of_action, action_of_call, int(code["none"]))
    reason[polls & (reason != code["wait"])] = code["poll"]
    return Holds(reason, pick(op_of_action, pick(np.where(behind, ahead, -1), action_of_call)))
