"""Which local files a report may quote. A trace can name any file, and what is quoted ends up in shared reports."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SOURCE_SUFFIXES = (".py", ".pyw", ".pyx", ".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
_LARGEST_FILE = 2_000_000  # bytes


@dataclass(frozen=True)
class SourceFiles:
    """The default lets nothing be quoted."""

    digests: Mapping[str, str] = field(default_factory=dict)  # of the files that ran, by their paths in the trace
    folder: Path | None = None  # where the user says that the program's source is


def read_source(path: Path) -> bytes | None:
    """The content of a regular source file of a sane size, or else None."""
    try:
        path = path.resolve()
        if path.suffix in SOURCE_SUFFIXES and path.is_file() and 0 < path.stat().st_size <= _LARGEST_FILE:
            return path.read_bytes()
    except (OSError, ValueError, RuntimeError):
        pass
    return None


def digest_of(content: bytes) -> str:
    """A checkout on Windows may have other line endings, and is still the same file."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
