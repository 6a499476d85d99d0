"""NCCL moves data between GPUs with kernels, which also wait for the other ranks. They count as kernel time, and every
replay holds their durations fixed, although a faster rank would only wait longer in them.

**What to do:** analyse all ranks together, and fix the slowest first.
"""

from traceoverlap.core.frameworks import communicating
from traceoverlap.core.trace import column
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.measure.overlap import recorded_spans
from traceoverlap.result.types import Note


def find(clues: Clues) -> Note | None:
    study = clues.study
    nccl = communicating(study.trace)
    if not nccl.any():
        return None
    spans = recorded_spans(study.trace)
    busy_ns = max(spans.busy(nccl & (spans.device == one)).length for one in column(study.trace.devices, "id"))
    text = (
        f"{counted(int(nccl.sum()), 'NCCL kernel')} are communication, up to {format_time(busy_ns)} per GPU. "
        "They count as kernel time, and predictions hold their durations fixed."
    )
    return Note("communication", text, {"count": int(nccl.sum()), "busy_ns": busy_ns})
