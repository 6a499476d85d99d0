"""The copy engines read and write only pinned memory. For any other host buffer, the driver copies the data piece by
piece through a pinned buffer of its own, on the calling thread. The transfer then runs at the speed of that CPU copy,
and even `cudaMemcpyAsync` holds the host, so the work that could overlap is not issued in time. Other
threads' calls may have to wait as well, until the copy has been staged.

**In a timeline:** the copy call is as long as the copy, and the rate is a fraction of the link's.

**Fix (`pin`):** allocate the buffers once with `cudaMallocHost`, or register them with `cudaHostRegister`.

**Take care:** an async call now returns before the data has moved, so wait before you read or refill the buffer.
Pinning is slow and takes memory from the system: do it once, not per copy. Uploads of up to 64 kB gain nothing.
"""

import numpy as np

from traceoverlap.core.units import format_bytes, format_time
from traceoverlap.diagnose.cause import Cause, Suspects, always, gpu_ns, held_others, host_ns, name_calls
from traceoverlap.graph.program import STAGED
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.copies import staged_copies


def _suspects(study: Study, fix: Fix) -> Suspects:
    program = study.seen.program
    actions = np.flatnonzero(staged_copies(program))
    size, largest = int(program.bytes[actions].sum()), actions[program.bytes[actions].argmax()]
    pinned = study.replayer.base.hardware.devices[study.seen.streams.device[program.stream[largest]]]
    rate = pinned.rate[program.lane[largest]]
    by_library = program.has(STAGED)[actions]
    moved = f"{name_calls(study, actions)} moved {format_bytes(size)} of pageable memory"
    took_ns = gpu_ns(study, actions) + int(program.copy_gap[actions[by_library]].sum())
    text = f"{moved} at {size / max(took_ns, 1):.1f} GB/s (pinned: {rate.value:.0f}, {rate.source}) "
    text += f"and held the host for {format_time(host_ns(study, actions))}."
    if by_library.all():
        text = (
            f"{name_calls(study, actions)} moved {format_bytes(size)} of pinned memory, each after a pause as long "
            f"as a copy of its bytes on the host: {format_time(int(program.copy_gap[actions].sum()))} in all. That is "
            "how it looks when CuPy, or your own code, copies a pageable array into a pinned buffer."
        )
    elif around_ns := int(program.copy_gap.sum()):
        what = "CuPy copies each array into a pinned buffer first" if by_library.any() else "Each buffer is then freed"
        text += f" {what}, which seems to take {format_time(around_ns)} more."
    if contention := study.replayer.base.contention:
        text += held_others(study, contention.staging, "While they were staged")
    # A call's wait for earlier work in its stream is not the copy's doing.
    enter, leave = study.seen.timing.enter[actions], study.seen.timing.leave[actions]
    start = np.minimum(np.maximum(enter, study.seen.end_of(study.seen.blockers.gpu[actions])), leave)
    return Suspects(actions, np.where(by_library, enter - program.copy_gap[actions], start), leave, text)


CAUSE = Cause(
    "pageable-memory",
    "pageable",
    "Copies go through pageable memory",
    __doc__,
    always(Fix("pin")),
    _suspects,
    ("pin",),
)
