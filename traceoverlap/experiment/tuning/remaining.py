"""What is left for a person to do, with the names that the program has for it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import calls_in_reach, definition, method, positional, receiver
from traceoverlap.experiment.edits.syntax.host_arrays import cupy_download, is_host_array
from traceoverlap.experiment.edits.syntax.kernels import CUDA, kernel_of
from traceoverlap.experiment.edits.syntax.loops import Loop, all_loops
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.tensors import is_a_move
from traceoverlap.experiment.edits.syntax.values import origins
from traceoverlap.experiment.tuning.candidates import script_of
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.losses import Losses, Place, place_of
from traceoverlap.experiment.tuning.tuned import LoopNames, Remaining
from traceoverlap.result.types import Finding, Note

_WORTH_A_PERSON = 0.03  # of the time
_MOST_NAMES = 4
_DOWNLOADS = ("copy_to_host", "cpu", "item", "tolist")


def remaining(losses: Losses, patched: Draft, confirmed: Collection[str] = ()) -> tuple[Remaining, ...]:
    """The findings and notes of the diagnosis that still lose time, the largest first.

    `confirmed` has the fixes whose questions a run has answered.
    """
    left = [_of_finding(losses, patched, finding) for finding in losses.result.findings]
    left += [one for note in losses.result.notes for one in _of_note(losses, patched, note)]
    questions = {idea.cause: idea.question for idea in losses.result.ideas if idea.fix not in confirmed}
    worthwhile = [replace(one, question=questions.get(one.cause)) for one in left if one.share >= _WORTH_A_PERSON]
    return tuple(sorted(worthwhile, key=lambda one: -one.share))


def _of_note(losses: Losses, patched: Draft, note: Note) -> Iterator[Remaining]:
    """The host's own work is given place by place. The time of `resident` is that of the findings about copies."""
    if not note.fix or not note.advice or note.fix == "resident":
        return
    if not note.stalls:
        yield Remaining(note.id, note.text, note.fix, losses.by_cause.get(note.id, 0), note.advice)
    for stall in note.stalls:
        title, share = f"The GPU waits for {stall.work or 'the host'}", stall.idle_ns / max(1, losses.result.wall_ns)
        yield _at(place_of(stall.line, losses.draft), patched, Remaining(note.id, title, note.fix, share, stall.advice))


def _of_finding(losses: Losses, patched: Draft, finding: Finding) -> Remaining:
    left = Remaining(finding.cause, finding.title, finding.fix, losses.by_cause.get(finding.cause, 0), finding.advice)
    places = [place_of(share.line, losses.draft) for share in finding.by_line]
    return _at(next((one for one in places if one and (one, finding.cause) in losses.by_place), None), patched, left)


def _at(place: Place | None, patched: Draft, left: Remaining) -> Remaining:
    """With the place, and the names in the innermost loop around it."""
    if place is None:
        return left
    (path, line), names = place, None
    script = script_of(patched.current[path])
    for loop in all_loops(script):  # an inner loop comes after the one around it
        if line in {patched.old_line(path, one) for one in script.lines(loop)}:
            names = _names(script, loop, patched.old_line(path, script.line(loop)))
    return replace(left, file=patched.name(path), line=line, loop=names)


def _names(script: Script, loop: Loop, line: int) -> LoopNames:
    uploads: list[Node] = []
    work: list[Node] = []
    downloads: list[Node] = []
    for call in calls_in_reach(script, loop.body):
        if kernel := kernel_of(script, call):
            work.append(kernel)
            uploads += [value for value in positional(call) if is_host_array(script, value)]
        elif script.called(call) in (f"{CUDA}.to_device", "cupy.asarray") or method(call) == "copy_to_device":
            uploads += positional(call)[:1]
        elif is_a_move(script, call):
            uploads.append(receiver(call))
        elif method(call) in _DOWNLOADS:
            downloads.append(receiver(call))
        elif downloaded := cupy_download(script, call):
            downloads.append(downloaded)
        elif _may_be_gpu_work(script, call):
            work.append(call.func)
    return LoopNames(line, *(_words(script, nodes) for nodes in (uploads, work, downloads)))


def _may_be_gpu_work(script: Script, call: cst.Call) -> bool:
    """A model, a backward pass or an optimizer's step. The file's own functions count by what is in them."""
    if script.called(call) or definition(script, call.func):
        return False
    if method(call) == "step":
        return "optim" in script.code(call.func) or any(
            "optim" in script.called(one) for one in origins(script, receiver(call))
        )
    return isinstance(call.func, cst.Name) or method(call) == "backward"


def _words(script: Script, nodes: Iterable[Node]) -> tuple[str, ...]:
    """Names and their elements only; a longer expression says little."""
    named = [one for one in nodes if script.variable(one.value if isinstance(one, cst.Subscript) else one)]
    return tuple(dict.fromkeys(map(script.code, named)))[:_MOST_NAMES]
