"""Finding the stretches of a program whose chains can be cut anew."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import following, pick, previous, runs
from traceoverlap.core.trace import Array, Mask, Rows
from traceoverlap.graph.dataflow import opens_chain, per_chain, uses_several_engines
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    DOWN,
    NOTHING,
    OP,
    RIGID,
    SYNC,
    UNDIVIDED,
)
from traceoverlap.replay.scenario import Scenario

WORTH_SPLITTING_BYTES = 1 << 20


class Batches(NamedTuple):
    """A *batch* is the chains that a thread issues between two of its waits."""

    rows: Rows  # the actions in any batch
    batch: Array  # per row, counted from 0
    chain: Rows  # per row
    lockstep: Mask  # per batch: its chains are tiny and each has its own waits, which then stay with the chains

    @property
    def chain_counts(self) -> Array:
        """Per batch."""
        return np.bincount(self.batch[np.unique(self.chain, return_index=True)[1]])

    def only(self, batches: Mask) -> "Batches":
        kept = batches[self.batch]
        number = (np.cumsum(batches) - 1)[self.batch[kept]]
        return Batches(self.rows[kept], number, self.chain[kept], self.lockstep[batches])


def _can_be_cut(scenario: Scenario) -> Mask:
    """The operations of those chains that use several engines, and lie wholly in one thread and one context."""
    program, chain = scenario.program, scenario.flow.thread_chain
    context, ops = pick(scenario.streams.context, program.stream), program.enqueues == OP
    could_overlap = uses_several_engines(program, chain)
    stays_put = program.has(RIGID | UNDIVIDED) | (context != context[chain])
    # A thread that another one hands work to in the middle of a chain, as autograd's does, has only a part of it.
    next_op = np.where(ops, np.arange(program.size), following(program.thread, ops))
    resumed_at = next_op[(program.follows >= 0) & (next_op >= 0)]
    shared_chains = chain[resumed_at[~opens_chain(chain)[resumed_at]]]
    return np.asarray(could_overlap & (per_chain(chain, stays_put) == 0) & ~np.isin(chain, shared_chains))


def _batch_of_ops(scenario: Scenario, cuttable: Mask) -> Rows:
    """Per operation that can be cut, the first action of its batch. Waits between tiny chains do not end one."""
    program, chain, decisions = scenario.program, scenario.flow.thread_chain, scenario.flow.decisions
    thread, context = program.thread, pick(scenario.streams.context, program.stream)
    before = previous(thread, program.enqueues == OP)

    explicit_wait = (program.enqueues == NOTHING) & program.blocks
    blocking_download = program.has(BLOCKING_COPY) & (program.lane == DOWN)
    waits = explicit_wait | blocking_download | (decisions & program.blocks)
    waited = previous(thread, waits) >= np.maximum(before, 0)

    has_large_copy = per_chain(chain, program.bytes >= WORTH_SPLITTING_BYTES) > 0
    is_a_solver_iteration = per_chain(chain, decisions) > 0
    tiny = cuttable & ~has_large_copy & ~is_a_solver_iteration

    follows_a_like_chain = pick(cuttable, before, False) & (context == context[before])
    goes_on = follows_a_like_chain & (~waited | (tiny & tiny[before]))
    return runs(np.where(cuttable, thread, -1), opens_chain(chain) & ~goes_on)


def find_batches(scenario: Scenario) -> Batches:
    program, chain = scenario.program, scenario.flow.thread_chain
    ops, cuttable = program.enqueues == OP, _can_be_cut(scenario)
    batch = _batch_of_ops(scenario, cuttable)
    before, after = previous(program.thread, ops), following(program.thread, ops)
    call_in_a_batch = ~ops & (pick(batch, before) >= 0) & (pick(batch, before) == pick(batch, after))

    wait_between_chains = call_in_a_batch & program.has(SYNC) & (chain[before] != chain[after])
    chains = np.bincount(batch[cuttable & opens_chain(chain)], minlength=program.size)
    waits = np.bincount(batch[before[wait_between_chains]], minlength=program.size)
    lockstep = (chains >= 2) & (2 * waits >= chains - 1)

    rows = np.flatnonzero(cuttable | call_in_a_batch)
    last_op = np.where(ops[rows], rows, before[rows])
    firsts, number = np.unique(batch[last_op], return_inverse=True)
    return Batches(rows, number, chain[last_op], lockstep[firsts])
