"""A profiler adds a few microseconds to every call. A program whose time goes into issuing calls therefore runs
markedly faster without it, and gains less from a fix than its trace suggests. All predictions are for a profiled run.

**What to do:** confirm the gain with your own timer, without the profiler.
"""

from traceoverlap.analysis.notes.clues import Clues
from traceoverlap.analysis.result import Note

_PER_CALL_NS = 3_000
_NOTICEABLE = 0.1


def find(clues: Clues) -> Note | None:
    study = clues.study
    processes = max(len(set(study.recording.process[:-1])), 1)
    if study.trace.calls.num_rows * _PER_CALL_NS / processes < _NOTICEABLE * study.wall_ns:
        return None
    if study.host_share < 0.5:
        return None
    text = (
        f"The host's {study.trace.calls.num_rows:,} calls set the pace, and the profiler slows each of them. "
        "All times here are for a profiled run; without it both the time and the gain are smaller."
    )
    return Note("profiler-overhead", text, {"calls": study.trace.calls.num_rows})
