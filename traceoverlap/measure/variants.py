"""Programs that time several ways of doing the same work, one after another, as samples and course work do.

A *round* begins with an upload to an idle GPU that has done more than upload. A *pass* is rounds in a row that together
move as much as the largest round. Passes with the same schedule are repeats of one *variant*.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import TINY_BYTES, Memory, OpKind
from traceoverlap.core.trace import Rows

_MOST_VARIANTS = 8
_MOST_ROUNDS = 10_000  # a run with more is a loop


class Schedule(NamedTuple):
    uploads: int
    streams: int
    pageable: bool
    stage_by_stage: bool  # every upload was issued before the first of several kernels


class Variant(NamedTuple):
    schedule: Schedule
    start_ns: int  # of its fastest pass
    end_ns: int
    passes: int = 1

    @property
    def time_ns(self) -> int:
        return self.end_ns - self.start_ns


def _bytes(outline: Outline, rows: Rows, kind: OpKind) -> int:
    return int(np.sum(outline.bytes[rows], where=outline.kind[rows] == kind))


def _rounds(outline: Outline) -> list[Rows]:
    """Of the kernels and the large copies."""
    copies = ((outline.kind == OpKind.UPLOAD) | (outline.kind == OpKind.DOWNLOAD)) & (outline.bytes > TINY_BYTES)
    rows = np.flatnonzero(copies | (outline.kind == OpKind.KERNEL))
    is_upload, done = outline.kind[rows] == OpKind.UPLOAD, outline.end[rows]
    np.maximum.accumulate(done, out=done)
    opens = np.flatnonzero(is_upload[1:] & ~is_upload[:-1]) + 1
    opens = opens[outline.start[rows[opens]] >= done[opens - 1]]  # the GPU was idle
    return np.split(rows, opens) if len(opens) < _MOST_ROUNDS else []


def _passes(outline: Outline, rounds: list[Rows]) -> Iterator[Rows]:
    """Rounds that fit into no pass, such as a small warm-up, are left out."""
    sizes = [_bytes(outline, rows, OpKind.UPLOAD) for rows in rounds]
    largest, first, total = max(sizes, default=0), 0, 0
    for last, size in enumerate(sizes):
        total += size
        while total > largest or (first < last and not sizes[first]):
            total, first = total - sizes[first], first + 1
        if largest and total == largest:
            rows = np.concatenate(rounds[first : last + 1])
            downloads = np.flatnonzero(outline.kind[rows] == OpKind.DOWNLOAD)
            yield rows[: downloads[-1] + 1] if len(downloads) else rows
            first, total = last + 1, 0


def _as_variant(outline: Outline, rows: Rows) -> Variant:
    uploads, kernels = (rows[outline.kind[rows] == kind] for kind in (OpKind.UPLOAD, OpKind.KERNEL))
    stage_by_stage = len(kernels) > 1 and outline.issued[uploads].max() < outline.issued[kernels].min()
    streams = len(np.unique(outline.stream[rows]))
    pageable = (outline.memory[uploads] == Memory.PAGEABLE).any()
    schedule = Schedule(len(uploads), streams, bool(pageable), bool(stage_by_stage and streams > 1))
    start_ns = outline.issued[rows].min()
    return Variant(schedule, int(start_ns), int(outline.end[rows].max()))


def _work(outline: Outline, rows: Rows) -> tuple[int, frozenset[int]]:
    """What passes over the same input have in common: the size of their output, and their kernels' names."""
    names = outline.name[rows[outline.kind[rows] == OpKind.KERNEL]]
    return _bytes(outline, rows, OpKind.DOWNLOAD), frozenset(np.unique(names).tolist())


def find_variants(outline: Outline) -> list[Variant]:
    """In the order of time. There are none unless two or more hold most of the time of the copies and kernels."""
    rounds = _rounds(outline)
    passes = list(_passes(outline, rounds))
    if len(passes) < 2 or len({_work(outline, rows) for rows in passes}) > 1:
        return []
    took = outline.end - outline.start
    if 2 * sum(took[rows].sum() for rows in passes) < sum(took[rows].sum() for rows in rounds):
        return []
    each = (_as_variant(outline, rows) for rows in passes)
    repeats = [list(like) for _, like in groupby(each, lambda one: one.schedule)]
    variants = [min(like, key=lambda one: one.time_ns)._replace(passes=len(like)) for like in repeats]
    one_after_another = len({one.schedule for one in variants}) == len(variants)
    return variants if one_after_another and 2 <= len(variants) <= _MOST_VARIANTS else []
