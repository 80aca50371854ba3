"""The terms of a 16-bit gradient are summed in float32, and what is computed on the way does not overflow."""

import numpy as np
import pytest
import scipy.special
from helpers import assert_same

import clarrays as ca

BF16, F16 = np.dtype(ca.bfloat16), np.dtype("float16")
TWICE = np.array([0, 1, 2, 3, 3])

USES = {
    "whole": lambda w: w * 2,
    "transposed": lambda w: w.reshape(2, 2).T.ravel(),
    "slice": lambda w: w[1:] * 2,
    "gather": lambda w: w[TWICE],
    "product": lambda w: w @ ca.ones((4, 4), w.dtype),
    "broadcast": lambda w: ca.broadcast_to(w, (3, 4)) * 2,
    "windows": lambda w: ca.lib.stride_tricks.sliding_window_view(w, 2) * 2,
    "gather of windows": lambda w: ca.lib.stride_tricks.sliding_window_view(w, 2)[TWICE[:3]],
    "repeat": lambda w: ca.repeat(w, [1, 2, 0, 1]),
    "jitted": ca.jit(lambda w: w * 2),
    "branch": lambda w: ca.cond(w[0] > 0, lambda: w * 2, lambda: w * 4),
    "checkpoint": ca.checkpoint(lambda w: w * 2),
    "loop": lambda w: ca.fori_loop(0, 2, lambda _, total: total + w, ca.zeros_like(w)),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("dtype", [BF16, pytest.param(F16, marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("name", USES)
def test_many_uses(name, dtype):
    weight = 512 if dtype == BF16 else 4096

    def loss(w):
        # The last use is swept first. In 16 bits, each of the others would be too small to change its term.
        return sum(USES[name](w).astype(ca.float32).sum() * each for each in [*[1] * 12, weight])

    once = ca.grad(lambda w: USES[name](w).sum())(ca.ones(4, ca.float32)).get()
    assert_same(ca.grad(loss)(ca.ones(4, dtype)), (once * (12 + weight)).astype(dtype))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("transform", [lambda f: f, ca.jit, ca.vmap], ids=["eager", "jit", "vmap"])
def test_a_weight_that_a_python_loop_uses_300_times(transform):
    def loss(w):
        return sum(w.astype(ca.float32) for _ in range(300)).sum()

    assert_same(transform(ca.grad(loss))(ca.ones(4, BF16)), np.full(4, 300, BF16))


@pytest.mark.slow
def test_second_derivatives():
    def slope(w):
        return ca.grad(lambda w: sum((w[1:] * w[1:]).astype(ca.float32).sum() for _ in range(150)))(w)

    expected = np.array([0, 300, 300, 300], BF16)
    assert_same(ca.grad(lambda w: slope(w).sum())(ca.ones(4, BF16)), expected)
    assert_same(ca.jvp(slope, [ca.ones(4, BF16)], [ca.ones(4, BF16)])[1], expected)


def test_writes_between_the_uses():
    def loss(w):
        total = 0
        for step in range(300):
            total += w.astype(ca.float32).sum()
            if step == 1:
                w[0], w[TWICE[1:2]] = 0, 0
        return total

    assert_same(ca.grad(loss)(ca.ones(4, BF16)), np.array([2, 2, 300, 300], BF16))


def test_a_gather_rounds_its_total_once():
    weights = np.repeat(F16.type([2048, -2048, 1]), [100, 100, 3])
    gradient = ca.grad(lambda w: (w[np.zeros(203, int)] * weights).sum())(ca.zeros(4, F16))
    assert_same(gradient, F16.type([3, 0, 0, 0]))


@pytest.mark.parametrize("name", ["whole", "slice", "gather", "row sums"])
def test_one_use_makes_nothing_in_float32(name):
    w = ca.ones(100_000, BF16)
    result, pullback = ca.vjp(USES.get(name, lambda w: w.reshape(-1, 100).sum(1)), w)
    with ca.profile() as profile:
        pullback(result)
    assert profile.peak_bytes < 2.5 * w.nbytes


def assert_rounded(actual, exact):
    assert_same(actual, np.asarray(exact).astype(F16), ulps=1, scale=2**-10)


def test_softmax_of_more_values_than_float16_can_count(rng):
    host = rng.uniform(-0.1, 0.1, 80_000).astype(F16)
    x, exact = ca.asarray(host), host.astype(float)
    for name in "softmax", "log_softmax", "logsumexp":
        assert_rounded(getattr(ca.special, name)(x), getattr(scipy.special, name)(exact))
    shares = scipy.special.softmax(exact)
    assert_rounded(ca.grad(lambda x: ca.special.log_softmax(x).sum())(x), 1 - 80_000 * shares)
    assert_rounded(ca.grad(lambda x: ca.special.logsumexp(x) * 1024)(x), 1024 * shares)
    assert_rounded(ca.grad(lambda x: ca.special.softmax(x)[0] * 1024)(x)[0], 1024 * shares[0] * (1 - shares[0]))
    assert_rounded(ca.jvp(ca.special.logsumexp, [x], [ca.ones_like(x)])[1], 1)


STATISTICS = {
    "mean": lambda xp, x: x.mean(),
    "var": lambda xp, x: (x / 4).var(),
    "std": lambda xp, x: x.std(),
    "nanstd": lambda xp, x: xp.nanstd(x),
    "average": lambda xp, x: xp.average(x, weights=x),
    "norm": lambda xp, x: xp.linalg.norm(x[:1000]),
    "cov": lambda xp, x: xp.cov(x / 4, dtype=x.dtype),
    "corrcoef": lambda xp, x: xp.corrcoef(x[1:], x[:-1] + x[1:], dtype=x.dtype)[0, 1],
    "median": lambda xp, x: xp.median(x * 64),
}


@pytest.mark.parametrize(
    "name",
    [name if name in ("average", "nanstd") else pytest.param(name, marks=pytest.mark.slow) for name in STATISTICS],
)
def test_statistics_whose_sums_exceed_float16(name, rng):
    host, function = rng.integers(200, 1000, 80_000).astype(F16), STATISTICS[name]
    host[::2] = 0 if "std" in name else host[::2]
    value, gradient = ca.value_and_grad(lambda x: function(ca, x))(ca.asarray(host))
    assert_rounded(value, function(np, host.astype(float)))
    expected = ca.grad(lambda x: function(ca, x))(ca.asarray(host, ca.float32)).get()
    assert_same(gradient, expected.astype(F16), ulps=4, scale=2**-10)


@pytest.mark.slow
def test_pools_ties_and_products_beyond_float16():
    x = ca.full((1, 80_000, 1), 2, F16)
    assert_same(ca.nn.avg_pool(x, 80_000), np.full((1, 1, 1), 2, F16))
    assert_rounded(ca.grad(lambda x: ca.nn.avg_pool(x, 80_000).sum() * 1024)(x), np.full(x.shape, 1024 / 80_000))
    assert_rounded(ca.grad(lambda x: x.max() * 1024)(x), np.full(x.shape, 1024 / 80_000))
    assert_rounded(ca.jvp(ca.max, [x], [x])[1], 2)
    factors = F16.type([512, 1 / 512, 512, 1 / 512])
    assert_same(ca.grad(ca.prod)(ca.asarray(factors)), 1 / factors)
