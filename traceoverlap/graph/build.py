"""From a trace to the program that it recorded: first what CUDA promises, then what the times suggest."""

import numpy as np

from traceoverlap.core.frameworks import updating
from traceoverlap.core.neighbours import count_earlier, following, pick, previous
from traceoverlap.core.schema import TINY_BYTES, OpKind
from traceoverlap.core.trace import Trace
from traceoverlap.graph.actions import collect_actions
from traceoverlap.graph.infer import infer
from traceoverlap.graph.infer.thresholds import INLINE_BYTES, SKEW_NS
from traceoverlap.graph.program import (
    AFTER_UPDATE,
    BLOCKING_COPY,
    NO_HOLD,
    NO_WAIT,
    PAGEABLE,
    UNTIL_END,
    UNTIL_START,
    WAIT_STREAM,
)
from traceoverlap.graph.recording import Recording
from traceoverlap.graph.results import mark_results

_KERNELS_FOR_A_VALUE = 4  # the most that it takes to work out a logged value, such as a mean
_NEXT_UPDATE_KERNELS = 16  # a forward and a backward pass take more; clipping the gradients takes fewer


def _copy_holds(recording: Recording) -> Recording:
    """Synchronous and pageable copies make the host wait until they end. A pageable upload returns earlier, once its
    data is staged. CUDA allows any of them to return earlier still, so a wait that the recording lacks is left out."""
    program, timing = recording.program, recording.timing
    rows = np.flatnonzero(program.has(PAGEABLE | BLOCKING_COPY))
    leave, start, end = timing.leave[rows], timing.start[rows], timing.end[rows]
    staged = (program.kind[rows] == OpKind.UPLOAD) & program.has(PAGEABLE)[rows]
    waited_for_its_start = staged & (program.bytes[rows] > INLINE_BYTES) & (leave > start)
    waited_for_its_end = ~staged & (leave + SKEW_NS >= end)
    hold = np.select([waited_for_its_start, waited_for_its_end], [UNTIL_START, UNTIL_END], NO_HOLD)
    drains = waited_for_its_start | (staged & program.has(BLOCKING_COPY)[rows])
    return recording.with_program(program.edit(rows, hold=hold, wait=np.where(drains, WAIT_STREAM, NO_WAIT)))


def _reads_after_updates(recording: Recording) -> Recording:
    """A read-back before the optimizer's kernels may decide whether they run, as a GradScaler's does. One that comes
    right after the last of them decides nothing: the step is done."""
    program = recording.program
    update = pick(updating(recording.trace), recording.op, False)
    if not update.any():
        return recording
    process, kernel = recording.process[program.thread], program.kind == OpKind.KERNEL
    kernels_so_far = count_earlier(process, kernel)
    since_update = kernels_so_far - pick(kernels_so_far, previous(process, update), -_NEXT_UPDATE_KERNELS)
    until_update = pick(kernels_so_far, following(process, update), program.size) - kernels_so_far
    reads = (program.kind == OpKind.DOWNLOAD) & (program.bytes <= TINY_BYTES)
    rows = reads & (since_update <= _KERNELS_FOR_A_VALUE) & (until_update >= _NEXT_UPDATE_KERNELS)
    return recording.with_program(program.edit(rows, flags=program.flags[rows] | AFTER_UPDATE))


def rebuild(trace: Trace, framework: str) -> Recording:
    """The program that a trace recorded, with everything that is known or inferred about its waits."""
    return mark_results(infer(_reads_after_updates(_copy_holds(collect_actions(trace, framework)))))
