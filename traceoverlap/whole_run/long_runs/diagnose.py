"""The diagnosis of a long run: those of its stretches, each scaled to its phase, around the exact figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from traceoverlap.diagnose.attribution import apportion
from traceoverlap.diagnose.certainty import LEVELS
from traceoverlap.diagnose.notes import role_of
from traceoverlap.measure.glance import Glance, Run
from traceoverlap.replay.fixes.by_name import parse_fixes
from traceoverlap.result.types import Device, Finding, Idle, LineTotal, Note, Phase, PlanStep, Result
from traceoverlap.whole_run.diagnosis import Diagnosis, diagnose, is_worth_fixing
from traceoverlap.whole_run.long_runs.predict import estimate, lowest
from traceoverlap.whole_run.long_runs.study import LongStudy, Part
from traceoverlap.whole_run.long_runs.survey import even_edges
from traceoverlap.whole_run.verdict import with_verdict

_LEAST_SHARE = 0.01  # of the window, as in any diagnosis


class _Diagnosed(NamedTuple):
    part: Part
    diagnosis: Diagnosis

    @property
    def result(self) -> Result:
        return self.diagnosis.result

    def scaled(self, value: float) -> int:
        return round(value * self.part.scale)


def _finding(study: LongStudy, stretches: Sequence[_Diagnosed], cause: str, lost_ns: int) -> Finding:
    """It has the evidence and the advice of the phase in which the cause loses most."""
    found = ((one, finding) for one in stretches for finding in one.result.findings if finding.cause == cause)
    _, finding = max(found, key=lambda pair: pair[0].scaled(pair[1].lost_ns))
    predicted_ns, reach, level = estimate(study, [parse_fixes([finding.fix])] * len(stretches))
    shares: dict[str, Any] = {
        name: tuple(
            replace(one, lost_ns=one.lost_ns * lost_ns // max(finding.lost_ns, 1)) for one in getattr(finding, name)
        )
        for name in ("by_range", "by_stack", "by_line")
    }
    return replace(
        finding, lost_ns=lost_ns, predicted_ns=predicted_ns, predicted_range_ns=reach, confidence=level, **shares
    )


def _findings(study: LongStudy, stretches: Sequence[_Diagnosed]) -> list[Finding]:
    lost = Counter[str]()
    for one in stretches:
        lost.update({finding.cause: one.scaled(finding.lost_ns) for finding in one.result.findings})
    large = ((cause, lost_ns) for cause, lost_ns in lost.most_common() if lost_ns >= _LEAST_SHARE * study.wall_ns)
    return [_finding(study, stretches, cause, lost_ns) for cause, lost_ns in large]


def _plan(study: LongStudy, stretches: Sequence[_Diagnosed], causes: set[str]) -> Iterator[PlanStep]:
    """In the order of the largest phase's plan. Each phase gets only the fixes that help it, in its own form."""
    changes: dict[str, PlanStep] = {}
    for change in (change for one in stretches for change in one.result.plan if change.cause in causes):
        changes.setdefault(change.cause, change)
    done = set[str]()
    for change in changes.values():
        done.add(change.cause)
        own = [[fix for cause, fix in one.diagnosis.fixes.items() if cause in done] for one in stretches]
        predicted_ns, reach, level = estimate(study, own)
        yield replace(change, predicted_ns=predicted_ns, predicted_range_ns=reach, confidence=level)


def _device(measured: Device, stretches: Sequence[_Diagnosed]) -> Device:
    seen = [(one, device) for one in stretches for device in one.result.devices if device.id == measured.id]
    kernel_ns, copy_ns, overlap_ns = (
        sum(one.scaled(getattr(device, f"possible_{name}")) for one, device in seen)
        if seen
        else getattr(measured, name)
        for name in ("kernel_busy_ns", "copy_busy_ns", "overlap_ns")
    )
    return replace(
        measured,
        name=seen[0][1].name if seen else measured.name,
        constants=seen[0][1].constants if seen else (),
        possible_kernel_busy_ns=kernel_ns,
        possible_copy_busy_ns=copy_ns,
        possible_overlap_ns=overlap_ns,
        possible_overlap_share=overlap_ns / max(min(kernel_ns, copy_ns), 1),
    )


def _idle(device: Device, stretches: Sequence[_Diagnosed], causes: set[str]) -> list[Idle]:
    """The stretches' reasons and places, in their proportions, adding up to the exact idle time."""
    times, counts = Counter[Idle](), Counter[Idle]()
    for one in stretches:
        for row in (row for row in one.result.idle if row.device == device.id and row.cause in (None, *causes)):
            times[replace(row, idle_ns=0, count=0)] += one.scaled(row.idle_ns)
            counts[replace(row, idle_ns=0, count=0)] += one.scaled(row.count)
    if not times.total():
        return [Idle(device.id, "unexplained", "outside the stretches", device.idle_ns, 1)] * bool(device.idle_ns)
    rows = [row for row, _ in times.most_common()]
    exact = apportion({str(number): times[row] for number, row in enumerate(rows)}, device.idle_ns).values()
    return [replace(row, idle_ns=ns, count=max(counts[row], 1)) for row, ns in zip(rows, exact, strict=True) if ns]


def _lines(stretches: Sequence[_Diagnosed]) -> tuple[LineTotal, ...]:
    totals: dict[str, LineTotal] = {}
    for one in stretches:
        for row in one.result.lines:
            known = totals.get(row.line.name, LineTotal(row.line, 0, 0, ()))
            lost_ns, idle_ns = known.lost_ns + one.scaled(row.lost_ns), known.idle_ns + one.scaled(row.idle_ns)
            totals[row.line.name] = LineTotal(
                row.line, lost_ns, idle_ns, tuple(dict.fromkeys(known.causes + row.causes))
            )
    return tuple(sorted(totals.values(), key=lambda row: -max(row.lost_ns, row.idle_ns)))


def _notes(study: LongStudy, stretches: Sequence[_Diagnosed], replay_ns: int) -> Iterator[Note]:
    """A note keeps the words of the first stretch that has it. Its times count over the window."""
    found: dict[str, list[tuple[_Diagnosed, Note]]] = {}
    for one in stretches:
        for note in one.result.notes:
            if study.matters(one.part) or role_of(note).risk:
                found.setdefault(note.id, []).append((one, note))
    for alike in found.values():
        note = alike[0][1]
        figures = dict(note.figures)
        if "idle_ns" in figures:
            figures["idle_ns"] = sum(one.scaled(own.figures["idle_ns"]) for one, own in alike)
        if "predicted_ns" in figures:
            gains = (one.scaled(one.result.replay_ns - own.figures["predicted_ns"]) for one, own in alike)
            figures["predicted_ns"] = replay_ns - sum(gains)
        yield replace(note, text=f"In one stretch: {note.text}", figures=figures)


def _phase(study: LongStudy, one: _Diagnosed) -> Phase:
    spans, has_its_own = one.part.phase, one.part is not study.parts[0] and study.matters(one.part)
    result = one.result if has_its_own else None
    return Phase("work", int(spans.start[0]), int(spans.end[-1]), spans.length, len(spans.start), result=result)


def _glance(study: LongStudy) -> Glance:
    survey, even = study.run.survey, even_edges(study.run.start_ns, study.run.end_ns)
    lanes = {}
    for name in ("upload", "kernels", "download", "peer"):
        if survey.busy[name].any():
            so_far = np.append(0, np.cumsum(survey.busy[name]))[np.searchsorted(survey.edges, even)]
            lanes[name] = np.diff(so_far) / np.maximum(np.diff(even), 1) / len(survey.devices)
    return Glance(None, study.wall_ns, (Run("actual", lanes, study.wall_ns),))


def _doubt(result: Result) -> int:
    """Sorts the least certain first."""
    return -LEVELS.index(result.confidence)


def diagnose_long_run(study: LongStudy, progress: Callable[[str], None]) -> Diagnosis:
    stretches = []
    for number, part in enumerate(study.parts, 1):
        progress(f"Diagnosing stretch {number} of {len(study.parts)}")
        stretches.append(_Diagnosed(part, diagnose(part.study)))
    steady = diagnose(study.steady) if study.steady else None
    large = [one.result for one in stretches if study.matters(one.part)]
    findings, replay_ns = _findings(study, stretches), study.total([one.result.replay_ns for one in stretches])
    causes = {finding.cause for finding in findings}
    possible_ns, plan = replay_ns - sum(finding.lost_ns for finding in findings), list(_plan(study, stretches, causes))
    plan[-1:] = [replace(change, predicted_ns=possible_ns) for change in plan[-1:]]
    low, high = plan[-1].predicted_range_ns if plan else estimate(study, [()] * len(stretches))[1]
    devices = tuple(_device(device, stretches) for device in study.run.survey.devices)
    phases = sorted((_phase(study, one) for one in stretches), key=lambda phase: phase.start_ns)
    result = replace(
        stretches[0].result,
        window=study.window,
        wall_ns=study.wall_ns,
        replay_ns=replay_ns,
        possible_ns=possible_ns,
        possible_range_ns=(min(low, possible_ns), max(high, possible_ns)),
        possible_confidence=lowest([one.possible_confidence for one in large]),
        possible_confidence_reasons=tuple(
            dict.fromkeys(text for one in large for text in one.possible_confidence_reasons)
        ),
        unexplained_ns=study.wall_ns - replay_ns,
        confidence=lowest([one.confidence for one in large]),
        confidence_reasons=tuple(
            dict.fromkeys(text for one in sorted(large, key=_doubt) for text in one.confidence_reasons)
        ),
        worth_fixing=is_worth_fixing(findings, study.wall_ns),
        devices=devices,
        findings=tuple(findings),
        plan=tuple(plan),
        notes=tuple(_notes(study, stretches, replay_ns)),
        idle=tuple(row for device in devices for row in _idle(device, stretches, causes)),
        lines=_lines(stretches),
        repeats=(),
        steady=steady.result if steady else None,
        phases=tuple(phases) if steady else (),
    )
    first = stretches[0].diagnosis
    return replace(first, result=with_verdict(result), glance=_glance(study), steady=steady, stretch=steady or first)
