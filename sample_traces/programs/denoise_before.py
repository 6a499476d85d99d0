"""Denoise a stack of microscope frames with CuPy, the way a first draft does it."""

import time

import cupy as cp
import numpy as np
from cupyx.scipy import ndimage

FRAMES, SIDE = 40, 2048


def denoise(frame):
    smooth = ndimage.gaussian_filter(ndimage.median_filter(frame, size=5), sigma=2)
    return smooth - ndimage.uniform_filter(smooth, size=31)


def main():
    frames = np.random.default_rng(0).random((FRAMES, SIDE, SIDE), dtype=np.float32)
    cleaned = np.empty_like(frames)

    began = time.perf_counter()
    for i in range(FRAMES):
        frame = cp.asarray(frames[i])
        result = denoise(frame)
        cleaned[i] = cp.asnumpy(result)
    seconds = time.perf_counter() - began
    print(f"checksum {np.abs(cleaned).sum(dtype=np.float64):.3f} in {seconds:.3f} s")


if __name__ == "__main__":
    main()
