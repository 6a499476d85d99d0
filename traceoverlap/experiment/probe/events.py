"""Copies, launches and waits in one form for all libraries, and the listeners that hear of them.

The ``on_*`` modules wrap each library and call `tell`. A module that wants to hear subclasses `Listener` and calls
`listen`. Listeners run inside the user's call, so `places.user_frame` gives its line and its variables.
"""

import ctypes
import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import driver, log


@dataclass(frozen=True)
class Stream:
    handle: int  # 0 is the legacy default stream
    joins_default: bool = True  # it waits for the default stream, and the default stream for it


DEFAULT_STREAM = Stream(0)
_LEGACY_HANDLE = 1  # CU_STREAM_LEGACY, another name for it


def stream_of(handle: int, *, joins_default: bool = True) -> Stream:
    return DEFAULT_STREAM if handle <= _LEGACY_HANDLE else Stream(handle, joins_default)


@dataclass(frozen=True, eq=False)
class Copy:
    direction: str  # upload or download
    host: Any  # a numpy array or a tensor. In `before_copy` it is None if the library is about to allocate it.
    device: Any  # None if the library is about to allocate it, or keeps it to itself
    stream: Stream
    in_flight: bool  # the call returns while the GPU may still use the host's memory

    def span(self) -> tuple[int, int] | None:
        """The address and the size of the host's memory, if it is one block."""
        if hasattr(self.host, "data_ptr"):
            size = self.host.numel() * self.host.element_size()
            return (self.host.data_ptr(), size) if self.host.is_contiguous() else None
        if hasattr(self.host, "__array_interface__") and self.host.flags.forc:
            return self.host.__array_interface__["data"][0], self.host.nbytes
        return None

    def data(self) -> bytes:
        """The host's values as they are now, row by row."""
        if hasattr(self.host, "data_ptr"):
            block = self.host.contiguous()
            return bytes(memory_at(block.data_ptr(), block.numel() * block.element_size()))
        return bytes(self.host.tobytes())


def memory_at(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B") if size else memoryview(bytearray())


class Listener:
    """Override what you want to hear of."""

    def before_copy(self, copy: Copy) -> None:
        """A copy is about to be issued. If it blocks, `waited` has just been called for its stream."""

    def copied(self, copy: Copy) -> None:
        """The call has returned. The data of a download that is in flight is there after `driver.wait_for_gpu`."""

    def launched(self, kernel: Any, arguments: tuple[Any, ...], stream: Stream) -> None:
        """A numba kernel is launched, after its implicit uploads and before its implicit downloads."""

    def waited(self, target: object, explicit: bool) -> None:
        """The host waits for a `Stream`, an event, or with None the whole GPU. `explicit` means a synchronize call."""

    def recorded(self, event: object, stream: Stream) -> None:
        """An event is recorded in a stream."""

    def joined(self, stream: Stream, event: object) -> None:
        """A stream is made to wait for an event."""

    def finish(self) -> None:
        """The process is about to end."""


_listeners: list[Listener] = []
_lock = threading.RLock()
_thread = threading.local()


def listen(listener: Listener) -> None:
    _listeners.append(listener)


def after_fork() -> None:
    """A forked child cannot use its parent's GPU, and must not report what the parent did."""
    global _lock
    _lock = threading.RLock()
    _listeners.clear()


@contextmanager
def _inside() -> Iterator[None]:
    was_inside, _thread.inside = is_inside(), True
    try:
        yield
    finally:
        _thread.inside = was_inside


def is_inside() -> bool:
    """Whether this thread is in a wrapped call or a listener, whose own calls to the library are not the user's."""
    return getattr(_thread, "inside", False)


@contextmanager
def guarded() -> Iterator[None]:
    """A fault of the probe is reported, and does not break the user's program."""
    try:
        yield
    except Exception:
        log.write("fault", text=traceback.format_exc())


def tell(what: str, *details: Any) -> None:
    """Call the method `what` of every listener. A copy that is captured into a graph does not happen now."""
    if details and isinstance(details[0], Copy) and driver.is_capturing(details[0].stream.handle):
        return
    with _lock, _inside():
        for listener in _listeners:
            with guarded():
                getattr(listener, what)(*details)


def announce(copy: Copy, *, blocks: bool) -> None:
    """Tell of a copy that is about to be issued. One that blocks waits for all that is before it in its stream."""
    if blocks:
        tell("waited", copy.stream, False)
    tell("before_copy", copy)


def attached(library: str) -> None:
    log.write("library", name=library)


Afterwards = Callable[[Any], None]


def waited_if_done(target: object) -> Afterwards:
    """A poll that finds the work done is as good as a wait."""
    return lambda is_done: tell("waited", target, False) if is_done else None


def wrap(owner: Any, name: str, watch: Callable[..., Afterwards | None]) -> None:
    """Have `watch` called with the arguments of each call of ``owner.name``, if this release has such a function.

    It runs before the call. It may return a function, which is then given the call's result.
    """
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_inside():
            return original(*args, **kwargs)
        with _inside():
            afterwards = None
            with guarded():
                afterwards = watch(*args, **kwargs)
            result = original(*args, **kwargs)
            if afterwards:
                with guarded():
                    afterwards(result)
            return result

    setattr(owner, name, wrapper)


def is_host_array(value: Any) -> bool:
    """For the hooks of a library that has imported NumPy itself."""
    return isinstance(value, sys.modules["numpy"].ndarray)
