"""What only the recording machine knows about a program's code, added to its export: which files ran, which of
them were installed, and the lines of native frames."""

import html
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from traceoverlap.core.source_files import digest_of, read_source
from traceoverlap.readers.nsys.additions import DIGESTS, write_addition


def add_provenance(export: Path, began_ns: int) -> None:
    """`began_ns` is when the program was started, since 1970. A file that has changed since may not be what ran."""
    with closing(sqlite3.connect(export)) as db, db:
        names = db.execute("SELECT value FROM StringIds WHERE value GLOB '*.py' OR value GLOB '*.py[wx]'").fetchall()
    python_files = [file for (name,) in names if os.path.isabs(file := html.unescape(name))]
    unchanged_since = dict.fromkeys(python_files, began_ns)
    digests = {file: digest for file, time_ns in unchanged_since.items() if (digest := _digest(Path(file), time_ns))}
    write_addition(export, DIGESTS, digests)


def _digest(file: Path, unchanged_since_ns: int) -> str | None:
    content = read_source(file)
    with suppress(OSError):
        if content and last_change_ns(file) <= unchanged_since_ns:
            return digest_of(content)
    return None


def last_change_ns(file: Path) -> int:
    """A file that is moved into place keeps its time of modification, but not the time of its status."""
    status = file.stat()
    return max(status.st_mtime_ns, status.st_ctime_ns)
