"""What to change for a finding, in words and in the user's framework.

The advice follows what the trace shows: the direction and size of the copies, a DataLoader, the allocator, the driver's
CUDA version and the operating system. TensorRT and callers that are not recognised get words and no code.
"""

from collections.abc import Callable

from traceoverlap.advice import on_copies, on_launches, on_scheduling, on_the_host, on_the_machine
from traceoverlap.advice.situation import Advice, Situation
from traceoverlap.diagnose.cause import Cause, Suspects
from traceoverlap.diagnose.chunking import splits
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix

_BY_CAUSE: dict[str, Callable[[Situation], Advice]] = {
    "allocation": on_the_host.allocate_once,
    "blocking-copy": on_copies.make_async,
    "copy-engine-busy": on_scheduling.urgent_first,
    "copy-queue-blocked": on_scheduling.when_ready,
    "default-stream": on_scheduling.leave_default_stream,
    "host-sync": on_the_host.wait_less,
    "issue-order": on_scheduling.depth_first,
    "launch-blocking": on_the_machine.unblock_launches,
    "launch-overhead": on_launches.launch_less,
    "lazy-loading": on_the_machine.warm_up,
    "needless-copies": on_copies.keep_on_the_gpu,
    "no-chunking": on_scheduling.cut_into_chunks,
    "page-faults": on_the_machine.prefetch,
    "pageable-memory": on_copies.pin,
    "platform": on_the_machine.change_driver,
    "shallow-buffering": on_scheduling.add_buffers,
    "shared-gpu": on_the_machine.share_gpu,
    "single-stream": on_scheduling.add_streams,
    "small-copies": on_copies.batch,
}


def advise(study: Study, cause: Cause, fix: Fix, suspects: Suspects) -> Advice:
    if fix.name == "chunk" and splits(study.replayer.base, fix):
        return on_scheduling.cut_into_chunks(Situation(study, fix, suspects))
    return _BY_CAUSE[cause.id](Situation(study, fix, suspects))
