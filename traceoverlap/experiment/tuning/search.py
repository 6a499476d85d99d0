"""Trying edits in turn, and keeping those that make the program faster with equal results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.experiment.outcome import Trial
from traceoverlap.experiment.running import RunFailed
from traceoverlap.experiment.timing import MARGIN
from traceoverlap.experiment.tuning.candidates import Candidate, Key, apply, candidates
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.known import Facts
from traceoverlap.experiment.tuning.losses import Losses, losses_of
from traceoverlap.experiment.tuning.tuned import Proposal, Status
from traceoverlap.result.types import Result

_MEASURABLE = 0.03  # of the time. A trial cannot tell less from noise, so smaller edits are tried together.


@dataclass(frozen=True)
class Bench:
    """All that the search needs from outside."""

    compare: Callable[[Draft, Draft, str], Trial]  # before, after, and what is being tried
    diagnose: Callable[[Draft], Result]  # records it first
    seconds_left: Callable[[], float]


def is_faster(trial: Trial) -> bool:
    """Faster steps count only if this very run is long enough to repay a longer set-up.

    A whole run that took longer counts against them even if the noise leaves that in doubt.
    """
    steps = trial.steps
    is_repaid = steps is None or steps.repaid_after is None or steps.repaid_after <= steps.count
    return trial.outcome == "faster" and trial.run.speedup >= 1 / MARGIN and is_repaid


def _adds_a_race(trial: Trial) -> bool:
    return any(race.added for race in trial.races)


class Search:
    """After `run`, `draft` has the edits that were kept, and `with_apart` also those that are offered apart."""

    def __init__(self, draft: Draft, losses: Losses, facts: Facts, bench: Bench) -> None:
        self.draft = self.with_apart = self._unchanged = draft
        self.losses, self._facts, self._bench = losses, facts, bench
        self.proposals: dict[Key, Proposal] = {}
        self.warnings: list[str] = []
        self.whole: Trial | None = None  # of `draft` against the unchanged program
        self._trials: dict[tuple[str, str], Trial | RunFailed] = {}
        self._longest_s = 0.0
        self._gains: list[tuple[Draft, Losses, list[Candidate]]] = []
        self._unproven: list[list[Candidate]] = []  # faster, in a program whose results cannot be compared

    def run(self) -> None:
        while self._round():
            pass
        self._confirm()
        self._try_apart()

    def _round(self) -> bool:
        """Try the promising edits alone, then the rest together. Return whether those gained, and may unmask more."""
        too_small: list[Candidate] = []
        while candidate := self._next(lambda one: not one.edit.apart and one.share >= _MEASURABLE):
            trial = self._try([candidate])
            if trial and trial.outcome == "same" and not trial.failed:  # another cause may mask its gain
                too_small.append(candidate)
        gains = len(self._gains)
        self._try_together([one for one in self._candidates() if self._is_worth_pooling(one, too_small)])
        return len(self._gains) > gains

    def _candidates(self, draft: Draft | None = None) -> list[Candidate]:
        return candidates(draft or self.draft, self.losses, self._facts)

    def _next(self, is_wanted: Callable[[Candidate], bool], draft: Draft | None = None) -> Candidate | None:
        return next((one for one in self._candidates(draft) if one.key not in self.proposals and is_wanted(one)), None)

    def _is_worth_pooling(self, candidate: Candidate, too_small: Sequence[Candidate]) -> bool:
        is_new = candidate.key not in self.proposals and not candidate.edit.apart
        is_supported = bool(candidate.share or candidate.facts or candidate.would_take_over)
        return (is_new and is_supported) or any(candidate.key == one.key for one in too_small)

    def _try_together(self, group: list[Candidate]) -> None:
        """If the group does harm, its halves are tried, so that one bad edit does not take the others with it."""
        trial = self._try(group) if group else None
        has_failed = any(self.proposals[one.key].failure for one in group if one.key in self.proposals)
        if len(group) > 1 and (has_failed or (trial and trial.failed)):
            self._try_together(group[: len(group) // 2])
            self._try_together(group[len(group) // 2 :])

    def _try(self, group: list[Candidate]) -> Trial | None:
        edited, group = apply(self.draft, group, self.losses, self._facts)
        trial = self._judge(self.draft, edited, group, spare_trials=bool(self._gains)) if group else None
        if trial and is_faster(trial) and trial.results == "equal" and not _adds_a_race(trial):
            self._set_status(group, "kept")
            self.draft = edited
            self._diagnose_again(group)
            self._gains.append((edited, self.losses, group))
        elif trial and is_faster(trial) and not trial.failed:
            self._unproven.append(group)
        return trial

    def _judge(self, before: Draft, after: Draft, group: list[Candidate], spare_trials: int = 0) -> Trial | None:
        """Run the trial if there is time for it and the spare ones. The group counts as rejected until it is kept."""
        is_known = (before.diff(), after.diff()) in self._trials
        if self._trials and not is_known and self._bench.seconds_left() < self._longest_s * (1 + spare_trials):
            for one in group:
                self.proposals.setdefault(one.key, one.proposal("out-of-time"))
            return None
        outcome = self._compare(before, after, "; ".join(one.edit.summary for one in group))
        trial, failure = (None, str(outcome)) if isinstance(outcome, RunFailed) else (outcome, None)
        for one in group:
            rejected = one.proposal("rejected")
            self.proposals[one.key] = replace(rejected, trial=trial, failure=failure, tried_with=len(group) - 1)
        return trial

    def _compare(self, before: Draft, after: Draft, what: str) -> Trial | RunFailed:
        key, left_s = (before.diff(), after.diff()), self._bench.seconds_left()
        if key not in self._trials:
            try:
                self._trials[key] = self._bench.compare(before, after, what)
            except RunFailed as failure:
                if failure.side == "BEFORE" and not before.sources:
                    raise
                self._trials[key] = failure
            self._longest_s = max(self._longest_s, left_s - self._bench.seconds_left())
        return self._trials[key]

    def _set_status(self, group: Sequence[Candidate], status: Status) -> None:
        for one in group:
            self.proposals[one.key] = replace(self.proposals[one.key], status=status)

    def _diagnose_again(self, group: list[Candidate]) -> None:
        """Causes mask each other, so the next edit is chosen on a new recording."""
        try:
            self.losses = losses_of(self._bench.diagnose(self.draft), self.draft)
        except TraceOverlapError as error:
            for one in group:
                self.losses = self.losses.without(one.places, one.kind.causes)
            warning = f"The edited program was not diagnosed again. {error}"
            self.warnings += [] if warning in self.warnings else [warning]

    def _confirm(self) -> None:
        """Try the patch as a whole. Should it fail, only the first gain stays, which was measured in just that way."""
        if not self._gains:
            return
        whole = self._compare(self._unchanged, self.draft, "The whole patch")
        if not (isinstance(whole, Trial) and is_faster(whole) and whole.results == "equal" and not whole.failed):
            self.warnings.append("The edits passed one by one but not as a whole, so only the first gain is kept.")
            trial, failure = (None, str(whole)) if isinstance(whole, RunFailed) else (whole, None)
            for key in (one.key for _, _, group in self._gains[1:] for one in group):
                self.proposals[key] = replace(self.proposals[key], status="rejected", trial=trial, failure=failure)
            self.draft, self.losses, _ = self._gains[0]
            whole = self._compare(self._unchanged, self.draft, "The whole patch")
        self.whole = whole if isinstance(whole, Trial) else None

    def _try_apart(self) -> None:
        """Edits whose results may differ, or cannot be compared, are judged by speed and races alone."""
        self.with_apart = self.draft
        for group in self._unproven:
            self._offer(group)
        while candidate := self._next(lambda one: bool(one.edit.apart) and one.share >= _MEASURABLE, self.with_apart):
            self._offer([candidate])

    def _offer(self, group: list[Candidate]) -> None:
        edited, group = apply(self.with_apart, group, self.losses, self._facts)
        trial = self._judge(self.with_apart, edited, group) if group else None
        may_differ = all(one.edit.apart for one in group)
        if trial and is_faster(trial) and not _adds_a_race(trial) and (may_differ or trial.results != "differ"):
            self._set_status(group, "apart")
            self.with_apart = edited
