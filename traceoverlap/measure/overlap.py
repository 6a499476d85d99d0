"""Busy time, overlap and achieved bandwidth, for a recorded or a replayed timeline alike."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import communicating
from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS, Memory, OpKind
from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.replay import hardware
from traceoverlap.result.types import Bandwidth, Constant, Device, Direction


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
    """What is kept of a replay's activity."""

    kernel_ns: int
    copy_ns: int
    overlap_ns: int
    overlap_share: float


def summarise(busy: Activity) -> Summary:
    return Summary(busy.kernels.length, busy.copies.length, busy.overlap.length, busy.overlap_share)


def _bandwidth(trace: Trace, here: Array) -> tuple[Bandwidth, ...]:
    start, end, kind, memory, size = (
        column(trace.ops, name) for name in ("start_ns", "end_ns", "kind", "memory", "bytes")
    )
    found = []
    for direction in LINK_KINDS:
        rows = np.flatnonzero(here & (kind == direction))
        rows = rows[(start[rows] >= trace.start_ns) & (end[rows] <= trace.end_ns)]
        for one in np.flatnonzero(np.bincount(memory[rows])):
            mine = rows[memory[rows] == one]
            moved, busy_ns = int(size[mine].sum()), union(start[mine], end[mine]).length
            name = "device" if direction == OpKind.PEER else Memory(int(one)).name.lower()
            found.append(Bandwidth(direction.name.lower(), name, len(mine), moved, busy_ns, moved / max(busy_ns, 1)))
    return tuple(found)


def _constants(device: hardware.Device) -> tuple[Constant, ...]:
    found = []
    for direction, rate, duplex in zip(("upload", "download"), device.rate, device.duplex, strict=True):
        found.append(Constant(f"pinned-{direction}", round(rate.value, 2), "GB/s", rate.source))
        found.append(Constant(f"duplex-{direction}", round(duplex.value, 3), "x", duplex.source))
    if device.awake_ns:
        found.append(Constant("first-submission", device.awake_ns, "ns", "measured"))
    if device.switch_ns >= 0:
        found.append(Constant("process-switch", device.switch_ns, "ns", "measured"))
    return tuple(found)


def describe_device(
    trace: Trace, spans: Spans, row: int, actual: Activity, possible: Summary, fitted: hardware.Device
) -> Device:
    """`spans` are the recorded ones, and `row` is the device's in the trace's table."""
    device, name = (trace.devices.column(name)[row].as_py() for name in ("id", "name"))
    here = spans.device == device
    kernels = here & spans.of_kinds(KERNEL_KINDS)
    return Device(
        id=device,
        name=name,
        kernel_count=int(kernels.sum()),
        kernel_busy_ns=actual.kernels.length,
        copy_busy_ns=actual.copies.length,
        overlap_ns=actual.overlap.length,
        overlap_share=actual.overlap_share,
        communication_ns=spans.busy(kernels & communicating(trace)).length,
        possible_kernel_busy_ns=possible.kernel_ns,
        possible_copy_busy_ns=possible.copy_ns,
        possible_overlap_ns=possible.overlap_ns,
        possible_overlap_share=possible.overlap_share,
        directions=tuple(
            Direction(direction, busy.length, busy.intersect(actual.overlap).length)
            for direction, busy in actual.directions.items()
        ),
        bandwidth=_bandwidth(trace, here),
        constants=_constants(fitted),
    )
