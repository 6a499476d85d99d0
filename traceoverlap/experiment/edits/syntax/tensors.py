"""PyTorch: moves to a device, values that are read back, and code that orders its own copies."""

import re

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import argument, has_stars, method
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.values import origins

_FACTORIES = re.compile(r"torch\.(tensor|zeros|ones|full|eye|arange|linspace|from_numpy|as_tensor)")


def is_a_move(script: Script, call: Node) -> bool:
    """Whether the call is ``x.cuda()``, or ``x.to(device)`` for a device that can be a GPU."""
    if not isinstance(call, cst.Call) or has_stars(call) or script.called(call) or not script.says("torch"):
        return False
    device = argument(call, "device", 0)
    return method(call) == "cuda" or (method(call) == "to" and device is not None and _can_be_a_gpu(script, device))


def _can_be_a_gpu(script: Script, device: Node) -> bool:
    """By its value if the file shows that, and by its name otherwise."""
    values = origins(script, device)
    if any(re.search(r"cuda|accelerator", script.code(value)) for value in values):
        return True
    is_a_literal = any(isinstance(value, cst.SimpleString) for value in values)
    names_the_cpu = any(re.search("""["']cpu["']""", script.code(value)) for value in values)
    return (
        not is_a_literal and not names_the_cpu and bool(re.search(r"(device|rank|gpu)$", script.code(device).lower()))
    )


def made_without_gradients(script: Script, tensor: Node) -> bool:
    """Whether the file shows the tensor being made, with no ``requires_grad``."""
    return all(
        isinstance(value, cst.Call)
        and _FACTORIES.fullmatch(script.called(value))
        and not argument(value, "requires_grad")
        for value in origins(script, tensor)
    )


def is_item(node: Node) -> bool:
    return isinstance(node, cst.Call) and method(node) == "item" and not node.args


def orders_its_own_copies(script: Script) -> bool:
    """Whether the file has copies that run on by themselves, and that a removed wait might have kept in order."""
    for call in script.find(cst.Call):
        is_a_loader = script.called(call).endswith("DataLoader")
        if method(call) == "pin_memory" or (argument(call, "pin_memory") and not is_a_loader):
            return True
        if argument(call, "non_blocking") and not is_a_move(script, call):
            return True
    return script.says("Stream|CUDAGraph")
