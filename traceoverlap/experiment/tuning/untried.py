"""A patch from a trace and the source alone, for ``analyze --patch``. Nothing is run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.experiment.tuning.candidates import Candidate, apply, candidates
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.known import Facts
from traceoverlap.experiment.tuning.losses import Losses, losses_of
from traceoverlap.experiment.tuning.own_files import find_own_file, read_draft
from traceoverlap.experiment.tuning.remaining import remaining
from traceoverlap.experiment.tuning.tuned import Tuning
from traceoverlap.result.types import Result

_WORTH_AN_EDIT = 0.01  # of the time


def propose_patch(result: Result, named_files: Iterable[str]) -> Tuning:
    """`named_files` are those of the trace's lines. Only what lies under the current folder is read."""
    warnings: list[str] = []
    draft = _read(sorted(set(named_files)), result, warnings)
    losses = left = losses_of(result, draft)
    made: list[Candidate] = []
    drafts = []
    for apart in (False, True):
        while chosen := _next(draft, losses, made, apart=apart):
            made.append(chosen)
            draft, _ = apply(draft, [chosen], losses, Facts())
            left = left if apart else left.without(chosen.places, chosen.kind.causes)
            if chosen.kind.fix == "resident":  # those copies are gone, so no other edit can gain on them
                losses = losses.without(chosen.places, chosen.kind.causes)
        drafts.append(draft)
    main, with_the_rest = drafts
    return Tuning(
        command=None,
        folder=str(main.folder),
        patch=main.diff(),
        trial=None,
        edits=tuple(one.proposal("apart" if one.edit.apart else "untried") for one in made),
        apart_patch=with_the_rest.diff(since=main),
        facts=(),
        plan=tuple(step.fix for step in losses.result.plan),
        confirmed=(),
        remaining=remaining(left, main),
        warnings=tuple(warnings),
    )


def _next(draft: Draft, losses: Losses, made: Sequence[Candidate], *, apart: bool) -> Candidate | None:
    """A wait that loses nothing by itself goes only where another edit has taken a wait out of its loop."""
    known = {one.key for one in made}
    freed = {place for one in made if one.kind.fix == "no-sync" for place in one.places}
    for one in candidates(draft, losses, Facts()):
        takes_over = one.would_take_over >= _WORTH_AN_EDIT and not freed.isdisjoint(one.loop)
        if one.key not in known and bool(one.edit.apart) == apart and (one.share >= _WORTH_AN_EDIT or takes_over):
            return one
    return None


def _read(named: list[str], result: Result, warnings: list[str]) -> Draft:
    python = [name for name in named if name.endswith(".py")]
    if not python:
        raise TraceOverlapError(
            "The trace names no line of Python, so there is nothing to patch. "
            "'traceoverlap record' records the lines of a Python program."
        )
    paths = [path for name in python if (path := find_own_file(name, [Path.cwd().resolve()]))]
    if not paths:
        costliest = [total.line.file for total in (result.steady or result).lines if total.line.file]
        raise TraceOverlapError(
            f"{printable([*costliest, *python][0], 120)} is not under this folder. Run this from the program's folder."
        )
    return read_draft(paths, warnings)
