"""Several replayed stretches that together stand for a run."""

from collections.abc import Iterable
from typing import NamedTuple

from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.replayer import Replayer


class Weighted(NamedTuple):
    """Each stretch counts as many times as its weight says."""

    parts: tuple[tuple[Replayer, float], ...]

    def length(self, fixes: Iterable[Fix] = ()) -> int:
        """The run's length with these fixes."""
        fixes = tuple(fixes)
        return sum(round(weight * part.length(fixes)) for part, weight in self.parts)

    def extreme(self, slow: bool) -> "Weighted":
        return Weighted(tuple((part.extreme(slow), weight) for part, weight in self.parts))
