"""Sorting, and what is built on it."""

import warnings

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca

METHODS = (
    "linear lower higher midpoint nearest inverted_cdf averaged_inverted_cdf closest_observation "
    "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
)


def with_ties(rng, shape, dtype):
    x = sample(rng, shape, dtype)
    flat = x.reshape(-1)
    flat[::3] = rng.choice(flat[:7], flat[::3].size)
    if x.dtype.kind in "fc":
        flat[::5] = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf], flat[::5].size)
    if x.dtype.kind == "c":
        flat.imag[::7] = np.nan
    return x


def check_sort(x, axis=-1):
    assert_same(ca.argsort(x, axis), np.argsort(x, axis, stable=True))
    # The bits tell the zeros and the NaNs apart, and so whether the sort is stable.
    assert ca.sort(x, axis).tobytes() == np.sort(x, axis, stable=True).tobytes()


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "float16", "float32", "complex128"])
def test_short_and_long_rows(dtype, each_form, rng):
    for shape in [(1003, 37), (3, 9001)]:
        check_sort(with_ties(rng, shape, dtype))


def test_every_axis_and_length(each_form, rng):
    for length in (0, 1, 2, 9, 64, 65, 300, 2048, 2049, 6144, 6145, 140_001, 500_009):
        check_sort(with_ties(rng, length, "float32") if length else np.empty(0, "float32"))
    x = with_ties(rng, (5, 70, 3), "float32")
    for axis in (0, 1, None):
        check_sort(x, axis)
    assert_same(ca.sort(ca.asarray(x.ravel())[3:]), np.sort(x.ravel()[3:]))


def test_memory_is_in_proportion_to_the_rows(each_form):
    for length in (65, 2049):
        x = ca.ones((300, length), "int8")
        with ca.profile() as p:
            ca.sort(x)
        assert p.peak_bytes <= 3 * x.nbytes


@pytest.mark.slow
def test_64_bit_indices(each_form, wide_indices, rng):
    check_sort(with_ties(rng, (2, 4001), "float32"))


@pytest.mark.parametrize("length", [50, 5000])
def test_descending_is_stable_with_nan_last(length, each_form, rng):
    x = with_ties(rng, length, "float32")
    assert_same(ca.argsort(x, descending=True), np.argsort(-x, stable=True))
    assert_same(ca.sort(x, descending=True), -np.sort(-x))


def test_in_place_under_jit_and_differentiated(rng):
    host = sample(rng, (4, 100), "float64")
    x = ca.asarray(host)
    ca.jit(lambda x: x[::2].sort())(x)
    host[::2].sort()
    assert_same(x, host)
    check_gradients(lambda xp, x: xp.sort(x, 0) * xp.median(x) + xp.quantile(x, 0.3, 1)[:, None], host, order=2)


def test_partition_and_lexsort(rng):
    x, keys = sample(rng, 100), rng.integers(0, 3, (3, 4, 50))
    compare(lambda xp, x, keys: [xp.partition(x, 7)[7], x[xp.argpartition(x, -2)[-2]], xp.lexsort(keys)], x, keys)
    with pytest.raises(ValueError, match="out of bounds"):
        ca.partition(x, 100)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_searching_and_sets(dtype, rng):
    x, y = with_ties(rng, (30, 41), dtype), with_ties(rng, 777, dtype)
    y[:100] = x.ravel()[:100]

    def everything(xp, x, y):
        found = [xp.searchsorted(xp.sort(y), x.T, side) for side in ("left", "right")]
        found += [xp.searchsorted(y, x, sorter=xp.argsort(y, stable=True)), xp.searchsorted(y[:0], x)]
        return [*found, xp.isin(x, y), xp.isin(x, y[:0], invert=True), *xp.unique_all(x)]

    compare(everything, x, y)
    x, y = (np.nan_to_num(part) if dtype == "complex128" else part for part in (x, y))
    compare(lambda xp, x: xp.unique(x, True, True, True), x)
    compare(lambda xp, x, y: [xp.union1d(x, y), xp.intersect1d(x, y), xp.setdiff1d(x, y)], x, y)


def test_unique_slices_and_mixed_integers(rng):
    x = rng.integers(0, 2, (40, 2, 2))
    for axis in (0, 1):
        compare(lambda xp, x, axis=axis: xp.unique(x, True, True, True, axis), x)
    compare(lambda xp, x: xp.unique(x[:0], True, True, True), x)
    assert ca.isin(np.array([2**62 + 1, -1, 5]), np.uint64([2**62, 2**64 - 1, 5])).tolist() == [False, False, True]
    compare(lambda xp, x: [xp.digitize(x, [0, 1]), xp.digitize(x, [1, 0], right=True)], x)


@pytest.mark.parametrize("method", METHODS.split())
def test_quantile_methods(method, rng):
    x, q = sample(rng, (6, 20), "float64"), [0, 0.1, 0.25, 0.5, 0.625, 0.99, 1]
    compare(lambda xp, x: xp.quantile(x, q, 1, method=method), x, ulps=16, scale=1)
    x[rng.random(x.shape) < 0.2] = np.nan
    compare(lambda xp, x: xp.nanquantile(x, q, 1, method=method), x, ulps=16, scale=1)


@pytest.mark.parametrize("name", ["median", "nanmedian", "percentile", "nanpercentile"])
def test_quantile_shapes_and_dtypes(name, rng):
    x = sample(rng, (4, 5, 6))
    x[0, 0], x[1, 1, 1], x[2, 2] = np.nan, np.nan, 1
    q = [30] * name.endswith("percentile")
    with warnings.catch_warnings(action="ignore"):
        for axis, keepdims in [(None, False), (2, False), ((0, 2), True)]:
            for values in (x, np.arange(120).reshape(x.shape) % 7):
                options = {"axis": axis, "keepdims": keepdims}
                compare(lambda xp, x, o=options: getattr(xp, name)(x, *q, **o), values, ulps=4, scale=1)


def test_quantiles_refuse_bad_arguments():
    for q, method in [(1.5, "linear"), (np.nan, "linear"), (ca.asarray([-0.1]), "linear"), (0.5, "best")]:
        with pytest.raises(ValueError, match="quantile"):
            ca.quantile(ca.ones(3), q, method=method)
    assert float(ca.median([1, np.inf, np.inf, np.inf])) == np.inf and np.isnan(float(ca.median([])))
