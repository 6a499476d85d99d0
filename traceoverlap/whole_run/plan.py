"""The plan and the ideas: the fixes in the order in which to make them, with the time after each."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from traceoverlap.diagnose.attribution import NOISE, comes_first
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.certainty import forecast
from traceoverlap.diagnose.notes import role_of
from traceoverlap.diagnose.questions import question_on
from traceoverlap.measure.run import Run
from traceoverlap.replay.fixes.by_name import Fix, parse_fixes
from traceoverlap.result.types import Finding, Idea, Idle, Note, PlanStep, SourceLine
from traceoverlap.whole_run.findings import public_fix

_PLACES_A_STEP = 0.05  # of the window; less idle time at a line does not show that the change belongs there
_CLEAR_GAIN = 3 * NOISE  # of the window


class _Change(NamedTuple):
    """A fix to place, for a finding or for a note."""

    cause: str
    fix: Fix
    lost_ns: int
    advice: str
    line: SourceLine | None
    question: str | None

    @property
    def is_last_resort(self) -> bool:
        return self.cause in CAUSES and CAUSES[self.cause].last_resort


class Planned(NamedTuple):
    plan: tuple[PlanStep, ...]
    ideas: tuple[Idea, ...]


def fix_of_note(note: Note) -> Fix:
    return parse_fixes([note.fix or ""])[0]


def _changes(
    run: Run, fixes: Mapping[str, Fix], findings: Sequence[Finding], notes: Sequence[Note], idle: Sequence[Idle]
) -> Iterator[_Change]:
    found, every = {finding.cause: finding for finding in findings}, list(fixes.values())
    for cause, fix in fixes.items():
        finding = found[cause]
        line = finding.by_line[0].line if finding.by_line else None
        yield _Change(cause, fix, finding.lost_ns, finding.advice, line, question_on(run, fix, every, notes))
    for note in notes:
        if role_of(note).is_a_step and (fix := fix_of_note(note)) not in every:
            least_ns = _PLACES_A_STEP * run.wall_ns
            rows = [row for row in idle if row.reason == role_of(note).idle_reason and row.idle_ns > least_ns]
            line = max(rows, key=lambda row: row.idle_ns).line if rows else None
            question = role_of(note).question or question_on(run, fix, every, notes)
            yield _Change(note.id, fix, round(note.figures["idle_ns"]), note.advice or "", line, question)


def _gain_ns(run: Run, done: Collection[_Change], more: Collection[_Change]) -> int:
    return run.length(one.fix for one in done) - run.length(one.fix for one in (*done, *more))


def _next_step(run: Run, done: Sequence[_Change], left: Sequence[_Change]) -> tuple[_Change, ...]:
    """The one fix that gains most or, if none gains alone, the fewest that gain together. It may be none."""
    for change in left:
        if comes_first(change.cause) and _gain_ns(run, done, [change]) > 0:
            return (change,)
    largest = max(left, key=lambda change: change.lost_ns, default=None)
    first_choices = [change for change in left if change is largest or not change.is_last_resort]
    for least in (_CLEAR_GAIN, NOISE):
        for choices in (first_choices, left):
            for size in range(1, len(choices) + 1):
                best = max(itertools.combinations(choices, size), key=lambda group: _gain_ns(run, done, group))
                if _gain_ns(run, done, best) > least * run.length(()):
                    return best
    return ()


def _in_steps(run: Run, done: Sequence[_Change], left: Sequence[_Change]) -> list[tuple[_Change, ...]]:
    """Each step gains. What would not is left out."""
    steps = []
    while step := _next_step(run, done, left):
        steps.append(step)
        done, left = [*done, *step], [change for change in left if change not in step]
    return steps


def _needs(run: Run, change: _Change, others: Sequence[_Change]) -> tuple[str, ...]:
    """The fewest of the other fixes without which this one gains nothing."""
    least_ns = max(_CLEAR_GAIN * run.length(()), change.lost_ns / 10)
    groups = (group for size in range(len(others) + 1) for group in itertools.combinations(others, size))
    needed = next((group for group in groups if _gain_ns(run, group, [change]) > least_ns), ())
    return tuple(str(public_fix(other.fix)) for other in needed)


def _written(run: Run, done: Sequence[_Change], step: Sequence[_Change], number: int) -> Iterator[PlanStep]:
    made = [*done, *step]
    fixes = [change.fix for change in made]
    predicted_ns = run.length(fixes)
    reach, trust = forecast(run, fixes, predicted_ns)
    for change in step:
        needs = _needs(run, change, [other for other in made if other is not change])
        fix = str(public_fix(change.fix))
        yield PlanStep(change.cause, fix, predicted_ns, reach, needs, trust.level, number, change.advice, change.line)


def write_plan(
    run: Run, fixes: Mapping[str, Fix], findings: Sequence[Finding], notes: Sequence[Note], idle: Sequence[Idle]
) -> Planned:
    """`fixes` are by cause. A safe fix that gains only after an idea joins the ideas, with that one's question."""
    changes = list(_changes(run, fixes, findings, notes, idle))
    plan, ideas, done = list[PlanStep](), list[Idea](), list[_Change]()
    safe_steps = _in_steps(run, [], [change for change in changes if not change.question])
    for number, step in enumerate(safe_steps, 1):
        plan += _written(run, done, step, number)
        done += step
    # What only a note proposes is no part of the possible run, so it comes last.
    left = [change for change in changes if change not in done]
    steps = _in_steps(run, done, [change for change in left if change.cause in fixes])
    steps += _in_steps(run, [*done, *itertools.chain(*steps)], [change for change in left if change.cause not in fixes])
    question = ""
    for number, step in enumerate(steps, len(safe_steps) + 1):
        question = next((change.question for change in step if change.question), question)
        for change, written in zip(step, _written(run, done, step, number), strict=True):
            ideas.append(Idea(**vars(written), question=change.question or question))
        done += step
    return Planned(tuple(plan), tuple(ideas))
