"""Whether two runs did the same work. How it was cut into chunks, ordered and launched does not count."""

from collections.abc import Iterator
from typing import NamedTuple

from traceoverlap.comparison.footprint import Footprint
from traceoverlap.comparison.gpus import name_gpus, other_gpus
from traceoverlap.comparison.matching import Match
from traceoverlap.core.schema import TINY_BYTES
from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_bytes, format_time

_BYTES_DIFFER = 0.1  # of all the bytes copied; the edges of a steady part can cut off a step's
_TIME_DIFFERS = 1.2  # a ratio; clocks and contention move kernel times by less
_KERNEL_MATTERS = 0.05  # of all kernel time
_RAMP_NS = 10_000  # what one more launch can add to the kernel time by starting up and draining
_COPIES = {"upload": "uploads", "download": "downloads", "peer": "peer copies"}


class _Unit(NamedTuple):
    """The work in one step, or in a whole window."""

    moved: dict[str, float]  # bytes, by direction
    kernel_ns: dict[str, float]  # by name
    kernel_count: int
    summed_ns: float
    busy_ns: float


def _unit(run: Footprint, units: float) -> _Unit:
    return _Unit(
        moved={direction: run.moved.get(direction, 0) / units for direction in _COPIES},
        kernel_ns={name: one.total_ns / units for name, one in (run.kernels or {}).items()},
        kernel_count=round(run.kernel_count / units),
        summed_ns=run.kernel_ns / units,
        busy_ns=run.kernel_busy_ns / units,
    )


def _copies(before: _Unit, after: _Unit) -> Iterator[str]:
    whole = max(sum(before.moved.values()), sum(after.moved.values()))
    for direction, what in _COPIES.items():
        old, new = before.moved[direction], after.moved[direction]
        if abs(old - new) > max(_BYTES_DIFFER * whole, TINY_BYTES):
            yield f"{what} moved {format_bytes(round(old))} before and {format_bytes(round(new))} after"


def _only_in(work: _Unit, other: _Unit, when: str) -> Iterator[str]:
    names = sorted(work.kernel_ns.keys() - other.kernel_ns.keys(), key=lambda name: (-work.kernel_ns[name], name))
    if sum(work.kernel_ns[name] for name in names) > _KERNEL_MATTERS * work.summed_ns:
        more = f" and {counted(len(names) - 1, 'other')}" if names[1:] else ""
        yield f"kernel '{printable(names[0], 60)}'{more} ran only {when}"


def _longer(work: _Unit, other: _Unit) -> bool:
    """Concurrency changes either the sum of the durations or their union, but more work lengthens both."""
    ramps_ns = _RAMP_NS * max(work.kernel_count - other.kernel_count, 0)
    if work.kernel_count * other.summed_ns < _TIME_DIFFERS * other.kernel_count * work.summed_ns:
        ramps_ns = 0  # its kernels are no shorter, so they are not smaller chunks
    return (
        work.summed_ns - ramps_ns > _TIME_DIFFERS * other.summed_ns
        and work.busy_ns - ramps_ns > _TIME_DIFFERS * other.busy_ns
    )


def _kernel_time(before: _Unit, after: _Unit) -> Iterator[str]:
    if _longer(before, after) or _longer(after, before):
        yield (
            f"{counted(before.kernel_count, 'kernel')} took {format_time(before.busy_ns)} before and "
            f"{after.kernel_count:,} took {format_time(after.busy_ns)} after"
        )


class Differences(NamedTuple):
    """A clause for each way in which two runs differ."""

    of_copies: tuple[str, ...]
    other: tuple[str, ...]

    def __str__(self) -> str:
        return "; ".join([*self.of_copies, *self.other])


def differences(before: Footprint, after: Footprint, match: Match | None = None) -> Differences:
    """Of the work and the GPUs: in one unit of a match, or in the whole windows."""
    old, new = _unit(before, match.before if match else 1), _unit(after, match.after if match else 1)
    other = []
    if other_gpus(before.gpus, after.gpus) or len(before.gpus) != len(after.gpus):
        other.append(f"the GPU was {name_gpus(before.gpus)} before and {name_gpus(after.gpus)} after")
    if before.has_graphs != after.has_graphs:
        return Differences((), tuple(other))
    if before.kernels is not None:
        other += [*_only_in(old, new, "before"), *_only_in(new, old, "after")]
        if not (before.migrations or after.migrations):
            other += _kernel_time(old, new)
    return Differences(tuple(_copies(old, new)), tuple(other))
