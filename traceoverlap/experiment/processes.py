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

_CLOCK_SLACK_S = 2  # a process's time of creation is only known this well


@dataclass(frozen=True)
class Ending:
    status: int
    wall_ns: int
    timed_out: bool


def execute(command: str | Sequence[str], environment: Mapping[str, str], folder: Path, timeout_s: float) -> Ending:
    """The command gets no input. What it prints goes to the files ``stdout`` and ``stderr`` in `folder`."""
    began_s, timed_out = time.time(), threading.Event()
    with open(folder / "stdout", "wb") as stdout, open(folder / "stderr", "wb") as stderr:
        start_ns = time.perf_counter_ns()
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env={**environment, FOLDER_VARIABLE: str(folder)},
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
        _end_all(process, folder, began_s)
    return Ending(status, wall_ns, timed_out.is_set())


def _end_all(process: "subprocess.Popen[bytes]", folder: Path, began_s: float) -> None:
    """Workers that left the process group, as torchrun's do, still have the run's folder in their environment."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    for other in psutil.process_iter():
        with suppress(psutil.Error):
            is_recent = other.create_time() > began_s - _CLOCK_SLACK_S
            if is_recent and other.environ().get(FOLDER_VARIABLE) == str(folder):
                other.kill()
