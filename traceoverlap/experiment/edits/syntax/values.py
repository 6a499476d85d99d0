"""Where a variable gets its values, followed through assignments, parameters and the file's own functions."""

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import callers, definition, passed
from traceoverlap.experiment.edits.syntax.script import Node, Script, Variable

SEQUENCES = (cst.Tuple, cst.List)


def whole_target(script: Script, node: Node) -> Node:
    """The node, or the outermost tuple that it is an element of."""
    while isinstance(script.parent(node), cst.Element | cst.StarredElement):
        node = script.parent(script.parent(node))
    return node


def is_target(script: Script, node: Node) -> bool:
    """Whether the node is assigned to or deleted, and not merely read."""
    node = whole_target(script, node)
    parent = script.parent(node)
    is_named = isinstance(parent, cst.Param | cst.AsName | cst.FunctionDef | cst.ClassDef) and parent.name is node
    return is_named or getattr(parent, "target", None) is node


def bindings(script: Script, variable: Variable | None, within: Node | None = None) -> list[cst.BaseExpression]:
    return [mention for mention in script.mentions(variable, within) if is_target(script, mention)]


def assigned_name(script: Script, value: Node) -> cst.BaseExpression | None:
    """The ``x`` of a line that is just ``x = value`` or ``self.x = value``."""
    assignment = script.parent(value)
    if not isinstance(assignment, cst.Assign) or len(assignment.targets) > 1 or not is_alone(script, assignment):
        return None
    target = assignment.targets[0].target
    return target if script.variable(target) else None


def is_alone(script: Script, small_statement: Node) -> bool:
    """Whether the statement has its line to itself."""
    line = script.parent(small_statement)
    return isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1


def _returned(script: Script, call: Node) -> list[Node]:
    function = definition(script, call.func) if isinstance(call, cst.Call) else None
    returns = script.find(cst.Return, function) if function else []
    return [one.value for one in returns if one.value and script.function(one) is function]


def bound_values(script: Script, target: Node) -> list[Node]:
    """What one binding may assign. The target stands for itself where that is unknown."""
    parent = script.parent(target)
    if isinstance(parent, cst.AssignTarget):
        return [cst.ensure_type(script.parent(parent), cst.Assign).value]
    if isinstance(parent, cst.AnnAssign | cst.NamedExpr) and parent.value:
        return [parent.value]
    if isinstance(parent, cst.Param):
        function = script.function(parent)
        calls = callers(script, function) if isinstance(function, cst.FunctionDef) else []
        given = [passed(script, call, cst.ensure_type(function, cst.FunctionDef)).get(parent) for call in calls]
        return [value or parent.default or target for value in given] or [target]
    group = script.parent(parent)
    if isinstance(parent, cst.Element) and isinstance(group, SEQUENCES):
        wholes = [one for whole in bound_values(script, group) for one in _returned(script, whole) or [whole]]
        return [_element(script, whole, group, parent) or target for whole in wholes]
    return [target]


def _element(script: Script, whole: Node, group: cst.Tuple | cst.List, element: cst.Element) -> Node | None:
    """The part of `whole` that one element of an unpacking gets."""
    if isinstance(whole, SEQUENCES) and whole is not group and len(whole.elements) == len(group.elements):
        return whole.elements[group.elements.index(element)].value
    makes_a_grid = any(
        script.full_name(name) in ("numpy.mgrid", "numpy.meshgrid") for name in script.find(cst.Attribute, whole)
    )
    return whole if makes_a_grid else None


def origins(script: Script, node: Node) -> list[Node]:
    """The expressions that the node's value may come from. A name among them has a value that is unknown."""
    found, seen = [], [node]
    for one in seen:
        variable = script.variable(one)
        if isinstance(one, cst.IfExp):
            earlier: list[Node] = [one.body, one.orelse]
        elif variable and not is_target(script, one):
            plain = [name for name in bindings(script, variable) if not isinstance(script.parent(name), cst.AugAssign)]
            earlier = [value for name in plain for value in bound_values(script, name)]
        else:
            earlier = _returned(script, one)
        if not earlier:
            found.append(one)
        seen += [value for value in dict.fromkeys(earlier) if value not in seen]
    return found


def whole_number(script: Script, node: Node) -> int | None:
    """The node's value, if it is an integer literal, a name that is bound once to one, or a sum of such."""
    if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add):
        left, right = whole_number(script, node.left), whole_number(script, node.right)
        return None if left is None or right is None else left + right
    names = bindings(script, script.variable(node))
    if len(names) == 1 and not isinstance(script.parent(names[0]), cst.Param):
        node = bound_values(script, names[0])[0]
    return node.evaluated_value if isinstance(node, cst.Integer) else None
