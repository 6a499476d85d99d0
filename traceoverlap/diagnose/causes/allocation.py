"""Allocating takes the host from tens of microseconds for device memory to milliseconds for pinned memory, and
`cudaFree` and `cudaFreeHost` usually wait for the whole device. In a loop, each free is a hidden synchronize. Other
threads' launches wait for both.

**In a timeline:** free calls that last until the GPU is idle.

**Fix (`hoist-alloc`):** allocate once before the loop, a set of buffers per stream, or use the stream-ordered
`cudaMallocAsync` and `cudaFreeAsync` (CUDA 11.2). Their pool gives its memory back at every synchronize unless you
raise its release threshold.

**Take care:** the program may rely on the free's wait before it reads a result.
"""

import numpy as np

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, calls_as_suspects, held_others, host_ns, name_calls
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.allocations import loop_allocations
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen = study.seen
    actions = np.flatnonzero(loop_allocations(study.replayer.base))
    text = f"{name_calls(study, actions)} took the host {format_time(host_ns(study, actions))}"
    if waited := int((seen.end_of(seen.blockers.host[actions]) > seen.timing.enter[actions]).sum()):
        text += f"; {waited:,} of them waited for the whole GPU"
    text += "."
    if contention := study.replayer.base.contention:
        text += held_others(study, contention.share - contention.staging, "Meanwhile")
    return calls_as_suspects(study, actions, text)


CAUSE = Cause(
    "allocation",
    "serialized",
    "Memory is allocated or freed in the loop",
    __doc__,
    always(Fix("hoist-alloc")),
    _suspects,
    ("hoist-alloc",),
    usual_in_set_up=True,
)
