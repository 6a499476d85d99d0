"""Price books of American put options on a binomial tree with numba, the way a first draft does it."""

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
    books = 50 + 100 * np.random.default_rng(0).random((BOOKS, OPTIONS), dtype=np.float32)
    prices = np.empty_like(books)
    blocks = math.ceil(OPTIONS / 256)

    began = time.perf_counter()
    for i in range(BOOKS):
        d_spots = cuda.to_device(books[i])
        d_prices = cuda.device_array_like(d_spots)
        price[blocks, 256](d_spots, d_prices)
        cuda.synchronize()
        d_prices.copy_to_host(prices[i])
    seconds = time.perf_counter() - began
    print(f"checksum {prices.sum(dtype=np.float64):.3f} in {seconds:.3f} s")


if __name__ == "__main__":
    main()
