"""Busy time and overlap, for a recorded or a replayed timeline alike."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS, OpKind
from traceoverlap.core.trace import Array, Trace, column


class Spans(NamedTuple):
    """Operations, clipped to their window."""

    start: Array
    end: Array
    kind: Array
    device: Array

    def busy(self, rows: Array) -> Intervals:
        return union(self.start[rows], self.end[rows])

    def of_kinds(self, kinds: tuple[OpKind, ...]) -> Array:
        mask: Array = np.logical_or.reduce([self.kind == int(kind) for kind in kinds])
        return mask


def recorded_spans(trace: Trace) -> Spans:
    start, end = column(trace.ops, "start_ns"), column(trace.ops, "end_ns")
    if start.min() < trace.start_ns or end.max() > trace.end_ns:
        start, end = (np.clip(times, trace.start_ns, trace.end_ns) for times in (start, end))
    return Spans(start, end, column(trace.ops, "kind"), column(trace.ops, "device"))


class Activity(NamedTuple):
    """When one device was busy with what."""

    kernels: Intervals
    copies: Intervals
    overlap: Intervals
    directions: dict[str, Intervals]

    @property
    def overlap_share(self) -> float:
        return self.overlap.length / max(min(self.kernels.length, self.copies.length), 1)


def activity(spans: Spans, device: int) -> Activity:
    here = spans.device == device
    kernels, copies = (spans.busy(here & spans.of_kinds(kinds)) for kinds in (KERNEL_KINDS, LINK_KINDS))
    directions = {kind.name.lower(): spans.busy(here & (spans.kind == kind)) for kind in LINK_KINDS}
    return Activity(kernels, copies, kernels.intersect(copies), directions)


class Summary(NamedTuple):
    """The three busy times of a GPU."""

    kernel_ns: int
    copy_ns: int
    overlap_ns: int

    @property
    def overlap_share(self) -> float:
        return self.overlap_ns / max(min(self.kernel_ns, self.copy_ns), 1)
