"""A launch or a copy costs the host 5 to 10 microseconds from C, and several times that from Python. Operations that
are shorter than their calls leave the GPU waiting for the host, and streams cannot help: they add calls.

**In a timeline:** the calls follow each other without a pause, and the GPU's rows are mostly empty.

**Fix (`graph` or `chunk=N`):** capture a repeated sequence as a CUDA graph and launch that, or do the same work in
fewer, larger chunks.

**Take care:** a graph replays the same addresses and shapes. The profiler itself makes each call slower, so the gain
without it is smaller.
"""

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, typical
from traceoverlap.diagnose.chunking import fewer_counts, shape_of
from traceoverlap.graph.program import LOADING, OP, RIGID, Program
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.scenario import Scenario

_MANY = 16


def _call_ns(program: Program, dispatch_ns: int) -> Array:
    took: Array = program.cost + np.minimum(program.gap, dispatch_ns)
    return took


def _short(scenario: Scenario) -> Array:
    program = scenario.program
    shorter = program.work < _call_ns(program, scenario.call_costs.dispatch_ns)
    return np.flatnonzero((program.enqueues == OP) & ~program.has(RIGID | LOADING) & shorter)


def _propose(scenario: Scenario) -> list[Fix]:
    if len(_short(scenario)) < max(_MANY, (scenario.program.enqueues == OP).sum() // 4):
        return []
    shape = shape_of(scenario)
    chunks = [Fix("chunk", count) for count in (fewer_counts(shape) if shape else ())]
    return chunks if scenario.keeps_compiling else [*chunks, Fix("graph")]


def _suspects(study: Study, fix: Fix) -> Suspects:
    scenario, timing = study.replayer.base, study.seen.timing
    actions, program = _short(scenario), scenario.program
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
    ("graph", "chunk"),
    last_resort=True,
    least_share=0.03,
    conditions={"chunk": "the chunks can be merged"},
    usual_in_set_up=True,
)
