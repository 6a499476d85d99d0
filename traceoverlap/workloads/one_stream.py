"""One stream against several.

A stream runs its work in order, so with one stream a chunk's upload waits for the download of the chunk before,
although they share no data. With four, the copies of some chunks run beside the kernel of another.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, chunks: int, size: int, rounds: int) -> int:
    source, result = host_arrays((chunks, size))
    count = 4 if fixed else 1  # the fix: several streams, each with a device buffer of its own
    streams = [cuda.stream() for _ in range(count)]
    buffers = [cuda.device_array(size, np.float32) for _ in streams]

    def work() -> None:
        for i in range(chunks):
            stream, buffer = streams[i % count], buffers[i % count]
            with nvtx.annotate("chunk"):
                buffer.copy_to_device(source[i], stream=stream)
                add_slowly[blocks(size), THREADS, stream](buffer, buffer, rounds)
                buffer.copy_to_host(result[i], stream=stream)

    measure(work, result)
    return count_wrong(result, source + rounds)
