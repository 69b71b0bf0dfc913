"""The LAPACK handlers at both ends of each type's range, and on matrices that mix scales.

Errors are measured in extended precision, in units of what rounding and underflow explain. The
programs are bare calls, since XLA's own operations flush subnormal numbers to zero."""

import itertools

import numpy as np
import pytest
import scipy.linalg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_type = pytest.mark.parametrize("dtype", "fdFD")
TYPES = dict(f="f32", d="f64", F="complex<f32>", D="complex<f64>", i="i32")
PREFIXES = dict(f="s", d="d", F="c", D="z")
COMPLEX_NAMES = dict(ormqr="unmqr", syevd="heevd", sytrd="hetrd")
INFO = ("i",)
LIMIT = 30


def run(client, routine, operands, results, **attributes):
    """One tuple of results for each problem. A result is given as its type and one problem's sizes."""
    operands = [np.stack(operand) for operand in operands]
    dtype, count = operands[0].dtype.char, len(operands[0])
    name = PREFIXES[dtype] + (COMPLEX_NAMES.get(routine, routine) if dtype in "FD" else routine)
    sides = [(a.dtype.char, *a.shape[1:]) for a in operands], results
    inputs, outputs = (
        [f"tensor<{'x'.join(map(str, [count, *sizes, TYPES[ty]]))}>" for ty, *sizes in side]
        for side in sides
    )
    orders = {1: "[0]> : tensor<1", 2: "[1, 0]> : tensor<2", 3: "[1, 2, 0]> : tensor<3"}
    layouts = [", ".join(f"dense<{orders[len(array)]}xindex>" for array in side) for side in sides]
    config = (
        f"{key} = {ord(v) if isinstance(v, str) else v} : ui8" for key, v in attributes.items()
    )
    parameters = [f"%a{index}: {ty}" for index, ty in enumerate(inputs)]
    program = f"""func.func @main({", ".join(parameters)}) -> ({", ".join(outputs)}) {{
      %r:{len(outputs)} = stablehlo.custom_call @lapack_{name}_ffi(
        {", ".join(f"%a{index}" for index in range(len(inputs)))}
      ) {{api_version = 4 : i32, backend_config = {{{", ".join(config)}}},
        operand_layouts = [{layouts[0]}], result_layouts = [{layouts[1]}]
      }} : ({", ".join(inputs)}) -> ({", ".join(outputs)})
      return {", ".join(f"%r#{index}" for index in range(len(outputs)))} : {", ".join(outputs)}
    }}"""
    return [tuple(map(widen, each)) for each in zip(*client.run(program, *operands), strict=True)]


def widen(a):
    return a if a.dtype.kind == "i" else a.astype(np.clongdouble)


def narrow(a, dtype):
    return (a if dtype in "FD" else a.real).astype(dtype)


def random(*shape, seed=0):
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    return widen(real + 1j * imaginary)


def scales(dtype, m, n):
    """Named arrays to multiply a matrix by. They leave its norm below the largest number."""
    info, rng = np.finfo(dtype), np.random.default_rng(m)
    low, high = info.minexp, info.maxexp - 1 - np.log2(max(m, n))
    exponents = dict(least=low - info.nmant + 4, subnormal=low - 6, small=low + 1, large=high)
    for span, ends in dict(low=(0, low - 8), high=(high, 0), all=(high, low - 8)).items():
        for axis, shape in dict(rows=(m, 1), columns=(1, n), entries=(m, n)).items():
            falling = np.linspace(*ends, np.prod(shape))
            exponents[f"{span} {axis}"] = rng.permutation(falling).reshape(shape)
            exponents[f"{span} {axis}, falling"] = falling.reshape(shape)
    return {name: np.exp2(e * np.ones((m, n), np.longdouble)) for name, e in exponents.items()}


def matrices(dtype, m, n):
    each = enumerate(scales(dtype, m, n).items())
    return {name: narrow(random(m, n, seed=seed) * scale, dtype) for seed, (name, scale) in each}


def hermitian(a):
    return np.tril(a, -1) + np.tril(a, -1).conj().T + np.diag(np.diag(a).real)


def tridiagonal(a):
    return np.triu(np.tril(a, 1), -1)


def positive_definite(dtype, scale):
    """Well conditioned, but for the scale of its diagonal."""
    n, root = len(scale), np.sqrt(scale)
    return narrow(
        hermitian((np.eye(n) + random(n, n) / (4 * n**0.5)) * root * root[:, None]), dtype
    )


def norm(a, axis=None):
    return np.sqrt((abs(widen(a)) ** 2).sum(axis))


def error(dtype, difference, size, underflows=0):
    info = np.finfo(dtype)
    eps, least = np.longdouble(info.eps), np.longdouble(info.smallest_subnormal)
    return float(np.max(abs(difference) / (eps * size + least * underflows)))


def skew(dtype, q):
    return error(dtype, q.conj().T @ q - np.eye(q.shape[1]), len(q) ** 0.5)


def check(cases, results, errors):
    """`errors(case, *result)` must all be small."""
    each = zip(cases.items(), results, strict=True)
    found = {name: np.max(errors(case, *result)) for (name, case), result in each}
    assert {name: size for name, size in found.items() if not size < LIMIT} == {}


def test_the_smallest_cases(client):
    a = np.diag([1e-39, 1]).astype("f")
    [(lu, _, info)] = run(client, "getrf", [[a]], [("f", 2, 2), ("i", 2), INFO])
    assert (lu == a).all() and info == 0
    [(qr, tau)] = run(client, "geqrf", [[np.full((2, 1), 1e-310)]], [("d", 2, 1), ("d", 1)])
    np.testing.assert_allclose([*qr[:, 0], *tau], [-(2**0.5) * 1e-310, 2**0.5 - 1, 1 + 0.5**0.5])


SHAPES = pytest.mark.parametrize("m, n", [(2, 2), (7, 3), (4, 9), (40, 36)])


@every_type
@SHAPES
def test_lu(client, dtype, m, n):
    def errors(a, lu, pivots, _):
        for i, row in enumerate(pivots - 1):
            a[[i, row]] = a[[row, i]]
        lower, upper = np.tril(lu, -1)[:, :k] + np.eye(m, k), np.triu(lu)[:k]
        size, underflows = abs(lower) @ abs(upper), k + abs(upper).sum(0)
        return error(dtype, lower @ upper - a, size, underflows), abs(lower).max() * LIMIT / 1.5

    cases, k = matrices(dtype, m, n), min(m, n)
    results = run(client, "getrf", [list(cases.values())], [(dtype, m, n), ("i", k), INFO])
    check(cases, results, errors)


def product_of_reflections(packed, tau):
    q, v = widen(np.eye(len(packed))), np.tril(packed, -1) + np.eye(*packed.shape)
    for j, factor in enumerate(tau):
        q -= np.outer(q @ v[:, j], factor * v[:, j].conj())
    return q


@every_type
@SHAPES
def test_qr(client, dtype, m, n):
    def errors(a, packed, tau):
        q = product_of_reflections(packed, tau)
        return error(dtype, norm(q @ np.triu(packed) - a, 0), norm(a, 0), m), skew(dtype, q)

    def with_pivoting(a, packed, columns, tau):
        sizes = abs(np.diag(packed))
        rise = error(dtype, np.maximum(np.diff(sizes), 0), sizes[:-1], m)
        return *errors(a[:, columns - 1], packed, tau), rise

    cases, packed, tau = matrices(dtype, m, n), (dtype, m, n), (dtype, min(m, n))
    a, free = list(cases.values()), np.zeros((len(cases), n), "i")
    check(cases, run(client, "geqrf", [a], [packed, tau]), errors)
    check(cases, run(client, "geqp3", [a, free], [packed, ("i", n), tau]), with_pivoting)


@every_type
@pytest.mark.parametrize("m, n", [(7, 3), (40, 36)])
def test_products_with_q(client, dtype, m, n):
    cases = matrices(dtype, m, n)
    (packed, tau), _ = scipy.linalg.qr(narrow(random(m, n), dtype), mode="raw")
    q = product_of_reflections(widen(packed), tau)
    operands = [packed] * len(cases), [tau] * len(cases), list(cases.values())
    results = run(client, "ormqr", operands, [(dtype, m, n)], left=1, transpose=0)
    check(cases, results, lambda c, x: error(dtype, norm(q @ c - x, 0), norm(c, 0), m))


@every_type
@pytest.mark.parametrize("n", [3, 70])
def test_cholesky(client, dtype, n):
    def errors(a, factor, info):
        lower = np.tril(factor)
        return error(dtype, lower @ lower.conj().T - a, abs(lower) @ abs(lower.T), n), info * LIMIT

    cases = {name: positive_definite(dtype, np.diag(s)) for name, s in scales(dtype, n, n).items()}
    results = run(client, "potrf", [list(cases.values())], [(dtype, n, n), INFO], uplo="L")
    check(cases, results, errors)


def systems(dtype, n, cut):
    """Each matrix with a right side near 1, and with one as large as its rows."""
    for (name, a), scaled in itertools.product(matrices(dtype, n, n).items(), [False, True]):
        a = cut(a)
        b = random(n, 1) * (abs(widen(a)).max(1, keepdims=True) / 4 if scaled else 1)
        yield (name, scaled), a, narrow(b, dtype)


def check_solutions(dtype, cases, ours, lapacks, measure):
    """A solution may be out of range, so this judges the systems that LAPACK can solve."""

    def errors(system, x):
        a, b = map(widen, system)
        return error(dtype, measure(a @ x - b), np.dot(measure(a), measure(x)), len(a) + norm(a))

    each = zip(cases, ours, lapacks, strict=True)
    solvable = {name: (x,) for name, x, y in each if errors(cases[name], widen(y)) < LIMIT / 10}
    assert len(solvable) >= 8
    check({name: cases[name] for name in solvable}, solvable.values(), errors)


@every_type
@pytest.mark.parametrize("n", [3, 21])
@pytest.mark.parametrize("lower, trans", [(True, "N"), (False, "N"), (True, "C")])
def test_triangular_solves(client, dtype, n, lower, trans):
    turn = (lambda a: a.conj().T) if trans == "C" else (lambda a: a)
    cut = np.tril if lower == (trans == "N") else np.triu
    cases = {name: (a, b) for name, a, b in systems(dtype, n, cut)}
    a, b = [turn(a) for a, _ in cases.values()], [b for _, b in cases.values()]
    letters = dict(side="L", uplo="UL"[lower], trans_x=trans, diag="N")
    ours = [x for [x] in run(client, "trsm", [a, b], [(dtype, n, 1)], **letters)]
    # OpenBLAS's `trsv` divides as the reference does, and its `trsm` does not.
    trsv = scipy.linalg.get_blas_funcs("trsv", dtype=dtype)
    lapacks = [trsv(a, b[:, 0], lower=cut is np.tril)[:, None] for a, b in cases.values()]
    check_solutions(dtype, cases, ours, lapacks, abs)


@every_type
def test_tridiagonal_solves(client, dtype):
    n, gtsv = 6, scipy.linalg.get_lapack_funcs("gtsv", dtype=dtype)
    cases = {name: (a, b) for name, a, b in systems(dtype, n, tridiagonal)}
    bands = [[np.diag(np.roll(a, -k, 1)) for a, _ in cases.values()] for k in (-1, 0, 1)]
    results = [(dtype, n)] * 3 + [(dtype, n, 1), INFO]
    ours = [x[3] for x in run(client, "gtsv", [*bands, [b for _, b in cases.values()]], results)]
    lapacks = [gtsv(*(np.diag(a, k) for k in (-1, 0, 1)), b)[3] for a, b in cases.values()]
    check_solutions(dtype, cases, ours, lapacks, norm)


def svd(client, cases, mode="S"):
    a = list(cases.values())
    dtype, (m, n), k = a[0].dtype.char, a[0].shape, min(a[0].shape)
    results = [(dtype, m, n), (dtype.lower(), k), (dtype, m, k), (dtype, k, n), INFO]
    return [each[1:4] for each in run(client, "gesdd", [a], results, mode=mode)]


def eigh(client, cases, mode="V", uplo="L"):
    a = list(cases.values())
    dtype, n = a[0].dtype.char, len(a[0])
    results = [(dtype, n, n), (dtype.lower(), n), INFO]
    return [each[1::-1] for each in run(client, "syevd", [a], results, mode=mode, uplo=uplo)]


def eig(client, cases):
    a = list(cases.values())
    dtype, n = a[0].dtype.char, len(a[0])
    results = [(dtype, n)] * (1 if dtype in "FD" else 2) + [(dtype.upper(), n, n)] * 2 + [INFO]
    each = run(client, "geev", [a], results, compute_left="V", compute_right="V")
    return [(w[0] + 1j * sum(w[1:]), left, right) for *w, left, right, _ in each]


def some(cases, n):
    """Products in extended precision are slow."""
    return cases if n < 100 else {name: cases[name] for name in ["subnormal", "all rows"]}


@every_type
@pytest.mark.parametrize("m, n", [(2, 2), (7, 3), (4, 9), (40, 36), (130, 130)])
def test_svd(client, dtype, m, n):
    def errors(a, s, u, vt):
        return error(dtype, norm(u * s @ vt - a), norm(a), n), skew(dtype, u), skew(dtype, vt.T)

    cases = some(matrices(dtype, m, n), n) | dict(ones=np.ones((m, n), dtype))
    check(cases, svd(client, cases), errors)


@every_type
@pytest.mark.parametrize("n", [2, 5, 40, 130])
def test_eigh(client, dtype, n):
    def errors(a, w, v):
        return error(dtype, norm(v * w @ v.conj().T - a), norm(a), n), skew(dtype, v)

    cases = {name: hermitian(a) for name, a in some(matrices(dtype, n, n), n).items()}
    cases |= {(name, "tridiagonal"): tridiagonal(a) for name, a in cases.items()}
    check(cases, eigh(client, cases), errors)


@every_type
@pytest.mark.parametrize("n", [2, 3, 20, 80])
def test_eig(client, dtype, n):
    def errors(a, w, left, right):
        residuals = norm(np.hstack([a @ right - right * w, a.conj().T @ left - left * w.conj()]), 0)
        lengths = norm(np.hstack([left, right]), 0)
        return error(dtype, residuals, norm(a) * n**0.5, n), error(dtype, lengths - 1, 1)

    graded = narrow(random(n, n) * np.finfo(dtype).tiny ** np.linspace(0, 0.66, n), dtype)
    cases = matrices(dtype, n, n) if n < 80 else {}
    cases |= dict(graded=graded, ones=narrow(np.ones((n, n)) * random(1), dtype))
    check(cases, eig(client, cases), errors)


def falling(dtype, n):
    """Sizes that span more than the precision, and up to most of the range."""
    info = np.finfo(dtype)
    ends = [
        (0, -1.5 * info.nmant),
        (0, info.minexp + 40),
        (info.maxexp - 4, 40),
        (-40, info.minexp),
    ]
    return {span: np.exp2(np.linspace(*span, n, dtype=np.longdouble)) for span in ends}


def digits_lost(dtype, found, expected):
    """From each expected value to the nearest one found, relative to that value itself."""
    distances = abs(expected[:, None] - found).min(1)
    return error(dtype, distances, abs(expected) * len(found), len(found))


@every_type
@pytest.mark.parametrize("n", [2, 130])
def test_a_diagonal_matrix_keeps_every_value(client, dtype, n):
    sizes = falling(dtype, n) | dict(wide=np.finfo(dtype).max ** np.linspace(0.3, -0.9, n))
    cases = {name: np.diag(narrow(size, dtype)) for name, size in sizes.items()}
    for results in eigh(client, cases), eigh(client, cases, "N"), svd(client, cases, "N"):
        check(cases, results, lambda a, values, *_: digits_lost(dtype, values, widen(np.diag(a))))


def exact_singular_values(a):
    """By Jacobi's method, which the scales of columns do not disturb."""
    a = widen(a)
    for i, j in 12 * list(itertools.combinations(range(a.shape[1]), 2)):
        x, y = a[:, i].copy(), a[:, j].copy()
        if dot := x.conj() @ y:
            cotangent = (norm(y) ** 2 - norm(x) ** 2) / (2 * abs(dot))
            tangent = 1 / (cotangent + np.copysign(np.hypot(1, cotangent), cotangent))
            y *= dot.conj() / abs(dot)
            a[:, i], a[:, j] = np.array([x - tangent * y, tangent * x + y]) / np.hypot(1, tangent)
    return norm(a, 0)


@every_type
@pytest.mark.parametrize("n", [2, 6])
def test_a_graded_matrix_keeps_its_small_singular_values(client, dtype, n):
    full = np.eye(n) + random(n, n) / n
    bidiagonal, cases = np.triu(tridiagonal(full)), {}
    for name, sizes in falling(dtype, n).items():
        cases[name, "full"] = narrow(full * sizes, dtype)
        for order in [sizes, sizes[::-1], np.roll(sizes, n // 2)]:
            cases[name, *order] = narrow(bidiagonal * order, dtype)
    for mode in "NS":
        results = svd(client, cases, mode)
        check(cases, results, lambda a, s, *_: digits_lost(dtype, s, exact_singular_values(a)))


@every_type
@pytest.mark.parametrize("n", [2, 6])
@pytest.mark.parametrize("uplo", "LU")
def test_a_graded_matrix_keeps_its_small_eigenvalues(client, dtype, n, uplo):
    def errors(a, w, _):
        root = np.sqrt(np.diag(widen(a)).real)
        factor = np.linalg.cholesky((a / root / root[:, None]).astype(complex)).conj().T * root
        # The reduction to a tridiagonal matrix can cost a digit more, in LAPACK too.
        return digits_lost(dtype, w, exact_singular_values(factor) ** 2) / 10

    order = 1 if uplo == "L" else -1
    cases = {name: positive_definite(dtype, s[::order]) for name, s in falling(dtype, n).items()}
    for mode in "NV":
        check(cases, eigh(client, cases, mode, uplo), errors)


@every_type
def test_a_shuffled_triangle_has_its_diagonal_as_eigenvalues(client, dtype):
    n = 20
    order = np.ix_(*[np.random.default_rng(0).permutation(n)] * 2)
    plain = dict(plain=narrow(random(n, n), dtype))
    cases = {name: np.tril(a)[order] for name, a in (matrices(dtype, n, n) | plain).items()}
    for a, (w, _, _) in zip(cases.values(), eig(client, cases), strict=True):
        assert (np.sort(w) == np.sort(np.diag(a))).all()


@every_type
def test_eig_undoes_a_similarity_that_spans_the_range(client, dtype):
    n, reach = 9, np.finfo(dtype).maxexp - 30
    a = narrow(random(n, n), dtype)
    a[1:, 0] = a[-1, :-1] = 0
    expected, cases = scipy.linalg.eigvals(a.astype(complex)), {}
    for power in [0.1, 0.5, 1]:
        weights = np.exp2(np.random.default_rng(0).permutation(n) * (power * reach // n))
        cases[power] = narrow(widen(a) * weights / weights[:, None], dtype)
    check(cases, eig(client, cases), lambda _, w, *__: digits_lost(dtype, w, expected))


def similarity_errors(dtype, a, q, reduced):
    residual = norm(q @ reduced @ q.conj().T - a)
    return error(dtype, residual, norm(a) * len(a) ** 0.5, len(a)), skew(dtype, q)


def lower_reflections(packed, tau):
    return scipy.linalg.block_diag(1, product_of_reflections(packed[1:, :-1], tau))


@every_type
@pytest.mark.parametrize("n", [3, 52])
def test_hessenberg_and_tridiagonal_forms(client, dtype, n):
    def errors(a, packed, tau, info):
        q = lower_reflections(packed, tau)
        return *similarity_errors(dtype, a, q, np.triu(packed, -1)), info * LIMIT

    def of_hermitian(a, packed, diagonal, beside, tau, info):
        band = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        q = lower_reflections(packed, tau)
        return *similarity_errors(dtype, hermitian(a), q, band), info * LIMIT

    cases, packed, tau = matrices(dtype, n, n), (dtype, n, n), (dtype, n - 1)
    a, band = list(cases.values()), [(dtype.lower(), n), (dtype.lower(), n - 1)]
    check(cases, run(client, "gehrd", [a], [packed, tau, INFO], low=1, high=n), errors)
    check(cases, run(client, "sytrd", [a], [packed, *band, tau, INFO], uplo="L"), of_hermitian)


@every_type
@pytest.mark.parametrize("n", [2, 3, 9, 30])
def test_schur_form(client, dtype, n):
    def errors(a, t, z, *rest):
        *parts, selected, info = rest
        pairs = np.flatnonzero(np.diag(t, -1))
        assert not np.tril(t, -2 if dtype in "fd" else -1).any() and (np.diff(pairs) > 1).all()
        expected = np.diag(t).copy()
        for i in pairs:
            assert t[i, i] == t[i + 1, i + 1] and (t[i, i + 1] * t[i + 1, i]).real < 0
            expected[i : i + 2] += np.sqrt(abs(t[i, i + 1] * t[i + 1, i])) * np.array([1j, -1j])
        w = parts[0] + 1j * parts[-1] * (len(parts) - 1)
        wrong = error(dtype, w - expected, abs(expected), 1)
        return *similarity_errors(dtype, a, z, t), wrong, (selected + info) * LIMIT

    cases = matrices(dtype, n, n)
    cases |= {f"{name}, banded": tridiagonal(a) for name, a in cases.items()}
    results = [(dtype, n, n)] * 2 + [(dtype, n)] * (1 + (dtype in "fd")) + [INFO] * 2
    check(cases, run(client, "gees", [list(cases.values())], results, mode="V", sort="N"), errors)
