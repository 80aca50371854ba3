"""Values at infinities, zeros and saturation, and where NaN and infinity land."""

import itertools

import numpy as np
import pytest
import scipy.special
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca
from clarrays import special

SATURATING = ["tanh", "expm1", "erf", "erfc", "expit", "ndtr"]
OTHERS = (  # noqa: SIM905
    "sqrt cbrt exp exp2 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh sinc "
    "hypot arctan2 power logaddexp logaddexp2 gamma rgamma digamma logit entr xlogy"
).split()
NOT_FINITE = [np.nan, np.inf, -np.inf]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("precision", ["float32", slow("float64")])
@pytest.mark.parametrize("name", [*SATURATING, *map(slow, OTHERS)])
def test_limits_are_exact(name, precision, each_form):
    ours, theirs = (getattr(xp, name) for xp in ((ca, np) if hasattr(np, name) else (special, scipy.special)))
    sizes = np.array([0, 1e4, 1e30, np.finfo(precision).max, np.inf, np.nan], precision)
    arrays = np.meshgrid(*[np.concatenate([sizes, -sizes])] * getattr(ours, "nin", 1))
    with np.errstate(all="ignore"):
        expected = theirs(*arrays)
    found = ours(*arrays).get()
    is_limit = np.isin(abs(expected), [0, 1, 2, np.inf])
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    np.testing.assert_array_equal(found[is_limit], expected[is_limit])
    np.testing.assert_array_equal(np.signbit(found[is_limit]), np.signbit(expected[is_limit]))


def test_complex_tanh_reaches_one():
    compare(lambda xp, z: xp.tanh(z), np.complex64([np.inf, -np.inf, 1e4, -60]))


def spoilt(rng, size, dtype):
    """Small whole numbers, so that sums are exact, among which a few are not finite."""
    values = rng.integers(-2, 3, size).astype(dtype)
    values[rng.integers(0, size, 3)] = rng.choice([*NOT_FINITE, np.inf, 1, -1], 3)
    return values


def test_convolve_begins_before_a_nan_tap():
    assert_same(ca.convolve(np.float32([2, 1, 3, 4]), np.float32([1, 2, np.nan])), np.float32([2, 5, *[np.nan] * 4]))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["float32", slow("float16"), slow("float64")])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_nan_and_infinity_land_where_numpys_do(name, mode, dtype, rng):
    for sizes in [(9, 6), (6, 9), (6, 6), (9, 1), (2, 9)] * 12:
        compare(lambda xp, a, v: getattr(xp, name)(a, v, mode), *(spoilt(rng, size, dtype) for size in sizes))


@pytest.mark.parametrize("dtype", ["int32", slow("bool"), slow("complex64")])
def test_correlate_centres_and_conjugates_as_numpy_does(dtype, rng):
    for mode, sizes in itertools.product([(), ("full",), ("same",)], [(7, 4), (4, 7), (3, 6), (4, 4), (1, 3)]):
        arrays = [sample(rng, size, dtype) for size in sizes]
        compare(lambda xp, a, v, mode=mode: xp.correlate(a, v, *mode), *arrays, ulps=4, scale=8)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("arguments", [([], [1]), ([1], []), ([[1]], [1]), ([1], [1], "some")])
def test_convolutions_need_two_vectors_and_a_mode(name, arguments):
    with pytest.raises(ValueError, match=f"{name}: needs two non-empty vectors"):
        getattr(ca, name)(*arguments)


@pytest.mark.slow
def test_complex_convolve_is_finite_where_numpys_is(rng):
    for _ in range(20):
        a, v = (spoilt(rng, size, "complex64") + np.complex64(1j) for size in (9, 6))
        found, expected = ca.convolve(a, v).get(), np.convolve(a, v)
        np.testing.assert_array_equal(np.isfinite(found), np.isfinite(expected))
        np.testing.assert_array_equal(found[np.isfinite(found)], expected[np.isfinite(found)])


@pytest.mark.slow
def test_convolve_under_jit_and_grad():
    a, v = np.float32([2, 1, 3, 4, 5]), np.float32([np.inf, 2, -1])
    assert_same(ca.jit(ca.convolve)(ca.asarray(a), ca.asarray(v)), np.convolve(a, v))
    gradients = ca.grad(lambda a, v: ca.convolve(a, v, "same").sum(), (0, 1))(a, v)
    # The infinite tap hangs over the start when it meets the first element.
    assert_same(gradients[0], np.float32([1, *[np.inf] * 4]))
    assert_same(gradients[1], np.float32([13, 15, 10]))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_gradients_of_convolve(dtype, rng):
    for mode, sizes in itertools.product(["full", "same", "valid"], [(7, 4), (3, 6), (4, 4), (1, 3)]):
        arrays = sample(rng, sizes[0], dtype), sample(rng, sizes[1], "float64")
        check_gradients(lambda xp, a, v, mode=mode: xp.convolve(a, v, mode) ** 2, *arrays, order=3, tolerance=1e-5)


def test_gradient_weighs_a_value_that_is_not_finite_as_numpy_does():
    for value, coordinates in itertools.product(NOT_FINITE, [[0.0, 1, 2, 3, 4], [0.0, 1, 3, 7, 8]]):
        compare(lambda xp, y, x: xp.gradient(y, x), np.array([1, 2, value, 4, 8]), np.array(coordinates), ulps=4)
