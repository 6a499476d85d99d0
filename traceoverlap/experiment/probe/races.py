"""Finding the host's use of pinned memory whose copy it has not waited for. Nothing here depends on timing.

A copy is under way until the program makes a wait that CUDA's rules order after it. An upload's source is hashed when
it is issued and again at that wait. A download's data is withheld until that wait, and its target holds NaN or -1
meanwhile, so that a program which reads too early gives other results.
"""

import weakref
import zlib
from dataclasses import dataclass
from typing import Any

from . import driver, events, log, places
from .events import DEFAULT_STREAM, Copy, Stream

_POISON = b"\xff"
_MOST_COPIES, _MOST_BYTES = 512, 2**31  # held at a time. Past that, the oldest copy is taken to be done.

_Progress = dict[int, int]  # for each stream's handle, the number of its last copy that is known to come before


@dataclass
class _UnderWay:
    number: int
    copy: Copy  # which keeps the memory alive
    place: tuple[str, int]
    address: int
    memory: memoryview
    checksum: int  # of what the memory should hold until the wait
    withheld: bytes | None


class Races(events.Listener):
    def __init__(self, only_at: tuple[str, int] | None = None) -> None:
        """`only_at` withholds the downloads of one line alone."""
        self._only_at = only_at
        self._count = 0
        self._under_way: list[_UnderWay] = []
        self._streams: dict[Stream, _Progress] = {}
        self._events: weakref.WeakKeyDictionary[Any, _Progress] = weakref.WeakKeyDictionary()
        self._written: set[tuple[str, tuple[str, int]]] = set()

    def before_copy(self, copy: Copy) -> None:
        """The GPU may use the same memory again. The earlier copies end here, so that this one finds true data."""
        if span := copy.span():
            start, end = span[0], sum(span)
            overlapping = [
                one for one in self._under_way if one.address < end and start < one.address + len(one.memory)
            ]
            self._end(overlapping)

    def copied(self, copy: Copy) -> None:
        progress, span = self._issue(copy.stream), copy.span()
        if not copy.in_flight or not span:
            return
        self._count += 1
        progress[copy.stream.handle] = self._count
        place, memory, withheld = places.place_of(places.user_frame()), events.memory_at(*span), None
        if copy.direction == "download":
            driver.wait_for_gpu()
            kernels_read_it = hasattr(copy.host, "__cuda_ndarray__")
            if self._only_at in (None, place) and not kernels_read_it:
                withheld = bytes(memory)
                memory[:] = _POISON * len(memory)
                self._write_once("withheld", place)
        self._under_way.append(_UnderWay(self._count, copy, place, span[0], memory, zlib.crc32(memory), withheld))
        held = sum(len(one.memory) for one in self._under_way[:-1])
        if len(self._under_way) > _MOST_COPIES or held > _MOST_BYTES:
            self._end(self._under_way[:1])

    def launched(self, kernel: Any, arguments: tuple[Any, ...], stream: Stream) -> None:
        self._issue(stream)

    def recorded(self, event: object, stream: Stream) -> None:
        self._events[event] = dict(self._issue(stream))

    def joined(self, stream: Stream, event: object) -> None:
        _advance(self._issue(stream), self._events.get(event, {}))

    def waited(self, target: object, explicit: bool) -> None:
        if target is None:
            self._end(list(self._under_way))
            return
        done = self._issue(target) if isinstance(target, Stream) else self._events.get(target, {})
        self._end([one for one in self._under_way if one.number <= done.get(one.copy.stream.handle, 0)])

    def finish(self) -> None:
        self._end(list(self._under_way))
        log.write("watched", count=self._count)

    def _issue(self, stream: Stream) -> _Progress:
        """What comes before the next thing in this stream."""
        progress = self._streams.setdefault(stream, {})
        for other, its_progress in self._streams.items():
            by_default_stream = DEFAULT_STREAM in (stream, other) and stream.joins_default and other.joins_default
            if by_default_stream or other.handle == stream.handle:
                _advance(progress, its_progress)
        return progress

    def _end(self, ended: list[_UnderWay]) -> None:
        for one in ended:
            if zlib.crc32(one.memory) != one.checksum:
                self._write_once("refilled" if one.copy.direction == "upload" else "overwritten", one.place)
            if one.withheld is not None:
                one.memory[:] = one.withheld
        numbers = {one.number for one in ended}
        self._under_way = [one for one in self._under_way if one.number not in numbers]

    def _write_once(self, kind: str, place: tuple[str, int]) -> None:
        if (kind, place) not in self._written:
            self._written.add((kind, place))
            log.write(kind, file=place[0], line=place[1])


def _advance(progress: _Progress, other: _Progress) -> None:
    for handle, number in other.items():
        progress[handle] = max(number, progress.get(handle, 0))


def start(settings: dict[str, Any]) -> None:
    only_at = settings["withhold_at"]
    events.listen(Races((only_at[0], only_at[1]) if only_at else None))
