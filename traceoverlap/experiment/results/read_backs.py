"""Comparing what the programs read back from the GPU.

A good fix changes what is read back: less, later or in one piece. So arrays are paired only where both sides have the
same statement, and it reads the same kind of array as often. Any other array of AFTER is looked for among BEFORE's.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from traceoverlap.core.text import printable
from traceoverlap.experiment.loops import shown
from traceoverlap.experiment.outcome import Difference
from traceoverlap.experiment.results.arrays import Array, compare_arrays, is_all_nan
from traceoverlap.experiment.results.tally import Tally
from traceoverlap.experiment.running import Run

_Record = dict[str, Any]
_Statement = tuple[str, str, tuple[int, ...]]  # its code, and the type and the shape of what it reads


def _by_statement(run: Run) -> dict[_Statement, list[_Record]]:
    reads: dict[_Statement, list[_Record]] = {}
    for record in run.records("read_back"):
        reads.setdefault((record["code"], record["dtype"], tuple(record["shape"])), []).append(record)
    return reads


def _place(record: _Record) -> str:
    return printable(f"{shown(Path(record['file']))}:{record['line']}")


def _load(record: _Record, store: Path) -> Array | None:
    """A type that numpy does not know by its name is compared as bytes."""
    file = store / record["digest"]
    if not file.exists():
        return None
    if record["dtype"] == "bfloat16":
        return (np.fromfile(file, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(record["shape"])
    if record["dtype"] not in np.sctypeDict:
        return np.fromfile(file, np.uint8)
    return np.fromfile(file, record["dtype"]).reshape(record["shape"])


def compare_read_backs(before: Sequence[Run], after: Sequence[Run], store: Path, tally: Tally) -> None:
    ours, theirs = [_by_statement(run) for run in before], [_by_statement(run) for run in after]
    paired = [key for key in ours[0] if len({len(reads.get(key, ())) for reads in ours + theirs}) == 1]
    for key in paired:
        _compare_statement([reads[key] for reads in ours], [reads[key] for reads in theirs], store, tally)
    unpaired = [record for key, records in theirs[0].items() if key not in paired for record in records]
    if unpaired:
        _look_up(unpaired, before, [ours[0][key] for key in ours[0] if key not in paired], tally)


def _compare_statement(before: list[list[_Record]], after: list[list[_Record]], store: Path, tally: Tally) -> None:
    """Once a statement has failed to agree, its later arrays add nothing."""
    for index, record in enumerate(after[0]):
        where = f"read-back {index + 1} at {_place(record)}"
        if not _agree(where, [reads[index] for reads in before], [reads[index] for reads in after], store, tally):
            return
        tally.agreed["read_back"] += 1
    last = _load(after[0][-1], store)
    if last is not None and is_all_nan(last):
        tally.doubt("nan", f"Both sides read back only NaN at {_place(after[0][-1])}, which proves nothing.")


def _agree(where: str, before: list[_Record], after: list[_Record], store: Path, tally: Tally) -> bool:
    ours, theirs = ({record["digest"] for record in side} for side in (before, after))
    if len(ours | theirs) == 1:
        return True
    arrays = [array for record in before + after if (array := _load(record, store)) is not None]
    if len(arrays) == len(before + after):
        return compare_arrays(where, arrays[: len(before)], arrays[len(before) :], tally)
    if len(ours) == 1 and ours.isdisjoint(theirs) and not tally.tolerance:
        tally.differs(Difference(where, "some bytes", "other bytes"), could_be_chance=True)
    else:
        tally.doubt("large", f"The bytes of {where} vary, and there was too much data to keep its values.")
    return False


def _look_up(unpaired: list[_Record], before: Sequence[Run], gone: list[list[_Record]], tally: Tally) -> None:
    """An unknown array that takes the place of one of its size may be a wrong version of it.

    Single values are let pass if there is other evidence, since a sum on the GPU rightly replaces its terms.
    """
    known = {record["digest"] for run in before for record in run.records("read_back")}
    sizes_gone = {math.prod(records[0]["shape"]) for records in gone}
    has_other_evidence = bool(tally.agreed.total())
    for record in unpaired:
        size = math.prod(record["shape"])
        if record["digest"] in known:
            tally.agreed["read_back"] += size > 1
        elif (size in sizes_gone and size > 1) or not has_other_evidence:
            tally.doubt("unpaired", f"AFTER reads back values at {_place(record)} that BEFORE never reads back.")
        elif not any(_place(record) in warning for warning in tally.warnings):
            tally.warnings.append(f"The read-back at {_place(record)} has no counterpart in BEFORE to compare it with.")
