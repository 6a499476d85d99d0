"""Did the fix work? Two diagnoses side by side, with what the first had predicted for the second."""

from collections.abc import Iterator
from dataclasses import dataclass

from traceoverlap.analysis.certainty import RUN_TO_RUN, predicted_range
from traceoverlap.analysis.diagnose import LIMITS, Diagnosis
from traceoverlap.analysis.result import Document, Result
from traceoverlap.analysis.timeline import length_without
from traceoverlap.analysis.totals import overlap_share
from traceoverlap.analysis.work import differences
from traceoverlap.units import format_time

_REMNANT = 0.1  # a cause went if no more than this share of its loss is left
_SLIGHT = 0.05  # of the window; a larger remnant has stayed, however much it shrank


@dataclass(frozen=True)
class CauseChange:
    """A cause of either run. `status` is `went`, `stayed` or `appeared`."""

    cause: str
    title: str
    status: str
    fix: str
    before_lost_ns: int
    after_lost_ns: int


@dataclass(frozen=True, repr=False)
class Comparison(Document):
    """Two runs of a program. `outcome` is `faster`, `slower` or `same`."""

    verdict: str
    outcome: str
    wall_change_ns: int  # negative if the second run is faster
    speedup: float
    before_overlap_share: float | None  # over all GPUs; None if there is nothing to overlap
    after_overlap_share: float | None
    causes: tuple[CauseChange, ...]
    predicted_ns: int | None  # the first run, replayed without the causes that went; None if none went
    predicted_range_ns: tuple[int, int] | None
    same_work: bool
    next_step: str
    warnings: tuple[str, ...]
    before: Result
    after: Result


def _causes(before: Result, after: Result) -> tuple[CauseChange, ...]:
    old, new = ({finding.cause: finding.lost_ns for finding in result.findings} for result in (before, after))
    changes = []
    first = {finding.cause: finding for finding in before.findings}
    for cause, finding in (first | {finding.cause: finding for finding in after.findings}).items():
        was_ns, is_ns = old.get(cause, 0), new.get(cause, 0)
        went = is_ns <= min(_REMNANT * was_ns, _SLIGHT * after.wall_ns)
        status = "appeared" if cause not in old else "went" if went else "stayed"
        fix = (first[cause] if status == "went" else finding).fix
        changes.append(CauseChange(cause, finding.title, status, fix, was_ns, is_ns))
    return tuple(sorted(changes, key=lambda change: ("went", "stayed", "appeared").index(change.status)))


def _verdict(before: Result, after: Result, outcome: str, same_work: bool) -> str:
    ratio = max(before.wall_ns, after.wall_ns) / min(before.wall_ns, after.wall_ns)
    times = f"{format_time(before.wall_ns)} became {format_time(after.wall_ns)}"
    said = {
        "faster": f"Faster: {times} ({ratio:.2f}x as fast)",
        "slower": f"Slower: {times} ({ratio:.2f}x as slow)",
        "same": f"No clear change: {times}, within the {RUN_TO_RUN:.0%} by which recordings differ",
    }
    return said[outcome] + ("." if same_work else ", but the runs did different work.")


def _next_step(after: Result) -> str:
    if not after.worth_fixing:
        if after.confidence == "low":
            return "No cause worth fixing was found, but much of the run is unexplained. Record it again."
        return f"Nothing worth fixing is left: the run is limited by {LIMITS[after.limit]}."
    first = after.plan[0]
    advice = next(finding.advice for finding in after.findings if finding.cause == first.cause)
    if len(after.plan) == 1:
        return f"{advice} With {first.fix}: {format_time(first.predicted_ns)}."
    rest = ", ".join(step.fix for step in after.plan[1:])
    return (
        f"{advice} With {first.fix}: {format_time(first.predicted_ns)}; "
        f"with {rest} too: {format_time(after.possible_ns)}."
    )


def _doubts(result: Result, when: str) -> Iterator[str]:
    if result.confidence == "low":
        yield (
            f"{when}: the replay misses the run by {abs(result.unexplained_ns) / result.wall_ns:.0%}, so its causes "
            "are uncertain. Wall time and overlap are measured, and hold."
        )
    yield from (f"{when}: {warning}" for warning in result.warnings)


def compare_diagnoses(first: Diagnosis, second: Diagnosis) -> Comparison:
    before, after = first.result, second.result
    change_ns = after.wall_ns - before.wall_ns
    outcome = "same" if abs(change_ns) <= RUN_TO_RUN * before.wall_ns else "faster" if change_ns < 0 else "slower"
    causes = _causes(before, after)
    predicted_ns = reach = None
    if went := [change.cause for change in causes if change.status == "went"]:
        predicted_ns = length_without(first, went)
        reach = predicted_range(first.study, [first.fixes[cause] for cause in went], predicted_ns)
    warnings = [*_doubts(before, "Before"), *_doubts(after, "After")]
    if different := differences(first.study.trace, second.study.trace):
        warnings.insert(
            0,
            f"The runs did different work: {'; '.join(different)}. Unless that was the fix, record both with the "
            "same input and GPU, and mark the same part of each for --nvtx.",
        )
    return Comparison(
        verdict=_verdict(before, after, outcome, not different),
        outcome=outcome,
        wall_change_ns=change_ns,
        speedup=before.wall_ns / after.wall_ns,
        before_overlap_share=overlap_share(before),
        after_overlap_share=overlap_share(after),
        causes=causes,
        predicted_ns=predicted_ns,
        predicted_range_ns=reach,
        same_work=not different,
        next_step=_next_step(after),
        warnings=tuple(warnings),
        before=before,
        after=after,
    )
