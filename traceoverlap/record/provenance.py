"""What only the recording machine knows about a program's code, added to its export: which source files ran, which
of them were installed, and the lines of native frames."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from traceoverlap.core.source_files import digest_of, read_source
from traceoverlap.readers.frames import is_library_file
from traceoverlap.readers.installed import installed_package
from traceoverlap.readers.nsys.additions import DIGESTS, INSTALLED, write_addition
from traceoverlap.readers.nsys.python_frames import python_files
from traceoverlap.record.native_lines import add_native_lines


def add_provenance(export: Path, began_ns: int) -> None:
    """`began_ns` is when the program was started, since 1970. A file that has changed since may not be what ran."""
    with closing(sqlite3.connect(export)) as db:
        files = [file for file in python_files(db) if os.path.isabs(file)]
    packages = filter(None, (installed_package(Path(file)) for file in files if not is_library_file(file)))
    write_addition(export, INSTALLED, dict.fromkeys(map(str, packages), True))
    digests = {file: _digest(Path(file), began_ns) for file in files}
    with closing(sqlite3.connect(export)) as db, db:
        binaries = add_native_lines(db, ran=lambda binary: _is_unchanged(binary, began_ns))
    digests |= {
        file: _digest(Path(file), binary.stat().st_mtime_ns) for file, binary in binaries.items() if os.path.isabs(file)
    }
    write_addition(export, DIGESTS, {file: digest for file, digest in digests.items() if digest})


def _digest(file: Path, unchanged_since_ns: int) -> str | None:
    content = read_source(file)
    return digest_of(content) if content and _is_unchanged(file, unchanged_since_ns) else None


def _is_unchanged(file: Path, since_ns: int) -> bool:
    """A file that is moved into place keeps its time of modification, but not the time of its status."""
    try:
        status = file.stat()
    except OSError:
        return False
    return max(status.st_mtime_ns, status.st_ctime_ns) <= since_ns
