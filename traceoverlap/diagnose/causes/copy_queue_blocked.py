"""Streams reach the GPU through a few hardware queues. Copies that share a queue run in the order of issue, so one that
still waits for its own stream's kernels holds up every later copy, even from another thread and a non-blocking stream.
This is head-of-line blocking. It appears with `CUDA_DEVICE_MAX_CONNECTIONS=1`, with more streams than queues, and on
GPUs with a single copy engine, such as some Jetsons, where a download also holds up uploads.

**In a timeline:** a ready copy waits with the engine idle, and starts right after another stream's copy.

**Fix (`reorder`):** issue a copy only once it is ready: wait for its kernels on the host, then copy. Or raise
`CUDA_DEVICE_MAX_CONNECTIONS`, if it was lowered or the GPU has engines to spare.

**Take care:** some trainers set one connection on purpose, to fix the order in which kernels start.
"""

import numpy as np

from traceoverlap.core.neighbours import previous
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always
from traceoverlap.graph.program import OP, SM
from traceoverlap.graph.rules import COPY_QUEUE
from traceoverlap.measure.describe import op_in_stream, op_name, stream_id
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix


def _suspects(study: Study, fix: Fix) -> Suspects:
    seen, program = study.seen, study.seen.program
    actions = np.flatnonzero((seen.blockers.rule == COPY_QUEUE) & (program.enqueues == OP))
    ahead, own = seen.blockers.gpu[actions], previous(program.stream, program.enqueues == OP)[actions]
    start = np.maximum(seen.issued(actions), seen.end_of(own))
    stuck = seen.timing.start[ahead] > start
    actions, ahead, start = actions[stuck], ahead[stuck], start[stuck]
    end = seen.timing.start[actions]
    text = "Once the other fixes let copies queue up, ready ones would wait behind ones that are not."
    if len(actions):
        worst = (end - start).argmax()
        head = ahead[worst]
        text = (
            f"{op_in_stream(study, actions[worst])} was ready but waited {format_time((end - start)[worst])} behind "
            f"{op_in_stream(study, head)}, which was queued earlier"
        ).replace("the", "The", 1)
        if (behind := seen.blockers.gpu[head]) >= 0:
            pending = (
                (program.stream == program.stream[behind]) & (program.lane == SM) & (seen.timing.end > start[worst])
            )
            count = int(pending[: behind + 1].sum())
            what = f"{counted(count, 'kernel')}, ending with" if count > 1 else ""
            text += f" and had to wait for {what} {op_name(study, behind)}, in stream {stream_id(study, behind)}"
        shared = program.lane[head] != program.lane[actions[worst]]
        text += ". One engine serves both directions here." if shared else ". They share a hardware queue."
    return Suspects(actions, start, end, " ".join(text.split()), ahead)


CAUSE = Cause(
    "copy-queue-blocked",
    "copy-engine",
    "A ready copy is stuck behind one that is not ready",
    __doc__,
    always(Fix("reorder", "when-ready")),
    _suspects,
    ("reorder",),
)
