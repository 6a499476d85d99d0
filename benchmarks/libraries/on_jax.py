"""An autoencoder in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from programs import STEPS, take_the_gpu


def error(weights, batch):
    hidden = batch
    for weight in weights:
        hidden = jnp.tanh(hidden @ weight)
    return jnp.mean((hidden - batch) ** 2)


@jax.jit
def update(weights, batch):
    loss, gradients = jax.value_and_grad(error)(weights, batch)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)], loss


def autoencoder(fixes):
    data = np.random.rand(4, 4096, 2048).astype(np.float32)
    take_the_gpu()
    weights, losses = [jnp.asarray(np.random.randn(2048, 2048).astype(np.float32) / 45) for _ in range(20)], []
    for step in range(2 * STEPS):
        weights, loss = update(weights, jax.device_put(data[step % 4]))
        losses.append(loss if "no-sync" in fixes else float(loss))
    print(float(losses[-1]))
