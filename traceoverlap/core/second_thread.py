"""Doing two stages of a large analysis at once. numpy and the compiled loops let other threads run."""

import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_WORTH_IT = 150_000  # rows

_Answer = TypeVar("_Answer")


def meanwhile(rows: int, work: Callable[[], _Answer]) -> Callable[[], _Answer]:
    """Begin some work on another thread, and return the function to call, once, for its answer.

    For few rows, that function does the work. So the work must not change anything that its caller uses until then.
    """
    if rows < _WORTH_IT or (os.cpu_count() or 1) < 2:
        return work
    answer = Future[_Answer]()

    def run() -> None:
        try:
            answer.set_result(work())
        except BaseException as error:
            answer.set_exception(error)

    # Ctrl-C does not wait for a daemon.
    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return answer.result
