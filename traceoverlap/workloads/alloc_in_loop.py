"""Allocation in the loop.

Allocating device memory is slow, and freeing it waits for the GPU. numba frees dropped arrays about ten at a time,
so the pipeline runs for a few chunks, drains, and starts again.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, chunks: int, size: int, rounds: int) -> int:
    source, result = host_arrays((chunks, size))
    streams = [cuda.stream() for _ in range(4)]
    buffers = [(cuda.device_array(size, np.float32), cuda.device_array(size, np.float32)) for _ in streams]

    def work() -> None:
        for i in range(chunks):
            stream = streams[i % 4]
            with nvtx.annotate("chunk"):
                if fixed:
                    before, after = buffers[i % 4]
                else:  # the fault: cuda.to_device(array) allocates in the same way
                    before, after = cuda.device_array(size, np.float32), cuda.device_array(size, np.float32)
                before.copy_to_device(source[i], stream=stream)
                add_slowly[blocks(size), THREADS, stream](before, after, rounds)
                after.copy_to_host(result[i], stream=stream)

    measure(work, result)
    return count_wrong(result, source + rounds)
