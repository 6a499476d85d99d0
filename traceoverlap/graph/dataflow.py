"""What is taken for granted about a program's data, since a trace holds no addresses.

A chain is uploads, then the kernels that use them, then the downloads of their results. Chains are independent of
each other, except where the host reads back a few bytes and decides by them what to launch next.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array
from traceoverlap.graph.neighbours import count_earlier, following, pick, previous, runs
from traceoverlap.graph.program import DOWN, OP, RIGID, UNDIVIDED, UP, Program

TINY_BYTES = 4_096  # a copy of up to this size carries parameters or a verdict, not a chain's data
# An upload between a read-back and the next kernel may be made from that value, as a decoder's next token is, or be
# new data. Between the two outer sizes a trace cannot tell, and predictions span both readings.
SURELY_PARAMETERS, LIKELY_PARAMETERS, MAYBE_PARAMETERS = TINY_BYTES, 1 << 16, 1 << 18
_SMALL_RESULT_BYTES = 1 << 18
_MOST_READ_BACKS = 8  # with no kernel between; more are data in pieces
_LOG_ENTRIES = 16  # read-backs in a burst, with next to no kernel between them, from which they are logging
_KERNELS_PER_ENTRY = 4
_STRUCTURE = ("enqueues", "kind", "bytes", "thread", "stream", "follows")


def is_copy(program: Program) -> Array:
    """The uploads and downloads that a fix may change."""
    return np.asarray((program.lane <= DOWN) & ~program.has(RIGID | UNDIVIDED))


def is_bulk(program: Program) -> Array:
    """The copies that carry a chain's data."""
    return np.asarray((program.lane <= DOWN) & ~program.has(RIGID) & (program.bytes > TINY_BYTES))


def is_kernel(program: Program) -> Array:
    return np.asarray((program.kind == OpKind.KERNEL) | (program.kind == OpKind.GRAPH))


def per_chain(chain: Array, counted: Array) -> Array:
    """Per action, how many of the counted actions its chain holds."""
    counts: Array = np.bincount(chain[counted & (chain >= 0)], minlength=len(chain) + 1).astype(np.int32)[chain]
    return counts


@dataclass(frozen=True, eq=False)
class DataFlow:
    """Each guess is made once, when it is first asked for. Arrays have an entry per action."""

    program: Program
    parameter_bytes: int = LIKELY_PARAMETERS

    def fits(self, program: Program) -> bool:
        """Whether a changed program still has the same operations in the same places."""
        return all(getattr(program, name) is getattr(self.program, name) for name in _STRUCTURE)

    @cached_property
    def strand(self) -> Array:
        """Threads that hand work back and forth, as PyTorch's do with autograd's, count as one."""
        program = self.program
        takers = np.flatnonzero(program.follows >= 0)
        count = int(program.thread.max(initial=0)) + 1
        pairs = np.unique(program.thread[takers].astype(np.int64) * count + program.thread[program.follows[takers]])
        taker, giver = np.divmod(pairs, count)
        joined = np.arange(count, dtype=np.int32)
        for one, other in zip(taker[np.isin(taker, giver)], giver[np.isin(taker, giver)], strict=True):
            joined[joined == joined[one]] = joined[other]
        return np.asarray(joined[program.thread])

    def _chains(self, group: Array) -> Array:
        program = self.program
        group = np.where(program.enqueues == OP, group, -1)
        # Memsets and tiny uploads belong to what follows them.
        has_a_stage = is_bulk(program) | is_kernel(program) | (program.lane == DOWN)
        stage = np.where(has_a_stage, program.lane, pick(program.lane, following(group, has_a_stage), DOWN))
        before = pick(stage, previous(group), UP)
        new_input, after_output = (stage == UP) & (before != UP), (before == DOWN) & (stage != DOWN)
        return runs(group, new_input | after_output)

    @cached_property
    def thread_chain(self) -> Array:
        """For an operation, the first action of its chain within its thread; -1 for other actions."""
        return self._chains(self.program.thread)

    @cached_property
    def stream_chain(self) -> Array:
        """The same within its stream."""
        return self._chains(self.program.stream)

    @cached_property
    def trailing(self) -> Array:
        """The actions after which their strand issues no operation."""
        return np.asarray(following(self.strand, self.program.enqueues == OP) < 0)

    @cached_property
    def leads_to_input(self) -> Array:
        """The first large upload since its strand's last kernel, for that upload and the actions that lead up to it
        with no other work between; -1 for other actions."""
        program, strand = self.program, self.strand
        data = is_bulk(program) & (program.lane == UP)
        work = data | ((program.enqueues == OP) & (program.lane != UP))
        only_copies = (np.bincount(strand, is_kernel(program)) == 0)[strand]
        opens = data & (only_copies | ~pick(data, previous(strand, work), False))
        next_work = np.where(work, np.arange(program.size, dtype=np.int32), following(strand, work))
        return np.where(pick(opens, next_work, False), next_work, -1)

    def _is_logging(self, reads: Array) -> Array:
        """A long burst of read-backs, each after a few slight kernels, in a program that does its work elsewhere."""
        program, strand, kernel = self.program, self.strand, is_kernel(self.program)
        kernels_so_far = count_earlier(strand, kernel)
        since_last = kernels_so_far - pick(kernels_so_far, previous(strand, reads), -_KERNELS_PER_ENTRY - 1)
        burst = runs(np.where(reads, strand, -1), since_last > _KERNELS_PER_ENTRY)
        entries = per_chain(burst, reads) >= _LOG_ENTRIES
        within = kernel & pick(entries & (burst != np.arange(program.size)), following(strand, reads), False)
        slight = np.bincount(strand, program.work * within) < np.bincount(strand, program.work * kernel) / 4
        return np.asarray(entries & slight[strand])

    @cached_property
    def decisions(self) -> Array:
        """From a small read-back up to the next kernel, with no new data between: the host needs that value.

        Over a few kB, it must also be slight beside the kernels, and they must go on in the same stream.
        """
        program, kernel = self.program, is_kernel(self.program)
        reads: Array = (program.lane == DOWN) & (program.bytes <= _SMALL_RESULT_BYTES)
        if not reads.any():
            return reads
        strand, upload = self.strand, program.lane == UP
        kernel_ns, read_count = np.bincount(strand, program.work * kernel), np.bincount(strand, reads)
        slight = program.work < (kernel_ns / np.maximum(read_count, 1) / 5)[strand]
        new_data = is_bulk(program) & upload & ((program.bytes > self.parameter_bytes) | ~slight)
        after = following(strand, kernel | new_data)
        same_stream = pick(program.stream, previous(strand, kernel)) == pick(program.stream, after)
        no_input_between = following(strand, is_bulk(program) & upload) != following(strand, kernel | is_bulk(program))
        reads &= (program.bytes <= TINY_BYTES) | (same_stream & slight & no_input_between)
        ends_it = kernel | new_data | (is_bulk(program) & ~upload & ~reads)
        stretch = runs(strand, ends_it)
        reads &= (per_chain(stretch, reads) <= _MOST_READ_BACKS) & ~self._is_logging(reads)
        since_a_read = reads | pick(reads, previous(strand, reads | ends_it), False)
        return np.asarray(since_a_read & ~ends_it & pick(kernel, after, False))
