"""Checking that causes and notes are absent. That word is used only if every row was examined and none has it."""

import difflib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from traceoverlap.comparison.allowed import Allowed
from traceoverlap.comparison.checks import Check, losses, name_of
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.neighbours import pick
from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_instant, format_time
from traceoverlap.diagnose.cause import Cause
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import NOTES, unordered_download
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.run import Stretch
from traceoverlap.measure.searching import every_stretch
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.own import without_profiler
from traceoverlap.result.types import PROFILER
from traceoverlap.whole_run.diagnosis import Diagnosis

RACE = "unordered-download"
_MUCH = 0.1  # of one stretch; the rest of a run does not excuse such a loss, however long it is


def check_names(names: Iterable[str]) -> None:
    known = {*CAUSES, *(cause.family for cause in CAUSES.values()), *NOTES} - {PROFILER}
    for name in names:
        if name.startswith(PROFILER):
            raise TraceOverlapError(
                f"What the profiler adds is not the program's doing, so {name} cannot be forbidden."
            )
        if name not in known:
            close = "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(name, known, 1))
            raise TraceOverlapError(
                f"'{printable(name, 60)}' is no cause or note.{close} 'traceoverlap explain' lists them."
            )


@dataclass
class _Remnant:
    """What a run has of a cause that is no finding, outside the accepted lines."""

    cause: Cause
    earlier_fixes: Sequence[Fix]  # of the findings that are looked for before it, and would mask it
    calls: float = 0
    gain_ns: float = 0
    by_line: Counter[str] = field(default_factory=Counter)
    costly_part: str | None = None

    def measure(self, stretch: Stretch, allowed: Allowed) -> tuple[int, float, Counter[str]]:
        """In one stretch: its calls, what its fix gains, and how much evidence each line has."""
        study, replayer = stretch.study, stretch.study.replayer
        proposed = self.cause.propose(replayer.apply(self.earlier_fixes)[0])
        taken = {fix.name for fix in self.earlier_fixes} - {"reorder"}
        fixes = [
            fix for fix in proposed if fix.name not in taken and fix in replayer.apply([*self.earlier_fixes, fix])[1]
        ]
        if not fixes:
            return 0, 0, Counter()
        best = min(fixes, key=lambda fix: replayer.length([*self.earlier_fixes, fix]))
        gain_ns = max(replayer.length(self.earlier_fixes) - replayer.length([*self.earlier_fixes, best]), 0)
        suspects, index = self.cause.suspects(study, best), line_index(study)
        line, weight = pick(index.share, suspects.actions), np.maximum(suspects.end - suspects.start, 1)
        counts = ~np.isin(line, [code for code in np.unique(line[line >= 0]) if index.sources[code] in allowed])
        totals = np.bincount(line[counts] + 1, weight[counts])[1:]
        by_line = Counter({index.sources[code].name: int(totals[code]) for code in np.flatnonzero(totals).tolist()})
        if len(weight):
            gain_ns = round(gain_ns * weight[counts].sum() / weight.sum())
        return int(counts.sum()), gain_ns, by_line

    def look_at(self, stretch: Stretch, allowed: Allowed, adds_up: bool) -> None:
        calls, gain_ns, by_line = self.measure(stretch, allowed)
        study = stretch.study
        if adds_up:
            self.calls += stretch.weight * calls
            self.gain_ns += stretch.weight * gain_ns
            self.by_line.update(by_line)
        is_set_up = (
            study.work is not None and 2 * study.work.intersect(stretch.stands_for).length < stretch.stands_for.length
        )
        if gain_ns > _MUCH * study.wall_ns and not is_set_up and not self.costly_part:
            self.costly_part = (
                f"{gain_ns / study.wall_ns:.0%} of the {format_time(study.wall_ns)} from "
                f"{format_instant(study.trace.start_ns)}"
            )


def _remnants(diagnosis: Diagnosis, causes: Iterable[Cause], allowed: Allowed) -> list[_Remnant]:
    """A long run is gone through row by row. Its own stretches are short, and so show a brief fault more sharply."""
    run, order = diagnosis.run, list(CAUSES)
    remnants = [
        _Remnant(cause, [diagnosis.fixes[one] for one in order[: order.index(cause.id)] if one in diagnosis.fixes])
        for cause in causes
    ]
    is_sampled = run.examined_share < 1
    for stretch in run.stretches:
        for remnant in remnants:
            remnant.look_at(stretch, allowed, adds_up=not is_sampled)
    for stretch in every_stretch(run, run.spans) if is_sampled and remnants else ():
        for remnant in remnants:
            remnant.look_at(stretch, allowed, adds_up=True)
    return remnants


def _not_found(diagnosis: Diagnosis, name: str, where: str) -> str:
    """Rows may be missing from a trace with warnings, and a model that does not fit may overlook a cause."""
    result = diagnosis.result
    if result.confidence == "low" or result.warnings:
        return f"{name} was not found{' in ' + where if where else ''}, but see the warnings."
    return f"{name} is absent{' from ' + where if where else ''}."


def _failures(diagnosis: Diagnosis, causes: Sequence[Cause], allowed: Allowed) -> Iterator[str]:
    """The findings of the steady part or else of the window, if enough for a finding is at other lines."""
    left = {cause.id: cause for cause in causes}
    for result in map(without_profiler, (diagnosis.leading.result, diagnosis.result)):
        for finding, lost_ns, place in losses(result, allowed):
            cause = left.get(finding.cause)
            if cause and (lost_ns == finding.lost_ns or lost_ns >= cause.least_share * result.wall_ns):
                del left[cause.id]
                share = f"{lost_ns / result.wall_ns:.1%} of {name_of(result)}"
                yield f"{cause.id} loses {format_time(lost_ns)} ({share}){place}: {finding.advice}"


def _forbid_causes(diagnosis: Diagnosis, name: str, allowed: Allowed) -> list[Check]:
    causes = [cause for cause in CAUSES.values() if name in (cause.id, cause.family) and cause.id != PROFILER]
    failures, harmless = list(_failures(diagnosis, causes, allowed)), []
    result, reported = without_profiler(diagnosis.result), {*diagnosis.fixes, *diagnosis.leading.fixes}
    for one in _remnants(diagnosis, causes, allowed) if not failures else ():
        place = "".join(f", mostly at {line}" for line, _ in one.by_line.most_common(1))
        share = one.gain_ns / result.wall_ns
        gain = f"{format_time(one.gain_ns)} ({share:.1%} of {name_of(result)})"
        if one.cause.id in reported or not (one.costly_part or share >= one.cause.least_share):
            if one.calls and (name == one.cause.id or one.gain_ns):
                harmless.append(f"{one.cause.id} costs only {gain}, in {counted(math.ceil(one.calls), 'call')}{place}.")
        elif share >= one.cause.least_share:
            failures.append(f"{one.cause.id} is no finding of its own, but its fix would gain {gain}{place}.")
        else:
            failures.append(f"{one.cause.id} loses {one.costly_part}{place}.")
    if failures:
        return [Check("forbid", "failed", reason) for reason in failures]
    if accepted := [cause.id for cause in causes if cause.id in reported]:
        harmless.insert(0, f"{' and '.join(accepted)} {'are' if accepted[1:] else 'is'} accepted at the allowed lines.")
    if not harmless and (allowed.places or name not in CAUSES):
        harmless.append(f"{name} costs no time{' outside the allowed lines' if allowed.places else ''}.")
    where = name_of(result) if result.window.steady else ""
    return [Check("forbid", "passed", " ".join(harmless) or _not_found(diagnosis, name, where))]


def _forbid_race(diagnosis: Diagnosis, allowed: Allowed) -> Check:
    """Stale data is as bad in the set-up as in a step, so the search goes beyond a steady part."""
    found = unordered_download.search(diagnosis.run, allowed.__contains__)
    if found.note:
        line = found.note.instance and found.note.instance.line
        return Check("forbid", "failed", f"{RACE}{f' at {line.name}' if line else ''}: {found.note.text}")
    if found.unnamed_waits:
        reason = (
            f"The trace cannot show {RACE}: it does not say which event a stream waits for. Record with Nsight "
            "Systems, or with enable_cuda_sync_events in the PyTorch profiler."
        )
        return Check("forbid", "skipped", reason)
    if found.accepted:
        return Check("forbid", "passed", f"{RACE} is accepted at the allowed lines, and absent elsewhere.")
    return Check("forbid", "passed", _not_found(diagnosis, RACE, ""))


def _forbid_note(diagnosis: Diagnosis, name: str, allowed: Allowed) -> Check:
    """These notes are about shares of the time, for which the stretches of a long run stand."""
    result = diagnosis.result
    notes = [note for one in (diagnosis.leading.result, result) for note in one.notes if note.id == name]
    for note in notes:
        if (note.instance.line if note.instance else None) not in allowed:
            return Check("forbid", "failed", f"{name}: {note.text}")
    if notes:
        return Check("forbid", "passed", f"{name} is accepted at the allowed lines.")
    if result.examined_share < 1:
        examined = f"the {result.examined_share:.1%} of {name_of(result)} that stands for the rest"
        return Check("forbid", "passed", f"{name} was not found in {examined}. --in-full examines all of it.")
    return Check("forbid", "passed", f"{name} was not found in {name_of(result)}.")


def forbid(diagnosis: Diagnosis, name: str, allowed: Allowed) -> list[Check]:
    """`name` is that of a cause, a family of causes or a note."""
    if name == RACE:
        return [_forbid_race(diagnosis, allowed)]
    if name in NOTES:
        return [_forbid_note(diagnosis, name, allowed)]
    return _forbid_causes(diagnosis, name, allowed)
