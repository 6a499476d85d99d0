"""PyTorch: make on the GPU a tensor that a loop makes on the host and then moves, as in ``torch.zeros(n).to(device)``.

Conditions: the move changes nothing but the device, and the tensor needs no gradient. Random tensors are offered apart,
since the GPU has its own generator.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import COPYING, RANDOM_ORDER, Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import argument, method, receiver
from traceoverlap.experiment.edits.syntax.change import Change, with_keyword
from traceoverlap.experiment.edits.syntax.loops import repeats
from traceoverlap.experiment.edits.syntax.script import Script
from traceoverlap.experiment.edits.syntax.tensors import is_a_move, orders_its_own_copies

_EXACT = ("torch.zeros", "torch.ones", "torch.full", "torch.eye", "torch.empty")
_RANDOM = ("torch.rand", "torch.randn", "torch.randint", "torch.randperm")
_HARMLESS_OPTIONS = ("dtype", "size", "fill_value", "low", "high")


def find(script: Script) -> Iterator[Edit]:
    for move in () if orders_its_own_copies(script) else script.find(cst.Call):
        made = receiver(move) if is_a_move(script, move) else None
        if not isinstance(made, cst.Call) or len(move.args) != (method(move) == "to"):
            continue
        maker = script.called(made)
        counts_by_ones = maker == "torch.arange" and not argument(made, "step", 2)
        is_plain = all(
            one.star != "**" and (not one.keyword or one.keyword.value in _HARMLESS_OPTIONS) for one in made.args
        )
        in_forward = getattr(getattr(script.function(move), "name", None), "value", None) == "forward"
        if (maker in _EXACT + _RANDOM or counts_by_ones) and is_plain and (in_forward or repeats(script, move)):
            device = script.code(move.args[0].value) if move.args else '"cuda"'
            change = Change(script).replace(
                move, with_keyword(made, "device", device).with_changes(lpar=move.lpar, rpar=move.rpar)
            )
            apart = RANDOM_ORDER if maker in _RANDOM else None
            yield Edit(script.line(move), f"Make the `{maker}` on the GPU", script.lines(move), change, apart)


KIND = Kind("make-on-gpu", find, "no-sync", (*COPYING, "host-sync"))
