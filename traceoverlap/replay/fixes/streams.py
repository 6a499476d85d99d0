"""Fixes that move work to other streams: streams, copy-stream and no-default-stream."""

from dataclasses import replace

import numpy as np

from traceoverlap.core.schema import StreamKind
from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import is_bulk, is_kernel, per_chain
from traceoverlap.graph.neighbours import count_earlier, following, pick, previous
from traceoverlap.graph.program import DOWN, MARK, OP, RIGID, SM, SYNC, UP, WAIT_DEVICE, WAIT_STREAM, Program, Streams
from traceoverlap.replay.fixes.chains import add_streams, move, partner_stream
from traceoverlap.replay.scenario import Scenario

DEFAULT_STREAMS = 4


def pipeline_chains(scenario: Scenario) -> Array:
    """Per action, its chain, for the chains that have both data to copy and a kernel in one stream; otherwise -1."""
    program, chain = scenario.program, scenario.flow.stream_chain
    return np.where((per_chain(chain, is_bulk(program)) > 0) & (per_chain(chain, is_kernel(program)) > 0), chain, -1)


def short_of_streams(scenario: Scenario, firsts: Array, wanted: int) -> Array:
    """For each chain, given by its first action: whether it is one of `wanted` or more chains in a row, in its context,
    that use fewer streams than that. A context with fewer chains needs a stream for each."""
    stream = scenario.program.stream[firsts]
    context, short = scenario.streams.context[stream], np.zeros(len(firsts), np.bool_)
    for one in np.unique(context):
        mine = np.flatnonzero(context == one)
        place, length = np.arange(len(mine)), min(wanted, len(mine))
        # A chain adds a stream to each stretch that holds it but not the previous chain of that stream.
        adds_from = np.maximum(previous(stream[mine]), place - length) + 1
        used = np.cumsum(np.bincount(adds_from, minlength=len(mine) + 1) - np.bincount(place + 1))
        crowded = used[: len(mine) - length + 1] < length
        short[mine] = np.convolve(crowded, np.ones(length)) > 0
    return short


def spread(scenario: Scenario, count: int | None = None) -> Scenario:
    """Without a count, a context that already deals its chains over enough streams stays as it is."""
    program, streams = scenario.program, scenario.streams
    chain = pipeline_chains(scenario)
    chain[per_chain(chain, program.has(RIGID)) > 0] = -1
    opens = chain == np.arange(program.size)
    firsts = np.flatnonzero(opens)
    context, contexts = streams.context[program.stream[firsts]], int(streams.context.max(initial=0)) + 1
    used = np.unique(program.stream[firsts])
    is_short = np.bincount(context, short_of_streams(scenario, firsts, count or DEFAULT_STREAMS), contexts) > 0
    at_all = np.bincount(streams.context[used], minlength=contexts)
    wanted = np.minimum(count or DEFAULT_STREAMS, np.bincount(context, minlength=contexts))
    changes = is_short | (bool(count) & (at_all > wanted))
    if not changes.any():
        return scenario
    like = np.zeros(contexts, np.int32)
    like[streams.context[used]] = used
    more, base = add_streams(streams, like[changes], int(wanted.max()))
    target = np.full(program.size + 1, -1, np.int32)
    dealt = base[np.cumsum(changes)[context] - 1] + count_earlier(context) % wanted[context]
    target[firsts] = np.where(changes[context], dealt, -1)
    # A wait for the old stream that covered several chains now has to cover several streams.
    waits = program.has(SYNC) & (program.wait == WAIT_STREAM)
    opened = count_earlier(program.stream, opens & (target[:-1] >= 0))
    wide = waits & (opened - pick(opened, previous(program.stream, waits), 0) > 1)
    program = move(program, np.where(target[chain] >= 0, target[chain], program.stream))
    return replace(scenario, program=program.edit(wide, wait=WAIT_DEVICE), streams=more)


def inline_copies(program: Program) -> Array:
    """The bulk copies that share their stream with kernels."""
    computes = np.zeros(program.stream.max(initial=0) + 2, np.bool_)
    computes[program.stream[is_kernel(program)]] = True
    found: Array = is_bulk(program) & computes[program.stream]
    return found


def copy_stream(scenario: Scenario) -> Scenario:
    program = scenario.program
    moved = inline_copies(program)
    if not moved.any():
        return scenario
    old, lane, ops = np.unique(program.stream[moved]), program.lane, program.enqueues == OP
    more, base = add_streams(scenario.streams, old, 2)
    stream = program.stream.copy()
    stream[moved] = base[np.searchsorted(old, stream[moved])] + lane[moved]
    # Work waits for the upload before it, and a download for the work before it.
    before = previous(program.stream, ops & ~(moved & (lane == DOWN)))
    joins = ops & ~(moved & (lane == UP)) & (pick(stream, before, stream) != stream) & (program.needs < 0)
    joins = np.flatnonzero(joins)
    cost = program.cost[joins] + 2 * scenario.habits.mark_ns
    return replace(scenario, program=move(program.edit(joins, needs=before[joins], cost=cost), stream), streams=more)


def barriers(program: Program, streams: Streams) -> Array:
    """The actions in a legacy stream that stand between pieces of work in its context's blocking streams."""
    kind, context = pick(streams.kind, program.stream), pick(streams.context, program.stream)
    legacy = (kind == StreamKind.LEGACY) & ((program.enqueues == OP) | (program.enqueues == MARK)) & ~program.has(RIGID)
    beside: Array = (program.enqueues == OP) & (kind != StreamKind.LEGACY) & (kind != StreamKind.NON_BLOCKING)
    if not beside.any():
        return beside
    found: Array = legacy & (previous(context, beside) >= 0) & (following(context, beside) >= 0)
    return found


def no_default_stream(scenario: Scenario) -> Scenario:
    program, streams = scenario.program, scenario.streams
    between = barriers(program, streams)
    if not between.any():
        return scenario
    freed = np.zeros(streams.size + 1, np.bool_)
    freed[program.stream[between]] = True
    ops = program.enqueues == OP
    rows = np.flatnonzero(ops & freed[program.stream] & ~program.has(RIGID))
    stream = program.stream.copy()
    stream[rows] = partner_stream(program, streams, rows, ops & ~freed[program.stream])
    # Between a stream that only uploads and one that only downloads, the work stays in a stream of its own.
    upload, download = previous(program.thread, program.lane == UP), following(program.thread, program.lane == DOWN)
    apart = (program.lane[rows] >= SM) & (upload[rows] >= 0) & (download[rows] >= 0)
    apart &= (program.stream[upload[rows]] != program.stream[download[rows]]) & (stream[rows] == stream[upload[rows]])
    apart &= ~freed[program.stream[download[rows]]] & (upload[download[rows]] == upload[rows])
    stay = rows[apart]
    stream[stay] = program.stream[stay]
    program = program.edit(stay, needs=upload[stay]).edit(download[stay], needs=stay)
    kind = np.where(freed[:-1], StreamKind.NON_BLOCKING, streams.kind)
    return replace(scenario, program=move(program, stream), streams=streams.replace(kind=kind))
