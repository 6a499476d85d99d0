"""Three questions for the CUDA driver, which all libraries share. It is asked only if the program has loaded it."""

import ctypes
import os
import sys
from typing import Any

_MEMORY_TYPE, _HOST_MEMORY = 2, 1  # CU_POINTER_ATTRIBUTE_MEMORY_TYPE and CU_MEMORYTYPE_HOST


def _loaded() -> Any:
    """Loading the library does not initialise it, and until then each call returns an error."""
    try:
        return ctypes.CDLL("nvcuda.dll") if sys.platform == "win32" else ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None


def wait_for_gpu() -> None:
    """Wait for each GPU that this process uses."""
    cuda, count = _loaded(), ctypes.c_int()
    if not cuda or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return
    for number in range(count.value):
        device, flags, is_active, context = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
        cuda.cuDeviceGet(ctypes.byref(device), number)
        cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
        if is_active.value:
            cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
            cuda.cuCtxPushCurrent_v2(context)
            cuda.cuCtxSynchronize()
            cuda.cuCtxPopCurrent_v2(ctypes.byref(context))
            cuda.cuDevicePrimaryCtxRelease_v2(device)


def is_pinned(address: int) -> bool:
    cuda, kind = _loaded(), ctypes.c_uint()
    is_known = cuda and not cuda.cuPointerGetAttribute(ctypes.byref(kind), _MEMORY_TYPE, ctypes.c_uint64(address))
    return bool(is_known) and kind.value == _HOST_MEMORY


def is_capturing(stream: int) -> bool:
    """Whether what is issued to this stream goes into a graph. It does not run then, and a wait would be an error."""
    cuda, status = _loaded(), ctypes.c_int()
    is_known = cuda and stream and not cuda.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
    return bool(is_known) and status.value != 0
