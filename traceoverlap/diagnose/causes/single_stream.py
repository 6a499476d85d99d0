"""A stream runs its operations one after another, so a copy never overlaps a kernel of its own stream, and an upload
never overlaps a download, even when neither needs the other.

**In a timeline:** uploads, kernels and downloads take turns in one row.

**Fix (`streams` or `copy-stream`):** where chunks are independent, deal them round-robin over a few streams. Where the
kernels must keep their order, as in training, leave them in their stream and move the copies to side streams, joined
by events. Threads that each do their own uploads, kernels and downloads get a stream each.

**Take care:** work that runs at the same time needs buffers of its own. Streams gain nothing until the memory is
pinned and the host stops waiting after each chunk.
"""

import numpy as np

from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, gpu_ns, ops_as_suspects
from traceoverlap.graph.dataflow import is_bulk, is_kernel, opens_chain, per_chain
from traceoverlap.graph.program import DOWN, RIGID, UP
from traceoverlap.measure.describe import stream_id
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.streams import (
    DEFAULT_STREAMS,
    inline_copies,
    pipeline_chains,
    shared_by_threads,
    short_of_streams,
)
from traceoverlap.replay.scenario import Scenario

_MOST_CHAINS = 0.8
FEW_KERNELS = 8  # a chain with more is a model or a solver, whose kernels should not be assumed to mix


def _propose(scenario: Scenario) -> list[Fix]:
    """Only chains that bring their own input and deliver their own output are taken to be independent."""
    if shared_by_threads(scenario).any():
        return [Fix("streams")]
    program = scenario.program
    chain = pipeline_chains(scenario)
    firsts = np.flatnonzero(opens_chain(chain))
    firsts = firsts[short_of_streams(scenario, firsts, DEFAULT_STREAMS)]
    if not len(firsts):
        return []
    bulk = is_bulk(program)
    uploads, downloads = (per_chain(chain, bulk & (program.lane == lane)) > 0 for lane in (UP, DOWN))
    movable = per_chain(chain, program.has(RIGID)) == 0
    simple = per_chain(chain, is_kernel(program)) <= FEW_KERNELS
    independent = (uploads & downloads & movable & simple)[firsts].mean() >= _MOST_CHAINS
    return [Fix("streams" if independent else "copy-stream")]


def _suspects(study: Study, fix: Fix) -> Suspects:
    program = study.seen.program
    inline = inline_copies(program)
    actions = np.flatnonzero(inline if inline.any() else is_bulk(program))
    streams = len(np.unique(program.stream[actions]))
    where = f"stream {stream_id(study, actions[0])}" if streams == 1 else counted(streams, "stream")
    took = format_time(gpu_ns(study, actions))
    copies = counted(len(actions), "copy", "copies")
    both_directions = len(np.unique(program.lane[actions])) > 1
    partners = ["each other"] if both_directions else []
    if is_kernel(program).any():
        partners.append("the kernels")
    text = f"{copies} took turns with {' and '.join(partners)} in {where}, for {took}."
    if not inline.any():
        text = f"Once the other fixes are made, {copies} ({took}) share a stream with {' and '.join(partners)}."
    return ops_as_suspects(study, actions, text)


CAUSE = Cause(
    "single-stream",
    "serialized",
    "Independent copies and kernels share a stream",
    __doc__,
    _propose,
    _suspects,
    ("streams", "copy-stream"),
    conditions={"streams": "the chunks are independent"},
)
