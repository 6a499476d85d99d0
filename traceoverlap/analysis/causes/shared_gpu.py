"""Kernels of different processes never run together. The GPU gives each process a turn, and every change of turn leaves
it idle for a tenth of a millisecond or so.

**In a timeline:** a ready kernel waits for another process's kernel, and then some more.

**Fix (`mps`):** run the processes under the Multi-Process Service (Linux only), merge them into one, or give each a
GPU.

**Take care:** only processes in the trace can be seen. One that was not traced shows as unexplained time.
"""

import numpy as np

from traceoverlap.analysis.cause import Cause, Suspects, always
from traceoverlap.analysis.study import Study
from traceoverlap.core.units import counted, format_time
from traceoverlap.graph.program import SM
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen, program = study.seen, study.seen.program
    steps = np.flatnonzero((program.lane == SM) & (seen.blockers.engine >= 0))
    process = seen.streams.process[program.stream]
    steps = steps[process[steps] != process[seen.blockers.engine[steps]]]
    ahead, end = seen.blockers.engine[steps], seen.timing.start[steps]
    start = np.minimum(seen.ready(steps), end)
    text = (
        f"{counted(len(steps), 'kernel')} waited {format_time((end - start).sum())} for another process's turn to end."
    )
    return Suspects(steps, start, end, text, ahead)


CAUSE = Cause(
    "shared-gpu",
    "other",
    "Processes take turns on the GPU",
    __doc__,
    always(Fix("mps")),
    _suspects,
    ("mps",),
)
