"""What `tune` found. These types are frozen, and `Tuning.to_dict` is what ``--json`` prints.

Files are named as in the patch, and lines are those of the unchanged files.
"""

from dataclasses import dataclass
from typing import Literal

from traceoverlap.experiment.outcome import Trial
from traceoverlap.result.types import Document

Status = Literal["kept", "apart", "rejected", "untried", "out-of-time"]


@dataclass(frozen=True)
class ArrayFact:
    """The copies of one host array at one line, in a run of the unchanged program."""

    file: str
    line: int
    name: str  # for a download into a new array, that of its source; empty for a temporary
    made_at: int | None  # the line, if the file shows it
    uploads: int = 0
    downloads: int = 0
    bytes: int = 0
    needless_uploads: int = 0  # of bytes that this line sent last time, or that are as they were last copied
    unchanged_downloads: int = 0  # of bytes that the host had already
    host_changes: int = 0  # uploads before which the host had changed the array


@dataclass(frozen=True)
class WaitFact:
    """The calls of ``synchronize`` at one line."""

    file: str
    line: int
    count: int


@dataclass(frozen=True)
class Proposal:
    """One edit and what became of it. One that is `untried` is in the patch, which then has not been run."""

    kind: str
    file: str
    line: int
    summary: str
    status: Status
    causes: tuple[str, ...]  # of the time that is lost at its lines, the largest first
    predicted_speedup: float | None  # if all that time goes; None if the trace has no lines for it
    facts: tuple[ArrayFact | WaitFact, ...]
    assumes: str
    apart: str | None  # why its results may differ
    trial: Trial | None = None  # against the program with the edits that were kept before it
    tried_with: int = 0  # how many other edits that trial included
    failure: str | None = None  # how the edited program failed


@dataclass(frozen=True)
class LoopNames:
    """The program's own words for the work of a loop."""

    line: int
    uploads: tuple[str, ...]
    work: tuple[str, ...]
    downloads: tuple[str, ...]


@dataclass(frozen=True)
class Remaining:
    """A finding or a note that no edit in the patch answers."""

    cause: str
    title: str
    fix: str
    share: float  # of the time
    advice: str
    file: str | None = None
    line: int | None = None
    loop: LoopNames | None = None
    question: str | None = None  # if the fix is only an idea: what must be true of the data


@dataclass(frozen=True)
class Tuning(Document):
    command: str | None  # None if nothing was run
    folder: str  # where the patch applies
    patch: str  # a unified diff, or empty
    trial: Trial | None  # of the whole patch against the unchanged program
    edits: tuple[Proposal, ...]
    apart_patch: str  # the edits that are offered apart; it applies after `patch`
    facts: tuple[ArrayFact | WaitFact, ...]
    plan: tuple[str, ...]  # the fixes of the first diagnosis's plan, after those of `confirmed`
    confirmed: tuple[str, ...]  # its ideas that the run bears out, which have so moved into the plan
    remaining: tuple[Remaining, ...]
    warnings: tuple[str, ...]
    step_ns: int | None = None  # of the unchanged program without a profiler, if the diagnosis was fitted to that
