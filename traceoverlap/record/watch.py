"""Waiting for nsys, and noticing when it hangs after the program has ended."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

PATIENCE_S = 20.0  # how long nothing may happen once the program has ended
_BUSY = 0.2  # of one core. Sampling an idle Python process takes less than this.
_LOOK_EVERY_S = 0.5
_LOOK_FOR_PROGRAM_EVERY_S = 0.05
_PROGRAM_STARTS_WITHIN_S = 10
_NSYS_NAMES = ("nsys", "QdstrmImporter")
_LAUNCHER = "nsys-launcher"  # the parent of the program


class Watch:
    """The processes of one recording: nsys with its helpers, the program, and what the program started."""

    def __init__(self, pid: int, program: Sequence[str], session: str) -> None:
        self._nsys, self._last_word, self._session = psutil.Process(pid), program[-1], session
        self._program: psutil.Process | None = None
        self._launched = False
        self._began, self._created = time.monotonic(), self._nsys.create_time()
        self._cpu_s: dict[psutil.Process, float] = {}

    def wait(self, process: "subprocess.Popen[bytes]", *, for_leftovers: bool = False) -> int | None:
        """Return the exit status of `process`, or None if the program has ended and all has been still since.

        With `for_leftovers`, the program has not ended until every process that it started has.
        """
        still_since, used_s = time.monotonic(), 0.0
        while True:
            starting = not self._program and time.monotonic() - self._began < _PROGRAM_STARTS_WITHIN_S
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_LOOK_FOR_PROGRAM_EVERY_S if starting else _LOOK_EVERY_S)
            running = self._program_runs() or (for_leftovers and bool(self.leftovers()))
            used_s += 0 if running else self._cpu_used_s()
            if running or used_s > _BUSY * PATIENCE_S:
                still_since, used_s = time.monotonic(), 0.0
            elif time.monotonic() - still_since > PATIENCE_S:
                return None

    def leftovers(self) -> dict[psutil.Process, str]:
        """The live processes under nsys that are not its own, with their names."""
        return {process: name for process, name in self._descendants().items() if not name.startswith(_NSYS_NAMES)}

    def failed_to_connect(self) -> bool:
        """Whether an nsys that has ended left its agent behind, and was never seen to launch anything."""
        return not (self._launched or self._program) and bool(self._of_the_session())

    def end_nsys(self) -> None:
        """Kill nsys and its helpers, and none of the program's processes."""
        helpers = [process for process, name in self._descendants().items() if name.startswith(_NSYS_NAMES)]
        for process in (self._nsys, *helpers, *self._of_the_session()):
            with suppress(psutil.Error):
                process.kill()

    def _program_runs(self) -> bool:
        if self._program:
            return _is_alive(self._program)
        started = self.leftovers()
        for process in started:  # parents come before their children
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).endswith(self._last_word):
                    self._program = process
                    break
        return bool(started)  # if the program cannot be told from the rest, any of them may be it

    def _descendants(self) -> dict[psutil.Process, str]:
        names = {}
        with suppress(psutil.Error):
            for process in filter(_is_alive, self._nsys.children(recursive=True)):
                with suppress(psutil.Error):
                    names[process] = process.name()
        self._launched |= _LAUNCHER in names.values()
        return names

    def _of_the_session(self) -> list[psutil.Process]:
        """The agent that collects the data, which leaves nsys's family, and any ``nsys stop`` with its importer."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_of_the_session = process.name() == "nsys" and self._session in process.cmdline()
                if is_of_the_session and process.create_time() >= self._created:  # an earlier run may have its name
                    found += [process, *process.children()]
        return found

    def _cpu_used_s(self) -> float:
        """Processor time since the last look. Waiting for a disk counts as work."""
        used_s = 0.0
        for process in {self._nsys, *self._descendants(), *self._of_the_session()}:
            with suppress(psutil.Error):
                times = process.cpu_times()
                total_s = times.user + times.system
                used_s += total_s - self._cpu_s.get(process, total_s)
                used_s += _LOOK_EVERY_S if process.status() == psutil.STATUS_DISK_SLEEP else 0
                self._cpu_s[process] = total_s
        return used_s


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
