"""Whether two variables may share memory, and whether an array stays as it is during a loop."""

from collections.abc import Collection

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import definition, method, reach, receiver
from traceoverlap.experiment.edits.syntax.host_arrays import VIEWS, is_host_array, is_new
from traceoverlap.experiment.edits.syntax.kernels import LAYOUT
from traceoverlap.experiment.edits.syntax.loops import Loop
from traceoverlap.experiment.edits.syntax.script import Node, Script, Variable
from traceoverlap.experiment.edits.syntax.uses import READING, uses_at
from traceoverlap.experiment.edits.syntax.values import bindings, bound_values, origins, whole_target


def mentions_in_reach(script: Script, variable: Variable, code: Node) -> list[cst.BaseExpression]:
    """The variable's mentions in the code and in the functions that it calls."""
    return list(dict.fromkeys(one for part in reach(script, code) for one in script.mentions(variable, part)))


def swaps_in(script: Script, loop: Loop) -> dict[Node, dict[Variable, Variable]]:
    """The loop's swaps: for each line, the variable from which each gets its value.

    A swap through a temporary counts at its last line, and the two before that exchange nothing.
    """
    swaps: dict[Node, dict[Variable, Variable]] = {}
    for block in script.find(cst.IndentedBlock, loop):
        moves = [_moves(script, line) for line in block.body]
        for index, (line, move) in enumerate(zip(block.body, moves, strict=True)):
            if len(move) > 1 and move.keys() == set(move.values()):
                swaps[line] = move
            three = [pair for one in moves[max(0, index - 2) : index + 1] if len(one) == 1 for pair in one.items()]
            if len(three) == 3:
                (temporary, first), (second, third), (fourth, last) = three
                goes_round = (first, third, temporary) == (second, fourth, last) and len({temporary, first, third}) == 3
                if goes_round and len(script.mentions(temporary)) == 2:
                    swaps |= {block.body[index - 2]: {}, block.body[index - 1]: {}, line: {first: third, third: first}}
    return swaps


def _moves(script: Script, line: Node) -> dict[Variable, Variable]:
    """For a line such as ``a = b`` or ``a, b = b, a``, the variable from which each gets its value."""
    assignment = line.body[0] if isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 else None
    if not isinstance(assignment, cst.Assign) or len(assignment.targets) > 1:
        return {}
    sides = [
        [one.value for one in side.elements] if isinstance(side, cst.Tuple) else [side]
        for side in (assignment.targets[0].target, assignment.value)
    ]
    targets, values = ([variable for one in side if (variable := script.variable(one))] for side in sides)
    is_plain = len(targets) == len(values) == len(sides[0]) == len(sides[1])
    return dict(zip(targets, values, strict=True)) if is_plain else {}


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
