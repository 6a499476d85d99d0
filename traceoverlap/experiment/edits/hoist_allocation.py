"""numba.cuda: allocate once the array that a loop allocates in every pass.

``cuda.to_device(x)`` becomes one allocation and a ``copy_to_device`` in each pass.

Conditions: the shape and type are the same in every pass, nothing keeps the array beyond its pass, and the file uses
the default stream alone.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import method, positional, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import is_host_array
from traceoverlap.experiment.edits.syntax.kernels import CUDA, import_cuda, only_default_stream
from traceoverlap.experiment.edits.syntax.loops import Loop, is_rebound, loops_around
from traceoverlap.experiment.edits.syntax.once import belongs_to, is_constant, run_once
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.uses import Use, uses_of
from traceoverlap.experiment.edits.syntax.values import assigned_name, bindings, bound_values

_BY_SHAPE = (f"{CUDA}.device_array", f"{CUDA}.pinned_array")
_BY_EXAMPLE = (f"{CUDA}.device_array_like", f"{CUDA}.pinned_array_like", f"{CUDA}.to_device")


def find(script: Script) -> Iterator[Edit]:
    for call in script.find(cst.Call) if only_default_stream(script) else ():
        name = assigned_name(script, call)
        if (
            name is None
            or script.called(call) not in (*_BY_SHAPE, *_BY_EXAMPLE)
            or Use.ESCAPES in uses_of(script, name)
        ):
            continue
        loops = [
            one for one in loops_around(script, call) if belongs_to(script, name, one) and _fits(script, call, one)
        ]
        if not loops:
            continue
        change, target = Change(script), script.code(name)
        if script.called(call) == f"{CUDA}.to_device":
            source = script.code(call.args[0].value)
            run_once(
                script, change, name, loops[-1], f"{target} = {import_cuda(change, call)}.device_array_like({source})"
            )
            change.rewrite(call, f"{target}.copy_to_device({source})")
        else:
            run_once(script, change, name, loops[-1])
        yield Edit(script.line(call), f"Allocate `{target}` once", script.lines(call), change)


def _fits(script: Script, call: cst.Call, loop: Loop) -> bool:
    """Whether the first pass's allocation fits every pass."""
    if script.called(call) in _BY_SHAPE:
        return all(is_constant(script, one.value, loop) for one in call.args)
    if len(call.args) != 1 or not positional(call):
        return False
    example = call.args[0].value
    array = example.value if isinstance(example, cst.Subscript) else example
    is_a_copy = script.called(call) != f"{CUDA}.to_device" or is_host_array(script, array)
    return is_a_copy and _keeps_its_layout(script, example, loop)


def _keeps_its_layout(script: Script, array: Node, loop: Loop) -> bool:
    if isinstance(array, cst.Subscript):
        rows = array.value
        is_a_row = all(isinstance(one.slice, cst.Index) and _counts(script, one.slice.value) for one in array.slice)
        return is_a_row and is_host_array(script, rows) and _keeps_its_layout(script, rows, loop)
    if script.called(array) in _BY_EXAMPLE:
        return _fits(script, cst.ensure_type(array, cst.Call), loop)
    if not script.variable(array):
        return is_constant(script, array, loop)
    if not is_rebound(script, array, loop):
        return not any(
            method(call) == "resize" and script.variable(receiver(call)) == script.variable(array)
            for call in script.find(cst.Call)
        )
    names = bindings(script, script.variable(array))
    names = [name for name in names if script.code(bound_values(script, name)[0]) != "None"]
    if len(names) != 1 or not script.precedes(names[0], array):
        return False
    value = bound_values(script, names[0])[0]
    return not script.variable(value) and _keeps_its_layout(script, value, loop)


def _counts(script: Script, index: Node) -> bool:
    """Whether the index is the counter of a ``for ... in range(...)``, and so a single number."""
    loops = [script.parent(name) for name in bindings(script, script.variable(index))]
    return bool(loops) and all(
        isinstance(one, cst.For) and script.called(one.iter) == "builtins.range" for one in loops
    )


KIND = Kind(
    "hoist-allocation",
    find,
    "hoist-alloc",
    ("allocation",),
    "No kernel counts on newly allocated memory being zero, which CUDA does not promise.",
)
