"""Editing small programs, and running them in one process with numba's simulator and a stand-in for CuPy."""

import io
import multiprocessing
import os
import sys
import textwrap
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

from traceoverlap.experiment.edits.syntax.script import Script

NUMBA = """\
import time
import numpy as np
from numba import cuda

@cuda.jit
def add(a, b):
    i = cuda.grid(1)
    b[i] += a[i] + 1

a, b = np.arange(2.0), np.ones(2)
"""
CUPY = "import numpy as np\nimport cupy as cp\n"
TORCH = """\
import time
import torch
from torch.utils.data import DataLoader

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.manual_seed(0)
rows = [(torch.rand(3), torch.tensor(i % 2)) for i in range(8)]
"""


def program(start, code):
    return start + textwrap.dedent(code).strip("\n") + "\n"


def edits(module, text, host_arguments=()):
    return list(module.KIND.find(Script(text.encode(), frozenset(host_arguments))))


def edited(module, text):
    """The text after every edit of the module's kind. There must be one, and they must come to an end."""
    assert edits(module, text), "no edit was found"
    for _ in range(10):
        found = edits(module, text)
        if not found:
            return text
        text = found[0].change.content().decode()
    raise AssertionError(f"the edit keeps applying:\n{text}")


class Ran(NamedTuple):
    printed: str
    counts: Counter  # of uploads, downloads, allocations, registrations and waits


_counts = Counter()


class _GpuArray:
    """Like CuPy's, it does not mix with NumPy's arrays."""

    __array_ufunc__ = None

    def __init__(self, values):
        self._values, self.shape, self.dtype = values, values.shape, values.dtype

    def __add__(self, other):
        assert not isinstance(other, np.ndarray)
        return _GpuArray(self._values + getattr(other, "_values", other))

    def __imul__(self, factor):
        self._values *= factor
        return self

    def get(self, out=None):
        _counts["downloads"] += 1
        if out is None:
            return self._values.copy()
        out[...] = self._values
        return out


def _to_the_gpu(array, order="K"):
    _counts["uploads"] += not isinstance(array, _GpuArray)
    return _GpuArray(np.array(getattr(array, "_values", array)))


def _count(owner, name, what):
    original = getattr(owner, name)

    def counted(*args, **kwargs):
        _counts.update(what(*args))
        return original(*args, **kwargs)

    setattr(owner, name, counted)


def _set_up():
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    from numba import cuda
    from numba.cuda.simulator.kernel import FakeCUDAKernel

    def implicit_copies(kernel, *arguments):
        kinds = [type(one).__name__ for one in arguments]
        return {"uploads": kinds.count("ndarray") + kinds.count("In"), "downloads": kinds.count("ndarray")}

    def counting_launch(kernel, *arguments, launch=FakeCUDAKernel.__call__):
        before = _counts.copy()
        result = launch(kernel, *arguments)
        _counts.clear()
        _counts.update(before + Counter({} if kernel._device else implicit_copies(kernel, *arguments)))
        return result

    FakeCUDAKernel.__call__ = counting_launch
    _count(cuda, "to_device", lambda *_: ["uploads", "allocations"])
    _count(cuda.devicearray.FakeCUDAArray, "copy_to_device", lambda *_: ["uploads"])
    _count(cuda.devicearray.FakeCUDAArray, "copy_to_host", lambda *_: ["downloads"])
    for name in ("device_array", "device_array_like", "pinned_array", "pinned_array_like"):
        _count(cuda, name, lambda *_: ["allocations"])
    _count(cuda, "pinned", lambda *_: ["registrations"])
    _count(cuda, "synchronize", lambda: ["waits"])
    cupy, cupyx = (sys.modules.setdefault(name, ModuleType(name)) for name in ("cupy", "cupyx"))
    cupy.array, cupyx.empty_pinned, cupyx.empty_like_pinned = _to_the_gpu, np.empty, np.empty_like
    cupy.asarray = lambda array: array if isinstance(array, _GpuArray) else _to_the_gpu(array)
    cupy.asnumpy = lambda array, out=None: array.get(out) if isinstance(array, _GpuArray) else array


def _run_here(text):
    _counts.clear()
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(text, "program.py", "exec"), {"__name__": "__main__"})
    return Ran(printed.getvalue(), _counts.copy())


@cache
def _simulator():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_up)


def run(text):
    return _simulator().submit(_run_here, text).result(timeout=600)


def counts_after(module, text):
    """Run the program before and after the edits, require the same output, and return the counts after them."""
    before, after = run(text), run(edited(module, text))
    assert before.printed
    assert after.printed == before.printed
    return after.counts
