"""The recorded and the possible run at a glance: how busy each engine is over time, on one axis."""

from typing import NamedTuple

import numpy as np

from traceoverlap.analysis.overlap import Spans, recorded_spans
from traceoverlap.schema import KERNEL_KINDS, OpKind
from traceoverlap.trace import Array, Trace

BINS = 720
_LANES = {"upload": (OpKind.UPLOAD,), "kernels": KERNEL_KINDS, "download": (OpKind.DOWNLOAD,), "peer": (OpKind.PEER,)}


class Glance(NamedTuple):
    """For the device that copies most. Each lane has the busy share of BINS equal parts of the axis."""

    device: int
    axis_ns: int
    actual: dict[str, Array]
    possible: dict[str, Array]


def take_glance(trace: Trace, possible: Spans, possible_ns: int) -> Glance:
    actual = recorded_spans(trace)
    ids = [row["id"] for row in trace.devices.to_pylist()]
    copies = ~actual.of_kinds(KERNEL_KINDS)
    device = ids[0] if len(ids) == 1 else max(ids, key=lambda one: actual.busy(copies & (actual.device == one)).length)
    axis_ns = max(trace.end_ns - trace.start_ns, possible_ns)
    edges = trace.start_ns + np.linspace(0, axis_ns, BINS + 1).astype(np.int64)

    def lanes(spans: Spans) -> dict[str, Array]:
        rows = {name: spans.of_kinds(kinds) & (spans.device == device) for name, kinds in _LANES.items()}
        busy = {name: spans.busy(mine).before(edges) for name, mine in rows.items() if mine.any()}
        return {name: np.diff(before) / np.maximum(np.diff(edges), 1) for name, before in busy.items()}

    return Glance(device, axis_ns, lanes(actual), lanes(possible))
