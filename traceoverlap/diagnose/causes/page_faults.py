"""Managed memory moves to the GPU when a kernel first touches it, a few pages at a time, and the kernel stands still
meanwhile. The migrations seem to overlap the kernel, but they are what makes it long.

**In a timeline:** thousands of tiny migrations under one long kernel.

**Fix (`prefetch`):** call `cudaMemPrefetchAsync` before the kernel, or use device memory and explicit copies.

**Take care:** the gain is a rough estimate, since the trace does not show how long the kernel takes without faults.
Windows and WSL2 neither prefetch nor record migrations.
"""

import numpy as np

from traceoverlap.core.schema import Memory
from traceoverlap.core.trace import column
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, gpu_ns, ops_as_suspects
from traceoverlap.graph.program import FAULTING
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    actions = np.flatnonzero(study.seen.program.has(FAULTING))
    faults = int((column(study.trace.ops, "memory") == Memory.FAULTED).sum())
    text = (
        f"{counted(len(actions), 'kernel')} ran for {format_time(gpu_ns(study, actions))} while pages faulted in; "
        f"the window has {counted(faults, 'migration')} that no prefetch asked for."
    )
    return ops_as_suspects(study, actions, text)


CAUSE = Cause(
    "page-faults",
    "other",
    "Kernels stall on managed memory",
    __doc__,
    always(Fix("prefetch")),
    _suspects,
    ("prefetch",),
)
