"""Since CUDA 12.2 a kernel is loaded when it is first launched. That launch takes from a fraction of a millisecond to
much longer, and may wait for the whole GPU, which breaks the overlap of the first chunks.

**In a timeline:** one very long launch call per kernel, near the start.

**Fix (`warm-up`):** launch each kernel once before the part that matters.

**Take care:** this is paid once per process. It moves the time out of the window, and does not save it.
`CUDA_MODULE_LOADING=EAGER` loads every kernel of every library, which can take far longer than it saves.
"""

import numpy as np

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, calls_as_suspects, host_ns, name_calls
from traceoverlap.graph.program import LOADING
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    actions = np.flatnonzero(study.seen.program.has(LOADING))
    text = (
        f"{name_calls(study, actions)} took {format_time(host_ns(study, actions))}, loading a module or launching a "
        "kernel for the first time."
    )
    return calls_as_suspects(study, actions, text)


CAUSE = Cause(
    "lazy-loading",
    "other",
    "First launches load their kernels",
    __doc__,
    always(Fix("warm-up")),
    _suspects,
    ("warm-up",),
    paid_once=True,
    least_share=0.03,
)
