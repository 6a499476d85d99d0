"""The one place where a run's stretches become its figures. Each stretch counts by its weight."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import column
from traceoverlap.diagnose.attribution import Suspicion, apportion, comes_first, find_causes, shares_in
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.certainty import confidence, forecast
from traceoverlap.diagnose.idle_time import IdleTime, added_up, books_of, closed_rows
from traceoverlap.diagnose.notes import find_notes
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.measure.devices import busy_times, describe_device
from traceoverlap.measure.glance import Glance, Placing, strip
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.lines.by_line import line_totals
from traceoverlap.measure.run import Run
from traceoverlap.measure.top_kernels import top_kernels
from traceoverlap.measure.unprofiled import unprofiled
from traceoverlap.replay import hardware
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.totals import busiest
from traceoverlap.result.types import PROFILER, Device, Figures, Finding, Idle, Quality, Recorder
from traceoverlap.whole_run.budget import list_repeats, step_fields
from traceoverlap.whole_run.findings import write_finding
from traceoverlap.whole_run.launches import launches_of
from traceoverlap.whole_run.plan import write_plan
from traceoverlap.whole_run.possible import Possible, possible_run
from traceoverlap.whole_run.profiler import profiler_finding, profiler_losses

_MATTERS = 0.10  # of the window, for one cause
_MATTER_TOGETHER = 0.15


class Combined(NamedTuple):
    figures: Figures
    fixes: Mapping[str, Fix]  # by cause
    glance: Glance
    idle: IdleTime  # of the GPU with the most kernel time


def _fitted(run: Run, device: int) -> hardware.Device | None:
    """A GPU's model in the stretch that copies most, where its link was best measured."""
    for study in sorted((one.study for one in run.stretches), key=lambda study: -study.seen.program.bytes.sum()):
        if device in (ids := sorted(column(study.trace.devices, "id").tolist())):
            return study.replayer.base.hardware.devices[ids.index(device)]
    return None


def _devices(run: Run, possible: Possible) -> Iterator[Device]:
    outline = run.divided.outline
    for one in sorted(outline.gpu_names):
        if device := describe_device(outline, one, run.spans, possible.summary(one), _fitted(run, one)):
            yield device


def _losses(run: Run, suspicion: Suspicion, shares: Mapping[str, float]) -> dict[str, list[int]]:
    """By cause, what it loses in each stretch and all that the stretch stands for. Together they are the whole gain."""
    local = [shares_in(suspicion, one.study.replayer) for one in run.stretches]
    losses = {}
    for cause, lost_ns in apportion(shares, run.length(()) - suspicion.length(suspicion.fixes)).items():
        weighted = np.array([one.weight * own[cause] for one, own in zip(run.stretches, local, strict=True)])
        losses[cause] = list(
            apportion(dict(enumerate(weighted.clip(0) + (weighted == weighted.max()))), lost_ns).values()
        )
    return losses


def _idle_time(
    device: Device, possible: Possible, findings: list[Finding], losses: Mapping[str, list[int]]
) -> IdleTime:
    rows, books = [], []
    for number, replayed in enumerate(possible.stretches):
        study, weight = replayed.stretch.study, replayed.stretch.weight
        if device.id not in replayed.idle:
            rows.append(([Idle(device.id, Reason.OTHER_GPU.id, "while it has no work", study.wall_ns, 1)], weight))
            continue
        books.append((books_of(study, device.id), weight))
        lost = {cause: round(each[number] / weight) for cause, each in losses.items()}
        rows.append((closed_rows(books[-1][0], replayed.idle[device.id], findings, lost), weight))
    return IdleTime(added_up(rows, device), tuple(books))


def _glance(run: Run, possible: Possible, figures: Figures) -> Glance:
    copying = max(figures.devices, key=lambda device: (device.copy_busy_ns, device.kernel_busy_ns)).id
    actual, axis_ns = busy_times(run.divided.outline)[copying].activity, max(run.wall_ns, figures.possible_ns)
    strips = [strip("actual", [Placing(actual, *span) for span in run.spans.pairs()], axis_ns)]
    if figures.worth_fixing:
        strips.append(strip("possible", possible.placings(copying), axis_ns))
    return Glance(copying if len(figures.devices) > 1 else None, axis_ns, tuple(strips))


def _is_worth_fixing(findings: list[Finding], wall_ns: int) -> bool:
    lost = [finding.lost_ns / wall_ns for finding in findings]
    return max(lost, default=0) > _MATTERS or sum(lost) > _MATTER_TOGETHER


def combine(run: Run) -> Combined:
    suspicion, shares = find_causes(run.replays)
    fixes = tuple(suspicion.fixes.values())
    possible, possible_ns, losses = possible_run(run, fixes), run.length(fixes), _losses(run, suspicion, shares)
    first = [fix for cause, fix in suspicion.fixes.items() if comes_first(cause)]
    findings = [
        write_finding(run, CAUSES[cause], suspicion.fixes[cause], lost, first) for cause, lost in losses.items()
    ]
    own, worth_fixing = unprofiled(run, fixes), _is_worth_fixing(findings, run.own_wall_ns)
    if run.own_wall_ns < run.wall_ns:
        findings.append(profiler_finding(run, own))
        losses[PROFILER] = profiler_losses(run)
    findings.sort(key=lambda finding: -finding.lost_ns)
    devices = tuple(_devices(run, possible))
    idle = {device.id: _idle_time(device, possible, findings, losses) for device in devices}
    main_gpu, trace = busiest(devices).id, run.divided.trace or run.main.trace
    level, doubts = confidence(run)
    reach, trust = forecast(run, fixes, possible_ns)
    notes = find_notes(Clues(run, idle[main_gpu], fixes, possible_ns, possible.limit, main_gpu, worth_fixing))
    plan, ideas = write_plan(run, suspicion.fixes, findings, notes, idle[main_gpu].rows)
    figures = Figures(
        window=run.window,
        wall_ns=run.wall_ns,
        replay_ns=run.replay_ns,
        possible_ns=possible_ns,
        possible_range_ns=reach,
        possible_confidence=trust.level,
        possible_confidence_reasons=trust.reasons,
        unexplained_ns=run.wall_ns - run.replay_ns,
        limit=possible.limit,
        confidence=level,
        confidence_reasons=doubts,
        worth_fixing=worth_fixing,
        framework=run.framework,
        devices=devices,
        findings=tuple(findings),
        plan=plan,
        ideas=ideas,
        notes=notes,
        repeats=tuple(list_repeats(run, busy_times(run.divided.outline)[main_gpu].activity, possible)),
        counters=tuple(Quality(one.id, one.count, one.meaning) for one in trace.counters),
        warnings=run.warnings,
        idle=tuple(row for one in idle.values() for row in one.rows),
        lines=line_totals(findings, idle[main_gpu].by_line()),
        lines_from=next(filter(None, (line_index(one.study).basis for one in run.stretches)), None),
        recorded_with=Recorder(trace.profiler.name, trace.profiler.version, trace.profiler.to_get_lines),
        top_kernels=top_kernels(run, main_gpu),
        examined_share=run.examined_share,
        unprofiled=own,
        launches=launches_of(run, findings),
        **step_fields(run),
    )
    return Combined(figures, suspicion.fixes, _glance(run, possible, figures), idle[main_gpu])
