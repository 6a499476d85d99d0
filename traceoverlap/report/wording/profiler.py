"""The line that says what the profiler added, and how that is known."""

from traceoverlap.core.units import format_range, format_time
from traceoverlap.report.document import Line
from traceoverlap.result.types import Prediction, Result, Sweep

_SLIGHT = 0.02  # of the recorded time
_UNSEEN = 0.01
_SOURCES = {"estimate": "estimated from the trace", "calibration": "from a calibration on that machine"}


def profiler_lines(answer: Result | Prediction | Sweep) -> list[Line]:
    """`answer` has the recorded times."""
    own, recorded_ns = answer.unprofiled, answer.per_step(answer.wall_ns)
    if own is None or own.step_ns >= recorded_ns:
        return []
    added_ns, a_step = recorded_ns - own.step_ns, " a step" if answer.step_count else ""
    added = f"added {format_time(added_ns)} of the recorded {format_time(recorded_ns)}{a_step}; that is taken out"
    if own.measured:
        return [Line("Profiler", f"{added} (fitted to your --step-time).")]
    if added_ns < _SLIGHT * recorded_ns:  # it only has to explain why two times in the report differ
        return [Line("Profiler", f"{added}.", minor=added_ns < _UNSEEN * recorded_ns)]
    settle = " Your own time, as --step-time, settles it." if answer.step_count else ""
    text = f"{added} ({_SOURCES[own.source]}: {format_range(own.range_ns)} without it).{settle}"
    return [Line("Profiler", text)]
