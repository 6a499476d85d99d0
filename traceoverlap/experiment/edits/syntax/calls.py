"""Calls and their arguments, and the file's own functions that they lead to."""

from functools import lru_cache

import libcst as cst

from traceoverlap.experiment.edits.syntax.script import Node, Script


def method(node: Node) -> str:
    """The name after the dot in a call such as ``x.item()``, or empty."""
    return node.func.attr.value if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) else ""


def receiver(call: cst.Call) -> cst.BaseExpression:
    """The ``x`` of ``x.item()``."""
    return cst.ensure_type(call.func, cst.Attribute).value


def positional(call: cst.Call) -> list[cst.BaseExpression]:
    """The arguments whose positions are certain: those before any keyword or star."""
    values = []
    for one in call.args:
        if one.keyword or one.star:
            break
        values.append(one.value)
    return values


def argument(call: cst.Call, keyword: str, position: int | None = None) -> cst.BaseExpression | None:
    by_position = positional(call)
    if position is not None and position < len(by_position):
        return by_position[position]
    return next((one.value for one in call.args if one.keyword and one.keyword.value == keyword), None)


def has_stars(call: cst.Call) -> bool:
    return any(one.star for one in call.args)


def call_around(script: Script, node: Node) -> cst.Call | None:
    """The call that takes the node as an argument."""
    call = script.parent(script.parent(node))
    return call if isinstance(script.parent(node), cst.Arg) and isinstance(call, cst.Call) else None


@lru_cache(maxsize=20_000)
def definition(script: Script, name: Node) -> cst.FunctionDef | None:
    """The file's own function of that name. A method is found if only one class has it."""
    if isinstance(name, cst.Name):
        parents = [script.parent(mention) for mention in script.mentions(script.variable(name))]
        found = [one for one in parents if isinstance(one, cst.FunctionDef) and one.name.value == name.value]
    elif isinstance(name, cst.Attribute) and not script.full_name(name):
        found = [
            one for one in script.find(cst.FunctionDef) if one.name.value == name.attr.value and _is_method(script, one)
        ]
    else:
        found = []
    return found[0] if len(found) == 1 else None


def _is_method(script: Script, function: cst.FunctionDef) -> bool:
    return isinstance(script.function(function), cst.ClassDef)


def references(script: Script, function: cst.FunctionDef) -> list[cst.BaseExpression]:
    """Where the function is named, apart from its definition. A class's name stands for its ``__init__``."""
    owner = script.function(function)
    if not isinstance(owner, cst.ClassDef):
        return [one for one in script.mentions(script.variable(function.name)) if one is not function.name]
    if function.name.value == "__init__":
        return [one for one in script.mentions(script.variable(owner.name)) if one is not owner.name]
    return [one for one in script.find(cst.Attribute) if one.attr.value == function.name.value]


def callers(script: Script, function: cst.FunctionDef) -> list[cst.Call]:
    calls = [(script.parent(name), name) for name in references(script, function)]
    return [call for call, name in calls if isinstance(call, cst.Call) and call.func is name]


def passed(script: Script, call: cst.Call, function: cst.FunctionDef) -> dict[cst.Param, cst.BaseExpression]:
    """The argument that the call gives for each parameter, where that is certain."""
    in_order = [*function.params.posonly_params, *function.params.params]
    if _is_method(script, function) and in_order and in_order[0].name.value in ("self", "cls"):
        in_order = in_order[1:]
    by_keyword = {one: argument(call, one.name.value) for one in (*in_order, *function.params.kwonly_params)}
    given = {parameter: value for parameter, value in by_keyword.items() if value is not None}
    return given | dict(zip(in_order, positional(call), strict=False))


def parameter_for(script: Script, node: Node, function: cst.FunctionDef) -> cst.Param | None:
    """The parameter of `function` that receives the argument `node`."""
    call = call_around(script, node)
    pairs = passed(script, call, function).items() if call else ()
    return next((parameter for parameter, value in pairs if value is node), None)


@lru_cache(maxsize=5_000)
def reach(script: Script, node: Node) -> tuple[Node, ...]:
    """The node, and each of the file's functions that it names, directly or through others."""
    reached = [node]
    for part in reached:
        for name in script.find((cst.Name, cst.Attribute), part):
            is_used = isinstance(name, cst.Attribute) or script.variable(name) is not None
            function = definition(script, name) if is_used else None
            if function and function not in reached:
                reached.append(function)
    return tuple(reached)


def calls_in_reach(script: Script, node: Node) -> list[cst.Call]:
    return [call for part in reach(script, node) for call in script.find(cst.Call, part)]
