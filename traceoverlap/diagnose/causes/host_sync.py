"""While the host waits for the GPU it issues nothing, so the next chunk's upload cannot start during this chunk's
kernel. A loop that polls `cudaStreamQuery` or `cudaEventQuery` is the same wait; nsys leaves those calls out by
default, and they are then recognised as host gaps that keep ending just after the GPU's work does.

**In a timeline:** long synchronize calls inside the loop, and the GPU idle for a moment after each.

**Fix (`no-sync`):** issue everything, and wait once at the end. Order streams among each other with events.

**Take care:** the host must still wait before it reads a result or refills a buffer. A wait after a small read-back
between two kernels is taken to be such a decision, and is not counted; nor is the wait of a ring of buffers, of a
thread that only copies, or of one or two phases for their results.
"""

import numpy as np

from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, calls_as_suspects, host_ns, name_calls
from traceoverlap.graph.dataflow import MAYBE_PARAMETERS, DataFlow
from traceoverlap.graph.program import POLL
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import KEEP_NEEDED, Fix
from traceoverlap.replay.fixes.no_sync import blocking_read_backs, inner_syncs, needed_syncs
from traceoverlap.replay.scenario import Scenario


def _propose(scenario: Scenario) -> list[Fix]:
    if not (inner_syncs(scenario) | blocking_read_backs(scenario)).any():
        return []
    maybe_decisions = DataFlow(scenario.program, MAYBE_PARAMETERS).decisions
    return [Fix("no-sync", KEEP_NEEDED if (needed_syncs(scenario) | maybe_decisions).any() else None)]


def _suspects(study: Study, fix: Fix) -> Suspects:
    program, scenario = study.seen.program, study.replayer.base
    inner = inner_syncs(scenario) | blocking_read_backs(scenario)
    spare = inner & ~needed_syncs(scenario) & ~study.flow.decisions
    actions = np.flatnonzero(spare if spare.any() else inner)
    took = format_time(host_ns(study, actions))
    if (study.recording.call[actions] < 0).all():
        text = (
            f"{counted(len(actions), 'pause')} of the host, {took} in all, each ended just as the GPU finished: "
            "a wait that is no recorded call, such as a polling loop or a future."
        )
    else:
        verb = "ended polls that kept" if program.has(POLL)[actions].all() else "kept"
        text = f"{name_calls(study, actions)} {verb} the host from issuing more for {took}."
    return calls_as_suspects(study, actions, text)


CAUSE = Cause(
    "host-sync",
    "serialized",
    "The host waits before it issues more",
    __doc__,
    _propose,
    _suspects,
    ("no-sync",),
    assumes_most=True,
    conditions={"no-sync": "the host does not need each result"},
)
