"""Loops: which ones are around a node, whether it runs in every pass, and what stays the same between passes."""

from itertools import takewhile

import libcst as cst

from traceoverlap.experiment.edits.syntax.calls import callers, calls_in_reach, positional, reach
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.values import bindings, whole_number

Loop = cst.For | cst.While
_CLOCKS = ("time.", "timeit.", "datetime.")
_BRANCHES = (cst.If, cst.IfExp, cst.BooleanOperation, cst.Match, cst.ExceptHandler, cst.For, cst.While)


def _in_its_function(script: Script, node: Node) -> list[Node]:
    function = script.function(node)
    return list(takewhile(lambda one: one is not function, script.ancestors(node)))


def all_loops(script: Script) -> list[Loop]:
    """The file's loops that have a block of their own."""
    return [one for one in script.find(Node) if isinstance(one, Loop) and isinstance(one.body, cst.IndentedBlock)]


def loops_around(script: Script, node: Node) -> list[Loop]:
    """The loops of the node's own function that have it in their bodies, the innermost first."""
    loops = [one for one in _in_its_function(script, node) if isinstance(one, Loop)]
    return [loop for loop in loops if script.contains(loop.body, node) and isinstance(loop.body, cst.IndentedBlock)]


def repeats(script: Script, node: Node, seen: frozenset[Node] = frozenset()) -> bool:
    """Whether the node is in a loop, or in a function that a loop calls."""
    function = script.function(node)
    if loops_around(script, node):
        return True
    if not isinstance(function, cst.FunctionDef) or function in seen:
        return False
    return any(repeats(script, call, seen | {function}) for call in callers(script, function))


def in_every_pass(script: Script, node: Node, loop: Loop) -> bool:
    """Whether no branch or inner loop lies between the loop and the node. A branch's own test always runs."""
    between = takewhile(lambda one: one is not loop, script.ancestors(node))
    return not any(isinstance(one, _BRANCHES) and not _is_in_test(script, node, one) for one in between)


def _is_in_test(script: Script, node: Node, branch: Node) -> bool:
    return isinstance(branch, cst.If | cst.IfExp | cst.While) and script.contains(branch.test, node)


def surely_runs(script: Script, loop: Loop) -> bool:
    """Whether the text alone shows that the loop has at least one pass."""
    if isinstance(loop, cst.While):
        return script.code(loop.test) == "True"
    if not isinstance(loop.iter, cst.Call) or script.called(loop.iter) != "builtins.range":
        return False
    numbers = [whole_number(script, value) for value in positional(loop.iter)]
    known = [number for number in numbers if number is not None]
    return 0 < len(known) == len(loop.iter.args) and 0 not in known[2:] and len(range(*known)) > 0


def ends_in_one_place(script: Script, loop: Loop) -> bool:
    """Whether a statement placed after the loop is the first to run once the loop is left."""
    leaves = [
        one for one in script.find((cst.Return, cst.Yield), loop) if script.function(one) is script.function(loop)
    ]
    is_guarded = any(isinstance(one, cst.Try) for one in _in_its_function(script, loop))
    return not leaves and not is_guarded and loop.orelse is None


def is_rebound(script: Script, node: Node, loop: Loop) -> bool:
    """Whether the loop, or a function that it calls, assigns to any variable in the expression."""
    parts = reach(script, loop)
    return any(bindings(script, variable, part) for variable in script.variables(node) for part in parts)


def reads_a_clock(script: Script, node: Node) -> bool:
    return any(script.called(call).startswith(_CLOCKS) for call in calls_in_reach(script, node))


def times_every_pass(script: Script, loop: Loop) -> bool:
    """Whether each pass reads a clock, which would mean something else once the host stops waiting for the GPU."""
    lines = script.find(cst.SimpleStatementLine, loop)
    return any(in_every_pass(script, line, loop) and reads_a_clock(script, line) for line in lines)
