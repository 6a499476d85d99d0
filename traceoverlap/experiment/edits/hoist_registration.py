"""numba.cuda: put ``with cuda.pinned(x):`` around the loop that enters it in every pass.

Conditions: the loop does not assign to ``x`` or register it again, it has a pass for certain or ``x`` is an array for
certain, and no copy is still under way when the block ends, since releasing the memory may have waited for it.
"""

from collections.abc import Iterator
from typing import Any

import libcst as cst

from traceoverlap.experiment.edits.edit import Edit, Kind, listed
from traceoverlap.experiment.edits.syntax.calls import calls_in_reach, has_stars, method
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import is_host_array
from traceoverlap.experiment.edits.syntax.kernels import CUDA, may_upload_in_background, only_default_stream
from traceoverlap.experiment.edits.syntax.loops import Loop, in_every_pass, is_rebound, loops_around, surely_runs
from traceoverlap.experiment.edits.syntax.script import Script


def find(script: Script) -> Iterator[Edit]:
    for block in script.find(cst.With):
        call, loops = block.items[0].item, loops_around(script, block)
        is_plain = len(block.items) == 1 and block.items[0].asname is None and isinstance(block.body, cst.IndentedBlock)
        if not is_plain or not loops or not isinstance(call, cst.Call) or script.called(call) != f"{CUDA}.pinned":
            continue
        if _can_move(script, block, call, loops[0]):
            names = [script.code(one.value) for one in call.args]
            change = _around(script, block, loops[0])
            yield Edit(script.line(block), f"Register {listed(names)} once", script.lines(block), change)


def _can_move(script: Script, block: cst.With, call: cst.Call, loop: Loop) -> bool:
    arrays = [one.value for one in call.args]
    if (
        has_stars(call)
        or not arrays
        or not all(script.variable(one) for one in arrays)
        or is_rebound(script, call, loop)
    ):
        return False
    registrations = [one for one in calls_in_reach(script, loop) if script.called(one) == f"{CUDA}.pinned"]
    exists = surely_runs(script, loop) or all(is_host_array(script, array) for array in arrays)
    ends_with_a_wait = any(
        method(one) == "synchronize" and script.statement(one) is block.body.body[-1]
        for one in script.find(cst.Call, block)
    )
    is_finished = (only_default_stream(script) and not may_upload_in_background(script)) or ends_with_a_wait
    return registrations == [call] and exists and in_every_pass(script, block, loop) and is_finished


def _around(script: Script, block: cst.With, loop: Loop) -> Change:
    statements: list[Any] = [*block.body.body]
    statements[0] = statements[0].with_changes(leading_lines=[*block.leading_lines, *statements[0].leading_lines])
    unwrapped: Any = cst.FlattenSentinel(statements)
    inside = loop.with_changes(leading_lines=[]).deep_replace(block, unwrapped)
    body = block.body.with_changes(body=[inside])
    return Change(script).replace(loop, block.with_changes(body=body, leading_lines=loop.leading_lines))


KIND = Kind("hoist-registration", find, "hoist-alloc", ("allocation",))
