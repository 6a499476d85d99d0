"""Every copy costs the host a call of several microseconds and the engine a few more, whatever its size. With thousands
of small copies the link is idle most of the time, the host never gets ahead of the GPU, and so nothing overlaps. Once
about a thousand are pending, the queue is full and each further call blocks.

**In a timeline:** a dense row of copy calls, each as long as its copy or longer.

**Fix (`batch-copies`):** keep the pieces in one buffer and copy that, or use `cudaMemcpy2DAsync` for rows with a
pitch, or `cudaMemcpyBatchAsync` (CUDA 12.8) for scattered pieces.

**Take care:** packing scattered pieces on the host takes time that the prediction does not include. A pinned buffer
may be packed again only after its last upload has ended.
"""

import numpy as np

from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, gpu_ns, name_calls, typical
from traceoverlap.graph.dataflow import is_copy
from traceoverlap.graph.program import QUEUE_FULL
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.copies import SMALL_COPY_BYTES, copy_runs


def _suspects(study: Study, fix: Fix) -> Suspects:
    program = study.seen.program
    run = copy_runs(program)
    actions = np.flatnonzero(run >= 0 if (run >= 0).any() else is_copy(program) & (program.bytes < SMALL_COPY_BYTES))
    # The framework's time before each call is part of its price.
    timing = study.seen.timing
    start = timing.enter[actions] - np.minimum(program.gap[actions], study.replayer.base.call_costs.dispatch_ns)
    text = (
        f"{name_calls(study, actions)} of about {format_bytes(typical(program.bytes[actions]))} each took the host "
        f"{format_time((timing.leave[actions] - start).sum())} and reached "
        f"{program.bytes[actions].sum() / max(gpu_ns(study, actions), 1):.1f} GB/s"
    )
    if full := int(program.has(QUEUE_FULL)[actions].sum()):
        text += f"; {full:,} blocked with the queue backed up"
    if batches := int((run == np.arange(program.size)).sum()):
        text += f". Merged, they would be {counted(batches, 'copy', 'copies')}"
    return Suspects(actions, start, timing.leave[actions], text + ".")


CAUSE = Cause(
    "small-copies",
    "copy-engine",
    "Many small copies cost more than their bytes",
    __doc__,
    always(Fix("batch-copies")),
    _suspects,
    ("batch-copies",),
)
