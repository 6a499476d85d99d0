"""A run with its tree, and the rows of the stretches that stand for it. This is what the cache keeps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from traceoverlap.core.outline import Outline
from traceoverlap.core.trace import Selection, Trace
from traceoverlap.readers.narrowing import narrow
from traceoverlap.structure.outlining import outline_of
from traceoverlap.structure.sampling import Sample, choose_samples
from traceoverlap.structure.tree import Tree, find_tree

Cut = Callable[[Selection], Trace]  # gives the rows between a selection's two times


@dataclass(frozen=True, eq=False, repr=False)
class Divided:
    selection: Selection
    outline: Outline
    tree: Tree
    samples: tuple[tuple[Sample, Trace], ...]
    trace: Trace | None = None  # every row of the window, if they were read
    rows: int = 0  # about how many those are
    warnings: tuple[str, ...] = ()  # about the rows outside the stretches


def _sets_steady_apart(selection: Selection, tree: Tree) -> bool:
    return (selection.steady or not selection.is_chosen) and not tree.steady_is_all


def divide_outline(outline: Outline, selection: Selection, cut: Cut, in_full: bool = False) -> Divided:
    tree = find_tree(outline)
    samples = choose_samples(outline, tree, steady_apart=_sets_steady_apart(selection, tree), in_full=in_full)
    traces = (cut(replace(selection, start_ns=one.start_ns, end_ns=one.end_ns, steady=one.steady)) for one in samples)
    return Divided(selection, outline, tree, tuple(zip(samples, traces, strict=True)))


def cut_out(trace: Trace, part: Selection) -> Trace:
    """The rows between a selection's two times, which lie in the trace's window."""
    if (part.start_ns, part.end_ns) == (trace.start_ns, trace.end_ns) or part.start_ns is None or part.end_ns is None:
        return trace
    return narrow(trace, part, part.start_ns, part.end_ns)


def divide_trace(trace: Trace, in_full: bool = False) -> Divided:
    divided = divide_outline(outline_of(trace), trace.selection, partial(cut_out, trace), in_full)
    return replace(divided, trace=trace, rows=trace.ops.num_rows + trace.calls.num_rows + trace.ranges.num_rows)


def steady_rows(trace: Trace) -> Trace:
    """The rows from the start of the steady part to its end."""
    tree = find_tree(outline_of(trace))
    if tree.steady_is_all:
        return trace
    start_ns, end_ns = int(tree.steady.start[0]), int(tree.steady.end[-1])
    return cut_out(trace, replace(trace.selection, start_ns=start_ns, end_ns=end_ns, steady=True))
