"""The link's pinned rate and duplex slowdown, from the copies that crossed it."""

from dataclasses import replace

import numpy as np

from traceoverlap.core.intervals import fair_shares, union
from traceoverlap.core.trace import Array, Mask, Rows
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import DOWN, PAGEABLE, UP
from traceoverlap.replay.hardware import Constant, Device
from traceoverlap.replay.sharing import busy
from traceoverlap.replay.state import LINK_BYTES

_OPPOSITE = {UP: DOWN, DOWN: UP}
_TINY_BYTES = 8_192  # such a copy's time is all overhead
_TOLERANCE = 1.02  # a link can be this much faster than its kind usually is
_LARGE_BYTES = 200_000  # such a copy's time is mostly the link's


def _pinned(seen: Observed, rows: Rows, lane: int) -> Rows:
    program = seen.program
    pinned: Rows = rows[((program.lane == lane) & (program.bytes >= LINK_BYTES) & ~program.has(PAGEABLE))[rows]]
    return pinned


def _crowded_share(seen: Observed, copies: Rows) -> Array:
    """For each copy of one direction, the share of its time in which another waited for the engine."""
    start, end, ready = seen.timing.start[copies], seen.timing.end[copies], seen.ready(copies)
    queued = seen.end_of(seen.blockers.engine[copies]) > ready
    share: Array = union(ready[queued], start[queued]).within(start, end) / np.maximum(end - start, 1)
    return share


def _limit_crowding(seen: Observed, device: Device, rows: Rows) -> Device:
    """Crowded copies that ran at the link's full rate were not slowed, whatever is usual."""
    for lane in (UP, DOWN):
        mine = _pinned(seen, rows, lane)
        size, took = seen.program.bytes[mine], seen.timing.end[mine] - seen.timing.start[mine] + 1
        crowded, large = _crowded_share(seen, mine) > 0.9, size >= _LARGE_BYTES
        if (crowded & large).any():
            full = max(_TOLERANCE * device.rate[lane].value, (size / took)[~crowded & large].max(initial=0))
            most = max(full * took[crowded & large].sum() / size[crowded & large].sum(), 1.0)
            if most < device.crowding.value:
                device = replace(device, crowding=Constant(float(most), "measured"))
    return device


def _times(seen: Observed, device: Device, rows: Rows, lane: int) -> tuple[Rows, Array, Array]:
    """A direction's pinned copies, their time on an uncrowded engine, and the part of it spent in duplex."""
    mine = _pinned(seen, rows, lane)
    start, end = seen.timing.start[mine], seen.timing.end[mine]
    if not len(mine):
        return mine, start, start
    alone = fair_shares(start, end, np.ones(len(mine), np.float32))
    took = alone * (1 - _crowded_share(seen, mine) * (1 - 1 / device.crowding.value))
    both = busy(seen, _pinned(seen, rows, _OPPOSITE[lane])).within(start, end)
    return mine, took, both * (took / np.maximum(end - start, 1))


def _fit_direction(size: Array, took: Array, both: Array) -> tuple[float | None, float | None]:
    """The rate alone and the duplex factor, each None if these copies do not show it."""
    if not len(size):
        return None, None
    alone = both <= 0.1 * took
    if alone.any():
        # The byte-weighted median: neither one disturbed copy nor many small ones set the rate.
        order = np.argsort((size / took)[alone])
        weights = np.cumsum(size[alone][order])
        rate = float((size / took)[alone][order][np.searchsorted(weights, weights[-1] / 2)])
    else:
        rate = float((size / took).max())
    shared = ~alone
    left = (size[shared] / rate - (took - both)[shared]).sum()
    if shared.sum() < 2 or left <= 0:
        return rate, None
    return rate, float(np.clip(both[shared].sum() / left, 1.0, 2.5))


def fit_link(seen: Observed, device: Device, rows: Rows, whole: Mask) -> Device:
    """`rows` are the device's operations; `whole` marks the actions that the window's edges have not cut."""
    program, timing = seen.program, seen.timing
    copies = rows[(program.lane[rows] <= DOWN) & whole[rows]]
    lengths, sizes = timing.end[copies] - timing.start[copies], program.bytes[copies]
    if (sizes <= _TINY_BYTES).sum() >= 3:
        device = replace(device, copy_overhead_ns=int(np.median(lengths[sizes <= _TINY_BYTES])))
    device, fits = _limit_crowding(seen, device, copies), []
    for lane in (UP, DOWN):
        mine, took, both = _times(seen, device, rows, lane)
        large = (program.bytes[mine] >= _LARGE_BYTES) & (took > 1.5 * device.copy_overhead_ns) & whole[mine]
        fits.append(_fit_direction(program.bytes[mine[large]], took[large] - device.copy_overhead_ns, both[large]))
    # No pageable copy is faster than the link.
    large = sizes >= _LARGE_BYTES
    at_least = float((sizes[large] / np.maximum(lengths[large], 1)).max(initial=0))
    rates, duplex = [], []
    for lane, (rate, factor) in enumerate(fits):
        assumed, other = device.rate[lane], fits[_OPPOSITE[lane]][0]
        if other and 0.75 <= other / assumed.value <= 1.1:  # it confirms the link that the GPU's name suggests
            high = min(assumed.high, 1.15 * assumed.value)
            assumed = replace(assumed, low=min(other, 0.85 * assumed.value), high=high)
        elif other:
            assumed = Constant(other, "assumed", 0.85 * other, 1.15 * other)
        elif at_least > assumed.low:
            value = max(assumed.value, at_least)
            assumed = Constant(value, "assumed", at_least, max(assumed.high, 1.15 * at_least))
        rates.append(Constant(rate, "measured") if rate else assumed)
        duplex.append(Constant(factor, "measured") if factor else device.duplex[lane])
    return replace(device, rate=(rates[0], rates[1]), duplex=(duplex[0], duplex[1]))


def remove_duplex(seen: Observed, device: Device, rows: Rows, factors: Array, work: Array) -> None:
    """Take out of pinned copies' work the time that other copies cost them. `factors` are per stream and direction."""
    for lane in (UP, DOWN):
        mine, took, both = _times(seen, device, rows, lane)
        work[mine] = np.rint(took - both * (1 - 1 / factors[seen.program.stream[mine], lane]))
