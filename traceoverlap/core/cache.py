"""What was slow to make, kept in the user's cache folder.

An entry is one file, named after a key and the checksum of its content. The key covers all that the content depends
on. So a changed trace or package finds no entry, a damaged entry is discarded, and two runs that write the same entry
at once both write a right one. Any failure here only costs time.
"""

import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import xxhash

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable

PLACE, LIMIT = "TRACEOVERLAP_CACHE", "TRACEOVERLAP_CACHE_GB"  # environment variables
_OFF = ("off", "0", "no", "false", "none")
_DEFAULT_GB = "5"
_ENTRY = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}\.entry")
_IN_USE = re.compile(r"[0-9a-f]{32}\.in-use")  # being written, or a second name for an entry that is being read
_ABANDONED_S = 24 * 3600
_BLOCK_BYTES = 1 << 20

_switched_off = ContextVar("switched_off", default=False)


@contextmanager
def switched_off(off: bool = True) -> Iterator[None]:
    """Neither read nor write the cache within the block."""
    token = _switched_off.set(off or _switched_off.get())
    try:
        yield
    finally:
        _switched_off.reset(token)


def location() -> Path | None:
    """Where the cache is, or would be. None if it is switched off."""
    chosen = os.environ.get(PLACE, "").strip()
    if _switched_off.get() or chosen.lower() in _OFF:
        return None
    if chosen:
        return Path(os.path.expanduser(chosen)) / "traceoverlap"
    import platformdirs

    return platformdirs.user_cache_path("traceoverlap", appauthor=False)


def limit_bytes() -> int:
    text = os.environ.get(LIMIT, "").strip() or _DEFAULT_GB
    if not (number := re.fullmatch(r"(\d{1,9}(?:\.\d*)?|\.\d+) *(?:GB?)?", text, re.IGNORECASE | re.ASCII)):
        raise TraceOverlapError(
            f"{LIMIT} is '{printable(text, 40)}'. Set it to a number of gigabytes, such as 5 or 0.5."
        )
    return round(float(number[1]) * 10**9)


def is_private(folder: Path) -> bool:
    """Entries hold the user's traces, and code that is run. So nobody else may read or write them."""
    status = folder.stat()
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def _folder(create: bool = False) -> Path | None:
    if (folder := location()) is None:
        return None
    try:
        if create:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if is_private(folder) else None
    except OSError:
        return None


def is_on() -> bool:
    return location() is not None and limit_bytes() > 0


def checksum(path: Path) -> str:
    digest, block = xxhash.xxh3_128(), bytearray(_BLOCK_BYTES)
    with path.open("rb", buffering=0) as file:
        while length := file.readinto(block):
            digest.update(memoryview(block)[:length])
    return digest.hexdigest()


def key_of(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


@cache
def package_key() -> str:
    """Changes with any source file of the package, so an edit counts as a new version as much as an upgrade does."""
    digest = xxhash.xxh3_128(sys.version.encode())
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _spare_name(folder: Path) -> Path:
    return folder / f"{secrets.token_hex(16)}.in-use"


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _hold(entry: Path, spare: Path) -> Path | None:
    """A sound entry, under a name that no other run will remove if the file system allows one."""
    try:
        os.utime(entry)  # the entries that were used longest ago go first
        with suppress(OSError):
            os.link(entry, spare)
        held = spare if spare.exists() else entry
        if entry.stem.endswith(checksum(held)):
            return held
    except OSError:
        pass
    _discard(entry)
    _discard(spare)
    return None


@contextmanager
def found(key: str) -> Iterator[Path | None]:
    """Yield the file that was kept under a key, or None."""
    if (folder := _folder()) is None:
        yield None
        return
    spare = _spare_name(folder)
    try:
        yield next(filter(None, (_hold(entry, spare) for entry in folder.glob(f"{key}-*.entry"))), None)
    finally:
        _discard(spare)


def _files(folder: Path, pattern: re.Pattern[str]) -> list[tuple[Path, os.stat_result]]:
    listed = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            listed += [(path, path.stat())] if pattern.fullmatch(path.name) else []
    return listed


def _make_room(folder: Path, room: int) -> None:
    for path, status in _files(folder, _IN_USE):
        if status.st_mtime < time.time() - _ABANDONED_S:
            _discard(path)
    for path, status in sorted(_files(folder, _ENTRY), key=lambda file: -file[1].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            _discard(path)


def keep(key: str, size: int, write: Callable[[Path], object]) -> None:
    """Keep what `write` puts into a file, which is about `size` bytes, unless that is more than there is room for."""
    import shutil

    if size > limit_bytes() or (folder := _folder(create=True)) is None:
        return
    spare = _spare_name(folder)
    try:
        _make_room(folder, limit_bytes() - size)
        if 2 * size < shutil.disk_usage(folder).free:  # a cache must not be what fills the disk
            spare.touch(0o600)
            write(spare)
            spare.replace(folder / f"{key}-{checksum(spare)}.entry")
            _make_room(folder, limit_bytes())
    except OSError:
        pass
    finally:
        _discard(spare)


def sizes() -> list[int]:
    """Of all entries."""
    folder = location()
    return [status.st_size for _, status in _files(folder, _ENTRY)] if folder and folder.is_dir() else []


def clear() -> None:
    """Remove every entry, and no other file."""
    if (folder := location()) and folder.is_dir():
        for path, _ in _files(folder, _ENTRY) + _files(folder, _IN_USE):
            path.unlink(missing_ok=True)
