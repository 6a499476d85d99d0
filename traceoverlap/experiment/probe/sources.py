"""Loading some of the program's files with other text, or with the clock's tick in a loop. No file is changed."""

import ast
import linecache
import os
import runpy
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from types import CodeType
from typing import Any

from . import clock, log

_texts: dict[str, str] = {}  # by real path
_loop: dict[str, Any] = {}  # its `file`, and the `line` and `column` of the statement before which the tick goes


def replace(texts: dict[str, str], loop: dict[str, Any] | None) -> None:
    """Python has three ways to load a file: an import, `runpy`, and running it as the script."""
    _texts.update(texts)
    _loop.update(loop or {})
    if not _texts and not _loop:
        return
    get_code = SourceFileLoader.get_code

    def get_imported_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        """This passes by ``__pycache__``, so that no other run can pick up our code."""
        return _code_of(loader.path) if _is_replaced(loader.path) else get_code(loader, name)

    def compile_for_runpy(source: Any, path: str, *rest: Any) -> Any:
        return _code_of(path) if _is_replaced(path) else compile(source, path, *rest)

    SourceFileLoader.get_code = get_imported_code  # type: ignore[method-assign, assignment]
    runpy.compile = compile_for_runpy  # type: ignore[attr-defined]
    sys.meta_path.append(_NewFiles())
    sys.path_hooks.insert(0, _Script)


def _is_replaced(path: str) -> bool:
    real = os.path.realpath(path)
    return real in _texts or real == _loop.get("file")


def _code_of(path: str) -> CodeType:
    real = os.path.realpath(path)
    if real in _texts:
        text = _texts[real]
        linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)  # for tracebacks and `inspect`
    else:
        with open(real, "rb") as file:
            text = decode_source(file.read())
    tree = ast.parse(text, path)
    if real == _loop.get("file"):
        _Ticking().visit(tree)
    log.write("loaded", file=real)
    return compile(tree, path, "exec", dont_inherit=True)


class _Ticking(ast.NodeTransformer):
    """Puts the tick before one statement, on the same line, so that all lines keep their numbers."""

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt) or (node.lineno, node.col_offset) != (_loop["line"], _loop["column"]):
            return self.generic_visit(node)
        tick = ast.Expr(ast.Call(ast.Name(clock.TICK, ast.Load()), [], []))
        return [ast.fix_missing_locations(ast.copy_location(tick, node)), node]


class _NewFiles:
    """Finds the modules that a patch adds."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for folder in sys.path if path is None else path:
            stem = os.path.realpath(os.path.join(folder, name.rpartition(".")[2]))
            for file in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
                if file in _texts:
                    return spec_from_file_location(name, file)
        return None


class _Script:
    """Python asks the path hooks whether its script is an archive, and if one says so, runs that ``__main__``."""

    def __init__(self, path: str) -> None:
        if not _is_replaced(path):
            raise ImportError(path)
        self._path = path

    def find_spec(self, name: str, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self._path) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile("__loader__.run(globals())", "<traceoverlap>", "exec")

    def exec_module(self, module: Any) -> None:
        self.run(vars(module))

    def run(self, variables: dict[str, Any]) -> None:
        """Set up what a script finds, on which imports and ``multiprocessing`` rely, and run it."""
        sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [os.path.dirname(os.path.realpath(self._path))]
        variables.update(__spec__=None, __package__=None, __loader__=SourceFileLoader("__main__", self._path))
        exec(_code_of(self._path), variables)
