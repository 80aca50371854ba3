"""Derivatives at singular matrices, zeros and equal values: right where they exist, and NaN where they do not."""

import itertools

import numpy as np
import pytest
from helpers import sample

import clarrays as ca
from clarrays import linalg

slow = pytest.mark.slow
EACH_DTYPE = pytest.mark.parametrize("dtype", ["float32", pytest.param("complex128", marks=slow)])


def wide(x):
    return x.astype(np.result_type(x, float))


def assert_close(found, expected, tolerance=None):
    tolerance = tolerance or (3e-5 if found.real.dtype == "float32" else 1e-6)
    np.testing.assert_allclose(found.get(), expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def unitary(rng, n, dtype):
    return np.linalg.qr(wide(sample(rng, (n, n), dtype)))[0]


def with_eigenvalues(rng, values, dtype):
    """A diagonal matrix, where the ties are exact, and turned ones, where they hold only up to rounding."""
    turns = [np.eye(len(values)), *(unitary(rng, len(values), dtype) for _ in range(3))]
    return np.array([q * values @ q.conj().T for q in turns], dtype)


def with_singular_values(rng, rows, values, dtype):
    n = len(values)
    turned = (unitary(rng, rows, dtype)[:, :n] * values @ unitary(rng, n, dtype) for _ in range(3))
    return np.array([np.eye(rows, n) * values, *turned], dtype)


def slope(f, direction):
    return lambda a: ca.jvp(f, (a,), (direction,))[1]


def reverse_slope(f, direction):
    return lambda a: (ca.grad(lambda a: f(a).real.sum())(a) * direction.conj()).real.sum((-2, -1))


def difference(f, a, *directions):
    """The mixed derivative along the directions, by central differences of fourth order."""
    if not directions:
        return f(wide(a))
    step = 1e-3
    near, far = (
        np.subtract(*(difference(f, wide(a) + t * wide(directions[0]), *directions[1:]) for t in (h, -h)))
        for h in (step, 2 * step)
    )
    return (8 * near - far) / (12 * step)


def slope_of_det(a, *directions):
    """The determinant is linear in each row, so its derivative puts the directions in for some of them."""
    total = np.zeros(a.shape[:-2], wide(a).dtype)
    for rows in itertools.permutations(range(a.shape[-1]), len(directions)):
        changed = wide(a)
        for row, direction in zip(rows, directions, strict=True):
            changed[..., row, :] = direction[..., row, :]
        total += np.linalg.det(changed)
    return total


@slow
@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
def test_the_hessian_of_a_singular_determinant(wrap):
    units = np.eye(9).reshape(9, 3, 3)
    for a in np.float32([3 * np.eye(3) - 1, np.zeros((3, 3)), np.eye(3), np.ones((3, 3)), np.diag([1e15, 1, 1e-15])]):
        expected = [slope_of_det(a, first, second) for first in units for second in units]
        found = wrap(ca.hessian(linalg.det))(ca.asarray(a)).get().ravel()
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.sampled(1)
@EACH_DTYPE
@pytest.mark.parametrize("order", [1, 2, 3, pytest.param(5, marks=slow)])
def test_the_determinant_at_every_rank(order, dtype, rng):
    a = np.array([sample(rng, (4, rank), dtype) @ sample(rng, (rank, 4), dtype) / 4 for rank in range(5)])
    directions = sample(rng, (order, *a.shape), dtype)
    for modes in ([slope] * 5, [reverse_slope] * 5, [slope, reverse_slope] * 3):
        f = linalg.det
        for mode, direction in zip(modes, directions, strict=False):
            f = mode(f, direction)
        assert_close(f(ca.asarray(a)).real, slope_of_det(a, *directions).real)


@slow
def test_a_large_determinant_whose_products_pass_out_of_range(rng):
    a = (unitary(rng, 70, "float32") * np.repeat([1e4, 1e-4, 0], [34, 35, 1])).astype("float32")
    direction = sample(rng, a.shape) * abs(a).max(0).clip(1e-4)
    found = slope(slope(linalg.det, direction), direction)(ca.asarray(a))
    np.testing.assert_allclose(found.get(), slope_of_det(a, direction, direction), rtol=1e-3)


@pytest.mark.parametrize("derivative", [ca.grad, ca.jacfwd, ca.hessian])
def test_the_logarithm_of_a_zero_determinant(derivative):
    assert ca.isnan(derivative(lambda a: linalg.slogdet(a)[1])(np.diag(np.float32([0, 1, 1])))).all()


def smooth(xp, values):
    """It treats the values alike, and is even in each. Its slope is zero at 1."""
    return ((values**2 - 1) ** 2).sum(-1) + xp.cos(values).prod(-1)


def of_eigenvalues(xp, a):
    return smooth(xp, xp.linalg.eigvalsh(a))


def of_singular_values(xp, a):
    return smooth(xp, xp.linalg.svdvals(a))


def check_second_order(f, a, rng, tolerance=None):
    """`hessian`'s order of the modes is right. The others may also be NaN."""
    first, second = sample(rng, (2, *a.shape), a.dtype) / a.shape[-1]
    ours, once, twice = lambda a: f(ca, a), *(difference(lambda a: f(np, a), a, *x) for x in ([first], [first, second]))
    for inner in (slope, reverse_slope):
        assert_close(inner(ours, first)(ca.asarray(a)), once, tolerance)
        for outer in (slope, reverse_slope):
            found = outer(inner(ours, first), second)(ca.asarray(a))
            is_hessian = (inner, outer) == (reverse_slope, slope)
            assert_close(
                found if is_hessian else ca.where(ca.isnan(found), twice.astype(found.dtype), found), twice, tolerance
            )


@pytest.mark.sampled(1)
@EACH_DTYPE
@pytest.mark.parametrize("values", [[1, 1, 1, 1], [0, 0, 0, 0], [-1, 0.5, 0.5, 2], [0, 0, 1, 1]])
def test_smooth_functions_of_equal_eigenvalues(values, dtype, rng):
    check_second_order(of_eigenvalues, with_eigenvalues(rng, values, dtype), rng)


@pytest.mark.sampled(1)
@EACH_DTYPE
@pytest.mark.parametrize("rows", [4, 5])
@pytest.mark.parametrize("values", [[1, 1, 1, 1], [0, 0, 0, 0], [2, 1, 0.5, 0], [1, 1, 0, 0]])
def test_smooth_functions_of_equal_singular_values(rows, values, dtype, rng):
    check_second_order(of_singular_values, with_singular_values(rng, rows, values, dtype), rng)


@slow
def test_large_matrices_with_equal_values(rng):
    values = np.repeat([1.5, 1, 0.7, 0.3, 0], [20, 30, 1, 2, 17])
    check_second_order(of_eigenvalues, with_eigenvalues(rng, values, "float32"), rng, 3e-4)
    check_second_order(of_singular_values, with_singular_values(rng, 80, values, "float32"), rng, 3e-4)


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(ca.jit, marks=slow)])
def test_hessians_at_the_identity(wrap):
    a, units = ca.eye(3, dtype="float32"), np.eye(9).reshape(3, 3, 3, 3)
    assert_close(wrap(ca.hessian(lambda a: linalg.norm(a, "nuc")))(a), (units - units.mT) / 2)
    logarithm = wrap(ca.hessian(lambda a: ca.log(linalg.eigvalsh(a + a.T)).sum()))
    assert_close(logarithm(a), -(units + units.mT) / 2)


@pytest.mark.parametrize(
    ("ord", "values", "slopes"),
    [(2, [2, 2, 1], [0.5, 0.5, 0]), (-2, [2, 1, 0], [0, 0, 0]), ("nuc", [2, 1, 0], [1, 1, 0])],
)
def test_a_norm_has_a_gradient_at_a_corner_but_no_hessian(ord, values, slopes):
    a = np.diag(np.float32(values))
    for derivative in (ca.grad, ca.jacfwd):
        assert_close(derivative(lambda a: linalg.norm(a, ord))(a), np.diag(slopes))
    assert ca.isnan(ca.hessian(lambda a: linalg.norm(a, ord))(a)).all()


def test_a_third_derivative_at_a_tie_is_not_made_up(rng):
    a = with_eigenvalues(rng, [1, 1, 2, 3], "float32")
    direction = sample(rng, a.shape)
    for modes in itertools.product([slope, reverse_slope], repeat=3):
        f = lambda a: of_eigenvalues(ca, a)  # noqa: E731
        for mode in modes:
            f = mode(f, direction)
        assert ca.isnan(f(ca.asarray(a))).all()


def of_matrix(f, a):
    values, vectors = linalg.eigh(a)
    return (vectors * f(values)[..., None, :]) @ vectors.conj().mT


def rebuilt(a):
    u, values, vh = linalg.svd(a, full_matrices=False)
    return (u * values[..., None, :]) @ vh


def general_logarithm(a):
    values, vectors = linalg.eig(a)
    return (vectors * ca.log(values)[..., None, :]) @ linalg.inv(vectors)


def assert_no_derivative(f, a, rng, modes=(slope, reverse_slope)):
    for mode in modes:
        assert ca.isnan(mode(f, sample(rng, a.shape, a.dtype))(ca.asarray(a))).all()


@EACH_DTYPE
def test_what_tells_equal_values_apart_has_no_derivative(dtype, rng, each_form):
    a = with_eigenvalues(rng, [1, 1, 2, 3], dtype)
    for f in (
        lambda a: abs(linalg.eigh(a)[1][:, 1, 0]),
        lambda a: abs(linalg.svd(a)[0][:, 0, 3]),
        lambda a: abs(linalg.svd(a)[2][:, 2, 1]),
        lambda a: of_matrix(ca.log, a)[:, 0, 1].real,
        lambda a: of_matrix(ca.log, a)[:, 0, 1] * (1j if a.dtype.kind == "c" else -1),
        lambda a: rebuilt(a)[:, 0, 1],
    ):
        assert_no_derivative(f, a, rng)
    for f in (lambda a: linalg.eigvalsh(a)[:, 0], linalg.cond):
        assert_no_derivative(f, a, rng, [reverse_slope])


@EACH_DTYPE
@pytest.mark.parametrize(("rows", "values"), [(5, [3, 2, 1, 0]), (4, [2, 1, 0, 0])])
def test_a_zero_singular_value_is_a_corner(rows, values, dtype, rng, each_form):
    a = with_singular_values(rng, rows, values, dtype)
    assert_no_derivative(lambda a: rebuilt(a)[:, -1, values.index(0)] - rebuilt(a)[:, 2, 3], a, rng)
    assert_no_derivative(lambda a: linalg.svdvals(a)[:, -1], a, rng, [reverse_slope])
    u, _, vh = np.linalg.svd(wide(a))
    rank = values.index(0)
    assert_close(ca.grad(lambda a: linalg.matrix_norm(a, ord="nuc").sum())(a), u[..., :rank] @ vh[:, :rank])


@EACH_DTYPE
def test_the_other_vectors_keep_their_derivatives(dtype, rng):
    def largest(xp, a):
        values, vectors = xp.linalg.eigh(a)
        return (vectors[:, 0, -1] * vectors[:, 1, -1].conj()).real * values[:, -1] ** 2

    def truncated(xp, a):
        u, values, vh = xp.linalg.svd(a, full_matrices=False)
        return (u[:, 1, 0] * values[:, 0] ** 2 * vh[:, 0, 2]).real

    for f, a in [
        (largest, with_eigenvalues(rng, [0, 0, 1, 2], dtype)),
        (truncated, with_singular_values(rng, 5, [2, 1, 1, 0], dtype)),
        (truncated, with_singular_values(rng, 4, [2, 1, 0, 0], dtype)),
    ]:
        if a.dtype.kind == "f":
            check_second_order(f, a, rng)
            continue
        direction = sample(rng, a.shape, dtype)
        a = a[1:]  # the phase of a vector whose first element is zero jumps
        for mode in (slope, reverse_slope):
            found = mode(lambda a, f=f: f(ca, a), direction[1:])(ca.asarray(a))
            assert_close(found, difference(lambda a, f=f: f(np, a), a, direction[1:]))


@EACH_DTYPE
def test_smooth_functions_of_tied_vectors_in_reverse_mode(dtype, rng):
    def polar(xp, a):
        u, _, vh = xp.linalg.svd(a, full_matrices=False)
        return (u @ vh)[:, 0, 1].real

    def projector(xp, a):
        plane = xp.linalg.eigh(a)[1][..., :2]
        return (plane @ plane.conj().mT)[:, 0, 2].real

    for f, a in [
        (polar, with_singular_values(rng, 5, [1, 1, 1, 1], dtype)),
        (projector, with_eigenvalues(rng, [1, 1, 2, 3], dtype)),
    ]:
        direction = sample(rng, a.shape, dtype)
        found = reverse_slope(lambda a, f=f: f(ca, a), direction)(ca.asarray(a))
        assert_close(found, difference(lambda a, f=f: f(np, a), a, direction))


def test_small_values_of_a_graded_matrix_are_not_ties():
    sizes = np.float32([1e-9, 2e-9, 1e-8, 1])
    for f in (linalg.eigvalsh, linalg.svdvals):
        found = ca.grad(lambda a, f=f: ca.log(f(a)).sum())(np.diag(sizes))
        np.testing.assert_allclose(found.get(), np.diag(1 / sizes), rtol=1e-6)


@slow
def test_repeated_eigenvalues_of_a_general_matrix(rng):
    basis = np.eye(4) + sample(rng, (3, 4, 4)) / 6
    repeated, defective = (
        np.float32([x, *(basis @ x @ np.linalg.inv(basis))])
        for x in (np.diag([1, 1, 2, 3]), np.diag([0, 0, 2, 3]) + np.diag([1, 0, 0], 1))
    )
    assert_no_derivative(lambda a: general_logarithm(a)[:, 0, 1], repeated, rng)
    assert_no_derivative(lambda a: (abs(linalg.eig(a)[1]) ** 4).sum((1, 2)), repeated, rng)
    assert_no_derivative(lambda a: (linalg.eigvals(a) ** 2).sum(-1), defective, rng)
    assert_close(ca.grad(lambda a: (linalg.eigvals(a) ** 2).real.sum())(repeated), 2 * repeated.mT)

    def largest(xp, a):
        values, vectors = xp.linalg.eig(a)
        return xp.where(values.real > 2.5, values.real * abs(vectors[:, 3]) ** 2, 0).sum(-1)

    direction = sample(rng, repeated.shape)
    found = reverse_slope(lambda a: largest(ca, a), direction)(repeated)
    assert_close(found, difference(lambda a: largest(np, a), repeated, direction))


@pytest.mark.parametrize("mode", ["reduced", "r"])
def test_dependent_columns_have_no_derivative(mode, rng):
    a = sample(rng, (4, 5, 3))
    a[0, :, 2], a[1, :, 1], a[2, :, 0] = a[0, :, 0] / 3 - a[0, :, 1], 0, a[2, :, 1] + a[2, :, 2] / 1000
    a[3] *= np.float32([1e-12, 1, 1e12])
    for derivative in (slope, reverse_slope):
        found = derivative(lambda a: ca.tree.leaves(linalg.qr(a, mode))[-1][:, 0, 1], sample(rng, a.shape))(a)
        assert ca.isnan(found).tolist() == [True, True, True, False]


@pytest.mark.parametrize("order", [1, 3, pytest.param(4, marks=slow)])
def test_several_zeros_multiplied_into_one_element(order, rng):
    def product(x):
        table = x[:, 0, :3] + 1
        ca.multiply.at(table, (slice(None), targets), x[:, 0])
        return table.sum(-1)

    targets = np.array([0, 1, 0, 2, 0, 1, 0, 1])
    x = np.where(rng.random((700, 1, 8)) < 0.6, 0, sample(rng, (700, 1, 8)))
    directions, f = sample(rng, (order, *x.shape)), product
    for mode, direction in zip([reverse_slope, slope] * 2, directions, strict=False):
        f = mode(f, direction)
    expected = 0
    for target in range(3):  # a product is the determinant of a diagonal matrix
        own = [target, *np.flatnonzero(targets == target)]
        factors = np.concatenate([x[None], directions])[:, :, 0, own]
        factors[0, :, 0] += 1
        expected = expected + slope_of_det(*(factors[..., None] * np.eye(len(own))))
    assert_close(f(ca.asarray(x)), expected)
