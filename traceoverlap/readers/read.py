"""From a file to a `Trace`, whatever its format."""

import os
from pathlib import Path

from traceoverlap.core.trace import Selection, Trace
from traceoverlap.readers.source import Convert, Progress, opened_trace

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
        if plain.is_json:  # each reader loads libraries that the other does not need
            from traceoverlap.readers.kineto.assemble import read_json

            return read_json(plain.path, os.fspath(path), selection, progress)
        from traceoverlap.readers.nsys.assemble import read_export

        return read_export(plain.path, os.fspath(path), selection, progress)
