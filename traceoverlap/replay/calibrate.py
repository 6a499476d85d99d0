"""From a recording to the scenario whose replay should reproduce it."""

from dataclasses import dataclass, replace

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.frameworks import PYTHON_FRAMEWORKS
from traceoverlap.core.intervals import fair_shares, union
from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import Memory, OpKind
from traceoverlap.core.trace import Rows, Times, column
from traceoverlap.graph.capturing import makeup_of
from traceoverlap.graph.infer.blocking_calls import module_loads
from traceoverlap.graph.observed import Observed, observe
from traceoverlap.graph.program import (
    ENGINES,
    FAULTING,
    LANES,
    MARK,
    NO_HOLD,
    NO_LANE,
    NO_WAIT,
    NOTHING,
    OP,
    RIGID,
    SM,
    Program,
)
from traceoverlap.graph.recording import Recording
from traceoverlap.replay.contention import find_contention
from traceoverlap.replay.costs import split_costs, usual
from traceoverlap.replay.hardware import (
    SIGNALLED,
    Constant,
    Device,
    Hardware,
    assumed_device,
    default_handover,
    drain_share,
)
from traceoverlap.replay.link import fit_link, remove_duplex
from traceoverlap.replay.scenario import Scenario
from traceoverlap.replay.sharing import fit_engines, fit_queues, starts_when_ready
from traceoverlap.replay.state import FULL

_LAUNCH_NS = 1_500
_CLEAR_NS = 3_000  # one thing bounds a start if everything else was over this much earlier
_FEW = 3
_PARTS = 6  # a run that loads a module in each sixth of it is compiling all the time, and not warming up
_SAMPLE = 200_000
_LATENCY_LIMIT_NS = {False: 60_000, True: 2_000_000}  # by whether the driver batches; more than that is no latency
_FAULT_BRIDGE_NS = 200_000  # the driver's work between two migrations of one burst of faults


@dataclass(frozen=True)
class Overrides:
    """What the user knows. The link's figures replace the measured or assumed ones in both directions."""

    pinned_rate: float | None = None
    duplex: float | None = None
    step_ns: int | None = None  # of a steady step without a profiler


def _override(device: Device, overrides: Overrides) -> Device:
    if overrides.pinned_rate:
        device = replace(device, rate=(Constant(overrides.pinned_rate, "given"),) * 2)
    if overrides.duplex:
        device = replace(device, duplex=(Constant(overrides.duplex, "given"),) * 2)
    return device


def _stretches(rows: Rows) -> Rows:
    """Of very many operations, a few unbroken stretches show the hardware as well as all do."""
    if len(rows) <= 2 * _SAMPLE:
        return rows
    return np.concatenate([part[: _SAMPLE // 8] for part in np.array_split(rows, 8)])


def _fit_latencies(seen: Observed, batches: bool) -> tuple[Times, Times]:
    """Each latency comes from the operations whose start that one thing alone decided."""
    program, timing, lanes = seen.program, seen.timing, seen.program.lane
    rows = np.flatnonzero((program.enqueues == OP) & (timing.start > 0) & (program.kind != OpKind.MIGRATION))
    rows = rows[:: len(rows) // _SAMPLE + 1 | 1]
    lane, start, issued = lanes[rows], timing.start[rows], seen.issued(rows)
    blocker = seen.blockers.gpu[rows]
    unblocked, engine_free = seen.end_of(blocker), seen.end_of(seen.blockers.engine[rows])
    limit_ns = _LATENCY_LIMIT_NS[batches]
    gpu_was_free = np.maximum(unblocked, engine_free) + _CLEAR_NS < issued
    plain_call = (program.hold[rows] == NO_HOLD) & ~program.has(RIGID)[rows]
    by_call = gpu_was_free & plain_call & (start - issued < limit_ns)
    was_queued = (issued + _CLEAR_NS < unblocked) & (program.wait[rows] == NO_WAIT)
    by_blocker = was_queued & (engine_free <= unblocked) & (start - unblocked < limit_ns)
    launch, handover = np.full(LANES, _LAUNCH_NS, np.int64), default_handover()
    for one in range(NO_LANE):
        if (mine := by_call & (lane == one)).sum() >= _FEW:
            launch[one] = usual((start - issued)[mine], _LAUNCH_NS, _FEW)
    marked = pick(program.enqueues, previous(program.stream, program.enqueues != NOTHING)[rows]) == MARK
    signalled = marked | (program.stream[blocker] != program.stream[rows])
    cell = np.ravel_multi_index((signalled, lanes[blocker], lane), handover.shape)
    for one in np.unique(cell[by_blocker]):
        index = np.unravel_index(one, handover.shape)
        measured = max(usual((start - unblocked)[by_blocker & (cell == one)], handover[index], _FEW), 0)
        handover[index] = measured
        _, from_lane, to_lane = index
        if from_lane != to_lane or from_lane >= SM:  # it stands for the signalled case until that is seen
            handover[SIGNALLED, from_lane, to_lane] = measured
    # A copy engine that turns to another stream pauses like one that is signalled.
    was_ready = (np.maximum(issued, unblocked) + _CLEAR_NS < engine_free) & starts_when_ready(seen, rows)
    by_engine = was_ready & (start - engine_free < _LATENCY_LIMIT_NS[False])
    for one in range(SM):
        if (mine := by_engine & (lane == one)).sum() >= _FEW:
            handover[SIGNALLED, one, one] = max(usual((start - engine_free)[mine], 0, _FEW), 0)
    return launch, handover


def _solo_work(seen: Observed, hardware: Hardware, device_rows: list[Rows]) -> Times:
    """Operations that shared an engine or the link have counted some time twice; take that out."""
    program, timing = seen.program, seen.timing
    # A kernel with programmatic dependent launch starts early, and then waits for its predecessor.
    start = np.clip(seen.end_of(seen.blockers.gpu), timing.start, timing.end)
    work = np.where(program.enqueues == OP, timing.end - start, program.work)
    load, lane, drains = hardware.loads(program, seen.streams), program.lane, drain_share(program.fill)
    factors = hardware.duplex_factors(program, seen.streams)
    for device, rows in zip(hardware.devices, device_rows, strict=True):
        groups = np.minimum(lane[rows], SM)
        for mine in (rows[groups == group] for group in range(ENGINES)):
            shares = fair_shares(start[mine], timing.end[mine], load[mine] / np.float32(FULL))
            less = shares < work[mine]
            mine = mine[less]
            work[mine] = np.minimum(work[mine], shares[less] / (1 - drains[mine].astype(np.float64)))
        remove_duplex(seen, device, rows, factors, work)
    return work


def _fault_stalls(recording: Recording, program: Program, hardware: Hardware, device_rows: list[Rows]) -> Times | None:
    """Per action, the time in which its kernel was faulting pages in, less what a prefetch of those pages takes."""
    ops, timing = recording.trace.ops, recording.timing
    faulted = np.flatnonzero((column(ops, "kind") == OpKind.MIGRATION) & (column(ops, "memory") == Memory.FAULTED))
    if not len(faulted):
        return None
    stalled = np.zeros(program.size, np.int64)
    ids = np.sort(column(recording.trace.devices, "id"))
    for device_id, device, rows in zip(ids, hardware.devices, device_rows, strict=True):
        pages = faulted[column(ops, "device")[faulted] == device_id]
        start, end = (column(ops, name)[pages] - recording.trace.start_ns for name in ("start_ns", "end_ns"))
        kernels = rows[program.kind[rows] == OpKind.KERNEL]
        moved = np.append(0, np.cumsum(column(ops, "bytes")[pages]))
        size = moved[np.searchsorted(start, timing.end[kernels])] - moved[np.searchsorted(start, timing.start[kernels])]
        faulting = union(start, end, _FAULT_BRIDGE_NS).within(timing.start[kernels], timing.end[kernels])
        saved = np.minimum(faulting, program.work[kernels]) - size / device.rate[0].value
        stalled[kernels] = np.maximum(saved, 0)
    return stalled


def _keeps_compiling(recording: Recording) -> bool:
    loads = np.flatnonzero(module_loads(recording))
    return len(np.unique(loads * _PARTS // recording.program.size)) == _PARTS


def calibrate(recording: Recording, overrides: Overrides) -> tuple[Scenario, Observed]:
    """Also returns the recording as the fitted model sees it."""
    trace, program, streams, timing = recording.trace, recording.program, recording.streams, recording.timing
    described = sorted(trace.devices.to_pylist(), key=lambda row: row["id"])
    batches = trace.platform != "linux"
    assumed = tuple(assumed_device(row["name"], row["integrated"], row["compute_capability"]) for row in described)
    plain = Hardware(assumed, np.zeros(LANES), default_handover())
    seen = observe(program, streams, timing, plain.engines(program, streams))
    ops = np.flatnonzero(program.enqueues == OP).astype(np.int32)
    device_rows = [ops[streams.device[program.stream[ops]] == device] for device in range(len(described))]
    whole = (timing.start > 0) & (timing.end < trace.end_ns - trace.start_ns)
    if trace.selection.start_ns is None and trace.selection.end_ns is None:
        whole[:] = True
    devices = tuple(
        _override(fit_link(seen, fit_engines(seen, device, rows, row["copy_engines"], batches), rows, whole), overrides)
        for device, rows, row in zip(plain.devices, map(_stretches, device_rows), described, strict=True)
    )
    hardware = replace(plain, devices=devices)
    if any(device.one_engine or device.serial for device in devices):
        seen = observe(program, streams, timing, hardware.engines(program, streams))
    streams = fit_queues(seen)
    if (streams.queue >= 0).any():
        seen = observe(program, streams, timing, seen.engine)
    hardware = Hardware(devices, *_fit_latencies(seen, batches))
    program, call_costs = split_costs(seen, hardware.launch, recording.framework in PYTHON_FRAMEWORKS)
    program = program.replace(work=_solo_work(seen, hardware, device_rows))
    if (stalled := _fault_stalls(recording, program, hardware, device_rows)) is not None:
        program = program.edit(stalled > 0, flags=program.flags[stalled > 0] | FAULTING)
    names = frozen(recording.names())
    contention = find_contention(program, timing, recording.process, names)
    scenario = Scenario(program, streams, hardware, call_costs, names, stalled, contention)
    makeup = makeup_of(recording.with_program(program), scenario.flow)
    scenario = replace(
        scenario,
        keeps_compiling=_keeps_compiling(recording),
        known_flow=scenario.flow,
        makeup=makeup,
        captures_whole_steps=makeup.trains and not makeup.has_loader,
    )
    return scenario, replace(seen, program=program)
