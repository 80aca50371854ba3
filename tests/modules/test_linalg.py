"""`clarrays.linalg` as a user calls it: NumPy's and SciPy's results, errors, gradients and batches."""

import numpy as np
import pytest
import scipy.linalg
from helpers import assert_same, check_gradients, sample
from numpy.linalg import LinAlgError

import clarrays as ca
from clarrays import linalg


def scipys(xp):
    return scipy.linalg if xp is np else linalg


def definite(xp, a):
    return a + 6 * xp.eye(a.shape[-1], dtype=a.dtype)


def joined(xp, arrays):
    return xp.concatenate([x.ravel() for x in arrays])


def of_eigh(xp, a):
    values, vectors = xp.linalg.eigh(a, "U")
    return joined(xp, [values, vectors[..., 1, :] * vectors[..., 0, :].conj()])


def of_svd(xp, a):
    u, values, vh = xp.linalg.svd(a, full_matrices=False)
    return joined(xp, [values, abs(u), u[..., :2] @ vh[..., :2, :]])


def of_eig(xp, a):
    values, vectors = xp.linalg.eig(a)
    return (abs(vectors) ** 4 * xp.exp(values)[..., None, :]).sum(-1) + (xp.linalg.eigvals(a) ** 3).sum(-1)[..., None]


SQUARE, TALL, WIDE = (4, 4), (5, 3), (3, 5)
# Functions of a stack of matrices that do not depend on the signs or the order of vectors, with the matrices' shape.
CASES = {
    "cholesky": (lambda xp, a: xp.linalg.cholesky(definite(xp, a)), SQUARE),
    "upper cholesky": (lambda xp, a: xp.linalg.cholesky(definite(xp, a), upper=True), SQUARE),
    "solve": (lambda xp, a: xp.linalg.solve(a, a.mT[..., :2] ** 2) + xp.linalg.solve(a[0], a)[..., 2:], SQUARE),
    "inv": (lambda xp, a: xp.linalg.inv(a) + xp.linalg.matrix_power(a, -2), SQUARE),
    "det": (lambda xp, a: xp.linalg.det(a) + sum(xp.linalg.slogdet(a)), SQUARE),
    "triangular": (lambda xp, a: scipys(xp).solve_triangular(a[0], a[1], "C", True) @ a[0, 0], SQUARE),
    "unit triangular": (lambda xp, a: scipys(xp).solve_triangular(a[0], a[1, 0], unit_diagonal=True), SQUARE),
    "cho_solve": (lambda xp, a: scipys(xp).cho_solve((definite(xp, a[0].real), False), a[1]), SQUARE),
    "lu_solve": (lambda xp, a: sum(scipys(xp).lu_solve(scipys(xp).lu_factor(a[0]), a[1], t) for t in range(3)), SQUARE),
    "tall lu_factor": (lambda xp, a: scipys(xp).lu_factor(a[0])[0], TALL),
    "wide lu_factor": (lambda xp, a: scipys(xp).lu_factor(a[0])[0], WIDE),
    "tall qr": (lambda xp, a: joined(xp, [*xp.linalg.qr(a, "complete"), xp.linalg.qr(a, "r")]), TALL),
    "wide qr": (lambda xp, a: joined(xp, xp.linalg.qr(a)), WIDE),
    "tall raw qr": (lambda xp, a: joined(xp, xp.linalg.qr(a, "raw")), TALL),
    "wide raw qr": (lambda xp, a: joined(xp, xp.linalg.qr(a, "raw")), WIDE),
    "eigh": (lambda xp, a: of_eigh(xp, a) + xp.linalg.eigvalsh(a)[0, 0], SQUARE),
    "eig": (of_eig, SQUARE),
    "tall svd": (of_svd, TALL),
    "wide svd": (of_svd, WIDE),
    "full svd": (lambda xp, a: (rest := xp.linalg.svd(a).U[..., 3:]) @ rest.conj().mT, TALL),
    "norms": (lambda xp, a: sum(xp.linalg.norm(a, p, (2, 1)) for p in (2, -2, "nuc")) + xp.linalg.cond(a), WIDE),
    "cond": (lambda xp, a: xp.linalg.cond(a, 1) + xp.linalg.cond(a, "fro") + xp.linalg.cond(a, -2), SQUARE),
    "pinv": (lambda xp, a: xp.linalg.pinv(a), WIDE),
    "lstsq": (lambda xp, a: joined(xp, xp.linalg.lstsq(a[0], a[1, :, :2])), TALL),
    "expm": (lambda xp, a: scipys(xp).expm(a * 2) / 100, SQUARE),
}
SLOW_TO_BUILD = ("eig", "expm", "norms", "cond")
each_case = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW_TO_BUILD)) for name in CASES]
)


def matrices(name, dtype, stack=(2,)):
    return sample(np.random.default_rng(3), (*stack, *CASES[name][1]), dtype)


@pytest.mark.sampled(5)
@pytest.mark.parametrize("dtype", ["float64", pytest.param("complex128", marks=pytest.mark.slow)])
@each_case
def test_values_and_gradients_in_both_modes(name, dtype):
    f, (a, direction) = CASES[name][0], matrices(name, dtype, (2, 2))
    given = ca.asarray(a.mT.copy()).mT
    value, tangent = ca.jvp(lambda a: f(ca, a), (given,), (direction,))
    np.testing.assert_allclose(f(ca, given).get(), f(np, a), rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(value.get(), f(np, a), rtol=1e-9, atol=1e-11)
    expected = (f(np, a + 1e-6 * direction) - f(np, a - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(tangent.get(), expected, rtol=1e-5, atol=1e-6)
    check_gradients(f, a, order=2, tolerance=2e-5)
    np.testing.assert_array_equal(given.get(), a)


@pytest.mark.sampled(7)
@each_case
def test_batches(name):
    f, a = CASES[name][0], matrices(name, "float64", (3, 2))
    np.testing.assert_allclose(ca.vmap(lambda a: f(ca, a))(a).get(), [f(np, x) for x in a], rtol=1e-9, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("n", [3, pytest.param(70, marks=pytest.mark.slow)])
def test_under_jit_and_in_a_loop(n, rng):
    a = sample(rng, (2, 2, n, n))[:, :, ::-1]

    def f(xp, a):
        return xp.linalg.solve(xp.linalg.cholesky(a @ a.mT + n * xp.eye(n, dtype=a.dtype)), xp.linalg.qr(a)[1])

    function, given = ca.jit(lambda a: (f(ca, a[1]), ca.scan(lambda _, x: (None, f(ca, x)), None, a)[1])), ca.asarray(a)
    for _ in range(2):
        alone, scanned = function(given)
        assert_same(alone, f(np, a[1]), ulps=2000, scale=1)
        assert_same(scanned, f(np, a), ulps=2000, scale=1)


@pytest.mark.parametrize("f", [linalg.inv, linalg.det, linalg.cholesky, linalg.qr, linalg.eigh, linalg.svd])
@pytest.mark.parametrize("n", [3, 20])
def test_a_stack_of_small_matrices_takes_one_launch(f, n):
    a = ca.broadcast_to(ca.eye(n, dtype=ca.float32), (7, 91, n, n))
    with ca.profile() as profile:
        f(a)
    assert [kernel.name[:5] for kernel in profile.kernels if kernel.name != "map_copy"] == ["small"]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
@pytest.mark.parametrize(("n", "stack"), [(2, (3, 700)), pytest.param(80, (3, 2), marks=pytest.mark.slow)])
def test_a_failure_names_its_place(n, stack, wrap):
    for f, corner, message in [
        (linalg.cholesky, [[1, 3], [3, 1]], "is not positive definite"),
        (linalg.inv, [[1, 2], [2, 4]], "has no inverse"),
        (lambda a: linalg.solve(a, a[0, 0, 0]), [[1, 2], [2, 4]], "has no inverse"),
        (lambda a: linalg.solve_triangular(a, a), [[1, 2], [2, 0]], "has a zero"),
    ]:
        a = ca.tile(ca.eye(n, dtype=ca.float32), (*stack, 1, 1))
        a[2, 1, -2:, -2:] = corner
        with pytest.raises(LinAlgError, match=rf"matrix \(2, 1\) of the stack {message}"):
            wrap(f)(a)
    with pytest.raises(LinAlgError, match="matrix 1 of the stack in example 2"):
        wrap(ca.vmap(linalg.cholesky))(a)
    with pytest.raises(LinAlgError, match="matrix 1 of the stack in example 2"):
        wrap(ca.vmap(linalg.solve_triangular))(a, a)


@pytest.mark.slow
@pytest.mark.parametrize("n", [3, 70])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_itself(n, value, rng):
    a = sample(rng, (2, n, n))
    a[1, -1, 0] = value
    for f in (linalg.svd, linalg.svdvals, linalg.eig, linalg.pinv):
        with pytest.raises(LinAlgError, match=r"matrix 1 of the stack contains infs or NaNs"):
            f(a)
    for result in (*linalg.eigh(a), linalg.qr(a).R, linalg.expm(a / n), linalg.slogdet(a).logabsdet):
        assert [bool(ca.isfinite(x).all()) for x in result] == [True, False]
    assert linalg.slogdet(a).sign[1] != 0
    with pytest.raises(ValueError, match="check_finite"):
        linalg.lu_factor(a)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (0, 2, 2), (2, 0, 0)])
def test_empty_matrices(shape):
    calls = [lambda xp, a, mode=mode: xp.linalg.qr(a, mode) for mode in ("reduced", "complete", "r", "raw")]
    names = ["svd", "svdvals", "pinv"]
    if shape[-1] == shape[-2]:
        names += ["cholesky", "inv", "det", "slogdet", "eigh", "eigvalsh"]
        assert [x.dtype for x in linalg.eig(ca.zeros(shape, "float32"))] == ["complex64"] * 2
        calls.append(lambda xp, a: xp.linalg.solve(a, a))
    if len(shape) == 2:
        calls.append(lambda xp, a: xp.linalg.lstsq(a, xp.ones(len(a), "float32"))[::3])
    for f in calls + [lambda xp, a, name=name: getattr(xp.linalg, name)(a) for name in names]:
        results = (ca.tree.leaves(f(xp, xp.zeros(shape, "float32"))) for xp in (ca, np))
        for found, expected in zip(*results, strict=True):
            assert_same(found, expected)


def test_gradients_where_others_go_wrong():
    gradient = ca.grad(lambda a: linalg.cholesky(a).sum())(np.float32([[4, 2], [2, 2]]))
    assert_same(gradient, np.float32([[0.25, 0], [0, 0.5]]), ulps=4, scale=1)
    repeated = np.diag(np.float32([2, 2, 5]))
    for f in (lambda a: linalg.svd(a)[1].sum(), lambda a: linalg.eigh(a)[0].sum()):
        assert_same(ca.grad(f)(repeated), np.eye(3, dtype="float32"), ulps=4, scale=1)
        assert_same(ca.jacfwd(f)(repeated), np.eye(3, dtype="float32"), ulps=4, scale=1)
    singular = np.array([[[1, 2], [2, 4]], [[0, 1], [0, 0]], [[0, 0], [0, 0]], [[1, 2], [3, 4.0]]])
    check_gradients(lambda xp, a: xp.linalg.det(a), singular)
    check_gradients(lambda xp, a: xp.linalg.pinv(a), np.eye(3, 4))


@pytest.mark.slow
def test_the_gradient_of_a_singular_determinant_under_jit():
    singular, slopes = np.array([[[1, 2], [2, 4]], [[1, 2], [3, 4.0]]]), ca.grad(lambda a: linalg.det(a).sum())
    assert_same(ca.jit(slopes)(singular), slopes(singular).get(), ulps=8, scale=1)


@pytest.mark.parametrize("derivative", [ca.grad, ca.jacfwd])
def test_equal_values_give_a_right_gradient_or_nan(derivative):
    def of_eigenvalues(f, a):
        values, vectors = linalg.eigh(a)
        return (vectors * f(values)) @ vectors.T

    def product(a):
        u, values, vh = linalg.svd(a, full_matrices=False)
        return (u * values) @ vh

    a = np.diag(np.float32([1, 1, 5]))
    for f in (
        lambda a: of_eigenvalues(ca.sqrt, a)[0, 1],
        lambda a: of_eigenvalues(ca.log, a)[0].sum(),
        lambda a: product(a)[0, 1],
    ):
        assert ca.isnan(derivative(f)(a)[1, 0])
    of_largest = derivative(lambda a: (found := linalg.eigh(a))[1][:, -1].sum() * found[1][2, 2] * found[0].sum())(a)
    assert_same(of_largest, np.float32([[1, 0, 0], [0, 1, 0], [1.75, 1.75, 1]]), ulps=8, scale=1)


def test_the_gradient_of_a_determinant_that_is_out_of_range():
    a = np.float32([np.diag([1e30, 1e14]), np.diag([1e-30, 1e-14])])
    assert_same(ca.grad(lambda a: linalg.det(a).sum())(a), a[:, ::-1, ::-1], ulps=8)


@pytest.mark.parametrize("dtype", ["float64", pytest.param("complex128", marks=pytest.mark.slow)])
def test_gradients_when_a_cutoff_drops_large_values(dtype, rng):
    check_gradients(lambda xp, a: xp.linalg.pinv(a, 0.5), sample(rng, (2, *WIDE), dtype), order=2, tolerance=1e-5)
    tied = np.eye(*TALL, dtype=dtype) * [2, 2, 0.5]
    check_gradients(lambda xp, a, b: xp.linalg.lstsq(a, b, 0.5)[0], tied, sample(rng, (5, 2), dtype))


def test_default_cutoffs_in_float32(rng):
    low = np.float32(rng.integers(-5, 6, (6, 3)) @ rng.integers(-5, 6, (3, 5)))
    assert_same(linalg.pinv(low), np.linalg.pinv(low), ulps=100, scale=1)
    tall = sample(rng, (40_000, 3)) * np.float32([1, 1, 1e-3])
    np.testing.assert_allclose(linalg.lstsq(tall, tall.sum(1))[0].get(), 1, rtol=1e-3)


@pytest.mark.slow
def test_rounding_does_not_hide_the_rank_of_a_tall_matrix(rng):
    for columns, rank in [(10, 9), (40, 1)]:
        a = np.float32(rng.integers(0, 6, (50_000, rank)) @ rng.integers(-2, 6, (rank, columns)))
        values = linalg.svdvals(a).get()
        assert values[rank] < 100 * np.finfo("float32").eps * values[0]


def test_eigenvectors_are_complex_and_of_length_one():
    values, vectors = linalg.eig(np.float32([[0, 1, 0, 0], [0, 1, 0, -1], [0, 0, 0, 1], [0, 1, 0, 0]]))
    np.testing.assert_allclose(np.linalg.norm(vectors.get(), axis=0), 1, rtol=1e-6)
    assert values.dtype == linalg.eigvals(ca.eye(2, dtype="float32")).dtype == "complex64"


def test_a_stack_of_scipys_cholesky_factors():
    a = np.float32([[[4, 2], [2, 2]], [[1, 0], [0, 4]]])
    factors = np.linalg.cholesky(a), np.array([True, True])
    assert_same(linalg.cho_solve(factors, a), np.float32([np.eye(2)] * 2), ulps=4, scale=1)


def test_ranks_and_least_squares(rng):
    low, b = sample(rng, (9, 2), "float64") @ sample(rng, (2, 6), "float64"), sample(rng, 9, "float64")
    for a in (low, low[:, :2], np.arange(18).reshape(9, 2)):
        for found, expected in zip(linalg.lstsq(a, b), np.linalg.lstsq(a, b), strict=True):
            assert_same(found, expected, ulps=500, scale=10)
    assert_same(linalg.pinv(low, rtol=None), np.linalg.pinv(low, rtol=None), ulps=100, scale=1)
    for options in [{}, {"tol": 100}, {"rtol": [0.1, 1]}, {"hermitian": True}]:
        stack = np.stack([low.T @ low, np.eye(6)])
        assert_same(linalg.matrix_rank(stack, **options), np.linalg.matrix_rank(stack, **options))
    assert [float(linalg.cond(np.zeros((2, 2)), p)) for p in (None, 1)] == [np.inf, np.inf]


def test_tensors_and_chains(rng):
    a, b = sample(rng, (6, 2, 3), "float64"), sample(rng, 6, "float64")
    assert_same(linalg.tensorinv(a, 1), np.linalg.tensorinv(a, 1), ulps=100, scale=1)
    assert_same(linalg.tensorsolve(a.T, b, (1, 0)), np.linalg.tensorsolve(a.T, b, (1, 0)), ulps=100, scale=1)
    chain = [sample(rng, shape, "float64") for shape in [30, (30, 2), (2, 40), (40, 3)]]
    assert_same(linalg.multi_dot(chain), np.linalg.multi_dot(chain), ulps=100, scale=10)
    with ca.profile() as profile:
        linalg.multi_dot([ca.ones((900, 1)), ca.ones((1, 900)), ca.ones((900, 1))])
    assert profile.peak_bytes < 100_000


@pytest.mark.parametrize(
    ("dtype", "f"), [("float32", linalg.expm), pytest.param("float64", ca.jit(linalg.expm), marks=pytest.mark.slow)]
)
def test_exponentials_of_every_size(dtype, f):
    a = np.array([[[0, 0], [0, 0]], [[1, 1e8], [0, -1]], [[-49, 24], [-64, 31]], [[0, 30], [-30, 0]]], dtype)
    stiff = np.array([[[-1e20, 0], [0, 1]], [[1, 1e30], [0, 1]], [[-1e20, 0], [1e20, -1]]], dtype)
    exact = np.e * np.array([[[0, 0], [0, 1]], [[1, 1e30], [0, 1]], [[0, 0], [np.e**-2] * 2]])
    a, expected = np.concatenate([a, stiff]), np.concatenate([scipy.linalg.expm(a.astype(float)), exact])
    errors = abs(f(ca.asarray(a)).get() - expected).max((1, 2)) / abs(expected).max((1, 2))
    assert errors.max() < 1000 * np.finfo(dtype).eps


def test_bad_arguments():
    a = ca.eye(3)
    for call, error, message in [
        (lambda: linalg.inv(a[0]), LinAlgError, "square matrix"),
        (lambda: linalg.eigh(a[:2]), LinAlgError, r"not shape \(2, 3\)"),
        (lambda: linalg.solve(a, a[:2]), ValueError, "must have 3 rows"),
        (lambda: linalg.svd(a.astype("float16")), TypeError, "convert to float32"),
        (lambda: linalg.qr(a, "thin"), ValueError, "mode must be"),
        (lambda: linalg.eigh(a, "X"), ValueError, "UPLO"),
        (lambda: linalg.lu_solve((a, [0, 1, 3]), a), ValueError, "out of range"),
        (lambda: linalg.lstsq(a, a[:2]), LinAlgError, "Incompatible"),
        (lambda: linalg.solve_triangular(a, a, 3), ValueError, "trans must be"),
    ]:
        with pytest.raises(error, match=message):
            call()
