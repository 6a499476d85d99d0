"""Choosing the stretches of a run that are diagnosed, and the time that each stands for.

The run is cut where its kind of work changes. A short piece stands for itself. A long one is cut into blocks of whole
steps, the blocks are sorted into kinds by what their time goes into, and the most typical of each kind stands for it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, between, union
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import Memory, OpKind
from traceoverlap.core.trace import Array, Times
from traceoverlap.structure.tree import Tree

WHOLE_OPS = 40_000  # a piece with up to this many operations stands for itself
# A fix cannot overlap a block's first step with the one before, so a block has many steps unless they are large.
BLOCK_OPS = 4_000, 16_000
_BLOCK_STEPS = 8, 64
_LARGEST_BLOCK_OPS = 100_000
_MOST_KINDS, _MOST_RARE_KINDS = 8, 4
_CONTENTS = 65_521  # pairs of a name and a stream are hashed into this many codes
_CANDIDATES = 256
_DIFFERENT = 0.01  # of a piece's time, weighted by how much it differs; a kind that accounts for less is none
_KERNEL_GROUPS = 6  # by name: blocks that keep the GPU equally busy may still run other kernels
_CALL_NS = 5_000  # so that the number of operations counts as a share of the time too
_OWN_PIECE = 0.05  # of the time after set-up; a shorter turn of another loop stays in the piece around it


class Sample(NamedTuple):
    start_ns: int
    end_ns: int
    stands_for: Intervals  # itself, and the blocks of its kind
    steady: bool

    @property
    def weight(self) -> float:
        return self.stands_for.length / max(self.end_ns - self.start_ns, 1)


def _has_work(outline: Outline, start_ns: int, end_ns: int) -> bool:
    first, stop = np.searchsorted(outline.start, [start_ns, end_ns])
    return bool((outline.kind[first:stop] != OpKind.MIGRATION).any())


def _pieces(outline: Outline, tree: Tree, steady_apart: bool) -> list[tuple[int, int]]:
    """The window, cut around the steady part and around other loops. A piece without work joins the next."""
    cuts = [*np.concatenate(tree.steady)] if steady_apart else []
    least_ns = _OWN_PIECE * tree.work.length
    for part in tree.parts:
        if part.kind == "steps" and part.loop != tree.main:
            cuts += [edge for start, end in part.spans.pairs() if end - start >= least_ns for edge in (start, end)]
    edges = [tree.start_ns]
    for cut in sorted(map(int, cuts)):
        if _has_work(outline, edges[-1], cut) and _has_work(outline, cut, tree.end_ns):
            edges.append(cut)
    return list(pairwise([*edges, tree.end_ns]))


def _block_edges(starts: Times, tree: Tree, start_ns: int, end_ns: int) -> Times:
    """`starts` are those of the piece's operations. Where there are no steps, blocks end after so many of them."""
    ends = tree.loops[tree.main].end if tree.main is not None else np.zeros(0, np.int64)
    ends = ends[(ends > start_ns) & (ends < end_ns)]
    step_ops = max(np.median(np.diff(np.searchsorted(starts, ends))), 1) if len(ends) > 1 else 1
    block_ops = np.clip(_BLOCK_STEPS[1] * step_ops, *BLOCK_OPS)
    block_ops = int(min(max(block_ops, _BLOCK_STEPS[0] * step_ops), _LARGEST_BLOCK_OPS))
    block_steps = max(round(block_ops / step_ops), 1)
    edges = np.concatenate([[start_ns], ends[block_steps - 1 : -(block_steps // 2) or None : block_steps], [end_ns]])
    first, stop = np.searchsorted(starts, edges[:-1]), np.searchsorted(starts, edges[1:])
    too_large = stop - first > 3 * block_ops
    more = (
        starts[one + block_ops : other - block_ops : block_ops]
        for one, other in zip(first[too_large], stop[too_large], strict=True)
    )
    edges = np.unique(np.concatenate([edges, *more]))
    has_ops = np.diff(np.searchsorted(starts, edges)) > 0
    return np.concatenate([[start_ns], edges[:-1][has_ops][1:], [end_ns]])


def _profiles(outline: Outline, edges: Times) -> Array:
    """Per block, the shares of its time that go into each sort of operation, and into waiting after each."""
    rows = []
    for start_ns, (first, stop) in zip(edges, pairwise(np.searchsorted(outline.start, edges).tolist()), strict=False):
        kind, pageable = outline.kind[first:stop], outline.memory[first:stop] == Memory.PAGEABLE
        sort = np.where(
            kind == OpKind.KERNEL, 2 * len(OpKind) + outline.name[first:stop] % _KERNEL_GROUPS, 2 * kind + pageable
        )
        start, end = outline.start[first:stop], outline.end[first:stop]
        before = np.maximum(np.arange(first, stop) - 1, 0)
        idle = np.maximum(start - np.maximum.accumulate(np.append(start_ns, end[:-1])), 0)
        busy = np.bincount(sort, end - start, 2 * len(OpKind) + _KERNEL_GROUPS)
        rows.append([*busy, *np.bincount(outline.kind[before], idle, len(OpKind)), (stop - first) * _CALL_NS])
    shares = np.array(rows) / np.diff(edges)[:, None]
    return np.asarray(np.minimum(shares[:, shares.any(axis=0)], len(outline.gpu_names) * 2))


def _kinds(profiles: Array, wall: Times) -> Array:
    """For each block, the block that stands for it. Each new one is the one that takes the most difference out."""
    instants = np.linspace(0, wall.sum(), _CANDIDATES, endpoint=False)
    candidates = np.unique(np.searchsorted(np.cumsum(wall), instants, "right"))
    distance = np.array([np.abs(profiles - profiles[one]).sum(axis=1) for one in candidates])
    chosen: list[int] = []
    nearest = np.full(len(wall), distance.max() + 1)
    while len(chosen) < _MOST_KINDS:
        gains = np.maximum(nearest - distance, 0) @ wall
        if chosen and gains.max() < _DIFFERENT * wall.sum():
            break
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distance[chosen[-1]])
    return np.asarray(candidates[chosen][distance[chosen].argmin(axis=0)])


def _with_rare_kinds(outline: Outline, edges: Times, standing_in: Array) -> Array:
    """A block with an operation, or one in a stream, that no chosen block has stands for itself, however short."""
    places = np.searchsorted(outline.start, edges).tolist()

    def contents(block: int) -> Array:
        rows = slice(places[block], places[block + 1])
        return np.asarray((outline.name[rows] * np.int64(1_009) + outline.stream[rows]) % _CONTENTS)

    seen, standing_in, more = np.zeros(_CONTENTS, np.bool_), standing_in.copy(), 0
    for block in np.unique(standing_in):
        seen[contents(block)] = True
    for block in range(len(standing_in)):
        if more < _MOST_RARE_KINDS and not seen[contents(block)].all():
            seen[contents(block)], standing_in[block], more = True, block, more + 1
    return standing_in


def _samples_of(outline: Outline, tree: Tree, start_ns: int, end_ns: int, in_full: bool) -> Iterator[Sample]:
    piece = between(start_ns, end_ns)
    steady = 2 * tree.steady.intersect(piece).length > piece.length
    starts = outline.start[slice(*np.searchsorted(outline.start, [start_ns, end_ns]))]
    if in_full or len(starts) <= WHOLE_OPS:
        yield Sample(start_ns, end_ns, piece, steady)
        return
    edges = _block_edges(starts, tree, start_ns, end_ns)
    standing_in = _with_rare_kinds(outline, edges, _kinds(_profiles(outline, edges), np.diff(edges)))
    if 2 * len(np.unique(standing_in)) > len(standing_in):  # sampling would save too little
        yield Sample(start_ns, end_ns, piece, steady)
        return
    for block in np.unique(standing_in):
        alike = standing_in == block
        yield Sample(int(edges[block]), int(edges[block + 1]), union(edges[:-1][alike], edges[1:][alike]), steady)


def choose_samples(outline: Outline, tree: Tree, *, steady_apart: bool, in_full: bool = False) -> list[Sample]:
    """Together they stand for every nanosecond of the window, once."""
    pieces = _pieces(outline, tree, steady_apart)
    return [sample for piece in pieces for sample in _samples_of(outline, tree, *piece, in_full)]
