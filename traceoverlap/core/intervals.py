"""Sets of half-open intervals of integer nanoseconds: the one definition of busy time and overlap."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from traceoverlap.core.arrays import expand
from traceoverlap.core.trace import Array, Mask, Times


class Intervals(NamedTuple):
    """Sorted, non-empty intervals that neither overlap nor touch. Build them with `union`."""

    start: Times
    end: Times

    @property
    def length(self) -> int:
        return int(self.end.sum() - self.start.sum())

    def before(self, instants: Times) -> Times:
        """How much of the set lies before each instant."""
        if not len(self.start):
            return np.zeros(len(instants), np.int64)
        last = np.maximum(np.searchsorted(self.start, instants, "right") - 1, 0)
        unreached = np.clip(self.end[last] - instants, 0, self.end[last] - self.start[last])
        covered: Times = np.cumsum(self.end - self.start)[last] - unreached
        return covered

    def within(self, start: Times, end: Times) -> Times:
        """How much of the set lies in each of the given intervals."""
        return self.before(end) - self.before(start)

    def shares(self, edges: Times) -> NDArray[np.float64]:
        """The share of each bin, between two neighbouring edges, that the set covers."""
        share: NDArray[np.float64] = np.diff(self.before(edges)) / np.maximum(np.diff(edges), 1)
        return share

    def intersect(self, other: Intervals) -> Intervals:
        if len(self.start) > len(other.start):
            return other.intersect(self)
        # Each of my intervals meets a run of theirs. List every such pair, and cut each pair to what it shares.
        first = np.searchsorted(other.end, self.start, "right")
        counts = np.searchsorted(other.start, self.end, "left") - first
        if len(self.start) == 1:  # the same with far less memory, for a long run's operations in its window
            run = slice(first[0], first[0] + counts[0])
            return Intervals(np.maximum(other.start[run], self.start), np.minimum(other.end[run], self.end))
        mine, place_in_run = expand(counts)
        theirs = first[mine] + place_in_run
        return Intervals(
            np.maximum(self.start[mine], other.start[theirs]), np.minimum(self.end[mine], other.end[theirs])
        )

    def without(self, other: Intervals) -> Intervals:
        if not len(self.start):
            return self
        return self.intersect(union(np.append(self.start[0], other.end), np.append(other.start, self.end[-1])))

    def holds(self, instants: Times) -> Mask:
        """Which of some instants lie in the set."""
        return np.searchsorted(self.start, instants, "right") > np.searchsorted(self.end, instants, "right")

    def pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.start.tolist(), self.end.tolist(), strict=True))


def between(start_ns: int, end_ns: int) -> Intervals:
    """The set of one interval."""
    return union(np.array([start_ns], np.int64), np.array([end_ns], np.int64))


def joined(sets: Iterable[Intervals]) -> Intervals:
    """All the time that lies in any of some sets."""
    starts, ends = zip(between(0, 0), *sets, strict=True)
    return union(np.concatenate(starts), np.concatenate(ends))


def union(start: Times, end: Times, bridge_ns: int = 0) -> Intervals:
    """Merge any intervals into a set. Gaps of up to `bridge_ns` are filled."""
    if not (real := end > start).all():
        start, end = start[real], end[real]
    if not len(start):
        return Intervals(np.empty(0, np.int64), np.empty(0, np.int64))
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable")
        start, end = start[order], end[order]
    already_apart = (start[1:] - end[:-1] > bridge_ns).all()
    if already_apart:
        return Intervals(start, end)
    reach = np.maximum.accumulate(end)
    breaks = start[1:] > reach[:-1] + bridge_ns
    return Intervals(start[np.append(True, breaks)], reach[np.append(breaks, True)])


def fair_shares(start: Times, end: Times, demand: Array) -> Times:
    """Each interval's length, less the time lost where the demands of simultaneous intervals add up to more than 1."""
    lengths: Times = end - start
    one_at_a_time = (start[1:] >= end[:-1]).all()
    if one_at_a_time:
        return lengths
    instants = np.concatenate([start, end])
    order = np.argsort(instants, kind="stable")
    load = np.cumsum(np.concatenate([demand, -demand])[order], dtype=np.float64)[:-1]
    lost = np.zeros(len(order))  # by each start and each end, what an interval that ran all the time would have lost
    lost[order[1:]] = np.cumsum(np.diff(instants[order]) * (1 - 1 / np.maximum(load, 1)))
    return lengths - np.rint(lost[len(start) :] - lost[: len(start)]).astype(np.int64)
