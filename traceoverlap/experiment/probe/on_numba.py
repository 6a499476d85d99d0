"""The copies, launches and waits of numba.cuda: the numba-cuda package, numba's own target, and the simulator."""

import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from . import driver, events, imports
from .events import DEFAULT_STREAM, Afterwards, Copy, Stream, is_host_array, tell, wrap

_simulated_pinned: dict[int, int] = {}  # the simulator's pinned arrays are ordinary ones: their addresses and sizes
_own_streams = {DEFAULT_STREAM}  # numba-cuda wraps these in streams of cuda.core before it launches


def start() -> None:
    imports.after_import("numba.cuda", _attach)


def _attach(cuda: Any) -> None:
    arrays = cuda.devicearray
    if hasattr(arrays, "FakeCUDAArray"):
        array_type, stream_type, event_type = arrays.FakeCUDAArray, cuda.stream, cuda.event
        _attach_to_simulator(cuda)
    else:
        objects = sys.modules["numba.cuda.cudadrv.driver"]
        array_type, stream_type, event_type = arrays.DeviceNDArrayBase, objects.Stream, objects.Event
        wrap(objects.Stream, "__init__", lambda stream, *_, **__: lambda _: _own_streams.add(_stream(stream)))
        wrap(objects.Context, "synchronize", lambda context: tell("waited", None, True))
        wrap(arrays.DeviceNDArray, "_do_getitem", _element)
        wrap(arrays.DeviceNDArray, "_do_setitem", _assignment)
        imports.after_import("numba.cuda.dispatcher", lambda module: wrap(module._Kernel, "launch", _real_launch))
    wrap(array_type, "copy_to_device", _upload)
    wrap(array_type, "copy_to_host", _download)
    wrap(stream_type, "synchronize", lambda stream: tell("waited", _stream(stream), True))
    wrap(stream_type, "add_callback", lambda stream, *_, **__: tell("waited", _stream(stream), False))
    wrap(event_type, "record", lambda event, stream=0: tell("recorded", event, _stream(stream)))
    wrap(event_type, "wait", lambda event, stream=0: tell("joined", _stream(stream), event))
    wrap(event_type, "synchronize", lambda event: tell("waited", event, True))
    wrap(event_type, "query", events.waited_if_done)
    events.attached("numba")


def _stream(stream: Any) -> Stream:
    if not stream:
        return DEFAULT_STREAM
    return events.stream_of(int(stream.handle) if hasattr(stream, "__cuda_stream__") else _handle_of(stream))


def _handle_of(stream: Any) -> int:
    """The simulator's streams have no handle, and that of numba's own target is a ctypes pointer."""
    return int(stream) if hasattr(stream, "handle") else id(stream)


def _is_pinned(host: Any) -> bool:
    if not is_host_array(host):
        return False
    address = host.__array_interface__["data"][0]
    is_simulated = any(start <= address < start + size for start, size in list(_simulated_pinned.items()))
    return is_simulated or driver.is_pinned(address)


def _copy(direction: str, host: Any, device: Any, stream: Any, *, implicit: bool = False) -> Copy:
    """numba copies in the background if it is given a stream, and numba-cuda gives one to every launch.

    A launch in the default stream waits for its downloads all the same. The waits for a stream that cuda.core made
    cannot be seen, so its copies are never said to be in flight.
    """
    known = _stream(stream)
    is_numbas = type(stream).__module__.startswith("numba") or (implicit and known in _own_streams)
    is_awaited = not stream or (implicit and direction == "download" and known == DEFAULT_STREAM)
    return Copy(direction, host, device, known, is_numbas and not is_awaited and _is_pinned(host))


def _upload(device: Any, ary: Any, stream: Any = 0) -> Afterwards | None:
    if not is_host_array(ary):
        return None
    stream = stream or getattr(device, "stream", 0)
    copy = _copy("upload", ary, device, stream)
    events.announce(copy, blocks=not stream)
    return lambda result: tell("copied", copy if device is not None else replace(copy, device=result))


def _download(device: Any, ary: Any = None, stream: Any = 0) -> Afterwards:
    """A download into pageable memory blocks, in whichever stream."""
    copy = _copy("download", ary, device, stream or device.stream)
    events.announce(copy, blocks=not copy.in_flight)
    return lambda result: tell("copied", replace(copy, host=result))


def _element(device: Any, item: Any, stream: Any = 0) -> Afterwards:
    def afterwards(result: Any) -> None:
        numpy = sys.modules["numpy"]
        if isinstance(result, numpy.generic):  # anything else is a view on the GPU
            copy = _copy("download", numpy.array(result), device, stream or device.stream)
            events.announce(copy, blocks=True)
            tell("copied", copy)

    return afterwards


def _assignment(device: Any, key: Any, value: Any, stream: Any = 0) -> None:
    if not stream and not device.stream:
        tell("waited", DEFAULT_STREAM, False)


def _real_launch(
    kernel: Any, args: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> Afterwards:
    return _launch(kernel, args, stream)


def _launch(kernel: Any, arguments: Any, stream: Any) -> Afterwards:
    """numba copies each host array up before the kernel and down after it, unless `In` or `Out` says otherwise."""
    copies: dict[str, list[Copy]] = {"upload": [], "download": []}
    for argument in arguments:
        hint = type(argument).__name__
        host = argument.value if hint in ("In", "Out", "InOut") else argument
        if is_host_array(host) and not hasattr(host, "__cuda_ndarray__"):
            for direction in {"In": ["upload"], "Out": ["download"]}.get(hint, list(copies)):
                copies[direction].append(_copy(direction, host, None, stream, implicit=True))
    for copy in copies["upload"]:
        events.announce(copy, blocks=not stream)
        tell("copied", copy)
    tell("launched", kernel, tuple(arguments), _stream(stream))
    for copy in copies["download"]:
        events.announce(copy, blocks=not copy.in_flight)

    def afterwards(result: Any) -> None:
        for copy in copies["download"]:
            tell("copied", copy)

    return afterwards


def _attach_to_simulator(cuda: Any) -> None:
    """The simulator runs everything at once. The listeners are told what the same calls would do on a GPU."""
    streams: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def is_in_kernel() -> bool:
        return type(threading.current_thread()).__name__ == "BlockThread"

    def configure(kernel: Any, configuration: Any) -> None:
        streams[kernel] = configuration[2] if len(configuration) > 2 else 0

    def launch(kernel: Any, *arguments: Any) -> Afterwards | None:
        return None if is_in_kernel() else _launch(kernel, arguments, streams.get(kernel, 0))

    def to_device(ary: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Afterwards | None:
        return _upload(to, ary, stream) if copy else None

    kernel_type = sys.modules["numba.cuda.simulator.kernel"].FakeCUDAKernel
    wrap(kernel_type, "__getitem__", configure)
    wrap(kernel_type, "__call__", launch)
    wrap(cuda.devicearray.FakeCUDAArray, "__getitem__", lambda *call: None if is_in_kernel() else _element(*call))
    wrap(cuda, "to_device", to_device)
    wrap(cuda, "synchronize", lambda: tell("waited", None, True))
    wrap(cuda, "pinned_array", lambda *_, **__: _note_pinned)
    wrap(cuda, "pinned_array_like", lambda *_, **__: _note_pinned)
    cuda.stream.auto_synchronize = _auto_synchronize


def _note_pinned(array: Any) -> None:
    address = array.__array_interface__["data"][0]
    _simulated_pinned[address] = array.nbytes
    weakref.finalize(array, _simulated_pinned.pop, address, None)


@contextmanager
def _auto_synchronize(stream: Any) -> Iterator[Any]:
    yield stream
    stream.synchronize()
