"""Running one command to its end, timing it, and leaving none of its processes behind."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from traceoverlap.experiment.probe.log import FOLDER_VARIABLE


@dataclass(frozen=True)
class Ending:
    status: int
    wall_ns: int
    timed_out: bool


def execute(command: str | Sequence[str], environment: Mapping[str, str], folder: Path, timeout_s: float) -> Ending:
    """The command gets no input. What it prints goes to the files ``stdout`` and ``stderr`` in `folder`."""
    try:
        return _run(command, {**environment, FOLDER_VARIABLE: str(folder)}, folder, timeout_s)
    finally:
        _end_all(folder)


def _run(command: str | Sequence[str], environment: Mapping[str, str], folder: Path, timeout_s: float) -> Ending:
    timed_out = threading.Event()
    with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
        start_ns = time.perf_counter_ns()
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )

    def give_up() -> None:
        timed_out.set()
        process.kill()

    timer = threading.Timer(timeout_s, give_up)  # `wait` with a time-out polls, which would blur the time
    try:
        timer.start()
        status = process.wait()
        wall_ns = time.perf_counter_ns() - start_ns
    finally:
        timer.cancel()
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    return Ending(status, wall_ns, timed_out.is_set())


def _end_all(folder: Path) -> None:
    """End what still has the run's folder in its environment: workers that left the process group, as torchrun's do,
    and a program that Ctrl-C caught as it was being started."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(FOLDER_VARIABLE) == str(folder):
                process.kill()
