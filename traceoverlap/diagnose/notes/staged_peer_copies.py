"""Without peer access, a copy from one GPU to another goes through the host: one call makes a download and an upload.
They count as copies over the link, but no fix for host buffers applies to them.

**What to do:** enable peer access (`cudaDeviceEnablePeerAccess`) where the GPUs have it, which most GeForce cards do
not, or move less between them.
"""

import numpy as np

from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.diagnose.cause import gpu_ns
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.graph.program import DOWN, UNDIVIDED, UP
from traceoverlap.measure.describe import instance
from traceoverlap.result.types import Note

_ADVICE = "Enable peer access, if these GPUs have it, or move less between them."


def find(clues: Clues) -> Note | None:
    study, program = clues.study, clues.study.seen.program
    down, up = (np.flatnonzero(program.has(UNDIVIDED) & (program.lane == lane)) for lane in (DOWN, UP))
    _, first, second = np.intersect1d(study.recording.call[down], study.recording.call[up], return_indices=True)
    down, up, device = down[first], up[second], study.seen.streams.device[program.stream]
    down, up = down[device[down] != device[up]], up[device[down] != device[up]]
    if not len(down):
        return None
    busy_ns, worst = gpu_ns(study, down) + gpu_ns(study, up), int(down[program.bytes[down].argmax()])
    text = (
        f"{counted(len(down), 'copy', 'copies')} between GPUs ({format_bytes(program.bytes[down].sum())}) went through "
        f"the host, as a download and an upload each, and took {format_time(busy_ns)}."
    )
    figures = {"count": len(down), "busy_ns": busy_ns}
    return Note("staged-peer-copies", text, figures, instance(study, worst, int(program.work[worst])), _ADVICE)
