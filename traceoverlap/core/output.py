"""Writing files: whole or not at all, and never over something that the user did not give up."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output path that cannot or must not be written. Call this before the slow work."""
    if path.is_dir():
        raise TraceOverlapError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise TraceOverlapError(f"{path} is an input of this command. Choose another name for the output.")
    if os.path.lexists(path) and not force:
        raise TraceOverlapError(f"{path} exists. Choose another name, or pass --force to replace it.")
    if path.exists() and not path.is_file():
        raise TraceOverlapError(f"{path} is not a regular file. Name a file to write.")
    if not path.parent.is_dir():
        raise TraceOverlapError(f"The folder {path.parent} does not exist. Create it, or choose another path.")
    if not os.access(path.parent, os.W_OK):
        raise TraceOverlapError(f"The folder {path.parent} is not writable. Choose another path.")


@contextmanager
def atomic_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it there once the block has succeeded."""
    check_output(path, force=force, inputs=inputs)
    partial = path.with_name(f".traceoverlap-{secrets.token_hex(6)}.partial")
    try:
        yield partial
        check_output(path, force=force)
        partial.replace(path)
    except OSError as error:
        raise TraceOverlapError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from error
    finally:
        partial.unlink(missing_ok=True)


def save_text(path: Path, render: Callable[[], str], *, force: bool, inputs: Iterable[Path]) -> None:
    """The path is checked before the slow `render` runs."""
    with atomic_output(path, force=force, inputs=inputs) as partial:
        partial.write_text(render(), encoding="utf-8")
