"""The benchmark's programs. Both runtimes get the same StableHLO and the same inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    # The first results of one run are the first arguments of the next, and those are donated.
    carried: int = 0

    def jit(self) -> Any:
        return jax.jit(self.function, donate_argnums=range(self.carried), keep_unused=True)

    def inputs(self) -> list[NDArray[np.float32]]:
        random = np.random.default_rng(0)
        return [
            np.asarray(random.standard_normal(shape, np.float32) * np.float32(0.05))
            for shape in self.shapes
        ]


def training(loss: Callable[..., Array], weights: int) -> Callable[..., list[Array]]:
    def step(*arrays: Array) -> list[Array]:
        gradients = jax.grad(loss, range(weights))(*arrays)
        return [w - 1e-3 * g for w, g in zip(arrays[:weights], gradients, strict=True)]

    return step


def normalize(x: Array, axis: int | tuple[int, ...] = -1) -> Array:
    return (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 1e-5)


def attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5) @ v


def convolve(x: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jnp.maximum(lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layout), 0)


def mlp_loss(w1: Array, w2: Array, w3: Array, x: Array, y: Array) -> Array:
    return jnp.mean((jnp.tanh(jnp.tanh(x @ w1) @ w2) @ w3 - y) ** 2)


def transformer_loss(qkv: Array, out: Array, up: Array, down: Array, x: Array) -> Array:
    batch, length, width = x.shape
    q, k, v = (normalize(x) @ qkv).reshape(batch, length, 3, 4, -1).transpose(2, 0, 3, 1, 4)
    x += attention(q, k, v).swapaxes(1, 2).reshape(batch, length, width) @ out
    return jnp.mean((x + jax.nn.gelu(normalize(x) @ up) @ down) ** 2)


def cnn_loss(k1: Array, k2: Array, x: Array) -> Array:
    return jnp.mean(convolve(convolve(x, k1), k2) ** 2)


def heat(u: Array) -> Array:
    def step(_: Array, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return jnp.pad(0.6 * u[1:-1, 1:-1] + 0.1 * around, 1)

    result: Array = lax.fori_loop(0, 4, step, u)
    return result


def wave(u: Array, before: Array) -> Array:
    around = sum((jnp.roll(u, shift, axis) for axis in range(3) for shift in (-1, 1)), -6 * u)
    return 2 * u - before + 0.1 * around


def adam(w: Array, m: Array, v: Array, g: Array) -> tuple[Array, Array, Array]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * jnp.abs(v) + 0.001 * g * g
    return w - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v


def cross_entropy(logits: Array, targets: Array) -> Array:
    return -jnp.sum(jax.nn.log_softmax(logits) * targets)


LARGE = {
    "MLP training step": Program(
        training(mlp_loss, 3), [(784, 1024), (1024, 1024), (1024, 10), (1024, 784), (1024, 10)], 3
    ),
    "Transformer training step": Program(
        training(transformer_loss, 4),
        [(256, 768), (256, 256), (256, 1024), (1024, 256), (8, 256, 256)],
        4,
    ),
    "CNN training step": Program(
        training(cnn_loss, 2), [(3, 3, 3, 32), (3, 3, 32, 32), (32, 64, 64, 3)], 2
    ),
    "Attention": Program(attention, [(8, 8, 512, 64)] * 3),
    "Convolution": Program(convolve, [(16, 112, 112, 32), (3, 3, 32, 64)]),
    "2D heat stencil": Program(heat, [(3072, 3072)]),
    "3D wave stencil": Program(wave, [(224, 224, 224)] * 2),
    "Adam update": Program(adam, [(10_000_000,)] * 4),
    "Adam update, donated": Program(adam, [(10_000_000,)] * 4, 3),
    "Layer norm": Program(lambda x, g, b: normalize(x) * g + b, [(16384, 768), (768,), (768,)]),
    "Batch norm gradient": Program(
        jax.grad(lambda x, y: jnp.sum(normalize(x, (0, 1, 2)) * y)), [(64, 56, 56, 64)] * 2
    ),
    "Cross-entropy and gradient": Program(jax.value_and_grad(cross_entropy), [(2048, 8192)] * 2),
    "Column mean and variance": Program(lambda x: (x.mean(0), x.var(0)), [(8192, 2048)]),
}


def gated_block(x: Array, gate: Array, up: Array, down: Array) -> Array:
    y = x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
    return x + (jax.nn.silu(y @ gate) * (y @ up)) @ down


def recurrent_loss(cell: Array, inputs: Array) -> Array:
    def step(state: Array, x: Array) -> tuple[Array, Array]:
        state = jnp.tanh(jnp.concatenate([state, x], -1) @ cell)
        return state, state

    return jnp.mean(lax.scan(step, jnp.zeros_like(inputs[0]), inputs)[1] ** 2)


def pooled(x: Array, kernel: Array) -> Array:
    y = convolve(x, kernel)
    return y.reshape(len(y), y.shape[1] // 2, 2, y.shape[2] // 2, 2, -1).max((2, 4))


def shallow_water(h: Array, u: Array, v: Array) -> tuple[Array, Array, Array]:
    def slope(a: Array, axis: int) -> Array:
        return 0.05 * (jnp.roll(a, -1, axis) - jnp.roll(a, 1, axis))

    return h - slope(h * u, 0) - slope(h * v, 1), u - slope(h, 0), v - slope(h, 1)


def momentum(w: Array, m: Array, g: Array) -> tuple[Array, Array]:
    m = 0.9 * m + g / jnp.maximum(1, jnp.linalg.norm(g))
    return w - 0.01 * m, m


def gravity(x: Array) -> Array:
    apart = x[:, None] - x[None]
    return jnp.sum(apart * (jnp.sum(apart**2, -1, keepdims=True) + 1e-2) ** -1.5, 0)


# Chosen after all tuning.
FRESH = {
    "Gated feed-forward block": Program(
        gated_block, [(6000, 320), (320, 1408), (320, 1408), (1408, 320)]
    ),
    "RNN training step": Program(training(recurrent_loss, 1), [(384, 192), (120, 200, 192)], 1),
    "Causal attention": Program(
        lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True),
        [(3, 900, 6, 48)] * 3,
    ),
    "Convolution and pooling": Program(pooled, [(24, 150, 150, 3), (5, 5, 3, 24)]),
    "Shallow water step": Program(shallow_water, [(2500, 3500)] * 3),
    "Clipped momentum update": Program(momentum, [(13_000_000,)] * 3),
    "Group norm": Program(lambda x: jax.nn.silu(normalize(x, (1, 3))), [(20, 3600, 8, 20)]),
    "N-body forces": Program(gravity, [(2300, 3)]),
}

SMALL = {
    "tiny": Program(jnp.add, [(4,)] * 2),
    **{f"{n:,} elements": Program(jnp.add, [(n,)] * 2) for n in (1000, 10_000, 100_000)},
    "300 arguments": Program(lambda *arrays: sum(arrays), [(4,)] * 300),
}

ALL = LARGE | FRESH | SMALL
