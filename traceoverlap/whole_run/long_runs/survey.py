"""One pass over all operations of a long run: each GPU's exact figures, and what each part of the run is like."""

import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from traceoverlap.core.frameworks import is_nccl
from traceoverlap.core.intervals import Intervals
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS, Memory, OpKind
from traceoverlap.core.trace import Array, Mask, Times
from traceoverlap.measure.glance import BINS
from traceoverlap.measure.overlap import Spans, activity
from traceoverlap.readers.nsys.long_export import LongExport, Slab
from traceoverlap.readers.window import Span
from traceoverlap.result.types import Bandwidth, Device, Direction

_BUSY_BINS = 256  # besides those of equal time, so that no bin has very many operations
_KERNEL_GROUPS = 4  # by name: phases that keep the GPU equally busy still differ in their kernels


@dataclass(frozen=True, eq=False)
class Survey:
    """The window in bins. The `devices` have their measured figures only."""

    devices: tuple[Device, ...]
    edges: Times
    op_count: Array  # per bin, the operations that begin in it
    first_end: Times  # per bin, the earliest end of those
    busy: dict[str, Times]  # by the sort of work, the time that it takes in each bin, added up over the GPUs


def _figures(
    slab: Slab, spans: Spans, device: int, talks: Mask, window: Span
) -> tuple[Counter[object], dict[str, Intervals]]:
    """One GPU's share of a slab: what adds up over the slabs, and when it was busy with what."""
    ops, here, busy = slab.ops, spans.device == device, activity(spans, device)
    kernels = here & spans.of_kinds(KERNEL_KINDS)
    sums = Counter[object]()
    sums["kernels"], sums["copies"], sums["overlap"] = busy.kernels.length, busy.copies.length, busy.overlap.length
    sums["anything"], sums["communication"] = spans.busy(here).length, spans.busy(kernels & talks).length
    sums["kernel_count"] = int((kernels & slab.is_new).sum())
    uncut = (ops["start_ns"] >= window.start) & (ops["end_ns"] <= window.end)
    for kind in LINK_KINDS:
        copies, lane = here & (spans.kind == kind) & uncut, busy.directions[kind.name.lower()]
        sums[kind, "busy"], sums[kind, "overlap"] = lane.length, lane.intersect(busy.overlap).length
        for memory in np.flatnonzero(np.bincount(ops["memory"][copies])).tolist():
            mine = copies & (ops["memory"] == memory)
            sums[kind, memory, "count"] = int((mine & slab.is_new).sum())
            sums[kind, memory, "bytes"] = int(ops["bytes"][mine & slab.is_new].sum())
            sums[kind, memory, "busy"] = spans.busy(mine).length
    pageable = spans.busy(here & (ops["memory"] == Memory.PAGEABLE))
    return sums, {"kernels": busy.kernels, "overlap": busy.overlap, "pageable": pageable, **busy.directions}


def _bandwidth(sums: Counter[object]) -> tuple[Bandwidth, ...]:
    found = []
    for kind in LINK_KINDS:
        for memory in Memory:
            count, moved, busy_ns = (sums[kind, memory, what] for what in ("count", "bytes", "busy"))
            name = "device" if kind == OpKind.PEER else memory.name.lower()
            found += [Bandwidth(kind.name.lower(), name, count, moved, busy_ns, moved / max(busy_ns, 1))] * bool(count)
    return tuple(found)


def _device(device: int, name: str, sums: Counter[object], wall_ns: int) -> Device:
    return Device(
        id=device,
        name=name,
        kernel_count=sums["kernel_count"],
        kernel_busy_ns=sums["kernels"],
        copy_busy_ns=sums["copies"],
        overlap_ns=sums["overlap"],
        overlap_share=sums["overlap"] / max(min(sums["kernels"], sums["copies"]), 1),
        communication_ns=sums["communication"],
        possible_kernel_busy_ns=0,
        possible_copy_busy_ns=0,
        possible_overlap_ns=0,
        possible_overlap_share=0,
        directions=tuple(
            Direction(kind.name.lower(), sums[kind, "busy"], sums[kind, "overlap"]) for kind in LINK_KINDS
        ),
        bandwidth=_bandwidth(sums),
        constants=(),
        idle_ns=wall_ns - sums["anything"],
    )


def even_edges(start_ns: int, end_ns: int) -> Times:
    return np.array([start_ns + (end_ns - start_ns) * number // BINS for number in range(BINS + 1)], np.int64)


def survey_run(export: LongExport) -> Survey:
    window, starts = export.window, export.op_starts
    by_count = np.clip(starts[:: len(starts) // _BUSY_BINS + 1], window.start, window.end)
    edges = np.union1d(even_edges(window.start, window.end), by_count)
    op_count, first_end = np.zeros(len(edges) - 1, np.int64), np.full(len(edges) - 1, window.end)
    busy = defaultdict[str, Times](lambda: np.zeros(len(edges) - 1, np.int64))
    sums = defaultdict[int, Counter[object]](Counter)
    talks = np.array([*map(is_nccl, export.names), False])
    group = np.array([*(zlib.crc32(name.encode(errors="replace")) % _KERNEL_GROUPS for name in export.names), -1])
    for slab in export.slabs():
        ops = slab.ops
        start, end = (np.clip(ops[edge], slab.span.start, slab.span.end) for edge in ("start_ns", "end_ns"))
        spans = Spans(start, end, ops["kind"].copy(), ops["device"].copy())
        own_bin = np.searchsorted(edges[1:-1], start[slab.is_new], "right")
        op_count += np.bincount(own_bin, minlength=len(op_count))
        np.minimum.at(first_end, own_bin, ops["end_ns"][slab.is_new])
        for device in np.unique(spans.device).tolist():
            figures, lanes = _figures(slab, spans, device, talks[ops["name"]], window)
            sums[device].update(figures)
            for number in range(_KERNEL_GROUPS):
                lanes[f"group {number}"] = spans.busy((spans.device == device) & (group[ops["name"]] == number))
            for name, lane in lanes.items():
                busy[name] += np.diff(lane.before(edges))
    devices = (_device(one, export.gpu_name(one), sums[one], window.end - window.start) for one in sorted(sums))
    return Survey(tuple(devices), edges, op_count, first_end, dict(busy))
