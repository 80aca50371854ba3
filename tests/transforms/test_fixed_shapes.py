"""`histogram` under `jit`, and the advice for functions whose shapes depend on data."""

import numpy as np
import pytest
from helpers import assert_same, sample

import clarrays as ca

histogram = ca.jit(ca.histogram)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_histogram_finds_its_range(dtype):
    spread = sample(np.random.default_rng(0), 101, dtype)
    for x in (spread, (np.arange(101) * 7).astype(dtype), np.full(101, 3, dtype)):
        wide = x.astype("int64") if dtype == "int32" else x  # on Windows, NumPy's own range of int32 overflows
        for ours, theirs in zip(histogram(x), np.histogram(wide), strict=True):
            assert_same(ours, theirs)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_histogram_refuses_a_range_that_is_not_finite(value):
    with pytest.raises(ValueError, match="finite"):
        histogram(np.array([*range(100), value], "float32"))


@pytest.mark.parametrize(
    ("function", "spelling"),
    [
        (lambda x: ca.bincount(x, minlength=5), "add.at"),
        (lambda x: np.nonzero(x), "argsort"),
        (lambda x: ca.where(x > 0), "argsort"),
        (lambda x: ca.argwhere(x), "argsort"),
        (lambda x: ca.compress(x > 0, x), "where"),
        (lambda x: ca.unique(x), "distinct"),
        (lambda x: ca.intersect1d(x, x), "isin"),
        (lambda x: x.repeat(x), "searchsorted"),
    ],
)
def test_a_refusal_shows_a_spelling_that_works(function, spelling):
    with pytest.raises(TypeError, match=rf"(?s)line {function.__code__.co_firstlineno} of .*\n.*\n.*{spelling}"):
        ca.jit(function)(ca.arange(5))


@pytest.mark.slow
def test_those_spellings_work():
    @ca.jit
    def spelled(x):
        counts, s = ca.zeros(5, int), ca.sort(x)
        ca.add.at(counts, x, 1)
        repeated = x[ca.searchsorted(x.cumsum(), ca.arange(8), side="right")]
        return counts, ca.argsort(~(x > 0), axis=None), s[0] + s[1:][s[1:] != s[:-1]].sum(), repeated

    x = np.array([2, 0, 3, 0, 3])
    counts, positions, distinct_total, repeated = spelled(x)
    assert_same(counts, np.bincount(x, minlength=5))
    assert_same(positions[:3], np.flatnonzero(x))
    assert_same(distinct_total, np.unique(x).sum())
    assert_same(repeated, x.repeat(x))
