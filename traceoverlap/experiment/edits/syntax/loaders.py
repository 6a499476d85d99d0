"""PyTorch's DataLoader: its options, wherever the file sets them, and the uploads of its batches."""

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import argument, method, positional, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.tensors import is_a_move
from traceoverlap.experiment.edits.syntax.values import (
    assigned_name,
    bindings,
    bound_values,
    is_target,
    origins,
    whole_target,
)

_POSITIONS = {"num_workers": 5, "pin_memory": 7}
_WRAPPERS = ("enumerate", "iter", "next", "tqdm", "items", "values")


def loaders(script: Script) -> list[cst.Call]:
    """The file's loaders whose options it shows in full."""
    calls = [call for call in script.find(cst.Call) if script.called(call).startswith("torch.utils.data.")]
    return [
        call
        for call in calls
        if script.called(call).endswith(".DataLoader") and _dictionaries(script, call) is not None
    ]


def name_of(script: Script, loader: cst.Call) -> str:
    name = assigned_name(script, loader)
    return f"`{script.code(name)}`" if name else "the loader"


def _dictionaries(script: Script, loader: cst.Call) -> list[Node] | None:
    """All that goes into the loader's ``**options``, or None if the file does not show it."""
    found: list[Node] = []
    for options in (one.value for one in loader.args if one.star):
        found += origins(script, options)
        for mention in script.mentions(script.variable(options)):
            around = script.parent(script.parent(mention))
            if isinstance(around, cst.Call) and method(around) == "update":
                found += [
                    value for one in around.args for value in ([around] if one.keyword else origins(script, one.value))
                ]
            elif not is_target(script, mention) and not getattr(script.parent(mention), "star", ""):
                return None
    return found if all(_shows_its_keys(script, one) for one in found) else None


def _shows_its_keys(script: Script, options: Node) -> bool:
    if isinstance(options, cst.Call):
        fills_a_dictionary = script.called(options) == "builtins.dict" or method(options) == "update"
        return fills_a_dictionary and all(one.keyword for one in options.args)
    return isinstance(options, cst.Dict) and not script.find(cst.StarredDictElement, options)


def option(script: Script, loader: cst.Call, name: str) -> list[cst.BaseExpression]:
    """Each value that the file gives the option: as an argument, or in a dictionary of options."""
    values = [argument(loader, name, _POSITIONS.get(name))]
    for options in _dictionaries(script, loader) or ():
        if isinstance(options, cst.Call):
            values.append(argument(options, name))
        else:
            entries = script.find(cst.DictElement, options)
            values += [entry.value for entry in entries if script.code(entry.key).strip("'\"") == name]
    return [value for value in values if value is not None]


def set_option(script: Script, loader: cst.Call, name: str, value: str) -> Change:
    change, given = Change(script), option(script, loader, name)
    for old in given:
        change.replace(old, value)
    return change if given else change.add_keyword(loader, name, value)


def loaders_behind(script: Script, node: Node, seen: frozenset[Node] = frozenset()) -> set[Node]:
    """The loaders that the value is a batch of, or a part of a batch, or that it iterates over."""
    if node in seen:
        return set()
    if script.called(node).endswith("DataLoader"):
        return {node}
    earlier: list[Node] = []
    if variable := script.variable(node):
        earlier = [value for name in bindings(script, variable) for value in _given_to(script, name)]
    elif isinstance(node, cst.Subscript):
        earlier = [node.value]
    elif isinstance(node, cst.Dict):
        earlier = [one.value for one in node.elements]
    elif isinstance(node, cst.DictComp):
        earlier = [node.value]
    elif isinstance(node, cst.Call) and script.code(node.func).rpartition(".")[2] in _WRAPPERS:
        earlier = [*positional(node)[:1]] or ([receiver(node)] if method(node) else [])
    elif isinstance(node, cst.Call):
        earlier = origins(script, node)
    return {loader for value in earlier for loader in loaders_behind(script, value, seen | {node})}


def _given_to(script: Script, name: Node) -> list[Node]:
    """What a binding takes its value from, whole or in part."""
    whole = whole_target(script, name)
    holder = script.parent(whole)
    if isinstance(holder, cst.For | cst.CompFor):
        return [holder.iter]
    values = bound_values(script, name)
    return bound_values(script, whole) if values == [name] else values


def batch_uploads(script: Script) -> dict[cst.Call, set[Node]]:
    """Each call that moves a loader's batch to the GPU, with the loaders."""
    moves = [call for call in script.find(cst.Call) if is_a_move(script, call)]
    return {move: behind for move in moves if (behind := loaders_behind(script, receiver(move)))}


def host_changes_batches(script: Script, upload: cst.Call) -> bool:
    """Whether the host may write into the batch while it is being uploaded."""
    batch = receiver(upload)
    while isinstance(batch, cst.Subscript):
        batch = batch.value
    if bindings(script, script.variable(batch), script.statement(upload)):  # the name now stands for the copy
        return False
    for mention in script.mentions(script.variable(batch)):
        part: Node = mention
        while isinstance(script.parent(part), cst.Subscript | cst.Attribute):
            part = script.parent(part)
        is_in_place = isinstance(part, cst.Attribute) and part.attr.value.endswith("_")
        is_assigned = is_target(script, part) and (
            part is not mention or isinstance(script.parent(part), cst.AugAssign)
        )
        if (is_in_place or is_assigned) and script.precedes(script.statement(upload), mention):
            return True
    return False
