"""The Schur, Hessenberg and tridiagonal forms, against jaxlib's or their defining equations."""

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg
from jax.lax import linalg
from support.exported import run_lowered
from support.library import Failure
from test_linalg import (
    adjoint,
    assert_as_jax,
    assert_close,
    assert_orthonormal,
    awkward,
    call,
    double_precision,  # noqa: F401
    every_type,
    on_each,
    random,
)
from test_linalg_range import INFO, run

# Past 48 rows, reflections are applied in blocks. From 110, the QR iteration deflates early.
ORDERS = [(1, 1), (3, 2, 2), (2, 3, 5, 5), (2, 49, 49), (100, 100), (0, 3, 3)]


@every_type
def test_hessenberg_and_tridiagonal_forms_are_lapacks(client, dtype):
    def forms(a):
        return linalg.hessenberg(a), [linalg.tridiagonal(a, lower=side) for side in (True, False)]

    matrices = [random(shape, dtype) for shape in ORDERS] + [np.eye(4, dtype=dtype)]
    # LAPACK leaves some of a diagonal's imaginary parts as they were.
    matrices = [np.where(np.eye(a.shape[-1]), a.real, a) for a in matrices]
    assert_as_jax(client, lambda all: [forms(a) for a in all], matrices, ulps=5000)


@pytest.mark.parametrize("low, high", [(3, 58), (4, 9), (5, 5)])
def test_hessenberg_form_of_a_block(client, low, high):
    a = random((60, 60), "complex128")
    inner = a[low - 1 : high, low - 1 : high].copy()
    a = np.triu(a)
    a[low - 1 : high, low - 1 : high] = inner
    [ours] = run(client, "gehrd", [[a]], [("D", 60, 60), ("D", 59), INFO], low=low, high=high)
    theirs = scipy.linalg.lapack.zgehrd(a, low - 1, high - 1)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-11)


def hard(dtype):
    """Matrices on which plain shifts cycle or crawl, and all small ones of a few integers."""
    swaps = np.kron(np.eye(2), [[0, 1], [1, 0]])
    coupled = [swaps + size * np.outer([0, 1, 0, 0], [0, 0, 1, 0]) for size in np.logspace(-15, 0)]
    coupled = [a - np.triu(a - swaps).T for a in coupled]
    cycle, a = np.roll(np.eye(8), 1, 0), random((8, 8), "float64")
    q = np.linalg.qr(a).Q
    others = [cycle, np.eye(8, k=-1), q @ np.eye(8, k=1) @ q.T, a - a.T, q, np.tril(a)]
    integers = [np.random.default_rng(n).integers(-2, 3, (1000, n, n)) for n in (2, 3, 4)]
    a = random((140, 140), "float64")
    large = [a, a - a.T, np.triu(a, -1), np.roll(np.eye(140), 1, 0), np.linalg.qr(a).Q]
    return [np.array(batch, dtype) for batch in (coupled, others, large, *integers)]


@every_type
def test_schur(client, dtype):
    def schur(a):
        return *linalg.schur(a), *linalg.schur(a, compute_schur_vectors=False)

    matrices = [random(shape, dtype) for shape in ORDERS] + [awkward(120, dtype), *hard(dtype)]
    for a, t, z, alone in on_each(client, schur, matrices):
        assert_orthonormal(z)
        residual = abs(z @ t @ adjoint(z) - a).max((-1, -2))
        assert (residual <= abs(a).max((-1, -2)) * np.finfo(dtype).eps * 30 * a.shape[-1]).all()
        assert (alone == t).all()
        assert not np.tril(t, -1 if "complex" in dtype else -2).any()
        above, diagonal, below = (np.diagonal(t, k, -2, -1) for k in (1, 0, -1))
        pairs = below != 0
        assert not (pairs[..., 1:] & pairs[..., :-1]).any() and not np.diff(diagonal)[pairs].any()
        assert (np.sign(above) == -np.sign(below))[pairs].all()


@every_type
def test_functions_of_a_matrix(client, dtype):
    def functions(a):
        t, z = jax.scipy.linalg.rsf2csf(*jax.scipy.linalg.schur(a))
        return jax.scipy.linalg.sqrtm(a), jax.scipy.linalg.funm(a, jnp.exp), z @ t @ z.conj().T

    assert_as_jax(client, functions, random((6, 6), dtype) + 5 * np.eye(6, dtype=dtype), ulps=1000)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("reduce", [linalg.schur, linalg.hessenberg, linalg.tridiagonal])
def test_nan_and_infinity_spoil_only_their_own_matrix(client, reduce, dtype):
    a = random((3, 60, 60), dtype)
    a[0, 5, 0], a[1, 5, 0] = np.nan, np.inf
    for result in run_lowered(client, reduce, a):
        assert np.isfinite(result).reshape(3, -1).all(1).tolist() == [False, False, True]


GEHRD = "low = {} : i32, high = {} : i32"
GEES = "mode = 86 : ui8, sort = {} : ui8"


@pytest.mark.parametrize(
    "name, results, config",
    [
        ("sgees", "0x0xf32 0x0xf32 0xf32 0xf32 i32 i32", GEES.format(78)),
        ("sgehrd", "0x0xf32 0xf32 i32", GEHRD.format(1, 0)),
        ("ssytrd", "0x0xf32 0xf32 0xf32 0xf32 i32", "uplo = 85 : ui8"),
    ],
)
def test_an_empty_matrix(client, name, results, config):
    assert client.run(call(name, "0x0xf32", results, config), np.zeros((0, 0), "f"))[-1] == 0


@pytest.mark.parametrize(
    "name, results, config, message",
    [
        ("sgees", "3x3xf32 3x3xf32 3xf32 3xf32 i32 i32", GEES.format(83), "`sort` is 83"),
        ("sgehrd", "3x3xf32 2xf32 i32", GEHRD.format(0, 3), "`low` is 0"),
        ("sgehrd", "3x3xf32 2xf32 i32", GEHRD.format(1, 4), "must rise from 1 to 3"),
        ("sgehrd", "3x3xf32 3xf32 i32", GEHRD.format(1, 3), r"must be f32\[2\]"),
    ],
)
def test_a_malformed_call_is_an_error(client, name, results, config, message):
    with pytest.raises(Failure, match=message):
        client.run(call(name, "3x3xf32", results, config), np.ones((3, 3), "f"))


def solve_perturbed(*system):
    return linalg.tridiagonal_solve(*system, perturb_singular=True)


@every_type
def test_a_perturbed_solve(client, dtype):
    for n in 1, 9:
        below, diagonal, above = random((3, 4, n), dtype)
        below[:, 0] = above[:, -1] = np.nan
        system = below, diagonal, above, random((4, n, 2), dtype)
        assert_as_jax(client, solve_perturbed, *system)
    # A singular matrix, a zero one, and one whose solution would overflow.
    ones, tiny = np.ones((3, 4), dtype), np.finfo(dtype).tiny
    beside = ones * np.array([[-1], [0], [0]], dtype)
    diagonal = np.array([[1, 2, 2, 1], [0] * 4, [1, tiny, 1, 1]], dtype)
    [x] = run_lowered(client, solve_perturbed, beside, diagonal, beside, 100 * ones[..., None])
    assert np.isfinite(x).all()
    assert_close(x[0] / x[0, 0], np.ones((4, 1)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_eigenvectors_of_a_tridiagonal_matrix(client, dtype):
    def eigh(diagonal, beside):
        return jax.scipy.linalg.eigh_tridiagonal(diagonal, beside, key=jax.random.key(0))

    diagonal, beside = random((12,), dtype), random((11,), dtype, seed=1)
    w, v = run_lowered(client, eigh, diagonal, beside)
    assert_orthonormal(v)
    assert_close(v * w @ v.T, np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1))
