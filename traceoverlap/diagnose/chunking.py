"""How a program's data is cut into chunks now, and how its time depends on their number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Rows
from traceoverlap.graph.dataflow import is_bulk, is_kernel
from traceoverlap.graph.program import OP, ROUND_TRIP, Program
from traceoverlap.replay.fixes.batches import find_batches
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.chunk import FEW_BLOCKS
from traceoverlap.replay.fixes.order import depth_first
from traceoverlap.replay.replayer import Replayer
from traceoverlap.replay.scenario import Scenario
from traceoverlap.replay.weighted import Weighted

NEAR_BEST = 1.02  # the simplest choice within this factor of the best is the one to recommend
_FEW = 8  # a chain with more kernels or copies is unlikely to be a map over its data
_FEWER = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_MUCH = 0.2  # of the bytes
_SMALL_CHUNK_BYTES = 8 << 20  # a larger copy outlasts its calls, even from Python


class Shape(NamedTuple):
    """The batch of chains, between two host waits, that moves the most data."""

    chunks: int
    bytes: int  # the largest copy of each chain, added up
    actions: int
    actions_per_count: int  # over all batches: how many actions each further chunk adds
    simple: bool  # the chains of all batches could be pieces of an array
    fewest_chunks: int  # of a batch that moves much of the data
    divisible: bool  # most of the kernel time is in kernels with enough blocks to deal out


def _could_be_pieces(program: Program, rows: Rows, chain: Rows, first: Rows, largest: Array) -> bool:
    """Whether some chains could be chunks, and are not the batches of a model, requests, or the steps of a solver.

    `chain` numbers the chain of each of the `rows`. Per chain, `first` is its first action, and `largest` the bytes of
    its largest copy.
    """
    is_short = all(np.bincount(chain, kind(program)[rows]).max() <= _FEW for kind in (is_kernel, is_bulk))
    holds_a_graph = (program.kind[rows] == OpKind.GRAPH).any()  # of any number of kernels
    carries_state = program.has(ROUND_TRIP)[rows].any()
    sizes_are_mixed = len(np.unique(largest)) > _FEW
    threads_serve = np.count_nonzero(np.bincount(program.thread[first]) > _FEW) > 1
    return bool(is_short and not (holds_a_graph or carries_state or sizes_are_mixed or threads_serve))


def shape_of(scenario: Scenario) -> Shape | None:
    ordered = depth_first(scenario)
    program, found = ordered.program, find_batches(ordered)
    if not len(found.rows):
        return None
    _, first, chain = np.unique(found.chain, return_index=True, return_inverse=True)
    largest = np.zeros(len(first), np.int64)
    np.maximum.at(largest, chain, program.bytes[found.rows])
    sizes, counts = np.bincount(found.batch[first], largest), np.bincount(found.batch[first])
    widths = np.bincount(found.batch, program.enqueues[found.rows] == OP) / counts
    simple = _could_be_pieces(program, found.rows, chain, found.rows[first], largest)
    by_count = np.argsort(counts)
    fewest = counts[by_count[np.searchsorted(np.cumsum(sizes[by_count]), _MUCH * sizes.sum())]]
    kernels = found.rows[is_kernel(program)[found.rows]]
    divisible = (
        np.sum(program.work[kernels], where=program.fill[kernels] >= FEW_BLOCKS) >= program.work[kernels].sum() / 2
    )
    main = sizes.argmax()
    actions = int(np.count_nonzero(found.batch == main))
    return Shape(
        int(counts[main]), int(sizes[main]), actions, int(widths.sum()) + 1, simple, int(fewest), bool(divisible)
    )


def fewer_counts(shape: Shape) -> list[int]:
    """The smaller numbers of chunks that are worth trying, if the chunks are small."""
    if not shape.simple or shape.bytes // shape.chunks >= _SMALL_CHUNK_BYTES:
        return []
    return [count for count in _FEWER if 2 * count <= shape.fewest_chunks]


def splits(scenario: Scenario, fix: Fix) -> bool:
    """Whether `chunk=N` makes more chunks than there are."""
    shape = shape_of(scenario)
    return shape is not None and shape.fewest_chunks < int(fix.value or 0)


def best_count(replayer: Replayer | Weighted, others: Sequence[Fix], counts: Sequence[int]) -> int:
    times = [replayer.length([*others, Fix("chunk", count)]) for count in counts]
    return next(count for count, time in zip(counts, times, strict=True) if time <= NEAR_BEST * min(times))
