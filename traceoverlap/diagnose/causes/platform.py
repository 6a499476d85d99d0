"""Under Windows' WDDM driver, and so under WSL2, the operating system schedules the GPU. It submits work in batches,
and often runs copies and kernels strictly in turn although the program does everything right.

**In a timeline:** pinned, async work on several streams that never overlaps.

**Fix (`native-driver`):** run on native Linux. Windows programs can use the TCC driver where the GPU has one; a GeForce
has none, and TCC hides the GPU from WSL2. Switching hardware-accelerated GPU scheduling on or off sometimes helps.

**Take care:** no change to the program is known to help, and every prediction on these platforms is less certain.
"""

import numpy as np

from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, gpu_ns, ops_as_suspects
from traceoverlap.graph.program import SM
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    actions = np.flatnonzero(study.seen.program.lane < SM)
    text = (
        f"Under {'WSL2' if study.trace.platform == 'wsl' else 'WDDM'}, {counted(len(actions), 'copy', 'copies')} "
        f"({format_time(gpu_ns(study, actions))}) never ran beside a kernel, and ready work waited for its turn."
    )
    return ops_as_suspects(study, actions, text)


CAUSE = Cause(
    "platform",
    "other",
    "The Windows driver runs copies and kernels in turn",
    __doc__,
    always(Fix("native-driver")),
    _suspects,
    ("native-driver",),
)
