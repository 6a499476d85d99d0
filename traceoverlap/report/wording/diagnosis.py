"""The report of analyze: the verdict, the findings, the notes, where the idle time goes, and the plan."""

from collections.abc import Iterator

from traceoverlap.core.units import counted, format_instant, format_time
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.certainty import WHY_THE_RANGE_IS_WIDE, doubt_on_the_data
from traceoverlap.diagnose.notes import role_of
from traceoverlap.diagnose.notes.clues import WORTH_A_MENTION
from traceoverlap.report.document import Block, Code, Line, Report, Section, Table, Tone
from traceoverlap.report.wording.actions import (
    cost_of,
    ideas_table,
    is_in_the_actions,
    plan_table,
    stall_lines,
    stall_recipes,
    what_to_do,
)
from traceoverlap.report.wording.budget import budget_lines
from traceoverlap.report.wording.details import details
from traceoverlap.report.wording.kernels import kernel_blocks
from traceoverlap.report.wording.launches import launch_blocks
from traceoverlap.report.wording.profiler import profiler_lines
from traceoverlap.report.wording.source_lines import finding_lines, line_blocks, line_remarks
from traceoverlap.report.wording.times import a_step, amount, each, replay_line
from traceoverlap.result.own import without_profiler
from traceoverlap.result.totals import busiest
from traceoverlap.result.types import Device, Finding, Idle, Instance, Note, Result
from traceoverlap.whole_run.verdict import copies_in_several_directions, is_sound, leading_note

_LOCATED = 2  # the worst instance of a later finding is left to the details, as is all evidence but the first's
_STEPS_WITH_CODE = 2  # whoever has made these records again
_WORTH_CODE = 0.03  # of the window; the snippet for a smaller loss is left to the details
_MOST_DEVICES = 4
_MOST_SHARES = 5
_IDLE_ROWS = 4
_IDLE_SHOWN = 0.1  # of the window; a GPU that idles less needs no account of it on the first screen
_NOTICEABLE = 0.1  # of the steady part
_SAMPLED = (
    "Busy, overlap and idle times are exact. The rest comes from steps of each kind, {:.1%} of the time; "
    "--in-full replays all."
)
_REASONS = {
    "input": "waiting for input",
    "host-work": "host work",
    "read-back": "needed read-backs",
    "launch-gaps": "launch gaps",
    "other-gpu": "another GPU",
}


def _overlap(device: Device, result: Result) -> str:
    nccl = f" ({each(result, device.communication_ns)} NCCL)" if device.communication_ns else ""
    busy = f"kernels {each(result, device.kernel_busy_ns)}{nccl}, copies {each(result, device.copy_busy_ns)}"
    idle = f"; idle {device.idle_ns / result.wall_ns:.0%}"
    if not device.kernel_busy_ns and copies_in_several_directions(device):
        return busy + idle  # they can overlap each other
    if not (device.kernel_busy_ns and device.copy_busy_ns):
        return f"{busy}: nothing to overlap{idle}"
    overlap = f", overlap {each(result, device.overlap_ns)} ({device.overlap_share:.0%})"
    possible = f", possible {each(result, device.possible_overlap_ns)} ({device.possible_overlap_share:.0%})"
    return busy + overlap + (possible if result.worth_fixing else "") + idle


def _gpus(result: Result) -> Iterator[Line]:
    per_step = "a step: " if result.step_count else ""
    for number, device in enumerate(result.devices):
        yield Line(f"GPU {device.id}", per_step + _overlap(device, result), minor=number >= _MOST_DEVICES)
    if len(result.devices) > 1:
        idlest = max(result.devices, key=lambda device: device.idle_ns)
        most = f"GPU {idlest.id} of {len(result.devices)} idles most, {amount(result, idlest.idle_ns)}"
        computing = max(result.devices, key=lambda device: device.kernel_busy_ns - device.communication_ns)
        yield Line("GPUs", f"{most}. GPU {computing.id} computes most.")


def locate(worst: Instance) -> str:
    """Where to look in a timeline."""
    places = {"thread": worst.thread, "stream": worst.stream, "range": worst.nvtx and f"'{worst.nvtx}'", "op": worst.op}
    named = [f"{name} {value}" for name, value in places.items() if value is not None]
    where = ", ".join([worst.line.name, *named] if worst.line and worst.line.file else named)
    waited = f"; it waited for {worst.waited_for}" if worst.waited_for else ""
    return f"{worst.call}, {format_time(worst.duration_ns)} at {format_instant(worst.start_ns)} ({where}){waited}"


def _finding(rank: int, finding: Finding, result: Result) -> Section:
    advised = result.worth_fixing
    is_located = advised and rank <= _LOCATED and finding.lost_ns >= result.findings[0].lost_ns / 10
    comes_later = any(one.cause == finding.cause and one.number > _STEPS_WITH_CODE for one in result.changes)
    gets_code = advised and finding.lost_ns >= _WORTH_CODE * result.wall_ns and (rank == 1 or not comes_later)
    blocks: list[Line | Code] = [*finding_lines(finding, result)]
    for evidence in finding.evidence:
        blocks.append(Line("Seen", evidence.text, minor=not advised or rank > 1))
        if evidence.worst:
            blocks.append(Line("Worst", locate(evidence.worst), minor=not is_located or bool(finding.by_line)))
    is_slight = not advised and finding.lost_ns <= WORTH_A_MENTION * result.wall_ns
    alone = f"{what_to_do(finding.advice)} Alone: {each(result, finding.predicted_ns)}."
    blocks.append(Line("Fix", alone, minor=is_slight or is_in_the_actions(finding.cause, result)))
    if cost := cost_of(finding.advice):
        blocks.append(Line("Cost", cost, minor=not gets_code))
    if finding.snippet:
        blocks.append(Code(finding.snippet, minor=not gets_code))
    for number, assumption in enumerate(finding.assumptions):
        blocks.append(Line("Assumes", assumption, minor=not advised or number > 0))
    shown = {share.line.name for share in finding.by_line}
    ranges = tuple(share for share in finding.by_range if share.name not in shown)
    for label, shares in (("In range", ranges), ("From", finding.by_stack)):
        for share in shares[:_MOST_SHARES]:
            text = f"{share.name}: {each(result, share.lost_ns)} in {counted(share.count, 'call')}"
            blocks.append(Line(label, text, minor=True))
    lost = f"{each(result, finding.lost_ns)} lost{a_step(result)}"
    return Section(f"{rank}. {finding.title}: {lost} ({finding.lost_ns / result.wall_ns:.0%})", blocks, finding.cause)


def _note(note: Note, result: Result) -> Iterator[Line]:
    """Its advice is left out where the actions give it."""
    if note.stalls:
        yield Line("Note", note.text, minor=True)
        return
    yield Line("Note", note.text, "unsure" if role_of(note).risk else "plain", key=note.id)
    if note.advice and not is_in_the_actions(note.id, result):
        yield Line("Fix", note.advice)


def _idle_table(result: Result, device: Device, rows: list[Idle], minor: bool) -> Table:
    cells = [
        [
            each(result, row.idle_ns),
            f"{row.idle_ns / result.wall_ns:.0%}",
            row.cause or _REASONS.get(row.reason, row.reason),
            row.place,
        ]
        for row in rows
    ]
    if left_ns := device.idle_ns - sum(row.idle_ns for row in rows):
        cells.append([each(result, left_ns), f"{left_ns / result.wall_ns:.0%}", "the rest", ""])
    gpu = f"GPU {device.id} idle" if len(result.devices) > 1 else "Idle"
    return Table([f">{gpu}{a_step(result)}", ">share", "reason", "place"], cells, minor=minor)


def _idle(result: Result) -> Iterator[Block]:
    """The largest parts for the GPU that the verdict is about, and in the details every part for every GPU."""
    every: list[Table] = []
    for device in result.devices:
        rows = sorted((row for row in result.idle if row.device == device.id), key=lambda row: -row.idle_ns)
        every += [_idle_table(result, device, rows, minor=False)] if rows else []
        unclaimed_ns = sum(row.idle_ns for row in rows if not row.cause)
        if device is busiest(result.devices) and unclaimed_ns >= _IDLE_SHOWN * result.wall_ns:
            largest = [row for row in rows[:_IDLE_ROWS] if row.idle_ns >= result.wall_ns / 200]
            yield _idle_table(result, device, largest, minor=False)
    if every:
        yield Section("All idle time", every, minor=True)


def _actions(result: Result, first: Note | None) -> list[Line | Table]:
    """The host's own work comes before the plan if it matters more."""
    tables = [table for table in (plan_table(result), ideas_table(result)) if table]
    stalls = [line for note in result.notes for line in stall_lines(result, note)]
    if first and first.stalls:
        return [*stalls, *tables]
    if first and not any(change.cause == first.id for change in result.changes):
        return [*_note(first, result), *tables, *stalls]
    return [*tables, *stalls]


def _outside(whole: Result, steady: Result) -> Iterator[Line]:
    """What the rest of the run has to say: its other phases, and a large loss."""
    for phase in whole.phases:
        if (other := phase.result) and not phase.steady and not is_sound(other):
            advice = f" {what_to_do(other.own_findings[0].advice)}" if other.worth_fixing else ""
            window = f"--from {format_instant(other.window.start_ns)} --to {format_instant(other.window.end_ns)}"
            yield Line("Phase", f"{other.verdict}{advice} For its report, add {window}.")
    is_starved = any(note.id == "input-wait" for note in steady.notes)
    for note in whole.notes:
        if note.id == "input-wait" and not is_starved:
            waits = f"The GPU waits for input for {format_time(note.figures['idle_ns'])} of the whole run"
            yield Line("Outside", f"{waits}, mostly outside the steady part. {note.advice}")
    within = {finding.cause: finding.lost_ns for finding in steady.findings}
    # The whole run may put a loss within the steady part down to another cause.
    all_outside_ns = sum(finding.lost_ns for finding in whole.own_findings) - sum(within.values())
    for finding in whole.own_findings:
        outside_ns = min(finding.lost_ns - within.get(finding.cause, 0), all_outside_ns)
        large = outside_ns >= max(_NOTICEABLE * whole.wall_ns, finding.lost_ns / 2)
        worst = finding.evidence[0].worst
        in_set_up = worst is not None and worst.start_ns < steady.window.start_ns
        cause = CAUSES[finding.cause]
        expected = cause.paid_once or (in_set_up and cause.usual_in_set_up)
        if large and not expected:
            lost = f"{format_time(outside_ns)} of the whole run's {format_time(whole.wall_ns)}"
            where = f"--from {format_instant(whole.window.start_ns)}"
            yield Line("Outside", f"{finding.title}: {lost}, outside the steady part. For details, add {where}.")
            break


def _trust(result: Result) -> Iterator[Line]:
    if result.window.nvtx:
        yield Line("Window", f"NVTX range '{result.window.nvtx}'")
    if result.repeats and not result.step_count:
        one = result.repeats[0]
        text = f"'{one.name}' x {one.count:,}: {format_time(one.wall_ns)} each"
        if result.worth_fixing:
            text += f", possible {format_time(one.possible_ns)}"
        if one.warm_up_count:
            text += f"; the first {one.warm_up_count} ({format_time(one.warm_up_ns)}) set apart as warm-up"
        yield Line("Steps", text)
    if result.examined_share < 1:
        yield Line("Sampled", _SAMPLED.format(max(result.examined_share, 0.001)))
    yield from (Line("Warning", warning, "poor") for warning in result.warnings)
    if result.counters:
        rows = ", ".join(f"{one.count:,} {one.id.replace('_', ' ')}" for one in result.counters)
        yield Line("Rows", rows, minor=True)
    # These doubts are about the possible run. A plan that hides the wait for input first has settled the main one.
    is_promised = result.worth_fixing and all(step.cause in CAUSES for step in result.plan)
    # The actions show these already, as a range or as a question.
    shown = {WHY_THE_RANGE_IS_WIDE, *(doubt_on_the_data(idea.fix.partition("=")[0]) for idea in result.ideas)}
    for reason in result.possible_confidence_reasons:
        if reason not in result.confidence_reasons:
            yield Line("Doubt", reason, minor=not is_promised or reason in shown)
    yield replay_line(result.replay_ns, result.wall_ns, result.confidence, result.confidence_reasons)


def _tone(result: Result) -> Tone:
    if result.confidence == "low":
        return "unsure"
    return "good" if is_sound(result) else "poor"


def diagnosis_report(whole: Result) -> Report:
    """It leads with the steady part, where there is one."""
    recorded = whole.steady or whole
    result = without_profiler(recorded)
    first = leading_note(result)
    summary = [*(budget_lines(whole) or ([Line("", result.rest)] if result.rest else [])), *_gpus(result)]
    summary += profiler_lines(recorded)
    risks = [note for note in (*result.notes, *whole.notes) if role_of(note).risk][:1]
    summary += [line for note in risks for line in _note(note, result)]
    others = [note for note in result.notes if note is not first and note not in risks]
    actions = _actions(result, first)
    is_told = any(isinstance(block, Line) and first and block.key == first.id for block in actions)
    body: list[Block] = [*(_note(first, result) if first and not is_told else ())]
    body += [_finding(rank, finding, result) for rank, finding in enumerate(result.findings, 1)]
    body += launch_blocks(result)
    body += [section for note in result.notes for section in stall_recipes(note)]
    body += kernel_blocks(result)
    body += [*_idle(result), *line_blocks(result), *(line for note in others for line in _note(note, result))]
    body += [
        *(_outside(whole, result) if whole.steady else ()),
        *line_remarks(result),
        *_trust(recorded),
        *details(whole),
    ]
    return Report(result.verdict, "unsure" if risks else _tone(result), summary, body, actions)
