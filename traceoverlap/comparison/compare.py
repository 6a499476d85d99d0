"""Did the fix work? Two diagnoses side by side, with what the first predicts for the change that was made."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

from traceoverlap.comparison.speeds import speed_warnings
from traceoverlap.comparison.work import differences
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.certainty import RUN_TO_RUN, forecast
from traceoverlap.measure.outcome import replay_with
from traceoverlap.measure.overlap import activity
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.totals import busiest, overlap_share
from traceoverlap.result.types import Document, Result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.verdict import LIMITS, is_sound, leading_note, leads_with_an_idea

_REMNANT = 0.25  # a cause went if no more than this share of its calls is left
_SLIGHT = 0.05  # of the window; a larger loss has stayed, however few its calls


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
    steady: "Comparison | None" = None  # the steady steps of both runs; null if either has none


class _Run(NamedTuple):
    diagnosis: Diagnosis
    share: float  # of the window, that is compared: one step, or all of it

    @property
    def result(self) -> Result:
        return self.diagnosis.result

    def time(self, time_ns: float) -> int:
        return round(time_ns * self.share)

    @property
    def studied_share(self) -> float:
        """The same share, of the study. That of a long run is only a stretch of it."""
        return self.share * (self.result.wall_ns / self.diagnosis.study.wall_ns)


def _one_step(diagnosis: Diagnosis) -> _Run:
    return _Run(diagnosis, (diagnosis.result.step_ns or 0) / diagnosis.result.wall_ns)


def _calls_left(cause: str, run: _Run) -> float:
    """How many of a cause's calls a run makes, whether or not they lose any time there."""
    study = run.diagnosis.study
    fixes = [fix for fix in CAUSES[cause].propose(study.replayer.base) if study.replayer.apply([fix])[1]]
    return len(CAUSES[cause].suspects(study, fixes[0]).actions) * run.studied_share if fixes else 0


def _causes(before: _Run, after: _Run) -> tuple[CauseChange, ...]:
    old, new = ({finding.cause: finding for finding in run.result.findings} for run in (before, after))
    changes = []
    for cause, finding in (old | new).items():
        was_ns = before.time(old[cause].lost_ns) if cause in old else 0
        is_ns = after.time(new[cause].lost_ns) if cause in new else 0
        status = "stayed" if cause in old else "appeared"
        if cause in old and is_ns <= _SLIGHT * after.time(after.result.wall_ns):
            calls = old[cause].evidence[0].count * before.share
            harmless_now = CAUSES[cause].keeps_its_calls and cause not in new
            if harmless_now or _calls_left(cause, after) <= _REMNANT * calls:
                status, finding = "went", old[cause]
        changes.append(CauseChange(cause, finding.title, status, finding.fix, was_ns, is_ns))
    return tuple(sorted(changes, key=lambda change: ("went", "stayed", "appeared").index(change.status)))


def _verdict(times: str, ratio: float, outcome: str, same_work: bool) -> str:
    said = {
        "faster": f"Faster: {times} ({ratio:.2f}x as fast)",
        "slower": f"Slower: {times} ({1 / ratio:.2f}x as slow)",
        "same": f"No clear change: {times}, within the {RUN_TO_RUN:.0%} by which recordings differ",
    }
    return said[outcome] + ("." if same_work else ", but the runs did different work.")


def _next_step(run: _Run) -> str:
    after = run.result
    if (note := leading_note(after)) and note.advice:
        return f"{after.verdict} {note.advice}"
    if not after.worth_fixing:
        if after.confidence == "low":
            return "No cause worth fixing was found, but much of the run is unexplained. Record it again."
        left = f"Nothing worth fixing is left: the run is limited by {LIMITS[after.limit]}."
        return left if is_sound(after) else after.verdict
    if not after.plan or leads_with_an_idea(after):
        return " ".join([after.verdict, *(f"If so: {idea.advice}" for idea in after.ideas[:1])])
    together = [step for step in after.plan if step.number == 1]
    advice, first = " ".join(step.advice for step in together), " and ".join(step.fix for step in together)
    alone = f"{advice} With {first}: {format_time(run.time(together[0].predicted_ns))}"
    rest = ", ".join(step.fix for step in after.plan[len(together) :])
    return f"{alone}; with {rest} too: {format_time(run.time(after.planned_ns))}." if rest else f"{alone}."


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


def _miss(before: _Run, after: _Run, fixes: Sequence[Fix]) -> str:
    """The part in which the second run differs most from its prediction."""
    outcome, seen = replay_with(before.diagnosis.study, fixes), busiest(after.result.devices)
    busy = activity(outcome.spans(outcome.placed()), busiest(before.result.devices).id)

    def parts(share: float, wall_ns: int, kernel_ns: int, bare_copy_ns: int) -> list[int]:
        return [round(ns * share) for ns in (kernel_ns, bare_copy_ns, wall_ns - kernel_ns - bare_copy_ns)]

    predicted = parts(
        before.studied_share, outcome.replay.length, busy.kernels.length, busy.copies.length - busy.overlap.length
    )
    measured = parts(after.share, after.result.wall_ns, seen.kernel_busy_ns, seen.copy_busy_ns - seen.overlap_ns)
    names = "the kernels", "the copies that no kernel hides", "the time in which the GPU idles"
    name, was, now = max(zip(names, predicted, measured, strict=True), key=lambda part: abs(part[2] - part[1]))
    return f"Most of the difference is in {name}: {format_time(now)}, against a predicted {format_time(was)}."


def _with_prediction(found: Comparison, before: _Run, after: _Run, fixes: Sequence[Fix]) -> Comparison:
    study = before.diagnosis.study
    length_ns = study.replayer.length(fixes)
    times = length_ns, *forecast(before.diagnosis.run.in_one_stretch(), fixes, length_ns).range_ns
    predicted_ns, low, high = (round(time_ns * before.studied_share) for time_ns in times)
    held = low <= after.time(after.result.wall_ns) <= high
    return replace(
        found,
        fixes=tuple(map(str, fixes)),
        predicted_ns=predicted_ns,
        predicted_range_ns=(low, high),
        miss=None if held else _miss(before, after, fixes),
    )


def _compare(before: _Run, after: _Run, fixes: Sequence[Fix], per_step: bool) -> Comparison:
    was_ns, is_ns = (max(run.time(run.result.wall_ns), 1) for run in (before, after))
    outcome = "same" if abs(is_ns - was_ns) <= RUN_TO_RUN * was_ns else "faster" if is_ns < was_ns else "slower"
    studies = before.diagnosis.study, after.diagnosis.study
    different = differences(studies[0].trace, studies[1].trace, (before.studied_share, after.studied_share))
    warnings = [*speed_warnings(*studies), *_doubts(before.result, "Before"), *_doubts(after.result, "After")]
    warnings[:0] = _other_profiler(*(study.trace.profiler.name for study in studies))
    if different:
        warnings.insert(
            0,
            f"The runs did different work{' in a step' * per_step}: {'; '.join(different)}. Unless that was the fix, "
            "record both with the same input and GPU, and mark the same part of each for --nvtx.",
        )
    times = f"{'a step of ' * per_step}{format_time(was_ns)} became {format_time(is_ns)}"
    found = Comparison(
        verdict=_verdict(times, was_ns / is_ns, outcome, not different),
        outcome=outcome,
        wall_change_ns=is_ns - was_ns,
        speedup=was_ns / is_ns,
        before_overlap_share=overlap_share(before.result),
        after_overlap_share=overlap_share(after.result),
        causes=_causes(before, after),
        predicted_ns=None,
        predicted_range_ns=None,
        same_work=not different,
        next_step=_next_step(after),
        warnings=tuple(warnings),
        before=before.result,
        after=after.result,
        per_step=per_step,
    )
    return _with_prediction(found, before, after, fixes) if fixes else found


def _one_time(first: Diagnosis, second: Diagnosis, gain_per_step_ns: int) -> str | None:
    was_ns, is_ns = (one.run.tree.set_up_ns if one.steady else 0 for one in (first, second))
    if max(was_ns, is_ns) < 0.01 * first.result.wall_ns:
        return None
    said = f"Set apart: set-up took {format_time(was_ns)} before and {format_time(is_ns)} after"
    if is_ns > 1.5 * was_ns and gain_per_step_ns > 0:
        return f"{said}, which {counted(math.ceil((is_ns - was_ns) / gain_per_step_ns), 'step')} repay."
    return f"{said}."


def compare_diagnoses(first: Diagnosis, second: Diagnosis, fixes: Sequence[Fix] = ()) -> Comparison:
    """`fixes` are what the user has changed."""
    have_steps = first.leading.result.step_count and second.leading.result.step_count
    if have_steps and first.result.window.steady and second.result.window.steady:
        return _compare(_one_step(first), _one_step(second), fixes, per_step=True)
    whole = _compare(_Run(first, 1), _Run(second, 1), fixes, per_step=False)
    same_steps = first.result.step_count and first.result.step_count == second.result.step_count
    if same_steps or not have_steps:
        return whole
    steady = _compare(_one_step(first.leading), _one_step(second.leading), fixes, per_step=True)
    if whole.same_work and not steady.same_work:  # the same work was cut into other steps
        return whole
    return replace(whole, steady=replace(steady, one_time=_one_time(first, second, -steady.wall_change_ns)))
