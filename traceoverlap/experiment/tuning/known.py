"""The facts that the probe's untimed run has found, by the lines of the unchanged files."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import libcst as cst

from traceoverlap.experiment.edits.syntax.script import Script
from traceoverlap.experiment.edits.syntax.values import origins
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.tuned import ArrayFact, WaitFact

_REPEATED = 3  # times; anything rarer is set-up
Records = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Facts:
    arrays: tuple[ArrayFact, ...] = ()  # the most bytes first
    waits: tuple[WaitFact, ...] = ()
    host_arguments: Mapping[tuple[Path, int], Sequence[int]] = field(default_factory=dict)  # positions, by launch

    def at(self, file: str, lines: Collection[int]) -> tuple[ArrayFact | WaitFact, ...]:
        facts: list[ArrayFact | WaitFact] = [*self.arrays, *self.waits]
        return tuple(fact for fact in facts if fact.file == file and fact.line in lines)

    def bear_out(self, fix: str) -> bool:
        """Whether the run shows what a fix takes for granted about the data.

        Only `resident` can be settled. A trace takes copies of one size in both directions for round trips, so every
        such upload but a line's first must have sent bytes that the GPU has had. Checksums cannot show whether data
        can be cut into chunks, or when the host reads a result.
        """
        sizes = {_size(fact) for fact in self.arrays if fact.downloads}
        returning = [fact for fact in self.arrays if fact.uploads and _size(fact) in sizes]
        are_needless = all(fact.needless_uploads >= fact.uploads - 1 and not fact.host_changes for fact in returning)
        return fix == "resident" and bool(returning) and are_needless


def _size(fact: ArrayFact) -> int:
    return fact.bytes // (fact.uploads + fact.downloads)


def facts_of(records: Records, draft: Draft) -> Facts:
    """The records of all processes are added up."""
    copies: dict[tuple[Path, int, str], Counter[str]] = defaultdict(Counter)
    waits: Counter[tuple[Path, int]] = Counter()
    arguments: dict[tuple[Path, int], list[int]] = {}
    for record in records:
        path, line = Path(record["file"]).resolve(), record["line"]
        if path not in draft.original:
            continue
        if record["kind"] == "array":
            copies[path, line, record["name"]].update(record["counts"])
        elif record["kind"] == "waits":
            waits[path, line] += record["count"]
        else:
            arguments[path, line] = record["positions"]
    scripts = {path: Script(draft.original[path]) for path in {path for path, _, _ in copies}}
    arrays = [
        ArrayFact(draft.name(path), line, name, _made_at(scripts[path], line, name), **counts)
        for (path, line, name), counts in copies.items()
        if max(counts["uploads"], counts["downloads"]) >= _REPEATED
    ]
    repeated = [WaitFact(draft.name(path), line, count) for (path, line), count in waits.items() if count >= _REPEATED]
    return Facts(tuple(sorted(arrays, key=lambda fact: -fact.bytes)), tuple(repeated), arguments)


def _made_at(script: Script, line: int, name: str) -> int | None:
    wanted = name.removesuffix("[...]")
    for node in script.find((cst.Name, cst.Attribute)):
        variable = script.variable(node)
        if variable and variable.text == wanted and line in script.lines(script.statement(node)):
            lines = {script.line(value) for value in origins(script, node) if not script.variable(value)}
            return lines.pop() if len(lines) == 1 else None
    return None
