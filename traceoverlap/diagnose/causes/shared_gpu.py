"""Kernels of different processes never run together. The GPU gives each process a turn, and every change of turn leaves
it idle for a tenth of a millisecond or so.

**In a timeline:** a ready kernel waits for another process's kernel, and then some more.

**Fix (`mps`):** run the processes under the Multi-Process Service (Linux only), merge them into one, or give each a
GPU.

**Take care:** only processes in the trace can be seen. One that was not traced shows as unexplained time.
"""

import numpy as np

from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always
from traceoverlap.graph.program import SM
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen, program = study.seen, study.seen.program
    actions = np.flatnonzero((program.lane == SM) & (seen.blockers.engine >= 0))
    process = seen.streams.process[program.stream]
    actions = actions[process[actions] != process[seen.blockers.engine[actions]]]
    ahead, end = seen.blockers.engine[actions], seen.timing.start[actions]
    start = np.minimum(seen.ready(actions), end)
    waited = format_time((end - start).sum())
    text = f"{counted(len(actions), 'kernel')} waited {waited} for another process's turn to end."
    return Suspects(actions, start, end, text, ahead)


CAUSE = Cause(
    "shared-gpu",
    "other",
    "Processes take turns on the GPU",
    __doc__,
    always(Fix("mps")),
    _suspects,
    ("mps",),
)
