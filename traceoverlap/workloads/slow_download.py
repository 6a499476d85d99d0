"""A download that absorbs a kernel's time.

A launch returns at once, and a download to pageable memory returns only when the data has arrived. A host timer
around the download therefore measures the kernel. Pinning moves that wait to the final synchronisation; it does not
remove it.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, size: int, kept: int, rounds: int) -> int:
    source, whole_result = host_arrays(size, pinned=fixed)
    stream = cuda.stream()
    buffer = cuda.device_array(size, np.float32)
    answer, result = buffer[:kept], whole_result[:kept]

    def work() -> None:
        buffer.copy_to_device(source, stream=stream)
        add_slowly[blocks(size), THREADS, stream](buffer, buffer, rounds)
        with nvtx.annotate("download"):
            answer.copy_to_host(result, stream=stream)

    measure(work, result)
    return count_wrong(result, source[:kept] + rounds)
