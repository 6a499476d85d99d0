"""Times CUDA calls through the driver, and writes their nanoseconds to a file: python -I call_timer.py FILE

It runs once by itself and once under nsys. It imports nothing of the package, so that it starts at once.
"""

import ctypes
import faulthandler
import json
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

_EMPTY_KERNEL = b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry empty()\n{\n  ret;\n}\n"
_CALLS = 100  # in a row; far fewer than the driver's queue holds, so none of them waits for the GPU
_ROUNDS = 30
_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_BYTES = c_size_t(256)
_LIMIT_S = 20


def _check(status: int) -> None:
    if status:
        raise OSError(f"CUDA error {status}")


def time_calls(cuda: Any, clock: Callable[[], int] = time.perf_counter_ns) -> dict[str, float]:
    """The median time of a launch, an async copy and an event record, on the first GPU."""
    device, on_gpu = c_int(), c_uint64()
    context, module, kernel, stream, event, pinned = (c_void_p() for _ in range(6))
    _check(cuda.cuInit(0))
    _check(cuda.cuDeviceGet(byref(device), 0))
    _check(cuda.cuDevicePrimaryCtxRetain(byref(context), device))
    _check(cuda.cuCtxSetCurrent(context))
    _check(cuda.cuModuleLoadData(byref(module), _EMPTY_KERNEL))
    _check(cuda.cuModuleGetFunction(byref(kernel), module, b"empty"))
    _check(cuda.cuStreamCreate(byref(stream), _NON_BLOCKING))
    _check(cuda.cuEventCreate(byref(event), _DISABLE_TIMING))
    _check(cuda.cuMemAlloc_v2(byref(on_gpu), _BYTES))
    _check(cuda.cuMemAllocHost_v2(byref(pinned), _BYTES))

    def one_round(call: Callable[..., int], *arguments: object) -> float:
        began = clock()
        statuses = [call(*arguments) for _ in range(_CALLS)]
        took = clock() - began
        _check(max(statuses) or cuda.cuStreamSynchronize(stream))
        return took / _CALLS

    calls: dict[str, tuple[Any, ...]] = {
        "launch_ns": (cuda.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, None, None),
        "copy_ns": (cuda.cuMemcpyHtoDAsync_v2, on_gpu, pinned, _BYTES, stream),
        "mark_ns": (cuda.cuEventRecord, event, stream),
    }
    return {name: statistics.median(one_round(*call) for _ in range(_ROUNDS)) for name, call in calls.items()}


if __name__ == "__main__":
    faulthandler.dump_traceback_later(_LIMIT_S, exit=True)  # a driver that hangs must not hold the recording up
    try:
        times = time_calls(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    except (OSError, AttributeError):
        sys.exit(1)
    Path(sys.argv[1]).write_text(json.dumps(times), encoding="utf-8")
