"""`sparse.linalg` against SciPy, and its gradients against those of a dense solve."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.linalg as reference
from helpers import DATA, sample

import clarrays as ca
from clarrays._transforms.jit.traced_function import TracedFunction
from clarrays.sparse import csr_array, linalg
from clarrays.sparse.linalg import LinearOperator, aslinearoperator, bicgstab, cg, gmres, lsqr, minres

NAMES = ["cg", "bicgstab", "gmres"]
SIDE = 17  # each method builds a dozen kernels for each kind of size, so most tests keep to this one
SIZE = SIDE * SIDE


@pytest.fixture(autouse=True)
def _double_precision(request):
    if not ca.default_device().has_float64 and "single" not in request.node.name:
        pytest.skip("needs float64")


def grid(name, dtype="float64", side=SIDE):
    """Diffusion with a varying diagonal: Hermitian for `cg`, and with a drift for the others."""
    above = -1 + 0.3j if np.dtype(dtype).kind == "c" else -1.0
    below = np.conj(above) if name == "cg" else -0.6
    line = scipy.sparse.diags_array([below, 2, above], offsets=[-1, 0, 1], shape=(side, side))
    diagonal = scipy.sparse.diags_array(np.random.default_rng(0).uniform(0.2, 2, side * side))
    return (scipy.sparse.kronsum(line, line) + diagonal).tocsr().astype(dtype)


def assert_close(actual, expected, tolerance=1e-9):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual.get() - expected).max() <= tolerance * np.abs(expected).max()


def assert_as_scipy(name, host, b, tolerance=1e-9, **options):
    expected, expected_info = getattr(reference, name)(host, b, **options)
    x, info = getattr(linalg, name)(host, b, **options)
    assert (type(info), info) == (int, expected_info)
    assert_close(x, expected, tolerance)
    return info


def jacobi(host):
    return scipy.sparse.diags_array(1 / host.diagonal()).tocsr()


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", NAMES)
def test_stops_at_scipys_iterate(name, rng):
    host, b = grid(name), sample(rng, SIZE, "float64")
    for options in ({}, {"rtol": 1e-2}, {"rtol": 1e-11}, {"rtol": 0, "atol": 1e-3}, {"atol": 100.0}):
        assert assert_as_scipy(name, host, b, **options) == 0
    for maxiter in (1, 2, 3, 19):
        assert assert_as_scipy(name, host, b, rtol=1e-30, maxiter=maxiter) == maxiter


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_single_precision_complex_system_with_a_guess_and_a_preconditioner(name, rng):
    host = grid(name, "complex64", 151)
    b, x0 = sample(rng, (host.shape[0], 1), "complex64"), sample(rng, host.shape[0])
    check = partial(assert_as_scipy, name, host, tolerance=1e-4, M=jacobi(host))
    assert check(b, x0=x0) == 0
    assert check(b, x0="Mb", maxiter=1, rtol=1e-30) == 1
    x, info = getattr(linalg, name)(host, 0 * b, x0, M=jacobi(host))
    assert (info, x.any()) == (0, False)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", NAMES)
def test_the_scale_of_b_does_not_matter(name, rng):
    matrix, b, solve = csr_array(grid(name)), sample(rng, SIZE, "float64"), getattr(linalg, name)
    x = solve(matrix, b)[0].get()
    for scale in (2.0**-900, 2.0**900):  # whose squares are out of range
        scaled, info = solve(matrix, b * scale)
        assert info == 0
        assert_close(scaled, x * scale)


@pytest.mark.slow
def test_single_precision_with_uneven_rows_and_no_float64(rng, basic_device):
    size = 3001
    star = scipy.sparse.coo_array((np.full(size, 0.01), (np.zeros(size, int), np.arange(size))), shape=(size, size))
    host = (star + star.T + scipy.sparse.diags_array(rng.uniform(1, 9, size))).tocsr().astype("float32")
    assert assert_as_scipy("cg", host, sample(rng, size), 1e-4) == 0


def test_every_kind_of_operand(rng):
    host, b = grid("cg"), sample(rng, SIZE, "float64")
    expected, matrix = reference.cg(host, b)[0], csr_array(host)

    def in_place(x):
        x[...] = matrix @ x
        return x

    for given in (matrix, host.tocoo(), host.toarray(), LinearOperator(host.shape, in_place, dtype=float)):
        given_b = ca.asarray(np.repeat(b[::-1], 2))[::-2]
        assert_close(cg(given, given_b)[0], expected)
        assert np.array_equal(given_b.get(), b)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", NAMES)
def test_degenerate_systems(name):
    solve, matrix, b = getattr(linalg, name), csr_array(grid(name)), np.zeros(SIZE)
    x, info = solve(matrix, b)
    assert (info, x.any()) == (0, False)
    b[3] = np.nan
    with ca.profile() as profile:
        x, info = solve(matrix, b)
    assert (info, ca.isnan(x).all()) == (10 * SIZE, True)
    assert len(profile.kernels) < 200
    matrix.data = 2.0 * (matrix.data > 0)  # the first step is exact
    x, info = solve(matrix, np.ones(SIZE))
    assert info == 0
    assert_close(x, np.full(SIZE, 0.5))
    x, info = solve(np.zeros((0, 0)), np.zeros(0))
    assert (x.shape, info) == ((0,), 0)


@pytest.mark.slow
def test_breakdowns_have_scipys_codes():
    def info(name, corner):
        host = scipy.sparse.block_diag([np.array(corner, float), scipy.sparse.eye_array(SIZE - 3)]).tocsr()
        return assert_as_scipy(name, host, np.eye(SIZE)[0])

    assert info("bicgstab", [[0, 1, 0], [1, 0, 0], [0, 0, 1]]) == -11
    assert info("bicgstab", [[1, 0, 0], [1, 1, 0], [0, 1, 1]]) == -10
    assert info("gmres", np.diag([0, 1, 2])) == 10 * SIZE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cg", {}),
        ("bicgstab", {}),
        ("gmres", {"callback_type": "x"}),
        ("gmres", {"callback_type": "pr_norm"}),
        ("gmres", {"callback_type": "legacy", "maxiter": 23, "rtol": 1e-12}),
    ],
)
def test_callback_gets_what_scipys_does(name, options, rng):
    host, b, ours, theirs = grid(name), 100 * sample(rng, SIZE, "float64"), [], []
    x, info = getattr(linalg, name)(host, b, callback=ours.append, **options)
    expected = getattr(reference, name)(host, b, callback=lambda x: theirs.append(x.copy()), **options)
    np.testing.assert_allclose([ca.asarray(each).get() for each in ours], theirs, rtol=1e-6)
    assert info == expected[1]
    assert_close(x, expected[0])


def read(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs {name}")
    return scipy.sparse.csr_array(scipy.io.mmread(DATA / name, spmatrix=False), dtype=float)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["cora_graph.mtx", "pubmed_graph.mtx", "zenios.mtx"])
def test_real_symmetric_matrices(file, rng):
    links = read(file)
    host = (scipy.sparse.diags_array(abs(links).sum(1) + 0.5) - links).tocsr()
    assert assert_as_scipy("cg", host, sample(rng, host.shape[0], "float64"), M=jacobi(host), rtol=1e-8) == 0


@pytest.mark.slow
def test_real_matrices_that_are_hard_to_solve():
    west, crystal = read("west0067.mtx"), read("cryg2500.mtx")
    b = west @ np.ones(67)
    assert assert_as_scipy("gmres", west, b, restart=67, rtol=1e-10) == 0
    assert assert_as_scipy("gmres", crystal, crystal @ np.ones(2500), maxiter=3) == 3
    assert assert_as_scipy("bicgstab", crystal, crystal @ np.ones(2500), 1e-7, maxiter=5) == 5


def test_an_iteration_is_five_launches_and_seldom_waits(rng, each_form):
    host, b = grid("cg"), sample(rng, SIZE, "float64")
    operands = csr_array(host), ca.asarray(b)
    with ca.profile() as profile:
        x, info = cg(*operands, rtol=0, maxiter=200)
    assert info == 200
    assert_close(x, np.linalg.solve(host.toarray(), b))
    assert len(profile.kernels) < 6 * 200
    assert len(profile.transfers) < 200 / 3


def test_another_matrix_of_the_same_sizes_is_not_traced_nor_kept(rng, monkeypatch):
    host, b, order = grid("cg"), sample(rng, SIZE, "float64"), rng.permutation(SIZE)
    matrix = csr_array(host)
    cg(matrix, b)
    pattern = weakref.ref(matrix._pattern)
    del matrix
    gc.collect()
    assert pattern() is None
    monkeypatch.setattr(TracedFunction, "__init__", lambda *_: pytest.fail("traced again"))
    assert assert_as_scipy("cg", 2 * host[order][:, order], b, rtol=1e-7, maxiter=500) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cg", "gmres"])
def test_each_example_stops_by_itself_under_jit_and_vmap(name, rng):
    host, solve = grid(name), getattr(linalg, name)
    matrix, bs, rtols = csr_array(host), sample(rng, (3, SIZE), "float64"), np.array([1e-2, 1e-6, 1e-30])
    xs, infos = ca.jit(ca.vmap(lambda b, rtol: solve(matrix, b, rtol=rtol, maxiter=30)))(bs, rtols)
    assert infos.tolist() == [0, 0, 30]
    for x, b, rtol in zip(xs, bs, rtols, strict=True):
        assert_close(x, getattr(reference, name)(host, b, rtol=rtol, maxiter=30)[0])


def dense_gradients(host, b, weights):
    """Those of `(conj(weights) * solve(A, b)).real.sum()`."""
    x, y = np.linalg.solve(host.toarray(), b), np.linalg.solve(host.toarray().conj().T, weights)
    return -np.outer(y, x.conj()), y


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", NAMES)
def test_gradients_reach_the_stored_values_and_b(name, rng):
    host, b, weights = grid(name), sample(rng, SIZE, "float64"), 1e-20 * sample(rng, SIZE, "float64")

    def loss(matrix, b):
        return (getattr(linalg, name)(matrix, b, rtol=1e-12)[0] * weights).sum()

    of_matrix, of_b = ca.grad(loss, (0, 1))(csr_array(host), b)
    expected = dense_gradients(host, b, weights)
    assert_close(of_matrix.data, expected[0][host.nonzero()])
    assert_close(of_b, expected[1])


@pytest.mark.slow
def test_gradient_of_a_complex_dense_matrix_under_jit(rng):
    host, b, weights = grid("bicgstab", "complex128"), *sample(rng, (2, SIZE), "complex128")
    preconditioner = csr_array(jacobi(host))

    def loss(matrix, b, x0):
        return (bicgstab(matrix, b, x0, rtol=1e-12, M=preconditioner)[0] * weights.conj()).real.sum()

    *gradients, of_guess = ca.grad(ca.jit(loss), (0, 1, 2))(host.toarray(), b, b)
    for gradient, expected in zip(gradients, dense_gradients(host, b, weights), strict=True):
        assert_close(gradient, expected)
    assert not of_guess.any()


@pytest.mark.slow
def test_derivatives_of_any_kind_reach_what_a_matvec_closes_over(rng):
    host, b = grid("cg"), sample(rng, SIZE, "float64")
    matrix, shifts, direction = csr_array(host), rng.uniform(0, 1, SIZE), sample(rng, SIZE, "float64")

    def solution(shifts):
        return cg(LinearOperator(host.shape, lambda x: matrix @ x + shifts * x), b, rtol=1e-12)[0]

    def energy(shifts):
        return (solution(shifts) * b).sum()

    inverse = np.linalg.inv(host.toarray() + np.diag(shifts))
    x = inverse @ b
    tangent = -inverse @ (direction * x)
    assert_close(ca.jvp(solution, (shifts,), (direction,))[1], tangent)
    assert_close(ca.jvp(ca.grad(energy), (shifts,), (direction,))[1], -2 * x * tangent)
    assert_close(ca.grad(lambda s: (ca.grad(energy)(s) * direction).sum())(shifts), -2 * x * tangent)
    both = np.stack([shifts, 0 * shifts])
    expected = -(np.stack([x, np.linalg.solve(host.toarray(), b)]) ** 2)
    assert_close(ca.grad(lambda both: ca.vmap(energy)(both).sum())(both), expected)


def test_a_solve_that_fails_has_no_gradient(rng):
    host, weights = grid("cg"), sample(rng, SIZE, "float64")
    matrix = csr_array(host)
    gradient = ca.grad(lambda b: (cg(matrix, b, maxiter=3)[0] * weights).sum())
    with pytest.raises(np.linalg.LinAlgError, match="cg: no gradient, as the solve did not converge"):
        gradient(weights)
    with pytest.raises(np.linalg.LinAlgError, match="cg: no gradient, as the adjoint system did not converge"):
        gradient(np.zeros(SIZE))


def line_in_single_precision(shift, size=SIZE):
    line = scipy.sparse.diags_array([-1, 2 + shift, -1], offsets=[-1, 0, 1], shape=(size, size), dtype="float32")
    return line.tocsr()


def true_residual(host, x, b):
    return np.linalg.norm(b - host.astype(float) @ x) / np.linalg.norm(b)


@pytest.mark.slow
def test_single_precision_poisson_ends_early_and_claims_no_success(rng):
    host, b = line_in_single_precision(0.0, 400), rng.random(400, "float32")
    with ca.profile() as profile:
        x, info = cg(host, b, rtol=1e-5)
    assert info == 4000
    assert len(profile.kernels) < 10_000  # half of what all the iterations would take
    best = np.linalg.solve(host.toarray().astype(float), b).astype("float32")
    assert true_residual(host, x.get(), b) < 2 * true_residual(host, best, b)
    x, info = cg(host, b, rtol=3e-3)  # which the recurrence alone misses
    assert info == 0
    assert true_residual(host, x.get(), b) < 3e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_single_precision_is_solved_and_differentiated_as_far_as_rounding_allows(name, rng):
    host, b, solve = line_in_single_precision(0.01), rng.random(SIZE, "float32"), getattr(linalg, name)
    matrix, exact, steps = csr_array(host), np.linalg.solve(host.toarray().astype(float), b).astype("float32"), []
    floor = true_residual(host, exact, b)
    x, info = solve(matrix, b, rtol=3 * floor)
    assert info == 0
    assert true_residual(host, x.get(), b) < 3 * floor
    options = {"callback_type": "x"} if name == "gmres" else {}
    x, info = solve(matrix, b, rtol=floor / 10, callback=steps.append, **options)
    assert (info, len(steps) < SIZE) == (10 * SIZE, True)
    assert_close(x, exact, 2e-5)
    gradient = ca.grad(lambda v: (solve(matrix, v, rtol=floor / 10)[0] * b).sum())
    for function in (gradient, ca.jit(gradient)):
        assert_close(function(b), exact, 2e-5)
    assert solve(matrix * np.float32(1e-10), b * np.float32(1e30), rtol=1e-3)[1] != 0  # x overflows


@pytest.mark.slow
def test_single_precision_singular_system_has_no_gradient(rng):
    host, b = line_in_single_precision(0.0), rng.random(SIZE, "float32")
    host[0, 0] = host[-1, -1] = 1
    assert cg(host, b)[1] != 0
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        ca.grad(lambda b: cg(host, b)[0].sum())(b)


@pytest.mark.slow
def test_gmres_stays_accurate_where_one_pass_loses_orthogonality(rng):
    host, b = np.diag(np.resize(np.logspace(0, 9, 8), SIZE)), sample(rng, SIZE, "float64")
    x, info = gmres(host, b, maxiter=1, rtol=1e-6)
    assert (info, true_residual(host, x.get(), b) < 1e-6) == (0, True)


@pytest.mark.slow
def test_minres_solves_an_indefinite_system_to_its_true_residual(rng):
    host, b = grid("cg"), sample(rng, SIZE, "float64")
    shifted, matrix = host - 2 * scipy.sparse.eye_array(SIZE), csr_array(host)
    for M in (None, 1e-6 * jacobi(host)):
        x, info = minres(matrix, b, shift=2, M=M, rtol=1e-9)
        assert (info, 1e-11 < true_residual(shifted, x.get(), b) < 1e-9) == (0, True)
        x, info = minres(matrix, b, shift=2, M=M, maxiter=7)
        assert info == 7
        assert_close(x, reference.minres(shifted, b, M=M, maxiter=7, rtol=0)[0])
    assert minres(matrix, b, shift=2, rtol=1e-18)[1] == 5 * SIZE
    assert minres(matrix, b, shift=2, M=-jacobi(host))[1] == 5 * SIZE
    assert minres(matrix, 0 * b, shift=2)[1] == 0
    exact = np.linalg.solve(shifted.toarray(), b)
    slope = ca.grad(lambda shift: (minres(matrix, b, shift=shift, rtol=1e-11)[0] * b).sum())(2.0)
    assert float(slope) == pytest.approx(exact @ exact)


def of_rank(rng, rank, dtype="float64"):
    return sample(rng, (60, rank), dtype) @ sample(rng, (rank, 40), dtype)


@pytest.mark.slow
def test_lsqr_gives_scipys_results(rng):
    host, b, x0 = sample(rng, (60, 40), "float64"), sample(rng, 60, "float64"), sample(rng, 40, "float64")
    for options in ({"iter_lim": 5}, {"iter_lim": 5, "damp": 2.0, "x0": x0}, {"atol": 1e-2}, {"conlim": 5}):
        ours, theirs = lsqr(host, b, **options), reference.lsqr(host, b, **options)
        assert_close(ours[0], theirs[0])
        residual = np.linalg.norm(b - host @ theirs[0])  # which SciPy only estimates
        assert ours[1:9] == pytest.approx((*theirs[1:3], residual, *theirs[4:9]))
    host = of_rank(rng, 10)
    for right, scale, tolerance, codes in [
        (b, 1, 1e-12, [2]),
        (host @ x0, 1, 1e-12, [1]),
        (b, 1e-200, 1e-12, [2]),
        (b, 1, 0, [5]),
        (0 * b, 1, 0, [0]),
    ]:
        x, istop, *_ = lsqr(host * scale, right, atol=tolerance, btol=tolerance)
        assert istop in codes
        assert_close(x * scale, np.linalg.lstsq(host, right)[0])
    assert lsqr(host, b * np.nan)[1] == 7


@pytest.mark.slow
def test_lsqr_differentiates_as_the_pseudo_inverse(rng):
    left, right, moved_left, moved_right = (sample(rng, shape, "float64") for shape in [(60, 9), (9, 40)] * 2)
    b, weights = sample(rng, 60, "float64"), sample(rng, 40, "float64")

    def loss(t, solve):
        return (solve((left + t * moved_left) @ (right + t * moved_right), b * (1 + t))[0] * weights).sum()

    expected = (loss(1e-6, np.linalg.lstsq) - loss(-1e-6, np.linalg.lstsq)) / 2e-6
    assert float(ca.grad(loss)(0.0, partial(lsqr, atol=1e-12, btol=1e-12))) == pytest.approx(expected, 1e-6)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        ca.grad(loss)(0.0, partial(lsqr, iter_lim=2))


def test_operator_algebra(rng):
    first, second = sample(rng, (2, 4, 5), "complex128")
    x, matrix = sample(rng, 5, "complex128"), ca.asarray(second)

    class Dense(LinearOperator):
        def __init__(self):
            super().__init__(matrix.dtype, matrix.shape)

        def _matmat(self, X):
            return matrix @ X

        def _rmatvec(self, x):
            return matrix.conj().T @ x

    def combined(a, b):
        return (2j * a.H @ (b - a / 2)) ** 2 + (-a.T * b) * 3

    expected = combined(*map(reference.aslinearoperator, (first, second)))
    functions = LinearOperator((4, 5), lambda x: matrix @ x, lambda x: matrix.conj().T @ x)
    for b in (Dense(), functions):
        made = combined(aslinearoperator(csr_array(first)), b)
        assert (made.shape, made.dtype) == (expected.shape, expected.dtype)
        for use in (
            lambda a: a @ x,
            lambda a: a(x[:, None]),
            lambda a: x @ a,
            lambda a: a.rmatvec(x),
            lambda a: a.matmat(first.T),
            lambda a: a.H.T @ first.T,
        ):
            assert_close(use(made), use(expected))
    assert_close(ca.asarray(first) @ made, first @ expected)


def test_refusals():
    matrix, b, kept = csr_array(grid("cg")), ca.ones(SIZE), ca.zeros(SIZE)

    def operator(function):
        return LinearOperator(matrix.shape, function, dtype=float)

    for error, message, call in [
        (ValueError, "cg: A must be square", lambda: cg(np.ones((2, 3)), b)),
        (ValueError, r"gmres: b must have shape \(289,\)", lambda: gmres(matrix, b[1:])),
        (ValueError, "x0 must have shape", lambda: cg(matrix, b, b[1:])),
        (ValueError, "preconditioner M must have the shape", lambda: cg(matrix, b, M=np.eye(2))),
        (ValueError, "atol must be a real number", lambda: cg(matrix, b, atol=-1)),
        (ValueError, "maxiter must be at least 1", lambda: cg(matrix, b, maxiter=0)),
        (ValueError, "callback_type must be", lambda: gmres(matrix, b, callback_type="y")),
        (ValueError, "must return 289 values", lambda: cg(operator(lambda x: x[1:]), b)),
        (TypeError, "not a function", lambda: cg(lambda x: x, b)),
        (TypeError, "make b complex", lambda: cg(operator(lambda x: 1j * x), b)),
        (TypeError, "writes to an array from outside", lambda: cg(operator(lambda x: ca.add(x, x, out=kept)), b)),
        (TypeError, "on the host", lambda: cg(operator(lambda x: x.get()), b)),
        (TypeError, "callback cannot be called under jit", lambda: ca.jit(lambda b: cg(matrix, b, callback=print))(b)),
        (NotImplementedError, "pass rmatvec=", lambda: operator(lambda x: x).H @ b),
        (AttributeError, "eigs is not there yet", lambda: linalg.eigs),
        (NotImplementedError, "lsqr: calc_var", lambda: lsqr(matrix, b, calc_var=True)),
        (NotImplementedError, "minres: check", lambda: minres(matrix, b, check=True)),
        (ValueError, "shift must be a real number", lambda: minres(matrix, b, shift=1j)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not kept.any()


def test_scipys_operators_are_refused_by_name():
    identity = np.eye(2, dtype="float32")
    for theirs in (reference.aslinearoperator(identity), reference.LinearOperator((2, 2), lambda v: v)):
        with pytest.raises(TypeError, match=r"SciPy's \w+ computes on the host"):
            ca.sparse.linalg.cg(identity, identity[0], M=theirs)
