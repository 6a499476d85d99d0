"""The host reads a small result back and waits for it before it launches the next kernel, as a solver does to test for
convergence. That is taken to be a decision which the host needs, so no fix in `possible` removes it. But the GPU stands
idle from each read-back until the next launch.

**What to do:** read the value less often, test the previous iteration's value while this one runs, or decide on the
GPU. If the host does not need it at once, `whatif --fix pin,async,no-sync` predicts the run without the waits.
"""

import numpy as np

from traceoverlap.analysis.describe import instance
from traceoverlap.analysis.result import Note
from traceoverlap.analysis.study import Study
from traceoverlap.graph.neighbours import following, previous
from traceoverlap.graph.program import DOWN
from traceoverlap.replay.fixes.chains import decisions, is_kernel
from traceoverlap.units import counted, format_time

_NOTICEABLE = 0.1


def find(study: Study) -> Note | None:
    program, timing = study.seen.program, study.seen.timing
    reads = np.flatnonzero(decisions(program) & (program.lane == DOWN))
    if not len(reads):
        return None
    kernels = following(program.thread, is_kernel(program))[reads]
    awaited = previous(program.thread, program.blocks)[kernels] >= reads
    kernels, first = np.unique(kernels[awaited], return_index=True)
    reads = reads[awaited][first]
    busy_until = np.maximum(timing.end[reads], study.seen.end_of(study.seen.blockers.engine[kernels]))
    idle = np.maximum(timing.start[kernels] - busy_until, 0)
    processes = len(np.unique(study.recording.process[program.thread[reads]]))
    idle_ns = int(idle.sum()) // max(processes, 1)
    if len(reads) < 3 or idle_ns < _NOTICEABLE * study.wall_ns:
        return None
    text = (
        f"After {counted(len(reads), 'small read-back')} the GPU stood idle for {format_time(idle_ns)} "
        f"({idle_ns / study.wall_ns:.0%}) until the next launch. They look like decisions that the host needs, so no "
        "gain is counted; reading less often, or one iteration late, would recover some of it."
    )
    worst = instance(study, int(reads[idle.argmax()]), int(idle.max()))
    return Note("read-backs", text, {"count": len(reads), "idle_ns": idle_ns}, worst)
