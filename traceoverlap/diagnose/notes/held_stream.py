"""A host function (`cudaLaunchHostFunc`, `cudaStreamAddCallback`) or a wait for a value (`cuStreamWaitValue32`) holds
its stream until it is done. The trace does not time it, so its length is taken from how late the next operation began.

**What to do:** put it in a stream of its own, behind an event, or let it only hand its work to another thread.
"""

import numpy as np

from traceoverlap.diagnose.cause import name_calls
from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.graph.program import MARK
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.result.types import Note

_ADVICE = "Put them in a stream of their own, behind an event, or let them only hand their work to another thread."
ROLE = Role(idle_reason="held-stream")


def find(clues: Clues) -> Note | None:
    idle_ns = clues.idle.total_ns(Reason.HELD_STREAM)
    if idle_ns < NOTICEABLE * clues.run.own_wall_ns:
        return None
    study = clues.idle.with_most(Reason.HELD_STREAM).study
    program = study.seen.program
    holders = np.flatnonzero((program.enqueues == MARK) & (program.work > 0))
    text = f"{name_calls(study, holders)} held their stream, and the GPU stood idle for {clues.amount(idle_ns)}."
    return Note(
        "held-stream", text, {"count": len(holders), "idle_ns": idle_ns}, clues.longest(Reason.HELD_STREAM), _ADVICE
    )
