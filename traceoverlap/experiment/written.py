"""Finding the files that a run wrote, and keeping their contents before the next run replaces them."""

import hashlib
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

_MOST_ENTRIES = 5000  # that are looked at below the current folder, nearest first
_MOST_BYTES = 2**28  # kept of one run
_CACHES = {"__pycache__", "site-packages", "node_modules"}
_CACHE_VARIABLE = re.compile(r"(XDG|CUDA|CUPY|NUMBA|TRITON|TORCHINDUCTOR)_CACHE_(HOME|PATH|DIR)|PYTHONPYCACHEPREFIX")
_DATE_TICK_S = 0.02  # a file's date moves in steps of up to half this


def _is_cache(name: str) -> bool:
    return name.startswith((".", "torchinductor_")) or name in _CACHES


def _moved_caches() -> list[Path]:
    """The folders to which the environment sends caches, as on a cluster with small home folders."""
    folders = (Path(value).resolve() for name, value in os.environ.items() if value and _CACHE_VARIABLE.fullmatch(name))
    return [folder for folder in folders if not Path.cwd().is_relative_to(folder)]


def _files_below(folder: Path) -> Iterator[Path]:
    folders = deque([folder])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if not _is_cache(entry.name):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(Path(entry.path))
                    yield Path(entry.path)


def is_named(file: Path, named: Iterable[Path]) -> bool:
    """Whether the user named this file, or a folder that holds it."""
    return any(file.is_relative_to(one.resolve()) for one in named)


class Stamps:
    """The dates of the named files and of those in the current folder, before a run."""

    def __init__(self, named: Sequence[Path]) -> None:
        self._named = [path.resolve() for path in named]
        self._before = self._read()
        time.sleep(_DATE_TICK_S)

    def _read(self) -> dict[Path, tuple[int, int]]:
        files = [*islice(_files_below(Path.cwd()), _MOST_ENTRIES), *self._named]
        files += [file for folder in self._named for file in _files_below(folder)]
        stamps = {}
        for file in files:
            with suppress(OSError):
                status = file.stat()
                stamps[file] = (status.st_ctime_ns, status.st_size)
        return stamps

    def written(self, opened: Iterable[Path], scratch: Path) -> list[Path]:
        """The files that changed, and those that the probe saw opened for writing. The named ones come first."""
        now = self._read()
        was_cut_short = len(self._before) >= _MOST_ENTRIES  # then a file may be new to the search, and not to the disk
        changed = {file for file, stamp in now.items() if self._before.get(file) != stamp}
        if was_cut_short:
            changed = {file for file in changed if file in self._before or is_named(file, self._named)}
        outside_caches = (file for file in opened if not any(map(_is_cache, _own_parts(file))))
        files = {file.resolve() for file in (*changed, *outside_caches)}
        set_aside = [scratch, *_moved_caches()]
        results = (file for file in files if is_named(file, self._named) or not is_named(file, set_aside))
        return sorted(filter(_is_result, results), key=lambda file: (not is_named(file, self._named), file))


def _own_parts(file: Path) -> tuple[str, ...]:
    return file.relative_to(Path.cwd()).parts if file.is_relative_to(Path.cwd()) else file.parts


def _is_result(file: Path) -> bool:
    """Our own output may be going to a file in the same folder."""
    if file.parts[1:2] in (("proc",), ("sys",)) or not (os.access(file, os.R_OK) and file.is_file()):
        return False
    return not any(os.path.samestat(file.stat(), os.fstat(stream)) for stream in (1, 2))


def keep_file(file: Path, store: Path, *, copy: bool = True) -> Path:
    """The name of these contents in the store. Without `copy`, there may be no file of that name."""
    with open(file, "rb") as opened:
        kept = store / hashlib.file_digest(opened, "sha1").hexdigest()
    if copy and not kept.exists():
        shutil.copyfile(file, kept)
    return kept


def keep_written(files: Iterable[Path], store: Path) -> dict[Path, Path]:
    kept, room = {}, _MOST_BYTES
    for file in files:
        with suppress(FileNotFoundError):  # some other program's, which has gone again
            size = file.stat().st_size
            kept[file] = keep_file(file, store, copy=size <= room)
            room -= size if size <= room else 0
    return kept
