"""From a trace to the program that it recorded."""

from traceoverlap.graph.gaps import explain_gaps
from traceoverlap.graph.steps import Recording, collect_steps
from traceoverlap.graph.waits import infer_waits
from traceoverlap.trace import Trace


def rebuild(trace: Trace) -> Recording:
    return explain_gaps(infer_waits(collect_steps(trace)))
