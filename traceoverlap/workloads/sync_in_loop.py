"""A synchronisation in the loop.

Streams can only overlap work that has been issued. A host that waits for each chunk never has two chunks in flight.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, chunks: int, size: int, rounds: int) -> int:
    source, result = host_arrays((chunks, size))
    streams = [cuda.stream() for _ in range(4)]
    buffers = [cuda.device_array(size, np.float32) for _ in streams]

    def work() -> None:
        for i in range(chunks):
            stream, buffer = streams[i % 4], buffers[i % 4]
            with nvtx.annotate("chunk"):
                buffer.copy_to_device(source[i], stream=stream)
                add_slowly[blocks(size), THREADS, stream](buffer, buffer, rounds)
                buffer.copy_to_host(result[i], stream=stream)
                if not fixed:
                    stream.synchronize()  # the fault: nothing reads result[i] before the loop ends

    measure(work, result)
    return count_wrong(result, source + rounds)
