"""Loops over arrays that run in Python while they are short, and through numba once that pays.

Importing numba and loading its cache takes longer than the whole analysis of a small trace, and compiling takes
seconds. Both ways run the same source and give the same numbers.

A loop takes the number of items first, then numbers, arrays, and named tuples of them. It allocates nothing and
writes its results into the arrays that it was given. It may call only `inlined` functions of its own file, because
numba's cache notices changes to no other file.
"""

import functools
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

_P = ParamSpec("_P")
_R = TypeVar("_R")
_F = TypeVar("_F", bound=Callable[..., Any])

# Python runs loops of up to this many items, for up to this many seconds in all.
_WITH_CACHE = (1_500, 1.0)
_WITHOUT_CACHE = (10_000, 6.0)

_unregistered: list[Callable[..., Any]] = []
_interpreted_s = 0.0
_loaded = False
_lock = threading.Lock()


def inlined(function: _F) -> _F:
    """Mark a function that a `loop` calls."""
    _unregistered.append(function)
    return function


@functools.cache
def _cache_is_filled() -> bool:
    """Look for numba's cache of the scheduler without importing numba. A wrong guess costs only time."""
    places = [(Path(__file__).parents[1], "replay/__pycache__")]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        places = [(Path(chosen), "replay_*")]
    elif not os.access(Path(__file__).parents[1], os.W_OK):
        places.append((Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")), "numba/replay_*"))
    return any(next(root.glob(f"{folder}/scheduler.*.nbi"), None) for root, folder in places)


def python_is_faster(items: int) -> bool:
    """Whether a loop over this many items should run without numba."""
    if _loaded and _cache_is_filled():  # numba's start has been paid for
        return False
    most_items, most_s = _WITH_CACHE if _cache_is_filled() else _WITHOUT_CACHE
    return items <= most_items and _interpreted_s < most_s


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    import numba
    from numba.extending import register_jitable

    # Without numba's runtime there is no reference counting, which would cost more than the loops' own work.
    options = {"_nrt": False, "error_model": "numpy"}
    while _unregistered:
        register_jitable(forceinline=True, **options)(_unregistered.pop())
    if numba.config.DISABLE_JIT:
        return function
    signature = tuple(numba.typeof(argument) for argument in arguments)
    try:
        dispatcher = numba.njit(cache=True, nogil=True, **options)(function)
        try:
            dispatcher.compile(signature)
        except Exception:  # a damaged entry in the cache, which `recompile` discards
            dispatcher.recompile()
            dispatcher.compile(signature)
    except Exception:  # no writable folder for a cache; a fault in the loop itself comes up again here
        dispatcher = numba.njit(nogil=True, **options)(function)
        dispatcher.compile(signature)
    return dispatcher


def _viewed(value: Any) -> Any:
    """Python indexes a memoryview several times faster than an array, and gets plain numbers from it."""
    if isinstance(value, np.ndarray):
        return value.data
    if isinstance(value, tuple):
        return type(value)(*map(_viewed, value))
    return value


def loop(function: Callable[Concatenate[int, _P], _R], lightness: int = 1) -> Callable[Concatenate[int, _P], _R]:
    """Run `function` in whichever way is faster for its number of items."""
    native: Any = None

    @functools.wraps(function)
    def run(items: int, /, *arguments: _P.args, **_: _P.kwargs) -> _R:
        nonlocal native
        global _interpreted_s, _loaded
        if python_is_faster(items // lightness):
            began = time.perf_counter()
            result: _R = function(items, *map(_viewed, arguments))  # type: ignore[call-arg]
            _interpreted_s += time.perf_counter() - began
            return result
        with _lock:
            native, _loaded = native or _compile(function, (items, *arguments)), True
        return cast(_R, native(items, *arguments))

    return run


def light_loop(function: Callable[Concatenate[int, _P], _R]) -> Callable[Concatenate[int, _P], _R]:
    """A `loop` of only a few lines, which Python can run over many more items in the same time."""
    return loop(function, lightness=20)


def frozen(values: Any, dtype: Any = None) -> Any:
    """Return a contiguous read-only array. Loops take their inputs like this, so each is compiled only once."""
    array = np.ascontiguousarray(values, dtype).view()
    array.flags.writeable = False
    return array
