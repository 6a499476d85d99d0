"""Each GPU's recorded figures. They are measured on every operation, however long the run is."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS, Memory, OpKind
from traceoverlap.core.trace import Mask, Times
from traceoverlap.measure.overlap import Activity, Spans, Summary, activity
from traceoverlap.readers.narrowing import overlaps
from traceoverlap.replay import hardware
from traceoverlap.result.types import Bandwidth, Constant, Device, Direction


class Busy(NamedTuple):
    """When one GPU was busy, in the whole window."""

    activity: Activity
    without_kernels: Intervals  # something runs, but no kernel
    communication: Intervals  # NCCL's kernels
    compute: Intervals  # the other kernels

    @property
    def exposed_communication(self) -> Intervals:
        return self.communication.without(self.compute)


_measured: WeakKeyDictionary[Outline, dict[int, Busy]] = WeakKeyDictionary()


def _busy(spans: Spans, device: int, talks: Mask) -> Busy:
    here, active = spans.device == device, activity(spans, device)
    compute = spans.busy(here & spans.of_kinds(KERNEL_KINDS) & ~talks) if talks.any() else active.kernels
    others = spans.busy(here & ~spans.of_kinds(KERNEL_KINDS))
    return Busy(active, others.without(others.intersect(active.kernels)), spans.busy(here & talks), compute)


def busy_times(outline: Outline) -> dict[int, Busy]:
    """By device id."""
    if outline not in _measured:
        spans = Spans(outline.start, outline.end, outline.kind, outline.device)
        talks = outline.nccl_names[outline.name] & spans.of_kinds(KERNEL_KINDS)
        _measured[outline] = {one: _busy(spans, one, talks) for one in sorted(outline.gpu_names)}
    return _measured[outline]


def _within(busy: Intervals, spans: Intervals) -> int:
    return int(busy.within(*spans).sum())


def _touches(start: Times, end: Times, spans: Intervals) -> Mask:
    """Which operations share time with some spans or, having no length, lie in them."""
    touching = np.zeros(len(start), np.bool_)
    for first_ns, last_ns in spans.pairs():
        touching |= overlaps(start, end, first_ns, last_ns)
    return touching


def _bandwidth(outline: Outline, here: Mask, spans: Intervals) -> tuple[Bandwidth, ...]:
    found = []
    for direction in LINK_KINDS:
        rows = np.flatnonzero(here & (outline.kind == direction))
        start, end = outline.start[rows], outline.end[rows]
        rows = rows[spans.within(start, end) == end - start]
        for memory in np.flatnonzero(np.bincount(outline.memory[rows])):
            mine = rows[outline.memory[rows] == memory]
            moved, busy_ns = int(outline.bytes[mine].sum()), union(outline.start[mine], outline.end[mine]).length
            name = "device" if direction == OpKind.PEER else Memory(int(memory)).name.lower()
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
    outline: Outline, device: int, spans: Intervals, possible: Summary | None, fitted: hardware.Device | None
) -> Device | None:
    """A GPU's figures over some spans, or None if it has no operation in them. One that has none in the stretches that
    were replayed has no `possible` figures and no `fitted` model, and stays as it was."""
    here = (outline.device == device) & _touches(outline.start, outline.end, spans)
    if not here.any():
        return None
    busy, without_kernels, communication, _ = busy_times(outline)[device]
    actual = Summary(*(_within(one, spans) for one in (busy.kernels, busy.copies, busy.overlap)))
    possible = possible or actual
    return Device(
        id=device,
        name=outline.gpu_names[device],
        kernel_count=int(np.count_nonzero(here & (outline.kind <= OpKind.GRAPH))),
        kernel_busy_ns=actual.kernel_ns,
        copy_busy_ns=actual.copy_ns,
        overlap_ns=actual.overlap_ns,
        overlap_share=actual.overlap_share,
        communication_ns=_within(communication, spans),
        possible_kernel_busy_ns=possible.kernel_ns,
        possible_copy_busy_ns=possible.copy_ns,
        possible_overlap_ns=possible.overlap_ns,
        possible_overlap_share=possible.overlap_share,
        directions=tuple(
            Direction(name, _within(lane, spans), _within(lane.intersect(busy.overlap), spans))
            for name, lane in busy.directions.items()
        ),
        bandwidth=_bandwidth(outline, here, spans),
        constants=_constants(fitted) if fitted else (),
        idle_ns=spans.length - actual.kernel_ns - _within(without_kernels, spans),
    )
