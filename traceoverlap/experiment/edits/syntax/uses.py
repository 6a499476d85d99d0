"""What the program does with an array at each place that names it. Whatever is not understood counts as `ESCAPES`."""

import re
from enum import Enum, auto

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import (
    argument,
    call_around,
    definition,
    method,
    parameter_for,
    positional,
)
from traceoverlap.experiment.edits.syntax.host_arrays import VIEWS, is_host_array
from traceoverlap.experiment.edits.syntax.kernels import CUDA, LAYOUT, kernel_of, kernel_writes
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.values import is_target


class Use(Enum):
    LAYOUT = auto()  # its shape, type or length is asked for
    READ = auto()  # its values go into something new
    WRITTEN = auto()
    KERNEL_READS = auto()
    KERNEL_WRITES = auto()
    BOUND = auto()  # the name gets another value
    ESCAPES = auto()  # something may keep it, or change it


READING = frozenset({Use.LAYOUT, Use.READ, Use.KERNEL_READS})
LAUNCHED = frozenset({Use.KERNEL_READS, Use.KERNEL_WRITES})

_WRITERS = re.compile(
    r"\w*[^_]_|copyto|put\w*|place|fill\w*|shuffle|at|sort|partition|resize|set\w*|itemset|scatter_add|\w+_norm"
    r"|copy_to_device"
)
_READING_METHODS = re.compile(
    r"sum|mean|std|var|min|max|argm(in|ax)|any|all|prod|dot|cumsum|round|clip|nonzero|astype|copy|clone|tolist|item"
    r"|tobytes|tofile|copy_to_host|get"
)
_READING_BUILTINS = re.compile(
    r"builtins\.(print|float|int|bool|complex|str|repr|format|abs|round|sum|any|all)|math\..*"
)
# Of any other function of these libraries, a second positional argument might be the output.
_TWO_INPUTS = re.compile(
    r"add|subtract|multiply|divide|dot|vdot|matmul|maximum|minimum|(all|is)close|array_equal|assert\w+|where|outer"
    r"|save\w*|convolve\w*|correlate\w*|solve|linear|conv\dd|\w+_loss|cross_entropy"
)
_LIBRARIES = ("numpy.", "cupy.", "cupyx.", "torch.")
_NEW_VALUES = (
    *(cst.BinaryOperation, cst.UnaryOperation, cst.Comparison, cst.ComparisonTarget, cst.FormattedStringExpression),
    *(cst.If, cst.While, cst.Assert, cst.Expr, cst.Index, cst.Slice, cst.AugAssign),
)


def uses_of(script: Script, name: Node, within: Node | None = None) -> set[Use]:
    """All uses of the variable that `name` stands for."""
    return {use for mention in script.mentions(script.variable(name), within) for use in uses_at(script, mention)}


def uses_at(script: Script, mention: Node, seen: frozenset[Node] = frozenset()) -> set[Use]:
    """The uses at one place. There are several where the array goes to a function of the file."""
    if not is_target(script, mention):
        return _uses_of_value(script, mention, seen)
    return {Use.WRITTEN, Use.BOUND} if isinstance(script.parent(mention), cst.AugAssign) else {Use.BOUND}


def _uses_of_view(script: Script, view: Node, seen: frozenset[Node]) -> set[Use]:
    """A launch on a part of an array reads or writes that array, but is no launch on it."""
    if is_target(script, view):
        return {Use.WRITTEN}
    renamed = {Use.KERNEL_READS: Use.READ, Use.KERNEL_WRITES: Use.WRITTEN, Use.LAYOUT: Use.READ}
    return {renamed.get(use, use) for use in _uses_of_value(script, view, seen)}


def _uses_of_value(script: Script, node: Node, seen: frozenset[Node]) -> set[Use]:
    parent = script.parent(node)
    if isinstance(parent, cst.Attribute):
        return _uses_of_attribute(script, parent, seen)
    if isinstance(parent, cst.Subscript):
        return _uses_of_view(script, parent, seen)
    if call := call_around(script, node):
        return _uses_of_argument(script, node, call, seen)
    if isinstance(parent, cst.Assign) and all(_fills_an_array(script, one.target) for one in parent.targets):
        return {Use.READ}
    return {Use.READ if isinstance(parent, _NEW_VALUES) else Use.ESCAPES}


def _fills_an_array(script: Script, target: Node) -> bool:
    """Whether an assignment to `target` copies values. A list or a dictionary would keep the array itself."""
    return isinstance(target, cst.Subscript) and is_host_array(script, target.value)


def _uses_of_attribute(script: Script, attribute: cst.Attribute, seen: frozenset[Node]) -> set[Use]:
    name, call = attribute.attr.value, script.parent(attribute)
    if is_target(script, attribute):
        return {Use.ESCAPES}
    if name in LAYOUT:
        return {Use.LAYOUT}
    if not isinstance(call, cst.Call):
        return _uses_of_view(script, attribute, seen)
    if VIEWS.fullmatch(name) or argument(call, "copy"):
        return _uses_of_view(script, call, seen)
    if _READING_METHODS.fullmatch(name):
        return {Use.READ}
    return (
        {Use.WRITTEN, Use.ESCAPES} if name.endswith("_") else {Use.WRITTEN if _WRITERS.fullmatch(name) else Use.ESCAPES}
    )


def _uses_of_argument(script: Script, node: Node, call: cst.Call, seen: frozenset[Node]) -> set[Use]:
    called, by_position = script.called(call), positional(call)
    name = called.rpartition(".")[2]
    if kernel_of(script, call) and node in by_position:
        return {Use.KERNEL_WRITES if kernel_writes(script, node) else Use.KERNEL_READS}
    if function := definition(script, call.func):
        parameter = parameter_for(script, node, function)
        if parameter is None or function.decorators:
            return {Use.ESCAPES}
        mentions = [one for one in script.mentions(script.variable(parameter.name)) if one is not parameter.name]
        return {use for one in mentions if one not in seen for use in uses_at(script, one, seen | set(mentions))}
    if called in ("builtins.len", f"{CUDA}.device_array_like"):
        return {Use.LAYOUT}
    if any(node is argument(call, keyword) for keyword in ("out", "output", "to")) or method(call) == "copy_to_host":
        is_own_statement = isinstance(script.parent(call), cst.Expr)
        return {Use.WRITTEN} if is_own_statement else {Use.WRITTEN, Use.ESCAPES}
    is_a_copy = called in (f"{CUDA}.to_device", f"{CUDA}.In", "cupy.asnumpy") or method(call) == "copy_to_device"
    if is_a_copy or _READING_BUILTINS.fullmatch(called) or called.startswith("matplotlib.pyplot."):
        return {Use.READ}
    if not called.startswith(_LIBRARIES) or name[:1].isupper():
        return {Use.ESCAPES}
    if (
        _WRITERS.fullmatch(name)
        or argument(call, "inplace")
        or (node in by_position[1:] and not _is_input(name, node, call))
    ):
        return {Use.WRITTEN, Use.ESCAPES}
    is_upload = called == "cupy.asarray" and _is_on_the_host(script, node)
    may_share = (VIEWS.fullmatch(name) and not is_upload) or argument(call, "copy")
    return _uses_of_view(script, call, seen) if may_share else {Use.READ}


def _is_input(function: str, node: Node, call: cst.Call) -> bool:
    takes_many = function.startswith("save") or function == "where"
    return bool(_TWO_INPUTS.fullmatch(function)) and (takes_many or node is call.args[1].value)


def _is_on_the_host(script: Script, node: Node) -> bool:
    return is_host_array(script, node.value if isinstance(node, cst.Subscript) else node)
