"""Cutting the sequence into steps, and the one score by which such readings compete."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, light_loop
from traceoverlap.core.outline import Marks
from traceoverlap.core.trace import Array, Mask, Rows, Times
from traceoverlap.structure.landmarks import FEWEST_STEPS
from traceoverlap.structure.sequence import Sequence

ALIKE = 0.75  # the share in which steps agree. A symbol is usual if most steps have it.
_ENDING = 3  # operations by which the ends of two rounds are compared
_COMPARED = 16  # pairs of neighbouring steps, spread over the loop


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of one loop, in the order of time, as places in the sequence."""

    sequence: Sequence
    first: Rows  # per step, its first operation
    stop: Rows  # and the one after its last
    marks: Marks | None = None  # if the steps are the user's ranges

    @property
    def count(self) -> int:
        return len(self.first)

    @cached_property
    def wall(self) -> Times:
        """A step lasts from the end of the GPU work before it to the end of its own."""
        return self.sequence.done[self.stop] - self.sequence.done[self.first]

    @cached_property
    def begin(self) -> Times:
        """A step begins when the GPU work before it has ended. After other work, the pause before it is not all its
        own: it then begins with its range, or as long before its first call as the other steps do."""
        sequence = self.sequence
        begin, issued = sequence.done[self.first], sequence.issued[self.first]
        follows_a_step = np.append(False, self.first[1:] == self.stop[:-1])
        if self.marks:
            own_begin = self.marks.start
        else:
            pauses = np.maximum(issued - begin, 0)[follows_a_step]
            own_begin = issued - (int(np.median(pauses)) if len(pauses) else 0)
        return np.where(follows_a_step, begin, np.clip(own_begin, begin, sequence.done[self.stop]))

    @cached_property
    def kernel_ns(self) -> Times:
        return self.sequence.kernel_ns_before[self.stop] - self.sequence.kernel_ns_before[self.first]

    @cached_property
    def op_count(self) -> int:
        return int(self.stop.sum() - self.first.sum())

    @cached_property
    def _repeats(self) -> Mask:
        """The steps that run no kernel for the first time, as a library's tuning and a model's first pass do."""
        return np.asarray(self.how_many(self.sequence.first_runs) == 0)

    @cached_property
    def recurring_ns(self) -> int:
        """The time of the steps that repeat earlier ones, without pauses that come only once or twice."""
        third_longest = np.sort(self.wall)[-FEWEST_STEPS:][0]
        return int(np.minimum(self.wall, third_longest)[self._repeats].sum())

    @cached_property
    def score(self) -> float:
        """How much of the run the steps explain: a mean of their time and their kernel time. Time alone would favour
        a slow loop that sets up weights, and kernel time alone would overlook a loop that starves."""
        return float(np.cbrt(self.recurring_ns * float(self.kernel_ns[self._repeats].sum()) ** 2))

    @cached_property
    def neighbours(self) -> list[tuple[Rows, Rows]]:
        """The places of a few steps, each with those of the next step."""
        golden_ratio = (5**0.5 - 1) / 2  # its multiples keep step with no rhythm that the loop may have
        chosen = np.unique((np.arange(1, _COMPARED + 1) * golden_ratio % 1 * (self.count - 1)).astype(np.int64))
        return [(self.places(one), self.places(min(one + 1, self.count - 1))) for one in chosen]

    @cached_property
    def likeness(self) -> float:
        """The share of a step's operations that stand in the same place in the next step."""
        same = compared = 0
        for one, other in self.neighbours:
            shared = min(len(one), len(other))
            same += int((self.sequence.symbol[one[:shared]] == self.sequence.symbol[other[:shared]]).sum())
            compared += max(len(one), len(other))
        return same / compared

    def places(self, step: int) -> Rows:
        return np.arange(self.first[step], self.stop[step])

    def how_many(self, places: Rows) -> Array:
        """Per step, how many of some sorted places it holds."""
        return np.searchsorted(places, self.stop) - np.searchsorted(places, self.first)

    def holds(self, places: Rows) -> Mask:
        """Which of some places lie in a step."""
        return np.searchsorted(self.first, places, "right") > np.searchsorted(self.stop, places, "right")

    def mostly_have(self, places: Rows) -> bool:
        return bool((self.how_many(places) > 0).mean() > 0.5)

    def only(self, kept: Mask) -> "Steps":
        return Steps(self.sequence, self.first[kept], self.stop[kept], self.marks.only(kept) if self.marks else None)


def outside(places: Rows, loops: Iterable[Steps]) -> Rows:
    """Those of some places that lie in no step of these loops."""
    for steps in loops:
        places = places[~steps.holds(places)]
    return places


class _Rounds(NamedTuple):
    """A round reaches from one start to the next: a step, and whatever follows it. The arrays are per round."""

    edges: Rows  # with one more entry
    usual_symbols: Array  # how many of them it has
    complete: Rows  # the place after the operation with which it has all of those
    last_unusual: Rows  # the place of its last operation that has no usual symbol, or -1
    unusual_ops: Array  # how many of those it has before it is complete


@light_loop
def _count_rounds(count: int, edges: Array, symbol: Array, latest: Array, rounds_with: Array) -> None:
    for number in range(len(edges) - 1):
        for place in range(edges[number], edges[number + 1]):
            if latest[symbol[place]] != number:
                latest[symbol[place]] = number
                rounds_with[symbol[place]] += 1


@light_loop
def _read_rounds(count: int, symbol: Array, usual: Mask, latest: Array, rounds: _Rounds) -> None:
    for number in range(len(rounds.edges) - 1):
        unusual = 0
        for place in range(rounds.edges[number], rounds.edges[number + 1]):
            if not usual[symbol[place]]:
                unusual += 1
                rounds.last_unusual[number] = place
            elif latest[symbol[place]] != number:
                latest[symbol[place]] = number
                rounds.usual_symbols[number] += 1
                rounds.complete[number] = place + 1
                rounds.unusual_ops[number] = unusual


def _rounds(sequence: Sequence, starts: Rows) -> tuple[_Rounds, Mask]:
    """The rounds, and for each symbol whether it is usual."""
    edges, count, symbols = frozen(np.append(starts, sequence.size), np.int64), len(starts), sequence.symbol_count
    rounds_with = np.zeros(symbols, np.int64)
    _count_rounds(sequence.size, edges, sequence.symbol, np.full(symbols, -1, np.int64), rounds_with)
    usual = frozen(rounds_with > count / 2)
    rounds = _Rounds(
        edges, np.zeros(count, np.int64), edges[:-1] + 1, np.full(count, -1, np.int64), np.zeros(count, np.int64)
    )
    _read_rounds(sequence.size, sequence.symbol, usual, np.full(symbols, -1, np.int64), rounds)
    return rounds, usual


def _ends_of_steps(sequence: Sequence, rounds: _Rounds) -> Rows:
    """A step takes its whole round, unless other work follows it there. It then ends as long after it is complete as
    steps usually do. A long round that ends like the others is one step, with more turns of an inner loop."""
    following = rounds.edges[1:]
    rest = following - rounds.complete
    example = np.argsort(rest[:-1])[(len(rest) - 2) // 2]
    usual_end = np.minimum(rounds.complete + rest[example], following)
    endings = sequence.symbol[np.maximum(following[:, None] - np.arange(1, _ENDING + 1), 0)]
    ends_as_usual = (endings == endings[example]).all(axis=1)
    runs_on = following - usual_end > following[example] - rounds.edges[example]
    runs_on[-1] = True
    other_work_follows = (rounds.last_unusual >= usual_end) | (runs_on & ~ends_as_usual)
    return np.where(other_work_follows, usual_end, following)


def _in_company(steps: Steps) -> Mask:
    """Which steps lie in a row of at least three, with less than a step's operations between each two."""
    size = steps.stop - steps.first
    row = np.cumsum(np.append(False, steps.first[1:] - steps.stop[:-1] >= size[1:]))
    return np.asarray(np.bincount(row)[row] >= FEWEST_STEPS)


def _ends_in_a_fragment(steps: Steps) -> bool:
    """Whether the last step is only the beginning of one. It can have all the usual symbols if an inner loop does, as
    an epoch's last batch has those of the whole epoch."""
    size = steps.stop - steps.first
    return bool(size[-1] < (1 - ALIKE) * size[:-1].min())


def steps_from(sequence: Sequence, starts: Rows) -> Steps | None:
    """The steps that begin at some operations and have the usual symbols, if there are enough of them."""
    rounds, usual = _rounds(sequence, starts)
    steps = Steps(sequence, starts, _ends_of_steps(sequence, rounds))
    alike = (rounds.usual_symbols >= ALIKE * usual.sum()) & (steps.kernel_ns > 0)
    alike &= rounds.unusual_ops <= (1 - ALIKE) * np.median(steps.stop - steps.first)
    alike[-1] &= not _ends_in_a_fragment(steps)
    if alike.sum() < FEWEST_STEPS:
        return None
    alike[alike] = _in_company(steps.only(alike))
    return steps.only(alike) if alike.any() else None


def marked_steps(sequence: Sequence, marks: Marks) -> Steps | None:
    """The ranges that issue operations, each with those that it issues."""
    first, stop = np.searchsorted(sequence.issued, marks.start), np.searchsorted(sequence.issued, marks.end)
    works = stop > first
    if not works.any():
        return None
    return Steps(sequence, first, stop, marks).only(works)
