"""Where a loop must copy an array that stays on the GPU, so that neither side ever reads old values.

The GPU's copy is kept up to date, by an upload after each run of statements in which the host writes. The host's is
brought up to date only where it is used.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from traceoverlap.experiment.edits.syntax.loops import Loop
from traceoverlap.experiment.edits.syntax.script import Node, Script

Names = frozenset[str]
# Counts as an array that launches write and clocks read, so that timers still wait for the GPU. Any download ends it.
RUNNING = ""


_JUMPS = (cst.Break, cst.Continue)


class Access(NamedTuple):
    """What a piece of code does with the arrays."""

    host_uses: Names  # reads or writes
    host_writes: Names
    kernel_writes: Names


class Staleness:
    """Follows, statement by statement, the names whose values on the host may be out of date.

    `swaps` has the names that each swap exchanges.
    """

    def __init__(self, script: Script, access: Callable[[Node], Access], swaps: Mapping[Node, Names]) -> None:
        self._script, self._access, self._swaps = script, access, swaps
        self.downloads: dict[Node, Names] = {}  # what to download before each statement
        self.uploads: dict[Node, Names] = {}  # and to upload after it
        self.unplaceable: set[str] = set()  # what would need a copy in the middle of a statement

    def after_loop(self, loop: Loop, stale: Names = frozenset()) -> Names:
        """The names that are stale once the loop has ended."""
        header = loop.test if isinstance(loop, cst.While) else loop.iter
        self.unplaceable |= self._access(header).host_uses & self._made_stale(loop)
        stale = self._step(loop, header, stale)
        at_the_top = stale | self._made_stale(loop) if self._script.find(_JUMPS, loop) else stale
        while not (at_the_end := self._block(loop.body, at_the_top)) <= at_the_top:
            at_the_top |= at_the_end
        return at_the_top

    def _made_stale(self, code: Node) -> Names:
        swapped = [names for swap, names in self._swaps.items() if self._script.contains(code, swap)]
        return self._access(code).kernel_writes.union(*swapped)

    def _needs_the_gpus_copy(self, code: Node) -> bool:
        """Whether the code launches, swaps, or jumps to where either may happen."""
        return bool(self._made_stale(code) or self._script.find(_JUMPS, code))

    def _block(self, block: Node, stale: Names) -> Names:
        statements: Sequence[Node] = cst.ensure_type(block, cst.IndentedBlock).body
        for statement in statements:
            stale = self._statement(statement, stale)
        for statement, following in pairwise(statements):
            if statement in self.uploads and following in self.uploads:
                self.uploads[following] |= self.uploads.pop(statement)
        return stale

    def _statement(self, statement: Node, stale: Names) -> Names:
        one_liners = self._script.find(cst.SimpleStatementSuite, statement)
        has_blocks = not any(self._script.statement(suite) is statement for suite in one_liners)
        if statement in self._swaps:
            return stale | self._swaps[statement] if stale & self._swaps[statement] else stale
        if isinstance(statement, cst.If) and has_blocks:
            return self._branches(statement, statement, stale)
        if isinstance(statement, cst.With) and has_blocks:
            for item in statement.items:
                stale = self._step(statement, item, stale)
            return self._block(statement.body, stale)
        if isinstance(statement, Loop) and has_blocks and not statement.orelse and self._made_stale(statement):
            return self.after_loop(statement, stale)
        return self._step(statement, statement, stale)

    def _branches(self, statement: cst.If, branch: cst.If, stale: Names) -> Names:
        """A download for the test of an ``elif`` goes before the first ``if``."""
        self.unplaceable |= self._made_stale(branch.test)
        stale = self._step(statement, branch.test, stale)
        taken = self._block(branch.body, stale)
        if isinstance(branch.orelse, cst.If):
            return taken | self._branches(statement, branch.orelse, stale)
        return taken | (self._block(branch.orelse.body, stale) if branch.orelse else stale)

    def _step(self, statement: Node, code: Node, stale: Names) -> Names:
        """Take `code`, which is the statement or its header, as a whole: copies can only go around the statement."""
        access, made_stale = self._access(code), self._made_stale(code)
        self.unplaceable |= access.host_uses & made_stale
        if code is not statement or self._needs_the_gpus_copy(code):
            self.unplaceable |= access.host_writes
        elif access.host_writes:
            self.uploads[statement] = access.host_writes
        if needed := access.host_uses & stale:
            self.downloads[statement] = self.downloads.get(statement, frozenset()) | needed
            stale -= {RUNNING}
        return (stale - access.host_uses) | made_stale
