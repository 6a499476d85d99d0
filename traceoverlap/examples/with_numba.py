"""numba loops before and after each fix. The reports print the marked snippets. See harness.py for how to run it."""

import time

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
    size,
    small_pieces,
    start_clock,
    state,
    steps,
    use,
)
from numba import config, cuda, float32

config.CUDA_LOW_OCCUPANCY_WARNINGS = False


@cuda.jit
def kernel(x, y, rounds, keep):
    j = cuda.grid(1)
    if j < x.size:
        v = float32(j)
        for _ in range(rounds):
            v = v * float32(0.999) + float32(1)
        y[j] = x[j] + float32(1) + float32(v < 0) + (y[j] if keep else float32(0))


def launch(x, y, stream, keep=False):
    host_work(x.size)
    kernel[(x.size + 255) // 256, 256, stream](x, y, 300 * state.effort, keep)


inputs = numbered(cuda.pinned_array((steps, *shape), dtype)).reshape(steps, size)
outputs = cuda.pinned_array((steps, size), dtype)
shape = (size,)
pinned = cuda.pinned_array(shape, dtype)
stream, zeros = cuda.stream(), cuda.to_device(np.zeros(shape, dtype))
x, y, total = (cuda.device_array(shape, dtype) for _ in range(3))
on_gpu = [cuda.to_device(chunk) for chunk in inputs]
small_total = total[size - 256 :]
small_inputs = [chunk[:256] for chunk in on_gpu] * 10
host_pieces = small_pieces()
gpu_pieces = cuda.to_device(np.stack(host_pieces))


def step(x, stream):
    launch(x, total if x.size == size else small_total, stream, keep=True)


def rounds_of(host_in, host_out):
    """The loops that pinning leaves as they are."""
    for i in range(steps):
        if host_in is not None:
            fill(host_in, i + 1)
            x.copy_to_device(host_in, stream=stream)
        if host_out is None:
            step(x, stream)
        else:
            launch(on_gpu[i] if host_in is None else x, y, stream)
            y.copy_to_host(host_out, stream=stream)
        stream.synchronize()
        if host_out is not None:
            use(host_out)


def pageable_upload():
    rounds_of(np.ones(shape, dtype), None)


def pinning_in_loop():
    for i in range(steps):
        host = cuda.pinned_array(shape, dtype)
        fill(host, i + 1)
        x.copy_to_device(host)
        step(x, 0)


@improves(pageable_upload, pinning_in_loop)
def pin_upload():
    # snippet: pin-upload
    host = cuda.pinned_array(shape, dtype)  # once, instead of np.empty
    start_clock()
    for i in range(steps):
        fill(host, i + 1)  # read or compute the data straight into it
        x.copy_to_device(host, stream=stream)
        step(x, stream)
        stream.synchronize()  # before `host` is refilled: the copy no longer waits
    # end


def pageable_download():
    rounds_of(None, np.ones(shape, dtype))


@improves(pageable_download)
def pin_download(inputs=on_gpu):
    # snippet: pin-download
    out = cuda.pinned_array(shape, dtype)  # once, instead of np.empty
    start_clock()
    for x in inputs:
        launch(x, y, stream)
        y.copy_to_host(out, stream=stream)
        stream.synchronize()  # before `out` is read: the copy no longer waits
        use(out)  # copy what you keep: the next step overwrites it
    # end


def pageable_both():
    rounds_of(np.ones(shape, dtype), np.ones(shape, dtype))


@improves(pageable_both)
def pin_both():
    # snippet: pin-both
    host, out = cuda.pinned_array(shape, dtype), cuda.pinned_array(shape, dtype)  # once
    start_clock()
    for i in range(steps):
        fill(host, i + 1)  # read or compute the data straight into it
        x.copy_to_device(host, stream=stream)
        launch(x, y, stream)
        y.copy_to_host(out, stream=stream)
        stream.synchronize()  # before the host touches either: the copies no longer wait
        use(out)  # copy what you keep: the next step overwrites it
    # end


def blocking_upload():
    for batch in refilled(pinned):
        x.copy_to_device(batch)
        step(x, 0)


@improves(blocking_upload)
def async_upload():
    batches = refilled(pinned)
    # snippet: async-upload
    sent = cuda.event(timing=False)
    for batch in batches:  # pinned once, before the loop
        x.copy_to_device(batch, stream=stream)
        sent.record(stream)
        step(x, stream)
        sent.synchronize()  # needed only if you refill or drop `batch`
    # end


def blocking_download():
    for i in range(steps):
        launch(on_gpu[i], y, 0)
        y.copy_to_host(outputs[i])
    use(outputs)


@improves(blocking_download)
def async_download(inputs=on_gpu):
    # snippet: async-download
    for i in range(len(inputs)):  # outputs[i] is pinned, and step i's alone
        launch(inputs[i], y, stream)
        y.copy_to_host(outputs[i], stream=stream)
    stream.synchronize()  # before the host reads them
    # end
    use(outputs)


def blocking_both():
    for i in range(steps):
        x.copy_to_device(inputs[i])
        launch(x, y, 0)
        y.copy_to_host(outputs[i])
    use(outputs)


@improves(blocking_both)
def async_both():
    # snippet: async-both
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        x.copy_to_device(inputs[i], stream=stream)
        launch(x, y, stream)
        y.copy_to_host(outputs[i], stream=stream)
    stream.synchronize()  # before the host touches either
    # end
    use(outputs)


def measure(x, value, stream):
    launch(x, y, stream)
    value.copy_to_device(y[size - 1 :], stream=stream)


def read_in_loop():
    value = cuda.device_array(1, dtype)
    for x in on_gpu:
        measure(x, value, stream)
        use(value.copy_to_host())


@improves(read_in_loop)
def read_later(inputs=on_gpu):
    # snippet: read-later
    values = cuda.to_device(np.zeros(len(inputs), dtype))
    for i, x in enumerate(inputs):
        measure(x, values[i : i + 1], stream)  # the kernel writes its value there
    stream.synchronize()
    values = values.copy_to_host()  # after the loop, or every hundred steps
    # end
    for value in values:
        use(value)


def wait_in_loop():
    for x in on_gpu:
        step(x, stream)
        cuda.synchronize()


@improves(wait_in_loop)
def wait_once(inputs=on_gpu):
    # snippet: wait-once
    for x in inputs:
        step(x, stream)
    cuda.synchronize()  # once, before the host reads a result or the clock
    # end


def allocate_in_loop(shape=(256,)):
    for x in small_inputs:
        scratch = cuda.device_array(shape, dtype)
        launch(x, scratch, stream)
        step(scratch, stream)


@improves(allocate_in_loop)
def allocate_once(inputs=small_inputs, shape=(256,)):
    # snippet: allocate-once
    scratch = cuda.device_array(shape, dtype)  # once, and one for each stream
    start_clock()
    for x in inputs:
        launch(x, scratch, stream)  # it still holds the last step's values
        step(scratch, stream)
    stream.synchronize()  # a free no longer waits for you
    # end


@improves(async_upload)
def side_upload():
    batches = refilled(pinned)
    # snippet: side-upload
    side, sent = cuda.stream(), cuda.event(timing=False)
    ring = [(cuda.device_array(shape, dtype), cuda.event(timing=False)) for _ in range(2)]
    start_clock()
    for i, batch in enumerate(batches):  # pinned
        x, freed = ring[i % 2]
        freed.wait(side)
        x.copy_to_device(batch, stream=side)
        sent.record(side)
        sent.wait(stream)
        step(x, stream)  # in a cuda.stream(), not the default stream
        freed.record(stream)
        sent.synchronize()  # needed only if you refill or drop `batch`
    stream.synchronize()
    # end


@improves(async_download)
def side_download(inputs=on_gpu):
    # snippet: side-download
    side, computed = cuda.stream(), cuda.event(timing=False)
    ring = [(cuda.device_array(shape, dtype), cuda.event(timing=False)) for _ in range(2)]
    start_clock()
    for i in range(len(inputs)):  # outputs[i] is pinned, and step i's alone
        y, freed = ring[i % 2]
        freed.wait(stream)
        launch(inputs[i], y, stream)  # in a cuda.stream(), not the default stream
        computed.record(stream)
        computed.wait(side)
        y.copy_to_host(outputs[i], stream=side)
        freed.record(side)
    side.synchronize()  # before the host reads them
    # end
    use(outputs)


def stage_by_stage():
    xs, ys = ([cuda.device_array(shape, dtype) for _ in inputs] for _ in range(2))
    start_clock()
    for i in range(steps):
        xs[i].copy_to_device(inputs[i], stream=stream)
    for i in range(steps):
        launch(xs[i], ys[i], stream)
    for i in range(steps):
        ys[i].copy_to_host(outputs[i], stream=stream)
    cuda.synchronize()
    use(outputs)


def default_stream():
    streams = [cuda.stream() for _ in range(4)]
    for i in range(steps):
        x.copy_to_device(inputs[i], stream=streams[i % 4])
        launch(x, y, 0)
        y.copy_to_host(outputs[i], stream=streams[i % 4])
    cuda.synchronize()
    use(outputs)


@improves(async_both, stage_by_stage, default_stream)
def over_streams():
    # snippet: over-streams
    streams = [cuda.stream() for _ in range(4)]
    xs = [cuda.device_array_like(inputs[0]) for _ in streams]
    ys = [cuda.device_array_like(outputs[0]) for _ in streams]
    cuda.synchronize()  # what the chunks share is ready
    start_clock()
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        stream, x, y = streams[i % 4], xs[i % 4], ys[i % 4]
        x.copy_to_device(inputs[i], stream=stream)
        launch(x, y, stream)  # kernel[grid, block, stream](x, y)
        y.copy_to_host(outputs[i], stream=stream)
    cuda.synchronize()  # before the host touches either
    # end
    use(outputs)


def ring_of(depth):
    # snippet: ring
    cuda.synchronize()  # what the chunks share is ready
    up, main, down, done = cuda.stream(), cuda.stream(), cuda.stream(), cuda.event(timing=False)
    like = cuda.device_array_like
    ring = [(like(inputs[0]), like(outputs[0]), cuda.event(False)) for _ in range(depth)]
    start_clock()
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        x, y, freed = ring[i % depth]
        freed.wait(up)
        x.copy_to_device(inputs[i], stream=up)
        done.record(up)
        done.wait(main)
        launch(x, y, main)
        done.record(main)
        done.wait(down)
        y.copy_to_host(outputs[i], stream=down)
        freed.record(down)
    down.synchronize()  # before the host touches either
    # end
    use(outputs)


def one_buffer():
    ring_of(1)


@improves(async_both, one_buffer)
def ring():
    ring_of(3)


def in_chunks(chunks):
    data, result = inputs.reshape(-1)[3:], outputs.reshape(-1)[3:]  # the chunks are uneven
    # snippet: chunks
    streams = [cuda.stream() for _ in range(4)]
    x, y = cuda.device_array_like(data), cuda.device_array_like(result)  # data and result are pinned
    cuda.synchronize()  # what the chunks share is ready
    start_clock()
    for i in range(chunks):
        part, stream = slice(i * len(data) // chunks, (i + 1) * len(data) // chunks), streams[i % 4]
        x[part].copy_to_device(data[part], stream=stream)
        launch(x[part], y[part], stream)  # with a grid for this part
        y[part].copy_to_host(result[part], stream=stream)
    cuda.synchronize()  # before the host touches either
    # end
    use(result)


def one_chunk():
    in_chunks(1)


def tiny_chunks():
    in_chunks(512)


@improves(one_chunk, tiny_chunks)
def chunks():
    in_chunks(16)


def small_uploads():
    x = cuda.device_array_like(gpu_pieces)
    for i, piece in enumerate(host_pieces):
        x[i].copy_to_device(piece)
    use(x.copy_to_host())


@improves(small_uploads)
def batch_upload(pieces=host_pieces):
    # snippet: batch-upload
    x = cuda.to_device(np.stack(pieces))  # x[i] is piece i; np.concatenate takes uneven pieces
    # end
    use(x.copy_to_host())


def small_downloads():
    use(np.stack([gpu_pieces[i].copy_to_host() for i in range(len(gpu_pieces))]))


@improves(small_downloads)
def batch_download(pieces=gpu_pieces):
    # snippet: batch-download
    out = pieces.copy_to_host()  # one device array, with a row for each piece
    # end
    use(out)


def long_step(x, stream):
    for _ in range(12):
        step(x, stream)


def bulk_first():
    side, later = cuda.stream(), cuda.device_array_like(inputs)
    start_clock()
    later.copy_to_device(inputs, stream=side)
    x.copy_to_device(inputs[1], stream=stream)
    long_step(x, stream)
    side.synchronize()
    step(later[steps - 1], stream)
    stream.synchronize()


@improves(bulk_first)
def urgent_first(urgent=inputs[1], bulk=inputs, step=long_step):
    side, later = cuda.stream(), cuda.device_array_like(bulk)
    start_clock()
    # snippet: urgent-first
    # urgent and bulk are pinned, and stay untouched until the host next waits
    sent = cuda.event(timing=False)
    x.copy_to_device(urgent, stream=stream)  # first
    later.copy_to_device(bulk, stream=side)
    sent.record(side)
    step(x, stream)
    sent.wait(stream)  # before any kernel reads `later`
    # end
    launch(later[steps - 1], total, stream, keep=True)
    stream.synchronize()


def many_small_kernels(stream):
    for _ in range(20):
        kernel[1, 256, stream](small_inputs[1], small_total, 0, True)


def eager():
    for _ in range(steps):
        many_small_kernels(stream)


@improves(eager)
def graph(step=many_small_kernels):
    # snippet: graph
    from cuda.core import Device  # comes with numba-cuda

    cuda.synchronize()
    Device().set_current()
    stream = Device().create_stream()
    step(stream)  # the first step; each must launch the same kernels on the same device arrays
    builder = stream.create_graph_builder().begin_building()
    step(stream)  # captured, not run
    graph = builder.end_building().complete()
    start_clock()
    for _ in range(steps - 1):
        graph.launch(stream)
    stream.sync()
    # end


def reset():
    total.copy_to_device(zeros)
    fill(outputs, 0)
    cuda.synchronize()
    cuda.current_context().deallocations.clear()


def finish():
    cuda.synchronize()
    ended = time.perf_counter()
    use(total.copy_to_host())
    return ended


if __name__ == "__main__":
    main(reset, finish)
