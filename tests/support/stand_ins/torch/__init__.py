"""As much of PyTorch's interface as the probe watches, on the CPU. Everything happens at once."""

import warnings
from types import SimpleNamespace

import numpy as np

strided = "strided"


class dtype:
    pass


def device(name):
    return SimpleNamespace(type=name.partition(":")[0])


class Tensor:
    layout = strided

    def __init__(self, values, place="cpu", pinned=False):
        self.values, self.device, self._pinned = np.array(values, float), device(place), pinned
        self.dtype, self.shape = self.values.dtype, self.values.shape

    def to(self, device, non_blocking=False):
        return Tensor(self.values, device, pinned=non_blocking)

    def cpu(self):
        return Tensor(self.values)

    def copy_(self, other, non_blocking=False):
        self.values[...] = other.values
        return self

    def item(self):
        return self.values.item()

    def nonzero(self):
        """This waits inside PyTorch."""
        if cuda.mode == "warn":
            warnings.warn("called a synchronizing CUDA operation (Triggered internally)", stacklevel=2)

    def is_pinned(self):
        return self._pinned

    def data_ptr(self):
        return self.values.ctypes.data

    def numel(self):
        return self.values.size

    def element_size(self):
        return self.values.itemsize

    def is_contiguous(self):
        return True

    def contiguous(self):
        return self

    detach = contiguous


def is_tensor(value):
    return isinstance(value, Tensor)


class Event:
    def record(self, stream=None):
        pass

    def wait(self, stream=None):
        pass

    def synchronize(self):
        pass


class Stream:
    def __init__(self, handle=None):
        self.cuda_stream = id(self) if handle is None else handle

    def record_event(self):
        event = Event()
        event.record(self)
        return event

    def wait_stream(self, stream):
        stream.record_event().wait(self)

    def synchronize(self):
        pass


nn = SimpleNamespace(Parameter=Tensor)
cuda = SimpleNamespace(Event=Event, Stream=Stream, current=Stream(0), mode="default", synchronize=lambda: None)
cuda.current_stream, cuda.is_initialized = lambda: cuda.current, lambda: False
cuda.set_sync_debug_mode = lambda mode: setattr(cuda, "mode", mode)
