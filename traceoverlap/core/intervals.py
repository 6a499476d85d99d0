"""Sets of half-open intervals of integer nanoseconds: the one definition of busy time and overlap."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Intervals(NamedTuple):
    """Sorted, non-empty intervals that neither overlap nor touch. Build them with `union`."""

    start: NDArray[np.int64]
    end: NDArray[np.int64]

    @property
    def length(self) -> int:
        return int(self.end.sum() - self.start.sum())

    def before(self, instants: NDArray[Any]) -> NDArray[np.int64]:
        """How much of the set lies before each instant."""
        if not len(self.start):
            return np.zeros(len(instants), np.int64)
        last = np.maximum(np.searchsorted(self.start, instants, "right") - 1, 0)
        unreached = np.clip(self.end[last] - instants, 0, self.end[last] - self.start[last])
        covered: NDArray[np.int64] = np.cumsum(self.end - self.start)[last] - unreached
        return covered

    def within(self, start: NDArray[Any], end: NDArray[Any]) -> NDArray[np.int64]:
        """How much of the set lies in each of the given intervals."""
        return self.before(end) - self.before(start)

    def shares(self, edges: NDArray[Any]) -> NDArray[np.float64]:
        """The share of each bin, between two neighbouring edges, that the set covers."""
        share: NDArray[np.float64] = np.diff(self.before(edges)) / np.maximum(np.diff(edges), 1)
        return share

    def intersect(self, other: Intervals) -> Intervals:
        if len(self.start) > len(other.start):
            return other.intersect(self)
        first = np.searchsorted(other.end, self.start, "right")
        counts = np.searchsorted(other.start, self.end, "left") - first
        mine = np.repeat(np.arange(len(counts)), counts)
        theirs = np.arange(len(mine)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return Intervals(
            np.maximum(self.start[mine], other.start[theirs]), np.minimum(self.end[mine], other.end[theirs])
        )


def union(start: NDArray[Any], end: NDArray[Any], bridge_ns: int = 0) -> Intervals:
    """Merge any intervals into a set. Gaps of up to `bridge_ns` are filled."""
    if not (real := end > start).all():
        start, end = start[real], end[real]
    if not len(start):
        return Intervals(np.empty(0, np.int64), np.empty(0, np.int64))
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable")
        start, end = start[order], end[order]
    if (start[1:] > (end[:-1] + bridge_ns if bridge_ns else end[:-1])).all():
        return Intervals(start, end)
    reach = np.maximum.accumulate(end)
    breaks = start[1:] > reach[:-1] + bridge_ns
    return Intervals(start[np.append(True, breaks)], reach[np.append(breaks, True)])


def fair_shares(start: NDArray[Any], end: NDArray[Any], demand: NDArray[Any]) -> NDArray[np.int64]:
    """Each interval's length, less the time lost where the demands of simultaneous intervals add up to more than 1."""
    lengths: NDArray[np.int64] = end - start
    if (start[1:] >= end[:-1]).all():
        return lengths
    instants = np.concatenate([start, end])
    order = np.argsort(instants, kind="stable")
    load = np.cumsum(np.concatenate([demand, -demand])[order], dtype=np.float64)[:-1]
    lost = np.zeros(len(order))
    lost[order[1:]] = np.cumsum(np.diff(instants[order]) * (1 - 1 / np.maximum(load, 1)))
    return lengths - np.rint(lost[len(start) :] - lost[: len(start)]).astype(np.int64)
