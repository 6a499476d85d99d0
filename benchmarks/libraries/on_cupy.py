"""Signal processing with CuPy."""

import cupy
import cupyx
import numpy as np
from programs import STEPS, take_the_gpu


def spectra(fixes):
    """Blocks of samples go up, through an FFT and a filter, and their power comes down."""
    shape, width = (3072, 4096), 3 if "streams=3" in fixes else 1
    take_the_gpu()
    empty = cupyx.empty_pinned if "pin" in fixes else np.empty
    blocks, powers = empty((6, *shape), np.float32), empty((6, 3072, 2049), np.float32)
    blocks[:], powers[:] = np.random.rand(*shape), 0
    window, streams = cupy.hanning(4096).astype(np.float32), [cupy.cuda.Stream(non_blocking=True) for _ in range(width)]
    cupy.cuda.Device().synchronize()
    for step in range(2 * STEPS):
        with streams[step % width]:
            power = cupy.abs(cupy.fft.rfft(cupy.asarray(blocks[step % 6]) * window))
            for _ in range(12):
                power = cupy.log1p(power)
            power.get(out=powers[step % 6], blocking="no-sync" not in fixes)
    cupy.cuda.Device().synchronize()
