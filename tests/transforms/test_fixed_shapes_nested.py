"""Masks and slices that depend on data, inside `vmap`, loops and branches."""

import numpy as np
import pytest
from helpers import assert_same, sample

import clarrays as ca

X = sample(np.random.default_rng(11), (3, 13))
STARTS = np.array([1, 8, 4])


def update(x, i):
    view = x[i - 1 : i + 2]
    x[x > 0] = np.sqrt(x[x > 0]) - x[x < 0].mean()
    view *= x[i + 3 : i : -1]
    return x[i : i + 4]


def by_example():
    x = X.copy()
    return np.stack([update(row, i) for row, i in zip(x, STARTS, strict=True)]), x


@pytest.mark.slow
@pytest.mark.parametrize(
    "mapped",
    [ca.jit(ca.vmap(update)), *(pytest.param(ca.vmap(f), marks=pytest.mark.slow) for f in (update, ca.jit(update)))],
)
def test_each_example_has_its_own_mask_and_start(mapped):
    x = ca.asarray(X)
    for ours, theirs in zip((mapped(x, ca.asarray(STARTS)), x), by_example(), strict=True):
        assert_same(ours, theirs, 16, scale=1)
    with pytest.raises(IndexError, match="out of bounds"):
        mapped(x, ca.asarray([1, 12, 4]))


def test_nested_batches_of_a_shared_array():
    x, starts = ca.asarray(X[0]), np.array([[0, 5, 2], [7, 1, 9]])
    windows = ca.vmap(ca.vmap(lambda i: x[i : i + 4]))
    for function in (windows, ca.jit(windows)):
        assert_same(function(ca.asarray(starts)), X[0][starts[..., None] + np.arange(4)])


@pytest.mark.parametrize(
    ("function", "spelling"),
    [
        (lambda x, i: x[x > 0], "where"),
        (lambda x, i: (x[x > 0] + x[x < 0]).sum(), "one mask"),
        (lambda x, i: x[i : 2 * i], "where"),
        (lambda x, i: ca.bincount(i[None]), "add.at"),
    ],
)
def test_refusals_in_a_batch(function, spelling):
    with pytest.raises(TypeError, match=rf"(?s)line {function.__code__.co_firstlineno} of .*\n.*\n.*{spelling}"):
        ca.vmap(function)(ca.asarray(X), ca.asarray(STARTS))


@pytest.mark.slow
def test_a_histogram_for_each_example():
    counts, _ = ca.vmap(ca.histogram)(ca.asarray(X))
    assert_same(counts, np.stack([np.histogram(row)[0] for row in X]))


def looped(x):
    x = x * 1
    start = (x[0] > 100).astype(int) + 2
    early = x[start : start + 3]  # a view from outside the loop sees the writes of each step

    def step(i, total):
        total = total + early.sum()
        x[i * 3 : (i + 1) * 3] += x[i : i + 3] / 2
        x[x > 1] = np.log(x[x > 1])
        return total

    if isinstance(x, np.ndarray):
        return sum(step(i, 0) for i in range(4)) + x.sum()
    return ca.fori_loop(0, 4, step, ca.zeros((), x.dtype)) + x.sum()


@pytest.mark.slow
def test_in_a_loop():
    assert_same(ca.jit(looped)(X[0]), looped(X[0]), 64, scale=1)
    assert_same(ca.vmap(looped)(ca.asarray(X)), np.stack(list(map(looped, X))), 64, scale=1)


@pytest.mark.slow
def test_derivatives_in_a_loop():
    x, direction = X[:2].astype(float)
    slope = (looped(x + 1e-6 * direction) - looped(x - 1e-6 * direction)) / 2e-6
    assert ca.jit(ca.grad(looped))(x).get() @ direction == pytest.approx(slope)
    assert float(ca.jit(lambda x, v: ca.jvp(looped, (x,), (v,))[1])(x, direction)) == pytest.approx(slope)


def test_scan_and_cond():
    x = ca.asarray(X[0])

    def step(carry, i):
        return x[i : i + 2], ca.cond(i > 2, lambda: x[i : i + 2] + carry, lambda: carry * x[x > 0].max())

    last, results = ca.scan(step, ca.ones(2, "float32"), ca.asarray(STARTS))
    h = X[0]
    assert_same(last, h[4:6])
    assert_same(results, np.stack([np.full(2, h.max()), h[8:10] + h[1:3], h[4:6] + h[8:10]]))
    with pytest.raises(TypeError, match="is returned"):
        ca.scan(lambda carry, i: (carry, x[x > i]), ca.zeros(()), ca.asarray(STARTS))
    with pytest.raises(IndexError, match="slice 12:14"):
        ca.fori_loop(0, 13, lambda i, total: total + x[i : i + 2], ca.zeros(2, "float32"))


@pytest.mark.slow
def test_a_slice_as_the_argument_of_a_transform():
    def function(x, i):
        part = x[i : i + 3]
        x += 1
        total, _ = ca.scan(lambda total, row: (total + row, None), ca.zeros((), x.dtype), part)
        return total + ca.vmap(ca.square)(part) + ca.checkpoint(ca.negative)(part)

    part = X[0, 2:5] + 1
    assert_same(ca.jit(function)(ca.asarray(X[0]), ca.asarray(2)), part.sum() + part**2 - part, 16, scale=1)
