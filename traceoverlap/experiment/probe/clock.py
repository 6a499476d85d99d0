"""The step clock. It counts steps, and waits for the GPU only at both ends of the timed ones."""

import builtins
import os
import sys
from time import perf_counter_ns
from typing import Any

from . import driver, imports, log

TICK = "__traceoverlap_tick__"  # the built-in name that the program's loop calls

_ticks = 0
_marks: frozenset[int] = frozenset()  # the ticks at which there is more to do than to count
_last_tick: int | None = None


def start(settings: dict[str, Any]) -> None:
    global _marks, _last_tick
    _last_tick = settings["steps"] + 1 if settings["steps"] else None
    _marks = frozenset(filter(None, [*settings["timed_ticks"], _last_tick]))
    setattr(builtins, TICK, tick)
    if settings["optimizer"]:
        imports.after_import("torch.optim.optimizer", _tick_with_optimizer)


def tick() -> None:
    """A step begins."""
    global _ticks
    _ticks += 1
    if _ticks in _marks:
        _mark()


def _mark() -> None:
    driver.wait_for_gpu()
    log.write("mark", tick=_ticks, time_ns=perf_counter_ns())
    if _ticks == _last_tick:
        log.write("stopped")
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)  # an exception could be caught, or leave the program waiting for its threads


def _tick_with_optimizer(module: Any) -> None:
    def before_step(*arguments: Any) -> None:
        torch = sys.modules["torch"]
        is_captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        if not is_captured:
            tick()

    module.register_optimizer_step_pre_hook(before_step)


def reset() -> None:
    global _ticks
    _ticks = 0


def finish() -> None:
    if _ticks:
        log.write("ticks", count=_ticks)
