"""numba.cuda, CuPy and PyTorch: upload once what a loop uploads in every pass with the same values.

Conditions: the source is a constant or an array that the loop only reads, and so is the copy on the GPU.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import COPYING, Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import argument, has_stars, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.kernels import CUDA
from traceoverlap.experiment.edits.syntax.loops import Loop, loops_around
from traceoverlap.experiment.edits.syntax.once import belongs_to, is_constant, run_once
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.tensors import is_a_move, made_without_gradients
from traceoverlap.experiment.edits.syntax.uses import READING, Use, uses_of
from traceoverlap.experiment.edits.syntax.values import assigned_name


def find(script: Script) -> Iterator[Edit]:
    for call in script.find(cst.Call):
        name, inputs = assigned_name(script, call), _inputs(script, call)
        if name is None or not inputs or not uses_of(script, name) <= {*READING, Use.BOUND}:
            continue
        loops = [loop for loop in loops_around(script, call) if _is_the_same(script, name, inputs, loop)]
        if loops:
            change = Change(script)
            run_once(script, change, name, loops[-1])
            summary = f"Upload `{script.code(name)}` once, since the loop does not change it"
            yield Edit(script.line(call), summary, script.lines(call), change)


def _inputs(script: Script, call: cst.Call) -> list[Node]:
    """What an upload's result depends on. Empty for any other call."""
    values: list[Node] = [one.value for one in call.args]
    if has_stars(call) or argument(call, "to") or argument(call, "stream"):
        return []
    if script.called(call) in (f"{CUDA}.to_device", "cupy.asarray", "cupy.array"):
        return values
    if script.called(call) == "torch.tensor" and argument(call, "device"):
        return values if made_without_gradients(script, call) else []
    return (
        [receiver(call), *values] if is_a_move(script, call) and made_without_gradients(script, receiver(call)) else []
    )


def _is_the_same(script: Script, name: Node, inputs: list[Node], loop: Loop) -> bool:
    return belongs_to(script, name, loop) and all(is_constant(script, value, loop) for value in inputs)


KIND = Kind(
    "upload-once",
    find,
    "resident",
    (*COPYING, "host-sync", "allocation"),
    "No other file or thread changes the source during the loop.",
)
