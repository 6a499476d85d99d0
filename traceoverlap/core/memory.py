"""The allocator's habits, which decide both the peak memory and much of the time of a large analysis, and
the signs that memory has run out."""

import ctypes
import errno
import sys

_WORTH_IT = 500_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # of glibc's mallopt
_KEPT_BYTES = 2**31 - 1
# Under a limit on address space, a library or a thread's stack may be the first thing that does not fit.
_NO_ROOM = ("failed to map segment from shared object", "cannot map zero-fill pages", "can't start new thread")

_reuses_freed = False


def _glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and (call := getattr(ctypes.CDLL(None), function, None)):
        call(*arguments)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether an error, or one that led to it, says that memory ran out."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return any(words in str(error) for words in _NO_ROOM) or is_out_of_memory(error.__context__)


def reuse_freed() -> None:
    """Have glibc keep freed arrays, so that the next need no fresh pages. Only for a process of our own."""
    global _reuses_freed
    _reuses_freed = True
    _glibc("mallopt", _M_ARENA_MAX, 1)  # or one thread could not use what another has freed
    _glibc("mallopt", _M_MMAP_THRESHOLD, _KEPT_BYTES)
    _glibc("mallopt", _M_TRIM_THRESHOLD, _KEPT_BYTES)


def release_freed(items: int) -> None:
    """glibc and Arrow keep freed arrays for reuse, which would add a fifth to the next stage's peak."""
    import pyarrow as pa

    if items >= _WORTH_IT and not _reuses_freed:
        pa.default_memory_pool().release_unused()
        _glibc("malloc_trim", 0)
