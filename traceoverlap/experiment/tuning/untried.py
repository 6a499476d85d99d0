"""A patch from a trace and the source alone, for ``analyze --patch``. Nothing is run."""

from collections.abc import Collection, Iterable
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.experiment.tuning.candidates import Candidate, Key, apply, candidates
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.known import Facts
from traceoverlap.experiment.tuning.losses import Losses, losses_of
from traceoverlap.experiment.tuning.own_files import find_own_file, read_draft
from traceoverlap.experiment.tuning.remaining import remaining
from traceoverlap.experiment.tuning.tuned import Proposal, Tuning
from traceoverlap.result.types import Result

_WORTH_AN_EDIT = 0.01  # of the time


def propose_patch(result: Result, named_files: Iterable[str]) -> Tuning:
    """`named_files` are those of the trace's lines. Only what lies under the current folder is read."""
    warnings: list[str] = []
    draft = _read(sorted(set(named_files)), result, warnings)
    losses = left = losses_of(result, draft)
    proposals: dict[Key, Proposal] = {}
    drafts = []
    for apart in (False, True):
        while chosen := _next(draft, losses, proposals, apart=apart):
            proposals[chosen.key] = chosen.proposal("apart" if apart else "untried")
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
        edits=tuple(proposals.values()),
        apart_patch=with_the_rest.diff(since=main),
        facts=(),
        plan=tuple(step.fix for step in losses.result.plan),
        confirmed=(),
        remaining=remaining(left, main),
        warnings=tuple(warnings),
    )


def _next(draft: Draft, losses: Losses, made: Collection[Key], *, apart: bool) -> Candidate | None:
    fresh = [one for one in candidates(draft, losses, Facts()) if one.key not in made and bool(one.edit.apart) == apart]
    return next((one for one in fresh if max(one.share, one.would_take_over) >= _WORTH_AN_EDIT), None)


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
