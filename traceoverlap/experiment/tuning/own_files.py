"""Which of the files that a trace or a run names are the user's own, and may be edited."""

import os
import tokenize
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

import libcst as cst

from traceoverlap.core.text import printable
from traceoverlap.experiment.tuning.draft import Draft

_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_LARGEST_FILE = 300_000  # bytes


def find_own_file(named: str, roots: Sequence[Path]) -> Path | None:
    """The Python file under one of the roots. A trace from elsewhere is matched by the end of its path."""
    windows = PureWindowsPath(named)
    parts = windows.parts[bool(windows.anchor) :]
    if not named.endswith(".py") or not _INSTALLED.isdisjoint(parts):
        return None
    is_on_a_share = named.startswith(("//", "\\\\"))
    here = [] if is_on_a_share else [Path(named)]
    elsewhere = [root.joinpath(*parts[first:]) for first in range(len(parts)) for root in roots]
    try:
        return next((one.resolve() for one in (*here, *elsewhere) if _is_own(one, roots)), None)
    except (OSError, ValueError, RuntimeError):
        return None


def _is_own(candidate: Path, roots: Sequence[Path]) -> bool:
    path = candidate.resolve()
    is_installed = not _INSTALLED.isdisjoint(path.parts) or path.is_relative_to(_STANDARD_LIBRARY)
    is_under_a_root = any(path.is_relative_to(root) for root in roots)
    return is_under_a_root and not is_installed and path.suffix == ".py" and path.is_file()


def read_draft(paths: Iterable[Path], warnings: list[str]) -> Draft:
    """The files that can be edited without harm to the rest of their text. Each other one gets a warning."""
    contents: dict[Path, bytes] = {}
    for path in sorted(set(paths)):
        try:
            contents[path] = _editable(path)
        except (OSError, ValueError, SyntaxError, RecursionError, tokenize.TokenError, cst.ParserSyntaxError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            warnings.append(f"{printable(path.name)} was left out: {printable(reason, 120)}.")
    return Draft(contents, contents)


def _editable(path: Path) -> bytes:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"it has over {_LARGEST_FILE:,} bytes")
    content = path.read_bytes()
    if cst.parse_module(content).bytes != content:
        raise ValueError("its layout could not be kept")
    return content
