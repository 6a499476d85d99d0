"""Times as every report gives them: for one step where the window is made of steps."""

from collections.abc import Sequence

from traceoverlap.core.units import format_range, format_time
from traceoverlap.report.document import Line
from traceoverlap.result.types import Result, Stepwise


def each(result: Stepwise, time_ns: float) -> str:
    return format_time(result.per_step(time_ns))


def a_step(result: Stepwise) -> str:
    """What follows such a time: `` a step``, or nothing."""
    return " a step" if result.step_count else ""


def per_step_range(result: Stepwise, range_ns: tuple[int, int]) -> str:
    return format_range((result.per_step(range_ns[0]), result.per_step(range_ns[1])))


def amount(result: Result, time_ns: int) -> str:
    return f"{each(result, time_ns)}{a_step(result)} ({time_ns / result.wall_ns:.0%})"


def replay_line(replay_ns: int, wall_ns: int, confidence: str, reasons: Sequence[str] = ()) -> Line:
    replay = f"{format_time(replay_ns)} for the recorded {format_time(wall_ns)} ({replay_ns / wall_ns - 1:+z.1%})"
    return Line("Replay", " ".join([f"{replay}; confidence {confidence}.", *reasons]))
