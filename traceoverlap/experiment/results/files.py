"""Comparing the files that the programs write, by their contents: arrays by element, and text as if it were printed."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from traceoverlap.core.text import printable
from traceoverlap.experiment.loops import shown
from traceoverlap.experiment.outcome import Difference
from traceoverlap.experiment.results.arrays import Array, compare_arrays, is_all_nan
from traceoverlap.experiment.results.lines import read_lines
from traceoverlap.experiment.results.printed import Texts, compare_texts
from traceoverlap.experiment.results.tally import Tally
from traceoverlap.experiment.running import Run
from traceoverlap.experiment.written import is_named

MOST_TEXT_BYTES = 2_000_000  # of longer text, only the bytes are compared
_Content = Array | str | bytes


@dataclass(frozen=True)
class Files:
    before: Sequence[Run]
    after: Sequence[Run]
    fast: Run | None
    named: Sequence[Path]
    ignore: Sequence[re.Pattern[str]]
    is_partial: bool


def _content(data: bytes) -> _Content:
    try:
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            array: Array = np.load(io.BytesIO(data), allow_pickle=False)
            return array if array.dtype.kind in "biufc" else data
        return data.decode() if len(data) <= MOST_TEXT_BYTES and b"\0" not in data else data
    except (ValueError, EOFError):
        return data


def _parts(kept: Path) -> dict[str, _Content]:
    """An archive's members count, not how they were packed. Of a file that was too large to keep, only its hash."""
    if not kept.exists():
        return {"": kept.name.encode()}
    try:
        with zipfile.ZipFile(kept) as archive:
            return {name: _content(archive.read(name)) for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError):
        return {"": _content(kept.read_bytes())}


def _only_grows(versions: Sequence[Path]) -> bool:
    if not all(version.exists() for version in versions):
        return False
    contents = [version.read_bytes() for version in versions]
    return all(len(later) > len(earlier) and later.startswith(earlier) for earlier, later in pairwise(contents))


def _results_of(run: Run, files: Files) -> list[Path]:
    def is_ignored(file: Path) -> bool:
        return not is_named(file, files.named) and any(pattern.search(shown(file)) for pattern in files.ignore)

    return [file for file in run.files if not is_ignored(file)]


def compare_files(files: Files, tally: Tally) -> None:
    """The last run of BEFORE says which files there are, since the first may have filled caches too."""
    first, last = (_results_of(run, files) for run in (files.before[0], files.before[-1]))
    if len(first) > len(last):
        name = printable(shown(next(file for file in first if file not in last)))
        tally.doubt("kept", f"Only the first run wrote {name}. If later runs take results from it, they prove nothing.")
    for file in last:
        name, named = printable(shown(file)), is_named(file, files.named)
        before = [run.files[file] for run in files.before if file in run.files]
        after = [run.files[file] for run in files.after if file in run.files]
        is_a_log = len(before) < len(files.before) or (len(before) > 1 and _only_grows(before))
        if is_a_log and not named:
            tally.warnings.append(f"{name} was not compared, as it grows or has another name with each run.")
        elif len(after) == len(files.after):
            tally.agreed["files"] += _agree(files, file, before, after, tally)
        elif named:
            tally.differs(Difference(name, "written", "not written"), could_be_chance=False)
        elif before[-1] not in files.after[-1].files.values():
            tally.doubt("unwritten", f"BEFORE writes {name}, and AFTER does not.")


def _agree(files: Files, file: Path, before: list[Path], after: list[Path], tally: Tally) -> bool:
    name, versions = printable(shown(file)), {kept: _parts(kept) for kept in {*before, *after}}
    members = versions[before[0]].keys()
    if any(parts.keys() != members for parts in versions.values()):
        _compare_bytes(name, [kept.name for kept in before], [kept.name for kept in after], file, files, tally)
        return False
    fast = _parts(files.fast.files[file]) if files.fast and file in files.fast.files else {}
    agreed = []
    for member in members:
        where = f"{printable(member)} in {name}" if member else name
        contents = [versions[kept][member] for kept in before + after]
        arrays, texts = (
            [one for one in contents if isinstance(one, np.ndarray)],
            [one for one in contents if isinstance(one, str)],
        )
        if len(arrays) == len(contents):
            agreed.append(compare_arrays(where, arrays[: len(before)], arrays[len(before) :], tally))
            if agreed[-1] and is_all_nan(arrays[0]):
                tally.doubt("nan", f"Both sides write only NaN to {where}, which proves nothing.")
        elif len(texts) == len(contents):
            lines, with_fast_clocks = [read_lines(text, files.ignore) for text in texts], fast.get(member)
            fast_lines = read_lines(with_fast_clocks, files.ignore) if isinstance(with_fast_clocks, str) else None
            sides = Texts(where, lines[: len(before)], lines[len(before) :], fast_lines, files.is_partial)
            has_values = compare_texts(sides, tally) > 0
            agreed.append(has_values or (len(set(texts)) == 1 and bool(texts[0])))
        else:
            data = [one.tobytes() if isinstance(one, np.ndarray) else one for one in contents]
            agreed.append(_compare_bytes(where, data[: len(before)], data[len(before) :], file, files, tally))
    return any(agreed)


def _compare_bytes(
    where: str, before: Sequence[str | bytes], after: Sequence[str | bytes], file: Path, files: Files, tally: Tally
) -> bool:
    """A format that is not understood may hold settings or dates, so only a file that the user named can differ."""
    if len(set(before)) > 1:
        tally.varies(f"The unchanged program does not write the same bytes to {where} each time.")
    elif before[0] not in after and is_named(file, files.named) and not tally.tolerance:
        tally.differs(Difference(where, "some bytes", "other bytes"), could_be_chance=True)
    elif set(after) != set(before):
        tally.doubt("bytes", f"AFTER writes other bytes to {where}, whose format is not understood.")
    return len({*before, *after}) == 1
