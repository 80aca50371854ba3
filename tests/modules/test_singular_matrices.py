"""Matrices that are exactly singular, though rounding keeps their pivots from zero, and those that only nearly are."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError

from clarrays import linalg

each_dtype = pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(x, marks=pytest.mark.slow) for x in ("float64", "complex64"))]
)
each_size = pytest.mark.parametrize("n", [3, 21, 131])  # in registers, in local memory, and by blocks


def whole_numbers(rng, shape, dtype):
    real, imaginary = rng.integers(1, 10, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def with_proportional_rows(rng, count, n, dtype):
    stack = whole_numbers(rng, (count, n, n), dtype)
    for a in stack:
        rows = rng.choice(n, 2, replace=False)
        a[rows] = whole_numbers(rng, (2, 1), dtype) * a[rows[0]]
    return stack


def test_two_proportional_rows_are_refused():
    for a in ([[2.0, 3], [10, 15]], np.float32([[2, 3], [10, 15]])):
        with pytest.raises(LinAlgError, match="Singular matrix"):
            linalg.inv(a)
        assert linalg.det(a) == 0


@pytest.mark.pairwise
@each_dtype
@each_size
def test_every_function_sees_proportional_rows_and_columns(n, dtype, rng, each_form):
    a = with_proportional_rows(rng, 3000 // n, n, dtype)
    a[::2] = a[::2].mT
    a[::3] *= 2.0**-70
    sign, logarithm = linalg.slogdet(a)
    is_found = sign.get() == 0
    assert is_found.mean() >= max((np.linalg.slogdet(a).sign == 0).mean(), 0.95)
    assert (logarithm.get()[is_found] == -np.inf).all()
    lu, pivots = linalg.lu_factor(a)
    np.testing.assert_array_equal((lu.get().diagonal(0, 1, 2) == 0).any(1), is_found)
    for place in np.flatnonzero(is_found)[:10]:
        with pytest.raises(LinAlgError, match="has no inverse"):
            linalg.solve(a[place], a[place, 0])
    with pytest.raises(LinAlgError, match="has a zero"):
        linalg.lu_solve((lu, pivots), a[0, 0])


@each_dtype
def test_any_dependence_among_few_rows_is_seen(dtype, rng, each_form):
    a = whole_numbers(rng, (1000, 3, 2), dtype) @ whole_numbers(rng, (1000, 2, 3), dtype)
    assert (linalg.det(a).get() == 0).mean() > 0.99


@each_dtype
@each_size
def test_a_regular_matrix_is_accepted_however_nearly_singular(n, dtype, rng, each_form):
    eps, a = np.finfo(dtype).eps, np.tile(np.eye(n, dtype=dtype), (4, 1, 1))
    a[:, -2:, -2:] = [
        [[1, 1], [1, 1 + eps]],
        [[2, 3], [8, 12 + 8 * eps]],
        [[1, 1], [2.0**-62, 2.0**-31]],
        [[1, 2.0**40], [0, 2.0**-40]],
    ]
    np.testing.assert_allclose(linalg.det(a).get(), np.linalg.det(a), rtol=1e-5)
    np.testing.assert_allclose(linalg.solve(a, a[..., -2:-1]).get(), np.linalg.solve(a, a[..., -2:-1]), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_hilbert_matrix_is_accepted(dtype):
    a = scipy.linalg.hilbert(11).astype(dtype)
    inverse = linalg.inv(a).get().astype(float)
    assert abs(a @ inverse - np.eye(11)).max() < 11 * np.finfo(dtype).eps * abs(inverse).max()


@pytest.mark.sampled(1)
@pytest.mark.parametrize("n", [3, 150])
def test_a_nan_does_not_make_a_matrix_singular(n, each_form):
    a = np.eye(n, dtype="float32")
    a[1, 1] = np.nan
    assert np.isnan(linalg.solve(a, np.ones(n, "float32")).get()[1])
