"""The same data in more and more chunks.

One chunk cannot overlap with anything. More chunks hide more of the copying, until a chunk takes the GPU less time
than Python takes to issue it. From there on, each extra chunk only adds calls.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, chunks: int, size: int, rounds: int) -> int:
    source, result = host_arrays(size)
    streams = [cuda.stream() for _ in range(4)]
    whole = cuda.device_array(size, np.float32)
    length = (size + chunks - 1) // chunks
    spans = [slice(start, start + length) for start in range(0, size, length)]
    pieces = [(whole[span], span) for span in spans]

    def work() -> None:
        for i, (piece, span) in enumerate(pieces):
            stream = streams[i % 4]
            with nvtx.annotate("chunk"):
                piece.copy_to_device(source[span], stream=stream)
                add_slowly[blocks(length), THREADS, stream](piece, piece, rounds)
                piece.copy_to_host(result[span], stream=stream)

    measure(work, result)
    return count_wrong(result, source + rounds)
