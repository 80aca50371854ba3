"""The Bessel functions of any order, against mpmath and SciPy."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from helpers import assert_same

import clarrays as ca
from clarrays import special
from tools import special_cylinder as references
from tools.special_accuracy import cylinder_errors

pytestmark = pytest.mark.slow

# Each kernel takes about a second to build, and the two precisions share their source.
each_kernel = pytest.mark.parametrize(
    ("name", "precision"), [*((name, "float32") for name in references.NAMES), ("jv", "float64"), ("ive", "float64")]
)


def grid(orders, arguments, precision="float32"):
    return [each.ravel() for each in np.meshgrid(np.array(orders, precision), np.array(arguments, precision))]


def skip_unless_the_device_has(precision):
    if precision == "float64" and not ca.default_device().has_float64:
        pytest.skip("needs float64")


def nth(function, n):
    for _ in range(n):
        function = ca.grad(lambda v, x, inner=function: inner(v, x).sum(), 1)
    return function


def test_the_integrals_agree_with_mpmaths_own_functions():
    with mp.workdps(30):
        for v, x in map(partial(map, mp.mpf), [(100, 100), (120.5, 90), (100.25, 400)]):
            found = *references.ordinary_by_integrals(v, x), *references.modified_by_integrals(v, x)
            for value, function in zip(found, (mp.besselj, mp.bessely, mp.besseli, mp.besselk), strict=True):
                assert abs(value / function(v, x) - 1) < 1e-19


@each_kernel
def test_accuracy(name, precision):
    skip_unless_the_device_has(precision)
    errors = cylinder_errors(special, name, *references.arguments(np.random.default_rng(1), precision, 12))
    assert errors.max() <= 16


@each_kernel
def test_edges(name, precision):
    orders = [0, 1, 2, -1, -2, 0.5, 0.3, -0.3, -0.7, -1.3, np.nan]
    v, x = grid(orders, [0.0, -0.0, 3, -3, 1e3, -1e3, np.inf, -np.inf, np.nan], precision)
    expected = getattr(scipy.special, name)(v, x)
    if name in ("iv", "ive"):  # SciPy's pole has no sign, or is NaN
        poles = (x == 0) & (v < 0) & (v % 1 != 0)
        expected[poles] = np.inf * scipy.special.gammasgn(v[poles] + 1)
    assert_same(getattr(special, name)(v, x), expected, ulps=64, scale=0.02)


def test_limits_at_zero_and_for_infinite_orders():
    v, x = np.float32([[-0.5, -1.5, np.inf, np.inf], [0, 0, 0, 1]])
    assert_same(special.yv(v, x), np.float32([0, 0, -np.inf, np.nan]))
    assert_same(special.jv(v, x), np.float32([np.inf, -np.inf, 0, 0]))
    assert_same(special.kv(v, x), np.float32([np.inf, np.inf, np.inf, np.nan]))


@pytest.mark.parametrize("name", references.NAMES)
def test_extreme_sizes(name):
    limits = np.finfo("float32")
    v, x = grid([0.3, -7.5, 13.6, -300, 1e6], [limits.tiny, 1e-10, 1e17, limits.max])
    huge = np.float32([[1e12, 1e25, limits.max, limits.max, 1e9], [1e12, 1e25, limits.max, 1e38, 1e17]])
    errors = cylinder_errors(special, name, *np.concatenate([[v, x], huge], axis=1))
    assert errors.max() <= 16


def test_what_would_lose_its_digits_is_nan():
    v = np.float32([1e8, 1e8])
    assert_same(special.jv(v, v * np.float32([0.9, 1.5])), np.float32([0, np.nan]))
    assert_same(special.kv(v, v * np.float32([0.6, 0.66274342])), np.float32([np.inf, np.nan]))


@pytest.mark.parametrize(("name", "n"), [("jv", 3), ("yv", 1), ("kv", 1), ("ive", 2)])
def test_gradients(name, n):
    """With orders that a step of 1 would round, the turning point, and the far side, where ive is nearly flat."""
    v, x = np.float32([[1e-9, 0.3, -2.6, 7, 41.5, 5000, 2, 60], [1e-8, 1.5, 0.7, 2.5, 40, 5004, 3e5, 400]])
    expected = [references.exact_derivatives(name, *each, n)[n] for each in zip(v.tolist(), x.tolist(), strict=True)]
    assert_same(nth(getattr(special, name), n)(v, x), np.array(expected, "float32"), ulps=128)


def test_gradients_at_zero_and_below():
    v, zero, inf = np.float32([0, 1, 2, 3, -3, 0.5, 2.5, -1.5]), np.zeros(8, "float32"), np.inf
    assert_same(nth(special.jv, 3)(v, zero), np.float32([0, -3 / 8, 0, 1 / 8, -1 / 8, inf, inf, inf]), ulps=2)
    assert_same(nth(special.yv, 1)(v, zero), np.float32([inf] * 4 + [-inf, inf, inf, 0]))
    assert_same(nth(special.kv, 1)(v, zero), np.float32([-inf] * 8))
    assert_same(nth(special.ive, 2)(v, zero), np.float32([1.5, 0, 0.25, 0, 0, -inf, 0, -inf]), ulps=2)
    assert_same(nth(special.jv, 3)(v, zero - 2), scipy.special.jvp(v, zero - 2, 3).astype("float32"), ulps=16)


def test_a_matern_kernel_under_transforms(rng):
    def matern(module, r, length):
        z = 2.6**0.5 * r / length
        return z**1.3 * module.kv(1.3, z)

    r, step = rng.uniform(0.1, 5, (3, 41)).astype("float32"), 1e-6
    expected = np.subtract(*(matern(scipy.special, r.astype(float), 0.75 + h).sum(1) for h in (step, -step))) / 2 / step
    slopes = ca.jit(ca.vmap(lambda r: ca.grad(lambda length: matern(special, r, length).sum())(ca.float32(0.75))))
    assert_same(slopes(ca.asarray(r)), expected.astype("float32"), ulps=32)


def test_whole_orders_and_scipys_dispatch():
    n, x = np.float32([[0, 1, -3, 2.7, 1, 1], [0.5, 30, 2, 4, 0, np.inf]])
    assert special.jn is special.jv
    assert_same(scipy.special.jv(n, ca.asarray(x)), scipy.special.jv(n, x), ulps=16)
    assert_same(special.yn(n, x), scipy.special.yv(np.trunc(n), x), ulps=16)
    assert_same(special.k1e(x), scipy.special.k1e(x), ulps=16)


def test_refusals():
    x = ca.full(8, 0.5, "float32")
    for arguments in (1j, x), (1, x.astype("complex64")):
        with pytest.raises(TypeError, match="real arguments"):
            special.jv(*arguments)
    with pytest.raises(TypeError, match="kv has no gradient for its order"):
        ca.grad(lambda v: special.kv(v, x).sum())(x)
