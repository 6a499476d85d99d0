"""Head-of-line blocking between two threads.

One thread queues many kernels and then their download. Another thread's downloads have their own stream and depend
on nothing, yet they wait for those kernels: with CUDA_DEVICE_MAX_CONNECTIONS=1 all downloads share one queue, and
the one at its head is not ready.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import nvtx
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, steps: int, previews: int, size: int, rounds: int) -> int:
    source, result = host_arrays(size)
    picture, shown = host_arrays(size)
    compute, display = cuda.stream(), cuda.stream()
    state, device_picture = cuda.device_array(size, np.float32), cuda.to_device(picture)

    def show_previews() -> None:
        for _ in range(previews):
            with nvtx.annotate("preview"):
                device_picture.copy_to_host(shown, stream=display)
                display.synchronize()
                time.sleep(0.0005)  # stands for drawing it

    def work() -> None:
        state.copy_to_device(source, stream=compute)
        for _ in range(steps):
            add_slowly[blocks(size), THREADS, compute](state, state, rounds)
        if fixed:
            showing = viewer.submit(show_previews)
            compute.synchronize()  # the fix: issue the download only once it can start
            state.copy_to_host(result, stream=compute)
        else:
            state.copy_to_host(result, stream=compute)
            showing = viewer.submit(show_previews)
        compute.synchronize()
        showing.result()

    with ThreadPoolExecutor(max_workers=1) as viewer:
        measure(work, result, shown)
    return count_wrong(result, source + steps * rounds) + count_wrong(shown, picture)
