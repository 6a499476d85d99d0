"""numba.cuda with one stream: whether the host waits for every copy of an array before it uses the array again."""

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import call_around, method, receiver
from traceoverlap.experiment.edits.syntax.kernels import CUDA, kernel_of
from traceoverlap.experiment.edits.syntax.loops import loops_around, repeats
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.uses import Use, uses_at
from traceoverlap.experiment.edits.syntax.values import assigned_name


def is_always_awaited(script: Script, name: Node) -> bool:
    """The array must be made and used in one function, and go by no other name."""
    streams = [call for call in script.find(cst.Call) if script.called(call).endswith("stream")]
    stream = assigned_name(script, streams[0]) if len(streams) == 1 and not repeats(script, streams[0]) else None
    mentions = [one for one in script.mentions(script.variable(name)) if one is not name]
    if stream is None or script.says("threading|ThreadPoolExecutor"):
        return False
    if any(script.function(one) is not script.function(name) for one in mentions):
        return False
    copies = {one: call for one in mentions if (call := _copy_of(script, one))}
    by_the_host = {one: uses_at(script, one) - {Use.LAYOUT} for one in mentions if one not in copies}
    if not all(uses <= {Use.READ, Use.WRITTEN} for uses in by_the_host.values()):
        return False
    for call in copies.values():
        is_an_upload = script.called(call) == f"{CUDA}.to_device" or method(call) == "copy_to_device"
        in_the_way = [one for one, uses in by_the_host.items() if (Use.WRITTEN in uses if is_an_upload else uses)]
        if not _is_awaited(script, call, stream, in_the_way):
            return False
    return True


def _copy_of(script: Script, mention: Node) -> cst.Call | None:
    """The call that copies the array or a part of it, unless its result is a second name for the array."""
    part = script.parent(mention) if isinstance(script.parent(mention), cst.Subscript) else mention
    call = call_around(script, part)
    if call is None or (method(call) == "copy_to_host" and not isinstance(script.parent(call), cst.Expr)):
        return None
    is_explicit = script.called(call) == f"{CUDA}.to_device" or method(call) in ("copy_to_device", "copy_to_host")
    return call if is_explicit or kernel_of(script, call) else None


def _is_awaited(script: Script, copy: cst.Call, stream: Node, in_the_way: list[cst.BaseExpression]) -> bool:
    """Whether a wait follows in the same block before any of those uses or a jump, or none of them can follow."""
    line = script.statement(copy)
    start = [line, *loops_around(script, line)][-1]
    if all(script.precedes(one, start) for one in in_the_way):
        return True
    block = script.parent(line)
    for statement in [one for one in getattr(block, "body", ()) if not script.precedes(one, line)]:
        jumps = script.find((cst.Break, cst.Continue, cst.Return, cst.Yield), statement)
        if jumps or any(script.contains(statement, one) for one in in_the_way):
            return False
        if (
            statement is not line
            and isinstance(statement, cst.SimpleStatementLine)
            and _waits(script, statement, stream)
        ):
            return True
    around = script.parent(block)
    return isinstance(around, cst.With) and any(_waits(script, item, stream) for item in around.items)


def _waits(script: Script, code: Node, stream: Node) -> bool:
    """The default stream's copies block, so a wait for the one other stream is a wait for all."""
    calls = [call for call in script.find(cst.Call, code) if method(call) in ("synchronize", "auto_synchronize")]
    return any(
        script.called(call) == f"{CUDA}.synchronize" or script.variable(receiver(call)) == script.variable(stream)
        for call in calls
    )
