"""From a file to a `Trace`, whatever its format."""

import os
from pathlib import Path

from traceoverlap.core.trace import Selection, Trace
from traceoverlap.readers.source import Convert, Plain, Progress, opened_trace

_EVERYTHING = Selection()


def read_trace(
    path: str | os.PathLike[str],
    selection: Selection = _EVERYTHING,
    *,
    progress: Progress | None = None,
    convert: Convert | None = None,
) -> Trace:
    """Read the selected part of a trace, plain or compressed. A report of Nsight Systems needs `convert`."""
    with opened_trace(Path(path), progress, convert) as plain:
        return read_plain(plain, os.fspath(path), selection, progress)


def read_plain(plain: Plain, name: str, selection: Selection, progress: Progress | None) -> Trace:
    """Each reader is imported only for its own format, since it loads libraries that the other does not need."""
    if plain.is_json:
        from traceoverlap.readers.kineto.assemble import read_json

        return read_json(plain.path, name, selection, progress)
    from traceoverlap.readers.nsys.assemble import read_export

    return read_export(plain.path, name, selection, progress)
