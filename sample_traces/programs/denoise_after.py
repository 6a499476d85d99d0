"""Denoise a stack of microscope frames with CuPy, with the printed advice pasted in."""

import time

import cupy as cp
import cupyx
import numpy as np
from cupyx.scipy import ndimage

FRAMES, SIDE = 40, 2048


def denoise(frame):
    smooth = ndimage.gaussian_filter(ndimage.median_filter(frame, size=5), sigma=2)
    return smooth - ndimage.uniform_filter(smooth, size=31)


def main():
    frames = cupyx.empty_pinned((FRAMES, SIDE, SIDE), np.float32)
    np.random.default_rng(0).random(dtype=np.float32, out=frames)
    cleaned = cupyx.empty_pinned(frames.shape, frames.dtype)

    began = time.perf_counter()
    depth = 3
    up, down = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    main = cp.cuda.get_current_stream()
    like = [cp.empty(rows[0].shape, rows[0].dtype) for rows in (frames, cleaned)]
    ring = [(like[0].copy(), like[1].copy(), main.record()) for _ in range(depth)]
    for i in range(len(frames)):
        x, y, freed = ring[i % depth]
        up.wait_event(freed)
        x.set(frames[i], stream=up)
        main.wait_event(up.record())
        y[...] = denoise(x)
        down.wait_event(main.record())
        y.get(stream=down, out=cleaned[i], blocking=False)
        freed.record(down)
    down.synchronize()
    seconds = time.perf_counter() - began
    print(f"checksum {np.abs(cleaned).sum(dtype=np.float64):.3f} in {seconds:.3f} s")


if __name__ == "__main__":
    main()
