"""What is taken for granted about a program's data, since a trace holds no addresses.

A *chain* is uploads, then the kernels that use them, then the downloads of their results. The downloads may be issued
after the next chain's uploads. Chains are independent of each other, except where the host reads back a few bytes and
decides by them what to launch next.

A *strand* is a thread, together with the threads that it takes turns with.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceoverlap.core.neighbours import count_earlier, following, pick, previous, runs
from traceoverlap.core.schema import TINY_BYTES, OpKind
from traceoverlap.core.trace import Array, Mask, Rows
from traceoverlap.graph.program import AFTER_UPDATE, DOWN, OP, RIGID, UNDIVIDED, UP, Program

# An upload between a read-back and the next kernel may be made from that value, as a decoder's next token is, or be
# new data. Between TINY_BYTES and the larger of these a trace cannot tell,
# and predictions span both readings.
LIKELY_PARAMETERS, MAYBE_PARAMETERS = 1 << 16, 1 << 18
_SMALL_RESULT_BYTES = 1 << 18
_MOST_READ_BACKS = 8  # with no kernel between; more are data in pieces
_LOG_ENTRIES = 16  # read-backs in a burst, with next to no kernel between them, from which they are logging
_KERNELS_PER_ENTRY = 4  # the most that it takes to work out one logged value, such as a norm
_LOGGING_SHARE = 0.25  # of a strand's kernel time; more than that may be the program's real work
_MAIN_SHARE = 0.5  # more than that is
_SLIGHT_SHARE = 0.2  # of the kernel time per read-back; a copy that takes less is no stage of a pipeline
_STRUCTURE = ("enqueues", "kind", "bytes", "thread", "stream", "follows")


# The stages of a chain, in their order.
UPLOADING, COMPUTING, DOWNLOADING = 0, 1, 2
STAGES = 3


def stage_of(lane: Array) -> Array:
    """Whatever is no upload or download counts as computing."""
    return np.select([lane == UP, lane == DOWN], [np.int8(UPLOADING), np.int8(DOWNLOADING)], np.int8(COMPUTING))


def opens_chain(chain: Rows) -> Mask:
    """A chain goes by its first action. These are those actions."""
    return np.asarray(chain == np.arange(len(chain)))


def is_copy(program: Program) -> Mask:
    """The uploads and downloads that a fix may change."""
    return np.asarray((program.lane <= DOWN) & ~program.has(RIGID | UNDIVIDED))


def is_bulk(program: Program) -> Mask:
    """The copies that carry a chain's data."""
    return np.asarray((program.lane <= DOWN) & ~program.has(RIGID) & (program.bytes > TINY_BYTES))


def is_kernel(program: Program) -> Mask:
    return np.asarray((program.kind == OpKind.KERNEL) | (program.kind == OpKind.GRAPH))


def per_chain(chain: Rows, counted: Mask) -> Array:
    """Per action, how many of the counted actions its chain holds; 0 for an action in no chain."""
    counts = np.bincount(chain[counted & (chain >= 0)], minlength=chain.max(initial=0) + 1).astype(np.int32)
    return pick(counts, chain, 0)


def uses_several_engines(program: Program, chain: Rows) -> Mask:
    """The actions of those chains that have at least two of the three stages, so that two chains could overlap."""
    bulk = is_bulk(program)
    stages = bulk & (program.lane == UP), is_kernel(program), bulk & (program.lane == DOWN)
    return np.asarray(np.count_nonzero([per_chain(chain, stage) for stage in stages], axis=0) >= 2)


def _late_downloads(program: Program, group: Array) -> Mask:
    """The downloads that stand between an upload and its kernel. They fetch the result of the kernel before."""
    bulk, kernel = is_bulk(program), is_kernel(program)
    upload, download = bulk & (program.lane == UP), bulk & (program.lane == DOWN)
    last_kernel = previous(group, kernel)
    after_an_upload = download & (last_kernel >= 0) & (previous(group, upload) > last_kernel)
    if not after_an_upload.any():
        return np.asarray(after_an_upload)
    # Where uploads and downloads keep taking turns without a kernel, each pair is a chain of its own.
    upload_comes_next = pick(upload, following(group, upload | kernel), False)
    in_a_series = per_chain(last_kernel, after_an_upload & upload_comes_next) > 0
    return np.asarray(after_an_upload & ~in_a_series)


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
        """Per action, its strand. Threads that hand work back and forth, as PyTorch's and autograd's do, share one."""
        program = self.program
        threads = int(program.thread.max(initial=0)) + 1
        handed_over = np.flatnonzero(program.follows >= 0)
        taker, giver = program.thread[handed_over].astype(np.int64), program.thread[program.follows[handed_over]]
        taker, giver = np.divmod(np.unique(taker * threads + giver), threads)  # each pair of threads once
        also_gives = np.isin(taker, giver)
        strand_of_thread = np.arange(threads, dtype=np.int32)
        for one, other in zip(taker[also_gives], giver[also_gives], strict=True):
            strand_of_thread[strand_of_thread == strand_of_thread[one]] = strand_of_thread[other]
        return strand_of_thread[program.thread]

    @cached_property
    def _kernel_ns(self) -> Array:
        """Per strand, the time of its kernels."""
        return np.bincount(self.strand, self.program.work * is_kernel(self.program))

    def _chains(self, group: Array) -> Rows:
        program = self.program
        late = _late_downloads(program, group)
        source = previous(group, is_kernel(program))[late]
        group = np.where((program.enqueues == OP) & ~late, group, -1)
        # Memsets and tiny uploads belong to what follows them.
        has_a_stage = is_bulk(program) | is_kernel(program) | (program.lane == DOWN)
        stage = np.where(has_a_stage, program.lane, pick(program.lane, following(group, has_a_stage), DOWN))
        before = pick(stage, previous(group), UP)
        new_input = (stage == UP) & (before != UP)
        after_output = (before == DOWN) & (stage != DOWN)
        chain = runs(group, new_input | after_output)
        chain[late] = chain[source]
        return chain

    @cached_property
    def thread_chain(self) -> Rows:
        """For an operation, the first action of its chain within its thread; -1 for other actions."""
        return self._chains(self.program.thread)

    @cached_property
    def stream_chain(self) -> Rows:
        """The same within its stream."""
        return self._chains(self.program.stream)

    @cached_property
    def trailing(self) -> Mask:
        """The actions after which their strand issues no operation."""
        return np.asarray(following(self.strand, self.program.enqueues == OP) < 0)

    @cached_property
    def leads_to_input(self) -> Rows:
        """Per action, the upload of new input that it is or leads up to; otherwise -1.

        New input is the first large upload after a strand's other work, or any one if the strand only copies.
        An action leads up to it if no work lies between them.
        """
        program, strand = self.program, self.strand
        large_upload = is_bulk(program) & (program.lane == UP)
        other_work = (program.enqueues == OP) & (program.lane != UP)
        work = large_upload | other_work
        only_copies = (np.bincount(strand, is_kernel(program)) == 0)[strand]
        follows_an_upload = pick(large_upload, previous(strand, work), False)
        new_input = large_upload & (only_copies | ~follows_an_upload)
        next_work = np.where(work, np.arange(program.size, dtype=np.int32), following(strand, work))
        return np.where(pick(new_input, next_work, False), next_work, -1)

    def _steers_nothing(self, reads: Mask) -> Mask:
        """Which read-backs come many in a burst, with a few short kernels before each, beside the program's main work.

        Logging does that, and so does an optimizer that reads a norm for each parameter. A solver's bursts take more
        of the time, or vary in length with the values that it reads.
        """
        program, strand, kernel = self.program, self.strand, is_kernel(self.program)
        kernels_so_far, last_read = count_earlier(strand, kernel), previous(strand, reads)
        kernels_since_last = kernels_so_far - pick(kernels_so_far, last_read)
        opens_a_burst = (last_read < 0) | (kernels_since_last > _KERNELS_PER_ENTRY)
        burst = runs(np.where(reads, strand, -1), opens_a_burst)
        length = per_chain(burst, reads)
        in_long_burst = length >= _LOG_ENTRIES
        if not in_long_burst.any():
            return in_long_burst
        kernel_in_burst = kernel & pick(in_long_burst & ~opens_a_burst, following(strand, reads), False)
        burst_ns = np.bincount(strand, program.work * kernel_in_burst)
        firsts = in_long_burst & opens_chain(burst)
        as_long_as_the_last = firsts & (pick(length, previous(strand, firsts)) == length)
        keeps_its_length = 2 * np.bincount(strand, as_long_as_the_last) >= np.bincount(strand, firsts)
        works_elsewhere = burst_ns < np.where(keeps_its_length, _MAIN_SHARE, _LOGGING_SHARE) * self._kernel_ns
        return np.asarray(in_long_burst & works_elsewhere[strand])

    @cached_property
    def decisions(self) -> Mask:
        """The actions that the host needs in order to decide what to launch, so that no fix may skip their waits.

        They reach from a small read-back up to the next kernel, unless new data is uploaded between the two. A
        read-back of over a few kB counts only if it is short beside the kernels, and those go on in the same stream.
        """
        program, kernel, bulk = self.program, is_kernel(self.program), is_bulk(self.program)
        reads: Mask = (program.lane == DOWN) & (program.bytes <= _SMALL_RESULT_BYTES)
        if not reads.any():
            return reads
        strand, bulk_upload = self.strand, bulk & (program.lane == UP)
        kernel_ns_per_read = self._kernel_ns / np.maximum(np.bincount(strand[reads], minlength=len(self._kernel_ns)), 1)
        slight = program.work < _SLIGHT_SHARE * kernel_ns_per_read[strand]
        new_data = bulk_upload & ((program.bytes > self.parameter_bytes) | ~slight)
        next_work = following(strand, kernel | new_data)
        kernel_comes_next = pick(kernel, next_work, False)

        same_stream = pick(program.stream, previous(strand, kernel)) == pick(program.stream, next_work)
        no_upload_next = following(strand, bulk_upload) != following(strand, kernel | bulk)
        reads &= (program.bytes <= TINY_BYTES) | (same_stream & slight & no_upload_next)

        bulk_result = bulk & ~bulk_upload & ~reads
        ends_a_decision = kernel | new_data | bulk_result
        few_in_a_row = per_chain(runs(strand, ends_a_decision), reads) <= _MOST_READ_BACKS
        reads &= few_in_a_row & ~self._steers_nothing(reads) & ~program.has(AFTER_UPDATE)

        since_a_read = reads | pick(reads, previous(strand, reads | ends_a_decision), False)
        return np.asarray(since_a_read & ~ends_a_decision & kernel_comes_next)
