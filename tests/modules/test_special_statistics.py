"""The incomplete gamma and beta functions, the normal distribution's, and Bessel's, against mpmath and SciPy."""

import re

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from helpers import assert_same, compare, sample

import clarrays as ca
from clarrays import special
from clarrays._special.records import special as record
from tools import special_references as references
from tools.special_accuracy import measure_sampled, ulp_errors
from tools.special_samples import SAMPLED, gamma_arguments

each_precision = pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
each_subject = pytest.mark.parametrize("subject", SAMPLED, ids=lambda subject: subject.name)


@pytest.fixture
def own_device():
    return ca.default_device()


def exactly(function, *arrays):
    with mp.workdps(40):
        return [function(*map(mp.mpf, values)) for values in zip(*(x.tolist() for x in arrays), strict=True)]


def grid(values, count, precision):
    return [x.ravel() for x in np.meshgrid(*[np.array(values, precision)] * count)]


def nth(function, places):
    for place in places:
        function = ca.grad(lambda *arrays, inner=function: inner(*arrays).sum(), place)
    return function


@pytest.mark.sampled(9)
@each_precision
@each_subject
def test_accuracy(subject, precision):
    errors, _ = measure_sampled(subject, precision, 45 // subject.cost)
    assert errors.max() <= 16


@pytest.mark.sampled(12)
@each_precision
@each_subject
def test_edges_and_arguments_outside_the_domain(subject, precision):
    ours, theirs = getattr(special, subject.name), getattr(scipy.special, subject.name)
    arrays = grid([0.0, -0.0, 0.5, 1, 2, 3, -0.5, -1, -2, np.inf, -np.inf, np.nan], ours.nin, precision)
    with np.errstate(all="ignore"):
        assert_same(ours(*arrays), theirs(*arrays), ulps=128)  # SciPy's gammaincc(0.5, 1) is 117 off


@each_precision
def test_tails_vanish_to_positive_zero(precision):
    far = np.array([1e4, 1e30, np.finfo(precision).max, np.inf], precision)
    for name, arguments in [("ndtr", [-far]), ("erfc", [far]), ("gammaincc", [np.full_like(far, 2), far])]:
        found = getattr(special, name)(*arguments).get()
        assert not found.any() and not np.signbit(found).any(), name


@pytest.mark.slow
@each_subject
def test_scalar_kernels_agree_with_vector_ones(subject, own_device, each_form, rng):
    function, arrays = getattr(special, subject.name), subject.arguments(rng, np.finfo("float32"), 1001)
    with ca.profile() as p:
        found = function(*arrays).get()
    assert p.kernels and not any(re.search("double", kernel.source) for kernel in p.kernels)
    # Shuffled, so that each element also meets other neighbours. Built-ins may differ in their last bit.
    order = rng.permutation(found.size)
    with ca.use_device(own_device):
        again = function(*(x[order] for x in arrays)).get()
    scale = np.maximum(abs(again), subject.floor(*(x[order] for x in arrays))).astype("float32")
    with np.errstate(invalid="ignore"):
        assert ((found[order] == again) | (abs(found[order] - again) <= 4 * np.spacing(scale))).all()


@each_precision
def test_distribution_functions_rise_from_0_to_1_at_any_size(precision):
    limits = np.finfo(precision)
    sizes = np.array(
        [limits.tiny, 1e-30, 1e-8, 0.3, 1, 7, 16, 33, 1e4, 1e12, 1e30, limits.max / 3, limits.max], precision
    )
    lower, upper = (
        f(*grid(sizes, 2, precision)).get().reshape(sizes.size, -1) for f in (special.gammainc, special.gammaincc)
    )
    np.testing.assert_allclose(lower + upper, 1, rtol=8 * limits.eps)
    np.testing.assert_allclose(lower.diagonal()[-3:], 0.5, rtol=limits.eps)

    x = np.array([0, limits.tiny, 1e-30, 1e-12, 1e-4, 0.25, 0.5, 0.75, 1 - limits.epsneg, 1], precision)
    x, a, b = np.meshgrid(x, sizes, sizes, indexing="ij")
    beta = special.betainc(a, b, x).get()
    np.testing.assert_allclose(beta[5:8] + beta[7:4:-1].swapaxes(1, 2), 1, rtol=8 * limits.eps)
    for values in lower, 1 - upper, beta:
        assert values.min() >= 0 and values.max() <= 1 and np.diff(values, axis=0).min() >= -8 * limits.eps


DERIVED = {
    "erfinv": (mp.erfinv, [-0.9, 0, 0.3]),
    "erfcinv": (references.erfcinv, [1e-4, 0.3, 1.5]),
    "erfcx": (references.erfcx, [-2, 0, 0.5, 1.1, 4, 3000]),
    "log_ndtr": (references.log_ndtr, [-3000, -8, -1.6, -0.5, 0, 2, 9]),
    "ndtri": (lambda p: -mp.sqrt(2) * references.erfcinv(2 * p), [1e-4, 0.3, 0.9]),
    "i0": (lambda x: mp.besseli(0, x), [0, 1e-3, -1.2, 2.6, 30]),
    "i1": (lambda x: mp.besseli(1, x), [0, 1e-3, -1.2, 2.6, 30]),
    "i0e": (lambda x: references.scaled_besseli(0, x), [1e-3, -1.2, 9, 13, 19, 23, 28, -3000]),
    "i1e": (lambda x: references.scaled_besseli(1, x), [1e-3, -0.4, 9, 13, 19, 23, 28, -3000]),
    "j0": (lambda x: mp.besselj(0, x), [0, 1e-3, -1.2, 2.6, 29]),
    "j1": (lambda x: mp.besselj(1, x), [0, 1e-3, -1.2, 2.6, 29]),
}


@pytest.mark.sampled(6)
@pytest.mark.parametrize(
    ("precision", "orders"),
    [("float32", [1]), pytest.param("float64", [1, 2, 3], marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("name", DERIVED)
def test_gradients(name, precision, orders):
    exact, points = DERIVED[name]
    for order in orders:
        x = np.array(points, precision)
        with mp.workdps(30):
            expected = np.array([mp.chop(mp.diff(exact, point, order), 1e-28) for point in x.tolist()], precision)
        assert_same(nth(getattr(special, name), [0] * order)(x), expected, ulps=32 * 4 ** (order - 1), scale=1e-25)


@pytest.mark.slow
@each_precision
def test_gradients_far_in_the_tails(precision):
    x = np.array([-1e8, -1e5, -1000, -30, -2, -1, 0, 3, 10], precision)
    with mp.workdps(90):
        expected = [mp.diff(lambda x: mp.log(mp.ncdf(x)), point, 3) for point in x.tolist()]
    assert ulp_errors(nth(special.log_ndtr, [0] * 3)(x).get(), expected, precision).max() <= 200
    p = np.logspace(-36, -1, 30).astype(precision)
    with mp.workdps(90):
        slopes = [1 / mp.npdf(mp.sqrt(2) * mp.erfinv(2 * mp.mpf(each) - 1)) for each in p.tolist()]
    assert ulp_errors(nth(special.ndtri, [0])(p).get(), slopes, precision).max() <= 8
    assert ulp_errors(nth(special.erfcinv, [0])(2 * p).get(), [-x / mp.sqrt(8) for x in slopes], precision).max() <= 8
    assert nth(special.ndtri, [0])(np.array([0, 1], precision)).tolist() == [np.inf] * 2


def test_betainc_of_huge_parameters(rng):
    """Its step is then far narrower than the spacing of x, so few arguments fall on it."""

    def saddle_point(a, b, x):  # Lugannani and Rice's formula, whose error falls as (a + b) ** -1.5
        with mp.workdps(120):
            n = a + b
            w = mp.sign(n * x - a) * mp.sqrt(2 * (a * mp.log(a / n / x) + b * mp.log(b / n / (1 - x))))
            return mp.ncdf(w) + mp.npdf(w) * (1 / w - mp.sqrt(a * b / n) / (n * x - a))

    x, b = rng.integers(2**22, 2**24, 300_000) / 2**24, np.float32(10 ** rng.uniform(17, 24, 300_000)).astype(float)
    a = np.float32(b * x / (1 - x)).astype(float)
    distance = abs(a * (1 - x) - b * x) / np.sqrt(a * (1 - x))
    near = np.flatnonzero((distance > 0) & (distance < 10))
    a, b, x = np.float32([a, b, x])[:, near[np.argsort(b[near])][np.geomspace(1, len(near), 60).astype(int) * -1]]
    assert ulp_errors(special.betainc(a, b, x).get(), exactly(saddle_point, a, b, x), "float32").max() <= 64


def test_gradients_at_the_corner_of_the_scaled_bessel_functions():
    zero = ca.zeros(5, "float32")
    assert nth(special.i0e, [0])(zero).tolist() == [0] * 5
    assert nth(special.i1e, [0])(zero).tolist() == [0.5] * 5


@pytest.mark.slow
@each_precision
def test_gradients_of_the_incomplete_gamma_function(precision, rng):
    a, x = gamma_arguments(rng, np.finfo(precision), 8)
    in_a = exactly(references.gamma_shape_slope, a, x)
    draws = exactly(references.gamma_draw_slope, a, x)
    found = ca.grad(lambda a, x: special.gammaincc(a, x).sum(), (0, 1))(a, x)
    assert ulp_errors(found[0].get(), in_a, precision).max() <= 32
    assert ulp_errors(found[1].get(), [-p / q for p, q in zip(in_a, draws, strict=True)], precision).max() <= 16

    draw_slope = record("draw_slope", "", "gamma_draw_slope(x, y)", None, None)
    assert ulp_errors(draw_slope(a, x).get(), draws, precision).max() <= 32
    assert not draw_slope(a, 0 * x).any()

    a, x = np.array([[0.5, 1, 2, 2, np.inf, -1], [0, 0, 0, np.inf, 1, 1]], precision)
    found = ca.grad(lambda a, x: special.gammainc(a, x).sum(), (0, 1))(a, x)
    assert_same(ca.stack(found), np.array([[0, 0, 0, 0, 0, np.nan], [np.inf, 1, 0, 0, 0, np.nan]], precision))


@each_precision
def test_the_gradient_of_betainc(precision, rng):
    def density(a, b, x):
        with mp.extradps(20):
            return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)

    a, b, x = next(each for each in SAMPLED if each.name == "betainc").arguments(rng, np.finfo(precision), 15)
    slope = nth(special.betainc, [2])
    assert ulp_errors(slope(a, b, x).get(), exactly(density, a, b, x), precision).max() <= 16
    a, b, x = np.array([[0.5, 1, 2, 3, 3, 3], [3, 3, 3, 1, 2, 2], [0, 0, 0, 1, 1, 2]], precision)
    assert_same(slope(a, b, x), np.array([np.inf, 3, 0, 3, 0, np.nan], precision))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "exact", "points", "places"),
    [
        (
            "gammainc",
            lambda a, x: mp.gammainc(a, 0, x, regularized=True),
            [[0.4, 1, 2.5, 40], [0.3, 0.2, 3, 45]],
            [[1, 1], [1, 1, 1], [0, 1], [1, 0], [1, 0, 0], [0, 1, 1]],
        ),
        (
            "betainc",
            references.betainc,
            [[0.4, 1, 2.5, 40], [2, 3, 1.5, 50], [0.3, 0.05, 0.99, 0.5]],
            [[2, 2], [2] * 3],
        ),
        ("xlog1py", lambda x, y: x * mp.log1p(y), [[0, 2, -3], [0.5, 1e-9, -0.5]], [[0], [1], [0, 1], [1, 1]]),
    ],
)
def test_higher_and_mixed_gradients(name, exact, points, places):
    arrays = [ca.asarray(each, "float64") for each in points]
    for chosen in places:
        counts = [chosen.count(place) for place in range(len(arrays))]
        with mp.workdps(20):
            expected = [mp.diff(exact, point, counts, h=1e-9) for point in zip(*points, strict=True)]
        assert_same(nth(getattr(special, name), chosen)(*arrays), np.array(expected, float), ulps=256, scale=1e-9)


@pytest.mark.slow
def test_higher_gradients_at_the_ends():
    """With whole parameters these are polynomials, or those times exp(-x)."""
    zero = ca.zeros(4, "float32")
    for order, expected in (2, [-1, 1, 0, 0]), (3, [1, -2, 1, 0]):
        assert_same(nth(special.gammainc, [1] * order)(np.float32([1, 2, 3, 4]), zero), np.float32(expected))
    a, b, x = np.float32([[2, 2, 1, 1], [2, 2, 3, 3], [0, 1, 0, 1]])
    for order, expected in (2, [6, -6, -6, 0]), (3, [-12, -12, 6, 6]):
        assert_same(nth(special.betainc, [2] * order)(a, b, x), np.float32(expected), ulps=4)


def test_missing_gradients_are_refused():
    a = ca.full(6, 0.5, "float32")
    for place, name in enumerate("ab"):
        with pytest.raises(TypeError, match=f"betainc has no gradient for {name}; wrap that in stop_gradient"):
            nth(special.betainc, [place])(a, a, a)
    with pytest.raises(TypeError, match="no second derivative in a"):
        nth(special.gammaincc, [0, 0])(a, a)


@pytest.mark.slow
def test_under_transforms(rng):
    a, x = rng.uniform(0.1, 0.9, (2, 3, 41)).astype("float32")

    def chain(module, a, x):
        return module.log_ndtr(module.ndtri(module.betainc(a, 2.0, x))) + module.i0e(module.gammainc(a, x))

    expected = chain(scipy.special, a.astype(float), x.astype(float))
    step = 1e-6
    slope = np.subtract(*(chain(scipy.special, a.astype(float), x.astype(float) + h) for h in (step, -step))) / (
        2 * step
    )
    a, x = ca.asarray(a), ca.asarray(x)
    found = ca.vmap(lambda a, x: ca.jvp(lambda x: chain(special, a, x), (x,), (ca.ones_like(x),)))(a, x)
    looped = ca.grad(lambda x: ca.scan(lambda _, row: (None, chain(special, *row)), None, (a, x))[1].sum())(x)
    for ours, theirs in zip([*found, looped], [expected, slope, slope], strict=True):
        assert_same(ours, theirs.astype("float32"), ulps=64, scale=1)


def test_numpys_i0(rng):
    for x in sample(rng, (3, 41))[:, ::-2] * 20, np.int8([0, 3]), np.zeros((0, 2), "float32"):
        expected = scipy.special.i0(x.astype(float)).astype(ca.asarray(np.i0(x)).dtype)
        assert_same(ca.i0(x), expected, ulps=8)
    compare(lambda xp, x: xp.i0(x), np.float16([0, 1.5, -3]), ulps=2)
    with pytest.raises(TypeError, match="real arguments"):
        ca.i0([1j])


def test_a_narrow_kaiser_window_does_not_overflow(basic_device):
    assert_same(ca.kaiser(51, 300), np.kaiser(51, 300).astype("float32"), ulps=16, scale=1)
