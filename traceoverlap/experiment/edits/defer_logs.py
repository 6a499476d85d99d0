"""PyTorch: read the values of ``losses.append(loss.item())`` back after the loop.

Conditions: the loop does nothing else with the list, is left in one place, and does not time every pass. The file has
no streams or pinned buffers that the wait might have kept in order.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import WAITING, Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import method, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.loops import ends_in_one_place, is_rebound, loops_around, times_every_pass
from traceoverlap.experiment.edits.syntax.script import Script
from traceoverlap.experiment.edits.syntax.sharing import has_other_names, mentions_in_reach
from traceoverlap.experiment.edits.syntax.tensors import is_item, orders_its_own_copies


def find(script: Script) -> Iterator[Edit]:
    if not script.says("torch") or orders_its_own_copies(script):
        return
    for call in script.find(cst.Call):
        loops = loops_around(script, call)
        if not loops or method(call) != "append" or len(call.args) != 1 or not is_item(call.args[0].value):
            continue
        loop, log = loops[0], script.variable(receiver(call))
        if log is None or len(mentions_in_reach(script, log, loop)) > 1 or is_rebound(script, receiver(call), loop):
            continue
        if has_other_names(script, log, loop) or not ends_in_one_place(script, loop) or times_every_pass(script, loop):
            continue
        pending = script.unused_name(f"{log.text.rpartition('.')[2]}_on_gpu")
        value = script.code(receiver(cst.ensure_type(call.args[0].value, cst.Call)))
        change = Change(script).before(loop, f"{pending} = []")
        change.replace(call, f"{pending}.append({value}.detach().clone())")
        change.after(loop, f"{log.text}.extend(value.item() for value in {pending})")
        yield Edit(script.line(call), f"Fill `{log.text}` after the loop", script.lines(call), change)


KIND = Kind(
    "defer-logs", find, "no-sync", WAITING, "What is logged is a tensor, and the GPU can spare 512 bytes for each."
)
