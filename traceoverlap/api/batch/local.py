"""Local worker processes, each of which can die without harming the others.

The standard library's pool fails every task when one worker dies, and its workers import the caller's main script.
These are plain child processes with a pipe each way, so they work alike on every system, in scripts and notebooks.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from traceoverlap._version import __version__
from traceoverlap.api.batch.task import Answer, died
from traceoverlap.api.functions import Options
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.readers.limits import available_memory

_WORKER_BYTES = 300 * 10**6  # the interpreter with numba
_PER_EXPORT_BYTE = 5  # memory, for each byte of a plain export
_PACKING = 15  # about how much smaller a report or a packed export is
_POLL_S = 0.2  # a longer wait would hold Ctrl-C up on Windows


def _memory_for(file: Path) -> int:
    try:
        size = file.stat().st_size
    except (OSError, ValueError):
        size = 0
    plain = file.suffix.lower() in (".sqlite", ".sqlite3", ".db")
    return _WORKER_BYTES + size * _PER_EXPORT_BYTE * (1 if plain else _PACKING)


def count_workers(files: Sequence[Path], cores: int, memory: int) -> int:
    """As many as there are cores, if the largest traces then fit in memory together."""
    needs = sorted(map(_memory_for, files), reverse=True)[:cores]
    while len(needs) > 1 and sum(needs) > memory:
        needs.pop()
    return len(needs)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self, scratch: str) -> None:
        """Its temporary files go under `scratch`, since a process that is killed cannot remove them."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from traceoverlap.api.batch.task import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "TMPDIR": scratch},
            start_new_session=True,  # Ctrl-C goes to the parent alone, which ends the workers
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def ask(self, file: Path, options: Options) -> Answer | None:
        """None if the process dies."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((str(file), options, __version__), self._process.stdin)
            self._process.stdin.flush()
            answer: Answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            return None
        return answer

    def kill(self) -> None:
        """End the process, and the nsys that it may be running."""
        import psutil

        if self._process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
            self._process.kill()
        self._process.wait()

    def close(self) -> None:
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()


def _start_worker(scratch: str) -> _Worker:
    try:
        return _Worker(scratch)
    except OSError as error:
        raise TraceOverlapError(f"Cannot start a worker process: {error.strerror}. Try fewer --jobs.") from error


def _round(
    files: Sequence[Path], options: Options, count: int, scratch: str
) -> Generator[dict[Path, Answer], None, list[Path]]:
    """Yield the answers as they come, and return the files whose workers died."""
    waiting, orphans = list(reversed(files)), []
    idle: list[_Worker] = []
    started: list[_Worker] = []
    busy: dict[Future[Answer | None], tuple[_Worker, Path]] = {}
    threads = ThreadPoolExecutor(count)
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                if not idle:
                    started.append(_start_worker(scratch))
                    idle.append(started[-1])
                worker, file = idle.pop(), waiting.pop()
                busy[threads.submit(worker.ask, file, options)] = worker, file
            news = {}
            for future in wait(busy, _POLL_S, "FIRST_COMPLETED").done:
                worker, file = busy.pop(future)
                if answer := future.result():
                    idle.append(worker)
                    news[file] = answer
                else:
                    worker.kill()
                    worker.close()
                    orphans.append(file)
            yield news
    finally:
        for worker in started:
            worker.kill()
        threads.shutdown()
        for worker in started:
            worker.close()
    return orphans


def run_locally(files: Sequence[Path], options: Options, jobs: int | None) -> Generator[dict[Path, Answer], None, None]:
    """Yield the new answers a few times a second. A file whose worker dies is tried again, on its own."""
    count = jobs or count_workers(files, _cores(), available_memory())
    with tempfile.TemporaryDirectory(prefix="traceoverlap-", ignore_cleanup_errors=True) as scratch:
        orphans = yield from _round(files, options, count, scratch)
        orphans = yield from _round(orphans, options, 1, scratch)
    yield {file: died(file) for file in orphans}
