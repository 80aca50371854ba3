import numpy as np
import pytest
from helpers import DTYPES, assert_same, check_gradients, compare, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import views

import clarrays as ca

SHAPES = [(300_007, 1), (1031, 517), (3, 70_001), (70_001, 3), (37, 9001), (9001, 37), (2, 2)]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_large_shapes(each_form, shape, axis, rng):
    host = rng.integers(-1000, 1000, shape).astype("int32")  # with many ties
    compare(lambda xp, x: (x.sum(axis), x.max(axis), x.argmax(axis), x.T.argmax(axis)), host)


@given(views(max_rank=3, sizes=(1, 2, 7, 0, 33, 70)), st.data())
@settings(max_examples=60)
def test_any_axes_of_any_view(each_form, view, data):
    rank = len(view.shape)
    axes = tuple(data.draw(st.lists(st.integers(0, rank - 1), unique=True))) if rank else ()
    keepdims = data.draw(st.booleans())
    compare(lambda xp, base: view.of(base).sum(axes, keepdims=keepdims), view.base("int32"))


@pytest.mark.sampled(3)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype, rng):
    host = sample(rng, (41, 300), dtype)
    compare(lambda xp, x: (x.max(0), x.argmin(1), x.any(0)), host)
    compare(lambda xp, x: x.sum(1), host, ulps=4, scale=0 if dtype == "float16" else 40)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "complex128"])
def test_narrow_and_wide_states_in_groups(each_form, dtype, rng):
    host = sample(rng, (301, 700), dtype)
    compare(lambda xp, x: (x.min(0), x.argmax(0), x.argmax()), host)


def test_products_and_truth(rng):
    compare(
        lambda xp, x: (x.prod(0), x.prod(dtype="int8"), x.all(1), xp.count_nonzero(x, 0)), sample(rng, (9, 70), "int8")
    )
    compare(lambda xp, x: x.prod(1), sample(rng, (70, 9), "complex64"), ulps=16)


@pytest.mark.parametrize(
    ("shape", "axis"), [((6_000_011,), 0), ((3, 2_000_003), 1), ((2_000_003, 3), 0), ((20_011, 301), 0)]
)
def test_sums_are_as_accurate_as_a_pairwise_sum(each_form, shape, axis, rng):
    for host in (np.full(shape, 0.1, "float32"), rng.random(shape, "float32")):
        exact = host.sum(axis, "float64")
        pairwise = np.ascontiguousarray(np.moveaxis(host, axis, -1)).sum(-1)
        error, numpys = (np.abs(total / exact - 1).max() for total in (ca.asarray(host).sum(axis).get(), pairwise))
        assert error <= max(2 * numpys, 2 * np.finfo("float32").eps)


def test_nan_and_infinity(each_form, rng):
    host = sample(rng, (5, 40_000))
    host[0, [30_001, 777]], host[1], host[2, 5], host[3, [9, 10]] = np.nan, -np.inf, np.inf, [np.inf, -np.inf]
    compare(lambda xp, x: (x.max(1), x.min(0), x.argmax(1), x.argmin(1), x.argmax(0), x[:4].sum(1)), host)


def test_moments(rng):
    host = sample(rng, (301, 77)) + 1000  # a one-pass variance would cancel
    exact = host.astype("float64")
    x = ca.asarray(host)
    assert_same(x.mean(0), exact.mean(0).astype("float32"), ulps=2)
    assert_same(x.std(1, ddof=1), exact.std(1, ddof=1).astype("float32"), ulps=4)
    compare(lambda xp, n: (n.mean(), n.var(0, keepdims=True)), sample(rng, (30, 7), "int8"), ulps=8)
    compare(lambda xp, z: xp.var(z, correction=1), sample(rng, 99, "complex64"), ulps=8)
    compare(lambda xp, h: h.mean(), np.full(70_000, 60, "float16"))


def test_options(rng):
    host, mask = sample(rng, (6, 7), "float64"), np.arange(7) % 3 > 0

    def options(xp, x, mask):
        return (
            *(x.sum(0, initial=5), x.max(1, where=mask, initial=-1), x.prod(where=mask), x.mean(1, where=mask)),
            *(x.var(where=mask), (x > 0).all(1, where=mask), x.argmax(keepdims=True), x.sum(1, out=x[:, 0])),
        )

    compare(options, host, mask, ulps=16, scale=1)


def test_empty_axes():
    empty = np.zeros((0, 3), "float32")
    compare(lambda xp, x: (x.sum(0), x.prod(0), x.sum(1), x.all(), x.any(0), x.max(1), x.max(initial=2)), empty)
    for name in ("max", "min", "argmax", "argmin"):
        with pytest.raises(ValueError, match=f"{name}: an empty"):
            getattr(ca, name)(empty, 0)
    with pytest.warns(RuntimeWarning):
        assert np.isnan(float(ca.mean(empty)))
    with pytest.raises(np.exceptions.AxisError):
        ca.sum(empty, 2)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "var", "std"])
def test_gradients(name, rng):
    host = sample(rng, (3, 5, 4), "float64")
    check_gradients(lambda xp, x: getattr(x.T, name)((0, 2)) ** 2 / 100, host, order=2, tolerance=1e-5)


def test_gradients_at_zeros_and_ties(rng):
    host = sample(rng, (3, 7), "float64")
    host[1, 2] = host[2, 1] = host[2, 4] = 0
    check_gradients(lambda xp, x: x.prod(1), host, order=3)
    check_gradients(lambda xp, z: z.prod(0) + z.var(), sample(rng, (3, 4), "complex128"))
    assert_same(ca.grad(ca.max)(ca.asarray([1.0, 3, 3])), [0, 0.5, 0.5])


def test_variance_about_a_given_mean():
    compare(lambda xp, x: xp.var(x, 1, mean=x[:, :1]), np.arange(8.0).reshape(2, 4))


def test_initial_is_one_number():
    with pytest.raises(ValueError, match="initial"):
        ca.sum(ca.ones(3), initial=ca.ones(3))
