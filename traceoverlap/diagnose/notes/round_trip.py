"""The same arrays go up before every kernel and come down after it, so each step probably reads the result of the one
before. Such steps are no independent chunks: running them side by side, or cutting them up, would change the results.
While those copies remain, a fix that overlaps steps is only an idea, and not part of the plan.

**What to do:** keep the arrays on the GPU; see the cause `needless-copies`.
"""

import numpy as np

from traceoverlap.core.trace import Rows
from traceoverlap.diagnose.cause import gpu_ns
from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.graph.program import ROUND_TRIP
from traceoverlap.measure.describe import instance
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note


def _copies(study: Study) -> Rows:
    return np.flatnonzero(study.seen.program.has(ROUND_TRIP))


def find(clues: Clues) -> Note | None:
    run = clues.run
    study, copying_ns = run.most(lambda study: gpu_ns(study, _copies(study)))
    if copying_ns < NOTICEABLE * run.wall_ns:
        return None
    copies, work = _copies(study), study.seen.program.work
    text = (
        f"The same arrays go up and come down around each kernel, for {clues.amount(copying_ns)}. So each launch "
        "probably reads the result of the one before: do not run them side by side, or cut them into chunks."
    )
    figures = {"count": run.total(lambda study: len(_copies(study))), "predicted_ns": run.length([Fix("resident")])}
    worst = int(copies[work[copies].argmax()])
    return Note("round-trip", text, figures, instance(study, worst, int(work[worst])), fix="resident")
