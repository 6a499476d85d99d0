"""Whether two variables may share memory, and whether an array stays as it is during a loop."""

from collections.abc import Collection

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import definition, method, reach, receiver
from traceoverlap.experiment.edits.syntax.host_arrays import VIEWS, is_host_array, is_new
from traceoverlap.experiment.edits.syntax.kernels import LAYOUT
from traceoverlap.experiment.edits.syntax.loops import Loop
from traceoverlap.experiment.edits.syntax.script import Node, Script, Variable
from traceoverlap.experiment.edits.syntax.uses import READING, uses_at
from traceoverlap.experiment.edits.syntax.values import bindings, bound_values, is_alone, origins, whole_target


def mentions_in_reach(script: Script, variable: Variable, code: Node) -> list[cst.BaseExpression]:
    """The variable's mentions in the code and in the functions that it calls."""
    return list(dict.fromkeys(one for part in reach(script, code) for one in script.mentions(variable, part)))


def swaps_in(script: Script, loop: Loop) -> dict[Node, list[Variable]]:
    """The loop's lines such as ``a, b = b, a``, each with its variables."""
    swaps: dict[Node, list[Variable]] = {}
    for assignment in script.find(cst.Assign, loop):
        left, right = assignment.targets[0].target, assignment.value
        if isinstance(left, cst.Tuple) and isinstance(right, cst.Tuple) and len(assignment.targets) == 1:
            targets, values = ([script.variable(one.value) for one in side.elements] for side in (left, right))
            if set(targets) == set(values) and None not in targets and is_alone(script, assignment):
                swaps[script.statement(assignment)] = [one for one in targets if one]
    return swaps


def _held_by(script: Script, value: Node) -> set[Variable]:
    """The variables whose memory the expression's result may hold."""
    if is_new(script, value) or (isinstance(value, cst.Attribute) and value.attr.value in LAYOUT):
        return set()
    if variable := script.variable(value):
        is_a_view = isinstance(value, cst.Attribute) and VIEWS.fullmatch(value.attr.value)
        return _held_by(script, value.children[0]) if is_a_view else {variable}
    if isinstance(value, cst.Subscript):
        return _held_by(script, value.value)
    if not isinstance(value, cst.Call):
        return {variable for child in value.children for variable in _held_by(script, child)}
    function = definition(script, value.func)
    given = [one.value for one in value.args if script.called(value) or is_host_array(script, one.value)]
    returned = [
        held for one in origins(script, value) if function and one is not value for held in _held_by(script, one)
    ]
    shared = [one for one in script.variables(function) if one.owner is not function] if function else []
    of_receiver = _held_by(script, receiver(value)) if method(value) and not script.called(value) else set()
    arrays = {one for one in shared if is_host_array(script, script.mentions(one, function)[0])}
    return of_receiver.union(
        arrays, (one for one in returned if one in shared), *(_held_by(script, one) for one in given)
    )


def _put_into(script: Script, variable: Variable, apart_from: Collection[Node]) -> list[Node]:
    """The values that the variable is given, that it loops over, or that it is given to keep as a container."""
    values: list[Node] = []
    for target in bindings(script, variable):
        statement = script.parent(whole_target(script, target))
        if script.statement(target) not in apart_from:
            is_a_loop = isinstance(statement, cst.For | cst.CompFor)
            values += [statement.iter] if is_a_loop else bound_values(script, target)  # type: ignore[attr-defined]
    for mention in script.mentions(variable):
        part = script.parent(mention)
        around = script.parent(part)
        if isinstance(around, cst.Call) and method(around) in ("append", "extend", "insert", "add", "put", "update"):
            values += [one.value for one in around.args if around.func is part]
        elif isinstance(around, cst.AssignTarget) and isinstance(part, cst.Subscript):
            values += [] if is_host_array(script, mention) else bound_values(script, part)
    return values


def _memory_of(script: Script, variable: Variable, apart_from: Collection[Node] = ()) -> set[Variable]:
    """The variable and all that it may have its memory from. Two variables may overlap if these sets do.

    The assignments in the statements `apart_from` are left out.
    """
    found = [variable]
    for one in found:
        held = {other for value in _put_into(script, one, apart_from) for other in _held_by(script, value)}
        found += held.difference(found)
    return set(found)


def has_other_names(script: Script, array: Variable, loop: Loop, apart_from: Collection[Node] = ()) -> bool:
    """Whether the loop, or a function that it calls, might get at the array's memory other than by this variable."""
    parts = reach(script, loop)
    memory = _memory_of(script, array, apart_from)
    others = {one for part in parts for one in script.variables(part) if one.owner not in parts[1:]} - {array}
    views = {one for one in others if one.text.startswith(f"{array.text}.")}
    if any(memory & _memory_of(script, other, apart_from) for other in others - views):
        return True
    holder, _, attribute = array.text.rpartition(".")
    return bool(holder) and any(_may_reach_attribute(script, array, holder, attribute, part) for part in parts)


def _may_reach_attribute(script: Script, array: Variable, holder: str, attribute: str, code: Node) -> bool:
    """For ``state.u``: whether the code hands ``state`` on, calls a method from elsewhere, or names another ``.u``."""
    for node in script.find((cst.Name, cst.Attribute), code):
        variable, parent = script.variable(node), script.parent(node)
        if isinstance(node, cst.Attribute) and node.attr.value == attribute and variable != array:
            return True
        if variable is None or variable.text != holder or isinstance(parent, cst.Param):
            continue
        is_called = getattr(script.parent(parent), "func", None) is parent
        if not isinstance(parent, cst.Attribute) or (is_called and not definition(script, parent)):
            return True
    return False


def stays_the_same(script: Script, array: Variable, loop: Loop) -> bool:
    """Whether the loop does nothing but read the array."""
    uses = {use for mention in mentions_in_reach(script, array, loop) for use in uses_at(script, mention)}
    return uses <= READING and not has_other_names(script, array, loop)


def may_overlap(script: Script, first: Node, second: Node) -> bool:
    """Whether the values of two expressions may share memory."""
    one, other = (
        {source for held in _held_by(script, value) for source in _memory_of(script, held)} for value in (first, second)
    )
    return not one.isdisjoint(other)
