"""A stream runs in the order of issue. If the host issues all uploads, then all kernels, then all downloads, each
stream's first kernel waits for every upload of that stream, and its first download for every kernel. The engines then
take turns instead of working together.

**In a timeline:** a block of uploads with the SMs idle, and a block of downloads at the end.

**Fix (`reorder`):** issue depth first: one chunk's upload, kernel and download, then the next chunk's.

**Take care:** on a GPU with a single copy engine the opposite order can be better; the replay tells.
"""

import numpy as np

from traceoverlap.core.neighbours import previous
from traceoverlap.core.units import counted
from traceoverlap.diagnose.cause import Cause, Suspects, always
from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.program import OP, UP
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    program, timing = study.seen.program, study.seen.timing
    upload, before = program.lane == UP, previous(program.stream, program.enqueues == OP)
    follows_an_upload = (before >= 0) & (previous(program.stream, upload) == before)
    actions = np.flatnonzero(is_kernel(program) & follows_an_upload)
    text = (
        f"{counted(int(upload.sum()), 'upload')} were issued stage by stage, not chunk by chunk, so the first kernel "
        "of each stream waited for all of that stream's uploads."
    )
    return Suspects(actions, np.minimum(timing.leave[actions], timing.start[actions]), timing.start[actions], text)


CAUSE = Cause(
    "issue-order",
    "serialized",
    "The order of issue starves an engine",
    __doc__,
    always(Fix("reorder", "depth-first")),
    _suspects,
    ("reorder",),
)
