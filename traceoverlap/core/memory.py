"""Handing freed memory back to the system between the stages of a large analysis."""

import ctypes
import sys

import pyarrow as pa

_WORTH_IT = 500_000


def release_freed(items: int) -> None:
    """glibc and Arrow keep freed arrays for reuse, which would add a fifth to the next stage's peak."""
    if items >= _WORTH_IT:
        pa.default_memory_pool().release_unused()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
