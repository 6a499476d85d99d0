"""With `CUDA_LAUNCH_BLOCKING=1` every launch call returns only when its kernel has ended, so the host never gets ahead
and streams make no difference.

**In a timeline:** each launch call covers its own kernel.

**Fix (`no-launch-blocking`):** unset the variable. It is meant for debugging.

**Take care:** if the results are right only with it, the program has an ordering bug that it hides. Look for the note
`unordered-download`.
"""

import numpy as np

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, calls_as_suspects, host_ns, name_calls
from traceoverlap.graph.program import BLOCKING_LAUNCH
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    actions = np.flatnonzero(study.seen.program.has(BLOCKING_LAUNCH))
    text = (
        f"{name_calls(study, actions)} each returned only after their kernel, holding the host for "
        f"{format_time(host_ns(study, actions))}, as CUDA_LAUNCH_BLOCKING=1 makes them do."
    )
    return calls_as_suspects(study, actions, text)


CAUSE = Cause(
    "launch-blocking",
    "serialized",
    "Every launch waits for its kernel",
    __doc__,
    always(Fix("no-launch-blocking")),
    _suspects,
    ("no-launch-blocking",),
)
