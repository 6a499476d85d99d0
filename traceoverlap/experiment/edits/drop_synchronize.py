"""numba.cuda: take out of a loop a ``cuda.synchronize()`` that orders nothing.

In the default stream kernels and copies keep their order anyway, and a download waits by itself. If a download comes
next, the call goes. Otherwise it moves behind the loop, so that a timer there still includes the GPU's work.

Conditions: the file uses the default stream alone and no memory that the host shares with the GPU, no kernel prints,
and the loop reads no clock.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import definition, method, reach
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.kernels import (
    CUDA,
    kernel_of,
    launches,
    may_upload_in_background,
    only_default_stream,
)
from traceoverlap.experiment.edits.syntax.loops import ends_in_one_place, loops_around, reads_a_clock, repeats
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.values import is_alone


def find(script: Script) -> Iterator[Edit]:
    if not only_default_stream(script) or may_upload_in_background(script) or _a_kernel_prints(script):
        return
    for call in script.find(cst.Call):
        line, loops = script.statement(call), loops_around(script, call)
        is_a_statement = isinstance(script.parent(call), cst.Expr) and is_alone(script, script.parent(call))
        if script.called(call) != f"{CUDA}.synchronize" or not is_a_statement or not repeats(script, call):
            continue
        block = list(cst.ensure_type(script.parent(line), cst.IndentedBlock).body)
        following = block[block.index(line) + 1 :]
        if following and _downloads_at_once(script, following[0]):
            change = Change(script).remove(line)
        elif loops and len(block) > 1 and ends_in_one_place(script, loops[0]) and not reads_a_clock(script, loops[0]):
            change = Change(script).move(line, after=loops[0])
        else:
            continue
        waits = [call, *launches(script, script.parent(line))]  # samples often put a wait on the launch before it
        yield Edit(script.line(call), "Do not wait for the GPU in every pass", script.lines(*waits), change)


def _downloads_at_once(script: Script, statement: Node) -> bool:
    calls = script.find(cst.Call, statement)
    return isinstance(statement, cst.SimpleStatementLine) and [method(call) for call in calls] == ["copy_to_host"]


def _a_kernel_prints(script: Script) -> bool:
    """A kernel's output appears at the next wait."""
    kernels = [definition(script, kernel_of(script, launch) or launch) for launch in launches(script)]
    parts = [part for kernel in kernels if kernel for part in reach(script, kernel)]
    return any(script.called(call) == "builtins.print" for part in parts for call in script.find(cst.Call, part))


KIND = Kind(
    "drop-synchronize", find, "no-sync", ("host-sync",), "No other file gives the GPU work in a stream of its own."
)
