"""A copy of a trace that holds only what the analysis needs, and so is safe to share."""

import gzip
import lzma
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from traceoverlap.core.output import atomic_output
from traceoverlap.readers.aliases import Aliases
from traceoverlap.readers.kineto.scrub import copy_events
from traceoverlap.readers.nsys.scrub import copy_export
from traceoverlap.readers.source import Convert, opened_trace

_PACKERS: dict[str, Callable[[Any], Any]] = {
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".zst": lambda file: pa.CompressedOutputStream(file, "zstd"),
}


def scrub(
    source: Path, target: Path, *, rename: bool = False, force: bool = False, convert: Convert | None = None
) -> None:
    """Write a shareable copy of a trace in its own format, compressed if `target` ends in .xz, .gz or .zst.

    With `rename`, kernels, ranges and the functions and files of stack frames are numbered in the order of their first
    appearance.
    """
    source, target = Path(source), Path(target)
    with atomic_output(target, force=force, inputs=[source]) as partial, opened_trace(source, convert=convert) as plain:
        copy = copy_events if plain.is_json else copy_export
        if (packer := _PACKERS.get(target.suffix.lower())) is None:
            copy(plain.path, os.fspath(source), partial, Aliases(rename))
            return
        with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
            copy(plain.path, os.fspath(source), unpacked := Path(folder, "scrubbed"), Aliases(rename))
            with unpacked.open("rb") as content, partial.open("wb") as file, packer(file) as stream:
                shutil.copyfileobj(content, stream)
