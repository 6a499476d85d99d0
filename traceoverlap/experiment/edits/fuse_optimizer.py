"""PyTorch: let Adam, AdamW or SGD update all parameters in a few fused kernels.

Conditions: the call shows all its options and chooses no implementation, and the file moves something to the GPU and
has no sparse gradients.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import argument, has_stars, method
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.script import Script
from traceoverlap.experiment.edits.syntax.tensors import is_a_move

_OPTIMIZERS = ("torch.optim.Adam", "torch.optim.AdamW", "torch.optim.SGD")
_ROUNDING = "The fused kernels round differently, so the last digits change, and training can drift from there."


def find(script: Script) -> Iterator[Edit]:
    calls = script.find(cst.Call)
    if script.says("sparse") or not any(is_a_move(script, call) for call in calls):
        return
    for call in calls:
        has_chosen = has_stars(call) or any(argument(call, one) for one in ("fused", "foreach", "differentiable"))
        if script.called(call) in _OPTIMIZERS and not has_chosen:
            steps = [one for one in calls if method(one) == "step"]
            change = Change(script).add_keyword(call, "fused", "True")
            summary = f"Use the fused {script.called(call).rpartition('.')[2]}"
            yield Edit(script.line(call), summary, script.lines(*steps), change, _ROUNDING)


KIND = Kind(
    "fuse-optimizer", find, "graph", ("launch-overhead",), "PyTorch is 2.4 or later, and the parameters are real."
)
