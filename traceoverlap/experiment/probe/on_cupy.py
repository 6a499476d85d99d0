"""The copies and waits of CuPy. Its launches are compiled code, and cannot be watched.

``float(x)``, ``x.item()`` and ``cupy.asnumpy`` all end in ``ndarray.get``.
"""

import sys
from dataclasses import replace
from typing import Any

from . import driver, events, imports
from .events import Afterwards, Copy, Stream, is_host_array, tell, wrap


def start() -> None:
    imports.after_import("cupy", _attach)


def _attach(cupy: Any) -> None:
    cuda = cupy.cuda
    wrap(cupy.ndarray, "get", _download)
    wrap(cupy.ndarray, "set", _set)
    for name in ("array", "asarray", "asanyarray"):
        wrap(cupy, name, _array)
    for stream_type in (cuda.Stream, cuda.ExternalStream):
        wrap(stream_type, "synchronize", lambda stream: tell("waited", _stream(stream), True))
        wrap(stream_type, "record", _record)
        wrap(stream_type, "wait_event", lambda stream, event: tell("joined", _stream(stream), event))
        for name in ("add_callback", "launch_host_func"):
            wrap(stream_type, name, lambda stream, *_, **__: tell("waited", _stream(stream), False))
    wrap(cuda.Event, "record", lambda event, stream=None: tell("recorded", event, _stream(stream)))
    wrap(cuda.Event, "synchronize", lambda event: tell("waited", event, True))
    wrap(cuda.runtime, "deviceSynchronize", lambda: tell("waited", None, True))
    wrap(cuda.runtime, "streamSynchronize", lambda stream: tell("waited", events.stream_of(stream), True))
    _watch_done(cuda.Stream, _stream)
    _watch_done(cuda.Event, lambda event: event)
    _watch_devices(cupy)
    events.attached("cupy")


def _watch_done(owner: Any, target_of: Any) -> None:
    is_done = owner.done.__get__

    def done(self: Any) -> bool:
        answer: bool = is_done(self)
        if not events.is_inside():
            events.waited_if_done(target_of(self))(answer)
        return answer

    owner.done = property(done)


def _watch_devices(cupy: Any) -> None:
    """CuPy's class is compiled, so the program is handed a subclass."""
    watched = type("Device", (cupy.cuda.Device,), {})
    wrap(watched, "synchronize", lambda device: tell("waited", None, True))
    device_of = cupy.ndarray.device.__get__
    cupy.ndarray.device = property(lambda array: watched(device_of(array).id))
    cupy.cuda.Device = cupy.cuda.device.Device = watched


def _stream(stream: Any) -> Stream:
    stream = sys.modules["cupy"].cuda.get_current_stream() if stream is None else stream
    return events.stream_of(stream.ptr, joins_default=not getattr(stream, "is_non_blocking", False))


def _record(stream: Any, event: Any = None) -> Afterwards:
    return lambda recorded: tell("recorded", recorded, _stream(stream))


def _is_pinned(host: Any) -> bool:
    return is_host_array(host) and driver.is_pinned(host.__array_interface__["data"][0])


def _download(device: Any, stream: Any = None, order: str = "C", out: Any = None, blocking: bool = True) -> Afterwards:
    copy = Copy("download", out, device, _stream(stream), not blocking and _is_pinned(out))
    events.announce(copy, blocks=not copy.in_flight)
    return lambda result: tell("copied", replace(copy, host=result))


def _set(device: Any, arr: Any, stream: Any = None) -> Afterwards | None:
    if not is_host_array(arr):
        return None
    copy = Copy("upload", arr, device, _stream(stream), _is_pinned(arr))
    events.announce(copy, blocks=False)
    return lambda result: tell("copied", copy)


def _array(*args: Any, **kwargs: Any) -> Afterwards | None:
    """CuPy copies the source first, unless it is pinned and needs no conversion."""
    host = args[0] if args else None
    if host is None or not is_host_array(host):
        return None
    blocks = bool(kwargs.get("blocking"))
    copy = Copy("upload", host, None, _stream(None), not blocks and _is_pinned(host))
    events.announce(copy, blocks=blocks)

    def afterwards(device: Any) -> None:
        is_direct = device.dtype == host.dtype and device.strides == host.strides
        tell("copied", replace(copy, device=device, in_flight=copy.in_flight and is_direct))

    return afterwards
