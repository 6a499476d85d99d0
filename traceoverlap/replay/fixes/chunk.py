"""chunk=N: the same bytes and kernel work as N equal chains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.errors import TraceOverlapError
from traceoverlap.graph.neighbours import count_earlier, pick, previous
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    DOWN,
    HOST,
    LOADING,
    OP,
    PAGEABLE,
    QUEUE_FULL,
    SM,
    SYNC,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
)
from traceoverlap.replay.fixes.batches import WORTH_SPLITTING_BYTES, Batches, find_batches
from traceoverlap.replay.fixes.chains import TINY_BYTES, add_streams, is_kernel
from traceoverlap.replay.fixes.order import depth_first
from traceoverlap.replay.fixes.streams import DEFAULT_STREAMS
from traceoverlap.replay.hardware import SATURATING_FILL
from traceoverlap.replay.scenario import Scenario
from traceoverlap.schema import OpKind
from traceoverlap.trace import Array

_KERNEL_OVERHEAD_NS = 1_500
_STRIDING_BYTES = 20e6  # a chain with this much data per GPU-load of threads has kernels that loop over it
_MOST_STEPS = 20_000_000


class _Slots(NamedTuple):
    """The steps of one new chain of each batch: the n-th upload, kernel, download or wait of the old chains."""

    model: Array  # the first old step in this place
    batch: Array
    of_row: Array  # per row of Batches, its slot or -1


def _find_slots(program: Program, found: Batches) -> _Slots:
    rows = found.rows
    kept = (program.action[rows] == OP) | (program.has(SYNC)[rows] & found.lockstep[found.batch])
    role = np.minimum(program.lane[rows], SM).astype(np.int64) + (program.action[rows] != OP)
    rank = count_earlier(np.unique(found.chain * np.int64(5) + role, return_inverse=True)[1])
    key = (found.batch * np.int64(5) + role) * (int(rank.max()) + 1) + rank
    _, first, slot = np.unique(key[kept], return_index=True, return_inverse=True)
    first = np.flatnonzero(kept)[first]
    stage = np.array([0, 2, 1, 1, 3])[role[first]]
    order = np.lexsort((first, stage, found.batch[first]))
    of_row = np.full(len(rows), -1)
    of_row[kept] = np.argsort(order)[slot]
    return _Slots(rows[first[order]], found.batch[first[order]], of_row)


def _resize(scenario: Scenario, found: Batches, slots: _Slots, count: int) -> dict[str, Array]:
    """The columns of each slot's step in one of the new chains."""
    program, habits = scenario.program, scenario.habits
    rows, slot = found.rows[slots.of_row >= 0], slots.of_row[slots.of_row >= 0]

    def total(values: Array) -> Array:
        return np.bincount(slot, values)

    model, old = slots.model, np.bincount(slot)
    lane, size = program.lane[model], total(program.bytes[rows])
    parameters = size <= TINY_BYTES * old  # every chain needs its own
    size = np.where(parameters, size / old, size / count)
    device = scenario.streams.device[np.maximum(program.stream[model], 0)]
    overhead = np.array([one.copy_overhead_ns for one in scenario.hardware.devices])[device]
    overhead = np.minimum(np.where(lane < SM, overhead, _KERNEL_OVERHEAD_NS), total(program.work[rows]) / old)
    # A kernel that is too small to keep the SMs busy takes as long as one that just does.
    kernel, old_fill = program.kind[model] == OpKind.KERNEL, total(program.fill[rows]) / old
    strides = np.bincount(slots.batch, size * count / old)[slots.batch] > _STRIDING_BYTES * old_fill
    fill = np.where(strides, old_fill, old_fill * old / count)
    starved = np.clip(old_fill, 1e-9, SATURATING_FILL) / np.clip(fill, 1e-9, SATURATING_FILL)
    work = (total(program.work[rows]) - overhead * old) / count * np.where(kernel, starved, 1) + overhead
    pinned = (lane <= DOWN) & ~program.has(PAGEABLE)[model]
    small = pinned & (total(program.bytes[rows]) < WORTH_SPLITTING_BYTES * old)
    work = np.where(small, scenario.hardware.pinned_ns(device, lane, size), work)
    work = np.where(parameters & ~is_kernel(program)[model], total(program.work[rows]) / old, work)

    staged, waits = program.has(PAGEABLE)[model], program.action[model] == HOST
    cost = np.where(lane < SM, habits.copy_ns, habits.launch_ns)
    cost = np.where(staged | waits, total(program.cost[rows]) / old, cost)
    # The framework's time comes with every call. The rest is the host's own work, which is shared out.
    dispatch = np.minimum(program.gap[found.rows], habits.dispatch_ns)
    own = np.bincount(found.batch, program.gap[found.rows] - dispatch)
    leads = np.append(True, slots.batch[1:] != slots.batch[:-1])
    gap = total(dispatch[slots.of_row >= 0]) / old + leads * own[slots.batch] / count
    return {
        "bytes": np.ceil(size),
        "work": work,
        "fill": fill,
        "cost": cost,
        "gap": gap,
        "tail": total(program.tail[rows]) / old * (staged | waits),
        "hold": program.hold[model] * staged,
        "wait": np.where(waits, np.maximum(program.wait[model], WAIT_STREAM), np.where(staged, program.wait[model], 0)),
        "flags": program.flags[model] & ~(BLOCKING_COPY | LOADING | QUEUE_FULL),
        "awaits": np.full(len(model), -1),
        "needs": np.full(len(model), -1),
    }


class _Layout(NamedTuple):
    """Where the new steps go: those of a batch take the place of its last old one, chain after chain."""

    rows: Array  # per step of the new program, the old step that it is or is modelled on
    new: Array  # the positions of the new steps; the next three columns are per new step
    slot: Array
    piece: Array
    first: Array  # it opens its batch
    old_ends: Array  # per batch, its last step in the old program
    ends: Array  # and in the new


def _lay_out(size: int, found: Batches, slots: _Slots, count: int) -> _Layout:
    widths = np.bincount(slots.batch)
    old_ends = np.zeros(len(widths), np.int64)
    old_ends[found.batch] = found.rows
    copies = np.ones(size, np.int64)
    copies[found.rows], copies[old_ends] = 0, widths * count
    ends = np.cumsum(copies)[old_ends] - 1
    batch = np.repeat(np.arange(len(widths)), widths * count)
    within = np.arange(len(batch)) - (np.cumsum(widths * count) - widths * count)[batch]
    slot = (np.cumsum(widths) - widths)[batch] + within % widths[batch]
    rows, new = np.repeat(np.arange(size), copies), (ends + 1 - widths * count)[batch] + within
    rows[new] = slots.model[slot]
    return _Layout(rows, new, slot, within // widths[batch], within == 0, old_ends, ends)


def _rewrite(scenario: Scenario, found: Batches, slots: _Slots, layout: _Layout, count: int) -> Program:
    old, new = scenario.program, layout.new
    stand_in = np.arange(old.size)
    stand_in[found.rows] = layout.rows[layout.ends][found.batch]
    columns = {name: values[layout.slot] for name, values in _resize(scenario, found, slots, count).items()}
    program = old.take(layout.rows, stand_in).edit(new, **columns).edit(new[~layout.first], follows=-1)
    # The first chain still loads the kernels, and a copy that held the host at the end of a batch still does.
    loads = new[(layout.piece == 0) & old.has(LOADING)[layout.rows[new]]]
    program = program.edit(
        loads, **{name: getattr(old, name)[layout.rows[loads]] for name in ("cost", "wait", "flags")}
    )
    program = program.edit(layout.ends, hold=np.maximum(program.hold[layout.ends], old.hold[layout.old_ends]))
    # A ring works on different chains in each stream at once, so one chain's worth goes into filling it.
    fills = found.lockstep[slots.batch[layout.slot]] & (layout.piece == 0) & ~layout.first & (program.action[new] == OP)
    return program.edit(new[fills], needs=new[fills] - 1)


def _deal(scenario: Scenario, layout: _Layout, dealt: Array, width: int) -> Scenario:
    """Put the new steps that are `dealt` on streams of their own. The wait after a batch then covers them all."""
    program, streams, rows = scenario.program, scenario.streams, layout.new[dealt]
    more, base = add_streams(streams, np.unique(streams.context, return_index=True)[1], width)
    program = program.edit(rows, stream=base[streams.context[program.stream[rows]]] + layout.piece[dealt] % width)
    behind = previous(program.thread, program.action == OP)
    waits = np.flatnonzero((program.action == HOST) & program.blocks & (pick(program.stream, behind) >= streams.size))
    program = program.edit(waits, wait=WAIT_DEVICE, stream=program.stream[behind[waits]])
    return replace(scenario, program=program, streams=more)


def chunk(scenario: Scenario, count: int, streams: int | None = None) -> Scenario:
    ordered = depth_first(scenario)
    found = find_batches(ordered.program, pick(ordered.streams.context, ordered.program.stream))
    if not len(found.rows):
        return scenario
    slots = _find_slots(ordered.program, found)
    if len(slots.model) * count > _MOST_STEPS:
        raise TraceOverlapError(
            f"chunk={count} would make {len(slots.model) * count:,} operations of this window. "
            "Choose fewer chunks, or a shorter window with --nvtx or --from/--to."
        )
    layout = _lay_out(ordered.program.size, found, slots, count)
    cut = replace(ordered, program=_rewrite(ordered, found, slots, layout, count))
    return _deal(cut, layout, ~found.lockstep[slots.batch[layout.slot]], min(streams or DEFAULT_STREAMS, count))
