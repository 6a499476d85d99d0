"""CuPy loops before and after each fix. The reports print the marked snippets. See harness.py for how to run it."""

import time

import cupy
import cupyx
import numpy as np
from harness import (
    dtype,
    fill,
    host_work,
    improves,
    main,
    numbered,
    refilled,
    shape,
    small_pieces,
    start_clock,
    state,
    steps,
    use,
)

kernel = cupy.ElementwiseKernel(
    "float32 x, int32 rounds",
    "float32 y",
    "float v = i; for (int k = 0; k < rounds; k++) v = v * 0.999f + 1; y = x + 1 + (v < 0);",
)
total, reused = cupy.zeros(shape, dtype), cupy.zeros(shape, dtype)
pinned = cupyx.zeros_pinned(shape, dtype)
inputs = numbered(cupyx.empty_pinned((steps, *shape), dtype))
outputs = cupyx.zeros_pinned((steps, *shape), dtype)
on_gpu = list(cupy.asarray(inputs))
small_inputs = [cupy.full(256, i, dtype) for i in range(100)]
host_pieces = small_pieces()
gpu_pieces = [cupy.asarray(piece) for piece in host_pieces]


def compute(x):
    host_work(x.size)
    return kernel(x, 2000 * state.effort)


def compute_in_place(x):
    reused[...] = compute(x)
    return reused


def step(x):
    total[...] += compute(x)


def many_small_kernels(x):
    for _ in range(30):
        x = x + 1
    return x


def pageable_upload():
    host = np.ones(shape, dtype)
    start_clock()
    for batch in refilled(host):
        step(cupy.asarray(batch))


@improves(pageable_upload)
def pin_upload():
    # snippet: pin-upload
    host = cupyx.empty_pinned(shape, dtype)  # once, instead of np.empty
    start_clock()
    for i in range(steps):
        fill(host, i + 1)  # read or compute the data straight into it
        step(cupy.asarray(host, blocking=True))  # blocking, so that it can be refilled
    # end


def pageable_download():
    for x in on_gpu:
        use(compute(x).get())


@improves(pageable_download)
def pin_download():
    for x in on_gpu:
        y = compute(x)
        # snippet: pin-download
        out = y.get(out=cupyx.empty_pinned(y.shape, y.dtype))  # instead of y.get() or asnumpy(y)
        # end
        use(out)


def pageable_both():
    host = np.ones(shape, dtype)
    start_clock()
    for batch in refilled(host):
        use(compute(cupy.asarray(batch)).get())


@improves(pageable_both)
def pin_both():
    # snippet: pin-both
    host = cupyx.empty_pinned(shape, dtype)  # once, instead of np.empty
    start_clock()
    for i in range(steps):
        fill(host, i + 1)  # read or compute the data straight into it
        y = compute(cupy.asarray(host))
        use(y.get(out=cupyx.empty_pinned(y.shape, y.dtype)))  # waits, which frees `host`
    # end


def blocking_upload():
    for batch in refilled(pinned):
        step(cupy.asarray(batch, blocking=True))


@improves(blocking_upload)
def async_upload():
    batches = refilled(pinned)
    # snippet: async-upload
    for batch in batches:  # pinned
        x = cupy.asarray(batch)
        sent = cupy.cuda.get_current_stream().record()
        step(x)
        sent.synchronize()  # needed only if you refill or drop `batch`
    # end


def blocking_download():
    for x in on_gpu:
        use(compute(x).get(out=pinned))


@improves(blocking_download)
def async_download(inputs=on_gpu, compute=compute_in_place):
    # snippet: async-download
    last, arrived = None, cupy.cuda.Event()
    for x in inputs:
        y = compute(x)
        out = y.get(out=cupyx.empty_pinned(y.shape, y.dtype), blocking=False)
        arrived.synchronize()  # the step before this one
        if last is not None:
            use(last)
        last = out
        arrived.record()
    arrived.synchronize()
    use(last)
    # end


def blocking_both():
    for batch in refilled(pinned):
        use(compute(cupy.asarray(batch, blocking=True)).get(out=outputs[0]))


@improves(blocking_both)
def async_both():
    batches = refilled(pinned)
    # snippet: async-both
    stream, last = cupy.cuda.get_current_stream(), None
    for batch in batches:  # pinned
        x = cupy.asarray(batch)
        sent = stream.record()
        y = compute(x)
        out = y.get(out=cupyx.empty_pinned(y.shape, y.dtype), blocking=False)
        sent.synchronize()  # `batch` may be refilled, and `last` has arrived
        if last is not None:
            use(last)
        last = out
    stream.synchronize()
    use(last)
    # end


def value_of(x):
    return compute(x)[-1, -1]


def float_in_loop():
    for x in on_gpu:
        use(float(value_of(x)))


@improves(float_in_loop)
def read_later(inputs=on_gpu):
    # snippet: read-later
    values = []
    for x in inputs:
        values.append(value_of(x).copy())  # instead of float(), .item() or .get()
    values = cupy.stack(values).get()  # after the loop, or every hundred steps
    # end
    for value in values:
        use(value)


def wait_in_loop():
    for x in on_gpu:
        step(x)
        cupy.cuda.Device().synchronize()


def free_blocks_in_loop():
    for x in on_gpu:
        step(x)
        cupy.get_default_memory_pool().free_all_blocks()


@improves(wait_in_loop, free_blocks_in_loop)
def wait_once(inputs=on_gpu):
    # snippet: wait-once
    for x in inputs:
        step(x)
    cupy.cuda.Device().synchronize()  # once, before the host reads a result or the clock
    # end


@improves(async_upload)
def side_upload():
    batches = refilled(pinned)
    # snippet: side-upload
    side, main = cupy.cuda.Stream(non_blocking=True), cupy.cuda.get_current_stream()
    ring = [(cupy.empty(shape, dtype), main.record()) for _ in range(2)]
    for i, batch in enumerate(batches):  # pinned
        x, freed = ring[i % 2]
        side.wait_event(freed)
        x.set(batch, stream=side)
        main.wait_event(side.record())
        step(x)
        freed.record(main)
        side.synchronize()  # needed only if you refill or drop `batch`
    # end


@improves(async_download)
def side_download(inputs=on_gpu, compute=compute_in_place):
    # snippet: side-download
    side, main, last = cupy.cuda.Stream(non_blocking=True), cupy.cuda.get_current_stream(), None
    for x in inputs:
        y = compute(x).copy()  # a copy that the next step cannot overwrite
        side.synchronize()  # the step before this one
        if last is not None:
            use(last)
        side.wait_event(main.record())
        last = y.get(stream=side, out=cupyx.empty_pinned(y.shape, y.dtype), blocking=False)
        _in_flight = y  # keeps its memory out of the pool
    side.synchronize()
    use(last)
    # end


def one_stream():
    for i in range(steps):
        compute(cupy.asarray(inputs[i])).get(out=outputs[i], blocking=False)
    cupy.cuda.Device().synchronize()
    use(outputs)


def stage_by_stage():
    xs = [cupy.asarray(chunk) for chunk in inputs]
    for out, y in zip(outputs, [compute(x) for x in xs], strict=True):
        y.get(out=out, blocking=False)
    cupy.cuda.Device().synchronize()
    use(outputs)


def default_stream():
    streams, xs = [cupy.cuda.Stream() for _ in range(4)], cupy.empty(inputs.shape, dtype)
    for i in range(steps):
        xs[i].set(inputs[i], stream=streams[i % 4])
        compute(xs[i]).get(stream=streams[i % 4], out=outputs[i], blocking=False)
    cupy.cuda.Device().synchronize()
    use(outputs)


def fill_pools(streams, example):
    """CuPy keeps a pool for each stream. A long run fills them once."""
    for stream in streams:
        with stream:
            compute(cupy.asarray(example))
    cupy.cuda.Device().synchronize()


@improves(one_stream, stage_by_stage, default_stream)
def over_streams():
    # snippet: over-streams
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(4)]
    fill_pools(streams, inputs[0])  # not shown
    start_clock()
    cupy.cuda.Device().synchronize()  # what the chunks share is ready
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        with streams[i % 4]:
            compute(cupy.asarray(inputs[i])).get(out=outputs[i], blocking=False)
    cupy.cuda.Device().synchronize()  # before the host touches either
    # end
    use(outputs)


def ring_of(depth):
    # snippet: ring
    up, down = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    main = cupy.cuda.get_current_stream()
    like = [cupy.empty(rows[0].shape, rows[0].dtype) for rows in (inputs, outputs)]
    ring = [(like[0].copy(), like[1].copy(), main.record()) for _ in range(depth)]
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        x, y, freed = ring[i % depth]
        up.wait_event(freed)
        x.set(inputs[i], stream=up)
        main.wait_event(up.record())
        y[...] = compute(x)
        down.wait_event(main.record())
        y.get(stream=down, out=outputs[i], blocking=False)
        freed.record(down)
    down.synchronize()  # before the host touches either
    # end
    use(outputs)


def one_buffer():
    ring_of(1)


@improves(one_stream, one_buffer)
def ring():
    ring_of(3)


def in_chunks(chunks):
    data, result = inputs.reshape(-1)[3:], outputs.reshape(-1)[3:]  # the chunks are uneven
    # snippet: chunks
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(4)]
    parts, outs = np.array_split(data, chunks), np.array_split(result, chunks)  # both pinned
    fill_pools(streams, parts[0])  # not shown
    start_clock()
    cupy.cuda.Device().synchronize()  # what the chunks share is ready
    for i in range(chunks):
        with streams[i % 4]:
            compute(cupy.asarray(parts[i])).get(out=outs[i], blocking=False)
    cupy.cuda.Device().synchronize()  # before the host touches either
    # end
    use(result)


def one_chunk():
    in_chunks(1)


def tiny_chunks():
    in_chunks(2048)


@improves(one_chunk, tiny_chunks)
def chunks():
    in_chunks(16)


def small_uploads():
    use(cupy.stack([cupy.asarray(piece) for piece in host_pieces]).get())


@improves(small_uploads)
def batch_upload(pieces=host_pieces):
    # snippet: batch-upload
    x = cupy.asarray(np.stack(pieces))  # x[i] is piece i; np.concatenate takes uneven pieces
    # end
    use(x.get())


def small_downloads():
    use(np.stack([piece.get() for piece in gpu_pieces]))


@improves(small_downloads)
def batch_download(pieces=gpu_pieces):
    # snippet: batch-download
    out = cupy.stack(pieces).get()  # out[i] is piece i; cupy.concatenate takes uneven pieces
    # end
    use(out)


def long_step(x):
    for _ in range(12):
        step(x)


def bulk_first():
    side, later = cupy.cuda.Stream(non_blocking=True), cupy.empty(inputs.shape, dtype)
    later.set(inputs, stream=side)
    long_step(cupy.asarray(inputs[1]))
    cupy.cuda.get_current_stream().wait_event(side.record())
    step(later[-1])


@improves(bulk_first)
def urgent_first(urgent=inputs[1], bulk=inputs, step=long_step):
    # snippet: urgent-first
    # urgent and bulk are pinned, and stay untouched until the host next waits
    side, main = cupy.cuda.Stream(non_blocking=True), cupy.cuda.get_current_stream()
    x, later = cupy.asarray(urgent), cupy.empty(bulk.shape, bulk.dtype)  # first
    side.wait_event(main.record())
    later.set(bulk, stream=side)
    step(x)
    main.wait_event(side.record())  # before any kernel reads `later`
    # end
    total[...] += compute(later[-1])


def eager():
    use(cupy.stack([many_small_kernels(x) for x in small_inputs]).get())


@improves(eager)
def graph(inputs=small_inputs, compute=many_small_kernels):
    results = []
    # snippet: graph
    static_x, pool = inputs[0].copy(), cupy.cuda.MemoryPool()  # keep the pool as long as the graph
    with cupy.cuda.Stream() as stream, cupy.cuda.using_allocator(pool.malloc):
        compute(static_x)  # compiles; it must change nothing but its result
        stream.begin_capture()
        static_y = compute(static_x)
        graph = stream.end_capture()
    stream.synchronize()
    start_clock()
    for x in inputs:  # all of one shape
        static_x[...] = x
        graph.launch()
        results.append(static_y.copy())  # the next launch overwrites static_y
    # end
    use(cupy.stack(results).get())


def reset():
    total.fill(0)
    fill(outputs, 0)
    cupy.cuda.Device().synchronize()


def finish():
    cupy.cuda.Device().synchronize()
    ended = time.perf_counter()
    use(total.get())
    return ended


if __name__ == "__main__":
    main(reset, finish)
