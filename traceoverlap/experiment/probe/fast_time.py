"""Making the clocks that the user's code reads run fast. A printed value that changes with them is a timing.

Libraries keep the true time, so their time-outs hold.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from . import places

TIMES_AS_FAST = 1000
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


class _FastClock:
    """Not a function, which would become a method where a class keeps it."""

    def __init__(self, read: Callable[[], float]) -> None:
        self._read, self._start = read, read()

    def __call__(self) -> float:
        now = self._read()
        return self._start + (now - self._start) * TIMES_AS_FAST if places.is_users(sys._getframe(1)) else now


def start(settings: dict[str, Any]) -> None:
    for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)):
        setattr(time, name, _FastClock(getattr(time, name)))
