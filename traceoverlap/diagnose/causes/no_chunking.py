"""One upload, one kernel and one download depend on each other, so nothing can overlap, on any number of streams. Cut
into chunks, the second chunk's upload runs during the first one's kernel.

**In a timeline:** three long bars, end to end.

**Fix (`chunk=N`):** cut the data into N chunks and deal them over four streams. `whatif --sweep chunk` shows how the
time depends on N.

**Take care:** this needs a kernel that can work on a part of its input. A matrix product or an FFT over all of the data
cannot be cut like that, and the trace does not show which kind yours is.
"""

import numpy as np

from traceoverlap.core.units import format_bytes, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, gpu_ns, ops_as_suspects
from traceoverlap.diagnose.chunking import shape_of
from traceoverlap.graph.dataflow import is_bulk
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.scenario import Scenario
from traceoverlap.structure.landmarks import FEWEST_STEPS

_SMALLEST_BYTES = 1 << 19


def _propose(scenario: Scenario) -> list[Fix]:
    shape = shape_of(scenario)
    if shape is None or not (shape.simple and shape.divisible) or shape.chunks >= FEWEST_STEPS:
        return []  # so many chains are the steps of a loop, which can overlap as they are
    return [Fix("chunk", count) for count in (4, 8, 16, 32) if shape.bytes // count >= _SMALLEST_BYTES]


def _suspects(study: Study, fix: Fix) -> Suspects:
    program = study.seen.program
    actions = np.flatnonzero(is_bulk(program))
    text = (
        f"The data moved in pieces of up to {format_bytes(program.bytes[actions].max())}, so the kernels could not "
        f"start or go on during {format_time(gpu_ns(study, actions))} of copies."
    )
    return ops_as_suspects(study, actions, text)


CAUSE = Cause(
    "no-chunking",
    "serialized",
    "One big upload, kernel and download",
    __doc__,
    _propose,
    _suspects,
    ("chunk",),
    least_share=0.03,
    conditions={"chunk": "the work can be cut into pieces"},
)
