"""CuPy: filter tiles of an image stack. Arguments: pageable or pinned, and the number of streams."""

import sys

import cupy
import cupyx
import numpy as np

TILES, SHAPE = 20, (2048, 3072)


def main(memory: str, stream_count: int) -> None:
    allocate = cupyx.empty_pinned if memory == "pinned" else np.empty
    source, result = allocate((TILES, *SHAPE), np.float32), allocate((TILES, SHAPE[0], SHAPE[1] // 2), np.float32)
    source.fill(0.5)
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(stream_count)]
    tiles = [cupy.empty(SHAPE, np.float32) for _ in streams]
    outputs = [cupy.empty(result.shape[1:], np.float32) for _ in streams]
    smooth = cupy.ElementwiseKernel(
        "float32 x", "float32 y", "y = x; for (int k = 0; k < 1200; ++k) y = y * 0.999f + 0.01f;", "smooth"
    )
    for name in ("warmup", "run"):
        cupy.cuda.nvtx.RangePush(name)
        for i in range(TILES):
            stream, tile, output = (each[i % stream_count] for each in (streams, tiles, outputs))
            with stream:
                tile.set(source[i], stream=stream)
                smooth(tile, tile)
                cupy.tanh(tile, out=tile)
                cupy.add(tile[:, ::2], tile[:, 1::2], out=output)
                output.get(stream=stream, out=result[i], blocking=False)
        cupy.cuda.Device().synchronize()
        cupy.cuda.nvtx.RangePop()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
