"""Which Python files pip or its like has installed on this machine, wherever it was told to put them."""

import os
import sys
from functools import lru_cache
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path, PurePosixPath


@lru_cache(maxsize=1024)
def _distributions_in(folder: Path) -> tuple[Distribution, ...]:
    try:
        return tuple(PathDistribution(info) for info in folder.glob("*.dist-info"))
    except OSError:
        return ()


@lru_cache(maxsize=4096)
def _record_of(distribution: Distribution) -> str:
    """Its files, each at the start of a line and followed by a comma."""
    try:
        return f"\n{distribution.read_text('RECORD') or ''}"
    except (OSError, ValueError):
        return ""


def _owner(folder: Path, file: PurePosixPath) -> Distribution | None:
    return next((one for one in _distributions_in(folder) if f"\n{file}," in _record_of(one)), None)


def installed_package(file: Path) -> Path | None:
    """The top-level package or module of a file, if an installer has put it there, as ``pip --target`` does."""
    for folder in file.parents:
        inside = PurePosixPath(*file.relative_to(folder).parts)
        if _owner(folder, inside):
            return folder / inside.parts[0]
    return None


def is_a_dependency_here(file: PurePosixPath) -> bool:
    """Whether a package from an index has put this file on Python's search path. One that was installed from a
    folder or a repository does not count, since it is often the user's own."""
    if file.is_absolute() or ".." in file.parts:
        return False
    folders = [Path(entry) for entry in sys.path if os.path.isfile(os.path.join(entry, file))]
    owners = filter(None, (_owner(folder, file) for folder in folders))
    return any(owner.read_text("direct_url.json") is None for owner in owners)
