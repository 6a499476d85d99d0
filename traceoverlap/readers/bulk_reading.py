"""Reading a large file in pieces, on a few threads, into numpy columns."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from traceoverlap.core.trace import Array, Mask
from traceoverlap.readers.rows import NULL

_MOST_THREADS = 4
_AHEAD = 4  # pieces for each thread that may be read before they are asked for

_Piece = TypeVar("_Piece")
_Rows = TypeVar("_Rows")


def is_present(array: pa.Array) -> Mask:
    """Which values of an array that is no slice are not null. Arrow's own conversions would import pandas."""
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    return np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), count=len(array), bitorder="little").view(
        np.bool_
    )


def integers(array: pa.Array) -> Array:
    """An array of int64 that is no slice, with `NULL` for its nulls."""
    values = np.frombuffer(array.buffers()[1] or b"", np.int64, len(array))
    return np.where(is_present(array), values, NULL) if array.null_count else values


def in_parallel(read: Callable[[_Piece], _Rows], pieces: Sequence[_Piece]) -> Generator[_Rows, None, None]:
    """Yield each piece's rows, in order. Closing the generator cancels the pieces that have not begun."""
    if len(pieces) < 2:
        yield from map(read, pieces)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pool, begun = ThreadPoolExecutor(threads), deque[Future[_Rows]]()
    try:
        for piece in pieces:
            begun.append(pool.submit(read, piece))
            if len(begun) > _AHEAD * threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
