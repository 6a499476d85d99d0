"""From whatever file a user names to a plain SQLite export or JSON file. Files are recognised by their content."""

import json
import os
import shutil
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_bytes
from traceoverlap.readers import limits
from traceoverlap.readers.kineto.json_file import RECORD_WITH_NSYS, is_json
from traceoverlap.readers.sqlite_file import SQLITE, check_complete, declared_size

Progress: TypeAlias = Callable[[str], None]  # is told the current stage
Convert: TypeAlias = Callable[[Path, Path], Path]  # exports a report into a folder, and returns the export

_COMPRESSIONS = {b"\xfd7zXZ\0": "xz", b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_REPORT = b"NVIDIA Tegra Profiler Report"
_REPORT_SUFFIXES = (".nsys-rep", ".qdrep", ".qdstrm")
_OTHER_FORMATS = {
    b"version https://git-lfs": "a Git LFS pointer, not the trace itself. Fetch it with 'git lfs pull'",
    b"PK\3\4": "a zip archive. Unpack it and name the trace inside",
    b"BZh": "compressed with bzip2. Unpack it first; only xz, gzip and zstd are read directly",
    b"\x89HDF": "an HDF5 file. Export the report with 'nsys export --type sqlite REPORT'",
}
_PROTOBUFS = {  # these have no signature, so only their names tell
    ".xplane.pb": f"a profile of JAX or TensorFlow, which is not read. {RECORD_WITH_NSYS}",
    ".pftrace": "in Perfetto's binary format. Export the profile again to a name that ends in .json",
}
_BLOCK_BYTES = 1 << 22
_HEAD_BYTES = 512


class Plain(NamedTuple):
    path: Path
    is_json: bool  # or else it is a complete SQLite file


def _head(path: Path, name: Path) -> bytes:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise TraceOverlapError(f"{name} is a folder. Name a trace in it, such as report.sqlite.")
        if not stat.S_ISREG(mode):  # opening a pipe could wait forever
            raise TraceOverlapError(f"{name} is a pipe or a device, not a file. Save the trace to a file first.")
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise TraceOverlapError(f"{name} does not exist. Check the path.") from None
    except OSError as error:
        raise TraceOverlapError(f"Cannot read {name}: {error.strerror}. Check the path and its permissions.") from error


def _decompressor(file: Any, compression: str) -> Any:
    if compression == "xz":
        import lzma

        return lzma.open(file)
    if compression == "gzip":
        import gzip

        return gzip.open(file)
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


def _blocks(path: Path, compression: str, progress: Progress | None) -> Generator[bytes, None, None]:
    import lzma
    import zlib

    import pyarrow as pa

    try:
        with path.open("rb") as file, _decompressor(file, compression) as stream:
            packed, unpacked = max(path.stat().st_size, 1), 0
            while block := stream.read(_BLOCK_BYTES):
                unpacked += len(block)
                if unpacked > max(limits.ALWAYS_UNPACKED, limits.GREATEST_EXPANSION * file.tell()):
                    raise TraceOverlapError(
                        f"{path} unpacks to over {limits.GREATEST_EXPANSION} times its size, which is the limit and "
                        "far more than traces do. If you trust it, unpack it yourself."
                    )
                yield block
                if progress:
                    progress(f"Unpacking: {100 * file.tell() // packed}%")
    except MemoryError:
        raise  # Arrow's is one of its exceptions too
    except (OSError, EOFError, lzma.LZMAError, zlib.error, pa.ArrowException) as error:
        raise TraceOverlapError(
            f"{path} is a truncated or damaged {compression} file, and cannot be unpacked. Copy or download it again."
        ) from error


def _compression(head: bytes) -> str | None:
    return next((kind for magic, kind in _COMPRESSIONS.items() if head.startswith(magic)), None)


def first_bytes(path: Path) -> bytes:
    """The first few megabytes of a file, unpacked."""
    if compression := _compression(_head(path, path)):
        with closing(_blocks(path, compression, None)) as blocks:
            return next(blocks, b"")
    with path.open("rb") as file:
        return file.read(_BLOCK_BYTES)


def _unpack(path: Path, compression: str, folder: Path, progress: Progress | None) -> Path:
    suffix = next((suffix for suffix in _REPORT_SUFFIXES if path.stem.lower().endswith(suffix)), ".sqlite")
    target, written = folder / f"unpacked{suffix}", 0
    room = shutil.disk_usage(folder).free - limits.DISK_RESERVE
    with target.open("wb") as file:
        for block in _blocks(path, compression, progress):
            if (
                not written
                and not block.startswith((SQLITE, _REPORT))
                and not _is_json(block[:_HEAD_BYTES])
                and suffix == ".sqlite"
            ):
                raise _unrecognised(block, f"{path}, once unpacked,")
            written += len(block)
            needed = max(written, declared_size(block) if written == len(block) else 0)
            if needed > limits.LARGEST_UNPACKED:
                raise TraceOverlapError(
                    f"{path} unpacks to more than the limit of {format_bytes(limits.LARGEST_UNPACKED)}. "
                    "Unpack it yourself, and choose a window with --nvtx NAME, or with --from and --to."
                )
            if needed > room:
                raise TraceOverlapError(
                    f"{path} unpacks to more than the {format_bytes(max(room, 0))} free in the temporary folder. "
                    "Set TMPDIR to a folder with more room, or unpack it yourself."
                )
            file.write(block)
    return target


def _unrecognised(head: bytes, name: str) -> TraceOverlapError:
    if not head:
        return TraceOverlapError(
            f"{name} is empty. If an export is writing it, wait; otherwise export or copy it again."
        )
    what = next((what for magic, what in _OTHER_FORMATS.items() if head.startswith(magic)), "")
    what = what or next((what for ending, what in _PROTOBUFS.items() if ending in name.lower()), "")
    if head[257:262] == b"ustar":
        what = "a tar archive. Unpack it and name the trace inside"
    elif head.startswith(tuple(_COMPRESSIONS)):
        what = "still compressed. Unpack it first"
    elif not any(head):
        what = "blank at its start, so it is still being written, or damaged. Wait, or copy or export it again"
    elif SQLITE.startswith(head):
        what = "truncated within its first bytes. Copy or export it again"
    neither = (
        "neither a SQLite export nor a report of Nsight Systems, nor a trace of the PyTorch profiler. "
        "Make one with 'traceoverlap record -- COMMAND'"
    )
    return TraceOverlapError(f"{name} is {what or neither}.")


def _fingerprint(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@contextmanager
def unchanged(path: Path) -> Iterator[None]:
    """Refuse a file that a program is still writing, when the block begins or during it.

    Its bytes alone do not show that, so this must also surround any answer from the cache. A file that changes under
    the reader gives wrong rows or a misleading error, so that takes precedence.
    """
    before = _fingerprint(path)
    changed = TraceOverlapError(
        f"{path} changed while it was read. Wait until it is completely written, and try again."
    )
    try:
        if (head := _head(path, path)).startswith(SQLITE):
            check_complete(path, head, path)
        yield
    except (TraceOverlapError, OSError) as error:
        if _fingerprint(path) != before:
            raise changed from error
        raise
    if _fingerprint(path) != before:
        raise changed


@contextmanager
def opened_trace(path: Path, progress: Progress | None = None, convert: Convert | None = None) -> Iterator[Plain]:
    """Yield a plain file for any trace, compressed or not. No temporary file outlives the block."""
    head = _head(path, path)
    with unchanged(path), ExitStack() as stack:
        plain = path
        compression = _compression(head)
        try:
            if compression:
                plain = _unpack(path, compression, _temporary_folder(stack), progress)
                head = _head(plain, path)
            if head.startswith(_REPORT) or (_may_be_report(head) and plain.name.lower().endswith(_REPORT_SUFFIXES)):
                plain = _export(plain, path, _temporary_folder(stack), progress, convert)
                head = _head(plain, path)
            elif _is_json(head):
                plain = _in_utf8(plain, json.detect_encoding(head), stack)
        except OSError as error:
            raise TraceOverlapError(
                f"Cannot write a temporary copy of {path}: {error.strerror or error}. "
                "Set TMPDIR to a writable folder with more room."
            ) from error
        if head.startswith(SQLITE) and plain != path:
            check_complete(plain, head, path)
        if not (head.startswith(SQLITE) or _is_json(head)):
            raise _unrecognised(head, os.fspath(path))
        yield Plain(plain, _is_json(head))


def _is_json(head: bytes) -> bool:
    is_tar = head[257:262] == b"ustar"
    return not (head.startswith((SQLITE, _REPORT, *_OTHER_FORMATS)) or is_tar) and is_json(head)


def _in_utf8(path: Path, encoding: str, stack: ExitStack) -> Path:
    """PowerShell and Notepad save text as UTF-16."""
    if encoding.startswith("utf-8"):
        return path
    target = _temporary_folder(stack) / "trace.json"
    with path.open(encoding=encoding, errors="replace") as text, target.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    return target


def _may_be_report(head: bytes) -> bool:
    return bool(head) and not head.startswith((SQLITE, *_OTHER_FORMATS)) and not _is_json(head)


def _temporary_folder(stack: ExitStack) -> Path:
    import tempfile

    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="traceoverlap-", ignore_cleanup_errors=True)))


def _export(report: Path, name: Path, folder: Path, progress: Progress | None, convert: Convert | None) -> Path:
    if convert is None:
        raise TraceOverlapError(f"{name} is a report of Nsight Systems. Export it with 'nsys export --type sqlite'.")
    if progress:
        progress("Exporting the report with nsys")
    try:
        return convert(report, folder)
    except TraceOverlapError as error:
        raise TraceOverlapError(str(error).replace(str(report), str(name))) from error
