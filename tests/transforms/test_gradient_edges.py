"""Gradients where a formula would cancel, overflow, or divide zero by zero."""

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_same

import clarrays as ca
from clarrays import special

inf, nan = np.inf, np.nan


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def derivative(function, order=1):
    for _ in range(order):
        function = ca.grad(lambda x, *others, inner=function: inner(x, *others).real.sum())
    return function


def both_signs(*sizes):
    return [*sizes, *(-size for size in sizes)]


SMALL = both_signs(1e-30, 1e-10, 1e-4, 0.01, 0.3)
NEAR_ONE = both_signs(0.9, 0.9999, 1 - 2**-23)
HUGE = [1e4, 1e10, 1e18, 1e30, 3e38]
POSITIVE = [2e-38, 1e-10, 0.3, 1, 7, *HUGE]
EXACT = {
    "tanh": (mp.tanh, [0, *SMALL, *both_signs(3, 10, 20, 40, 100)]),
    "sinc": (mp.sincpi, [0, *SMALL, *both_signs(0.45, 0.5, 0.75, 1, 2.25, 1000.25, 1e6)]),
    "arcsin": (mp.asin, [*SMALL, *NEAR_ONE]),
    "arcsinh": (mp.asinh, [*SMALL, *both_signs(2, *HUGE)]),
    "arccos": (mp.acos, [*SMALL, *NEAR_ONE]),
    "arccosh": (mp.acosh, [1 + 2**-23, 1.001, 2, *HUGE]),
    "arctan": (mp.atan, [*SMALL, *both_signs(2, *HUGE)]),
    "arctanh": (mp.atanh, [*SMALL, *NEAR_ONE]),
    "sin": (mp.sin, [*SMALL, np.pi / 2, np.pi, *HUGE[:2]]),
    "cos": (mp.cos, [*SMALL, np.pi / 2, np.pi, *HUGE[:2]]),
    "tan": (mp.tan, [*SMALL, np.pi / 2, np.pi, *HUGE[:2]]),
    "sinh": (mp.sinh, [*SMALL, 20, -89]),
    "cosh": (mp.cosh, [*SMALL, 20, -89]),
    "exp": (mp.exp, [*SMALL, -80, 88]),
    "exp2": (lambda x: 2**x, [*SMALL, -120, 127]),
    "expm1": (mp.expm1, [*SMALL, -20, -80, 88]),
    "log": (mp.log, POSITIVE),
    "log2": (lambda x: mp.log(x, 2), POSITIVE),
    "log10": (mp.log10, POSITIVE),
    "log1p": (mp.log1p, [*SMALL, *NEAR_ONE, *HUGE]),
    "sqrt": (mp.sqrt, POSITIVE[1:]),
    "cbrt": (mp.cbrt, POSITIVE[1:]),
    "reciprocal": (lambda x: 1 / x, POSITIVE[1:]),
    "erf": (mp.erf, [*SMALL, 3, -5.5, 9]),
    "erfc": (mp.erfc, [*SMALL, 3, -5.5, 9]),
    "ndtr": (mp.ncdf, [*SMALL, 3, -5.5, 12]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [*SMALL, *both_signs(10, 20, 80)]),
    "logit": (lambda x: mp.log(x / (1 - x)), [1e-10, 0.3, 0.5001, 0.9999, 1 - 2**-23]),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "gamma": (mp.gamma, [1e-10, 1, 1.4616, 20, -0.9999, -20.25]),
    "rgamma": (mp.rgamma, [0, *both_signs(1e-30, 1e-4, 0.1), 1, 20, -1, -3.0001, -20.25]),
    "gammaln": (lambda x: mp.loggamma(x).real, [1e-10, 1, 1.4616, 2, -0.9999, *HUGE]),
    "digamma": (mp.digamma, [1e-10, 1.4616, -0.9999, *HUGE]),
}
COMMON = ["tanh", "sinc", "arcsin", "arcsinh", "expit"]


def exact_derivative(function, points, order):
    with mp.workdps(150):
        return [mp.diff(function, mp.mpmathify(x), order, h=mp.mpf(10) ** -50 * (abs(x) or 1)) for x in points.tolist()]


def assert_near(found, exact, ulps):
    """Results below the normal range may be flushed to zero."""
    info = np.finfo(found.dtype)
    with np.errstate(over="ignore"):
        expected = np.array(exact, np.result_type(found.dtype, "float64")).astype(found.dtype)
    np.testing.assert_allclose(found.get(), expected, rtol=ulps * float(info.eps), atol=4 * float(info.tiny))


@pytest.mark.parametrize("precision", ["float32", slow("float64")])
@pytest.mark.parametrize("name", [name if name in COMMON else slow(name) for name in EXACT])
def test_slopes_keep_their_digits(name, precision):
    exact, points = EXACT[name]
    function, x = getattr(ca, name, None) or getattr(special, name), np.array(points, precision)
    for order in (1, 2):
        assert_near(derivative(function, order)(x), exact_derivative(exact, x, order), 16)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_sinc_to_the_sixth_order(precision):
    x = np.array([0, 1e-4, -0.1, 0.35, 0.95, 1.2, 4.3], precision)
    for order in range(3, 7):
        expected = np.array(exact_derivative(mp.sincpi, x, order), precision)
        assert_same(derivative(ca.sinc, order)(x), expected, ulps=16, scale=np.pi**order / (order + 1))


COMPLEX = {
    "tanh": [10 + 1j, -30 + 0.5j, 100 + 1j, 1e-4 + 1.57j, 1e-3j],
    "tan": [1 + 10j, 0.5 - 30j, 1 + 100j, 1.57 + 1e-4j, 1e-3],
    "sinc": [0, 1e-4 + 1e-4j, 0.3j, 0.4 - 0.1j, 2.25 + 1j],
    "arcsin": [1e-4j, 1 + 1e-6j, 1e25 + 1e25j, -2 - 1e-20j],
    "arcsinh": [1e-4j, 1e-6 + 1j, -1e25 + 1e25j, 1e-20 - 2j],
    "arccosh": [1 + 1e-6j, 1e25 + 1e25j, -2 - 1e-20j],
    "arctan": [1e-4j, 1e-6 + 1.0001j, 1e25 + 1e25j],
    "arctanh": [1e-4j, 1.0001 + 1e-6j, 1e25 + 1e25j],
}


@pytest.mark.parametrize("precision", ["complex64", slow("complex128")])
@pytest.mark.parametrize("name", [name if name in ("tanh", "tan") else slow(name) for name in COMPLEX])
def test_complex_slopes_keep_their_digits(name, precision):
    z = np.array(COMPLEX[name], precision)
    assert_near(derivative(getattr(ca, name))(z).conj(), exact_derivative(EXACT[name][0], z, 1), 16)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["arcsin", "arccos", "arccosh", "arcsinh"])
def test_a_slope_on_a_branch_cut_is_that_of_its_side(name):
    def points(offset):
        pairs = [(size, side) for size in (2, -2) for side in (offset, -offset)]
        return np.complex64([complex(*(pair[::-1] if name == "arcsinh" else pair)) for pair in pairs])

    slope = derivative(getattr(ca, name))
    assert_same(slope(points(0.0)), slope(points(1e-20)).get(), ulps=4)


def test_a_large_cotangent_does_not_overflow_on_the_way():
    x, g = ca.asarray([3e30], "float32"), ca.asarray([1e10], "float32")
    assert_same(ca.vjp(lambda x: ca.hypot(x, 4e30), x)[1](g)[0], np.float32([6e9]), ulps=8)
    assert_same(ca.vjp(lambda y: special.xlogy(3e30, y), x)[1](g)[0], np.float32([1e10]), ulps=8)


def interpolated(fp):
    return ca.nansum(ca.interp(ca.asarray([-inf, 0.25, nan, inf], fp.dtype), [0, 1], fp))


def weighted(a):
    return special.logsumexp(a.reshape(2, 2), 1, np.float32([[0, 0], [1, 1]]))[1]


# A function, a point, and the gradient there.
POINTS = {
    "std": (ca.std, [5, 5], [0, 0]),
    "std by rows": (lambda x: x.reshape(2, 2).std(1), [5, 5, 1, 3], [0, 0, -0.5, 0.5]),
    "std where": (lambda x: ca.std(x, where=[True, True, False]), [5, 5, inf], [0, 0, 0]),
    "nanstd": (ca.nanstd, [5, 5, nan], [0, 0, 0]),
    "nanvar of one": (lambda x: ca.nansum(ca.nanvar(x.reshape(2, 2), 1, ddof=1)), [5, nan, 1, 3], [0, 0, -2, 2]),
    "hypot": (lambda x: ca.hypot(x[:2], x[2:]), [0, -inf, 0, 1], [0, -1, 0, 0]),
    "arctan2": (lambda x: ca.arctan2(x[:2], x[2:]), [0, 1, 0, inf], [0, 0, 0, 0]),
    "angle": (ca.angle, [0, -2], [0, 0]),
    "bases": (lambda x: x ** np.float32([0, 1, 2]), [0, 0, 0], [0, 1, 0]),
    "exponents": (lambda y: np.float32([0, 0, inf]) ** y + 0**y, [0, 2, 0], [0, 0, 0]),
    "infinite base": (lambda y: np.float32([inf]) ** y, [-1], [0]),
    "xlogy": (lambda y: special.xlogy(np.float32([0, 1]), y), [0, 2], [0, 0.5]),
    "entr": (special.entr, [0, 1], [inf, -1]),
    "tanh": (ca.tanh, [inf, -inf], [0, 0]),
    "logsumexp": (special.logsumexp, [-inf, 1, 1], [0, 0.5, 0.5]),
    "logsumexp of nothing": (special.logsumexp, [-inf, -inf], [0.5, 0.5]),
    "logsumexp of infinity": (special.logsumexp, [inf, 1000], [1, 0]),
    "logsumexp without weight": (weighted, [1, 2, 3, 3], [0, 0, 0.5, 0.5]),
    "interp for values": (interpolated, [2, 3], [1.75, 1.25]),
    "interp for points": (lambda x: ca.interp(x, [0, 1, 2, 2], [-inf, 1, 3, 7]), [-1, 1.5, 2, inf], [0, 2, 0, 0]),
}


@pytest.mark.sampled(12)
@pytest.mark.parametrize("name", POINTS)
def test_removable_and_conventional_points(name):
    function, x, expected = POINTS[name]
    assert_same(derivative(function)(np.float32(x)), np.float32(expected), ulps=16)


@pytest.mark.parametrize("ord", [2, 0.5, 1, 1.5, 3, -1, -2, inf, -inf])
def test_norms_at_zero_entries(ord):
    def norm(x):
        return ca.linalg.norm(x, ord, axis=1)

    x = np.float32([[0, 0], [0, -2]])
    assert_same(derivative(norm)(x), np.float32([[0, 0], [0, -(ord > 0)]]), ulps=32)
    corner = 0 if ord in (1, inf, -inf) else nan  # those three are linear between their corners
    at_zero_entry = 0.5 if ord == 2 else 0 if ord > 2 else corner
    assert_same(derivative(norm, 2)(x), np.float32([[corner, corner], [at_zero_entry, 0]]), ulps=32, scale=1)


def test_a_corner_leaves_the_next_order_finite():
    assert_same(derivative(lambda x: x.std() * x.sum(), 2)(np.float32([5, 5])), np.float32([0, 0]))


def test_unselected_elements_stay_out_of_every_order():
    def function(x):
        return ca.log(x, where=x > 0) * x

    x = np.float32([0, nan, -1, 2])
    assert_same(derivative(lambda x: ca.log(x, where=x > 0), 3)(x), np.float32([0, 0, 0, 0.25]), ulps=8)
    assert_same(derivative(function, 2)(x), np.float32([0, 0, 0, 0.5]), ulps=8)


@pytest.mark.parametrize("precision", ["float32", slow("float64")])
def test_beta_at_and_beside_its_zeros(precision):
    x, y = np.array(
        [[-0.5, -0.5], [0.5, -0.5], [-0.3, -0.7], [-0.3, -0.70001], [-50.5, 0.5], [2.25, -4.25]], precision
    ).T
    for order in (1, 2):
        with mp.workdps(40):
            exact = [mp.diff(mp.beta, point, (order, 0)) for point in zip(x.tolist(), y.tolist(), strict=True)]
        assert_same(derivative(special.beta, order)(x, y), np.array(exact, precision), ulps=32, scale=1)
    assert_same(derivative(lambda y: special.beta(-0.5, y))(y[:1]), np.array([-4 * np.pi], precision), ulps=32)


@pytest.mark.parametrize("view", [lambda y: y, lambda y: y.T, lambda y: y.ravel(), lambda y: y[1:]])
def test_results_of_a_jitted_call_that_share_a_storage(view):
    def both(x):
        y = x * x
        return view(y), y

    def gradient(function):
        def loss(x):
            first, second = function(x)
            return (first * first).sum() + 3 * second.sum()

        return ca.grad(loss)(ca.asarray([[1, 2], [3, 4]], "float32")).tolist()

    assert gradient(ca.jit(both)) == gradient(both)


def test_two_results_written_to_one_array():
    def last(x):
        out = ca.empty_like(x)
        return ca.divmod(x, 2, out=(out, out))[1].sum()

    value, gradient = ca.value_and_grad(last)(ca.asarray([4.5, 7], "float32"))
    assert float(value) == 1.5 and gradient.tolist() == [1, 1]
