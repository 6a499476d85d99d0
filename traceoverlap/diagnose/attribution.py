"""Which causes a run has, and how much each costs. Every answer is a replay."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from traceoverlap.diagnose.causes import CAUSES, needless_copies
from traceoverlap.diagnose.chunking import NEAR_BEST
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.replayer import Replayer
from traceoverlap.replay.weighted import Weighted

NOISE = 0.003  # of the window: a fix that changes less does nothing
_MOST_CAUSES = 6  # besides a last resort; each one more doubles the replays

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Suspicion:
    """Causes with their fixes, and the window's length with any of them removed."""

    fixes: Mapping[str, Fix]
    lengths: Weighted

    def length(self, causes: Collection[str]) -> int:
        return self.lengths.length(self.fixes[cause] for cause in causes)

    def without(self, *causes: str) -> "Suspicion":
        return Suspicion({cause: fix for cause, fix in self.fixes.items() if cause not in causes}, self.lengths)

    def last_gain(self, cause: str) -> int:
        """What a cause's fix adds once all the others are made."""
        return self.length(self.without(cause).fixes) - self.length(self.fixes)

    def first_gain(self, cause: str) -> int:
        return self.length(()) - self.length([cause])


def _propose(lengths: Weighted) -> Suspicion:
    """Each cause that finds something to change names its fix: of several, the simplest that is about the best."""
    chosen: dict[str, Fix] = {}
    for cause in CAUSES.values():
        taken = {fix.name for fix in chosen.values()} - {"reorder"}
        options: dict[Fix, None] = {}
        for part, _ in lengths.parts:
            for fix in cause.propose(part.apply(chosen.values())[0]):
                if fix.name not in taken and fix in part.apply([*chosen.values(), fix])[1]:
                    options[fix] = None
        if len(options) > 1:
            times = {fix: lengths.length([*chosen.values(), fix]) for fix in options}
            options = {fix: None for fix, time in times.items() if time <= NEAR_BEST * min(times.values())}
        if options:
            chosen[cause.id] = next(iter(options))
    return Suspicion(chosen, lengths)


def shapley(causes: Collection[str], length: Callable[[Collection[str]], int]) -> dict[str, float]:
    """Each cause's gain, averaged over all the orders in which the causes could be removed."""
    shares = dict.fromkeys(causes, 0.0)
    for size in range(len(causes)):
        weight = 1 / (len(causes) * math.comb(len(causes) - 1, size))
        for others in itertools.combinations(causes, size):
            for cause in shares.keys() - set(others):
                shares[cause] += weight * (length(others) - length([*others, cause]))
    return shares


def _at_best(suspicion: Suspicion) -> Callable[[Collection[str]], int]:
    """The length with those of some fixes that help. Nobody would cut pageable copies into chunks before pinning."""

    @functools.cache
    def best(causes: frozenset[str]) -> int:
        return min([suspicion.length(causes), *(best(causes - {cause}) for cause in causes)])

    return lambda causes: best(frozenset(causes))


def comes_first(cause: str) -> bool:
    """Whether its fix does away with work that other fixes would only make faster."""
    return cause == needless_copies.CAUSE.id


def _divided(suspicion: Suspicion) -> dict[str, float]:
    """What comes first gets all that its fix gains alone, and the others share the rest by their Shapley values."""
    best, first = _at_best(suspicion), [cause for cause in suspicion.fixes if comes_first(cause)]
    others = [cause for cause in suspicion.fixes if cause not in first]
    return shapley(first, best) | shapley(others, lambda causes: best([*first, *causes]))


def _stands_in(suspicion: Suspicion, cause: str, other: str) -> bool:
    """Whether another fix is as good alone and leaves this one nothing to gain. That several fixes together would hide
    a cause does not make it go: how fully they do depends on the number of steps that were recorded."""
    least = CAUSES[cause].least_share * suspicion.length(())
    is_as_good = suspicion.first_gain(cause) <= suspicion.first_gain(other) + least
    gain_after_it = suspicion.length([other]) - suspicion.length([other, cause])
    return bool(is_as_good and gain_after_it < least)


def _dispensable(suspicion: Suspicion) -> str | None:
    """A cause whose fix harms the rest, gains nothing, or only stands in for a fix that is at least as good alone."""
    base = suspicion.length(())
    last = {cause: suspicion.last_gain(cause) for cause in suspicion.fixes}
    if last and min(last.values()) < -NOISE * base:
        return min(last, key=lambda cause: last[cause])
    # Of two that stand in for each other, the one that assumes more of the data goes, or else the later.
    for cause in sorted(last, key=lambda cause: CAUSES[cause].assumes_most)[::-1]:
        least = CAUSES[cause].least_share * base
        if last[cause] < least and not comes_first(cause):
            others = (other for other in last if other != cause)
            if suspicion.first_gain(cause) < least or any(_stands_in(suspicion, cause, other) for other in others):
                return cause
    if len(last) > _MOST_CAUSES:
        return min(last, key=lambda cause: max(last[cause], suspicion.first_gain(cause)))
    return None


def _prune(suspicion: Suspicion) -> Suspicion:
    while cause := _dispensable(suspicion):
        suspicion = suspicion.without(cause)
    return suspicion


def _first_choices(suspicion: Suspicion) -> Suspicion:
    """Without a last resort that would only stand in for other fixes. Fewer chunks are a fix of their own."""
    costly = [cause for cause, fix in suspicion.fixes.items() if CAUSES[cause].last_resort and fix.name != "chunk"]
    return suspicion.without(*costly)


def _shares(suspicion: Suspicion) -> tuple[Suspicion, dict[str, float]]:
    suspicion = _prune(suspicion)
    while True:
        shares = _divided(suspicion)
        base = suspicion.length(())
        slight = [cause for cause, share in shares.items() if share < CAUSES[cause].least_share * base]
        if not slight:
            return suspicion, shares
        suspicion = _prune(suspicion.without(min(slight, key=lambda cause: shares[cause])))


def _with_last_resort(
    suspicion: Suspicion, shares: dict[str, float], cause: str, fix: Fix
) -> tuple[Suspicion, dict[str, float]]:
    """A fix that gains alone may do harm beside the last resort, and then goes."""
    more = Suspicion({**suspicion.fixes, cause: fix}, suspicion.lengths)
    harmful = min(suspicion.fixes, key=more.last_gain, default=None)
    if harmful and more.last_gain(harmful) < -NOISE * more.length(()):
        return _with_last_resort(*_shares(suspicion.without(harmful)), cause, fix)
    return more, shares | {cause: more.last_gain(cause)}


def find_causes(lengths: Weighted) -> tuple[Suspicion, dict[str, float]]:
    """The causes that cost time, and their Shapley values. A last resort gets what the others leave."""
    proposed = _propose(lengths)
    first = _first_choices(proposed)
    suspicion, shares = _shares(first)
    for cause in proposed.fixes.keys() - first.fixes.keys():
        more = Suspicion({**suspicion.fixes, cause: proposed.fixes[cause]}, lengths)
        if more.last_gain(cause) >= CAUSES[cause].least_share * lengths.length():
            suspicion, shares = _with_last_resort(suspicion, shares, cause, proposed.fixes[cause])
    return suspicion, shares


def shares_in(suspicion: Suspicion, stretch: Replayer) -> dict[str, float]:
    """What each cause loses in one stretch of the run."""
    alone = Suspicion(suspicion.fixes, Weighted(((stretch, 1.0),)))
    first = _first_choices(alone)
    last_resorts = {cause: max(alone.last_gain(cause), 0) for cause in alone.fixes if cause not in first.fixes}
    return _divided(first) | last_resorts


def apportion(shares: Mapping[_Key, float], total: int) -> dict[_Key, int]:
    """Whole nanoseconds in the same proportions that add up to exactly `total`."""
    whole = sum(shares.values())
    reached = [round(part / whole * total) for part in itertools.accumulate(shares.values())]
    return {cause: end - begin for cause, (begin, end) in zip(shares, itertools.pairwise([0, *reached]), strict=True)}
