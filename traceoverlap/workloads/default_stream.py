"""The legacy default stream.

A kernel launched without a stream goes to the legacy default stream. Work there waits for all earlier work in the
other streams, and all later work waits for it. The result is right, so the slip is easy to miss.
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
                if fixed:
                    add_slowly[blocks(size), THREADS, stream](buffer, buffer, rounds)
                else:
                    add_slowly[blocks(size), THREADS](buffer, buffer, rounds)  # the fault: no stream
                buffer.copy_to_host(result[i], stream=stream)

    measure(work, result)
    return count_wrong(result, source + rounds)
