"""Edits to a user's Python file. Each module finds one kind, and its docstring gives the conditions."""

from traceoverlap.experiment.edits import (
    defer_logs,
    drop_synchronize,
    fuse_optimizer,
    hoist_allocation,
    hoist_registration,
    keep_cupy_array,
    keep_on_gpu,
    loader_persistence,
    loader_pinning,
    loader_workers,
    make_on_gpu,
    non_blocking,
    pin_array,
    pin_download,
    skip_download,
    sum_on_gpu,
    upload_once,
)

# An edit that removes a copy comes before those that would only make the same copy faster.
KINDS = (
    keep_on_gpu.KIND,
    keep_cupy_array.KIND,
    upload_once.KIND,
    skip_download.KIND,
    hoist_registration.KIND,
    hoist_allocation.KIND,
    pin_array.KIND,
    pin_download.KIND,
    drop_synchronize.KIND,
    loader_pinning.KIND,
    non_blocking.KIND,
    make_on_gpu.KIND,
    sum_on_gpu.KIND,
    defer_logs.KIND,
    loader_workers.KIND,
    loader_persistence.KIND,
    fuse_optimizer.KIND,
)
