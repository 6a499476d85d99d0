"""The edits that a draft allows, each with the time that the diagnosis and the facts put on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from traceoverlap.experiment.edits import KINDS
from traceoverlap.experiment.edits.edit import WAITING, Edit, Kind
from traceoverlap.experiment.edits.syntax.loops import all_loops
from traceoverlap.experiment.edits.syntax.script import Script
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.known import Facts
from traceoverlap.experiment.tuning.losses import Losses, Place
from traceoverlap.experiment.tuning.tuned import ArrayFact, Proposal, Status, WaitFact

_LARGEST_SHARE = 0.99
Key = tuple[str, Path, int, str]


@dataclass(frozen=True)
class Candidate:
    kind: Kind
    edit: Edit
    path: Path
    file: str
    line: int  # in the unchanged file
    places: frozenset[Place]
    lost: dict[str, float] | None  # the share of each cause there; None if the trace has no lines
    facts: tuple[ArrayFact | WaitFact, ...]
    loop: frozenset[Place]  # of the innermost loop around it
    would_take_over: float  # the share that its loop loses in waits, which its own wait gets once the others go

    @property
    def key(self) -> Key:
        """What identifies it while other edits change the file."""
        return self.kind.name, self.path, self.line, self.edit.summary

    @property
    def share(self) -> float:
        """Of the time, what it might save. One that the trace cannot place might save all."""
        return 1.0 if self.lost is None else sum(self.lost.values())

    def proposal(self, status: Status) -> Proposal:
        lost = self.lost or {}
        predicted = None if self.lost is None else 1 / (1 - min(self.share, _LARGEST_SHARE))
        causes = tuple(sorted(lost, key=lambda cause: -lost[cause]))
        described = (self.kind.name, self.file, self.line, self.edit.summary)
        return Proposal(*described, status, causes, predicted, self.facts, self.kind.assumes, self.edit.apart)


@lru_cache(maxsize=32)
def script_of(content: bytes, host_arguments: frozenset[tuple[int, int]] = frozenset()) -> Script:
    return Script(content, host_arguments)


@lru_cache(maxsize=1024)
def _edits(kind: Kind, script: Script) -> list[Edit]:
    return list(kind.find(script))


def _of_file(draft: Draft, path: Path, losses: Losses, facts: Facts, kinds: Sequence[Kind]) -> Iterator[Candidate]:
    content, file = draft.current[path], draft.name(path)
    arguments = frozenset(
        (line, position)
        for line in range(1, content.count(b"\n") + 2)
        for position in facts.host_arguments.get((path, draft.old_line(path, line)), ())
    )
    script = script_of(content, arguments)

    def places_of(lines: Iterable[int]) -> frozenset[Place]:
        return frozenset((path, draft.old_line(path, line)) for line in lines)

    for kind in kinds:
        for edit in _edits(kind, script):
            places, about_waits = places_of(edit.lines), kind.name == "drop-synchronize"
            seen = facts.at(file, {line for _, line in places})
            loops = [lines for one in all_loops(script) if edit.line in (lines := script.lines(one))]
            loop = places_of(loops[-1] if loops else ())
            waits = losses.at(loop, WAITING) if loop and kind.fix == "no-sync" else None
            yield Candidate(
                kind=kind,
                edit=edit,
                path=path,
                file=file,
                line=draft.old_line(path, edit.line),
                places=places,
                lost=losses.at(places, kind.causes),
                facts=tuple(fact for fact in seen if isinstance(fact, WaitFact) == about_waits),
                loop=loop,
                would_take_over=sum((waits or {}).values()),
            )


def candidates(draft: Draft, losses: Losses, facts: Facts, kinds: Sequence[Kind] = KINDS) -> list[Candidate]:
    """Edits that remove copies come first, since they leave less for the others to do. Then the largest share does."""
    found = [
        one for path in draft.current if draft.current[path] for one in _of_file(draft, path, losses, facts, kinds)
    ]
    return sorted(found, key=lambda one: (one.kind.fix != "resident", -one.share))


def apply(draft: Draft, chosen: Sequence[Candidate], losses: Losses, facts: Facts) -> tuple[Draft, list[Candidate]]:
    """The draft with these edits, and those that could be made. Each is found anew, so its conditions still hold."""
    made = []
    for wanted in chosen:
        again = next((one for one in candidates(draft, losses, facts, [wanted.kind]) if one.key == wanted.key), None)
        if again:
            draft = draft.with_file(again.path, again.edit.change.content())
            made.append(wanted)
    return draft, made
