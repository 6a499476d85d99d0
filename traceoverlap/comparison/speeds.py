"""Whether the host or the GPU itself ran at another speed in one of two runs, which no fix would explain."""

from collections.abc import Iterator

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import column, labels
from traceoverlap.graph.program import OP
from traceoverlap.measure.study import Study

_GPU_DIFFERS = 1.08
_HOST_DIFFERS = 1.3
_ENOUGH = 50  # launches
_SAMPLE = 50_000


def _quick_kernels(study: Study) -> dict[tuple[str, float], tuple[float, float]]:
    """By name and size: the time of a kernel when nothing slowed it, and the time of all of its launches."""
    ops, names = study.trace.ops, labels(study.trace.ops)
    rows = np.flatnonzero(column(ops, "kind") == OpKind.KERNEL)[-_SAMPLE:]
    took = (column(ops, "end_ns") - column(ops, "start_ns"))[rows]
    name, fill = column(ops, "name")[rows], column(ops, "fill")[rows]
    _, first, group = np.unique(np.stack([name, fill]), axis=1, return_index=True, return_inverse=True)
    quickest = np.full(len(first), np.inf)
    np.minimum.at(quickest, group.ravel(), took)
    totals = np.bincount(group.ravel(), took)
    return {(names[name[one]], fill[one]): (quickest[number], totals[number]) for number, one in enumerate(first)}


def _gpu_slowdown(before: Study, after: Study) -> float:
    old, new = _quick_kernels(before), _quick_kernels(after)
    shared = [key for key in old if key in new and old[key][0]]
    if 2 * sum(old[key][1] for key in shared) <= sum(total for _, total in old.values()):
        return 1.0
    return float(np.average([new[key][0] / old[key][0] for key in shared], weights=[old[key][1] for key in shared]))


def _launch_ns(study: Study) -> float | None:
    """What a launch takes the host when it goes quickly, the framework's part included. Only one that follows another
    shows that: the time after a copy or a wait is what a fix changes."""
    program = study.seen.program
    is_launch = (program.kind == OpKind.KERNEL) & ~program.blocks
    follows_one = pick(is_launch, previous(program.thread, (program.enqueues == OP) | program.blocks), False)
    took = (program.gap + program.cost)[is_launch & follows_one]
    return float(np.quantile(took[:_SAMPLE], 0.25)) if len(took) >= _ENOUGH else None


def _how(slowdown: float) -> str:
    return f"{slowdown:.2f}x as slow" if slowdown > 1 else f"{1 / slowdown:.2f}x as fast"


def speed_warnings(before: Study, after: Study) -> Iterator[str]:
    gpu = _gpu_slowdown(before, after)
    if not 1 / _GPU_DIFFERS < gpu < _GPU_DIFFERS:
        yield (
            f"The same kernels ran {_how(gpu)} after the change. Unless it touched them, the GPU's clocks or another "
            "user made that part of the difference."
        )
    old, new = _launch_ns(before), _launch_ns(after)
    host_matters = any(study.host_ns / study.wall_ns > 0.25 for study in (before, after))
    if old and new and host_matters and not 1 / _HOST_DIFFERS < new / old < _HOST_DIFFERS:
        yield (
            f"The host made its launches {_how(new / old)} after the change. Unless it touched them, the CPU's load "
            "or the profiler's options made that part of the difference; record both again."
        )
