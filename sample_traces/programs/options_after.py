"""Price books of American put options on a binomial tree with numba, with the printed advice pasted in."""

import math
import time

import numpy as np
from numba import cuda, float32

BOOKS, OPTIONS, LEVELS = 32, 2_000_000, 32


@cuda.jit
def price(spots, prices):
    i = cuda.grid(1)
    if i >= spots.size:
        return
    up, strike = float32(math.exp(0.2 / math.sqrt(LEVELS))), float32(100)
    values = cuda.local.array(LEVELS, float32)
    lowest = spots[i] / up ** float32(LEVELS)
    for node in range(LEVELS):
        values[node] = 0
    for level in range(LEVELS - 1, 0, -1):
        lowest *= up
        spot = lowest
        for node in range(level):
            values[node] = max(float32(0.499) * (values[node] + values[node + 1]), strike - spot)
            spot *= up * up
    prices[i] = values[0]


def main():
    books, prices = cuda.pinned_array((BOOKS, OPTIONS), np.float32), cuda.pinned_array((BOOKS, OPTIONS), np.float32)
    books[:] = 50 + 100 * np.random.default_rng(0).random((BOOKS, OPTIONS), dtype=np.float32)
    blocks = math.ceil(OPTIONS / 256)

    began = time.perf_counter()
    streams = [cuda.stream() for _ in range(4)]
    xs = [cuda.device_array_like(books[0]) for _ in streams]
    ys = [cuda.device_array_like(prices[0]) for _ in streams]
    cuda.synchronize()
    for i in range(len(books)):
        stream, x, y = streams[i % 4], xs[i % 4], ys[i % 4]
        x.copy_to_device(books[i], stream=stream)
        price[blocks, 256, stream](x, y)
        y.copy_to_host(prices[i], stream=stream)
    cuda.synchronize()
    seconds = time.perf_counter() - began
    print(f"checksum {prices.sum(dtype=np.float64):.3f} in {seconds:.3f} s")


if __name__ == "__main__":
    main()
