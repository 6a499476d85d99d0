"""chunk=N: the same bytes and kernel work as N equal chains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.arrays import expand, number_groups
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.neighbours import count_earlier, pick, previous
from traceoverlap.core.schema import TINY_BYTES, OpKind
from traceoverlap.core.trace import Array, Mask, Rows
from traceoverlap.graph.dataflow import STAGES, is_kernel, stage_of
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
from traceoverlap.replay.fixes.edits import add_streams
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
    """The pattern of a batch's new chains. A slot is a place in it: the n-th upload, kernel, download or wait."""

    model: Rows  # per slot, the first old action in that place
    batch: Array  # per slot
    of_row: Array  # per row of Batches, its slot or -1


def _find_slots(program: Program, found: Batches) -> _Slots:
    is_op = program.enqueues[found.rows] == OP
    stays_with_its_chain = program.has(SYNC)[found.rows] & found.lockstep[found.batch]
    kept = np.flatnonzero(is_op | stays_with_its_chain)
    lane = np.minimum(program.lane[found.rows], SM)
    chain_and_role, _ = number_groups(found.chain, lane, ~is_op)
    nth = count_earlier(chain_and_role)
    slot, first = number_groups(found.batch[kept], lane[kept], ~is_op[kept], nth[kept])
    first = kept[first]

    # A new chain has its uploads, then its kernels, then its downloads, then its waits.
    stage = np.where(is_op[first], stage_of(lane[first]), STAGES)
    order = np.lexsort((first, stage, found.batch[first]))
    of_row = np.full(len(found.rows), -1)
    of_row[kept] = np.argsort(order)[slot]
    return _Slots(found.rows[first[order]], found.batch[first[order]], of_row)


class _Old(NamedTuple):
    """The old actions that fall into slots."""

    program: Program
    rows: Rows
    slot: Array  # per row
    actions: Array  # per slot, how many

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
    chain_bytes = np.bincount(slots.batch, old.mean("bytes"))[slots.batch]
    loops_over_its_data = chain_bytes > _STRIDING_BYTES * old_fill
    keeps_its_grid = loops_over_its_data & ((old_fill >= FEW_BLOCKS) | (share >= 1))
    fill = np.where(keeps_its_grid, old_fill, old_fill * share)
    device = scenario.streams.device[np.maximum(program.stream[model], 0)]
    overhead = np.array([one.copy_overhead_ns for one in scenario.hardware.devices])[device]
    overhead = np.minimum(np.where(lane < SM, overhead, _KERNEL_OVERHEAD_NS), old_work)
    # A kernel that is too small to keep the SMs busy takes as long as one that just does.
    starved = np.clip(old_fill, 1e-9, SATURATING_FILL) / np.clip(fill, 1e-9, SATURATING_FILL)
    # Each piece has a tail of its own, so overlapping the tails gains nothing. The last one overlaps nothing.
    tails = (1 - drain_share(old_fill) * (1 - 1 / old.actions)) / (1 - drain_share(fill) * (1 - 1 / count))
    tails = np.where(share > 1, np.minimum(tails, 1), np.maximum(tails, 1))
    work = (old_work - overhead) * share * np.where(kernel, starved * tails, 1) + overhead
    # Pieces run side by side no more than their kernels could have, so that cutting never shortens the kernels' work.
    side_by_side = np.clip(SATURATING_FILL / np.maximum(old_fill, 1e-9), 1, np.minimum(old.actions, DEFAULT_STREAMS))
    least_fill = SATURATING_FILL * np.minimum(share * old_work / np.maximum(work, 1) / side_by_side, 1)
    fill = np.where(kernel & (share < 1), np.maximum(fill, least_fill), fill)
    pinned_data = (lane <= DOWN) & ~program.has(PAGEABLE)[model] & ~parameters
    too_small_to_scale = pinned_data & (old.mean("bytes") < WORTH_SPLITTING_BYTES)
    work = np.where(too_small_to_scale, scenario.hardware.pinned_ns(device, lane, size), work)
    return {"bytes": np.ceil(size), "fill": fill, "work": work}


def _host_side(
    scenario: Scenario, old: _Old, found: Batches, slots: _Slots, size: Array, count: int
) -> dict[str, Array]:
    """What each slot's call costs and waits for in one of the new chains, given its bytes."""
    program, call_costs, model = scenario.program, scenario.call_costs, slots.model
    staged, waits = program.has(PAGEABLE)[model], program.enqueues[model] == NOTHING
    holds = staged | program.has(BLOCKING_LAUNCH)[model]
    # Staging leads or trails a copy by one buffer, and an upload holds the host for all of its bytes.
    old_size = np.maximum(old.mean("bytes"), 1)
    one_buffer = np.where(staged, np.minimum(size, _STAGING_BYTES) / np.minimum(old_size, _STAGING_BYTES), 1)
    cost = np.where(program.lane[model] < SM, call_costs.copy_ns, call_costs.launch_ns)
    staging = np.maximum(old.mean("cost") - call_costs.copy_ns, 0) * one_buffer
    tail = old.mean("tail") * np.where(program.hold[model] == UNTIL_START, size / old_size, one_buffer)
    # The framework's time comes with every call. The rest is the host's own work, which is shared out.
    dispatch = np.minimum(program.gap[found.rows], call_costs.dispatch_ns)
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

    rows: Rows  # per action of the new program, the old action that it is or is modelled on
    new: Rows  # the positions of the new actions; the next three columns are per new action
    slot: Array
    piece: Array
    first: Mask  # it opens its batch
    old_ends: Rows  # per batch, its last action in the old program
    ends: Rows  # and in the new


def _lay_out(size: int, found: Batches, slots: _Slots, count: int) -> _Layout:
    widths = np.bincount(slots.batch)
    old_ends = np.zeros(len(widths), np.int64)
    old_ends[found.batch] = found.rows
    copies = np.ones(size, np.int64)
    copies[found.rows], copies[old_ends] = 0, widths * count
    ends = np.cumsum(copies)[old_ends] - 1
    batch, within = expand(widths * count)
    first_slot = np.cumsum(widths) - widths
    slot = first_slot[batch] + within % widths[batch]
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
    in_a_ring = found.lockstep[slots.batch[layout.slot]]
    later_op_of_first_chain = (layout.piece == 0) & ~layout.first & (program.enqueues[new] == OP)
    fills = in_a_ring & later_op_of_first_chain
    return program.edit(new[fills], needs=new[fills] - 1)


def _deal(scenario: Scenario, layout: _Layout, dealt: Mask, width: int) -> Scenario:
    """Put the new actions that are `dealt` on streams of their own. The wait after a batch then covers them all."""
    program, streams, rows = scenario.program, scenario.streams, layout.new[dealt]
    more, base = add_streams(streams, np.unique(streams.context, return_index=True)[1], width)
    program = program.edit(rows, stream=base[streams.context[program.stream[rows]]] + layout.piece[dealt] % width)
    behind = previous(program.thread, program.enqueues == OP)
    follows_a_new_chain = pick(program.stream, behind) >= streams.size
    waits = np.flatnonzero((program.enqueues == NOTHING) & program.blocks & follows_a_new_chain)
    program = program.edit(waits, wait=WAIT_DEVICE, stream=program.stream[behind[waits]])
    return replace(scenario, program=program, streams=more)


def _already_so(scenario: Scenario, found: Batches, count: int, width: int) -> Mask:
    """Per batch, whether it is one chain and should stay one, or has that many async chains over enough streams."""
    program = scenario.program
    ops = program.enqueues[found.rows] == OP
    used = np.unique(np.stack([found.batch[ops], program.stream[found.rows[ops]]]), axis=1)[0]
    is_async = np.bincount(found.batch, program.has(BLOCKING_COPY)[found.rows]) == 0
    is_pipelined = is_async & (np.bincount(used) >= width)
    return np.asarray((found.chain_counts == count) & ((count == 1) | is_pipelined))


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
    return _deal(cut, layout, ~found.lockstep[slots.batch[layout.slot]], min(streams or DEFAULT_STREAMS, count))
