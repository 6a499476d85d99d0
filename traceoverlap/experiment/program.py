"""What to run, and how to run the experiment."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Program:
    """A command, which the shell runs if it is one string.

    `sources` gives other text for some Python files, by their resolved paths. It replaces them as they are loaded.
    """

    command: str | Sequence[str]
    sources: Mapping[Path, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)

    @property
    def words(self) -> list[str]:
        if not isinstance(self.command, str):
            return list(self.command)
        try:
            return shlex.split(self.command)
        except ValueError:  # the shell will say what is wrong with the quotes
            return self.command.split()

    @property
    def looks_like_python(self) -> bool:
        return any(re.search(r"python[\d.]*$|\.py$", word) for word in self.words)


@dataclass(frozen=True)
class Options:
    line: str | None = None  # FILE:LINE of BEFORE's main loop, or of a line in it
    after_line: str | None = None  # the same in AFTER; by default the loop that is most like BEFORE's
    steps: int | None = None  # end each run after this many steps
    files: Sequence[Path] = ()  # results that the program writes
    ignore: Sequence[str] = ()  # regular expressions for printed text and names of files that are no results
    tolerance: float = 0.0  # a relative difference that is allowed beside the measured noise
    budget_s: float = 60.0  # for the timed runs, of which the fewest that give an interval are made in any case
    timeout_s: float | None = None  # for one run
