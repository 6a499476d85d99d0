"""All that goes into a compiled loop, and the name that follows from it."""

import linecache
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from traceoverlap.core.cache import key_of


def layout(value: Any) -> Any:
    """The types of some arguments, and the names in their named tuples."""
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), tuple(map(layout, value))
    return value.dtype.str if isinstance(value, np.ndarray) else "int"


def _named(function: Callable[..., Any]) -> dict[str, Any]:
    """The globals that a function names."""
    return {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}


def inlined_into(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    return [value for value in _named(function).values() if getattr(value, "is_inlined", False)]


def _ingredients(function: Callable[..., Any]) -> Iterator[object]:
    """The source of a function and of those that it calls, and their constants, which numba freezes into the code."""
    code = function.__code__
    last_line = max(line or 0 for *_, line in code.co_lines())
    yield (
        linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 : last_line] or code.co_code
    )
    yield sorted((name, value) for name, value in _named(function).items() if isinstance(value, int | float | tuple))
    for called in sorted(inlined_into(function), key=lambda one: one.__name__):
        yield from _ingredients(called)


def file_name(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    return f"{function.__name__.lstrip('_')}-{key_of(*_ingredients(function), layout(arguments))[:16]}.bc"
