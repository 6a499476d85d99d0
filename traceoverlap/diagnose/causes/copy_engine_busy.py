"""Each direction has one copy engine, and a copy that has begun is never interrupted. A small copy that a kernel is
waiting for therefore sits out any large copy that got there first, whatever their streams and priorities.

**In a timeline:** a short copy starts the moment that a long one of another stream ends, with the SMs idle until then.

**Fix (`reorder`):** issue the urgent copy first. If it comes later or from another thread, send the large copy in
pieces, with a pause or a tiny kernel between them: an engine stays with a stream while that has copies ready.

**Take care:** more copy engines do not help, since the driver assigns them by direction.
"""

import numpy as np

from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always
from traceoverlap.graph.program import SM
from traceoverlap.measure.describe import op_in_stream
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen, program = study.seen, study.seen.program
    actions = np.flatnonzero((program.lane < SM) & (seen.blockers.engine >= 0))
    ahead = seen.blockers.engine[actions]
    was_ready = seen.end_of(ahead) > seen.ready(actions)
    behind_a_long_copy = program.work[ahead] >= 2 * program.work[actions]
    queued = was_ready & behind_a_long_copy & (program.stream[ahead] != program.stream[actions])
    actions, ahead = actions[queued], ahead[queued]
    start, end = seen.ready(actions), seen.timing.start[actions]
    text = "Once the other fixes let copies queue up, short ones would wait behind long ones."
    if len(actions):
        worst = (end - start).argmax()
        text = (
            f"{counted(len(actions), 'ready copy', 'ready copies')} waited {format_time((end - start).sum())} for the "
            f"copy engine: {op_in_stream(study, actions[worst])} sat behind {op_in_stream(study, ahead[worst])}."
        )
    return Suspects(actions, start, end, text, ahead)


CAUSE = Cause(
    "copy-engine-busy",
    "copy-engine",
    "An urgent copy waits behind a long one",
    __doc__,
    always(Fix("reorder", "urgent-first")),
    _suspects,
    ("reorder",),
)
