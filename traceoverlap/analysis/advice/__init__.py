"""What to change for a finding, in words and in the user's framework."""

from collections.abc import Callable

from traceoverlap.analysis.advice import copies, host, machine, schedule
from traceoverlap.analysis.advice.situation import Advice, Situation
from traceoverlap.analysis.cause import Cause, Suspects
from traceoverlap.analysis.study import Study
from traceoverlap.replay.catalogue import Fix

_BY_CAUSE: dict[str, Callable[[Situation], Advice]] = {
    "allocation": host.allocate_once,
    "blocking-copy": copies.make_async,
    "copy-engine-busy": schedule.urgent_first,
    "copy-queue-blocked": schedule.when_ready,
    "default-stream": schedule.leave_default_stream,
    "host-sync": host.wait_less,
    "issue-order": schedule.depth_first,
    "launch-blocking": machine.unblock_launches,
    "launch-overhead": host.launch_less,
    "lazy-loading": machine.warm_up,
    "no-chunking": schedule.cut_into_chunks,
    "page-faults": machine.prefetch,
    "pageable-memory": copies.pin,
    "platform": machine.change_driver,
    "shallow-buffering": schedule.add_buffers,
    "shared-gpu": machine.share_gpu,
    "single-stream": schedule.add_streams,
    "small-copies": copies.batch,
}


def advise(study: Study, cause: Cause, fix: Fix, suspects: Suspects) -> Advice:
    return _BY_CAUSE[cause.id](Situation(study, fix, suspects))
