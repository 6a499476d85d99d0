"""Starting the probe, as the settings of this run ask."""

import atexit
import importlib
import os
import sys
import time
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

from . import clock, events, log, sources


def start() -> None:
    """The first record is the mark that the probe was loaded."""
    _run_other_sitecustomize()
    settings = log.read_settings()
    clock.start(settings)
    sources.replace(settings["sources"], settings["loop"])
    if settings["modules"]:
        for library in ("on_numba", "on_cupy", "on_torch"):
            importlib.import_module(f".{library}", __package__).start()
    _start_process(settings)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _start_forked_process(settings))
    _finish_at_exit()


def _start_process(settings: dict[str, Any]) -> None:
    log.write("process", started_ns=time.time_ns(), rank=os.environ.get("RANK", ""))
    for name in settings["modules"]:
        importlib.import_module(f".{name}", __package__).start(settings)


def _start_forked_process(settings: dict[str, Any]) -> None:
    events.after_fork()
    clock.reset()
    _start_process(settings)


def _finish_at_exit() -> None:
    leave = os._exit

    def finish() -> None:
        clock.finish()
        events.tell("finish")

    def finish_and_leave(status: int) -> Any:
        try:
            finish()
        finally:
            leave(status)

    atexit.register(finish)
    os._exit = finish_and_leave


def _run_other_sitecustomize() -> None:
    """Ours hides any that the program's Python has."""
    ours = os.path.dirname(os.path.dirname(__file__))
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != ours])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))
