"""From files, folders and patterns to a list of traces."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.readers.kineto.json_file import looks_like_kineto
from traceoverlap.readers.source import first_bytes

_STEPS_TO_READ = {"sqlite": 0, "sqlite3": 0, "db": 0, "json": 0, "nsys-rep": 1, "qdrep": 1, "qdstrm": 2}
_TRACE = re.compile(rf"([^.].*)\.({'|'.join(_STEPS_TO_READ)})(\.(?:xz|gz|zst))?", re.ASCII | re.IGNORECASE | re.DOTALL)


def _is_pattern(path: Path) -> bool:
    """Windows shells leave patterns to the program. A file with such a name is still a file."""
    return glob.has_magic(str(path)) and not os.path.lexists(path)


def names_many(paths: Sequence[Path]) -> bool:
    """Whether these arguments ask for the report on many traces. That never depends on how many they match."""
    return len(paths) > 1 or os.path.isdir(paths[0]) or _is_pattern(paths[0])


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """rank2 comes before rank10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))


def _is_a_profilers(path: Path, packed: bool) -> bool:
    """A folder of traces often holds other JSON too: settings, results, and what `export` wrote."""
    try:
        head = first_bytes(path)
    except TraceOverlapError:
        return True  # its analysis will say what is wrong
    return path.name.lower().removesuffix(path.suffix * packed).endswith(".trace.json") or looks_like_kineto(head)


def _in_folder(folder: Path) -> list[Path]:
    """Of the forms that one recording takes, such as a report and its export, only the readiest counts."""
    forms: dict[tuple[str, bool], dict[Path, tuple[int, bool]]] = defaultdict(dict)
    try:
        for path in folder.iterdir():
            if (match := _TRACE.fullmatch(path.name)) and not path.is_dir():
                kind, packed = match[2].lower(), bool(match[3])
                if kind != "json" or _is_a_profilers(path, packed):
                    forms[match[1], kind == "json"][path] = _STEPS_TO_READ[kind], packed
    except OSError as error:
        raise TraceOverlapError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    traces = [path for work in forms.values() for path in work if work[path] == min(work.values())]
    if not traces:
        raise TraceOverlapError(
            f"The folder {folder} holds no .sqlite, .db, .nsys-rep, .qdrep or .qdstrm file and no PyTorch profiler "
            "trace, packed or not. Name the traces, or use a pattern such as 'runs/*/rank*.sqlite'."
        )
    return traces


def find_traces(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Each trace once, in the natural order of their paths."""
    found: list[Path] = []
    for path in map(Path, paths):
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)] if _is_pattern(path) else [path]
        if not matches:
            raise TraceOverlapError(f"No file matches {path}. Check the path.")
        for match in matches:
            found += _in_folder(match) if os.path.isdir(match) else [match]
    if not found:
        raise TraceOverlapError("The list of traces is empty. Name files, a folder or a pattern.")
    return _in_order({os.path.abspath(path): path for path in reversed(found)}.values())


def short_names(files: Sequence[Path]) -> list[str]:
    """Each file's path from the folder that all share."""
    whole = [Path(os.path.abspath(file)) for file in files]
    try:
        shared = os.path.commonpath([file.parent for file in whole])
    except ValueError:  # on several drives
        return [file.as_posix() for file in whole]
    return [file.relative_to(shared).as_posix() for file in whole]
