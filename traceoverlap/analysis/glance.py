"""The recorded and the possible run at a glance: how busy each engine is over time, on one axis."""

from typing import NamedTuple

import numpy as np

from traceoverlap.analysis.overlap import Activity
from traceoverlap.trace import Array

BINS = 720


class Glance(NamedTuple):
    """For the device that copies most. Each lane has the busy share of BINS equal parts of the axis."""

    device: int
    axis_ns: int
    actual: dict[str, Array]
    possible: dict[str, Array]


def binned(busy: Activity, start_ns: int, axis_ns: int) -> dict[str, Array]:
    edges = start_ns + np.linspace(0, axis_ns, BINS + 1).astype(np.int64)
    lanes = {"upload": busy.directions["upload"], "kernels": busy.kernels} | busy.directions
    return {name: lane.shares(edges) for name, lane in lanes.items() if lane.length}
