"""numba.cuda: keep on the GPU the host arrays that a loop passes to kernels.

numba uploads such an array before each launch and downloads it afterwards. The edit uploads it once, and again after
the host has written to it. It downloads it only if a kernel may have written it: before the host uses it, and after
the loop.

Conditions: nothing in the loop keeps the array or gives its name another value, except by a swap with an array that
also stays. No other variable there may share its memory, and the file uses the default stream alone.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import libcst as cst

from traceoverlap.experiment.edits.edit import COPYING, Edit, Kind, listed
from traceoverlap.experiment.edits.syntax.calls import call_around, reach, references
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import is_host_array
from traceoverlap.experiment.edits.syntax.kernels import (
    import_cuda,
    launches,
    may_upload_in_background,
    only_default_stream,
)
from traceoverlap.experiment.edits.syntax.loops import (
    Loop,
    all_loops,
    ends_in_one_place,
    in_every_pass,
    loops_around,
    reads_a_clock,
    repeats,
    surely_runs,
)
from traceoverlap.experiment.edits.syntax.script import Node, Script, Variable
from traceoverlap.experiment.edits.syntax.sharing import has_other_names, mentions_in_reach, swaps_in
from traceoverlap.experiment.edits.syntax.staleness import RUNNING, Access, Names, Staleness
from traceoverlap.experiment.edits.syntax.uses import LAUNCHED, Use, uses_at


def find(script: Script) -> Iterator[Edit]:
    if not launches(script) or not only_default_stream(script) or may_upload_in_background(script):
        return
    taken: list[tuple[Loop, Variable]] = []
    outermost_first = sorted(all_loops(script), key=lambda loop: repeats(script, loop))
    for loop in outermost_first:
        kept_further_out = {variable for outer, variable in taken if outer in loops_around(script, loop)}
        arrays = [one for one in _arrays_that_can_stay(script, loop) if one not in kept_further_out]
        if arrays:
            taken += [(loop, array) for array in arrays]
            yield _edit(script, loop, arrays)


def _launched(script: Script, array: Variable, code: Node) -> list[cst.BaseExpression]:
    return [one for one in mentions_in_reach(script, array, code) if uses_at(script, one) & LAUNCHED]


def _arrays_that_can_stay(script: Script, loop: Loop) -> list[Variable]:
    if not any(launches(script, part) for part in reach(script, loop)):
        return []
    named = {variable for part in reach(script, loop) for variable in script.variables(part)}
    arrays = [one for one in sorted(named, key=lambda one: one.text) if _can_stay(script, loop, one)]
    while True:
        names = {array.text for array in arrays}
        torn_apart = [swapped for swapped in _swaps(script, loop, arrays).values() if not swapped <= names]
        staleness = _staleness(script, loop, arrays)
        left_stale = staleness.after_loop(loop)
        if RUNNING in staleness.unplaceable:  # a timer that would no longer wait for the kernels
            return []
        refused = staleness.unplaceable.union(*torn_apart, () if ends_in_one_place(script, loop) else left_stale)
        if not refused & names:
            return arrays
        arrays = [array for array in arrays if array.text not in refused]


def _can_stay(script: Script, loop: Loop, array: Variable) -> bool:
    launched = _launched(script, array, loop)
    is_visible = array.owner in script.ancestors(loop)
    if not launched or not is_visible or not is_host_array(script, launched[0]):
        return False
    swaps = swaps_in(script, loop)
    mentions = [one for one in mentions_in_reach(script, array, loop) if script.statement(one) not in swaps]
    for mention in mentions:
        uses = uses_at(script, mention)
        is_in_place = isinstance(script.parent(mention), cst.AugAssign)
        if not (is_in_place or uses <= {Use.LAYOUT, Use.READ, Use.WRITTEN} or uses <= {Use.LAYOUT, *LAUNCHED}):
            return False
        if uses & LAUNCHED and not _sees_the_copy(script, loop, array, mention):
            return False
    if not any(_always_launches(script, loop, array, line) for line in loop.body.body):
        return False
    return not _must_go_both_ways(script, loop, mentions) and not has_other_names(script, array, loop, swaps)


def _must_go_both_ways(script: Script, loop: Loop, mentions: Sequence[Node]) -> bool:
    """Whether the host and a single launch both write to the array in every pass, so that no copy could be saved."""
    own = [one for one in mentions if script.contains(loop, one) and in_every_pass(script, one, loop)]
    launched = [one for one in mentions if uses_at(script, one) & LAUNCHED]
    is_launched_once = (
        len(launched) == 1 and launched[0] in own and call_around(script, launched[0]) in launches(script, loop)
    )
    uses = {use for one in own for use in uses_at(script, one)}
    return is_launched_once and {Use.WRITTEN, Use.KERNEL_WRITES} <= uses


def _always_launches(script: Script, loop: Loop, array: Variable, statement: Node) -> bool:
    """A launch under an ``if`` might be the only use of the GPU, on a machine that need not have one."""
    lines = script.find(cst.SimpleStatementLine, statement)
    branches = script.find((cst.If, cst.Try), statement)
    return any(
        _launched(script, array, line)
        and (in_every_pass(script, line, loop) or not any(script.contains(one, line) for one in branches))
        for line in lines
    )


def _sees_the_copy(script: Script, loop: Loop, array: Variable, mention: Node) -> bool:
    """Whether the array's name on the GPU can be used at this place, in every call that gets there."""
    function, parts = script.function(mention), reach(script, loop)
    if script.contains(loop, mention):
        return function is script.function(loop)
    is_shared = array.owner is script.function(loop) or array.text.startswith("self.")
    helpers = [part for part in parts if isinstance(part, cst.FunctionDef) and _launched(script, array, part)]
    named_at = [name for helper in helpers for name in references(script, helper)]
    return is_shared and all(any(script.contains(part, name) for part in (loop, *helpers)) for name in named_at)


def _swaps(script: Script, loop: Loop, arrays: Sequence[Variable]) -> dict[Node, Names]:
    swaps = swaps_in(script, loop).items()
    return {line: frozenset(one.text for one in swap) for line, swap in swaps if not set(swap).isdisjoint(arrays)}


def _staleness(script: Script, loop: Loop, arrays: Sequence[Variable]) -> Staleness:
    @cache
    def access(code: Node) -> Access:
        uses = {
            array.text: {use for one in mentions_in_reach(script, array, code) for use in uses_at(script, one)}
            for array in arrays
        }

        def used(*ways: Use) -> Names:
            return frozenset(name for name, found in uses.items() if found.intersection(ways))

        return Access(
            host_uses=used(Use.READ, Use.WRITTEN) | ({RUNNING} if reads_a_clock(script, code) else set()),
            host_writes=used(Use.WRITTEN),
            kernel_writes=used(Use.KERNEL_WRITES) | ({RUNNING} if used(*LAUNCHED) else set()),
        )

    return Staleness(script, access, _swaps(script, loop, arrays))


def _name_on_the_gpu(script: Script, loop: Loop, array: Variable) -> str:
    name = script.unused_name("d_" + array.text.rpartition(".")[2])
    in_other_methods = any(not script.contains(loop, one) for one in _launched(script, array, loop))
    return f"self.{name}" if array.text.startswith("self.") and in_other_methods else name


def _edit(script: Script, loop: Loop, arrays: Sequence[Variable]) -> Edit:
    change = Change(script)
    cuda = import_cuda(change, loop)
    copies: dict[str, str] = {}
    for array in arrays:
        name = _name_on_the_gpu(script, loop, array)
        copies[array.text] = f"{name}_{len(copies)}" if name in copies.values() else name
        for mention in _launched(script, array, loop):
            change.replace(mention, copies[array.text])
    for line in _swaps(script, loop, arrays):
        swap = swaps_in(script, loop)[line]
        change.after(line, " = ".join(", ".join(copies[one.text] for one in side) for side in (swap, swap.values())))

    def downloads(stale: Names) -> list[str]:
        lines = [f"{copy}.copy_to_host({name})" for name, copy in copies.items() if name in stale]
        return lines or [f"{cuda}.synchronize()"]

    uploads = [f"{copy} = {cuda}.to_device({name})" for name, copy in copies.items()]
    first, runs = next(iter(copies.values())), surely_runs(script, loop)
    if runs:
        change.before(loop, "\n".join(uploads))
    else:
        change.before(loop, " = ".join([*copies.values(), "None"]))
        change.before(loop.body.body[0], "\n    ".join([f"if {first} is None:", *uploads]))
    staleness = _staleness(script, loop, arrays)
    left_stale = staleness.after_loop(loop)
    for statement, stale in staleness.downloads.items():
        change.before(statement, "\n".join(downloads(stale)))
    for statement, written in staleness.uploads.items():
        change.after(statement, "\n".join(f"{copies[name]}.copy_to_device({name})" for name in sorted(written)))
    if left_stale - {RUNNING} or (left_stale and reads_a_clock(script, script.module)):
        last = downloads(left_stale)
        change.after(loop, "\n".join(last) if runs else "\n    ".join([f"if {first} is not None:", *last]))
    moved = [call_around(script, one) or one for array in arrays for one in _launched(script, array, loop)]
    calls = [launch for call in moved for part in reach(script, call) for launch in launches(script, part)]
    return Edit(script.line(loop), f"Keep {listed(list(copies))} on the GPU", script.lines(*calls), change)


KIND = Kind(
    "keep-on-gpu",
    find,
    "resident",
    (*COPYING, "host-sync", "allocation"),
    "No other file changes these arrays during the loop, or passes one array in under two names.",
)
