"""Pageable against pinned memory.

The GPU can only copy from and to pinned memory. For an ordinary NumPy array the driver stages the data through a
buffer of its own, which is several times slower and holds the host, so four streams overlap almost nothing.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, chunks: int, size: int, rounds: int) -> int:
    # The fix: cuda.pinned_array in place of np.empty.
    source, result = host_arrays((chunks, size), pinned=fixed)
    streams = [cuda.stream() for _ in range(4)]
    buffers = [cuda.device_array(size, np.float32) for _ in streams]

    def work() -> None:
        for i in range(chunks):
            stream, buffer = streams[i % 4], buffers[i % 4]
            with nvtx.annotate("chunk"):
                buffer.copy_to_device(source[i], stream=stream)
                add_slowly[blocks(size), THREADS, stream](buffer, buffer, rounds)
                buffer.copy_to_host(result[i], stream=stream)

    measure(work, result)
    return count_wrong(result, source + rounds)
