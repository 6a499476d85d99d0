"""PyTorch: keep on the GPU a sum such as ``total += loss.item()``, and read it back only where it is used.

The sum keeps Python's precision: 64-bit floats, or integers for a count.

Conditions: the sum starts as a number, its type is evident, and the loop reads it only under an ``if``. The loop does
not time every pass, and the file has no streams or pinned buffers that the wait might have kept in order.
"""

import re
from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import WAITING, Edit, Kind, listed
from traceoverlap.experiment.edits.syntax.calls import method, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.loops import (
    Loop,
    all_loops,
    ends_in_one_place,
    in_every_pass,
    loops_around,
    times_every_pass,
)
from traceoverlap.experiment.edits.syntax.script import Node, Script, Variable
from traceoverlap.experiment.edits.syntax.sharing import mentions_in_reach
from traceoverlap.experiment.edits.syntax.tensors import is_item, orders_its_own_copies
from traceoverlap.experiment.edits.syntax.values import bindings, bound_values, is_target, origins


def find(script: Script) -> Iterator[Edit]:
    """The sums of one loop make one edit, since the first that is still read would take over the whole wait."""
    if not script.says("torch") or orders_its_own_copies(script):
        return
    for loop in all_loops(script):
        additions = [one for one in script.find(cst.AugAssign, loop) if loops_around(script, one)[:1] == [loop]]
        sums = dict.fromkeys(script.variable(one.target) for one in additions if isinstance(one.target, cst.Name))
        types = {total: kind for total in sums if total and (kind := _type_if_it_can_stay(script, total, loop))}
        if types and ends_in_one_place(script, loop) and not times_every_pass(script, loop):
            yield _edit(script, loop, types)


def _item_added(script: Script, target: Node) -> cst.Call | None:
    """The ``x.item()`` of ``target += x.item()``, which may be multiplied, divided or raised to a power."""
    addition = script.parent(target)
    if not isinstance(addition, cst.AugAssign) or not isinstance(addition.operator, cst.AddAssign):
        return None
    items = [call for call in script.find(cst.Call, addition.value) if is_item(call)]
    if len(items) != 1:
        return None
    operations = [one for one in script.ancestors(items[0]) if script.contains(addition.value, one)]
    scalings = (cst.Multiply, cst.Divide, cst.Power)
    is_scaled = all(isinstance(one, cst.BinaryOperation) and isinstance(one.operator, scalings) for one in operations)
    return items[0] if is_scaled else None


def _is_a_count(script: Script, item: cst.Call) -> bool:
    """Whether it is a plain sum of truth values."""
    total = receiver(item)
    if not isinstance(total, cst.Call) or method(total) != "sum" or not isinstance(script.parent(item), cst.AugAssign):
        return False
    summed = total.args[0].value if script.called(total) == "torch.sum" else receiver(total)
    return all(isinstance(one, cst.Comparison) or method(one) in ("eq", "ne") for one in origins(script, summed))


def _type_if_it_can_stay(script: Script, total: Variable, loop: Loop) -> str | None:
    """``int`` or ``float``, as the sum is in Python."""
    mentions = mentions_in_reach(script, total, loop)
    items = [item for mention in mentions if (item := _item_added(script, mention))]
    others = [mention for mention in mentions if not _item_added(script, mention)]
    plain = [one for one in bindings(script, total) if not isinstance(script.parent(one), cst.AugAssign)]
    starts = [bound_values(script, one)[0] for one in plain if not script.precedes(loop, one)]
    if not items or not starts or not all(isinstance(start, cst.BaseNumber) for start in starts):
        return None
    if total.owner is not script.function(loop) or not all(script.contains(loop, one) for one in mentions):
        return None
    if any(one not in plain if is_target(script, one) else in_every_pass(script, one, loop) for one in others):
        return None
    if all(isinstance(start, cst.Float) for start in starts):
        return "float"
    if all(isinstance(start, cst.Integer) for start in starts) and all(_is_a_count(script, item) for item in items):
        return "int"
    return "float" if all(re.search("loss|criterion", script.code(item).lower()) for item in items) else None


def _edit(script: Script, loop: Loop, types: dict[Variable, str]) -> Edit:
    change, items = Change(script), []
    for total, kind in types.items():
        for mention in script.mentions(total, loop):
            if item := _item_added(script, mention):
                on_the_gpu = script.code(receiver(item)) + (".detach().double()" if kind == "float" else "")
                change.replace(item, f"({on_the_gpu})" if item.lpar else on_the_gpu)
                items.append(item)
            elif not is_target(script, mention):
                change.replace(mention, f"{kind}({total.text})")
        change.after(loop, f"{total.text} = {kind}({total.text})")
    summary = f"Add up {listed([total.text for total in types])} on the GPU"
    return Edit(script.line(items[0]), summary, script.lines(*items), change)


KIND = Kind("sum-on-gpu", find, "no-sync", WAITING, "What is added is a tensor, and always on the same device.")
