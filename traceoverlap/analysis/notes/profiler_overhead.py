"""nsys adds a few microseconds to every call. A program whose time goes into issuing calls therefore runs markedly
faster without it, and gains less from a fix than its trace suggests. All predictions are for a profiled run.

**What to do:** confirm the gain with your own timer, without the profiler.
"""

from traceoverlap.analysis.result import Note
from traceoverlap.analysis.study import Study
from traceoverlap.graph.critical import walk_back
from traceoverlap.graph.program import NO_LANE

_PER_CALL_NS = 3_000
_NOTICEABLE = 0.1


def find(study: Study) -> Note | None:
    processes = max(len(set(study.recording.process[:-1])), 1)
    if study.trace.calls.num_rows * _PER_CALL_NS / processes < _NOTICEABLE * study.wall_ns:
        return None
    if walk_back(study.seen, most_rows=0).totals[NO_LANE] < study.wall_ns / 2:
        return None
    text = (
        f"The host's {study.trace.calls.num_rows:,} calls set the pace, and the profiler slows each of them. "
        "All times here are for a profiled run; without nsys both the time and the gain are smaller."
    )
    return Note("profiler-overhead", text, {"calls": study.trace.calls.num_rows})
