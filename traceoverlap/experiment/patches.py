"""Applying a unified diff in memory. The user's files are only read."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.experiment.loops import shown, source_of
from traceoverlap.experiment.program import Program

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NO_FILE = "/dev/null"
_MOST_BYTES = 10_000_000
_MAKE_ONE = "Make it with 'git diff' or 'diff -u', from the files as they are now."


@dataclass
class _Hunk:
    line: int
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


@dataclass
class _Change:
    old_name: str
    new_name: str
    hunks: list[_Hunk] = field(default_factory=list)


def patched_sources(patch: Path) -> dict[Path, str]:
    """The new text of each file that the patch changes, for `Program.sources`."""
    changes = _parse(_read(patch))
    if not changes:
        raise TraceOverlapError(f"{patch} holds no unified diff. {_MAKE_ONE}")
    sources: dict[Path, str] = {}
    for change in changes:
        file = _find(change)
        sources[file] = _apply(change.hunks, source_of(Program("", sources), file), file)
    return sources


def _read(patch: Path) -> str:
    """PowerShell saves a command's output as UTF-16."""
    try:
        with open(patch, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise TraceOverlapError(f"{patch} has over 10 MB, which is too much for a patch. {_MAKE_ONE}")
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except OSError as error:
        raise TraceOverlapError(f"Cannot read the patch {patch}: {error.strerror}. Check its name.") from None
    except UnicodeError:
        raise TraceOverlapError(f"{patch} is not text in UTF-8. {_MAKE_ONE}") from None
    return re.sub(r"\x1b\[[\d;]*m|\ufeff|\r(?=\r*\n)", "", text)  # colours, byte-order marks and Windows' line ends


def _name(header: str) -> str:
    name = header[4:].partition("\t")[0].strip()
    is_quoted = name.startswith('"')  # git then spells out the bytes of other letters than ASCII's
    return (
        name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace") if is_quoted else name
    )


def _parse(text: str) -> list[_Change]:
    changes: list[_Change] = []
    lines, previous = iter(text.split("\n")), ""
    for line in lines:
        if line.startswith("+++ ") and previous.startswith("--- "):
            changes.append(_Change(_name(previous), _name(line)))
        elif line.startswith(("rename from ", "Binary files ", "GIT binary patch")):
            raise TraceOverlapError(f"The patch cannot be tried ('{printable(line, 80)}'). Give two commands instead.")
        elif changes and (header := _HUNK.match(line)):
            hunk, lengths = _Hunk(int(header[1])), (int(header[2] or 1), int(header[3] or 1))
            while (len(hunk.old), len(hunk.new)) != lengths:
                _add(hunk, next(lines, None))
            changes[-1].hunks.append(hunk)
        previous = line
    return [change for change in changes if change.hunks]


def _add(hunk: _Hunk, line: str | None) -> None:
    """An editor may have taken the blank from an empty line of context."""
    if line is None or line[:1] not in ("", " ", "-", "+", "\\"):
        raise TraceOverlapError(f"The patch's part for line {hunk.line} is not as long as it says. {_MAKE_ONE}")
    if line[:1] in ("", " ", "-"):
        hunk.old.append(line[1:])
    if line[:1] in ("", " ", "+"):
        hunk.new.append(line[1:])


def _find(change: _Change) -> Path:
    """git's names start with ``a/`` and ``b/``, and count from the top of the repository, which may be above us."""
    names = [name for name in (change.old_name, change.new_name) if name != _NO_FILE]
    if change.new_name == _NO_FILE or not any(name.endswith(".py") for name in names):
        raise TraceOverlapError(
            f"A patch can only change or add Python files, and this one also touches or deletes {printable(names[0])}. "
            "Leave that out, or give two commands."
        )
    has_prefix = all(re.match(r"[abiw]/", name) for name in names)
    names = [name[2:] if has_prefix else name for name in names]
    top = next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), Path.cwd())
    if change.old_name == _NO_FILE:
        return (top / names[0]).resolve()
    for folder in (top, Path.cwd()) if has_prefix else (Path.cwd(), top):
        for name in names:
            if name.endswith(".py") and (folder / name).is_file():
                return (folder / name).resolve()
    raise TraceOverlapError(
        f"The patch changes {printable(names[0])}, which was not found. Run this in the folder where it was made."
    )


def _apply(hunks: list[_Hunk], text: str, file: Path) -> str:
    """A part may have moved, but all its lines must be there."""
    lines, done, shift = text.split("\n"), 0, 0
    for hunk in hunks:
        expected = hunk.line - bool(hunk.old) + shift
        starts = [start for start in range(done, len(lines) + 1) if lines[start : start + len(hunk.old)] == hunk.old]
        if not starts:
            raise TraceOverlapError(
                f"The patch does not apply to {printable(shown(file))} at line {hunk.line}. If the change is in the "
                "file already, take it out first, as with 'git stash'. Otherwise make the patch again."
            )
        start = min(starts, key=lambda start: abs(start - expected))
        lines[start : start + len(hunk.old)] = hunk.new
        done, shift = start + len(hunk.new), shift + start - expected + len(hunk.new) - len(hunk.old)
    return "\n".join(lines)
