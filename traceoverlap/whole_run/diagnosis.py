"""The diagnosis: overlap, causes, plan and verdict, with books that balance."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from traceoverlap.core.memory import release_freed
from traceoverlap.core.second_thread import meanwhile
from traceoverlap.core.trace import Array, column
from traceoverlap.diagnose.attribution import Suspicion, apportion, find_causes, plan_order
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.certainty import confidence, forecast
from traceoverlap.diagnose.idle_time import Books, OpenBooks, Remaining, close_books, open_books, remaining_idle
from traceoverlap.diagnose.notes import NOTES
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.measure.glance import Glance, Run, binned
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.lines.by_line import line_totals
from traceoverlap.measure.outcome import replay_with
from traceoverlap.measure.overlap import Summary, activity, describe_device, recorded_spans, summarise
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.totals import busiest
from traceoverlap.result.types import Device, Finding, PlanStep, Quality, Recorder, Repeats, Result
from traceoverlap.whole_run.findings import public_fix, write_finding
from traceoverlap.whole_run.repeats import Repeated, describe_repeats, find_repeated
from traceoverlap.whole_run.verdict import with_verdict

_MATTERS = 0.10  # of the window, for one cause
_MATTER_TOGETHER = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The result, and what it takes to ask further questions."""

    result: Result
    study: Study
    fixes: Mapping[str, Fix]  # by cause
    glance: Glance
    idle: Mapping[int, Books]  # by device id
    steady: "Diagnosis | None" = None
    stretch: "Diagnosis | None" = None  # of a long run, whose `study` is then that of its first stretch alone

    @property
    def in_detail(self) -> "Diagnosis":
        """The diagnosis whose study has every row of its window, for pictures and for single operations."""
        return self.stretch or self

    @property
    def leading(self) -> "Diagnosis":
        """What a report for people begins with."""
        return self.steady or self


class _Possible(NamedTuple):
    """What the result needs of the possible run, whose replay is too large to keep."""

    length: int
    limit: str
    repeated: list[Repeated]
    devices: dict[int, tuple[Summary, dict[str, Array]]]
    idle: dict[int, Remaining]


def _digest(study: Study, fixes: Iterable[Fix]) -> _Possible:
    outcome = replay_with(study, fixes)
    length, limit, repeated = outcome.replay.length, outcome.limit, find_repeated(study, outcome)
    release_freed(study.seen.program.size)
    placed, ids = outcome.placed(), column(study.trace.devices, "id").tolist()
    spans, devices = outcome.spans(placed), {}
    idle = {device: remaining_idle(outcome, placed, spans.device == device) for device in ids}
    del outcome, placed
    for device in ids:
        busy = activity(spans, device)
        devices[device] = summarise(busy), binned(busy, study.trace.start_ns, max(study.wall_ns, length))
    return _Possible(length, limit, repeated, devices, idle)


def _digest_recording(study: Study) -> dict[int, OpenBooks]:
    """All that needs no fix. The study keeps what it works out, and each device's idle time is returned."""
    study.prepare()
    return {device: open_books(study, device) for device in column(study.trace.devices, "id").tolist()}


def _measure(study: Study, possible: _Possible) -> tuple[tuple[Device, ...], tuple[Repeats, ...], Glance]:
    trace, axis_ns = study.trace, max(study.wall_ns, possible.length)
    ids, spans = column(trace.devices, "id"), recorded_spans(trace)
    devices, repeats, glances = [], dict[str, Repeats](), []
    for row, fitted in zip(np.argsort(ids), study.replayer.base.hardware.devices, strict=True):
        device = int(ids[row])
        actual, (summary, lanes) = activity(spans, device), possible.devices[device]
        devices.append(describe_device(trace, spans, row, actual, summary, fitted))
        repeats |= {one.name: describe_repeats(one, actual) for one in possible.repeated if one.device == device}
        runs = (
            Run("actual", binned(actual, trace.start_ns, axis_ns), study.wall_ns),
            Run("possible", lanes, possible.length),
        )
        glances.append(Glance(device if len(ids) > 1 else None, axis_ns, runs))
    copying = max(range(len(devices)), key=lambda index: (devices[index].copy_busy_ns, devices[index].kernel_busy_ns))
    return (
        tuple(devices),
        tuple(repeats[one.name] for one in possible.repeated if one.name in repeats),
        glances[copying],
    )


def _findings(study: Study, suspicion: Suspicion, shares: Mapping[str, float], possible_ns: int) -> list[Finding]:
    findings = []
    for cause, lost_ns in apportion(shares, study.replay_ns - possible_ns).items():
        fix = suspicion.fixes[cause]
        replayed_whole = len(shares) == 1 and not study.excerpts.whole
        alone_ns = possible_ns if replayed_whole else study.estimate([public_fix(fix)])
        findings.append(write_finding(study, CAUSES[cause], fix, lost_ns, alone_ns))
    return sorted(findings, key=lambda finding: -finding.lost_ns)


def _plan(study: Study, suspicion: Suspicion, shares: Mapping[str, float], possible_ns: int) -> tuple[PlanStep, ...]:
    changes, done = [], []
    for cause, needs in plan_order(suspicion, shares).items():
        done.append(cause)
        fixes = [suspicion.fixes[one] for one in done]
        predicted_ns = possible_ns if len(done) == len(shares) else study.estimate(fixes)
        reach, trust = forecast(study, fixes, predicted_ns)
        names = [str(public_fix(suspicion.fixes[one])) for one in (cause, *needs)]
        changes.append(PlanStep(cause, names[0], predicted_ns, reach, tuple(names[1:]), trust.level))
    return tuple(changes)


def _warnings(study: Study, findings: list[Finding]) -> tuple[str, ...]:
    sampled = (
        "The run is long, so each cause's share and the times before the plan's last step come from "
        f"a stretch of each of its {len(study.excerpts.parts)} phases. "
        "The replay, the possible time and whatif cover all of it."
    )
    return (*study.trace.warnings, *[sampled] * (len(findings) > 1 and not study.excerpts.whole))


def is_worth_fixing(findings: list[Finding], wall_ns: int) -> bool:
    lost = [finding.lost_ns / wall_ns for finding in findings]
    return max(lost, default=0) > _MATTERS or sum(lost) > _MATTER_TOGETHER


def diagnose(study: Study, progress: Callable[[str], None] = lambda stage: None) -> Diagnosis:
    progress("Trying fixes")
    excerpts = study.excerpts
    recorded = meanwhile(study.seen.program.size, partial(_digest_recording, study))
    suspicion, shares = find_causes(excerpts)
    progress("Replaying the run with every fix")
    possible = _digest(study, suspicion.fixes.values())
    opened = recorded()
    if shares and possible.length >= study.replay_ns:  # the excerpts promised what the whole run does not keep
        suspicion, shares, possible = suspicion.without(*shares), {}, _digest(study, ())

    progress("Collecting the evidence")
    devices, repeats, glance = _measure(study, possible)
    findings = _findings(study, suspicion, shares, possible.length)
    worth_fixing = is_worth_fixing(findings, study.wall_ns)
    level, doubts = confidence(study)
    books = {one.id: close_books(study, opened.pop(one.id), possible.idle[one.id], findings) for one in devices}
    devices = tuple(replace(one, idle_ns=int(books[one.id].pieces.length.sum())) for one in devices)
    clues = Clues(study, books[busiest(devices).id], tuple(suspicion.fixes.values()), possible.length)
    notes = tuple(note for module in NOTES.values() if (note := module.find(clues)))
    reach, trust = forecast(study, list(suspicion.fixes.values()), possible.length)
    profiler = study.trace.profiler
    result = Result(
        window=study.window,
        wall_ns=study.wall_ns,
        replay_ns=study.replay_ns,
        possible_ns=possible.length,
        possible_range_ns=reach,
        possible_confidence=trust.level,
        possible_confidence_reasons=trust.reasons,
        unexplained_ns=study.wall_ns - study.replay_ns,
        limit=possible.limit,
        confidence=level,
        confidence_reasons=doubts,
        worth_fixing=worth_fixing,
        verdict="",
        framework=study.framework,
        devices=devices,
        findings=tuple(findings),
        plan=_plan(study, suspicion, shares, possible.length),
        notes=notes,
        repeats=repeats,
        counters=tuple(Quality(one.id, one.count, one.meaning) for one in study.trace.counters),
        warnings=_warnings(study, findings),
        idle=tuple(row for one in books.values() for row in one.rows),
        lines=line_totals(study, findings, clues.idle.line, clues.idle.pieces.length),
        lines_from=line_index(study).basis,
        recorded_with=Recorder(profiler.name, profiler.version, profiler.to_get_lines),
        **study.step_fields,
    )
    glance = glance if worth_fixing else glance._replace(runs=glance.runs[:1])
    return Diagnosis(with_verdict(result), study, suspicion.fixes, glance, books)
