"""The recorded and the possible run at a glance: how busy each engine is over time, on one axis."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.measure.overlap import Activity

BINS = 720


class Run(NamedTuple):
    """Each lane has the busy share of BINS equal parts of the axis."""

    title: str
    lanes: dict[str, Array]
    length_ns: int


class Glance(NamedTuple):
    """For the GPU that copies most."""

    device: int | None  # its id, if there are several
    axis_ns: int
    runs: tuple[Run, ...]


def binned(busy: Activity, start_ns: int, axis_ns: int) -> dict[str, Array]:
    edges = start_ns + np.linspace(0, axis_ns, BINS + 1).astype(np.int64)
    lanes = {"upload": busy.directions["upload"], "kernels": busy.kernels} | busy.directions
    return {name: lane.shares(edges) for name, lane in lanes.items() if lane.length}
