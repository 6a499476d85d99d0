"""Fixes that move work to other streams: streams, copy-stream and no-default-stream."""

from dataclasses import replace

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.neighbours import count_earlier, following, pick, previous
from traceoverlap.core.schema import StreamKind
from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.dataflow import is_bulk, is_kernel, opens_chain, per_chain, uses_several_engines
from traceoverlap.graph.program import (
    DOWN,
    NOTHING,
    OP,
    RIGID,
    SM,
    SYNC,
    UP,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
    Streams,
)
from traceoverlap.replay.fixes.edits import add_streams, move, partner_stream
from traceoverlap.replay.scenario import Scenario

DEFAULT_STREAMS = 4


def pipeline_chains(scenario: Scenario) -> Rows:
    """Per action, its chain, for the chains that use several engines from one stream; otherwise -1."""
    chain = scenario.flow.stream_chain
    return np.where(uses_several_engines(scenario.program, chain), chain, -1)


def short_of_streams(scenario: Scenario, firsts: Rows, wanted: int) -> Mask:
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


def shared_by_threads(scenario: Scenario) -> Mask:
    """The operations in a stream to which several strands each bring their own uploads, kernels and downloads.

    A thread that only feeds or drains another's kernels does not count, and keeps such a stream as it is.
    """
    program, strand, ops = scenario.program, scenario.flow.strand, scenario.program.enqueues == OP
    if not strand.any():
        return np.zeros(program.size, np.bool_)
    user = np.full(program.size, -1, np.int32)  # a number for each pair of a stream and a strand
    user[ops], firsts = number_groups(program.stream[ops], strand[ops])
    stages = is_bulk(program) & (program.lane == UP), is_kernel(program), program.lane == DOWN
    stands_alone = np.all([per_chain(user, stage) > 0 for stage in stages], axis=0)
    users = np.bincount(program.stream[ops][firsts], minlength=scenario.streams.size)
    is_tied = per_chain(program.stream, ops & (~stands_alone | program.has(RIGID))) > 0
    return np.asarray(ops & (pick(users, program.stream) > 1) & ~is_tied)


def _stream_per_thread(scenario: Scenario, moved: Mask) -> Scenario:
    """Each strand gets a stream of its own, and its waits for the device become waits for that stream."""
    program, strand = scenario.program, scenario.flow.strand
    user, firsts = number_groups(program.stream[moved], strand[moved])
    more, new = add_streams(scenario.streams, program.stream[moved][firsts], 1)
    stream = program.stream.copy()
    stream[moved] = new[user]
    last_op = previous(strand, program.enqueues == OP)
    follows = (program.enqueues != OP) & pick(moved, last_op, False)
    goes_along = follows & (program.stream == program.stream[last_op])
    narrowed = follows & program.has(SYNC) & (program.wait == WAIT_DEVICE) & ~scenario.flow.trailing
    stream[goes_along | narrowed] = stream[last_op[goes_along | narrowed]]
    program = program.replace(stream=stream).edit(narrowed, wait=WAIT_STREAM)
    return replace(scenario, program=program, streams=more)


def spread(scenario: Scenario, count: int | None = None) -> Scenario:
    """Without a count, threads that share a stream get one each, and a context that already deals its chains over
    enough streams stays as it is."""
    if count is None and (shared := shared_by_threads(scenario)).any():
        return _stream_per_thread(scenario, shared)
    program, streams = scenario.program, scenario.streams
    chain = pipeline_chains(scenario)
    chain[per_chain(chain, program.has(RIGID)) > 0] = -1
    opens = opens_chain(chain)
    firsts = np.flatnonzero(opens)
    context, contexts = streams.context[program.stream[firsts]], int(streams.context.max(initial=0)) + 1
    used = np.unique(program.stream[firsts])
    is_short = np.bincount(context, short_of_streams(scenario, firsts, count or DEFAULT_STREAMS), contexts) > 0
    streams_in_use = np.bincount(streams.context[used], minlength=contexts)
    wanted = np.minimum(count or DEFAULT_STREAMS, np.bincount(context, minlength=contexts))
    has_more_than_asked_for = bool(count) & (streams_in_use > wanted)
    changes = is_short | has_more_than_asked_for
    if not changes.any():
        return scenario
    like = np.zeros(contexts, np.int32)
    like[streams.context[used]] = used
    more, base = add_streams(streams, like[changes], int(wanted.max()))
    target = np.full(program.size + 1, -1, np.int32)
    first_new_stream = base[np.cumsum(changes)[context] - 1]
    dealt = first_new_stream + count_earlier(context) % wanted[context]
    target[firsts] = np.where(changes[context], dealt, -1)
    # A wait for the old stream that covered several chains now has to cover several streams.
    waits = program.has(SYNC) & (program.wait == WAIT_STREAM)
    opened = count_earlier(program.stream, opens & (target[:-1] >= 0))
    wide = waits & (opened - pick(opened, previous(program.stream, waits), 0) > 1)
    program = move(program, np.where(target[chain] >= 0, target[chain], program.stream))
    return replace(scenario, program=program.edit(wide, wait=WAIT_DEVICE), streams=more)


def inline_copies(program: Program) -> Mask:
    """The bulk copies that share their stream with kernels, or with bulk copies of the other direction."""
    return np.asarray(is_bulk(program) & uses_several_engines(program, program.stream))


def copy_stream(scenario: Scenario) -> Scenario:
    program = scenario.program
    moved = inline_copies(program)
    if not moved.any():
        return scenario
    old, lane, ops = np.unique(program.stream[moved]), program.lane, program.enqueues == OP
    more, base = add_streams(scenario.streams, old, 2)
    stream = program.stream.copy()
    stream[moved] = base[np.searchsorted(old, stream[moved])] + lane[moved]
    # Work waits for the upload before it, and a download for the work before it in its own chain.
    downloads = moved & (lane == DOWN)
    before, in_chain = (previous(group, ops & ~downloads) for group in (program.stream, scenario.flow.stream_chain))
    before = np.where(downloads & (in_chain >= 0), in_chain, before)
    needs_earlier_work = ops & ~(moved & (lane == UP))
    now_elsewhere = pick(stream, before, stream) != stream
    joins = np.flatnonzero(needs_earlier_work & now_elsewhere & (program.needs < 0))
    cost = program.cost[joins] + 2 * scenario.call_costs.mark_ns
    return replace(scenario, program=move(program.edit(joins, needs=before[joins], cost=cost), stream), streams=more)


def barriers(program: Program, streams: Streams) -> Mask:
    """The actions in a legacy stream that stand between pieces of work in its context's blocking streams."""
    kind, context = pick(streams.kind, program.stream), pick(streams.context, program.stream)
    legacy = (kind == StreamKind.LEGACY) & (program.enqueues != NOTHING) & ~program.has(RIGID)
    in_blocking_stream = (kind != StreamKind.LEGACY) & (kind != StreamKind.NON_BLOCKING)
    beside: Mask = (program.enqueues == OP) & in_blocking_stream
    if not beside.any():
        return beside
    found: Mask = legacy & (previous(context, beside) >= 0) & (following(context, beside) >= 0)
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
    up, down = upload[rows], download[rows]
    kernel_between_copies = (program.lane[rows] >= SM) & (up >= 0) & (down >= 0) & (upload[down] == up)
    copies_have_own_streams = (program.stream[up] != program.stream[down]) & ~freed[program.stream[down]]
    stay = rows[kernel_between_copies & copies_have_own_streams & (stream[rows] == stream[up])]
    stream[stay] = program.stream[stay]
    program = program.edit(stay, needs=upload[stay]).edit(download[stay], needs=stay)
    kind = np.where(freed[:-1], StreamKind.NON_BLOCKING, streams.kind)
    return replace(scenario, program=move(program, stream), streams=streams.replace(kind=kind))
