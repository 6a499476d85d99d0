"""From a file to a `Trace`, whatever its format."""

import os
from pathlib import Path

from traceoverlap.core.trace import Selection, Trace
from traceoverlap.readers.nsys.assemble import read_export
from traceoverlap.readers.source import Convert, Progress, opened_export

_EVERYTHING = Selection()


def read_trace(
    path: str | os.PathLike[str],
    selection: Selection = _EVERYTHING,
    *,
    progress: Progress | None = None,
    convert: Convert | None = None,
) -> Trace:
    """Read the selected part of a trace, plain or compressed. A report of Nsight Systems needs `convert`."""
    with opened_export(Path(path), progress, convert) as plain:
        return read_export(plain, os.fspath(path), selection, progress)
