"""Busy time, overlap and achieved bandwidth, for a recorded or a replayed timeline alike."""

from typing import NamedTuple

import numpy as np

from traceoverlap.analysis.result import Bandwidth, Constant, Device, Direction
from traceoverlap.intervals import Intervals, union
from traceoverlap.replay import hardware
from traceoverlap.schema import KERNEL_KINDS, LINK_KINDS, Memory, OpKind
from traceoverlap.trace import Array, Trace, column, labels


class Spans(NamedTuple):
    """Operations, clipped to their window."""

    start: Array
    end: Array
    kind: Array
    device: Array

    def busy(self, rows: Array) -> Intervals:
        return union(self.start[rows], self.end[rows])

    def of_kinds(self, kinds: tuple[OpKind, ...]) -> Array:
        wanted = np.zeros(len(OpKind), np.bool_)
        wanted[list(kinds)] = True
        mask: Array = wanted[self.kind]
        return mask


def recorded_spans(trace: Trace) -> Spans:
    start, end = column(trace.ops, "start_ns"), column(trace.ops, "end_ns")
    if start.min() < trace.start_ns or end.max() > trace.end_ns:
        start, end = (np.clip(times, trace.start_ns, trace.end_ns) for times in (start, end))
    return Spans(start, end, column(trace.ops, "kind"), column(trace.ops, "device"))


def _share(kernels: Intervals, copies: Intervals, overlap_ns: int) -> float:
    return overlap_ns / max(min(kernels.length, copies.length), 1)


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
            name = "device" if direction == OpKind.PEER else Memory(one).name.lower()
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


def communicating(trace: Trace) -> Array:
    """The operations that are NCCL's."""
    found: Array = np.array([name.lower().startswith("nccl") for name in labels(trace.ops)])[column(trace.ops, "name")]
    return found


def describe_devices(trace: Trace, possible: Spans, model: hardware.Hardware) -> tuple[Device, ...]:
    actual, devices = recorded_spans(trace), []
    is_kernel, is_copy, is_nccl = actual.of_kinds(KERNEL_KINDS), actual.of_kinds(LINK_KINDS), communicating(trace)
    for row, fitted in zip(sorted(trace.devices.to_pylist(), key=lambda row: row["id"]), model.devices, strict=True):
        here, there = actual.device == row["id"], possible.device == row["id"]
        kernels, copies = actual.busy(here & is_kernel), actual.busy(here & is_copy)
        new_kernels, new_copies = (possible.busy(there & possible.of_kinds(k)) for k in (KERNEL_KINDS, LINK_KINDS))
        overlap_ns, possible_ns = kernels.intersect(copies).length, new_kernels.intersect(new_copies).length
        directions = {kind.name.lower(): actual.busy(here & (actual.kind == kind)) for kind in LINK_KINDS}
        devices.append(
            Device(
                id=row["id"],
                name=row["name"],
                kernel_count=int((here & is_kernel).sum()),
                kernel_busy_ns=kernels.length,
                copy_busy_ns=copies.length,
                overlap_ns=overlap_ns,
                overlap_share=_share(kernels, copies, overlap_ns),
                communication_ns=actual.busy(here & is_kernel & is_nccl).length,
                possible_kernel_busy_ns=new_kernels.length,
                possible_copy_busy_ns=new_copies.length,
                possible_overlap_ns=possible_ns,
                possible_overlap_share=_share(new_kernels, new_copies, possible_ns),
                directions=tuple(
                    Direction(name, busy.length, busy.intersect(kernels).length) for name, busy in directions.items()
                ),
                bandwidth=_bandwidth(trace, here),
                constants=_constants(fitted),
            )
        )
    return tuple(devices)
