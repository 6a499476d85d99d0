"""chunk=N: the same bytes and kernel work as N equal chains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import TINY_BYTES, is_kernel
from traceoverlap.graph.neighbours import count_earlier, pick, previous
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    BLOCKING_LAUNCH,
    DOWN,
    LOADING,
    NOTHING,
    OP,
    PAGEABLE,
    QUEUE_FULL,
    SM,
    SYNC,
    UNDER_WAY,
    UNTIL_START,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
)
from traceoverlap.replay.fixes.batches import WORTH_SPLITTING_BYTES, Batches, find_batches
from traceoverlap.replay.fixes.chains import add_streams
from traceoverlap.replay.fixes.order import depth_first
from traceoverlap.replay.fixes.streams import DEFAULT_STREAMS
from traceoverlap.replay.hardware import SATURATING_FILL, drain_share
from traceoverlap.replay.scenario import Scenario

FEW_BLOCKS = 0.01  # of those that a GPU holds at once; such a kernel does not get shorter with less data per block
_KERNEL_OVERHEAD_NS = 1_500
_STRIDING_BYTES = 20e6  # a chain with this much data per GPU-load of threads has kernels that loop over it
_STAGING_BYTES = 1 << 20
_MOST_ACTIONS = 20_000_000


class _Slots(NamedTuple):
    """The actions of one new chain of each batch: the n-th upload, kernel, download or wait of the old chains."""

    model: Array  # the first old action in this place
    batch: Array
    of_row: Array  # per row of Batches, its slot or -1


def _find_slots(program: Program, found: Batches) -> _Slots:
    rows = found.rows
    kept = (program.enqueues[rows] == OP) | (program.has(SYNC)[rows] & found.lockaction[found.batch])
    role = np.minimum(program.lane[rows], SM).astype(np.int64) + (program.enqueues[rows] != OP)
    rank = count_earlier(np.unique(found.chain * np.int64(5) + role, return_inverse=True)[1])
    key = (found.batch * np.int64(5) + role) * (int(rank.max()) + 1) + rank
    _, first, slot = np.unique(key[kept], return_index=True, return_inverse=True)
    first = np.flatnonzero(kept)[first]
    stage = np.array([0, 2, 1, 1, 3])[role[first]]
    order = np.lexsort((first, stage, found.batch[first]))
    of_row = np.full(len(rows), -1)
    of_row[kept] = np.argsort(order)[slot]
    return _Slots(rows[first[order]], found.batch[first[order]], of_row)


class _Old(NamedTuple):
    """Adding up the old actions of each slot."""

    program: Program
    rows: Array
    slot: Array
    actions: Array

    def mean(self, name: str) -> Array:
        means: Array = np.bincount(self.slot, getattr(self.program, name)[self.rows]) / self.actions
        return means


def _gpu_side(scenario: Scenario, old: _Old, slots: _Slots, count: int) -> dict[str, Array]:
    """The bytes, fill and work of each slot's action in one of the new chains."""
    program, model = scenario.program, slots.model
    lane, kernel = program.lane[model], program.kind[model] == OpKind.KERNEL
    parameters = (old.mean("bytes") <= TINY_BYTES) & ~is_kernel(program)[model]  # every chain needs its own
    share = np.where(parameters, 1, old.actions / count)
    size, old_fill, old_work = old.mean("bytes") * share, old.mean("fill"), old.mean("work")
    strides = np.bincount(slots.batch, old.mean("bytes"))[slots.batch] > _STRIDING_BYTES * old_fill
    strides &= (old_fill >= FEW_BLOCKS) | (share >= 1)
    fill = np.where(strides, old_fill, old_fill * share)
    device = scenario.streams.device[np.maximum(program.stream[model], 0)]
    overhead = np.array([one.copy_overhead_ns for one in scenario.hardware.devices])[device]
    overhead = np.minimum(np.where(lane < SM, overhead, _KERNEL_OVERHEAD_NS), old_work)
    # A kernel that is too small to keep the SMs busy takes as long as one that just does. And each piece has a tail
    # of its own, so that overlapping the tails gains nothing over the whole.
    starved = np.clip(old_fill, 1e-9, SATURATING_FILL) / np.clip(fill, 1e-9, SATURATING_FILL)
    # The last kernel's tail overlaps nothing.
    tails = (1 - drain_share(old_fill) * (1 - 1 / old.actions)) / (1 - drain_share(fill) * (1 - 1 / count))
    tails = np.where(share > 1, np.minimum(tails, 1), np.maximum(tails, 1))
    work = (old_work - overhead) * share * np.where(kernel, starved * tails, 1) + overhead
    # Pieces run side by side no more than their kernels could have, so that cutting never shortens the kernels' work.
    side_by_side = np.clip(SATURATING_FILL / np.maximum(old_fill, 1e-9), 1, np.minimum(old.actions, DEFAULT_STREAMS))
    least_fill = SATURATING_FILL * np.minimum(share * old_work / np.maximum(work, 1) / side_by_side, 1)
    fill = np.where(kernel & (share < 1), np.maximum(fill, least_fill), fill)
    small = (lane <= DOWN) & ~program.has(PAGEABLE)[model] & ~parameters & (old.mean("bytes") < WORTH_SPLITTING_BYTES)
    work = np.where(small, scenario.hardware.pinned_ns(device, lane, size), work)
    return {"bytes": np.ceil(size), "fill": fill, "work": work}


def _host_side(
    scenario: Scenario, old: _Old, found: Batches, slots: _Slots, size: Array, count: int
) -> dict[str, Array]:
    """What each slot's call costs and waits for in one of the new chains, given its bytes."""
    program, habits, model = scenario.program, scenario.habits, slots.model
    staged, waits = program.has(PAGEABLE)[model], program.enqueues[model] == NOTHING
    holds = staged | program.has(BLOCKING_LAUNCH)[model]
    # Staging leads or trails a copy by one buffer, and an upload holds the host for all of its bytes.
    old_size = np.maximum(old.mean("bytes"), 1)
    one_buffer = np.where(staged, np.minimum(size, _STAGING_BYTES) / np.minimum(old_size, _STAGING_BYTES), 1)
    cost = np.where(program.lane[model] < SM, habits.copy_ns, habits.launch_ns)
    staging = np.maximum(old.mean("cost") - habits.copy_ns, 0) * one_buffer
    tail = old.mean("tail") * np.where(program.hold[model] == UNTIL_START, size / old_size, one_buffer)
    # The framework's time comes with every call. The rest is the host's own work, which is shared out.
    dispatch = np.minimum(program.gap[found.rows], habits.dispatch_ns)
    other_calls = (program.enqueues[found.rows] == NOTHING) & ~program.has(SYNC)[found.rows]
    own = np.bincount(found.batch, program.gap[found.rows] - dispatch + program.cost[found.rows] * other_calls)
    leads = np.append(True, slots.batch[1:] != slots.batch[:-1])
    return {
        "gap": np.bincount(old.slot, dispatch[slots.of_row >= 0]) / old.actions + leads * own[slots.batch] / count,
        "cost": np.where(waits, old.mean("cost"), cost + staging * staged),
        "tail": tail * (holds | waits),
        "hold": program.hold[model] * holds,
        "wait": np.where(waits, np.maximum(program.wait[model], WAIT_STREAM), program.wait[model] * staged),
        "flags": program.flags[model] & ~(BLOCKING_COPY | LOADING | QUEUE_FULL | UNDER_WAY),
        **dict.fromkeys(("copy_gap", "due"), np.zeros(len(model))),
        **dict.fromkeys(("awaits", "needs"), np.full(len(model), -1)),
    }


def _resize(scenario: Scenario, found: Batches, slots: _Slots, count: int) -> dict[str, Array]:
    slot = slots.of_row[slots.of_row >= 0]
    old = _Old(scenario.program, found.rows[slots.of_row >= 0], slot, np.bincount(slot))
    columns = _gpu_side(scenario, old, slots, count)
    return columns | _host_side(scenario, old, found, slots, columns["bytes"], count)


class _Layout(NamedTuple):
    """Where the new actions go: those of a batch take the place of its last old one, chain after chain."""

    rows: Array  # per action of the new program, the old action that it is or is modelled on
    new: Array  # the positions of the new actions; the next three columns are per new action
    slot: Array
    piece: Array
    first: Array  # it opens its batch
    old_ends: Array  # per batch, its last action in the old program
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
    fills = (
        found.lockaction[slots.batch[layout.slot]] & (layout.piece == 0) & ~layout.first & (program.enqueues[new] == OP)
    )
    return program.edit(new[fills], needs=new[fills] - 1)


def _deal(scenario: Scenario, layout: _Layout, dealt: Array, width: int) -> Scenario:
    """Put the new actions that are `dealt` on streams of their own. The wait after a batch then covers them all."""
    program, streams, rows = scenario.program, scenario.streams, layout.new[dealt]
    more, base = add_streams(streams, np.unique(streams.context, return_index=True)[1], width)
    program = program.edit(rows, stream=base[streams.context[program.stream[rows]]] + layout.piece[dealt] % width)
    behind = previous(program.thread, program.enqueues == OP)
    waits = np.flatnonzero(
        (program.enqueues == NOTHING) & program.blocks & (pick(program.stream, behind) >= streams.size)
    )
    program = program.edit(waits, wait=WAIT_DEVICE, stream=program.stream[behind[waits]])
    return replace(scenario, program=program, streams=more)


def _already_so(scenario: Scenario, found: Batches, count: int, width: int) -> Array:
    """Per batch, whether it is one chain and should stay one, or has that many async chains over enough streams."""
    program = scenario.program
    ops = program.enqueues[found.rows] == OP
    used = np.unique(np.stack([found.batch[ops], program.stream[found.rows[ops]]]), axis=1)[0]
    is_async = np.bincount(found.batch, program.has(BLOCKING_COPY)[found.rows]) == 0
    return np.asarray((found.chain_counts == count) & ((count == 1) | (is_async & (np.bincount(used) >= width))))


def chunk(scenario: Scenario, count: int, streams: int | None = None) -> Scenario:
    ordered = depth_first(scenario)
    found = find_batches(ordered)
    found = found.only(~_already_so(ordered, found, count, min(streams or DEFAULT_STREAMS, count)))
    if not len(found.rows):
        return scenario
    slots = _find_slots(ordered.program, found)
    if len(slots.model) * count > _MOST_ACTIONS:
        raise TraceOverlapError(
            f"chunk={count} would make {len(slots.model) * count:,} operations of this window. "
            "Choose fewer chunks, or a shorter window with --nvtx or --from/--to."
        )
    layout = _lay_out(ordered.program.size, found, slots, count)
    cut = replace(ordered, program=_rewrite(ordered, found, slots, layout, count))
    return _deal(cut, layout, ~found.lockaction[slots.batch[layout.slot]], min(streams or DEFAULT_STREAMS, count))
