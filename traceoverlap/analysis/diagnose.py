"""The diagnosis: overlap, causes, plan and verdict, with books that balance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from traceoverlap.analysis.attribution import Suspicion, apportion, find_causes, plan_order
from traceoverlap.analysis.causes import CAUSES
from traceoverlap.analysis.certainty import confidence, predicted_range
from traceoverlap.analysis.findings import public_fix, write_finding
from traceoverlap.analysis.glance import Glance, take_glance
from traceoverlap.analysis.notes import NOTES
from traceoverlap.analysis.outcome import Outcome, replay_with
from traceoverlap.analysis.overlap import describe_devices
from traceoverlap.analysis.repeats import find_repeats
from traceoverlap.analysis.result import Finding, PlanStep, Quality, Result
from traceoverlap.analysis.study import Study
from traceoverlap.replay.catalogue import Fix
from traceoverlap.units import format_time

LIMITS = {"compute": "compute", "upload": "uploads", "download": "downloads", "host": "the host"}
_MATTERS = 0.10  # of the window, for one cause
_MATTER_TOGETHER = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The result, and what it takes to ask further questions."""

    result: Result
    study: Study
    fixes: Mapping[str, Fix]  # by cause
    glance: Glance


def _plan(study: Study, suspicion: Suspicion, shares: Mapping[str, float], possible_ns: int) -> tuple[PlanStep, ...]:
    steps, done = [], []
    for cause, needs in plan_order(suspicion, shares).items():
        done.append(cause)
        predicted_ns = possible_ns if len(done) == len(shares) else suspicion.length(done)
        reach = predicted_range(study, [suspicion.fixes[one] for one in done], predicted_ns)
        names = [str(public_fix(suspicion.fixes[one])) for one in (cause, *needs)]
        steps.append(PlanStep(cause, names[0], predicted_ns, reach, tuple(names[1:])))
    return tuple(steps)


def _verdict(study: Study, possible: Outcome, findings: list[Finding], worth_fixing: bool, level: str) -> str:
    gain, limit = study.replay_ns - possible.replay.length, LIMITS[possible.limit]
    if level == "low":
        missed = study.wall_ns - study.replay_ns
        found = f"{findings[0].title.lower()}" if worth_fixing else "nothing worth fixing"
        return (
            f"Uncertain: the replay misses this run by {abs(missed) / study.wall_ns:.0%}, which is unexplained. "
            f"In the rest: {found}."
        )
    if not worth_fixing:
        small = f" Small changes would gain {gain / study.wall_ns:.0%} at most." if findings else ""
        return f"Nothing worth fixing: limited by {limit}.{small}"
    return (
        f"{format_time(study.wall_ns)} could be {format_time(possible.replay.length)} "
        f"({study.wall_ns / max(possible.replay.length, 1):.1f}x as fast), then limited by {limit}."
    )


def diagnose(study: Study, progress: Callable[[str], None] = lambda stage: None) -> Diagnosis:
    progress("Replaying the run")
    unchanged = replay_with(study, ())
    if not study.excerpts.whole:
        del unchanged  # a long run's replay is too large to keep while the fixes are tried
    progress("Trying fixes")
    suspicion, shares = find_causes(study.excerpts)
    progress("Replaying the fixed run")
    reusable = not shares and study.excerpts.whole
    possible = unchanged if reusable else replay_with(study, suspicion.fixes.values())
    if shares and possible.replay.length >= study.replay_ns:  # the excerpts promised what the whole run does not keep
        suspicion, shares, possible = suspicion.without(*shares), {}, replay_with(study, ())
    possible_ns = possible.replay.length

    progress("Collecting the evidence")
    spans = possible.spans()
    devices = describe_devices(study.trace, spans, study.replayer.base.hardware)
    glance = take_glance(study.trace, spans, possible_ns)
    del spans
    findings = []
    for cause, lost_ns in apportion(shares, study.replay_ns - possible_ns).items():
        fix = suspicion.fixes[cause]
        exact = len(shares) == 1 and not study.excerpts.whole
        alone_ns = possible_ns if exact else study.excerpts.length([public_fix(fix)])
        findings.append(write_finding(study, CAUSES[cause], fix, lost_ns, alone_ns))
    findings.sort(key=lambda finding: -finding.lost_ns)
    lost = [finding.lost_ns / study.wall_ns for finding in findings]
    worth_fixing = max(lost, default=0) > _MATTERS or sum(lost) > _MATTER_TOGETHER
    level, doubts = confidence(study)
    warnings = study.trace.warnings
    if len(findings) > 1 and not study.excerpts.whole:
        warnings += (
            f"The run is long, so each cause's share and the times before the plan's last step come from "
            f"{len(study.excerpts.parts)} stretches of it. The replay and the possible time cover all of it, as whatif does.",
        )
    result = Result(
        window=study.window,
        wall_ns=study.wall_ns,
        replay_ns=study.replay_ns,
        possible_ns=possible_ns,
        possible_range_ns=predicted_range(study, list(suspicion.fixes.values()), possible_ns),
        unexplained_ns=study.wall_ns - study.replay_ns,
        limit=possible.limit,
        confidence=level,
        confidence_reasons=doubts,
        worth_fixing=worth_fixing,
        verdict=_verdict(study, possible, findings, worth_fixing, level),
        framework=study.framework,
        devices=devices,
        findings=tuple(findings),
        plan=_plan(study, suspicion, shares, possible_ns),
        notes=tuple(note for module in NOTES.values() if (note := module.find(study))),
        repeats=find_repeats(study, possible),
        counters=tuple(Quality(one.id, one.count, one.meaning) for one in study.trace.counters),
        warnings=warnings,
    )
    return Diagnosis(result, study, suspicion.fixes, glance)
