"""A launch or a copy costs the host 5 to 10 microseconds from C, and several times that from Python. Operations that
are shorter than their calls leave the GPU waiting for the host, and streams cannot help: they add calls.

**In a timeline:** the calls follow each other without a pause, and the GPU's rows are mostly empty.

**Fix (`graph`, `fused-optimizer` or `chunk=N`):** capture a repeated sequence as a CUDA graph and launch that, fuse an
optimizer that makes most of the launches, or do the same work in fewer, larger chunks. For PyTorch the report also
predicts `compile` and `larger-batch=X`.

**Take care:** a graph replays the same addresses and shapes, and cannot hold a wait of the host. The report names what
stands in the way of a capture, and predicts only for the rest. A step that is much faster may then wait for its loader.
"""

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, typical
from traceoverlap.diagnose.chunking import fewer_counts, shape_of
from traceoverlap.graph.program import LOADING, OP, RIGID, Program
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.graphs import is_a_graph_already
from traceoverlap.replay.scenario import Scenario

_MANY = 16


def _call_ns(program: Program, dispatch_ns: int) -> Array:
    took: Array = program.cost + np.minimum(program.gap, dispatch_ns)
    return took


def short_operations(scenario: Scenario) -> Array:
    program = scenario.program
    shorter = program.work < _call_ns(program, scenario.call_costs.dispatch_ns)
    return np.flatnonzero((program.enqueues == OP) & ~program.has(RIGID | LOADING) & shorter)


def are_many_short(scenario: Scenario) -> bool:
    return len(short_operations(scenario)) >= max(_MANY, int((scenario.program.enqueues == OP).sum()) // 4)


def _propose(scenario: Scenario) -> list[Fix]:
    if not are_many_short(scenario):
        return []
    shape = shape_of(scenario)
    chunks = [Fix("chunk", count) for count in (fewer_counts(shape) if shape else ())]
    cheaper = [*chunks, Fix("fused-optimizer")]
    return cheaper if scenario.keeps_compiling or is_a_graph_already(scenario) else [*cheaper, Fix("graph")]


def _suspects(study: Study, fix: Fix) -> Suspects:
    scenario, timing = study.replayer.base, study.seen.timing
    actions, program = short_operations(scenario), scenario.program
    took = _call_ns(program, scenario.call_costs.dispatch_ns)[actions]
    text = (
        f"{counted(len(actions), 'operation')} of about {format_time(typical(program.work[actions]))} each took "
        f"the host about {format_time(typical(took))} to issue, {format_time(took.sum())} in all."
    )
    start = timing.enter[actions] - np.minimum(program.gap[actions], scenario.call_costs.dispatch_ns)
    return Suspects(actions, start, start + took, text)


CAUSE = Cause(
    "launch-overhead",
    "serialized",
    "Operations are shorter than their calls",
    __doc__,
    _propose,
    _suspects,
    ("graph", "fused-optimizer", "chunk"),
    last_resort=True,
    least_share=0.03,
    conditions={"chunk": "the chunks can be merged"},
    usual_in_set_up=True,
)
