"""A small copy behind a bulk copy.

Uploads run one at a time, whatever their streams. A table that is only needed later takes the copy engine first,
and the kernel waits for its own small input.
"""

import numpy as np
from numba import cuda

from traceoverlap.workloads.common import THREADS, add_slowly, blocks, count_wrong, host_arrays, measure


def main(*, fixed: bool, bulk: int, size: int, rounds: int) -> int:
    source, result = host_arrays(size)
    table = cuda.pinned_array(bulk, np.float32)
    table.fill(7)
    background, urgent = cuda.stream(), cuda.stream()
    device_table, buffer = cuda.device_array(bulk, np.float32), cuda.device_array(size, np.float32)

    def work() -> None:
        if fixed:
            buffer.copy_to_device(source, stream=urgent)
            device_table.copy_to_device(table, stream=background)
        else:
            device_table.copy_to_device(table, stream=background)  # the fault: this one is in no hurry
            buffer.copy_to_device(source, stream=urgent)
        add_slowly[blocks(size), THREADS, urgent](buffer, buffer, rounds)
        buffer.copy_to_host(result, stream=urgent)

    measure(work, result)
    return count_wrong(result, source + rounds)
