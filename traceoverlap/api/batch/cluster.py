"""Running on a Dask cluster that exists already. Only paths and results travel; the workers read the files."""

import asyncio
import logging
import os
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from traceoverlap._version import __version__
from traceoverlap.api.batch.task import Answer, analyse_one, died
from traceoverlap.api.functions import Options
from traceoverlap.core.errors import TraceOverlapError

CONNECT_S = 10.0
WITHOUT_WORKERS_S = 120.0  # time for a nanny or an adaptive cluster to start one
_POLL_S = 0.1
_LOGS = ("distributed", "distributed.client", "distributed.batched", "tornado", "asyncio")


def _greet(library: Any, address: str) -> None:
    """Dask's client would wait forever for a scheduler that takes the connection and then says nothing."""

    async def greet() -> None:
        options = library.Security().get_connection_args("client")
        connection = await asyncio.wait_for(library.comm.connect(address, CONNECT_S, **options), 1.1 * CONNECT_S)
        await connection.close()

    with ThreadPoolExecutor(1) as pool:  # a notebook's own thread runs an event loop already
        pool.submit(asyncio.run, greet()).result()


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask and the libraries under it log tracebacks for the failures that are reported here."""
    levels = {log: log.level for log in map(logging.getLogger, _LOGS)}
    for log in levels:
        log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError as error:
        raise TraceOverlapError(
            "A scheduler needs Dask. Install it with: pip install 'traceoverlap[dask]', or leave the scheduler out."
        ) from error
    library: Any = distributed  # it is only partly annotated
    if not address.strip():
        raise TraceOverlapError("The scheduler's address is empty. Give one such as tcp://HOST:8786.")
    with _quiet():
        try:
            _greet(library, address)
            client = library.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise TraceOverlapError(
                f"Cannot reach a Dask scheduler at {address} ({str(error) or 'it does not answer'}). "
                "Check the address, which looks like tcp://HOST:8786, or leave it out to use local processes."
            ) from error
        try:
            yield client
        finally:
            with suppress(Exception):  # the results are in, however a lost scheduler spoils the goodbye
                client.close(timeout=CONNECT_S)
            client.status = "closed"  # or the client's destructor would try again, and print a traceback


def _answer(future: Any, file: Path) -> Answer | None:
    """None if Dask gave the file up, because several workers died while they had it."""
    from distributed import KilledWorker

    try:
        answer: Answer = future.result(timeout=CONNECT_S)
    except KilledWorker:
        return None
    except Exception as error:
        return Answer(
            None,
            f"The cluster did not analyse {file} ({type(error).__name__}). Check that the scheduler is running, and "
            f"that it and the workers have traceoverlap {__version__} installed.",
        )
    if not answer.file_is_there and os.path.exists(file):
        return Answer(None, f"A worker cannot see {os.path.abspath(file)}. Put the traces on a shared file system.")
    return answer


def _has_workers(client: Any) -> bool:
    try:
        return bool(client.status == "running" and client.sync(client.scheduler.ncores, callback_timeout=CONNECT_S))
    except (OSError, RuntimeError, AttributeError):  # the connection closes under the question
        return False


def _round(client: Any, files: Sequence[Path], options: Options) -> Generator[dict[Path, Answer], None, list[Path]]:
    """Yield the answers as they come, and return the files that Dask gave up."""
    pending, orphans, reason = {}, [], "The connection to the scheduler was lost"
    if client.status == "running":
        pending = {
            file: client.submit(analyse_one, os.path.abspath(file), options, __version__, pure=False) for file in files
        }
    left, last_seen = set(files), time.monotonic()
    while pending:
        news = {}
        for file in [file for file, future in pending.items() if future.done()]:
            left.remove(file)
            if answer := _answer(pending.pop(file), file):
                news[file] = answer
            else:
                orphans.append(file)
        yield news
        if news or _has_workers(client):
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > WITHOUT_WORKERS_S:
            reason = f"The cluster had no worker for {WITHOUT_WORKERS_S:g} s"
            break
        time.sleep(_POLL_S)
    yield {file: Answer(None, f"{reason}, so {file} was not analysed. Check the cluster.") for file in left}
    return orphans


def run_on_cluster(files: Sequence[Path], options: Options, address: str) -> Generator[dict[Path, Answer], None, None]:
    """Yield the new answers a few times a second."""
    with _connected(address) as client:
        orphans = yield from _round(client, files, options)
        for file in orphans:
            # Dask blames every task that a dying worker had, so of several, each gets a turn alone.
            if len(orphans) == 1 or (yield from _round(client, [file], options)):
                yield {file: died(file)}
