"""An export as a SQLite file: its header, and whether it has been written to its end."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from traceoverlap.core.errors import TraceOverlapError

SQLITE = b"SQLite format 3\0"
_HEADER_BYTES = 100
_TAIL_BYTES = 1 << 22


def file_uri(path: Path) -> str:
    """A path as SQLite wants it in a URI, where ?, # and % would otherwise have a meaning."""
    return f"file:{quote(os.fsencode(path.resolve()), safe='')}"


def declared_size(head: bytes) -> int:
    """The size that a SQLite header promises, or 0."""
    if not head.startswith(SQLITE) or len(head) < _HEADER_BYTES or head[24:28] != head[92:96]:
        return 0
    page = int.from_bytes(head[16:18])
    return int.from_bytes(head[28:32]) * (65_536 if page == 1 else page)


def check_complete(path: Path, head: bytes, name: Path) -> None:
    """Refuse a file that is cut short, or that a program is still writing. `head` is its first bytes."""
    real = path.resolve()
    for suffix in ("-journal", "-wal"):
        try:
            with open(f"{real}{suffix}", "rb") as file:
                pending = any(file.read(28))  # a finished transaction may leave the file, empty or with a zeroed header
        except OSError:
            continue
        if pending:
            raise TraceOverlapError(
                f"{name} is still being written, or its writer was stopped: {real.name}{suffix} lies beside it. "
                "Wait for the export to finish and close other programs that have it open, or export again."
            )
    if _is_locked(path, head):
        raise TraceOverlapError(f"{name} is still being written: another program has locked it. Wait for it to finish.")
    found, declared = path.stat().st_size, declared_size(head)
    if found < max(declared, 512):
        share = f"{found:,} of {declared:,} bytes" if declared else f"only {found:,} bytes"
        raise TraceOverlapError(
            f"{name} is truncated: it has {share}. If it is still being written or copied, wait; "
            "otherwise copy or export it again."
        )
    if 0 < declared < found and _has_data_after(path, declared):
        raise TraceOverlapError(
            f"{name} is still being written, or its export was stopped: it is longer than its header says. "
            "Wait for the export to finish, or export again."
        )


def _is_locked(path: Path, head: bytes) -> bool:
    """A writer that keeps no journal shows only by its lock."""
    if head[18:20] != b"\1\1":  # in write-ahead mode, asking would create files beside the trace
        return False
    try:
        with closing(sqlite3.connect(f"{file_uri(path)}?mode=ro", uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except (sqlite3.Error, UnicodeDecodeError) as error:
        return getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"
    return False


def _has_data_after(path: Path, offset: int) -> bool:
    with path.open("rb") as file:
        file.seek(offset)
        return bool(file.read(_TAIL_BYTES).strip(b"\0"))
