"""The LAPACK handlers, against jaxlib's LAPACK. Where a factorization is not unique, against its
defining equations."""

import ctypes as c
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg
from support.exported import lower, run_lowered
from support.harness import isolated
from support.library import Client, Failure, lib, raw

every_type = pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])

# Past 16, 128 and 192 columns, other algorithms take over.
SHAPES = [(1, 1), (2, 3, 4, 4), (5, 3), (3, 5), (2, 70, 20), (20, 70), (210, 200)]
ORDERS = [(1, 1), (2, 3, 4, 4), (2, 37, 37), (200, 200)]


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def random(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def assert_close(actual, expected, ulps=200):
    """Relative to the largest entry."""
    assert actual.shape == np.shape(expected)
    largest = np.abs(np.where(np.isfinite(expected), expected, 0)).max(initial=0)
    eps = np.finfo(actual.dtype).eps if actual.dtype.kind in "fc" else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=largest * eps * ulps)


def assert_orthonormal(q):
    identity = np.broadcast_to(np.eye(q.shape[-1]), (*q.shape[:-2], *q.shape[-1:] * 2))
    assert_close(adjoint(q) @ q, identity)


def on_each(client, function, matrices):
    """One program for all the matrices, since compiling takes longer than running."""
    flat = run_lowered(client, lambda matrices: [function(a) for a in matrices], matrices)
    count = len(flat) // len(matrices)
    return [(a, *flat[index * count :][:count]) for index, a in enumerate(matrices)]


def assert_as_jax(client, function, *arguments, ulps=200):
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for ours, theirs in zip(run_lowered(client, function, *arguments), expected, strict=True):
        assert ours.dtype == theirs.dtype
        assert_close(ours, np.asarray(theirs), ulps)


def awkward(n, dtype):
    """A batch of Hermitian matrices that are singular, clustered, graded, huge or tiny."""
    a, x = random((n, n), dtype), random((n, 2), dtype, seed=1)
    full, grades = a + adjoint(a), np.logspace(0, -8, n)
    wilkinson = np.diag(abs(np.arange(n) - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)
    huge = np.finfo(dtype).max ** 0.8
    return np.stack(
        [0 * full, np.eye(n), np.ones((n, n)), x @ adjoint(x), np.eye(n) + x @ adjoint(x),
         wilkinson, np.eye(n)[::-1], full * grades * grades[:, None], full * huge, full / huge]
    ).astype(dtype)  # fmt: skip


@every_type
def test_lu(client, dtype):
    matrices = [random(shape, dtype) for shape in SHAPES]
    assert_as_jax(client, lambda all: [linalg.lu(a) for a in all], matrices, ulps=2000)


@every_type
def test_solve_inverse_and_determinant(client, dtype):
    a = random((3, 40, 40), dtype) / 20 + np.eye(40, dtype=dtype)
    assert_as_jax(
        client,
        lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.inv(a), jnp.linalg.det(a)),
        a,
        random((3, 40, 5), dtype),
    )


@every_type
def test_singular_matrices_have_finite_lu_factors(client, dtype):
    a = random((3, 40, 40), dtype)
    a[0, :, 3], a[1], a[2] = 0, 0, 1
    assert_as_jax(client, lambda a: (linalg.lu(a), jnp.linalg.det(a)), a)


@every_type
def test_cholesky(client, dtype):
    matrices = [random(shape, dtype) for shape in ORDERS]
    matrices = [a @ adjoint(a) + np.eye(a.shape[-1], dtype=dtype) * a.shape[-1] for a in matrices]
    matrices[1][0, 1, 2, 2] = -1
    assert_as_jax(client, lambda all: [jnp.linalg.cholesky(a) for a in all], matrices)


@every_type
def test_qr_has_lapacks_signs(client, dtype):
    matrices = [random(shape, dtype) for shape in SHAPES] + [np.eye(3, dtype=dtype)]
    forms = lambda a: [jnp.linalg.qr(a, mode) for mode in ("reduced", "complete", "raw")]  # noqa: E731
    assert_as_jax(client, lambda all: [forms(a) for a in all], matrices, ulps=1000)


@every_type
def test_qr_of_awkward_matrices(client, dtype):
    [(batch, *factors)] = on_each(client, jnp.linalg.qr, [awkward(40, dtype)])
    for a, q, r in zip(batch, *factors, strict=True):
        assert_orthonormal(q)
        assert_close(q @ r, a)


@every_type
def test_qr_with_pivoting(client, dtype):
    matrices = [random(shape, dtype) for shape in SHAPES[:-1]]
    assert_as_jax(client, lambda all: [linalg.qr(a, pivoting=True) for a in all], matrices)


@every_type
def test_products_with_q(client, dtype):
    def products(a, c):
        packed, tau = jnp.linalg.qr(a, "raw")
        return [
            linalg.ormqr(packed.mT, tau, c if left else c.mT, left=left, transpose=transpose)
            for left, transpose in itertools.product([True, False], repeat=2)
        ]

    assert_as_jax(client, products, random((2, 50, 35), dtype), random((2, 50, 20), dtype))


@every_type
def test_triangular_solves(client, dtype):
    def solves(a, b):
        names = ["left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"]
        choices = itertools.product([True, False], repeat=len(names))
        options = [dict(zip(names, choice, strict=True)) for choice in choices]
        return [linalg.triangular_solve(a, b if o["left_side"] else b.mT, **o) for o in options]

    a = random((2, 30, 30), dtype) / 10 + 2 * np.eye(30, dtype=dtype)
    assert_as_jax(client, solves, a, random((2, 30, 7), dtype))


@every_type
def test_tridiagonal_solve(client, dtype):
    below, diagonal, above = random((3, 3, 9), dtype)
    below[:, 0] = above[:, -1] = diagonal[1, 0] = diagonal[2, 0] = below[2, 1] = 0
    b = random((3, 9, 2), dtype)
    assert_as_jax(client, linalg.tridiagonal_solve, below, diagonal, above, b)


def check_svd(a, u, s, vt, alone):
    expected = np.linalg.svd(a.astype(complex), compute_uv=False)
    assert_close(s, expected)
    assert_close(alone, expected)
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vt))
    size = s.shape[-1]
    assert_close(u[..., :size] * s[..., None, :] @ vt[..., :size, :], a, ulps=100 * size)


@every_type
@pytest.mark.parametrize("full", [False, True])
def test_svd(client, dtype, full):
    def svd(a):
        algorithm = linalg.SvdAlgorithm.QR if full else None
        values = jnp.linalg.svd(a, compute_uv=False)
        return *linalg.svd(a, full_matrices=full, algorithm=algorithm), values

    for results in on_each(client, svd, [random(shape, dtype) for shape in SHAPES]):
        check_svd(*results)
    batches = [awkward(7, dtype), awkward(150, dtype), awkward(150, dtype)[:, :, :40]]
    for batch in on_each(client, svd, batches):
        for results in zip(*batch, strict=True):
            check_svd(*results)


@every_type
def test_svd_of_matrices_with_a_huge_range(client, dtype):
    exponents = np.random.default_rng(0).uniform(0, 1, (24, 1, 140))
    a = (random((24, 140, 140), dtype) * np.finfo(dtype).tiny ** exponents).astype(dtype)
    a[::2] = np.triu(np.tril(a[::2], 1))
    u, s, vt = run_lowered(client, jnp.linalg.svd, a)
    assert_close(adjoint(vt) @ vt, np.broadcast_to(np.eye(140), a.shape), ulps=2000)
    assert_close(u * s[:, None] @ vt, a, ulps=2000)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_eigenvectors_of_repeated_and_close_eigenvalues(client, dtype):
    n = 60
    q, p = np.linalg.qr(random((2, 8, n, n), dtype))[0]
    repeated = q * (np.arange(n) % 3) @ adjoint(q)
    defective = [np.triu(np.ones((n, n)))]
    defective += [np.eye(n) + np.eye(n, k=1) * size for size in np.logspace(-14, -2, 49)]
    a = np.concatenate([repeated, q * np.logspace(0, -30, n) @ p, defective])
    w, left, right = run_lowered(client, linalg.eig, a)
    assert np.abs(a @ right - right * w[:, None]).max() < 1e-11
    assert np.abs(adjoint(a) @ left - left * w[:, None].conj()).max() < 1e-11
    assert_close(np.linalg.norm([left, right], axis=2), np.ones((2, *w.shape)))
    assert (np.linalg.matrix_rank(right[:8], tol=1e-8) == n).all()


def test_a_tall_matrix_keeps_its_small_singular_values(client):
    a = 1 + random((100_000, 3), "float32") / 100
    [s] = run_lowered(client, lambda a: jnp.linalg.svd(a, False, compute_uv=False), a)
    np.testing.assert_allclose(s, np.linalg.svdvals(a.astype(float)), rtol=1e-3)


@every_type
@pytest.mark.parametrize("triangle", [np.tril, np.triu])
def test_eigh_reads_one_triangle(client, dtype, triangle):
    whole = [random(shape, dtype) for shape in [(1, 1, 1), (3, 4, 4), (1, 200, 200)]]
    whole = [a + adjoint(a) for a in whole] + [awkward(7, dtype), awkward(150, dtype)]
    halves = [np.where(triangle(np.ones(a.shape)), a, np.nan) for a in whole]
    eigh = lambda a: linalg.eigh(a, lower=triangle is np.tril, symmetrize_input=False)  # noqa: E731
    for batch, (_, *results) in zip(whole, on_each(client, eigh, halves), strict=True):
        for a, v, w in zip(batch, *results, strict=True):
            assert_close(w, np.linalg.eigvalsh(a.astype(complex)))
            assert_orthonormal(v)
            assert_close(v * w @ adjoint(v), a, ulps=100 * len(a))


@every_type
def test_eig(client, dtype):
    batches = [random(shape, dtype) for shape in [(1, 1, 1), (5, 2, 2), (3, 9, 9), (1, 130, 130)]]
    cycle, jordan = np.roll(np.eye(7), 1, 0), np.eye(7) + np.eye(7, k=1)
    batches += [awkward(7, dtype), np.stack([cycle, jordan, np.eye(7, k=1)]).astype(dtype)]
    for batch in on_each(client, lambda a: (*linalg.eig(a), jnp.linalg.eigvals(a)), batches):
        for a, w, left, right, alone in zip(*batch, strict=True):
            tolerance = np.finfo(dtype).eps * 200 * np.abs(a).sum(0).max()
            assert np.abs(a @ right - right * w).max() <= tolerance
            assert np.abs(adjoint(a) @ left - left * w.conj()).max() <= tolerance
            assert_close(np.linalg.norm([left, right], axis=1), np.ones((2, len(a))))
            for found in w, alone:
                distances = np.abs(found[:, None] - np.linalg.eigvals(a.astype(complex)))
                assert max(distances.min(0).max(), distances.min(1).max()) <= tolerance


def test_eig_balances_a_badly_scaled_matrix(client):
    a, scales = random((6, 6), "float64"), np.logspace(0, 50, 6)
    [w] = run_lowered(client, jnp.linalg.eigvals, a * scales / scales[:, None])
    assert_close(np.sort(w), np.sort(np.linalg.eigvals(a)))


FACTORIZATIONS = [
    jnp.linalg.svd, jnp.linalg.svdvals, jnp.linalg.eigh, jnp.linalg.eig, jnp.linalg.qr,
    jnp.linalg.cholesky, jnp.linalg.inv,
]  # fmt: skip


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("factorize", FACTORIZATIONS)
def test_nan_and_infinity_spoil_only_their_own_matrix(client, factorize, dtype):
    a = np.stack([np.eye(140, dtype=dtype) + 1] * 3)
    a[0, 0, 1] = a[0, 1, 0] = np.nan
    a[1, 0, 1] = a[1, 1, 0] = np.inf
    for result in run_lowered(client, factorize, a):
        with_nan, with_infinity, clean = np.isfinite(result).reshape(3, -1).all(1)
        assert clean and not with_nan
        assert not with_infinity or factorize is jnp.linalg.inv


def test_empty_matrices(client):
    def factorize(square, others):
        rectangular = [jnp.linalg.svd, linalg.lu, lambda a: jnp.linalg.qr(a, "complete")]
        return [[f(a) for a in square] for f in FACTORIZATIONS], [
            [f(a) for a in others] for f in rectangular
        ]

    assert_as_jax(
        client,
        factorize,
        [np.zeros((0, 0)), np.zeros((0, 3, 3))],
        [np.zeros((0, 3)), np.zeros((2, 3, 0))],
    )


def test_gradients(client):
    def loss(a):
        positive = a @ a.T + jnp.eye(5)
        parts = jnp.linalg.svdvals(a), jnp.linalg.eigvalsh(positive), jnp.linalg.cholesky(positive)
        return sum(part.sum() for part in (*parts, jnp.linalg.qr(a).R, jnp.linalg.slogdet(a)[1]))

    assert_as_jax(client, jax.grad(loss), random((5, 5), "float64"))


def call(name, operands, results, config="", more=""):
    """A program of one custom call. The types are given as in `2x2xf32 2xi32`."""
    operands, results = ([f"tensor<{t}>" for t in types.split()] for types in (operands, results))
    names = [f"%a{index}" for index in range(len(operands))]
    parameters = ", ".join(f"{name}: {ty}" for name, ty in zip(names, operands, strict=True))
    outputs = ", ".join(f"%r#{index}" for index in range(len(results)))
    return f"""func.func @main({parameters}) -> ({", ".join(results)}) {{
      %r:{len(results)} = stablehlo.custom_call @lapack_{name}_ffi({", ".join(names)})
        {{api_version = 4 : i32, backend_config = {{{config}}} {more}}}
        : ({", ".join(operands)}) -> ({", ".join(results)})
      return {outputs} : {", ".join(results)}
    }}"""


def test_info_is_lapacks(client):
    a = np.diag([1, 0, 1]).astype("f")
    assert client.run(call("sgetrf", "3x3xf32", "3x3xf32 3xi32 i32"), a)[2] == 2
    for uplo in b"LU":
        program = call("spotrf", "3x3xf32", "3x3xf32 i32", f"uplo = {uplo} : ui8")
        assert client.run(program, a)[1] == 2
    program = call("sgesdd", "3x3xf32", "3x3xf32 3xf32 3x3xf32 3x3xf32 i32", "mode = 65 : ui8")
    _, s, _, _, info = client.run(program, a * np.nan)
    assert info == -4 and np.isnan(s).all()


def test_the_svd_of_an_empty_matrix_has_identities(client):
    program = call("sgesdd", "0x2xf32", "0x2xf32 0xf32 0x0xf32 2x2xf32 i32", "mode = 65 : ui8")
    *_, vt, info = client.run(program, np.zeros((0, 2), "f"))
    assert (vt.tolist(), info) == ([[1, 0], [0, 1]], 0)


TRSM = "side = 76 : ui8, uplo = 76 : ui8, trans_x = 78 : ui8, diag = 78 : ui8"
ALIAS = """, output_operand_aliases = [#stablehlo.output_operand_alias<
    output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>]"""


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("dgetrf", "3x3xf32", "3x3xf32 3xi32 i32"), "operand 0: it is f32[3, 3], and must be f64"),
        (("sgetrf", "3x3xf32", "2x3xf32 3xi32 i32"), "result 0: it is f32[2, 3], and must be"),
        (("sgetrf", "3x4xf32", "3x4xf32 4xi32 i32"), "result 1: it is s32[4], and must be s32[3]"),
        (("sgetrf", "3x3xf32", "3x3xf32 3xi64 i32"), "result 1: it is s64[3]"),
        (("sgetrf", "2x3x3xf32", "2x3x3xf32 2x3xi32 i32"), "it is s32[], and must be s32[2]"),
        (("sgetrf", "3xf32", "3xf32 3xi32 i32"), "operand 0: its sizes are [3]"),
        (("sgetrf", "3x3xf32", "3x3xf32 3xi32"), "it takes 3 results, and has 2"),
        (("spotrf", "3x4xf32", "3x4xf32 i32", "uplo = 76 : ui8"), "must be f32[3, 3]"),
        (("spotrf", "3x3xf32", "3x3xf32 i32", "uplo = 1 : ui8"), "`uplo` is 1"),
        (("spotrf", "3x3xf32", "3x3xf32 i32"), "needs the integer attribute `uplo`"),
        (("sorgqr", "4x2xf32 3xf32", "4x2xf32"), "tau has 3 entries"),
        (("strsm", "3x3xf32 4x2xf32", "4x2xf32", TRSM), "operand 1: it is f32[4, 2]"),
        (("strsm", "3x3xf32 3x3xf32", "3x3xf32", TRSM, ALIAS), "result 0 cannot alias operand 0"),
    ],
)
def test_a_malformed_call_is_an_error(client, arguments, message):
    arrays = [np.ones(list(map(int, t.split("x")[:-1])), "f") for t in arguments[1].split()]
    with pytest.raises(Failure, match=f"lapack_{arguments[0]}_ffi") as failure:
        client.run(call(*arguments), *arrays)
    assert message in str(failure.value)


@pytest.mark.parametrize("is_early", [True, False])
@isolated()
def test_a_hosts_handler_takes_precedence(is_early):
    handler = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_void_p)(lambda call, data: False)
    client = None if is_early else Client()
    lib.ReactantRegisterHandler(b"lapack_sgetrf_ffi", b"cpu", handler, None)
    lib.registerReactantXLAFFI()
    with pytest.raises(Failure, match="lapack_sgetrf_ffi.*returned false"):
        run_lowered(client or Client(), linalg.lu, np.eye(2, dtype="f"))
    assert raw.ReactantRegisterHandler(b"lapack_sgetrf_ffi", b"cpu", handler, 1) != 0


@isolated()
def test_jaxs_own_handler_can_serve():
    from jaxlib import lapack

    program = lower(jnp.linalg.svdvals, a := random((30, 30), "float32"))
    client = Client()
    expected = np.asarray(jnp.linalg.svdvals(a))
    assert (client.run(program, a)[0] != expected).any()
    [capsule] = [h for name, h, _ in lapack.registrations()["cpu"] if name == "lapack_sgesdd_ffi"]
    name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))(capsule)
    unwrap = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)
    handler = unwrap(("PyCapsule_GetPointer", c.pythonapi))(capsule, name)
    lib.ReactantRegisterFfiHandler(b"lapack_sgesdd_ffi", b"Host", handler)
    assert (client.run(program, a)[0] == expected).all()


def test_xla_flushes_subnormals_again_after_a_handler(client):
    def scale_after(a):
        return linalg.lu(a)[0] * np.float32(1e-20)

    assert run_lowered(client, scale_after, np.float32([[1e-20]]))[0].tobytes() == bytes(4)
