"""The operations of the busiest GPU in the order of issue. Loops are looked for in this sequence."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.frameworks import UPDATING_KERNEL
from traceoverlap.core.neighbours import pick
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import KERNEL_KINDS, TINY_BYTES, OpKind
from traceoverlap.core.trace import Array, Mask, Rows, Times

_HELPER = 0.25  # of the busiest thread's kernel time; a thread with less, such as a loader's, has a rhythm of its own


@dataclass(frozen=True, eq=False)
class Sequence:
    """Each array has an entry per operation, unless its comment says otherwise."""

    symbol: Array  # the same number for operations of one name, but copies of a few bytes have their own
    kind: Array
    bytes: Array
    line: Array | None
    issued: Times
    start: Times
    end: Times
    done: Times  # entry i is when all operations before the i-th had ended
    updating_symbols: Rows  # those of an optimizer's kernels

    @property
    def size(self) -> int:
        return len(self.symbol)

    @cached_property
    def symbol_count(self) -> int:
        return int(self.symbol.max()) + 1

    @cached_property
    def is_kernel(self) -> Mask:
        return np.asarray((self.kind == OpKind.KERNEL) | (self.kind == OpKind.GRAPH))

    @cached_property
    def kernel_ns_before(self) -> Times:
        """Entry i is the time of the kernels before the i-th operation."""
        totals = np.zeros(self.size + 1, np.int64)
        np.subtract(self.end, self.start, out=totals[1:], where=self.is_kernel)
        before: Times = frozen(np.cumsum(totals, out=totals))
        return before

    @cached_property
    def first_runs(self) -> Rows:
        """The kernels that run for the first time."""
        first = np.full(self.symbol_count, self.size)
        np.minimum.at(first, self.symbol, np.arange(self.size))
        first = np.sort(first[first < self.size])
        return np.asarray(first[self.is_kernel[first]])

    @cached_property
    def uploads(self) -> Rows:
        return np.flatnonzero(self.kind == OpKind.UPLOAD)

    @cached_property
    def updates(self) -> Rows:
        return np.flatnonzero(np.isin(self.symbol, self.updating_symbols, kind="table"))

    @cached_property
    def copies(self) -> Rows:
        """The operations that cross the link."""
        return np.flatnonzero((self.kind >= OpKind.UPLOAD) & (self.kind <= OpKind.PEER))

    def only(self, places: Rows) -> "Sequence":
        """Some operations as if nothing lay between them."""
        line = None if self.line is None else self.line[places]
        done = frozen(np.append(0, np.cumsum(self.done[places + 1] - self.done[places])))
        issued, start, end = (values[places] for values in (self.issued, self.start, self.end))
        return Sequence(
            frozen(self.symbol[places]),
            self.kind[places],
            self.bytes[places],
            line,
            issued,
            start,
            end,
            done,
            self.updating_symbols,
        )


class Roles(NamedTuple):
    """The operations of the process and GPU with the most kernel time, by the threads that issued them."""

    leading: Mask
    helping: Mask


def roles(outline: Outline) -> Roles:
    own = outline.stream >= 0
    several_owners = outline.owners.max(initial=0) > 0
    several_threads = outline.thread is not None and outline.thread.min() < outline.thread.max()
    if not (several_owners or several_threads):
        return Roles(own, np.zeros(outline.size, np.bool_))
    kernel_ns = (outline.end - outline.start) * np.isin(outline.kind, KERNEL_KINDS)
    if several_owners:
        owner = pick(outline.owners, outline.stream)
        own = owner == np.bincount(owner + 1, kernel_ns, 2)[1:].argmax()
    if outline.thread is None:
        return Roles(own, np.zeros(outline.size, np.bool_))
    per_thread = np.bincount(outline.thread + 1, kernel_ns * own)
    leads = (per_thread >= _HELPER * per_thread.max())[outline.thread + 1]
    return Roles(own & leads, own & ~leads)


def issue_sequence(outline: Outline, chosen: Mask) -> Sequence:
    """Some operations in the order of issue."""
    issued = outline.issued
    rows: Rows | slice = slice(None)  # which copies nothing
    if not chosen.all() or (issued[1:] < issued[:-1]).any():
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(issued[rows], kind="stable")]
    issued, end, size = issued[rows], outline.end[rows], outline.bytes[rows]
    done = np.append(outline.start_ns, end)
    np.clip(np.maximum.accumulate(done, out=done), outline.start_ns, outline.end_ns, out=done)
    return Sequence(
        symbol=frozen(2 * outline.name[rows] + (size > TINY_BYTES), np.int32),
        kind=outline.kind[rows],
        bytes=size,
        line=None if outline.line is None else outline.line[rows],
        issued=issued,
        start=outline.start[rows],
        end=end,
        done=frozen(done),
        updating_symbols=2 * np.flatnonzero([UPDATING_KERNEL in name for name in outline.names]),
    )
