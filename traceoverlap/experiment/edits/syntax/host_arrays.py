"""Which expressions are NumPy arrays, and which of them make a new one."""

import re

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import argument, call_around, method, positional, receiver
from traceoverlap.experiment.edits.syntax.kernels import CUDA, kernel_of
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.values import origins

# Functions and methods of NumPy, CuPy and PyTorch whose result may share the argument's memory.
VIEWS = re.compile(
    r"T|real|imag|flat|reshape\w*|ravel|flatten|view\w*|transpose|swapaxes|moveaxis|permute|(un)?squeeze|expand\w*"
    r"|broadcast\w*|as\w*array|as_\w+|atleast_\dd|require|diag(onal)?|flip\w*|rot90|\w*split|chunk|narrow|select|unbind"
    r"|einsum|contiguous|detach|from_\w+|frombuffer|to|dropout"
)
_MAKERS = re.compile(
    r"numpy\.((zeros|ones|empty|full)(_like)?|array|arange|(lin|log)space|eye|identity|copy|tile|repeat|[hvd]?stack"
    r"|concatenate|loadtxt|genfromtxt|fromfile|fromfunction|meshgrid|outer|pad)"
)
_ELEMENTWISE = re.compile(r"numpy\.(sin|cos|tanh?|exp|log\w*|sqrt|abs|floor|ceil|clip|where|m(in|ax)imum|float\d+)")
# The position of each random function's size. With a size it returns an array, and without one a number.
_SIZE_AT = {"rand": 0, "randn": 0, "random": 0, "random_sample": 0, "standard_normal": 0, "choice": 1}
_SIZE_AT |= dict.fromkeys(("uniform", "normal", "randint", "integers"), 2)
_ON_THE_GPU = re.compile(r"numba\.cuda\.(to_device|device_array\w*)|cupy\.(?!asnumpy).*")
_ALSO_ON_THE_HOST = re.compile(r"numpy\.as\w*array|numba\.cuda\.pinned_array\w*|cupyx\.\w+_pinned")
_OPERATIONS = (cst.BinaryOperation, cst.UnaryOperation, cst.Comparison)


def is_host_array(script: Script, node: Node, seen: frozenset[Node] = frozenset()) -> bool:
    """Whether every value of the expression is a NumPy array, by the text or by what a run has shown."""
    values = [value for value in origins(script, node) if value not in seen]
    if any(_ON_THE_GPU.fullmatch(script.called(value)) for value in values):  # perhaps by an edit since that run
        return False
    if any(_was_seen_on_the_host(script, mention) for mention in script.mentions(script.variable(node))):
        return True
    return bool(values) and all(_makes_an_array(script, value, seen | {value}) for value in values)


def _was_seen_on_the_host(script: Script, mention: cst.BaseExpression) -> bool:
    call = call_around(script, mention)
    if call is None or not kernel_of(script, call) or mention not in positional(call):
        return False
    return (script.line(call), positional(call).index(mention)) in script.host_arguments


def _operands(node: cst.BinaryOperation | cst.UnaryOperation | cst.Comparison) -> list[Node]:
    if isinstance(node, cst.Comparison):
        return [node.left, *(one.comparator for one in node.comparisons)]
    return [node.expression] if isinstance(node, cst.UnaryOperation) else [node.left, node.right]


def _makes_an_array(script: Script, node: Node, seen: frozenset[Node]) -> bool:
    if isinstance(node, _OPERATIONS):
        return any(is_host_array(script, operand, seen) for operand in _operands(node))
    if isinstance(node, cst.Subscript):
        is_sliced = any(isinstance(one.slice, cst.Slice) for one in node.slice)
        return script.full_name(node.value) == "numpy.mgrid" or (is_sliced and is_host_array(script, node.value, seen))
    if not isinstance(node, cst.Call):
        return False
    called, name = script.called(node), method(node)
    if _MAKERS.fullmatch(called) or _ALSO_ON_THE_HOST.fullmatch(called):
        return True
    if called == "cupy.asnumpy" or name == "copy_to_host" or _is_random_array(script, node):
        return True
    if _ELEMENTWISE.fullmatch(called):
        return any(is_host_array(script, value, seen) for value in positional(node))
    if name == "astype" and not script.says("cupy"):
        return True
    return name in ("astype", "copy", "reshape", "ravel", "flatten") and is_host_array(script, receiver(node), seen)


def _is_random_array(script: Script, call: cst.Call) -> bool:
    if method(call) not in _SIZE_AT or not argument(call, "size", _SIZE_AT[method(call)]):
        return False
    makers = [script.called(one) or script.full_name(one) for one in origins(script, receiver(call))]
    return all(maker.startswith("numpy.random") for maker in makers)


def is_new(script: Script, value: Node) -> bool:
    """Whether the expression's result has memory that nothing else holds."""
    if not isinstance(value, cst.Call):
        return isinstance(value, _OPERATIONS)
    called, name = script.called(value), method(value)
    if argument(value, "copy") or argument(value, "out"):
        return False
    if name in ("reshape", "ravel") and not called:
        return is_new(script, receiver(value))
    is_a_copy = name in ("astype", "copy", "flatten", "sum", "mean", "min", "max") or called == "cupy.asnumpy"
    is_computed = called.startswith(("numpy.", "builtins.len", "builtins.float", "builtins.int", "builtins.range"))
    is_moved = called.startswith((f"{CUDA}.", "cupy.")) or (name == "copy_to_host" and not value.args)
    return is_a_copy or is_moved or _is_random_array(script, value) or (is_computed and not VIEWS.fullmatch(name))


def cupy_download(script: Script, call: cst.Call) -> Node | None:
    """The ``x`` of ``cupy.asnumpy(x)``, or of ``x.get()`` if it comes from CuPy. None for any other call."""
    if script.called(call) == "cupy.asnumpy":
        return positional(call)[0] if len(positional(call)) == len(call.args) == 1 else None
    if method(call) != "get" or call.args:
        return None
    return receiver(call) if _comes_from_cupy(script, receiver(call), set()) else None


def _comes_from_cupy(script: Script, value: Node, seen: set[Node]) -> bool:
    names = [name for one in origins(script, value) for name in script.find(cst.Name, one) if name not in seen]
    seen.update(names)
    return any(script.full_name(name).startswith("cupy") or _comes_from_cupy(script, name, seen) for name in names)
