"""Programs that JAX lowers give jaxlib's results through the C ABI."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.exported import lower
from support.library import Failure, download, raw

PROGRAMS = {}


def program(*arguments):
    def add(function):
        PROGRAMS[function.__name__] = function, arguments
        return function

    return add


generator = np.random.default_rng(0)


def floats(*shape, dtype="float32"):
    return generator.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype="int32"):
    return generator.integers(low, high, shape).astype(dtype)


@program(floats(50))
def elementary_functions(x):
    return jnp.exp(x), jnp.tanh(x), jnp.log1p(x), jnp.sin(x), jnp.arctan2(x, 2), jnp.cbrt(x), 1 / x


@program(abs(floats(50)))
def special_functions(x):
    return lax.erf(x), lax.lgamma(x), lax.digamma(x), jnp.arcsinh(x), lax.erf_inv(x / 4)


@program(floats(4, 70, 90), floats(4, 90, 30))
def batched_product(a, b):
    return a @ b


@program(floats(9, 9, dtype="float64"), integers(0, 2**62, 9, dtype="int64"))
def double_precision(a, n):
    return a @ a.T / 3, n // 7 + n % 1000


@program(floats(2, 3, 17, 17), floats(5, 3, 3, 3))
def convolution(images, kernels):
    strided = lax.conv(images, kernels, (2, 2), "SAME")
    grouped = lax.conv_general_dilated(
        images, kernels[:3, :1], (1, 1), "VALID", rhs_dilation=(2, 1), feature_group_count=3
    )
    return strided, grouped


@program(floats(8, 12))
def pooling_and_its_gradient(x):
    return jax.value_and_grad(
        lambda x: (lax.reduce_window(x, -np.inf, lax.max, (2, 3), (2, 2), "SAME") ** 2).sum()
    )(x)


@program(np.int32(27))
def collatz_loop(n):
    def step(state):
        n, count = state
        return jnp.where(n % 2, 3 * n + 1, n // 2), count + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))


@program(floats(6, 6) / 3, floats(20, 6))
def recurrent_network(weights, inputs):
    return lax.scan(lambda h, x: (jnp.tanh(weights @ h + x),) * 2, inputs[0], inputs)


@program(np.int32(2), floats(5))
def branches(index, x):
    return lax.switch(index, [jnp.sin, jnp.cos, jnp.square], x), lax.cond(x[0] > 0, abs, jnp.exp, x)


@program(np.append(floats(300), np.float32([np.nan, -0.0, 0.0, np.inf])), integers(0, 5, 4, 40))
def sorts(x, keys):
    return jnp.sort(x), jnp.argsort(keys, stable=True), jnp.searchsorted(jnp.sort(x), x[:9])


@program(floats(4, 50))
def top_k(x):
    return lax.top_k(x, 5), x.argmax(1), x.argmin()


@program(floats(6, 20))
def fourier_transforms(x):
    spectrum = jnp.fft.rfft(x)
    return spectrum, jnp.fft.irfft(spectrum), jnp.fft.fft2(x + 1j * x[::-1])


@program(floats(10, 4), integers(0, 10, 25))
def gather_and_scatter(table, rows):
    return table[rows], table.at[rows].add(1.5), jnp.bincount(rows, length=10)


@program(floats(7, 9), np.int32(3))
def slices_and_layouts(x, start):
    window = lax.dynamic_slice(x, (start, start), (2, 3))
    patched = lax.dynamic_update_slice(x, -window, (0, 1))
    return x.T, x[::-2, 1::3], jnp.pad(patched, 1, "reflect"), jnp.concatenate([x, patched])


@program(floats(30, 40))
def reductions(x):
    return x.var(0), x.cumsum(1), lax.cummax(x), jax.nn.logsumexp(x), (x > 2).any(1), jnp.median(x)


@program(*floats(3, 2, 16, 4, 8))
def attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


@program(np.uint32(7))
def random_numbers(seed):
    a, b, c = jax.random.split(jax.random.key(seed), 3)
    fast = jax.random.bits(jax.random.key(seed, impl="rbg"), (16,), "uint32")
    return (
        jax.random.bits(a, (64,)),
        jax.random.normal(b, (64,)),
        jax.random.permutation(c, 9),
        fast,
    )


@program(integers(0, 2**32, 20, dtype="uint32"), integers(-128, 128, 20, dtype="int8"))
def bit_operations(a, b):
    return a ^ a >> 3, lax.population_count(a), lax.clz(a), a.view("uint8"), b * b, b >> 2


@program(floats(5, 5) + 1j * floats(5, 5))
def complex_numbers(z):
    return z @ z.conj(), abs(z), jnp.sqrt(z), z / (1 + z)


@program(*integers(-9, 9, 2, 8, 8, dtype=jnp.bfloat16), floats(8, dtype="float16"))
def half_precision(a, b, h):
    return a * b, a / b, jnp.dot(a, b, preferred_element_type="float32"), h * h


@program(floats(4, 8, dtype=jnp.float8_e4m3fn), floats(32, dtype=jnp.float8_e5m2), floats(9))
def eight_bit_floats(a, b, x):
    product = jnp.dot(a, a.T, preferred_element_type="float32")
    return a * a, b + b[::-1], product, x.astype(jnp.float8_e4m3fn)


@program(integers(-8, 8, 3, 5, dtype=jnp.int4), integers(0, 16, 7, dtype=jnp.uint4), floats(5))
def four_bit_integers(a, b, x):
    return a + a, a[1:, ::2], b * b, a.astype("float32") @ x, (2 * x).astype(jnp.int4)


# As one of several results, this is beyond the CPU plugin: see docs/command.md.
@program(integers(-8, 8, 3, 5, dtype=jnp.int4))
def four_bit_transpose(a):
    return a.T


@program(np.zeros((0, 3), "float32"), np.float32(2), np.True_)
def scalars_and_empty_arrays(empty, scalar, flag):
    return empty.sum(0), empty * scalar, jnp.where(flag, scalar, 0), ~flag, scalar


@program(floats(20, 4), floats(20))
def least_squares(a, b):
    return jnp.linalg.lstsq(a, b)[0], jax.scipy.linalg.expm(a[:4] / 2)


@program(floats(4))
def second_derivatives(x):
    return jax.hessian(lambda x: jnp.sum((x[1:] - x[:-1] ** 2) ** 2 + jnp.cos(x[1:])))(x)


def assert_same(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype.name in ("float32", "complex64", "float64"):
        tolerance = 100 * np.finfo(ours.dtype).eps
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    elif jnp.issubdtype(ours.dtype, jnp.floating):
        np.testing.assert_array_equal(ours.astype(float), np.asarray(theirs).astype(float))
    else:
        assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_jaxs_results(client, name):
    function, arguments = PROGRAMS[name]
    with jax.enable_x64(name == "double_precision"):
        expected = jax.tree.leaves(jax.jit(function)(*arguments))
        programs = [lower(function, *arguments, bytecode=bytecode) for bytecode in (False, True)]
    for code in programs:
        for ours, theirs in zip(client.run(code, *arguments), expected, strict=True):
            assert_same(ours, theirs)


def test_the_bytecode_of_jax_export(client):
    function, arguments = PROGRAMS["convolution"]
    exported = jax.export.export(jax.jit(function))(*arguments)
    results = client.run(exported.mlir_module_serialized, *arguments)
    for ours, theirs in zip(results, exported.call(*arguments), strict=True):
        assert_same(ours, theirs)


def test_training_with_donated_weights(client):
    def loss(weights, x, y):
        first, bias, second = weights
        return jnp.mean((jnp.tanh(x @ first + bias) @ second - y) ** 2)

    def step(weights, x, y):
        value, gradients = jax.value_and_grad(loss)(weights, x, y)
        return [w - 0.1 * g for w, g in zip(weights, gradients, strict=True)], value

    weights, x = [floats(3, 32) / 2, floats(32) / 2, floats(32) / 5], floats(64, 3)
    y = np.sin(x.sum(1))
    executable = client.compile(lower(step, weights, x, y, donate_argnums=0))
    buffers, data = [client.upload(w) for w in weights], [client.upload(x), client.upload(y)]
    losses, reference = [], jax.jit(step)
    for _ in range(50):
        donated = buffers
        (*buffers, value), _ = client.execute(executable, donated + data, donate=range(3))
        weights, expected = reference(weights, x, y)
        losses.append(download(value))
        assert_same(losses[-1], expected)
        for buffer in donated:
            with pytest.raises(Failure, match="donated"):
                download(buffer)
            raw.PjRtBufferFree(buffer)
    assert losses[-1] < losses[0] / 3
    for buffer, expected in zip(buffers, weights, strict=True):
        assert_same(download(buffer), expected)
