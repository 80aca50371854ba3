"""The rules for a histogram's bins, weighted quantiles and covariances, and the ends of `gradient`."""

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("rule", ["auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt"])
def test_rules_for_bins(rule, rng):
    skewed = rng.gamma(2, size=500)
    for x, ends in [(skewed, None), (skewed, (1, 4)), (skewed, (-2, -1)), (np.ones(5), None), (skewed[:0], None)]:
        compare(lambda xp, x, ends=ends: xp.histogram(x, rule, ends), x, ulps=4, scale=1)


def test_bins_of_integers_and_of_outliers(rng):
    for x in np.int8([-128, 127, 3, 4, 4]), rng.integers(0, 3, 500, "int8"), np.r_[rng.normal(size=499), 1e6]:
        compare(lambda xp, x: xp.histogram_bin_edges(x, "auto"), x, ulps=4, scale=100)


def test_rules_that_are_refused():
    x = ca.asarray([1.0, 2.0, 4.0])
    for error, message, call in [
        (ValueError, "the rules are", lambda: ca.histogram(x, "best")),
        (TypeError, "no weights", lambda: ca.histogram(x, "auto", weights=x)),
        (ValueError, "finite", lambda: ca.histogram(x * np.inf, "auto")),
        (TypeError, "on the host", lambda: ca.jit(lambda x: ca.histogram(x, "auto"))(x)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert ca.grad(lambda x: ca.histogram_bin_edges(x, "sturges")[-1])(x).tolist() == [0, 0, 1]


def weighted_quantiles(xp, x, w):
    q, options = [0, 0.25, 0.5, 0.9, 1], {"method": "inverted_cdf"}
    return [
        xp.quantile(x, q, 1, weights=w, **options),
        xp.nanquantile(x, q, 1, weights=w, keepdims=True, **options),
        xp.percentile(x, 30, 1, weights=w[0], **options),
        xp.nanpercentile(x, [[10, 50]], weights=w, **options),
    ]


def test_weighted_quantiles(rng):
    x, w = sample(rng, (3, 20), "float64"), rng.integers(0, 3, (3, 20)).astype(float)
    x[1, 4], w[0, x[0].argmin()], w[0, x[0].argmax()] = np.nan, 0, 0
    compare(weighted_quantiles, x, w)

    def median(xp, x, w):
        return xp.quantile(x, 0.5, -1, method="inverted_cdf", weights=w)

    assert_same(ca.jit(ca.vmap(lambda x, w: median(ca, x, w)))(x, w), median(np, x, w))
    check_gradients(lambda xp, x: median(xp, x, w), np.nan_to_num(x))
    x[2] = np.nan
    assert np.isnan(ca.nanquantile(x, 0.5, 1, method="inverted_cdf", weights=w).get()).tolist() == [0, 0, 1]


def test_bad_weights():
    x = ca.asarray([1.0, 2.0, 4.0])
    for weights in [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1], [1, 1]:
        with pytest.raises(ValueError, match="weights"):
            ca.quantile(x, 0.5, 0, method="inverted_cdf", weights=weights)
    with pytest.raises(ValueError, match="inverted_cdf"):
        ca.quantile(x, 0.5, weights=x)
    for options in {"fweights": [1, 1.5, 1]}, {"fweights": [1, 1]}, {"aweights": [1, -1, 1]}, {"aweights": [0, 0, 0]}:
        with pytest.raises(Exception) as theirs:
            np.cov(x.get(), **options)
        with pytest.raises(theirs.type, match="weights"):
            ca.cov(x, **options)


def test_weighted_covariances(rng):
    x, a, f = sample(rng, (3, 20), "float64"), rng.random(20), rng.integers(0, 4, 20)

    def covariances(xp, x, a):
        return [xp.cov(x, fweights=f), xp.cov(x[0], x[1], aweights=a), xp.cov(x.T, None, False, False, 2, f, a)]

    compare(covariances, x, a, ulps=64, scale=1)
    check_gradients(lambda xp, x, a: covariances(xp, x, a)[2], x, a)


def test_second_order_ends(rng):
    f, places = sample(rng, (3, 20), "float64"), rng.uniform(0.5, 2, 20).cumsum()
    compare(lambda xp, f, x: xp.gradient(f, 0.5, x, edge_order=2), f, places, ulps=64, scale=1)
    check_gradients(lambda xp, f, x: xp.gradient(f, x, axis=1, edge_order=2), f, places)
    for order, message in [(2, "3 values"), (3, "1 or 2")]:
        with pytest.raises(ValueError, match=message):
            ca.gradient(f[:2], edge_order=order)
