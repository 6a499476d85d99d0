"""PyTorch: let a DataLoader pin its batches.

Conditions: the file moves the loader's batches to the GPU, does not write into one afterwards, and captures no CUDA
graph, which can fail beside the loader's pinning thread.
"""

from collections.abc import Iterator

from traceoverlap.experiment.edits.edit import Edit, Kind
from traceoverlap.experiment.edits.syntax.loaders import (
    batch_uploads,
    host_changes_batches,
    loaders,
    name_of,
    option,
    set_option,
)
from traceoverlap.experiment.edits.syntax.script import Script


def find(script: Script) -> Iterator[Edit]:
    for loader in [] if script.says("CUDAGraph|make_graphed_callables") else loaders(script):
        uploads = [upload for upload, behind in batch_uploads(script).items() if loader in behind]
        is_off = all(script.code(value) == "False" for value in option(script, loader, "pin_memory"))
        if is_off and uploads and not any(host_changes_batches(script, upload) for upload in uploads):
            change = set_option(script, loader, "pin_memory", "True")
            yield Edit(
                script.line(loader), f"Let {name_of(script, loader)} pin its batches", script.lines(*uploads), change
            )


KIND = Kind(
    "loader-pinning",
    find,
    "pin",
    ("pageable-memory",),
    "The dataset is in the host's memory, and the run is long enough to repay the pinning.",
)
