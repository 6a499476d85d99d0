"""Finding the stretches of a program whose chains can be cut anew."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import is_bulk, is_kernel, per_chain
from traceoverlap.graph.neighbours import following, pick, previous, runs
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
    """The stretches of chains that are cut anew, each between two host waits. Columns are per action of theirs."""

    rows: Array
    batch: Array  # counts from 0
    chain: Array
    lockaction: Array  # per batch: its chains are tiny and each has its own waits, which then stay with the chains

    @property
    def chain_counts(self) -> Array:
        """Per batch."""
        return np.bincount(self.batch[np.unique(self.chain, return_index=True)[1]])

    def only(self, batches: Array) -> "Batches":
        kept = batches[self.batch]
        number = (np.cumsum(batches) - 1)[self.batch[kept]]
        return Batches(self.rows[kept], number, self.chain[kept], self.lockaction[batches])


def find_batches(scenario: Scenario) -> Batches:
    program = scenario.program
    context = pick(scenario.streams.context, program.stream)
    ops, thread, actions = program.enqueues == OP, program.thread, np.arange(program.size)
    chain = scenario.flow.thread_chain
    bulk = is_bulk(program)
    decided = scenario.flow.decisions
    whole = (per_chain(chain, bulk) > 0) & (per_chain(chain, is_kernel(program)) > 0)
    whole &= per_chain(chain, program.has(RIGID | UNDIVIDED) | (context != context[chain])) == 0
    # A chain that another thread takes part in, as autograd's does, is more than this thread's actions.
    taken_over = program.follows >= 0
    goes_on_after = np.where(ops, actions, following(thread, ops))[taken_over]
    whole[np.isin(chain, chain[goes_on_after[(goes_on_after >= 0) & (chain[goes_on_after] != goes_on_after)]])] = False
    tiny = whole & (per_chain(chain, program.bytes >= WORTH_SPLITTING_BYTES) == 0)
    tiny &= per_chain(chain, decided) == 0  # the iterations of a solver cannot be merged
    before, after = previous(thread, ops), following(thread, ops)
    stops = ((program.enqueues == NOTHING) & program.blocks) | (program.has(BLOCKING_COPY) & (program.lane == DOWN))
    stops |= decided & program.blocks
    waited = previous(thread, stops) >= np.maximum(before, 0)
    goes_on = pick(whole, before, False) & (context == context[before]) & (~waited | (tiny & tiny[before]))
    batch = runs(np.where(whole, thread, -1), (chain == actions) & ~goes_on)
    inside = ~ops & (pick(batch, before) >= 0) & (pick(batch, before) == pick(batch, after))
    syncs = inside & program.has(SYNC) & (chain[before] != chain[after])
    count = np.bincount(batch[whole & (chain == actions)], minlength=program.size)
    lockaction = (count >= 2) & (2 * np.bincount(batch[before[syncs]], minlength=program.size) >= count - 1)
    rows = np.flatnonzero(whole | inside)
    member = np.where(ops[rows], rows, before[rows])
    firsts, number = np.unique(batch[member], return_inverse=True)
    return Batches(rows, number, chain[member], lockaction[firsts])
