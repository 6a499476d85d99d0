"""Noting the program's results beside what it prints: what it reads back from the GPU, and the files that it opens."""

import hashlib
import linecache
import os
import sys
from typing import Any

from . import driver, events, log, places

_MOST_BYTES, _MOST_ARRAYS = 2**28, 20_000  # kept by one process. Of further arrays only the hash is known.


class ReadBacks(events.Listener):
    """The data goes into a folder that all runs share, under the name of its hash."""

    def __init__(self, store: str) -> None:
        self._store, self._kept_bytes, self._kept_arrays = store, 0, 0
        self._saw_one_in_flight = False

    def copied(self, copy: events.Copy) -> None:
        if copy.in_flight and not self._saw_one_in_flight:
            self._saw_one_in_flight = True
            log.write("in_flight")
        if copy.direction != "download":
            return
        if copy.in_flight:
            driver.wait_for_gpu()
        data = copy.data()
        digest = hashlib.sha1(data, usedforsecurity=False).hexdigest()
        self._keep(digest, data)
        file, line = places.place_of(places.user_frame())
        log.write(
            "read_back",
            file=file,
            line=line,
            code=linecache.getline(file, line).strip(),
            dtype=str(copy.host.dtype).removeprefix("torch."),
            shape=list(copy.host.shape),
            digest=digest,
        )

    def _keep(self, digest: str, data: bytes) -> None:
        path = os.path.join(self._store, digest)
        has_room = self._kept_bytes + len(data) <= _MOST_BYTES and self._kept_arrays < _MOST_ARRAYS
        if has_room and not os.path.exists(path):
            self._kept_bytes += len(data)
            self._kept_arrays += 1
            with open(path, "wb") as file:
                file.write(data)


def _note_written_files(scratch: str) -> None:
    seen: set[str] = set()

    def hear(event: str, details: tuple[Any, ...]) -> None:
        is_opened_to_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        path = details[0] if is_opened_to_write else details[1] if event == "os.rename" else None
        if isinstance(path, str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(path))
            if path not in seen and not path.startswith(scratch):
                seen.add(path)
                log.write("written", file=path)

    sys.addaudithook(hear)


def start(settings: dict[str, Any]) -> None:
    events.listen(ReadBacks(settings["store"]))
    _note_written_files(os.path.dirname(settings["store"]) + os.sep)
