"""numba.cuda's launches, and whether a kernel writes to an argument."""

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import call_around, definition, method, parameter_for, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.values import is_target, whole_target

CUDA = "numba.cuda"
_READ_ONLY = ("math.", "cmath.", "builtins.", "numba.float", "numba.int", "numba.uint", "numpy.float", "numpy.int")
_NEW_VALUES = (cst.BinaryOperation, cst.UnaryOperation, cst.Comparison, cst.BooleanOperation, cst.If, cst.While)
LAYOUT = ("shape", "size", "dtype", "ndim", "nbytes", "strides")


def import_cuda(change: Change, used_by: Node) -> str:
    """How new code is to write ``numba.cuda``."""
    return change.imported(CUDA, "from numba import cuda", "cuda", used_by)


def kernel_of(script: Script, call: Node) -> cst.BaseExpression | None:
    """The ``kernel`` of ``kernel[grid, block](...)`` or ``kernel.forall(n)(...)``, or None for any other node."""
    if not isinstance(call, cst.Call):
        return None
    if isinstance(call.func, cst.Call) and method(call.func) == "forall":
        return receiver(call.func)
    if not isinstance(call.func, cst.Subscript):
        return None
    function = definition(script, call.func.value)
    is_ours = function is not None and any("jit" in script.code(one) for one in function.decorators)
    return call.func.value if len(call.func.slice) >= 2 or (is_ours and script.spelling(CUDA)) else None


def launches(script: Script, within: Node | None = None) -> list[cst.Call]:
    return [call for call in script.find(cst.Call, within) if kernel_of(script, call)]


def only_default_stream(script: Script) -> bool:
    """Whether all GPU work is in order by itself, and the host sees GPU memory through blocking copies alone."""
    shares_memory = r"(mapped|managed)(_array(_like)?)?|get_ipc_handle|__cuda_array_interface__|device_ctypes_pointer"
    runs_beside = r"(\w+_)?[sS]treams?|event|threading|ThreadPoolExecutor|mpi4py|select_device|gpus"
    has_a_stream = any(
        isinstance(call.func, cst.Subscript)
        and len(call.func.slice) > 2
        and script.code(call.func.slice[2].slice) != "0"
        for call in launches(script)
    )
    return not has_a_stream and not script.says(f"{shares_memory}|{runs_beside}")


def may_upload_in_background(script: Script) -> bool:
    """numba-cuda does not wait for the upload of a pinned array in ``cuda.In``, even in the default stream."""
    return script.says("In") and script.says(r"pinned\w*")


def kernel_writes(script: Script, argument: Node) -> bool:
    """Whether the launch around `argument` may write to it. A kernel from another file is taken to."""
    launch = call_around(script, argument)
    kernel = kernel_of(script, launch) if launch else None
    return kernel is None or _callee_writes(script, argument, kernel, set())


def _callee_writes(script: Script, argument: Node, name: Node, seen: set[Node]) -> bool:
    function = definition(script, name)
    parameter = parameter_for(script, argument, function) if function else None
    return parameter is None or _is_written(script, parameter.name, seen)


def _is_written(script: Script, name: Node, seen: set[Node]) -> bool:
    """Whether device code stores into the array that `name` holds, under this name or another."""
    mentions = [one for one in script.mentions(script.variable(name)) if one not in seen and not is_target(script, one)]
    seen.update(mentions)
    return any(_stores(script, mention, seen) for mention in mentions)


def _stores(script: Script, node: Node, seen: set[Node]) -> bool:
    if is_target(script, node):
        return True
    parent = script.parent(node)
    if isinstance(parent, cst.Attribute) and parent.attr.value in LAYOUT:
        return False
    if isinstance(parent, cst.Subscript | cst.Attribute | cst.IfExp):
        return _stores(script, parent, seen)
    if call := call_around(script, node):
        called = script.called(call)
        if called.startswith(f"{CUDA}.atomic."):
            return call.args[0].value is node
        if called in ("builtins.enumerate", "builtins.zip"):
            return _stores(script, call, seen)
        return not called.startswith(_READ_ONLY) and _callee_writes(script, node, call.func, seen)
    holder = script.parent(whole_target(script, node))
    if isinstance(holder, cst.Assign | cst.For):
        targets = [one.target for one in holder.targets] if isinstance(holder, cst.Assign) else [holder.target]
        names = [name for target in targets for name in script.find(cst.Name, target) if is_target(script, name)]
        return any(_is_written(script, name, seen) for name in names)
    return not isinstance(holder, (*_NEW_VALUES, cst.ComparisonTarget, cst.AugAssign, cst.Index, cst.Slice))
