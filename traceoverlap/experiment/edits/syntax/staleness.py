"""Where a loop must download an array that stays on the GPU, so that the host never reads old values."""

from collections.abc import Callable, Mapping, Sequence

import libcst as cst

from traceoverlap.experiment.edits.syntax.loops import Loop
from traceoverlap.experiment.edits.syntax.script import Node, Script

Names = frozenset[str]
# Counts as an array that launches write and clocks read, so that timers still wait for the GPU. Any download ends it.
RUNNING = ""


class Staleness:
    """Follows, statement by statement, the set of names whose values on the host are out of date.

    `reads` gives the names that the host reads in a piece of code, and `writes` those that kernels write there.
    `swaps` has the names that each swap exchanges.
    """

    def __init__(
        self,
        script: Script,
        reads: Callable[[Node], Names],
        writes: Callable[[Node], Names],
        swaps: Mapping[Node, Names],
    ) -> None:
        self._script, self._reads, self._writes, self._swaps = script, reads, writes, swaps
        self.downloads: dict[Node, Names] = {}  # what to download before each statement
        self.unplaceable: set[str] = set()  # read and written in one statement, or read in a loop's own test

    def after_loop(self, loop: Loop, stale: Names = frozenset()) -> Names:
        """The names that are stale once the loop has ended."""
        header = loop.test if isinstance(loop, cst.While) else loop.iter
        self.unplaceable |= self._reads(header) & self._writes(loop)
        stale = self._statement(loop, header, stale)
        jumps = self._script.find((cst.Break, cst.Continue), loop)
        at_the_top = stale | self._writes(loop) if jumps else stale
        while not (at_the_end := self._block(loop.body, at_the_top)) <= at_the_top:
            at_the_top |= at_the_end
        return at_the_top

    def _block(self, block: Node, stale: Names) -> Names:
        statements: Sequence[Node] = cst.ensure_type(block, cst.IndentedBlock).body
        for statement in statements:
            stale = self._any(statement, stale)
        return stale

    def _any(self, statement: Node, stale: Names) -> Names:
        one_liners = self._script.find(cst.SimpleStatementSuite, statement)
        has_blocks = not any(self._is_own_block(suite, statement) for suite in one_liners)
        if statement in self._swaps:
            return stale | self._swaps[statement] if stale & self._swaps[statement] else stale
        if isinstance(statement, cst.If) and has_blocks:
            return self._branches(statement, statement, stale)
        if isinstance(statement, cst.With) and has_blocks:
            for item in statement.items:
                stale = self._statement(statement, item, stale)
            return self._block(statement.body, stale)
        if isinstance(statement, Loop) and has_blocks and not statement.orelse and self._writes(statement):
            return self.after_loop(statement, stale)
        return self._statement(statement, statement, stale)

    def _is_own_block(self, suite: Node, statement: Node) -> bool:
        return self._script.statement(suite) is statement

    def _branches(self, statement: cst.If, branch: cst.If, stale: Names) -> Names:
        """A download for the test of an ``elif`` goes before the first ``if``."""
        stale = self._statement(statement, branch.test, stale)
        taken = self._block(branch.body, stale)
        if isinstance(branch.orelse, cst.If):
            return taken | self._branches(statement, branch.orelse, stale)
        return taken | (self._block(branch.orelse.body, stale) if branch.orelse else stale)

    def _statement(self, statement: Node, code: Node, stale: Names) -> Names:
        """Take `code` as one step, which can only get its downloads before `statement`."""
        reads, writes = self._reads(code), self._writes(code)
        swapped = [names for swap, names in self._swaps.items() if self._script.contains(code, swap)]
        writes = writes.union(*swapped)
        self.unplaceable |= reads & writes
        if needed := reads & stale:
            self.downloads[statement] = self.downloads.get(statement, frozenset()) | needed
            stale -= {RUNNING}
        return (stale - reads) | writes
