"""How a program's data is cut into chunks now, and how its time depends on their number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.graph.dataflow import is_bulk, is_kernel
from traceoverlap.graph.program import OP
from traceoverlap.replay.fixes.batches import find_batches
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.chunk import FEW_BLOCKS
from traceoverlap.replay.fixes.order import depth_first
from traceoverlap.replay.replayer import Replayer
from traceoverlap.replay.scenario import Scenario
from traceoverlap.replay.weighted import Weighted

NEAR_BEST = 1.02  # the simplest choice within this factor of the best is the one to recommend
_FEW = 8  # a chain with more kernels or copies is unlikely to be a map over its data
_SMALL_CHUNK_BYTES = 8 << 20  # a larger copy outlasts its calls, even from Python


class Shape(NamedTuple):
    """The batch of chains, between two host waits, that moves the most data."""

    chunks: int
    bytes: int  # the largest copy of each chain, added up
    actions: int
    actions_per_count: int  # over all batches: how many actions each further chunk adds
    simple: bool  # the chains of all batches have few kernels and copies
    divisible: bool  # most of the kernel time is in kernels with enough blocks to deal out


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
    simple = all(np.bincount(chain, kind(program)[found.rows]).max() <= _FEW for kind in (is_kernel, is_bulk))
    kernels = found.rows[is_kernel(program)[found.rows]]
    divisible = (
        np.sum(program.work[kernels], where=program.fill[kernels] >= FEW_BLOCKS) >= program.work[kernels].sum() / 2
    )
    main = sizes.argmax()
    actions = int(np.count_nonzero(found.batch == main))
    return Shape(int(counts[main]), int(sizes[main]), actions, int(widths.sum()) + 1, bool(simple), bool(divisible))


def fewer_counts(shape: Shape) -> list[int]:
    """The smaller numbers of chunks that are worth trying, if the chunks are small."""
    if not shape.simple or shape.bytes // shape.chunks >= _SMALL_CHUNK_BYTES:
        return []
    return [count for count in (1, 2, 4, 8, 16, 32, 64) if 2 * count <= shape.chunks]


def best_count(replayer: Replayer | Weighted, others: Sequence[Fix], counts: Sequence[int]) -> int:
    times = [replayer.length([*others, Fix("chunk", count)]) for count in counts]
    return next(count for count, time in zip(counts, times, strict=True) if time <= NEAR_BEST * min(times))
