"""Did the fix work? Two diagnoses side by side, with what the first predicts for the change that was made."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

from traceoverlap.comparison.matching import NEAR_AMOUNT, SAME_AMOUNT, Match, agree, amount_of_work
from traceoverlap.comparison.sides import Side, Sides, name_the_set_up, steady_sides, whole_windows
from traceoverlap.comparison.speeds import speed_warnings
from traceoverlap.comparison.work import Differences, differences
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.certainty import RUN_TO_RUN
from traceoverlap.diagnose.notes import role_of
from traceoverlap.diagnose.notes.clues import WORTH_A_MENTION
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.own import without_profiler
from traceoverlap.result.totals import busiest, overlap_share
from traceoverlap.result.types import Document, Result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.possible import possible_run
from traceoverlap.whole_run.predict import predict
from traceoverlap.whole_run.verdict import LIMITS, is_sound, leading_note, leads_with_an_idea

_REMNANT = 0.25  # a cause went if no more than this share of its calls is left
_SLIGHT = 0.05  # of the window; a larger loss has stayed, however few its calls
_PROFILER_MATTERS = 1.1  # a factor on the speed-up
_TO_MATCH = "Record both runs with the same input, or put an NVTX range of one name around each step of both."
_TO_COMPARE_STEPS = "Add --steady to compare the steps inside the range, or record both runs with the same input."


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
    """Two runs of a program. `outcome` is `faster`, `slower`, `same`, or `unknown` if their work cannot be matched."""

    verdict: str
    outcome: str
    wall_change_ns: int  # negative if the second run is faster
    speedup: float  # if the outcome is unknown, only the ratio of the two windows' lengths
    before_overlap_share: float | None  # over all GPUs; None if there is nothing to overlap
    after_overlap_share: float | None
    causes: tuple[CauseChange, ...]
    predicted_ns: int | None  # the first run, replayed with `fixes`; None if none were named
    predicted_range_ns: tuple[int, int] | None
    same_work: bool
    next_step: str
    warnings: tuple[str, ...]
    before: Result
    after: Result
    _: KW_ONLY
    fixes: tuple[str, ...] = ()  # what the user says was changed
    miss: str | None = None  # if the prediction missed, the part of the run that differed most
    per_step: bool = False  # the change, the losses and the prediction are for one step
    one_time: str | None = None  # how the set-up changed
    basis: str | None = None  # what was compared, unless it is the windows or the step that both runs count
    before_units: float = 1  # how many of the compared steps `before` holds; 1 if the windows are compared
    after_units: float = 1
    steady: "Comparison | None" = None  # of the steady parts; null if the windows are all that is compared


def _calls_left(cause: str, side: Side) -> float:
    """How many of a cause's calls a run makes, whether or not they lose any time there."""

    def calls(study: Study) -> int:
        fixes = [fix for fix in CAUSES[cause].propose(study.replayer.base) if study.replayer.apply([fix])[1]]
        return len(CAUSES[cause].suspects(study, fixes[0]).actions) if fixes else 0

    return side.diagnosis.run.total(calls) / side.units


def _causes(before: Side, after: Side) -> tuple[CauseChange, ...]:
    old, new = ({finding.cause: finding for finding in run.result.own_findings} for run in (before, after))
    changes = []
    for cause, finding in (old | new).items():
        was_ns = before.time(old[cause].lost_ns) if cause in old else 0
        is_ns = after.time(new[cause].lost_ns) if cause in new else 0
        status = "stayed" if cause in old else "appeared"
        if cause in old and is_ns <= _SLIGHT * after.time(after.result.wall_ns):
            calls = old[cause].evidence[0].count / before.units
            harmless_now = CAUSES[cause].keeps_its_calls and cause not in new
            if harmless_now or _calls_left(cause, after) <= _REMNANT * calls:
                status, finding = "went", old[cause]
        changes.append(CauseChange(cause, finding.title, status, finding.fix, was_ns, is_ns))
    return tuple(sorted(changes, key=lambda change: ("went", "stayed", "appeared").index(change.status)))


def _outcome(was_ns: float, is_ns: float) -> str:
    if abs(is_ns - was_ns) <= RUN_TO_RUN * was_ns:
        return "same"
    return "faster" if is_ns < was_ns else "slower"


def _why_unlike(amount: float | None, was_ns: int, is_ns: int) -> str | None:
    """Why the ratio of two windows' lengths is no speed-up. A little more or less work does no harm if the outcome is
    the same for equal work."""
    if amount is None:
        return "nothing shows how much work one did beside the other"
    same_outcome = _outcome(was_ns, is_ns) == _outcome(was_ns, is_ns / amount)
    if agree(amount, 1, NEAR_AMOUNT if same_outcome else SAME_AMOUNT):
        return None
    return f"the second did {amount:.0%} as much work as the first"


def _verdict(was_ns: int, is_ns: int, sides: Sides, different: Differences) -> str:
    times = f"{format_time(was_ns)} became {format_time(is_ns)}"
    if sides.per_step:
        times = f"a step of {times}"
    said = {
        "faster": f"Faster: {times} ({was_ns / is_ns:.2f}x as fast)",
        "slower": f"Slower: {times} ({is_ns / was_ns:.2f}x as slow)",
        "same": f"No clear change: {times}, within the {RUN_TO_RUN:.0%} by which recordings differ",
    }
    verdict = said[_outcome(was_ns, is_ns)]
    if sides.per_step and different.of_copies and not different.other:  # as many a fix or regression intends
        was_bytes, is_bytes = (side.footprint.bytes / side.units for side in (sides.before, sides.after))
        return f"{verdict}, with the same kernels and {'fewer' if is_bytes < was_bytes else 'more'} bytes copied."
    return f"{verdict}, but the runs did different work." if any(different) else f"{verdict}."


def _what_is_left(run: Side, after: Result) -> str:
    """For a run whose findings are all small. `after` has the program's own times."""
    hangs_on_a_condition = any(role_of(note).needless_if for note in after.notes)
    if hangs_on_a_condition or not is_sound(after):
        return after.verdict
    limit = f"the run is limited by {LIMITS[after.limit]}."
    first = after.plan[0] if after.plan else None
    if first and after.replay_ns - first.predicted_ns > WORTH_A_MENTION * after.wall_ns:
        gain = (after.replay_ns - first.predicted_ns) / after.wall_ns
        fixes = " and ".join(step.fix for step in after.plan if step.number == first.number)
        return f"Nothing large is left: {limit} But {fixes} would gain {gain:.0%}. {first.advice}"
    return f"Nothing worth fixing is left: {limit}"


def _next_step(run: Side) -> str:
    after = without_profiler(run.result)
    if (note := leading_note(after)) and note.advice:
        return f"{after.verdict} {note.advice}"
    if not after.worth_fixing:
        if after.confidence == "low":
            return "No cause worth fixing was found, but much of the run is unexplained. Record it again."
        return _what_is_left(run, after)
    if not after.plan or leads_with_an_idea(after):
        return " ".join([after.verdict, *(f"If yes: {idea.advice}" for idea in after.ideas[:1])])
    together = [step for step in after.plan if step.number == 1]
    advice, first = " ".join(step.advice for step in together), " and ".join(step.fix for step in together)
    alone = f"{advice} With {first}: {format_time(run.time(together[0].predicted_ns))}"
    rest = ", ".join(step.fix for step in after.plan[len(together) :])
    said = f"{alone}; with {rest} too: {format_time(run.time(after.planned_ns))}" if rest else alone
    return f"{said}, without a profiler." if run.result.profiler_ns else f"{said}."


def _doubts(result: Result, when: str) -> Iterator[str]:
    if result.confidence == "low":
        doubt = result.confidence_reasons[0]
        yield f"{when}: {doubt} Its causes are uncertain. Wall time and overlap are measured, and hold."
    yield from (f"{when}: {warning}" for warning in result.warnings)


def _other_profiler(before: str, after: str) -> Iterator[str]:
    if before != after:
        yield (
            f"The first run was recorded with {before} and the second with {after}. Each slows the host by another "
            "amount, so part of the change may be theirs. Record both with the same profiler."
        )


def _owed_to_the_profiler(before: Side, after: Side) -> Iterator[str]:
    """A fix that saves launches also saves what tracing them costs, which no user will gain."""
    traced = [max(side.time(side.result.wall_ns), 1) for side in (before, after)]
    own = [side.time(side.result.wall_ns - side.result.profiler_ns) for side in (before, after)]
    if min(own) > 0 and not agree(traced[0] / traced[1], own[0] / own[1], _PROFILER_MATTERS):
        yield (
            f"These are traced times. Without the profiler's cost, about {format_time(own[0])} became "
            f"{format_time(own[1])}; 'traceoverlap try' measures that."
        )


def _miss(before: Side, after: Side, fixes: Sequence[Fix], predicted_ns: int) -> str | None:
    """The part in which the second run differs most from its prediction, which is for the whole of the first window."""
    run, seen = before.diagnosis.run.as_profiled(), busiest(after.result.devices)
    if any(fix.name == "chunk" for fix in fixes):
        run = run.in_one_stretch()
    busy = possible_run(run, fixes).summary(busiest(before.result.devices).id)
    if busy is None:
        return None

    def parts(side: Side, wall_ns: int, kernel_ns: int, bare_copy_ns: int) -> list[int]:
        return [side.time(ns) for ns in (kernel_ns, bare_copy_ns, max(wall_ns - kernel_ns - bare_copy_ns, 0))]

    predicted = parts(before, predicted_ns, busy.kernel_ns, busy.copy_ns - busy.overlap_ns)
    measured = parts(after, after.result.wall_ns, seen.kernel_busy_ns, seen.copy_busy_ns - seen.overlap_ns)
    names = "the kernels", "the copies that no kernel hides", "the time in which the GPU idles"
    name, was, now = max(zip(names, predicted, measured, strict=True), key=lambda part: abs(part[2] - part[1]))
    return f"Most of the difference is in {name}: {format_time(now)}, against a predicted {format_time(was)}."


def _with_prediction(found: Comparison, before: Side, after: Side, fixes: Sequence[Fix]) -> Comparison:
    prediction = predict(before.diagnosis.run, fixes)
    low, high = map(before.time, prediction.predicted_range_ns)
    missed = found.outcome != "unknown" and not low <= after.time(after.result.wall_ns) <= high
    return replace(
        found,
        fixes=tuple(map(str, fixes)),
        predicted_ns=before.time(prediction.predicted_ns),
        predicted_range_ns=(low, high),
        miss=_miss(before, after, fixes, prediction.predicted_ns) if missed else None,
    )


def _warnings(sides: Sides, different: Differences) -> Iterator[str]:
    before, after = sides.before, sides.after
    if any(different):
        yield (
            f"The runs did different work{' in a step' if sides.per_step else ''}: {different}. Unless that "
            "was the fix, record both with the same input and GPU, and mark the same part of each for --nvtx."
        )
    studies = before.diagnosis.run.main, after.diagnosis.run.main
    yield from _other_profiler(*(study.trace.profiler.name for study in studies))
    yield from _owed_to_the_profiler(before, after)
    yield from speed_warnings(*studies)
    yield from _doubts(before.result, "Before")
    yield from _doubts(after.result, "After")


def _compare(sides: Sides, fixes: Sequence[Fix], amount: float | None = None) -> Comparison:
    """`amount` is the ratio of the two sides' work, if their steps have shown it."""
    before, after = sides.before, sides.after
    amount = amount or amount_of_work(before.footprint, after.footprint)
    was_ns, is_ns = (max(side.time(side.result.wall_ns), 1) for side in (before, after))
    different = differences(before.footprint, after.footprint, Match(before.units, after.units))
    if sides.same_work:
        different = Differences((), ())
    outcome, verdict = _outcome(was_ns, is_ns), _verdict(was_ns, is_ns, sides, different)
    next_step = _next_step(after)
    if unlike := _why_unlike(amount, was_ns, is_ns):
        outcome = "unknown"
        verdict = f"Cannot tell: the runs took {format_time(was_ns)} and {format_time(is_ns)}, but {unlike}."
        next_step = _TO_COMPARE_STEPS if before.result.window.nvtx and not before.result.window.steady else _TO_MATCH
    found = Comparison(
        verdict=verdict,
        outcome=outcome,
        wall_change_ns=is_ns - was_ns,
        speedup=was_ns / is_ns,
        before_overlap_share=overlap_share(before.result),
        after_overlap_share=overlap_share(after.result),
        causes=_causes(before, after),
        predicted_ns=None,
        predicted_range_ns=None,
        same_work=not (any(different) or unlike),
        next_step=next_step,
        warnings=tuple(_warnings(sides, different)),
        before=before.result,
        after=after.result,
        per_step=sides.per_step,
        basis=sides.basis,
        before_units=before.units,
        after_units=after.units,
    )
    return _with_prediction(found, before, after, fixes) if fixes else found


def _one_time(whole: Sides, steady: Sides, gain_ns: int) -> str | None:
    """What lies outside the parts that were compared. `gain_ns` is for one unit."""
    runs, said = (whole.before.diagnosis, whole.after.diagnosis), []
    least_ns = 0.01 * whole.before.result.wall_ns
    was_ns, is_ns = (one.run.tree.set_up_ns if one.steady else 0 for one in runs)
    if max(was_ns, is_ns) >= least_ns:
        said.append(f"set-up took {format_time(was_ns)} before and {format_time(is_ns)} after")
        if steady.per_step and is_ns > 1.5 * was_ns and gain_ns > 0:
            said[0] += f", which {counted(math.ceil((is_ns - was_ns) / gain_ns), 'step repays', 'steps repay')}"
    was_ns, is_ns = steady.before.footprint.left_out_ns, steady.after.footprint.left_out_ns
    if max(was_ns, is_ns) >= least_ns:
        said.append(f"pauses that do not recur took {format_time(was_ns)} before and {format_time(is_ns)} after")
    return f"Set apart: {'; '.join(said)}." if said else None


class Compared(NamedTuple):
    comparison: Comparison
    steady: Sides | None  # what `comparison.steady` is of, or the comparison itself if that is per step


def compare_diagnoses(first: Diagnosis, second: Diagnosis, fixes: Sequence[Fix] = ()) -> Compared:
    """`fixes` are what the user has changed."""
    whole = whole_windows(first, second)
    steady = steady_sides(whole)
    if steady is None:
        return Compared(_compare(whole._replace(basis=name_the_set_up(whole)), fixes), None)
    part = _compare(steady, fixes, amount=1)
    part = replace(part, one_time=_one_time(whole, steady, -part.wall_change_ns))
    if first.result.window.steady and second.result.window.steady:
        return Compared(part, steady)
    return Compared(replace(_compare(whole, fixes, steady.amount_in_runs), steady=part), steady)
