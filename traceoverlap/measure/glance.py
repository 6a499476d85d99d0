"""The recorded and the possible run at a glance: how busy each engine is over time, on one axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals
from traceoverlap.core.trace import Array
from traceoverlap.measure.overlap import Activity

BINS = 720


class Strip(NamedTuple):
    """Each lane has the busy share of BINS equal parts of the axis."""

    title: str
    lanes: dict[str, Array]
    length_ns: int


class Glance(NamedTuple):
    """For the GPU that copies most."""

    device: int | None  # its id, if there are several
    axis_ns: int
    runs: tuple[Strip, ...]


class Placing(NamedTuple):
    """Some time of a GPU's activity, and how many times as long it is on the strip."""

    busy: Activity | None
    start_ns: int
    end_ns: int
    scale: float = 1.0


def _lanes(busy: Activity | None) -> dict[str, Intervals]:
    return {"upload": busy.directions["upload"], "kernels": busy.kernels} | busy.directions if busy else {}


def strip(title: str, placings: Sequence[Placing], axis_ns: int) -> Strip:
    """The placings follow each other."""
    edges, reached = np.linspace(0, axis_ns, BINS + 1), 0.0
    lanes = {name: np.zeros(BINS) for one in placings for name in _lanes(one.busy)}
    for busy, start_ns, end_ns, scale in placings:
        instants = start_ns + np.clip((edges - reached) / scale, 0, end_ns - start_ns).astype(np.int64)
        for name, lane in _lanes(busy).items():
            lanes[name] += np.diff(lane.before(instants)) * (scale * BINS / axis_ns)
        reached += (end_ns - start_ns) * scale
    return Strip(title, {name: np.minimum(lane, 1) for name, lane in lanes.items() if lane.any()}, round(reached))
