"""Whether two runs did the same work. How it was cut into chunks, ordered and launched does not count."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import communicating
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS, OpKind
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Trace, column, labels
from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.measure.overlap import recorded_spans

_BYTES_DIFFER = 0.1  # of all the bytes copied; the edges of a steady part can cut off a step's
_FEW_BYTES = 4_096  # a read-back more or less is no other work
_TIME_DIFFERS = 1.2  # a ratio; clocks and contention move kernel times by less
_KERNEL_MATTERS = 0.05  # of all kernel time
_RAMP_NS = 10_000  # what one more launch can add to the kernel time by starting up and draining


class _Work(NamedTuple):
    gpus: list[str]
    moved: dict[OpKind, int]  # bytes
    kernel_ns: dict[str, int]  # by name
    kernel_count: int
    summed_ns: int
    busy_ns: int
    graphs: bool  # some kernels and copies are hidden inside graph launches
    migrations: bool  # some kernel time may be page faults


def _measure(trace: Trace, share: float) -> _Work:
    """The work in a share of the window."""
    spans = recorded_spans(trace)
    took, size = (spans.end - spans.start) * share, column(trace.ops, "bytes") * share
    kernels = spans.of_kinds(KERNEL_KINDS) & ~communicating(trace)  # NCCL's time is mostly a wait for other ranks
    by_name = np.bincount(column(trace.ops, "name")[kernels], took[kernels])
    busy_ns = sum(spans.busy(kernels & (spans.device == one)).length for one in column(trace.devices, "id"))
    return _Work(
        gpus=trace.devices.column("name").to_pylist(),
        moved={kind: int(size[spans.kind == kind].sum()) for kind in LINK_KINDS},
        kernel_ns={name: int(ns) for name, ns in zip(labels(trace.ops), by_name, strict=False) if ns},
        kernel_count=round(kernels.sum() * share),
        summed_ns=int(took[kernels].sum()),
        busy_ns=round(busy_ns * share),
        graphs=bool((spans.kind == OpKind.GRAPH).any()),
        migrations=bool((spans.kind == OpKind.MIGRATION).any()),
    )


def name_gpus(names: Iterable[str]) -> str:
    """Such as ``4 x Tesla V100``."""
    counts = sorted(Counter(name or "an unnamed GPU" for name in names).items())
    return " and ".join(name if count == 1 else f"{count} x {name}" for name, count in counts)


def other_gpus(before: list[str], after: list[str]) -> bool:
    """An export that does not name its GPUs is taken to be from the same ones."""
    return sorted(before) != sorted(after) if all(before + after) else len(before) != len(after)


def _copies(before: _Work, after: _Work) -> Iterator[str]:
    whole = max(sum(before.moved.values()), sum(after.moved.values()))
    for kind in LINK_KINDS:
        if abs(before.moved[kind] - after.moved[kind]) > max(_BYTES_DIFFER * whole, _FEW_BYTES):
            what = "peer copies" if kind == OpKind.PEER else f"{kind.name.lower()}s"
            yield f"{what} moved {format_bytes(before.moved[kind])} before and {format_bytes(after.moved[kind])} after"


def _only_in(work: _Work, other: _Work, when: str) -> Iterator[str]:
    names = sorted(work.kernel_ns.keys() - other.kernel_ns.keys(), key=lambda name: (-work.kernel_ns[name], name))
    if sum(work.kernel_ns[name] for name in names) > _KERNEL_MATTERS * work.summed_ns:
        more = f" and {counted(len(names) - 1, 'other')}" if names[1:] else ""
        yield f"kernel '{printable(names[0], 60)}'{more} ran only {when}"


def _longer(work: _Work, other: _Work) -> bool:
    """Concurrency changes either the sum of the durations or their union, but more work lengthens both."""
    ramps_ns = _RAMP_NS * max(work.kernel_count - other.kernel_count, 0)
    if work.kernel_count * other.summed_ns < _TIME_DIFFERS * other.kernel_count * work.summed_ns:
        ramps_ns = 0  # its kernels are no shorter, so they are not smaller chunks
    return (
        work.summed_ns - ramps_ns > _TIME_DIFFERS * other.summed_ns
        and work.busy_ns - ramps_ns > _TIME_DIFFERS * other.busy_ns
    )


def _kernels(before: _Work, after: _Work) -> Iterator[str]:
    yield from _only_in(before, after, "before")
    yield from _only_in(after, before, "after")
    if not (before.migrations or after.migrations) and (_longer(before, after) or _longer(after, before)):
        yield (
            f"{counted(before.kernel_count, 'kernel')} took {format_time(before.busy_ns)} before and "
            f"{after.kernel_count:,} took {format_time(after.busy_ns)} after"
        )


def differences(before: Trace, after: Trace, shares: tuple[float, float] = (1, 1)) -> tuple[str, ...]:
    """A clause for each way in which the work or the GPUs differ, in these shares of the two windows."""
    old, new = _measure(before, shares[0]), _measure(after, shares[1])
    found = []
    if other_gpus(old.gpus, new.gpus):
        found.append(f"the GPU was {name_gpus(old.gpus)} before and {name_gpus(new.gpus)} after")
    if old.graphs == new.graphs:
        found += [*_copies(old, new), *_kernels(old, new)]
    return tuple(found)
