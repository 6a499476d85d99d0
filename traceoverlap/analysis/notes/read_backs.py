"""The host reads a small result back and waits for it before it launches the next kernel, as a solver does to test for
convergence. That is taken to be a decision which the host needs, so no fix in `possible` removes it. But the GPU stands
idle from each read-back until the next launch.

**What to do:** read the value less often, test the previous iteration's value while this one runs, or decide on the
GPU. If the host does not need it at once, `whatif --fix pin,async,no-sync` predicts the run without the waits.
"""

import numpy as np

from traceoverlap.analysis.idle.reasons import Reason
from traceoverlap.analysis.notes.clues import NOTICEABLE, Clues
from traceoverlap.analysis.result import Note
from traceoverlap.graph.program import DOWN
from traceoverlap.replay.fixes.chains import decisions
from traceoverlap.units import counted

_ADVICE = "Read the value less often or one iteration late, or decide on the GPU."


def find(clues: Clues) -> Note | None:
    program, idle_ns = clues.study.seen.program, clues.idle.total_ns(Reason.READ_BACK)
    count = int(np.count_nonzero(decisions(program) & (program.lane == DOWN)))
    if count < 3 or idle_ns < NOTICEABLE * clues.study.wall_ns:
        return None
    text = (
        f"Around {counted(count, 'small read-back')} the GPU stood idle for {clues.amount(idle_ns)}. They look like "
        "decisions that the host needs, so no gain is counted."
    )
    return Note("read-backs", text, {"count": count, "idle_ns": idle_ns}, clues.longest(Reason.READ_BACK), _ADVICE)
