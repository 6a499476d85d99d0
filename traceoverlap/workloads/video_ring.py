"""A video filter with one stream each for uploads, kernels and downloads, and a ring of device buffers.

Events pass each frame from stream to stream, and an upload waits until its buffer's last frame has been downloaded.
Three buffers keep all three stages busy, and one lets only one stage work at a time. With small frames the ring
loses to a single stream, because its six extra calls take longer than the frame; those are better sent in batches.
"""

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure, new_event


def main(*, frames: int, pixels: int, rounds: int, buffers: int = 1, batches: int = 0, serial: bool = False) -> int:
    steps = batches or frames
    size = (frames + steps - 1) // steps * pixels
    source, result = host_arrays((steps, size))
    upload, compute, download = cuda.stream(), cuda.stream(), cuda.stream()
    ring = [cuda.device_array(size, np.float32) for _ in range(buffers)]
    events = [[new_event() for _ in range(3)] for _ in ring]

    def through_the_ring() -> None:
        for i in range(steps):
            buffer, (uploaded, filtered, downloaded) = ring[i % buffers], events[i % buffers]
            with nvtx.annotate("frame"):
                if i >= buffers:
                    downloaded.wait(upload)  # the buffer is free again
                buffer.copy_to_device(source[i], stream=upload)
                uploaded.record(upload)
                uploaded.wait(compute)
                add_slowly[blocks(size), THREADS, compute](buffer, buffer, rounds)
                filtered.record(compute)
                filtered.wait(download)
                buffer.copy_to_host(result[i], stream=download)
                downloaded.record(download)

    def on_one_stream() -> None:
        for i in range(steps):
            with nvtx.annotate("frame"):
                ring[0].copy_to_device(source[i], stream=compute)
                add_slowly[blocks(size), THREADS, compute](ring[0], ring[0], rounds)
                ring[0].copy_to_host(result[i], stream=compute)

    measure(on_one_stream if serial else through_the_ring, result)
    return count_wrong(result, source + rounds)
