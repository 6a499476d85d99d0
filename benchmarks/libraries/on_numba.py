"""A particle simulation with numba.cuda."""

import numpy as np
from numba import cuda, float32
from programs import STEPS, take_the_gpu


@cuda.jit
def swing(position, velocity):
    one = cuda.grid(1)
    if one < position.size:
        x, v = position[one], velocity[one]
        for _ in range(4000):
            v -= x * float32(0.001)
            x += v * float32(0.001)
        position[one], velocity[one] = x, v


def springs(fixes):
    arrays = [np.random.rand(6_000_000).astype(np.float32) for _ in range(2)]
    take_the_gpu()
    if "resident" in fixes:
        arrays = [cuda.to_device(array) for array in arrays]
    for _ in range(4 * STEPS):
        swing[(arrays[0].size + 255) // 256, 256](*arrays)
    print([array.copy_to_host()[0] if "resident" in fixes else array[0] for array in arrays])
