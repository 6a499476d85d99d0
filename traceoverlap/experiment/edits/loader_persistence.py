"""PyTorch: keep a DataLoader's workers from one epoch to the next.

Conditions: the loader has workers, is made once, and is iterated over more than once.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import RANDOM_ORDER, Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import argument
from traceoverlap.experiment.edits.syntax.loaders import loaders, loaders_behind, name_of, option, set_option
from traceoverlap.experiment.edits.syntax.loops import repeats
from traceoverlap.experiment.edits.syntax.script import Script


def find(script: Script) -> Iterator[Edit]:
    repeated = {
        one for loop in script.find(cst.For) if repeats(script, loop) for one in loaders_behind(script, loop.iter)
    }
    for loader in loaders(script):
        workers = argument(loader, "num_workers")  # one from a dictionary might be set on some machines only
        if (
            workers is None
            or loader not in repeated
            or repeats(script, loader)
            or option(script, loader, "persistent_workers")
        ):
            continue
        if isinstance(workers, cst.Integer) and workers.evaluated_value > 0:
            value = "True"
        elif script.variable(workers):
            value = f"{script.code(workers)} > 0"
        else:
            continue
        change = set_option(script, loader, "persistent_workers", value)
        summary = f"Keep the workers of {name_of(script, loader)} between epochs"
        yield Edit(script.line(loader), summary, frozenset(), change, RANDOM_ORDER)


KIND = Kind(
    "loader-persistence",
    find,
    "input",
    ("input-wait",),
    "The program does not change the dataset between epochs, which the workers would no longer see.",
)
