"""A profiler adds a few microseconds to every call, and the PyTorch profiler more to every operator. A program whose
time goes into issuing calls therefore runs markedly faster without it, and gains less from a fix than its trace
suggests. All predictions are for a profiled run.

**What to do:** confirm the gain with your own timer, without the profiler.
"""

from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note
from traceoverlap.structure.ranges import operator_rows

_PER_CALL_NS = 3_000
_PER_OPERATOR_NS = 1_500  # benchmarks/profiler_cost.py: what recording the CPU adds, over the number of operators
_NOTICEABLE = 0.1
ROLE = Role(inflates_launches=True)


def _launches_cost_much(clues: Clues) -> bool:
    others = [fix for fix in clues.fixes if fix != Fix("graph")]
    run = clues.run
    return len(others) < len(clues.fixes) and run.length(others) - clues.possible_ns > _NOTICEABLE * run.wall_ns


def find(clues: Clues) -> Note | None:
    run = clues.run
    processes = max(len(set(run.main.recording.process[:-1])), 1)
    calls = run.total(lambda study: study.trace.calls.num_rows)
    operators = run.total(lambda study: len(operator_rows(study.trace)))
    overhead_ns = (calls * _PER_CALL_NS + operators * _PER_OPERATOR_NS) / processes
    sets_the_pace = (
        overhead_ns >= _NOTICEABLE * run.wall_ns and 2 * run.total(lambda study: study.host_ns) >= run.wall_ns
    )
    if not (sets_the_pace or (operators and _launches_cost_much(clues))):
        return None
    recorded = f"{calls:,} calls" + f" and {operators:,} operators" * bool(operators)
    text = (
        f"The host's {recorded} set the pace, and the profiler slows each of them. "
        "All times here are for a profiled run; without it both the time and the gain are smaller."
    )
    if not operators:
        return Note("profiler-overhead", text, {"calls": calls})
    advice = "Time a step without the profiler first. If that is close to its kernel time, launches cost nothing."
    return Note("profiler-overhead", text, {"calls": calls, "operators": operators}, advice=advice)
