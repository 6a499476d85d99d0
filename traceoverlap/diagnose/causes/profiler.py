"""A profiler adds several microseconds to every call, and the PyTorch profiler more to every operator. That slows an
ordinary PyTorch program by a fifth to a half, makes a compute-bound one look launch-bound, and hides the waits that
really cost. So this time is taken out first. The other causes share what is left, and every prediction is for the
program without a profiler. It is in no plan, and fails no check.

**In a timeline:** it does not show. Each call, and each pause between two calls, is a little longer.

**What to do:** nothing in the program. Time a step without the profiler, and pass that as `--step-time 24ms`: the cost
is then fitted to it, and no longer estimated.

**Take care:** time many steps together, after warm-up, and wait for the GPU before you stop the clock.
"""

import numpy as np

from traceoverlap.core.units import counted
from traceoverlap.diagnose.cause import Cause, Suspects, always, calls_as_suspects
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import PROFILER


def _suspects(study: Study, fix: Fix) -> Suspects:
    actions = np.flatnonzero(study.recording.call >= 0)
    return calls_as_suspects(study, actions, f"{counted(len(actions), 'call')} were recorded.")


CAUSE = Cause(PROFILER, "other", "The profiler slowed the run", __doc__, always(), _suspects, ())
