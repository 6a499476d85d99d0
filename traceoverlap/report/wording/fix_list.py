"""The list of fixes, for the help of whatif."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from traceoverlap.replay.fixes.by_name import CATALOGUE

_Function = TypeVar("_Function", bound=Callable[..., Any])
_WIDTH = 79
_INDENT = " " * 22


def fix_list() -> str:
    """Each fix as it is written, and beside it what it changes."""
    lines = []
    for _, entry in sorted(CATALOGUE.items()):
        usage = f"  {entry.usage}  "
        if len(usage) > len(_INDENT):
            lines.append(usage.rstrip())
            usage = ""
        lines += textwrap.wrap(
            entry.change, _WIDTH, initial_indent=usage.ljust(len(_INDENT)), subsequent_indent=_INDENT
        )
    return "\n".join(lines)


def lists_the_fixes(function: _Function) -> _Function:
    """End a function's docstring with the list."""
    function.__doc__ = f"{inspect.getdoc(function)}\n\nFixes:\n{fix_list()}"
    return function
