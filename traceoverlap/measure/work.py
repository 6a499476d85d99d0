"""Counting the work of a run. The counts and times are exact, also where only some stretches are replayed."""

from collections import Counter

import numpy as np

from traceoverlap.core.frameworks import is_nccl
from traceoverlap.core.intervals import Intervals, between
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, column, labels
from traceoverlap.measure.run import Run
from traceoverlap.result.work import KernelWork, Work

_MOST_KERNELS = 100
_MOST_INTERVALS = 50  # between the points of `elapsed_ns`


def _tally(outline: Outline, spans: Intervals, kind: OpKind) -> tuple[Array, Array]:
    """By name, the number and the time of the operations of one kind that start in some spans."""
    counts, times = np.zeros(len(outline.names), np.int64), np.zeros(len(outline.names))
    for first, stop in np.searchsorted(outline.start, np.stack(spans, axis=1)).tolist():
        wanted = outline.kind[first:stop] == kind
        name, took = outline.name[first:stop][wanted], (outline.end[first:stop] - outline.start[first:stop])[wanted]
        counts += np.bincount(name, minlength=len(counts))
        times += np.bincount(name, took, len(counts))
    return counts, times


def _mean_fills(run: Run) -> dict[str, float]:
    """By kernel. The outline has no sizes, so they come from the stretches."""
    fills, launches = Counter[str](), Counter[str]()
    for stretch in run.stretches:
        ops = stretch.study.trace.ops
        is_kernel, names = column(ops, "kind") == OpKind.KERNEL, labels(ops)
        code = column(ops, "name")[is_kernel]
        counts, sums = np.bincount(code), np.bincount(code, column(ops, "fill")[is_kernel])
        for one in np.flatnonzero(counts):
            fills[names[one]] += stretch.weight * sums[one]
            launches[names[one]] += stretch.weight * counts[one]
    return {name: float(f"{fills[name] / launches[name]:.4g}") for name in fills}


def _kernels(run: Run) -> tuple[KernelWork, ...]:
    outline, everything = run.divided.outline, between(run.tree.start_ns, run.tree.end_ns)
    counts, times = _tally(outline, run.spans, OpKind.KERNEL)
    in_run, fills = _tally(outline, everything, OpKind.KERNEL)[0], _mean_fills(run)
    found = [
        KernelWork(name, int(counts[code]), int(times[code]), fills.get(name, 0.0), int(in_run[code]), False)
        for code, name in enumerate(outline.names)
        if counts[code] and not is_nccl(name)
    ]
    counts, times = _tally(outline, run.spans, OpKind.GRAPH)
    if counts.any():
        graphs_in_run = int(_tally(outline, everything, OpKind.GRAPH)[0].sum())
        found.append(KernelWork("graph launch", int(counts.sum()), int(times.sum()), 0.0, graphs_in_run, True))
    return tuple(sorted(found, key=lambda one: (-one.total_ns, one.name))[:_MOST_KERNELS])


def _elapsed(run: Run) -> tuple[int, ...]:
    at_edges = run.spans.before(run.step_edges)
    steps = np.linspace(0, len(at_edges) - 1, min(len(at_edges), _MOST_INTERVALS + 1))
    return tuple(round(time_ns) for time_ns in np.interp(steps, np.arange(len(at_edges)), at_edges).tolist())


def count_work(run: Run) -> Work:
    return Work(
        kernels=_kernels(run),
        migrations=bool(_tally(run.divided.outline, run.spans, OpKind.MIGRATION)[0].any()),
        steps_in_run=len(run.tree.loops[run.loop].end) if run.loop is not None else None,
        elapsed_ns=_elapsed(run) if run.step_count else (),
    )
