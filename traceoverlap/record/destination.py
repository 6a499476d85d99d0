"""Saving a recording where other recordings, such as those of other ranks, may arrive at the same moment."""

import glob
import secrets
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import check_output
from traceoverlap.record.names import names_to_try

_OTHER_FORMATS = (".nsys-rep", ".qdrep", ".qdstrm", ".xz", ".gz", ".zst")


class Destination:
    """Made before the program starts. `force` gives up only the files that exist then, and none that come later."""

    def __init__(self, output: Path, rank: int | None, *, force: bool, is_numbered: bool) -> None:
        if output.suffix.lower() in _OTHER_FORMATS:
            raise TraceOverlapError(
                f"The trace is saved as plain SQLite, not {output.suffix}. End its name in .sqlite."
            )
        further_captures = f"{glob.escape(output.stem)}.[0-9]*{glob.escape(output.suffix)}"
        paths = [output, *(output.parent.glob(further_captures) if is_numbered else ())]
        for path in paths:
            check_output(path, force=force)
        self.output, self._rank = output, rank
        self._given_up = {path: _version(path) for path in paths}

    def move(self, file: Path, wanted: Path) -> Path:
        """Save a file that can be made again, as `wanted` or else under a free name, and return where."""
        return self._save(file, wanted, shutil.move)

    def copy(self, file: Path, wanted: Path) -> Path:
        """As `move`, but `file` stays whatever goes wrong."""
        return self._save(file, wanted, shutil.copyfile)

    def _save(self, file: Path, wanted: Path, transfer: Callable[[Path, Path], object]) -> Path:
        partial = wanted.with_name(f".traceoverlap-{secrets.token_hex(6)}.partial")
        try:
            transfer(file, partial)
            return next(path for path in names_to_try(wanted, self._rank) if self._take(path, partial))
        except OSError as error:
            raise TraceOverlapError(f"Cannot write {wanted}: {error.strerror or error}.") from error
        finally:
            partial.unlink(missing_ok=True)

    def _take(self, path: Path, partial: Path) -> bool:
        """Rename `partial` to `path` if that name is ours to take. A lock file keeps others out in between."""
        lock = path.with_name(f".traceoverlap-{zlib.crc32(path.name.encode(errors='replace')):x}.lock")
        try:
            lock.touch(exist_ok=False)
        except FileExistsError:
            return False
        try:
            is_ours = _version(path) in (None, self._given_up.get(path))
            if is_ours:
                partial.replace(path)
            return is_ours
        finally:
            lock.unlink()


def _version(path: Path) -> tuple[int, int, int] | None:
    """What tells a file from a later one of the same name. None if there is no file."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
