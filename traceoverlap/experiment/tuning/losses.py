"""A diagnosis as the edits need it: the share of the time that each cause loses at each line of the unchanged files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.result.own import without_profiler
from traceoverlap.result.types import Result, SourceLine

Place = tuple[Path, int]


@dataclass(frozen=True)
class Losses:
    result: Result  # the part of the run that reports lead with
    draft: Draft  # what was recorded
    by_cause: Mapping[str, float]
    by_place: Mapping[tuple[Place, str], float]

    def at(self, places: Collection[Place], causes: Sequence[str]) -> dict[str, float] | None:
        """What these causes lose there, or anywhere if no place is given. None if the trace has no lines to tell."""
        present = [cause for cause in causes if self.by_cause.get(cause, 0) > 0]
        if not places:
            return {cause: self.by_cause[cause] for cause in present}
        if present and not self.result.lines:
            return None
        shares = {cause: sum(self.by_place.get((place, cause), 0) for place in places) for cause in present}
        return {cause: share for cause, share in shares.items() if share > 0}

    def without(self, places: Collection[Place], causes: Sequence[str]) -> "Losses":
        """What is left once an edit has saved that time, for want of a new recording."""
        saved = self.at(places, causes) or {}
        by_cause = {cause: share - saved.get(cause, 0) for cause, share in self.by_cause.items()}
        by_place = {key: share for key, share in self.by_place.items() if key[0] not in places or key[1] not in causes}
        return replace(self, by_cause=by_cause, by_place=by_place)


def place_of(line: SourceLine | None, draft: Draft) -> Place | None:
    """A result gives a file with only the folders that tell it from others of that name."""
    if line is None or not line.file or not line.number:
        return None
    paths = [path for path in draft.current if path.as_posix().endswith(f"/{line.file}")]
    return (paths[0], draft.old_line(paths[0], line.number)) if len(paths) == 1 else None


def losses_of(whole: Result, draft: Draft) -> Losses:
    """The shares are of the time without what the profiler added."""
    result = without_profiler(whole.steady or whole)
    findings, total_ns = result.findings, max(1, result.wall_ns)
    by_cause = {finding.cause: finding.lost_ns / total_ns for finding in findings}
    for note in result.notes:
        if note.fix and "predicted_ns" in note.figures:
            by_cause[note.id] = max(0.0, 1 - note.figures["predicted_ns"] / max(1, result.replay_ns))
    by_place: dict[tuple[Place, str], float] = {}
    for finding in findings:
        for share in finding.by_line:
            if place := place_of(share.line, draft):
                by_place[place, finding.cause] = by_place.get((place, finding.cause), 0) + share.lost_ns / total_ns
    return Losses(result, draft, by_cause, by_place)
