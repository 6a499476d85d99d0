"""The signs that memory has run out."""

import errno

# Under a limit on address space, a library or a thread's stack may be the first thing that does not fit.
_NO_ROOM = ("failed to map segment from shared object", "cannot map zero-fill pages", "can't start new thread")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether an error, or one that led to it, says that memory ran out."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return any(words in str(error) for words in _NO_ROOM) or is_out_of_memory(error.__context__)
