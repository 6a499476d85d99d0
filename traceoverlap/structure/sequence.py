"""The operations of the busiest GPU in the order of issue, and the ones among them that come back at even distances."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import KERNEL_KINDS, OpKind
from traceoverlap.core.trace import Array, Trace, column

_SIZE_CLASSES = 128  # half an octave each
_HELPER = 0.25  # of the busiest thread's kernel time
_SPANS = 0.1  # of what the best landmark spans; one that spans less is not worth trying


@dataclass(frozen=True, eq=False)
class Sequence:
    """Each array has an entry per operation, except `done`, which has one more."""

    name: Array
    look: Array  # the same number for operations of one name and about one size
    kind: Array
    issued: Array
    took: Array
    done: Array  # entry i is when all operations before the i-th had ended

    @property
    def size(self) -> int:
        return len(self.name)

    @cached_property
    def is_kernel(self) -> Array:
        return np.isin(self.kind, KERNEL_KINDS)

    @cached_property
    def kernel_ns_before(self) -> Array:
        """Entry i is the time of the kernels before the i-th operation."""
        return np.append(0, np.cumsum(self.took * self.is_kernel))

    @cached_property
    def same_name_before(self) -> Array:
        return previous(self.name)


class Landmark(NamedTuple):
    """An operation that may mark the steps of a loop."""

    places: Array  # its positions in the sequence
    distance: float  # the usual number of operations from one place to the next


def _half_octaves(values: Array) -> Array:
    classes: Array = np.minimum(2 * np.log2(values.astype(np.float32) + 1), _SIZE_CLASSES - 1).astype(np.int32)
    return classes


def _numbered(codes: Array) -> Array:
    """The same codes without the numbers that are not in use."""
    numbers: Array = (np.cumsum(np.bincount(codes) > 0, dtype=np.int32) - 1)[codes]
    return numbers


def _leading_rows(trace: Trace) -> Array:
    """The operations of the process and GPU with the most kernel time. Helper threads, such as a loader's, keep a
    rhythm of their own and are left out."""
    owners = np.stack([column(trace.streams, "pid"), column(trace.streams, "device")], axis=1)
    owner = pick(
        np.unique(owners, axis=0, return_inverse=True)[1].ravel().astype(np.int32), column(trace.ops, "stream")
    )
    took = column(trace.ops, "end_ns") - column(trace.ops, "start_ns")
    kernel_ns = took * np.isin(column(trace.ops, "kind"), KERNEL_KINDS)
    rows = np.flatnonzero(owner == np.bincount(owner + 1, kernel_ns, 2)[1:].argmax())
    thread = pick(column(trace.calls, "thread"), column(trace.ops, "call")[rows]) + 1
    per_thread = np.bincount(thread, kernel_ns[rows], 1)
    return np.asarray(rows[(per_thread >= _HELPER * per_thread.max())[thread]])


def issue_sequence(trace: Trace) -> Sequence:
    rows = _leading_rows(trace)
    issued = pick(column(trace.calls, "start_ns"), column(trace.ops, "call")[rows], column(trace.ops, "start_ns")[rows])
    order = np.argsort(issued, kind="stable")  # nearly sorted already, which this sort takes in linear time
    rows, issued = rows[order], issued[order]
    name, start, end = (column(trace.ops, one)[rows] for one in ("name", "start_ns", "end_ns"))
    size = column(trace.ops, "bytes")[rows] + column(trace.ops, "fill")[rows] * 2**16
    return Sequence(
        name=name,
        look=_numbered(name * _SIZE_CLASSES + _half_octaves(size)),
        kind=column(trace.ops, "kind")[rows],
        issued=issued,
        took=end - start,
        done=np.clip(np.maximum.accumulate(np.append(issued[:1], end)), trace.start_ns, trace.end_ns),
    )


def _regular_returns(sequence: Sequence, codes: Array) -> list[Landmark]:
    """For each class of distances, the codes that span the most operations, time and kernel time by returning at such
    a distance."""
    before = previous(codes)
    later = np.flatnonzero(before >= 0)
    distance = later - before[later]
    classes = _half_octaves(distance)
    shape = int(codes.max(initial=0)) + 1, int(classes.max(initial=0)) + 2
    cell = codes[later] * shape[1] + classes

    def table(weights: Array | None) -> Array:
        sums = np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)
        pairs: Array = sums[:, :-1] + sums[:, 1:]  # so that no loop falls between two classes
        return pairs

    count, ops = table(None), table(distance)
    found = set()
    for reached in (np.arange(sequence.size), sequence.done, sequence.kernel_ns_before):
        spanned = table(reached[later] - reached[before[later]]) * (count >= 2)
        for one, code in enumerate(spanned.argmax(axis=0).tolist()):
            if spanned[code, one] > _SPANS * spanned.max():
                found.add((code, round(ops[code, one] / count[code, one])))
    return [Landmark(np.flatnonzero(codes == code), distance) for code, distance in sorted(found)]


def landmarks(sequence: Sequence, free: Array) -> list[Landmark]:
    """The most promising landmarks among the `free` operations. Going by name alone allows for shapes that grow."""
    found = _regular_returns(sequence, np.where(free, sequence.look, -1))
    found += _regular_returns(sequence, np.where(free, sequence.name, -1))
    distinct = {(int(one.places[0]), len(one.places), one.distance): one for one in found}
    return list(distinct.values())


def natural_start(sequence: Sequence, first: int, stop: int) -> int:
    """How many operations into the step `first:stop` the program's own loop probably begins: at its first upload
    after a kernel or download, or else after the host's longest pause."""
    upload = sequence.kind[first:stop] == OpKind.UPLOAD
    opens = upload & ~np.roll(upload, 1)
    if opens.any():
        return int(np.where(opens, sequence.took[first:stop], -1).argmax())
    download = sequence.kind[first:stop] == OpKind.DOWNLOAD
    after_download = np.roll(download, 1) & ~download
    pause = np.diff(sequence.issued[first - 1 : stop])
    return int(np.where(after_download | ~after_download.any(), pause, -1).argmax())
