"""What stands in the way of capturing a step as one CUDA graph, each with its line."""

from collections.abc import Iterator

import numpy as np

from traceoverlap.core.neighbours import following, previous
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Rows, column, labels
from traceoverlap.graph.capturing import Obstacle
from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.program import NO_HOLD, OP, SYNC
from traceoverlap.graph.step_parts import Part
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.graphs import is_a_graph_already
from traceoverlap.result.types import CaptureObstacle, SourceLine

_MOST_LINES = 3
_ROUNDS = 3  # a place at which the host waits less often is not in the loop
_MOST_OF_THEM = 0.25  # of the kernels


def main_lines(study: Study, actions: Rows) -> list[SourceLine]:
    """The lines with the most of these actions."""
    index = line_index(study)
    counts = np.bincount(index.line[actions] + 1, minlength=1)[1:]
    codes = [code for code in np.argsort(-counts, kind="stable")[:_MOST_LINES] if 10 * counts[code] > counts.max()]
    return [index.sources[int(code)] for code in codes]


def at(lines: list[SourceLine]) -> str:
    """Such as `` at a.py:3 and a.py:9``, or nothing."""
    if not lines:
        return ""
    *others, last = (line.name for line in lines)
    return f" at {', '.join(others)} and {last}" if others else f" at {last}"


def inner_waits(study: Study) -> Rows:
    """The host's waits in the midst of a step. One between two steps can stay outside the graph."""
    scenario = study.replayer.base
    program, strand, part = scenario.program, scenario.flow.strand, scenario.part
    kernel = is_kernel(program)
    before, after = previous(strand, kernel), following(strand, kernel)
    waits = (program.has(SYNC) | (program.hold != NO_HOLD)) & (before >= 0) & (after >= 0)
    if scenario.makeup and scenario.makeup.trains:
        in_one_step = (part[before] >= Part.FORWARD) & (part[before] <= part[after]) & (part != Part.DATA)
        rows = np.flatnonzero(waits & in_one_step)
        return rows if len(rows) >= _ROUNDS else rows[:0]
    # Without such parts, the places are told apart by the kernels around them. A step has room for one.
    rows, names = np.flatnonzero(waits), study.recording.names().astype(np.int64)
    _, place, count = np.unique(names[before[rows]] << 32 | names[after[rows]], return_inverse=True, return_counts=True)
    in_the_loop = count >= max(_ROUNDS, count.max(initial=0) // 100)
    return rows[in_the_loop[place]] if in_the_loop.sum() > 1 else rows[:0]


def _kernel_name(study: Study, actions: Rows) -> str:
    codes = column(study.trace.ops, "name")[study.recording.op[actions]]
    return printable(labels(study.trace.ops)[np.bincount(codes).argmax()], 40)


def obstacles(study: Study) -> Iterator[CaptureObstacle]:
    scenario = study.replayer.base
    if is_a_graph_already(scenario):
        yield CaptureObstacle("graph", "The step is a graph already.", None)
        return
    if len(waits := inner_waits(study)):
        lines = main_lines(study, waits)
        text = f"The host waits for the GPU inside the step{at(lines)}, as it does to read a value back."
        yield CaptureObstacle("read-back", text, next(iter(lines), None))
    obstacle = scenario.makeup.obstacle if scenario.makeup else np.zeros(0)
    if len(calls := np.flatnonzero(obstacle == Obstacle.LIBRARY)) >= _ROUNDS:
        lines = main_lines(study, calls)
        text = f"CuPy cannot capture cuBLAS, cuSPARSE or cuSOLVER, which runs {_kernel_name(study, calls)}{at(lines)}."
        yield CaptureObstacle("library", text, next(iter(lines), None))
    changing = np.flatnonzero(obstacle == Obstacle.SHAPES)
    if scenario.keeps_compiling or len(changing) > _MOST_OF_THEM * (scenario.program.enqueues == OP).sum():
        lines = main_lines(study, _with_most_grids(study, changing))[:1]
        where = f", as they do{at(lines)}" if lines else ""
        yield CaptureObstacle("shapes", f"The shapes change from step to step{where}.", next(iter(lines), None))


def _with_most_grids(study: Study, kernels: Rows) -> Rows:
    """Those of some kernels whose name has the most different grids."""
    if not len(kernels):
        return kernels
    names = study.recording.names()[kernels].astype(np.int64)
    kinds = np.unique(names << 32 | study.seen.program.fill[kernels].view(np.uint32))
    return np.asarray(kernels[names == np.bincount(kinds >> 32).argmax()])
