"""The report of tune and of analyze --patch. The patch itself is printed after it, byte for byte."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_time
from traceoverlap.experiment.edits.edit import listed
from traceoverlap.experiment.outcome import Trial
from traceoverlap.experiment.tuning.tuned import ArrayFact, Proposal, Remaining, Tuning, WaitFact
from traceoverlap.report.document import Block, Code, Line, Report, Section, Tone
from traceoverlap.report.wording.trial import agreement, speed_verdict

_MOST_FACTS = 3
_MOST_REMAINING = 4
_SHOWS_A_GAIN = 1.005  # anything less is printed as 1.00x
_NEARLY_ALL = 0.9  # of the copies; the first can never be a repeat
# For each fix that restructures a loop, its advice in the loop's own words.
_RESTRUCTURING = {
    "streams": "give each pass one of several streams, for {uploads}, {work} and {downloads}.",
    "copy-stream": "move {uploads} to a second stream, and let {work} wait for an event. Move {downloads} likewise.",
    "async": "issue {uploads} and {downloads} in the stream of {work}, and wait before the host touches them.",
    "chunk": "if the data allows, cut {uploads}, {work} and {downloads} into chunks, over several streams.",
    "graph": "let a CUDA graph replay {work}, and leave {downloads} outside it.",
}


def fact_sentence(fact: ArrayFact | WaitFact) -> str:
    place = f"at {fact.file}:{fact.line}"
    if isinstance(fact, WaitFact):
        return f"The host waits {counted(fact.count, 'time')} {place}."
    name = f"`{fact.name}`" if fact.name else "A temporary array"
    made = f", made at line {fact.made_at}," if fact.made_at not in (None, fact.line) else ""
    times = counted(max(fact.uploads, fact.downloads), "time")
    is_needless = fact.uploads > 0 and fact.needless_uploads >= min(fact.uploads - 1, _NEARLY_ALL * fact.uploads)
    is_unchanged = fact.unchanged_downloads == fact.downloads
    if not fact.uploads:
        moves = "comes down unchanged" if is_unchanged else "comes down"
    elif not fact.downloads:
        moves = "goes up with bytes that the GPU has had" if is_needless else "goes up"
    else:
        moves = "goes up and comes down unchanged" if is_unchanged else "goes up and comes down"
    changed = f" The host changes it in between {counted(fact.host_changes, 'time')}." if fact.host_changes else ""
    return f"{name}{made} {moves} {times}, {place}.{changed}"


def _gain(trial: Trial) -> str:
    steps, text = trial.steps, speed_verdict(trial)
    if trial.basis == "step":
        text += f" The whole run is {trial.run.speedup:.2f}x as fast."
    if steps and steps.repaid_after:
        text += (
            f" The longer set-up is repaid after {counted(steps.repaid_after, 'step')}, and a run has {steps.count:,}."
        )
    return text


def _objections(edit: Proposal, trial: Trial) -> Iterator[Line]:
    for race in (race for race in trial.races if race.added):
        yield Line("Race", f"It adds one at '{race.code}'.", "unsure")
    if difference := trial.difference:
        yield Line("Differs", f"At {difference.where}, {difference.before} became {difference.after}.", "unsure")
    elif trial.results == "unknown" and not edit.apart:
        yield Line("Unknown", " ".join(["The results could not be compared.", *trial.doubts[:1]]), "poor")


def _about(edit: Proposal) -> Iterator[Line]:
    is_offered = edit.status in ("kept", "untried", "apart")
    if is_offered:
        yield from (Line("Seen", fact_sentence(fact)) for fact in edit.facts[:_MOST_FACTS])
    if edit.predicted_speedup is None:
        yield Line("Predicted", "The trace has no lines to tell.", minor=not is_offered)
    elif edit.causes and edit.predicted_speedup >= _SHOWS_A_GAIN:
        yield Line("Predicted", f"Up to {edit.predicted_speedup:.2f}x as fast, for {', '.join(edit.causes)}.")
    elif edit.status == "untried":
        yield Line("Predicted", "Nothing by itself, but the loop's other waits would move here.")
    if edit.failure:
        yield Line("Failed", edit.failure.splitlines()[-1].strip(), "unsure")
    if edit.trial:
        company = f"Together with {counted(edit.tried_with, 'other edit')}. " if edit.tried_with else ""
        yield Line("Measured", company + _gain(edit.trial))
        yield from _objections(edit, edit.trial)
    if is_offered and edit.apart:
        yield Line("Take care", edit.apart, "poor")
    if is_offered and edit.assumes:
        yield Line("Assumes", edit.assumes)


def _edits(tuning: Tuning, prefix: str, *statuses: str) -> list[Section]:
    chosen = [edit for edit in tuning.edits if edit.status in statuses]
    return [
        Section(f"{prefix or f'{number}.'} {edit.summary}, at {edit.file}:{edit.line}", list(_about(edit)), edit.kind)
        for number, edit in enumerate(chosen, start=1)
    ]


def _left(left: Remaining) -> Section:
    """A note has no title, so its first clause stands for one."""
    place = f", most at {left.file}:{left.line}" if left.file else ""
    lines = [Line("Loses", f"Up to {left.share:.0%} of the time{place}."), Line("Fix", left.advice)]
    template, loop = _RESTRUCTURING.get(left.fix.partition("=")[0]), left.loop
    if loop and loop.work and template:
        uploads = f"the upload of {listed(loop.uploads)}" if loop.uploads else "the uploads"
        downloads = f"the download of {listed(loop.downloads)}" if loop.downloads else "any download"
        named = template.format(uploads=uploads, work=listed(loop.work), downloads=downloads)
        lines.append(Line("Here", f"In the loop at line {loop.line}, {named}"))
    if left.question:
        lines.append(Line("Only if", f"The answer to this is yes: {left.question}", "poor"))
    title = re.split(r"[,.:] | for \d", left.title)[0]
    return Section(f"Left to do: {title}", lines, left.cause)


def _headline(tuning: Tuning) -> tuple[str, Tone]:
    count = counted(sum(edit.status in ("kept", "untried") for edit in tuning.edits), "edit")
    if tuning.trial:
        return f"A patch of {count}, tried. {_gain(tuning.trial)}", "good"
    if tuning.patch:
        return f"A patch of {count}, UNTRIED: it has not been run, so it may be slower or change results.", "poor"
    if apart := sum(edit.status == "apart" for edit in tuning.edits):
        return f"No patch that is known to keep the results, but {counted(apart, 'edit')} to consider apart.", "poor"
    if any(edit.trial or edit.failure for edit in tuning.edits):
        return "No patch: no edit was measured to be faster with equal results.", "plain"
    return "No patch: none of the known edits fits a line that loses time.", "plain"


def _summary(tuning: Tuning, saved_as: Path | None) -> Iterator[Line]:
    if tuning.trial:
        yield Line("Results", f"Equal: {agreement(tuning.trial)} No race was seen in this run.")
    elif tuning.patch and saved_as:
        yield Line("Next", f"Try it: traceoverlap try --patch {shlex.quote(printable(str(saved_as)))} -- COMMAND")
    elif tuning.patch:
        yield Line("Next", "Save it with -o fix.diff, then run: traceoverlap try --patch fix.diff -- COMMAND")
    if tuning.step_ns:
        yield Line("Step", f"{format_time(tuning.step_ns)} without the profiler; the predictions start from that.")
    if tuning.confirmed:
        moved = (
            f"The trace left {', '.join(tuning.confirmed)} an idea, but the run shows that the same bytes go up again."
        )
        yield Line("Plan", f"{', '.join(tuning.plan)}. {moved}")
    yield from (Line("Warning", warning, "poor") for warning in tuning.warnings)


def diff_block(diff: str) -> Code:
    return Code(diff.expandtabs(4))


def tuning_report(tuning: Tuning, saved_as: Path | None = None) -> Report:
    """`saved_as` is the file to which the patch has been written."""
    body: list[Block] = [*_edits(tuning, "", "kept", "untried"), *_edits(tuning, "Apart:", "apart")]
    if tuning.apart_patch:
        body.append(Section("The edits that are apart, to apply after the patch", [diff_block(tuning.apart_patch)]))
    body += _edits(tuning, "Rejected:", "rejected")
    if untried := [f"{one.summary} ({one.file}:{one.line})" for one in tuning.edits if one.status == "out-of-time"]:
        body.append(Line("Not tried", f"{'; '.join(untried)}. The time ran out; raise --budget.", "poor"))
    shown = {fact for edit in tuning.edits if edit.status in ("kept", "apart") for fact in edit.facts[:_MOST_FACTS]}
    others = [fact for fact in tuning.facts if fact not in shown]
    body += [Line("Also seen", fact_sentence(fact)) for fact in others[:_MOST_FACTS]]
    body += map(_left, tuning.remaining[:_MOST_REMAINING])
    return Report(*_headline(tuning), list(_summary(tuning, saved_as)), body)
