"""Local worker processes, each of which can die without harming the others.

A pool fails all of its tasks when one worker dies, so each worker is a pool of its own. They are loky's, because the
standard library's workers import the caller's main script.
"""

import os
import signal
import sys
import tempfile
from collections.abc import Generator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from pathlib import Path

import loky

from traceoverlap._version import __version__
from traceoverlap.api.batch.task import Answer, analyse_one, died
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
    plain = file.suffix.lower() in (".sqlite", ".sqlite3", ".db", ".json")
    per_byte = 1 if ".json" in file.name.lower() else _PER_EXPORT_BYTE
    return _WORKER_BYTES + size * per_byte * (1 if plain else _PACKING)


def count_workers(files: Sequence[Path], cores: int, memory: int) -> int:
    """As many as there are cores, if the largest traces then fit in memory together."""
    needs = sorted(map(_memory_for, files), reverse=True)[:cores]
    while len(needs) > 1 and sum(needs) > memory:
        needs.pop()
    return len(needs)


def _new_worker(scratch: str, workers: ExitStack) -> loky.ProcessPoolExecutor:
    """Its temporary files go under `scratch`, since a process that is killed cannot remove them."""
    worker = loky.ProcessPoolExecutor(
        max_workers=1,
        env={"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "TMPDIR": scratch},
        initializer=signal.signal,  # Ctrl-C is for the parent alone, which ends the workers
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    workers.callback(worker.shutdown, kill_workers=True)
    return worker


def _round(
    files: Sequence[Path], options: Options, count: int, scratch: str
) -> Generator[dict[Path, Answer], None, list[Path]]:
    """Yield the answers as they come, and return the files whose workers died."""
    waiting, orphans = list(reversed(files)), []
    idle: list[loky.ProcessPoolExecutor] = []
    busy: dict[Future[Answer], tuple[loky.ProcessPoolExecutor, Path]] = {}
    with ExitStack() as workers:
        while waiting or busy:
            while waiting and len(busy) < count:
                file = waiting.pop()
                try:
                    worker = idle.pop() if idle else _new_worker(scratch, workers)
                    busy[worker.submit(analyse_one, str(file), options, __version__)] = worker, file
                except loky.BrokenProcessPool:  # it died between two files
                    waiting.append(file)
                except OSError as error:
                    raise TraceOverlapError(
                        f"Cannot start a worker process: {error.strerror}. Try fewer --jobs."
                    ) from error
            news = {}
            for future in wait(busy, _POLL_S, "FIRST_COMPLETED").done:
                worker, file = busy.pop(future)
                if isinstance(future.exception(), loky.BrokenProcessPool):
                    orphans.append(file)
                else:
                    idle.append(worker)
                    news[file] = future.result()
            yield news
    return orphans


def run_locally(files: Sequence[Path], options: Options, jobs: int | None) -> Generator[dict[Path, Answer], None, None]:
    """Yield the new answers a few times a second. A file whose worker dies is tried again, on its own."""
    count = jobs or count_workers(files, loky.cpu_count(), available_memory())
    with tempfile.TemporaryDirectory(prefix="traceoverlap-", ignore_cleanup_errors=True) as scratch:
        orphans = yield from _round(files, options, count, scratch)
        orphans = yield from _round(orphans, options, 1, scratch)
    yield {file: died(file) for file in orphans}
