"""Making the clocks that the user's code reads run fast. A printed value that changes with them is a timing.

Libraries keep the true time, so their time-outs hold. The calendar starts a year back, so that the program never takes
itself to be in the future, where it might delete files as too old.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from . import places

TIMES_AS_FAST = 1000
_SET_BACK_S = {"time": 365 * 86400, "perf_counter": 0, "monotonic": 0, "process_time": 0}


class _FastClock:
    """Not a function, which would become a method where a class keeps it."""

    def __init__(self, read: Callable[[], float], set_back: int = 0) -> None:
        self._read, self._start, self._set_back = read, read(), set_back

    def __call__(self) -> float:
        now = self._read()
        if not places.is_users(sys._getframe(1)):
            return now
        return self._start - self._set_back + (now - self._start) * TIMES_AS_FAST


def start(settings: dict[str, Any]) -> None:
    for name, set_back_s in _SET_BACK_S.items():
        setattr(time, name, _FastClock(getattr(time, name), set_back_s))
        setattr(time, f"{name}_ns", _FastClock(getattr(time, f"{name}_ns"), set_back_s * 10**9))
