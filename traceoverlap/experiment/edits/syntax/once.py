"""Making a line of a loop run once, and the test of whether an expression is the same in every pass."""

import re

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import method
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.kernels import LAYOUT
from traceoverlap.experiment.edits.syntax.loops import Loop, in_every_pass, is_rebound, surely_runs
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.sharing import mentions_in_reach, stays_the_same
from traceoverlap.experiment.edits.syntax.values import bindings, origins

_PURE = re.compile(
    r"builtins\.(len|int|float|min|max)|math\.\w+"
    r"|(numpy|torch)\.((zeros|ones|full)(_like)?|arange|eye|linspace|array|as\w*array|tensor|device|(float|u?int)\d+)"
)
_IMMUTABLE = (cst.BaseNumber, cst.SimpleString)


def is_constant(script: Script, node: Node, loop: Loop) -> bool:
    """Whether the expression gives equal values in every pass, and does nothing else."""
    if any(
        not _PURE.fullmatch(script.called(call)) and method(call) != "astype" for call in script.find(cst.Call, node)
    ):
        return False
    if is_rebound(script, node, loop) or script.find((cst.Yield, cst.Await), node):
        return False
    names = [one for one in script.find((cst.Name, cst.Attribute), node) if _is_whole_variable(script, one)]
    return all(_keeps_its_value(script, name, loop) for name in names)


def _is_whole_variable(script: Script, node: Node) -> bool:
    """For ``state.u.shape`` and ``state.u.astype(...)``, only ``state.u``."""

    def is_of_the_array(part: Node) -> bool:
        return isinstance(part, cst.Attribute) and part.attr.value in (*LAYOUT, "astype", "device")

    parent = script.parent(node)
    is_outermost = not isinstance(parent, cst.Attribute) or is_of_the_array(parent)
    return bool(script.variable(node)) and is_outermost and not is_of_the_array(node) and not script.full_name(node)


def _keeps_its_value(script: Script, name: Node, loop: Loop) -> bool:
    variable, parent = script.variable(name), script.parent(name)
    only_its_layout = isinstance(parent, cst.Attribute) and parent.attr.value in (*LAYOUT, "device")
    return (
        only_its_layout
        or is_immutable(script, name)
        or (variable is not None and stays_the_same(script, variable, loop))
    )


def is_immutable(script: Script, node: Node, seen: frozenset[Node] = frozenset()) -> bool:
    """Whether the value is a number, a string, a device, an option of argparse, or a tuple of such."""
    values = [value for value in origins(script, node) if value not in seen]
    return all(_is_immutable_value(script, value, seen | {value}) for value in values)


def _is_immutable_value(script: Script, value: Node, seen: frozenset[Node]) -> bool:
    if isinstance(value, cst.BinaryOperation | cst.UnaryOperation | cst.Tuple):
        parts = [child.value if isinstance(child, cst.Element) else child for child in value.children]
        return all(is_immutable(script, part, seen) for part in parts if isinstance(part, cst.BaseExpression))
    if isinstance(value, cst.Subscript):
        return is_immutable(script, value.value, seen)
    if isinstance(value, cst.Attribute):
        is_an_option = all(method(one) == "parse_args" for one in origins(script, value.value))
        return is_an_option or value.attr.value in (*LAYOUT, "device") or bool(script.full_name(value))
    makers = ("builtins.int", "builtins.float", "builtins.len", "torch.device")
    return isinstance(value, _IMMUTABLE) or script.called(value) in makers or script.code(value) == "None"


def belongs_to(script: Script, name: Node, loop: Loop) -> bool:
    """Whether this is the variable's only assignment in reach of the loop, and nothing uses it there earlier.

    Nor may a value from before the loop be needed after it, which is so if every use follows some assignment.
    """
    variable = script.variable(name)
    if variable is None or variable.owner is not script.function(loop) or not isinstance(name, cst.Name):
        return False
    inside = mentions_in_reach(script, variable, loop)
    is_first = inside[0] is name and all(script.contains(loop, one) for one in inside)
    outside = [one for one in script.mentions(variable) if not script.contains(loop, one)]
    is_set_elsewhere = len(bindings(script, variable)) > 1
    is_used_afterwards = any(not _follows_own_assignment(script, one, loop) for one in outside)
    return is_first and len(bindings(script, variable, loop)) == 1 and not (is_set_elsewhere and is_used_afterwards)


def _follows_own_assignment(script: Script, mention: Node, loop: Loop) -> bool:
    """Whether a mention outside the loop gets its value without the loop in between."""
    if script.function(mention) is not script.function(loop):
        return False
    later = [one for one in bindings(script, script.variable(mention)) if script.precedes(loop, one)]
    return any(
        script.contains(script.parent(script.statement(one)), mention)
        and (one is mention or script.precedes(script.statement(one), mention))
        for one in later
    )


def run_once(script: Script, change: Change, name: Node, loop: Loop, code: str | None = None) -> None:
    """Assign to `name` only in the first pass: by `code`, or else by its own line, which then leaves its place.

    A loop that might have no pass gets a test inside it, so that nothing runs which did not run before.
    """
    statement, target = script.statement(name), script.code(name)
    value = cst.ensure_type(script.parent(script.parent(name)), cst.Assign).value
    if surely_runs(script, loop) and in_every_pass(script, name, loop) and not is_rebound(script, value, loop):
        if code:
            change.before(loop, code)
        else:
            change.move(statement, before=loop)
        return
    change.before(loop, f"{target} = None")
    own_line = script.code(statement.with_changes(leading_lines=[]))
    body = (code or own_line).rstrip().replace("\r\n", "\n").replace("\n", "\n    ")
    change.before(statement, f"if {target} is None:\n    {body}")
    if not code:
        change.remove(statement)
