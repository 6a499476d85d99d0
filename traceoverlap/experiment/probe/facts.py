"""What a trace cannot show about copies: which array each line moves, and whether its bytes have changed."""

import sys
import zlib
from collections import Counter, defaultdict
from types import FrameType
from typing import Any

from . import events, log, places
from .events import Copy, Stream

_MOST_BLOCKS = 100_000  # of host memory whose contents are remembered


def start(settings: dict[str, Any]) -> None:
    events.listen(_Facts())


def _checksum(copy: Copy) -> int:
    span = copy.span()
    return zlib.crc32(events.memory_at(*span) if span else copy.data())


def _name_of(array: Any, frame: FrameType) -> str:
    """The variable or attribute that holds the array, or failing that the array of which it is a part."""
    variables = {**frame.f_globals, **frame.f_locals}
    attributes = getattr(frame.f_locals.get("self"), "__dict__", {})
    variables.update({f"self.{name}": value for name, value in attributes.items()})
    for wanted, suffix in ((array, ""), (getattr(array, "base", None), "[...]")):
        names = [name for name, value in variables.items() if value is wanted and wanted is not None]
        if names:
            return next((name for name in names if name in frame.f_locals), names[0]) + suffix
    return ""


class _Facts(events.Listener):
    def __init__(self) -> None:
        self._counts: dict[tuple[str, int, str], Counter[str]] = defaultdict(Counter)  # by file, line and name
        self._contents: dict[tuple[int, int] | None, int] = {}  # each block's checksum when it was last copied
        self._last_sent: dict[tuple[str, int, str], int] = {}
        self._launches: dict[tuple[str, int], set[int]] = {}  # the positions that have always held host arrays
        self._waits: Counter[tuple[str, int]] = Counter()

    def copied(self, copy: Copy) -> None:
        frame = places.user_frame()
        if frame is None or copy.host is None:
            return
        name = _name_of(copy.host, frame)
        source = _name_of(copy.device, frame) if copy.direction == "download" else ""
        place = (*places.place_of(frame), name or source)
        counts, span = self._counts[place], copy.span()
        counts[f"{copy.direction}s"] += 1
        counts["bytes"] += span[1] if span else 0
        if copy.direction == "download" and copy.in_flight:  # its bytes have not arrived yet
            self._contents.pop(span, None)
            return
        checksum = _checksum(copy)
        earlier = self._contents.get(span) if name and span else None  # a temporary may only have another's address
        if copy.direction == "download":
            counts["unchanged_downloads"] += checksum == earlier
        else:
            counts["needless_uploads"] += checksum in (earlier, self._last_sent.get(place))
            counts["host_changes"] += earlier is not None and checksum != earlier
            self._last_sent[place] = checksum
        if span in self._contents or len(self._contents) < _MOST_BLOCKS:
            self._contents[span] = checksum

    def launched(self, kernel: Any, arguments: tuple[Any, ...], stream: Stream) -> None:
        place = places.place_of(places.user_frame())
        on_the_host = {index for index, one in enumerate(arguments) if type(one) is sys.modules["numpy"].ndarray}
        self._launches[place] = self._launches.get(place, on_the_host) & on_the_host

    def waited(self, target: object, explicit: bool) -> None:
        if explicit:
            self._waits[places.place_of(places.user_frame())] += 1

    def finish(self) -> None:
        for (file, line, name), counts in self._counts.items():
            log.write("array", file=file, line=line, name=name, counts=counts)
        for (file, line), positions in self._launches.items():
            log.write("host-arguments", file=file, line=line, positions=sorted(positions))
        for (file, line), count in self._waits.items():
            log.write("waits", file=file, line=line, count=count)
