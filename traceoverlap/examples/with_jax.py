"""JAX loops before and after each fix. The reports print the marked snippets. See harness.py for how to run it."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from harness import host_work, improves, main, shape, size, small_pieces, start_clock, state, steps, use

on_gpu = [jnp.full(shape, i, jnp.float32) for i in range(steps)]
small_inputs = [jnp.full(256, i, jnp.float32) for i in range(steps)]
host_pieces = small_pieces()
gpu_pieces = jax.device_put(host_pieces[:200])


@jax.jit(static_argnums=1)
def kernels(x, effort):
    v = x
    for _ in range(8 * effort):
        v = jnp.tanh(v @ x[: shape[1]])
    y = x + 1 + (v > steps)
    return y, y[-1, -1]


def compute(x):
    host_work(size)
    return kernels(x, state.effort)[0]


def loss_of(x):
    host_work(size)
    return kernels(x, state.effort)[1]


def float_in_loop():
    for x in on_gpu:
        use(float(loss_of(x)))


@improves(float_in_loop)
def read_later(inputs=on_gpu):
    # snippet: read-later
    losses = []
    for x in inputs:
        loss = loss_of(x)
        losses.append(loss)  # instead of float(loss), print(loss) or block_until_ready()
    losses = jax.device_get(losses)  # after the loop, or every hundred steps
    # end
    for loss in losses:
        use(loss)


def blocking_download():
    for x in on_gpu:
        use(np.asarray(compute(x)))


@improves(blocking_download)
def async_download(inputs=on_gpu):
    # snippet: async-download
    last = None
    for x in inputs:
        y = compute(x)
        y.copy_to_host_async()
        if last is not None:
            use(np.asarray(last))  # the step before this one
        last = y
    use(np.asarray(last))
    # end


def small_uploads():
    use(np.stack(jax.block_until_ready([jax.device_put(piece) for piece in host_pieces])[-1:]))


@improves(small_uploads)
def batch_upload(pieces=host_pieces):
    # snippet: batch-upload
    x = jax.device_put(np.stack(pieces))  # index it inside a jitted function
    # end
    use(x[-1])


def small_downloads():
    use(np.stack([np.asarray(piece + 1) for piece in gpu_pieces]))


@improves(small_downloads)
def batch_download():
    pieces = [piece + 1 for piece in gpu_pieces]
    # snippet: batch-download
    out = jax.device_get(pieces)  # starts all copies, then waits once
    # end
    use(np.stack(out))


def many_small_kernels(x):
    for _ in range(30):
        x = x + 1
    return x


def eager(step=many_small_kernels):
    step(small_inputs[0]).block_until_ready()
    start_clock()
    use(jax.device_get([step(x) for x in small_inputs]))


@improves(eager)
def graph(step=many_small_kernels):
    # snippet: graph
    step = jax.jit(step)  # the whole step, which must be a pure function
    # end
    eager(step)


if __name__ == "__main__":
    main(reset=lambda: None, finish=time.perf_counter)  # every case ends by reading its results
