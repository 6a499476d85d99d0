"""Loops over arrays that run in Python while they are short, and as machine code once that pays.

Both ways run the same source and give the same numbers. A loop takes the number of items first, then integers, arrays,
and named tuples of arrays. It allocates nothing, writes its results into the arrays that it was given, and returns an
integer or nothing. It may call only `inlined` functions. `machine_code` says how it is compiled.
"""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

_P = ParamSpec("_P")
_R = TypeVar("_R")
_F = TypeVar("_F", bound=Callable[..., Any])

# Python runs loops of up to this many items, for about as long in all as it takes to load the machine code.
_MOST_ITEMS, _MOST_S = 1_500, 0.1

_interpreted_s = 0.0
_lock = threading.Lock()


def inlined(function: _F) -> _F:
    """Mark a function that a `loop` calls, and that therefore has to keep to what numba can compile."""
    vars(function)["is_inlined"] = True
    return function


def python_is_faster(items: int, is_loaded: bool) -> bool:
    return not is_loaded and items <= _MOST_ITEMS and _interpreted_s < _MOST_S


def _viewed(value: Any) -> Any:
    """Python indexes a memoryview several times faster than an array, and gets plain numbers from it."""
    if isinstance(value, np.ndarray):
        return value.data
    if isinstance(value, tuple):
        return type(value)(*map(_viewed, value))
    return value


def loop(function: Callable[Concatenate[int, _P], _R], lightness: int = 1) -> Callable[Concatenate[int, _P], _R]:
    """Run `function` in whichever way is faster for its number of items."""
    natives: dict[Any, Any] = {}  # by the layout of the arguments

    @functools.wraps(function)
    def run(items: int, /, *arguments: _P.args, **_: _P.kwargs) -> _R:
        global _interpreted_s
        if python_is_faster(items // lightness, bool(natives)):
            began = time.perf_counter()
            result: _R = function(items, *map(_viewed, arguments))  # type: ignore[call-arg]
            _interpreted_s += time.perf_counter() - began
            return result
        from traceoverlap.core.machine_code import Native
        from traceoverlap.core.machine_code.fingerprint import layout

        with _lock:
            if (types := layout(arguments)) not in natives:
                natives[types] = Native(function, (items, *arguments))
        return cast(_R, natives[types](items, *arguments))

    return run


def light_loop(function: Callable[Concatenate[int, _P], _R]) -> Callable[Concatenate[int, _P], _R]:
    """A `loop` of only a few lines, which Python can run over many more items in the same time."""
    return loop(function, lightness=20)


def frozen(values: Any, dtype: Any = None) -> Any:
    """Return a contiguous read-only array. Loops take their inputs like this."""
    array = np.ascontiguousarray(values, dtype).view()
    array.flags.writeable = False
    return array
