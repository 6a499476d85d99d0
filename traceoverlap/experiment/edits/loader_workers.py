"""PyTorch: give worker processes to a DataLoader that has one at most.

Conditions: the number is a literal or left out, and the file names no iterable dataset, whose data every worker would
repeat. The main code is behind ``if __name__ == "__main__"``, or else the workers are started by ``fork``.
"""

import os
from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import RANDOM_ORDER, Edit, Kind
from traceoverlap.experiment.edits.syntax.loaders import loaders, name_of, option, set_option
from traceoverlap.experiment.edits.syntax.script import Script

_MOST_WORKERS = 8
_ITERABLE = r"\w*Iter(able|DataPipe)\w*|__iter__|streaming|[wW]eb[dD]ataset"


def find(script: Script) -> Iterator[Edit]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = max(2, min(_MOST_WORKERS, cores - 1))
    for loader in [] if script.says(_ITERABLE) else loaders(script):
        given = option(script, loader, "num_workers")
        can_start = script.says("__name__") or hasattr(os, "fork")
        if can_start and all(isinstance(value, cst.Integer) and value.evaluated_value <= 1 for value in given):
            change = set_option(script, loader, "num_workers", str(workers))
            summary = f"Give {name_of(script, loader)} {workers} workers"
            yield Edit(script.line(loader), summary, frozenset(), change, RANDOM_ORDER)


KIND = Kind(
    "loader-workers",
    find,
    "input",
    ("input-wait",),
    "The dataset is indexed, not iterated, keeps nothing between items, and does not use the GPU.",
)
