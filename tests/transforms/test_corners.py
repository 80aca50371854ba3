"""Lengths at zero: the gradient is 0, and a second derivative is right or NaN."""

import itertools

import numpy as np
import pytest

import clarrays as ca
from clarrays.linalg import norm
from clarrays.spatial.distance import cdist

pytestmark = pytest.mark.slow
CENTRED = np.eye(3) - 1 / 3
WEIGHTS = np.array([1.0, 2.0, 3.0])


# Each length, and half the Hessian of its square at zero, if there is one.
LENGTHS = {
    "norm": (norm, np.eye(3)),
    "hypot": (lambda x: ca.hypot(ca.hypot(x[0], x[1]), x[2]), np.eye(3)),
    "abs": (lambda x: abs(x[0] + 1j * x[1]), np.diag([1, 1, 0])),
    "std": (ca.std, CENTRED / 3),
    "nanstd": (lambda x: ca.nanstd(x, ddof=1), CENTRED / 2),
    "order 3": (lambda x: norm(x, 3), None),
    "order 1.5": (lambda x: norm(x, 1.5), None),
    "cdist": (lambda x: cdist(x[None], ca.zeros((1, 3)), w=WEIGHTS)[0, 0], np.diag(WEIGHTS)),
}
MODES = list(itertools.product([ca.jacfwd, ca.jacrev], repeat=2))


@pytest.mark.parametrize("name", LENGTHS)
def test_a_squared_length_has_no_wrong_hessian_at_zero(name):
    (length, half), x = LENGTHS[name], ca.zeros(3)
    assert ca.grad(length)(x).tolist() == [0, 0, 0]
    for outer, inner in MODES if name in ("norm", "hypot") else [(ca.jacfwd, ca.jacrev)]:
        found = outer(inner(lambda x: length(x) ** 2))(x).get()
        if half is None:
            assert np.isnan(found.diagonal()).all()
        else:
            assert (np.isnan(found) | np.isclose(found, 2 * half)).all(), (outer, inner, found)


@pytest.mark.parametrize("name", ["norm", "hypot"])
def test_a_points_distance_from_itself_adds_nothing(name, rng):
    def energy(x):
        d = x[:, None] - x
        r = norm(d[..., None], axis=-1) if name == "norm" else ca.hypot(d, 0 * d)
        return ca.where(ca.eye(3, dtype=bool), 0, ca.exp(-r)).sum()

    x = rng.standard_normal(3)
    pairs = 2 * np.exp(-abs(x[:, None] - x))
    for outer, inner in MODES:
        np.testing.assert_allclose(outer(inner(energy))(x).get(), np.diag(pairs.sum(1)) - pairs)


def test_a_zero_weight_that_makes_a_distance_zero_has_a_finite_gradient():
    points = ca.asarray([[0.0, 1, 0], [3, 1, 0]])

    def total(w):
        return cdist(points[:1] + ca.asarray([0, 0, 2.0]), points, w=w).sum()

    np.testing.assert_allclose(ca.grad(total)(ca.asarray([1.0, 1, 0])).get(), [1.5, 0, 2 / 3])


def test_a_zero_entry_is_a_corner_only_below_order_2():
    x = ca.asarray([0.0, 0.0, 2.0])
    np.testing.assert_allclose(ca.hessian(lambda x: norm(x, 3) ** 3)(x).get(), np.diag([0, 0, 12]))
    assert ca.isnan(ca.hessian(lambda x: norm(x, 1.5))(x)[0, 0])


def test_the_gradient_is_finite_where_the_squares_underflow():
    for length in (norm, ca.std):
        for size in (1e-150, 2e-162, 1e-170):
            assert ca.isfinite(ca.grad(length)(ca.asarray([0, size, 0]))).all()
