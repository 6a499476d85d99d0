"""Finding the loop whose passes are a program's steps, and the same loop in the changed program."""

import ast
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.experiment.program import Program
from traceoverlap.result.types import Result

_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPILED = re.compile(r"jit|vectorize|compile|script|kernel")  # in a decorator's name


@dataclass(frozen=True)
class Loop:
    file: Path
    header: int  # the line that the user knows it by
    line: int  # of the statement before which the clock ticks
    column: int

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.header}"


def shown(file: Path) -> str:
    """A path from the current folder, if it lies there."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


def source_of(program: Program, file: Path) -> str:
    """The text that the program runs for this file; none if it cannot be read."""
    if file in program.sources:
        return program.sources[file]
    try:
        with tokenize.open(file) as opened:
            return opened.read()
    except (OSError, SyntaxError, UnicodeError):
        return ""


def _tree(program: Program, file: Path) -> ast.Module:
    try:
        return ast.parse(source_of(program, file))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _around(node: ast.AST, line: int) -> list[ast.stmt]:
    """The statements that hold this line, from the outermost inwards."""
    return [one for one in ast.walk(node) if isinstance(one, ast.stmt) and one.lineno <= line <= (one.end_lineno or 0)]


def _loops_around(statements: Sequence[ast.stmt]) -> list[ast.For | ast.AsyncFor | ast.While]:
    """Only those of the innermost function: a loop around its definition does not run it."""
    start = max((index for index, one in enumerate(statements) if isinstance(one, _FUNCTIONS)), default=0)
    return [one for one in statements[start:] if isinstance(one, _LOOPS)]


def _is_compiled(statements: Sequence[ast.stmt]) -> bool:
    decorators = (decorator for one in statements if isinstance(one, _FUNCTIONS) for decorator in one.decorator_list)
    return any(_COMPILED.search(ast.unparse(decorator)) for decorator in decorators)


def _timed_at(file: Path, node: ast.stmt) -> Loop:
    first = node.body[0] if isinstance(node, _LOOPS + _FUNCTIONS) else node
    return Loop(file, node.lineno, first.lineno, first.col_offset)


def scripts_of(program: Program) -> list[Path]:
    """The Python files that the command names."""
    files = (Path(word).resolve() for word in program.words if word.endswith(".py"))
    return [file for file in files if file in program.sources or os.path.isfile(file)]


def named_loop(program: Program, place: str) -> Loop:
    """The innermost loop around ``FILE:LINE``. Outside any loop, a step is each time that the line runs."""
    match = re.fullmatch(r"\s*(?:(.+):)?\s*(\d+)\s*", place, re.ASCII)
    if not match:
        raise TraceOverlapError(f"'{printable(place)}' is not a place in a file. Write FILE:LINE, as in train.py:42.")
    name, line = match[1], int(match[2])
    scripts = [script for script in scripts_of(program) if name is None or script.name == Path(name).name]
    files = [Path(name).resolve()] if name and os.path.isfile(name) else scripts
    if not files:
        raise TraceOverlapError(f"The file of {printable(place)} was not found. Give its path from the current folder.")
    statements = _around(_tree(program, files[0]), line)
    if not statements:
        raise TraceOverlapError(f"There is no Python statement at {printable(place)}. Name the main loop's line.")
    if _is_compiled(statements):
        raise TraceOverlapError(f"{printable(place)} is in a compiled function. Name the Python loop that calls it.")
    return _timed_at(files[0], (_loops_around(statements) or statements)[-1])


def diagnosed_line(program: Program, result: Result) -> str | None:
    """``FILE:LINE`` in the loop whose steps a diagnosis counts, if the program has that file and can be timed there."""
    for loop in result.loops:
        if loop.counted and loop.line and loop.line.file and loop.line.number and not loop.line.edited:
            with suppress(TraceOverlapError):
                return f"{shown(named_loop(program, f'{loop.line.file}:{loop.line.number}').file)}:{loop.line.number}"
    return None


def main_loop(program: Program, callers: Sequence[dict[str, Any]]) -> Loop | None:
    """The outermost loop that copies, launches and waits for the longest time."""
    trees = {file: _tree(program, Path(file).resolve()) for file in {caller["file"] for caller in callers}}
    times_ns: dict[Loop, list[int]] = {}
    for caller in callers:
        statements = _around(trees[caller["file"]], caller["line"])
        if (loops := _loops_around(statements)) and not _is_compiled(statements):
            loop = _timed_at(Path(caller["file"]).resolve(), loops[0])
            times_ns.setdefault(loop, []).extend((caller["first_ns"], caller["last_ns"]))
    return max(times_ns, key=lambda loop: max(times_ns[loop]) - min(times_ns[loop]), default=None)


def _candidates(program: Program, file: Path, kind: type[ast.stmt]) -> Iterator[ast.stmt]:
    tree = _tree(program, file)
    kinds = _LOOPS if kind in _LOOPS else kind
    return (one for one in ast.walk(tree) if isinstance(one, kinds) and not _is_compiled(_around(tree, one.lineno)))


def same_loop(loop: Loop, before: Program, after: Program) -> Loop | None:
    """The loop of AFTER that reads most like this one of BEFORE, in the same file or in the script that replaces it."""
    gone, new = (
        [script for script in scripts_of(one) if script not in scripts_of(other)]
        for one, other in ((before, after), (after, before))
    )
    file = new[0] if loop.file in gone and new else loop.file
    if source_of(after, file) == source_of(before, loop.file):
        return Loop(file, loop.header, loop.line, loop.column)
    known = next(one for one in _around(_tree(before, loop.file), loop.header) if _timed_at(loop.file, one) == loop)

    def likeness(other: ast.stmt) -> float:
        ours, theirs = (ast.unparse(node) for node in (known, other))
        headers = SequenceMatcher(None, ours.partition("\n")[0], theirs.partition("\n")[0])
        return headers.ratio() + SequenceMatcher(None, ours.split(), theirs.split()).ratio()

    best = max(_candidates(after, file, type(known)), key=likeness, default=None)
    return _timed_at(file, best) if best else None
