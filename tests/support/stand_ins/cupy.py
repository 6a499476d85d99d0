"""As much of CuPy's interface as the probe watches, on the CPU. Everything happens at once."""

import sys
from types import SimpleNamespace

import numpy as np

_pinned = []
if driver := sys.modules.get("_traceoverlap_probe.driver"):
    driver.is_pinned = lambda address: any(address == array.ctypes.data for array in _pinned)


def zeros_pinned(size):
    _pinned.append(np.zeros(size))
    return _pinned[-1]


class Device:
    def __init__(self, id=0):
        self.id = id

    def synchronize(self):
        pass


class Event:
    done = property(lambda self: True)

    def record(self, stream=None):
        pass

    def synchronize(self):
        pass


class Stream:
    done = property(lambda self: True)

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.is_non_blocking = 0 if null else id(self), non_blocking

    def record(self, event=None):
        return event or Event()

    def wait_event(self, event):
        pass

    def synchronize(self):
        pass


class ndarray:
    device = property(lambda self: Device())

    def __init__(self, values):
        self._values, self.dtype, self.strides = values, values.dtype, values.strides

    def set(self, arr, stream=None):
        self._values[...] = arr

    def get(self, stream=None, order="C", out=None, blocking=True):
        out = np.empty_like(self._values) if out is None else out
        out[...] = self._values
        return out


def asarray(a, dtype=None, order=None, *, blocking=False):
    return ndarray(np.array(a, dtype))


_null = Stream(null=True)
cuda = SimpleNamespace(Device=Device, Event=Event, Stream=Stream, get_current_stream=lambda: _null)
cuda.ExternalStream, cuda.device, cuda.runtime = type("ExternalStream", (), {}), SimpleNamespace(), SimpleNamespace()
