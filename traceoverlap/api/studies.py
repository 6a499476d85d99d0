"""From a file to its model, by way of the cache: a second question about a large trace skips the reading.

A study is kept as a pickle, followed by its arrays as they lie in memory. Only this user can write the cache, and an
entry is of use only to the same source code, so nothing here is a file format.
"""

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
from traceoverlap.core.second_thread import meanwhile
from traceoverlap.core.source_files import SourceFiles
from traceoverlap.core.trace import Selection, Trace
from traceoverlap.measure.study import Study, study_trace
from traceoverlap.readers import limits
from traceoverlap.readers.read import read_plain
from traceoverlap.readers.source import Progress, opened_trace, unchanged
from traceoverlap.record.convert import export_report
from traceoverlap.record.locate import find_nsys
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.whole_run.long_runs.stretches import LongTrace, read_stretches
from traceoverlap.whole_run.long_runs.study import LongStudy, study_long_run

WORTH_KEEPING_ROWS = 200_000  # operations, calls and ranges; fewer are read again in a moment
_ALIGNMENT = 64

Source = Path | Literal[False] | None  # the folder of the source files; False to quote none


class Model(NamedTuple):
    """The options that change a study, but not what is read."""

    framework: str | None
    overrides: Overrides
    steady: bool


class _Entry(NamedTuple):
    rows: Trace | LongTrace
    model: Model
    study: Study | LongStudy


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


def _read(
    path: Path, name: str, selection: Selection, source: Source, in_full: bool, progress: Progress | None
) -> Trace | LongTrace:
    with opened_trace(path, progress, export_once) as plain:

        def read(part: Selection) -> Trace:
            return _with_source(read_plain(plain, name, part, progress), source)

        if not (plain.is_json or in_full):
            from traceoverlap.readers.nsys.long_export import opened_if_long

            with opened_if_long(plain.path, name, selection, limits.most_rows(), progress) as export:
                if export:
                    return read_stretches(export, selection, read)
        return read(selection)


def _study(rows: Trace | LongTrace, model: Model) -> Study | LongStudy:
    if isinstance(rows, LongTrace):
        whole = study_long_run(rows, model.framework, model.overrides)
        return replace(whole.steps, by_time=whole.window.by_time) if model.steady else whole
    return study_trace(rows, model.framework, model.overrides, model.steady)


def _pieces(entry: _Entry) -> list[memoryview]:
    """A table of the pieces' lengths, the pickle, and its arrays. A later change to the study does not show in them."""
    arrays: list[pickle.PickleBuffer] = []
    pieces = [memoryview(pickle.dumps(entry, 5, buffer_callback=arrays.append)), *(array.raw() for array in arrays)]
    return [np.array([len(pieces), *map(len, pieces)], np.int64).data.cast("B"), *pieces]


def _write(pieces: list[memoryview], path: Path) -> None:
    with path.open("wb") as file:
        for piece in pieces:
            file.write(piece)
            file.write(bytes(-len(piece) % _ALIGNMENT))


def _load(path: Path) -> _Entry:
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    count = int(np.frombuffer(content, np.int64, 1)[0])
    lengths = np.append(8 * (count + 1), np.frombuffer(content, np.int64, count, 8))
    starts = np.append(0, np.cumsum(lengths + -lengths % _ALIGNMENT))
    _, pickled, *arrays = (content[start : start + length] for start, length in zip(starts, lengths, strict=False))
    entry: _Entry = pickle.loads(pickled, buffers=arrays)
    return entry


def _key(path: Path, selection: Selection, source: Source, in_full: bool) -> str | None:
    """None if the cache is off, or if the reader will have to say what is wrong with the file."""
    with suppress(OSError, ValueError):
        if cache.is_on() and path.is_file():
            versions = cache.package_key(), np.__version__, pa.__version__
            most_rows = in_full or limits.most_rows()
            return cache.key_of("study", cache.checksum(path), selection, source, most_rows, versions)
    return None


def _found(key: str | None) -> _Entry | None:
    with suppress(OSError), cache.found(key) if key else nullcontext() as kept:
        return _load(kept) if kept else None
    return None


def _size(rows: Trace | LongTrace) -> int:
    return rows.rows if isinstance(rows, LongTrace) else rows.ops.num_rows + rows.calls.num_rows + rows.ranges.num_rows


@contextmanager
def studied(
    name: str, selection: Selection, model: Model, source: Source, in_full: bool, progress: Progress | None
) -> Iterator[Study | LongStudy]:
    """Yield the study of the file with this name. If it is new and large, it goes to the cache during the block."""
    path = Path(name)
    source = samples.folder_of_source(path) if source is None else source
    with unchanged(path):
        kept = _found(key := _key(path, selection, source, in_full))
        rows = kept.rows if kept else _read(path, name, selection, source, in_full, progress)
    if kept and kept.model == model:
        yield kept.study
        return
    if progress:
        progress("Building the dependency graph")
    study = _study(rows, model)
    if kept or key is None or _size(rows) < WORTH_KEEPING_ROWS:
        yield study
        return
    _ = study.steady  # most questions need it too
    pieces = _pieces(_Entry(rows, model, study))
    written = meanwhile(_size(rows), lambda: cache.keep(key, sum(map(len, pieces)), lambda file: _write(pieces, file)))
    try:
        yield study
    finally:
        written()
