"""In a ring of buffers, a chunk's upload waits on an event until an earlier chunk has left its buffer. Three stages
need three buffers to work at once: with fewer, the streams take turns although the events are all correct.

**In a timeline:** each upload starts as an earlier chunk's kernel or download ends.

**Fix (`buffers=N`):** add buffers, and wait for the chunk N places back.

**Take care:** each buffer costs device and pinned memory, and in a live pipeline it adds a frame of latency.
"""

import numpy as np

from traceoverlap.core.units import counted
from traceoverlap.diagnose.cause import Cause, Suspects, typical
from traceoverlap.graph.program import NOTHING, OP
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.buffers import ring_waits
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.scenario import Scenario


def _propose(scenario: Scenario) -> list[Fix]:
    """A host wait for the chunk just issued is no ring but a plain synchronize, which host-sync answers for."""
    ring = ring_waits(scenario)
    depth = ring.depth[(scenario.program.enqueues[ring.action] != NOTHING) | (ring.depth >= 2)]
    if not len(depth):
        return []
    now = int(depth.max())
    return [Fix("buffers", count) for count in range(now + 1, now + 3)]


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen, ring = study.seen, ring_waits(study.replayer.base)
    awaited = np.where(seen.program.enqueues[ring.record] == OP, ring.record, seen.blockers.gpu[ring.record])
    blocker = np.maximum(awaited, seen.blockers.host[ring.action])
    end = seen.end_of(blocker)
    start = np.minimum(np.maximum(seen.timing.start[blocker], seen.timing.enter[ring.action]), end)
    text = (
        f"{counted(len(ring.action), 'event wait')} held a chunk back until an earlier one had finished, "
        f"as a ring of {counted(round(typical(ring.depth)), 'buffer')} does."
    )
    return Suspects(ring.action, start, end, text, blocker)


CAUSE = Cause(
    "shallow-buffering",
    "serialized",
    "Too few buffers keep the stages from working together",
    __doc__,
    _propose,
    _suspects,
    ("buffers",),
    keeps_its_calls=True,
)
