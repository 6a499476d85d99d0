"""The causes, in the order in which they are looked for: each sees the program with the earlier ones fixed."""

from traceoverlap.diagnose.causes import (
    allocation,
    blocking_copy,
    copy_engine_busy,
    copy_queue_blocked,
    default_stream,
    host_sync,
    issue_order,
    launch_blocking,
    launch_overhead,
    lazy_loading,
    needless_copies,
    no_chunking,
    page_faults,
    pageable_memory,
    platform,
    profiler,
    shallow_buffering,
    shared_gpu,
    single_stream,
    small_copies,
)

CAUSES = {
    module.CAUSE.id: module.CAUSE
    for module in (
        profiler,
        platform,
        shared_gpu,
        page_faults,
        lazy_loading,
        needless_copies,
        pageable_memory,
        blocking_copy,
        allocation,
        launch_blocking,
        default_stream,
        host_sync,
        shallow_buffering,
        issue_order,
        copy_queue_blocked,
        small_copies,
        single_stream,
        copy_engine_busy,
        no_chunking,
        launch_overhead,
    )
}
