"""A missing join, which gives wrong results.

Each chunk's stream forks a second kernel to a side stream, then downloads without waiting for it, and fetches values
that the second kernel has not reached. CUDA_LAUNCH_BLOCKING=1 hides the bug, because every launch then waits.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure, new_event


def main(*, fixed: bool, chunks: int, size: int, rounds: int) -> int:
    source, result = host_arrays((chunks, size))
    streams, sides = [cuda.stream() for _ in range(4)], [cuda.stream() for _ in range(4)]
    buffers = [cuda.device_array(size, np.float32) for _ in range(chunks)]
    forked, finished = new_event(), new_event()
    first_rounds = rounds // 8

    def work() -> None:
        for i, buffer in enumerate(buffers):
            stream, side = streams[i % 4], sides[i % 4]
            with nvtx.annotate("chunk"):
                buffer.copy_to_device(source[i], stream=stream)
                add_slowly[blocks(size), THREADS, stream](buffer, buffer, first_rounds)
                forked.record(stream)
                forked.wait(side)
                add_slowly[blocks(size), THREADS, side](buffer, buffer, rounds)
                if fixed:  # the join
                    finished.record(side)
                    finished.wait(stream)
                buffer.copy_to_host(result[i], stream=stream)

    measure(work, result)
    return count_wrong(result, source + first_rounds + rounds)
