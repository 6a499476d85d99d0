"""NCCL moves data between GPUs with kernels, which also wait for the other ranks. They count as kernel time, and every
replay holds their durations fixed, although a faster rank would only wait longer in them.

**What to do:** analyse all ranks together, and fix the slowest first.
"""

from traceoverlap.core.frameworks import communicating
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.measure.devices import busy_times
from traceoverlap.result.types import Note


def find(clues: Clues) -> Note | None:
    run = clues.run
    if not (count := run.total(lambda study: communicating(study.trace).sum())):
        return None
    busy_ns = max(int(gpu.communication.within(*run.spans).sum()) for gpu in busy_times(run.divided.outline).values())
    text = (
        f"{counted(count, 'NCCL kernel')} are communication, up to {format_time(busy_ns)} per GPU. "
        "They count as kernel time, and predictions hold their durations fixed."
    )
    return Note("communication", text, {"count": count, "busy_ns": busy_ns})
