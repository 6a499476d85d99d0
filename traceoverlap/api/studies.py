"""From a file to its model, by way of the cache: a second question about a large trace skips the reading.

A run is kept as a pickle, followed by its arrays as they lie in memory. Only this user can write the cache, and an
entry is of use only to the same source code, so nothing here is a file format.
"""

import functools
import mmap
import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from traceoverlap import samples
from traceoverlap.core import cache
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.source_files import SourceFiles
from traceoverlap.core.trace import Selection, Trace
from traceoverlap.core.units import counted
from traceoverlap.measure.run import MoreRows, Run, in_memory, study_run
from traceoverlap.measure.unprofiled import take_profiler_out
from traceoverlap.readers import limits
from traceoverlap.readers.read import read_plain, read_trace
from traceoverlap.readers.source import Plain, Progress, opened_trace, unchanged
from traceoverlap.record.convert import export_report
from traceoverlap.record.locate import find_nsys
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.structure.divided import Cut, Divided, divide_outline, divide_trace
from traceoverlap.structure.ranges import repeated_marks

WORTH_KEEPING_ROWS = 200_000  # operations, calls and ranges; fewer are read again in a moment
_ALIGNMENT = 64

Source = Path | Literal[False] | None  # the folder of the source files; False to quote none


class Model(NamedTuple):
    """The options that change a study, but not what is read."""

    framework: str | None
    overrides: Overrides
    steady: bool


def export_once(report: Path, folder: Path) -> Path:
    """As `export_report`, but nsys converts each report only once."""
    if not cache.is_on():
        return export_report(report, folder)
    try:
        nsys = find_nsys(None)
        key = cache.key_of("export", cache.checksum(report), nsys, nsys.stat().st_mtime_ns, cache.package_key())
    except (TraceOverlapError, OSError):
        return export_report(report, folder)  # which says what is wrong
    with cache.found(key) as kept:
        if kept:
            return Path(shutil.copyfile(kept, folder / "export.sqlite"))
    export = export_report(report, folder)
    cache.keep(key, export.stat().st_size, lambda file: shutil.copyfile(export, file))
    return export


def read_source_folder(source: object) -> Source:
    if source is None or source is False:
        return source
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(folder := os.path.expanduser(source)):
        raise TraceOverlapError(f"{source} is not a folder. Give --source the folder of the program's source files.")
    return Path(folder).resolve()


def _with_source(trace: Trace, source: Source) -> Trace:
    files = SourceFiles() if source is False else replace(trace.source_files, folder=source)
    return replace(trace, source_files=files)


def _outlined(plain: Plain, name: str, selection: Selection, read: Cut, progress: Progress | None) -> Divided | None:
    """A long export's outline and stretches, without its other calls. None for a short one."""
    from traceoverlap.readers.nsys.long_export import opened_if_long

    with opened_if_long(plain.path, name, selection, limits.OUTLINED_ROWS, progress) as export:
        found = export.outlined(repeated_marks) if export else None
    if export is None or found is None:
        return None
    divided = divide_outline(found.outline, selection, lambda part: read(replace(part, nvtx=None)))
    damage = f"{counted(found.unusable_ops, 'damaged GPU operation')} had to be dropped, so the figures can be off."
    return replace(divided, rows=export.rows, warnings=(damage,) if found.unusable_ops else ())


def _read(name: str, selection: Selection, source: Source, in_full: bool, progress: Progress | None) -> Divided:
    with opened_trace(Path(name), progress, export_once) as plain:

        def read(part: Selection) -> Trace:
            return _with_source(read_plain(plain, name, part, progress), source)

        divided = None if plain.is_json or in_full else _outlined(plain, name, selection, read, progress)
        return divided or divide_trace(read(selection), in_full)


def _more_rows(path: Path, divided: Divided, source: Source) -> MoreRows:
    """Rows that were not read with the outline are read when a picture, a table or a search asks for them."""
    if divided.trace:
        return in_memory(divided.trace)

    def read(part: Selection) -> Trace:
        return _with_source(read_trace(path, part, convert=export_once), source)

    everything = functools.cache(lambda: read(divided.selection) if divided.rows <= limits.most_rows() else None)
    return MoreRows(everything, lambda part: read(replace(part, nvtx=None)))


def _pieces(entry: Divided) -> list[memoryview]:
    """A table of the pieces' lengths, the pickle, and its arrays. A later change to the run does not show in them."""
    arrays: list[pickle.PickleBuffer] = []
    pieces = [memoryview(pickle.dumps(entry, 5, buffer_callback=arrays.append)), *(array.raw() for array in arrays)]
    return [np.array([len(pieces), *map(len, pieces)], np.int64).data.cast("B"), *pieces]


def _write(pieces: list[memoryview], path: Path) -> None:
    with path.open("wb") as file:
        for piece in pieces:
            file.write(piece)
            file.write(bytes(-len(piece) % _ALIGNMENT))


def _load(path: Path) -> Divided:
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    count = int(np.frombuffer(content, np.int64, 1)[0])
    lengths = np.append(8 * (count + 1), np.frombuffer(content, np.int64, count, 8))
    starts = np.append(0, np.cumsum(lengths + -lengths % _ALIGNMENT))
    _, pickled, *arrays = (content[start : start + length] for start, length in zip(starts, lengths, strict=False))
    entry: Divided = pickle.loads(pickled, buffers=arrays)
    return entry


def _key(path: Path, selection: Selection, source: Source, in_full: bool) -> str | None:
    """None if the cache is off, or if the reader will have to say what is wrong with the file."""
    with suppress(OSError, ValueError):
        if cache.is_on() and path.is_file():
            versions = cache.package_key(), np.__version__, pa.__version__
            return cache.key_of("study", cache.checksum(path), selection, source, in_full, versions)
    return None


def _found(key: str | None) -> Divided | None:
    with suppress(OSError), cache.found(key) if key else nullcontext() as kept:
        return _load(kept) if kept else None
    return None


@contextmanager
def studied(
    name: str, selection: Selection, model: Model, source: Source, in_full: bool, progress: Progress | None
) -> Iterator[Run]:
    """Yield the run in the file with this name. If it is new and large, it goes to the cache."""
    path = Path(name)
    source = samples.folder_of_source(path) if source is None else source
    if selection.is_chosen:  # any other window has its steady part set apart anyway
        selection = replace(selection, steady=model.steady)
    with unchanged(path):
        kept = _found(key := _key(path, selection, source, in_full))
        divided = kept or _read(name, selection, source, in_full, progress)
    if progress:
        progress("Building the dependency graph")
    run = study_run(divided, _more_rows(path.absolute(), divided, source), *model)
    if not kept and key is not None and divided.rows >= WORTH_KEEPING_ROWS:
        pieces = _pieces(divided)
        cache.keep(key, sum(map(len, pieces)), functools.partial(_write, pieces))
    yield take_profiler_out(run)
