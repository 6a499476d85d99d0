"""What every workload shares: one kernel whose length can be dialled, its input, and the measured run."""

import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import nvtx
from numba import config, cuda
from numpy.typing import NDArray

Array = NDArray[np.float32]
THREADS = 256


@cuda.jit  # type: ignore[untyped-decorator]
def add_slowly(source: Any, target: Any, rounds: int) -> None:
    """target = source + rounds, one addition at a time. It stands for any kernel that keeps the GPU busy."""
    i = cuda.grid(1)
    if i < source.size:
        value = source[i]
        for _ in range(rounds):
            value += np.float32(1)
        target[i] = value


def blocks(size: int) -> int:
    """The number of blocks that gives each value a thread."""
    return (size + THREADS - 1) // THREADS


def host_arrays(shape: int | tuple[int, ...], *, pinned: bool = True) -> tuple[Array, Array]:
    """An input of small whole numbers, on which float32 sums are exact, and an array for the output."""
    allocate = cuda.pinned_array if pinned else np.empty
    source, result = allocate(shape, np.float32), allocate(shape, np.float32)
    source[...] = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return source, result


def new_event() -> Any:
    """An event for ordering. One that also keeps time costs more; the simulator knows only that kind."""
    return cuda.event() if config.ENABLE_CUDASIM else cuda.event(timing=False)


def measure(work: Callable[[], None], *results: Array) -> None:
    """Do the work twice: in the NVTX range `warmup`, which compiles and loads the kernel, then in `run`."""
    for name in ("warmup", "run"):
        for result in results:
            result.fill(0)  # so that the check sees the second pass
        gc.collect()  # or a collection may land in the middle of the run
        with nvtx.annotate(name):
            work()
            cuda.synchronize()


def count_wrong(result: Array, expected: Array) -> int:
    return int(np.count_nonzero(result != expected))
