"""Without peer access, a copy from one GPU to another goes through the host: one call makes a download and an upload.
They count as copies over the link, but no fix for host buffers applies to them.

**What to do:** enable peer access (`cudaDeviceEnablePeerAccess`) where the GPUs have it, which most GeForce cards do
not, or move less between them.
"""

import numpy as np

from traceoverlap.core.trace import Rows
from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.diagnose.cause import gpu_ns
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.graph.program import DOWN, UNDIVIDED, UP
from traceoverlap.measure.describe import instance
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Note

_ADVICE = "Enable peer access, if these GPUs have it, or move less between them."


def _staged(study: Study) -> tuple[Rows, Rows]:
    """The two halves of each such copy."""
    program = study.seen.program
    down, up = (np.flatnonzero(program.has(UNDIVIDED) & (program.lane == lane)) for lane in (DOWN, UP))
    _, first, second = np.intersect1d(study.recording.call[down], study.recording.call[up], return_indices=True)
    down, up, device = down[first], up[second], study.seen.streams.device[program.stream]
    return down[device[down] != device[up]], up[device[down] != device[up]]


def find(clues: Clues) -> Note | None:
    run = clues.run
    study, count = run.most(lambda study: len(_staged(study)[0]))
    if not count:
        return None
    program, down = study.seen.program, _staged(study)[0]
    worst = int(down[program.bytes[down].argmax()])
    busy_ns = run.total(lambda study: gpu_ns(study, np.concatenate(_staged(study))))
    moved = run.total(lambda study: study.seen.program.bytes[_staged(study)[0]].sum())
    text = (
        f"{counted(count, 'copy', 'copies')} between GPUs ({format_bytes(moved)}) went through "
        f"the host, as a download and an upload each, and took {format_time(busy_ns)}."
    )
    figures = {"count": count, "busy_ns": busy_ns}
    return Note("staged-peer-copies", text, figures, instance(study, worst, int(program.work[worst])), _ADVICE)
