"""What is left for a person to do, with the names that the program has for it."""

from collections.abc import Iterable

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import calls_in_reach, method, positional, receiver
from traceoverlap.experiment.edits.syntax.host_arrays import cupy_download, is_host_array
from traceoverlap.experiment.edits.syntax.kernels import CUDA, kernel_of
from traceoverlap.experiment.edits.syntax.loops import Loop, all_loops
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.tensors import is_a_move
from traceoverlap.experiment.tuning.candidates import script_of
from traceoverlap.experiment.tuning.losses import Losses, place_of
from traceoverlap.experiment.tuning.tuned import LoopNames, Remaining
from traceoverlap.result.types import SourceLine

_WORTH_A_PERSON = 0.03  # of the time
_MOST_NAMES = 4


def remaining(losses: Losses) -> tuple[Remaining, ...]:
    """The findings and notes of the diagnosis that still lose time, the largest first."""
    result = losses.result
    left = [
        _left(losses, one.cause, one.title, one.fix, one.advice, [share.line for share in one.by_line])
        for one in result.findings
    ]
    left += [
        _left(losses, one.id, one.text, one.fix, one.advice, [])
        for one in result.notes
        if one.fix and one.advice and one.fix != "resident"  # its time is that of the findings about copies
    ]
    return tuple(sorted((one for one in left if one.share >= _WORTH_A_PERSON), key=lambda one: -one.share))


def _left(losses: Losses, cause: str, title: str, fix: str, advice: str, lines: list[SourceLine]) -> Remaining:
    draft, share = losses.draft, losses.by_cause.get(cause, 0)
    places = [place for line in lines if (place := place_of(line, draft)) and (place, cause) in losses.by_place]
    if not places:
        return Remaining(cause, title, fix, share, advice)
    path, line = places[0]
    script = script_of(draft.original[path])
    loops = [loop for loop in all_loops(script) if line in script.lines(loop)]
    return Remaining(
        cause, title, fix, share, advice, draft.name(path), line, _names(script, loops[-1]) if loops else None
    )


def _names(script: Script, loop: Loop) -> LoopNames:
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
        elif method(call) in ("copy_to_host", "cpu", "item", "tolist"):
            downloads.append(receiver(call))
        elif downloaded := cupy_download(script, call):
            downloads.append(downloaded)
        elif script.contains(loop, call) and script.variable(call.func) and not script.called(call):
            is_a_step = isinstance(call.func, cst.Name) or method(call) in ("backward", "step")
            work += [call.func] if is_a_step else []
    return LoopNames(script.line(loop), *(_words(script, nodes) for nodes in (uploads, work, downloads)))


def _words(script: Script, nodes: Iterable[Node]) -> tuple[str, ...]:
    """Names and their elements only; a longer expression says little."""
    named = [one for one in nodes if script.variable(one.value if isinstance(one, cst.Subscript) else one)]
    return tuple(dict.fromkeys(map(script.code, named)))[:_MOST_NAMES]
