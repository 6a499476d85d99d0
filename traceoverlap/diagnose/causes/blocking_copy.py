"""`cudaMemcpy` goes to the default stream, waits for all earlier work there, and returns only when the copy is done.
The host cannot issue anything to overlap with it, even if the memory is pinned.

**In a timeline:** copy calls without `Async` that cover their own copy and the kernel before it.

**Fix (`async`):** use `cudaMemcpyAsync` in the stream of the kernel that the copy feeds or drains.

**Take care:** wait for the stream before the host reads the result. With pageable memory the call blocks all the same.
So does any copy between two host buffers: use `memcpy` for those.
"""

import numpy as np

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, calls_as_suspects, gpu_ns, host_ns, name_calls
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.copies import blocking_copies


def _suspects(study: Study, fix: Fix) -> Suspects:
    program = study.seen.program
    actions = np.flatnonzero(blocking_copies(program) & ~study.flow.decisions)
    text = (
        f"{name_calls(study, actions)} held the host for {format_time(host_ns(study, actions))}, "
        f"for copies that took {format_time(gpu_ns(study, actions))}."
    )
    return calls_as_suspects(study, actions, text)


CAUSE = Cause(
    "blocking-copy",
    "serialized",
    "Synchronous copies hold the host",
    __doc__,
    always(Fix("async")),
    _suspects,
    ("async",),
    conditions={"async": "the host does not need each result"},
)
