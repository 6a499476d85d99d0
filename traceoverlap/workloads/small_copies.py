"""Many small copies against one.

Each copy costs the host and the copy engine a fixed time, whatever its size. Copied row by row, a chunk spends
longer on those costs than on its bytes, and the GPU waits for the host.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, chunks: int, rows: int, columns: int, rounds: int) -> int:
    size = rows * columns
    source, result = host_arrays((chunks, size))
    streams = [cuda.stream() for _ in range(4)]
    buffers = [cuda.device_array(size, np.float32) for _ in streams]
    length = size if fixed else columns  # the fix: the rows are contiguous, so one copy moves them all
    spans = [slice(start, start + length) for start in range(0, size, length)]
    pieces = [[(buffer[span], span) for span in spans] for buffer in buffers]

    def work() -> None:
        for i in range(chunks):
            stream, buffer = streams[i % 4], buffers[i % 4]
            with nvtx.annotate("chunk"):
                for piece, span in pieces[i % 4]:
                    piece.copy_to_device(source[i, span], stream=stream)
                add_slowly[blocks(size), THREADS, stream](buffer, buffer, rounds)
                for piece, span in pieces[i % 4]:
                    piece.copy_to_host(result[i, span], stream=stream)

    measure(work, result)
    return count_wrong(result, source + rounds)
