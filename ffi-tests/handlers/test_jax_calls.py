"""jaxlib's handlers beyond LAPACK, and the ones that need Python."""

import ctypes as c
import importlib
import pkgutil

import jax
import jaxlib.cpu
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from jax.experimental import io_callback, sparse
from support.exported import lower, run_lowered
from support.harness import isolated
from support.library import Client, Failure, lib
from test_linalg import assert_close, double_precision, random  # noqa: F401


def calling(name, like=lambda *operands: operands[0]):
    return lambda *operands: jax.ffi.ffi_call(name, like(*operands))(*operands)


def test_every_handler_of_jaxlib_is_built_in(client):
    modules = [module.name for module in pkgutil.iter_modules(jaxlib.cpu.__path__)]
    tables = [importlib.import_module(f"jaxlib.cpu.{name}").registrations() for name in modules]
    names = [name for table in tables for name in table]
    assert len(names) >= 62
    lib.ExecutableFree(
        client.compile(lower(lambda x: [calling(name)(x) for name in names], np.ones(2)))
    )


def arguments(dtype):
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    near = np.outer([-1, 1], np.logspace(-17, -1, 100)).ravel()
    x = [rng.uniform(-30, 30, 2000), np.exp2(rng.uniform(info.minexp, info.maxexp - 12, 2000))]
    return np.concatenate(x + [zero + near for zero in (1, 2, 1.4616321449683622)]).astype(dtype)


def psi(x):
    """SciPy's loses digits near the poles, so this steps up from them."""
    steps = np.where(x < 0, 1 / (x + np.arange(32, dtype=np.longdouble)[:, None]), 0)
    return scipy.special.psi(x + 32 * (x < 0)) - steps.sum(0)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "float16", "float32", "float64"])
def test_lgamma_and_digamma(client, dtype):
    def both(x):
        return calling("cpu_lgamma_ffi")(x), calling("cpu_digamma_ffi")(x)

    x, info = arguments(dtype), ml_dtypes.finfo(dtype)
    x = x[(x > 0) | (x != np.round(x))]
    wide, ulps = x.astype(float), 8 if dtype == "float64" else 1
    lgamma, digamma = (y.astype(float) for y in run_lowered(client, both, x))
    # The C library's, since SciPy's loses digits near the zeros.
    exact = c.CFUNCTYPE(c.c_double, c.c_double)(("lgamma", c.CDLL("libm.so.6")))
    for found, expected in (lgamma, np.vectorize(exact)(wide)), (digamma, psi(wide)):
        # For a negative argument, each is the difference of two larger numbers.
        size = abs(expected) + 10 * (wide < 0) + float(info.tiny)
        assert (abs(found - expected) <= ulps * float(info.eps) * size).all()

    inf, nan = np.inf, np.nan
    ends = run_lowered(client, both, np.array([0, -0.0, -3, inf, -inf, nan], dtype))
    expected = [[inf, inf, inf, inf, inf, nan], [-inf, inf, nan, inf, nan, nan]]
    np.testing.assert_array_equal(np.array(ends, float), expected)
    assert [y.shape for y in run_lowered(client, both, np.zeros((2, 0), dtype))] == [(2, 0)] * 2


@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize(
    "dtype", ["int32", "int64", "float32", "float64", "complex64", "complex128"]
)
def test_sparse_products(client, dtype, index):
    def products(parts, others):
        return [sparse.BCSR(parts, shape=a.shape) @ x for x in others]

    make = lambda *shape: (random(shape, dtype.replace("int", "float")) * 9).astype(dtype)  # noqa: E731
    a = make(30, 20) * (random((30, 20), "float32", seed=1) > 1)
    rows, others = scipy.sparse.csr_array(a), [make(20), make(20, 1), make(20, 37), make(20, 0)]
    parts = rows.data, rows.indices.astype(index), rows.indptr.astype(index)
    program = lower(products, parts, others)
    assert "cpu_csr_sparse_dense_ffi" in program
    for x, y in zip(others, client.run(program, *parts, *others), strict=True):
        assert_close(y, a @ x)


def test_a_sparse_product_stays_within_its_arrays(client):
    def product(starts, columns, rows=2):
        operands = np.ones(3), np.int32(starts), np.int32(columns), np.float64([1, 10])
        function = calling("cpu_csr_sparse_dense_ffi", lambda *_: np.ones(rows))
        return run_lowered(client, function, *operands)[0].tolist()

    assert product([0, 1, 3], [2, -1, 1]) == [0, 10]
    for starts in [0, 1, 4], [0, 2, 1], [0, 1, -1]:
        with pytest.raises(Failure, match="pointers of row 1 are no range of the 3 entries"):
            product(starts, [0, 0, 0])
    with pytest.raises(Failure, match=r"operand 1 is s32\[3\], and must be s32\[4\]"):
        product([0, 1, 3], [0, 0, 0], rows=3)
    with pytest.raises(Failure, match=r"operand 2 is s32\[2\], and must be s32\[3\]"):
        product([0, 1, 3], [0, 0])


@pytest.mark.parametrize(
    "x, y, message",
    [
        (np.int32([1]), np.int32([1]), "it takes bf16, f16, f32 or f64, and has s32"),
        (np.ones(2), np.ones(3), r"the result is f64\[3\], and must be f64\[2\]"),
        (np.ones(2), [np.ones(2)] * 2, "and has 1 and 2"),
    ],
)
def test_a_malformed_call_is_an_error(client, x, y, message):
    with pytest.raises(Failure, match=f"cpu_lgamma_ffi.*{message}"):
        run_lowered(client, calling("cpu_lgamma_ffi", lambda _: y), x)


@pytest.mark.parametrize("bytecode", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.pure_callback(np.sin, x, x),
        lambda x: io_callback(np.sin, x, x, ordered=True),
        lambda x: jax.debug.print("{}", x),
    ],
)
def test_a_python_callback_is_refused(client, function, bytecode):
    with pytest.raises(Failure, match="calls back into Python.*return the values instead"):
        client.compile(lower(function, np.ones(2), bytecode=bytecode))


def test_a_callback_in_a_comment_is_none(client):
    program = lower(lambda x: -x, x := np.ones(2))
    program += "// stablehlo.custom_call @xla_ffi_python_cpu_callback(%arg0)\n"
    assert (client.run(program, x)[0] == -1).all()


@isolated()
def test_a_hosts_handler_takes_precedence():
    handler, client = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_void_p)(lambda *_: False), Client()
    for name in "cpu_lgamma_ffi", "xla_python_cpu_callback":
        lib.ReactantRegisterHandler(name.encode(), b"cpu", handler, None)
        with pytest.raises(Failure, match=f"{name}.*returned false"):
            run_lowered(client, calling(name), np.ones(2, "f"))
