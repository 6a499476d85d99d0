"""The same arrays go up before every kernel and come down after it, inputs included. numba does that with each NumPy
array that is passed to a kernel. Pinning would make such copies faster, but they are not needed at all, so this fix
comes first, and the other causes share only what it leaves.

A trace holds no addresses, so the arrays are told by their sizes. One array up and one down is an ordinary pipeline
too, and counts only where numba made the copies itself.

**In a timeline:** each short kernel stands between long uploads and downloads of the same sizes.

**Fix (`resident`):** upload once before the loop, pass the device arrays, and download only what the host reads.

**Take care:** where the host changes an array between two kernels, it must go up again.
"""

import numpy as np

from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, gpu_ns, ops_as_suspects
from traceoverlap.graph.program import ROUND_TRIP
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.resident import needless_copies
from traceoverlap.replay.scenario import Scenario


def _propose(scenario: Scenario) -> list[Fix]:
    return [Fix("resident")] if scenario.program.has(ROUND_TRIP).any() else []


def _suspects(study: Study, fix: Fix) -> Suspects:
    actions = np.flatnonzero(needless_copies(study.replayer.base))
    text = (
        f"Arrays of the same sizes went up before each kernel and came down after it: "
        f"{counted(len(actions), 'copy', 'copies')} of {format_bytes(study.seen.program.bytes[actions].sum())} in all, "
        f"which took {format_time(gpu_ns(study, actions))}."
    )
    return ops_as_suspects(study, actions, text)


CAUSE = Cause(
    "needless-copies",
    "other",
    "The same arrays go up and down around each kernel",
    __doc__,
    _propose,
    _suspects,
    ("resident",),
)
