"""PyTorch: upload a loader's batches with ``non_blocking=True``, so that the host does not wait for the GPU there.

Conditions: the tensor comes from a DataLoader, which never refills a batch, and the host does not write into it
afterwards. The file has no streams or pinned buffers of its own. Downloads are never changed.
"""

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import WAITING, Edit, Kind, listed
from traceoverlap.experiment.edits.syntax.calls import argument, positional, receiver
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.loaders import batch_uploads, host_changes_batches
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.tensors import orders_its_own_copies


def find(script: Script) -> Iterator[Edit]:
    """The uploads of one block make one edit, since the first that still blocks would take over the whole wait."""
    by_block: dict[Node, list[cst.Call]] = defaultdict(list)
    for upload in () if orders_its_own_copies(script) else batch_uploads(script):
        is_unset = argument(upload, "non_blocking") is None and len(positional(upload)) <= 1
        if is_unset and not host_changes_batches(script, upload):
            by_block[script.parent(script.statement(upload))].append(upload)
    for uploads in by_block.values():
        change = Change(script)
        for upload in uploads:
            change.add_keyword(upload, "non_blocking", "True")
        names = listed([_name(script, upload) for upload in uploads])
        yield Edit(script.line(uploads[0]), f"Upload {names} without waiting", script.lines(*uploads), change)


def _name(script: Script, upload: cst.Call) -> str:
    """What is uploaded; in a comprehension, the whole that it goes over."""
    comprehension = script.parent(upload)
    if isinstance(comprehension, cst.DictComp | cst.ListComp | cst.GeneratorExp):
        return script.code(comprehension.for_in.iter).removesuffix(".items()")
    return script.code(receiver(upload))


KIND = Kind("non-blocking", find, "no-sync", WAITING, "The batches are tensors in the host's memory.")
