"""chunk=N: the same bytes and kernel work as N equal chains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.errors import TraceOverlapError
from traceoverlap.graph.neighbours import count_earlier, following, pick, previous, runs
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    DOWN,
    HOST,
    LOADING,
    NO_HOLD,
    OP,
    PAGEABLE,
    QUEUE_FULL,
    RIGID,
    SM,
    SYNC,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
)
from traceoverlap.replay.fixes.chains import TINY_BYTES, add_streams, chains, is_bulk, is_kernel, per_chain
from traceoverlap.replay.fixes.order import depth_first
from traceoverlap.replay.fixes.streams import DEFAULT_STREAMS
from traceoverlap.replay.hardware import SATURATING_FILL
from traceoverlap.replay.scenario import Scenario
from traceoverlap.schema import OpKind
from traceoverlap.trace import Array

_KERNEL_OVERHEAD_NS = 1_500
_WORTH_SPLITTING_BYTES = 1 << 20
_STRIDING_BYTES = 20e6  # a chain with this much data per GPU-load of threads has kernels that loop over it
_MOST_STEPS = 20_000_000


class Batches(NamedTuple):
    """The stretches of chains that are cut anew, each between two host waits. Columns are per step of theirs."""

    rows: Array
    batch: Array  # counts from 0
    chain: Array
    lockstep: Array  # per batch: its chains are tiny and each has its own waits, which then stay with the chains


def find_batches(program: Program, context: Array) -> Batches:
    """`context` is each step's."""
    ops, thread, steps = program.action == OP, program.thread, np.arange(program.size)
    chain = chains(program, thread)
    bulk = is_bulk(program)
    whole = (per_chain(chain, bulk) > 0) & (per_chain(chain, is_kernel(program)) > 0)
    whole &= per_chain(chain, program.has(RIGID) | (context != context[chain])) == 0
    tiny = whole & (per_chain(chain, program.bytes >= _WORTH_SPLITTING_BYTES) == 0)
    before, after = previous(thread, ops), following(thread, ops)
    stops = ((program.action == HOST) & program.blocks) | (program.has(BLOCKING_COPY) & (program.lane == DOWN))
    waited = previous(thread, stops) >= np.maximum(before, 0)
    goes_on = pick(whole, before, False) & (context == context[before]) & (~waited | (tiny & tiny[before]))
    batch = runs(np.where(whole, thread, -1), (chain == steps) & ~goes_on)
    inside = ~ops & (pick(batch, before) >= 0) & (pick(batch, before) == pick(batch, after))
    syncs = inside & program.has(SYNC) & (chain[before] != chain[after])
    count = np.bincount(batch[whole & (chain == steps)], minlength=program.size)
    lockstep = (count >= 2) & (2 * np.bincount(batch[before[syncs]], minlength=program.size) >= count - 1)
    rows = np.flatnonzero(whole | inside)
    member = np.where(ops[rows], rows, before[rows])
    firsts, number = np.unique(batch[member], return_inverse=True)
    return Batches(rows, number, chain[member], lockstep[firsts])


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
    small = pinned & (total(program.bytes[rows]) < _WORTH_SPLITTING_BYTES * old)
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
        "hold": program.hold[model] * ~(pinned & program.has(BLOCKING_COPY)[model]),
        "wait": np.where(waits, np.maximum(program.wait[model], WAIT_STREAM), np.where(staged, program.wait[model], 0)),
        "flags": program.flags[model] & ~(BLOCKING_COPY | LOADING | QUEUE_FULL),
        "awaits": np.full(len(model), -1),
        "needs": np.full(len(model), -1),
    }


def chunk(scenario: Scenario, count: int, streams: int | None = None) -> Scenario:
    ordered = depth_first(scenario)
    program = ordered.program
    found = find_batches(program, pick(ordered.streams.context, program.stream))
    if not len(found.rows):
        return scenario
    slots = _find_slots(program, found)
    if len(slots.model) * count > _MOST_STEPS:
        raise TraceOverlapError(
            f"chunk={count} would make {len(slots.model) * count:,} operations of this window. "
            "Choose fewer chunks, or a shorter window with --nvtx or --from/--to."
        )
    columns = _resize(ordered, found, slots, count)

    # The new steps of a batch take the place of its last old one, chain after chain.
    widths = np.bincount(slots.batch)
    last = np.zeros(len(widths), np.int64)
    last[found.batch] = found.rows
    copies = np.ones(program.size, np.int64)
    copies[found.rows], copies[last] = 0, widths * count
    begins = (np.cumsum(copies) - copies)[last]
    batch = np.repeat(np.arange(len(widths)), widths * count)
    within = np.arange(len(batch)) - (np.cumsum(widths * count) - widths * count)[batch]
    piece, slot = within // widths[batch], (np.cumsum(widths) - widths)[batch] + within % widths[batch]
    rows, new = np.repeat(np.arange(program.size), copies), begins[batch] + within
    rows[new] = slots.model[slot]
    stand_in = np.arange(program.size)
    stand_in[found.rows] = slots.model[np.cumsum(widths) - 1][found.batch]
    result = program.take(rows, stand_in).edit(new, **{name: values[slot] for name, values in columns.items()})
    result = result.edit(new[within > 0], follows=-1)
    loads = (piece == 0) & program.has(LOADING)[slots.model[slot]]
    result = result.edit(
        new[loads], **{name: getattr(program, name)[rows[new[loads]]] for name in ("cost", "wait", "flags")}
    )

    # A ring works on different chains in each stream at once, so one chain's worth goes into filling it.
    filling = new[found.lockstep[batch] & (piece == 0) & (within > 0) & (result.action[new] == OP)]
    result = result.edit(filling, needs=filling - 1)

    dealt = ~found.lockstep[batch]
    if not dealt.any():
        return replace(ordered, program=result)
    width = min(streams or DEFAULT_STREAMS, count)
    context = ordered.streams.context[program.stream[slots.model[np.cumsum(widths) - widths]]]
    contexts, example = np.unique(ordered.streams.context, return_index=True)
    more, base = add_streams(ordered.streams, example, width)
    result = result.edit(new[dealt], stream=(base[np.searchsorted(contexts, context)][batch] + piece % width)[dealt])
    return replace(
        ordered,
        program=_join_batches(result, (begins + widths * count - 1)[~found.lockstep], program, last[~found.lockstep]),
        streams=more,
    )


def _join_batches(result: Program, ends: Array, old: Program, old_ends: Array) -> Program:
    """The wait that ended a batch now covers all of its streams; a blocking download's does so at the next call."""
    is_end = np.zeros(result.size, np.bool_)
    is_end[ends] = True
    behind = previous(result.thread, result.action == OP)
    waits = np.flatnonzero((result.action == HOST) & result.blocks & pick(is_end, behind, False))
    result = result.edit(waits, wait=WAIT_DEVICE, stream=result.stream[behind[waits]])
    held = ends[old.has(BLOCKING_COPY)[old_ends] & (result.hold[ends] == NO_HOLD)]
    return result.edit(held, hold=old.hold[old_ends].max(initial=NO_HOLD))
