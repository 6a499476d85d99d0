"""The constants of a replay, and what is assumed of a GPU where its trace does not show them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array
from traceoverlap.graph.program import DOWN, ENGINES, GRAPH, LANES, NO_LANE, OP, PEER, SM, UP, Program, Streams
from traceoverlap.replay.state import FULL

SATURATING_FILL = 0.25  # a kernel with this share of the resident blocks already keeps the SMs busy
_DRAIN_WAVES = 0.24  # another stream's kernel starts this much of a wave before a kernel of many waves ends
_HEAVY_BYTES = 1 << 20  # a memset or same-device copy of this size occupies the SMs
COPY_OVERHEAD_NS = 2_000
SIGNALLED = 1  # the half of Hardware.handover for operations that an event or a barrier lies between

# A pattern for the GPU's name; pinned GB/s over its usual link; the slowdown of uploads and downloads in duplex.
_LINKS = (
    (r"GH200|GB[23]00", 330.0, (1.15, 1.15)),
    (r"Laptop", 12.0, (1.2, 1.2)),
    (r"RTX 50[56]0|RTX PRO (2000|4000.* SFF)", 27.0, (1.2, 1.2)),  # PCIe 5 x8
    (r"RTX 4060|RTX 3050|RTX 2000E? Ada|RTX A(400|1000)\b|A2\b", 12.5, (1.2, 1.2)),  # PCIe 4 x8
    (r"Ada", 24.5, (1.4, 1.3)),
    (r"H[128]00|H20|B[123]00|RTX 5\d[5-9]0|RTX PRO", 54.5, (1.23, 1.1)),
    (r"A[18]00|A[134]0|A16|L4|L20|RTX [34]0[5-9]0|RTX A\d", 24.5, (1.4, 1.3)),
    (r"[PV]100|\bT4|Tesla|Quadro|GTX|TITAN|RTX 20[678]0", 12.2, (1.15, 1.15)),
)
# For a name that is not listed: from each compute capability on, the likely link, and the fastest of that generation.
_GENERATIONS = (
    (90, 54.5, (1.23, 1.1), 330.0),
    (80, 24.5, (1.4, 1.3), 24.5),
    (1, 12.2, (1.15, 1.15), 12.2),
    (0, 12.2, (1.15, 1.15), 330.0),  # the trace does not say, so the range spans all links
)
_LEEWAY = 1.07  # a link can be this much faster than its kind usually is
_ON_ITS_OWN_BOARD = r"SXM|HBM3|[HB][123]00$"  # these always have their full link, less what a busy host takes
# An integrated GPU has no link: a copy goes from memory to the same memory, at a rate that its name does not give.
_INTEGRATED = r"Orin|Xavier|Tegra|Thor|GB10\b"
_MEMORY_RATE = (20.0, 5.0, 120.0)  # GB/s: likely, least and most


@dataclass(frozen=True)
class Constant:
    """A number, and how far off it may be if it was assumed."""

    value: float
    source: str  # "measured", "assumed" or "given"
    low: float = 0.0
    high: float = 0.0

    def extreme(self, upwards: bool) -> Constant:
        return replace(self, value=self.high if upwards else self.low) if self.source == "assumed" else self


_CROWDING = Constant(1.05, "assumed", 1.0, 1.12)


@dataclass(frozen=True)
class Device:
    rate: tuple[Constant, Constant]  # pinned bytes per ns, which is GB/s; up and down
    duplex: tuple[Constant, Constant]
    crowding: Constant = _CROWDING  # a pinned copy's slowdown while another stream's copy waits for its engine
    copy_overhead_ns: int = COPY_OVERHEAD_NS
    one_engine: bool = False  # uploads and downloads share it
    serial: bool = False  # copies and kernels take turns, as under WDDM
    awake_ns: int = 0
    switch_ns: int = -1  # see state.Machine


def _assumed_link(name: str, compute_capability: int) -> tuple[Constant, tuple[float, float]]:
    """A card's name does not give the generation or width of its slot, so the rate may be as low as half. An unknown
    card may also have only eight lanes itself."""
    for pattern, rate, duplex in _LINKS:
        if re.search(pattern, name):
            least = 0.8 if re.search(_ON_ITS_OWN_BOARD, name) else 0.5
            return Constant(rate, "assumed", rate * least, rate * _LEEWAY), duplex
    _, rate, duplex, fastest = next(row for row in _GENERATIONS if compute_capability >= row[0])
    return Constant(rate, "assumed", rate / 4, fastest * _LEEWAY), duplex


def assumed_device(name: str, integrated: bool = False, compute_capability: int = 0) -> Device:
    """What the GPU's name suggests of its link, or else its generation."""
    if integrated or re.search(_INTEGRATED, name):
        in_memory, shared = Constant(_MEMORY_RATE[0], "assumed", *_MEMORY_RATE[1:]), Constant(1.3, "assumed", 1.0, 2.0)
        return Device((in_memory, in_memory), (shared, shared))
    pinned, duplex = _assumed_link(name, compute_capability)
    up, down = (Constant(factor, "assumed", 1.0, factor + 0.35) for factor in duplex)
    return Device((pinned, pinned), (up, down))


def default_handover() -> Array:
    latency = np.full((2, LANES, LANES), 5_000, np.int64)
    latency[:, [UP, DOWN, PEER, SM], [UP, DOWN, PEER, SM]] = 1_500, 1_500, 1_500, 1_000
    latency[SIGNALLED, [UP, DOWN, PEER], [UP, DOWN, PEER]] = 2_500
    latency[:, [SM, GRAPH], GRAPH] = 7_000
    latency[:, NO_LANE] = 0
    return latency


@dataclass(frozen=True, eq=False)
class Hardware:
    devices: tuple[Device, ...]
    launch: Array  # see state.Machine
    # From the end of an operation to the start of one that waited for it: by whether an event or a barrier lies
    # between them, by the first one's lane, and by the second one's.
    handover: Array

    def with_devices(self, **changes: object) -> Hardware:
        return replace(self, devices=tuple(replace(device, **changes) for device in self.devices))  # type: ignore[arg-type]

    def extreme(self, slow: bool) -> Hardware:
        """The same, with every assumed constant at its slow or its fast end."""
        devices = tuple(
            replace(
                device,
                rate=(device.rate[0].extreme(not slow), device.rate[1].extreme(not slow)),
                duplex=(device.duplex[0].extreme(slow), device.duplex[1].extreme(slow)),
                crowding=device.crowding.extreme(slow),
            )
            for device in self.devices
        )
        return replace(self, devices=devices)

    def engines(self, program: Program, streams: Streams) -> Array:
        """Per action, the engine that serves its operation: ``device * ENGINES`` plus its number."""
        table = np.tile(np.array([UP, DOWN, PEER, SM, SM, SM], np.int16), (len(self.devices), 1))
        for row, device in zip(table, self.devices, strict=True):
            row[DOWN] = UP if device.one_engine else DOWN
            row[:] = SM if device.serial else row
        table += np.arange(len(self.devices), dtype=np.int16)[:, None] * ENGINES
        engines: Array = table[pick(streams.device, program.stream, 0) if len(table) > 1 else 0, program.lane]
        return engines

    def loads(self, program: Program, streams: Streams) -> Array:
        """Per action, how much of its engine its operation takes, out of FULL."""
        load = np.ceil(np.minimum(program.fill * np.float32(FULL / SATURATING_FILL), FULL)).astype(np.int16)
        on_sm = (program.kind == OpKind.MEMSET) | (program.kind == OpKind.DEVICE_COPY)
        load[(program.lane < SM) | (on_sm & (program.bytes >= _HEAVY_BYTES))] = FULL
        if (streams.priority < 0).any():  # a small kernel of high priority slips in between another's blocks
            load[(pick(streams.priority, program.stream, 0) < 0) & (load < FULL)] = 0
        return load

    def duplex_factors(self, program: Program, streams: Streams) -> Array:
        """Per stream and direction. A stream that only uploads was seen to suffer no more than downloads do, so that
        is assumed where the trace does not tell."""
        factors = np.array([[factor.value for factor in device.duplex] for device in self.devices])[streams.device]
        assumed = np.array([device.duplex[UP].source == "assumed" for device in self.devices])[streams.device]
        if assumed.any():
            assumed[program.stream[(program.enqueues == OP) & (program.lane != UP)]] = False
        factors[assumed, UP] = factors[assumed].min(axis=1)
        return factors

    def pinned_ns(self, device: Array, lane: Array, size: Array) -> Array:
        """How long pinned copies take with the link to themselves."""
        rate = np.array([[constant.value for constant in one.rate] for one in self.devices])
        overhead = np.array([one.copy_overhead_ns for one in self.devices])
        times: Array = overhead[device] + np.rint(size / rate[device, np.minimum(lane, DOWN)]).astype(np.int64)
        return times


def drain_share(fill: Array) -> Array:
    """The share of a kernel's work during which its last blocks leave room for another stream's kernel."""
    return np.where(fill > 1, np.float32(_DRAIN_WAVES) / np.maximum(fill, 3), np.float32(0))
