"""The gamma family against mpmath, and its special values and companions against SciPy."""

import itertools
import math
import re

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from helpers import assert_same, check_gradients, sample

import clarrays as ca
from clarrays import special
from tools import derive_coefficients
from tools.special_accuracy import PRECISIONS, SUBJECTS, arguments, exact_polygamma, measure, ulp_errors

each_precision = pytest.mark.parametrize("precision", PRECISIONS)
EDGES = [0.0, -0.0, 1, 2, -1, -2, -3, -501, 0.5, -0.5, 2.5, -2.5, 200, -200.5, -201.5, -1e30, np.inf, -np.inf, np.nan]


@pytest.fixture
def own_device():
    return ca.default_device()


def exactly(function, *arrays):
    with mp.workdps(90):
        return [function(*map(mp.mpf, values)) for values in zip(*(x.tolist() for x in arrays), strict=True)]


def assert_like_scipy(actual, expected, ulps=64):
    assert_same(actual, expected, ulps, scale=1e-30)
    signed = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual.get())[signed], np.signbit(expected)[signed])


@pytest.mark.sampled(4)
@each_precision
@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.name)
def test_accuracy(subject, precision):
    for side in (1, -1):
        errors, _ = measure(subject, arguments(precision, side, 50))
        assert errors.max() <= 8


@pytest.mark.parametrize("subject", [SUBJECTS[0], *SUBJECTS[2:6]], ids=lambda subject: subject.name)
def test_scalar_kernels_give_the_same_bits_as_vector_ones(subject, own_device, each_form):
    x = np.concatenate([arguments("float32", side, 2000) for side in (1, -1)])
    with ca.profile() as p:
        found = subject.call(special, ca.asarray(x)).get()
    assert all(not re.search(r"double|\b[lt]gamma\(", kernel.source) for kernel in p.kernels)
    # Shuffled, so that each element also meets other neighbours.
    order = np.random.default_rng(0).permutation(x.size)
    with ca.use_device(own_device):
        assert_same(subject.call(special, ca.asarray(x[order])), found[order])


@pytest.mark.sampled(1)
@each_precision
@pytest.mark.parametrize("n", [0, 2, 10])
def test_beside_negative_roots(n, precision):
    with mp.workdps(45):
        brackets = [(-k - 0.99, -k - 0.01) for k in (0, 1, 2, 40)]
        roots = [mp.findroot(lambda x: exact_polygamma(n, x), ends, solver="bisect", verify=False) for ends in brackets]
    roots = np.array(roots, precision)
    x = (roots[:, None] + np.spacing(roots)[:, None] * np.arange(-3, 4, dtype=precision)).ravel()
    exact = exactly(lambda x: exact_polygamma(n, x), x)
    assert ulp_errors(special.polygamma(n, x).get(), exact, precision, floor=1).max() <= 32


@pytest.mark.sampled(5)
@each_precision
@pytest.mark.parametrize(
    "name",
    ["gamma", "rgamma", "gammaln", "gammasgn", "digamma", "erf", "erfc", "expit", "logit", "entr", "ndtr", "loggamma"],
)
def test_poles_zeros_and_infinities(name, precision):
    x = np.array(EDGES, precision)
    expected = getattr(scipy.special, name)(x)
    if name == "gammaln":
        expected[x == -np.inf] = np.inf
    assert_like_scipy(getattr(special, name)(x), expected)


@pytest.mark.sampled(1)
@each_precision
def test_known_values(precision):
    whole = np.arange(1, 24 if precision == "float64" else 15)
    assert special.gamma(whole.astype(precision)).tolist() == [math.factorial(n - 1) for n in whole]
    beside_pole = np.nextafter(np.array([-2], precision), 0)
    assert special.psi(beside_pole).item() == pytest.approx(float(mp.digamma(beside_pole.item())), rel=1e-7)
    assert special.trigamma(np.array([2], precision)).item() == pytest.approx(
        0.6449340668482264, rel=2 * float(np.finfo(precision).eps)
    )


@pytest.mark.slow
@each_precision
def test_polygamma_of_an_array_of_orders(precision):
    # SciPy cancels badly midway between poles.
    n, x = np.arange(5)[:, None], np.array([x for x in EDGES if x not in (-0.5, -2.5, -200.5, -201.5)], precision)
    assert_like_scipy(special.polygamma(n, x), scipy.special.polygamma(n, x).astype(precision))
    assert np.isnan(special.polygamma(ca.asarray([-1, 0.5, np.inf, np.nan]), x[2:3]).get()).all()

    # Here n! alone overflows.
    n, x = np.array([40, 200, 200, 30, 31, 10**5]), np.array([100, 75, -0.3, -10.5, -2.25, 36790], precision)
    exact = exactly(
        lambda n, x: (-1) ** (n + 1) * mp.factorial(n) * mp.nsum(lambda k: (x + k) ** -(n + 1), [0, 2000]), n, x
    )
    errors = ulp_errors(special.polygamma(n, x).get(), exact, precision)
    assert (errors <= 8 + n / 10).all()


@pytest.mark.parametrize("n", [-1, 0.5, np.float32(-2), np.nan, np.inf, 1j])
def test_polygamma_refuses_a_bad_order(n):
    with pytest.raises(ValueError, match="order n"):
        special.polygamma(n, ca.ones(3))


@pytest.mark.slow
@each_precision
def test_beta_where_one_argument_dwarfs_the_other(precision, rng):
    top = np.finfo(precision).maxexp - 3
    a = np.concatenate([np.exp2(rng.uniform(-top, top, 60)), rng.uniform(0, 30, 120), rng.uniform(-9, 9, 180)])
    b = np.concatenate([np.exp2(rng.uniform(-top, top, 120)), rng.uniform(0, 30, 60), rng.uniform(-9, 9, 60)])
    b = np.concatenate([b, np.exp2(rng.uniform(3, 18, 120)) * rng.choice([-1, 1], 120)])
    a, b = a.astype(precision), b.astype(precision)
    a, b = a[(b > 0) | (b != np.floor(b))], b[(b > 0) | (b != np.floor(b))]
    with mp.workdps(700):
        logs = [
            mp.loggamma(x) + mp.loggamma(y) - mp.loggamma(mp.mpf(x) + y)
            for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ]
        values = [mp.exp(value).real for value in logs]
    assert ulp_errors(special.betaln(a, b).get(), [value.real for value in logs], precision, floor=1).max() <= 8
    assert ulp_errors(special.beta(b, a).get(), values, precision).max() <= 32


@pytest.mark.sampled(1)
@each_precision
@pytest.mark.parametrize("name", ["beta", "betaln", "xlogy"])
def test_special_values_of_two_arguments(name, precision):
    edges = np.array([0.0, -0.0, -1, -3, 1, 2, 2.5, -2.5, -0.5, np.inf, -np.inf, np.nan], precision)
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(edges[:, None], edges)
    assert_same(getattr(special, name)(edges[:, None], edges), expected, ulps=16, scale=1)


@pytest.mark.sampled(3)
@each_precision
@pytest.mark.parametrize(
    ("name", "exact", "low", "high"),
    [
        ("erf", mp.erf, -5, 5),
        ("erfc", mp.erfc, -5, 9),
        ("expit", lambda x: 1 / (1 + mp.exp(-x)), -80, 30),
        ("logit", lambda x: mp.log(x / (1 - x)), 0, 1),
    ],
)
def test_companions(name, exact, low, high, precision, rng):
    x = np.concatenate([rng.uniform(low, high, 500), 0.5 + rng.normal(0, 1e-4, 20)]).astype(precision)
    assert ulp_errors(getattr(special, name)(x).get(), exactly(exact, x), precision).max() <= 16


DERIVED = {
    "gamma": (mp.gamma, [0.3, 2.5, 7.1, -1.3]),
    "rgamma": (mp.rgamma, [0.8, 3.3, 7.1, -1.3, 0, -2]),
    "gammaln": (lambda x: mp.loggamma(x).real, [1e-3, 2.5, 1e4, -1.3]),
    "gammasgn": (lambda x: mp.sign(mp.gamma(x)), [2.5, -1.3]),
    "digamma": (mp.digamma, [1e-3, 2.5, 1e4, -1.3]),
    "trigamma": (lambda x: mp.psi(1, x), [1e-3, 2.5, 1e4, -1.3]),
    "polygamma": (lambda x: mp.psi(3, x), [0.1, 2.5, 300, -1.3]),
    "multigammaln": (lambda x: sum(mp.loggamma(x - k / 2) for k in range(3)), [1.1, 2.5, 300]),
    "loggamma": (mp.loggamma, [1e-3, 2.5]),
    "entr": (lambda x: -x * mp.log(x), [1e-3, 0.7]),
    "ndtr": (mp.ncdf, [-2, 0.3]),
    "erf": (mp.erf, [-2, 0.3]),
    "erfc": (mp.erfc, [-2, 0.3, 4]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-30, 0.7, 30]),
    "logit": (lambda x: mp.log(x / (1 - x)), [1e-3, 0.7]),
}
OF_TWO = {"beta": mp.beta, "betaln": lambda x, y: mp.log(abs(mp.beta(x, y))), "xlogy": lambda x, y: x * mp.log(y)}


def _nth(function, places):
    for place in places:
        function = ca.grad(lambda *arrays, inner=function: inner(*arrays).sum(), place)
    return function


@pytest.mark.sampled(5)
@each_precision
@pytest.mark.parametrize("name", DERIVED)
def test_gradients_to_third_order(name, precision):
    exact, points = DERIVED[name]
    function = {"polygamma": lambda x: special.polygamma(3, x), "multigammaln": lambda x: special.multigammaln(x, 3)}
    x = np.array(points, precision)
    for order in (1, 2, 3):
        with mp.workdps(25):
            expected = np.array([mp.diff(exact, point, order) for point in x.tolist()], precision)
        assert_same(_nth(function.get(name) or getattr(special, name), [0] * order)(x), expected, ulps=64, scale=1e-25)


@pytest.mark.sampled(1)
@each_precision
@pytest.mark.parametrize("name", OF_TWO)
def test_mixed_gradients_to_third_order(name, precision):
    x, y = np.array([0.4, 6.5, -1.3], precision), np.array([2.5, 9.25, 3.4], precision)
    for order in (1, 2, 3):
        for places in itertools.combinations_with_replacement((0, 1), order):
            counts = places.count(0), places.count(1)
            with mp.workdps(20):
                expected = [mp.diff(OF_TWO[name], point, counts) for point in zip(x.tolist(), y.tolist(), strict=True)]
            found = _nth(getattr(special, name), places)(ca.asarray(x), ca.asarray(y))
            assert_same(found, np.array(expected, precision), ulps=128, scale=1e-3)


def test_the_gradients_of_betaln_where_one_argument_dwarfs_the_other():
    a, b = (
        np.float32([1e7, 3e8, 1, 3.9, 4.1, 0.5, 1e4, -1.3]),
        np.float32([2.5, 0.5, 1e-8, 1e-7, 1e-7, 1e-6, 0.01, 1e-5]),
    )
    for n in (0, 1, 2):
        expected = exactly(lambda a, b, n=n: mp.psi(n, a) - mp.psi(n, a + b), a, b)
        assert_same(_nth(special.betaln, [0] * (n + 1))(a, b), np.float32(expected), ulps=16)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_sums_of_exponentials(name, rng):
    ours, theirs = getattr(special, name), getattr(scipy.special, name)
    x = sample(rng, (37, 1003)) * 100
    for axis in (None, 0, -1):
        assert_same(ours(x, axis=axis), theirs(x, axis=axis), ulps=8, scale=1)
    edges = np.float32([[np.inf, 1], [-np.inf, -np.inf], [np.nan, 1], [-np.inf, 1], [1e30, 1e30], [0, -40]])
    with np.errstate(all="ignore"):
        assert_same(ours(edges, axis=1), theirs(edges, axis=1), ulps=8)

    small = np.array([[0.5, -1, 0.5], [2, 0.25, -3]])
    check_gradients(lambda xp, x: (ours if xp is ca else theirs)(x, axis=1), small, order=3)
    third = _nth(lambda x: ours(x, axis=1)[..., 0] ** 2, [0, 0, 0])
    assert_same(third(small.astype("float32")), third(small).get().astype("float32"), ulps=64, scale=1)


def test_logsumexp_with_weights(rng):
    a, b = sample(rng, (37, 5)), sample(rng, 5)
    for ours, theirs in zip(*(m.logsumexp(a, 1, b, True, True) for m in (special, scipy.special)), strict=True):
        assert_same(ours, theirs, ulps=64, scale=1)
    for a, b in [
        ([np.inf, 1], [0, 1]),
        ([1, 1], [1, -1]),
        ([1, 2], [1, -1]),
        ([1000, 1], [0, 2]),
        ([], None),
        (3, None),
    ]:
        assert_same(special.logsumexp(a, b=b), scipy.special.logsumexp(a, b=b), ulps=4)
    modules = {ca: special, np: scipy.special}
    check_gradients(
        lambda xp, a, b: modules[xp].logsumexp(a, b=b), np.array([0.5, 2, 1]), np.array([1.0, 0, 3]), order=2
    )


def test_multigammaln(rng):
    a = sample(rng, (3, 5), "float64") + 5
    assert_same(special.multigammaln(a, 4), scipy.special.multigammaln(a, 4), ulps=8)
    for d, message in [(20, "must exceed"), (1.5, "whole number")]:
        with pytest.raises(ValueError, match=message):
            special.multigammaln(a, d)


@pytest.mark.slow
def test_dtypes_and_options(rng):
    x = ca.asarray(sample(rng, 100) + 3)
    assert special.gammaln(ca.arange(3)).dtype == ca.ones(1).dtype
    assert special.lbeta(x, 2).dtype == special.polygamma(np.arange(100), x).dtype == "float32"
    out = ca.zeros((2, 100), "float32")
    assert special.lgamma(x, out=out[::-1], where=x > 3).shape == (2, 100)
    assert_same(out[0], np.where(x.get() > 3, scipy.special.gammaln(x.get()), 0), ulps=8)
    for bad in (
        lambda: special.gamma(x + 1j),
        lambda: special.gamma(x, out=ca.zeros(100, int)),
        lambda: special.softmax(x * 1j),
    ):
        with pytest.raises(TypeError):
            bad()


def test_without_float64(basic_device):
    assert_same(special.digamma([1, 2]), scipy.special.digamma(np.float32([1, 2])), ulps=8)


@pytest.mark.slow
@pytest.mark.parametrize("family", derive_coefficients.FAMILIES)
def test_the_committed_coefficients_are_the_derived_ones(family):
    committed = derive_coefficients.path(family, "float32").read_text(encoding="utf-8")
    assert committed == derive_coefficients.source(family, "float32")
