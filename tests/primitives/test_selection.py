"""`partition`, `argpartition`, `top_k`, and the quantiles of rows that are long enough to be selected from."""

import warnings

import numpy as np
import pytest
from helpers import assert_same, compare, sample
from test_sorting import with_ties

import clarrays as ca

# For the sorting network, for one group a row, and for several.
SHAPES = [(103, 37), (3, 9001), (2, 70_001)]


def largest_first(x, axis=-1):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # one for all NaNs, and one for both zeros
    return np.argsort(-ranks, axis, stable=True)


def check_partition(x, kth, axis=-1, on_device=None):
    on_device = ca.asarray(x) if on_device is None else on_device
    order, values = ca.argpartition(on_device, kth, axis).get(), ca.partition(on_device, kth, axis).get()
    assert values.tobytes() == np.take_along_axis(x, order, axis).tobytes()
    order, expected = (np.moveaxis(y, axis or 0, -1) for y in (order, np.argsort(x, axis, stable=True)))
    assert_same(ca.asarray(order[..., kth]), expected[..., kth])
    for k in np.ravel(kth):
        assert np.array_equal(np.sort(order[..., :k]), np.sort(expected[..., :k]))
    assert np.array_equal(np.sort(order), np.sort(expected))


def check_top_k(x, k, axis=-1, on_device=None):
    values, indices = ca.top_k(x if on_device is None else on_device, k, axis)
    expected = largest_first(x, axis).take(range(k), axis)
    assert_same(indices, expected)
    assert values.dtype == x.dtype and values.tobytes() == np.take_along_axis(x, expected, axis).tobytes()


def check_everything(x):
    length = x.shape[-1]
    for kth in (length // 3, [-1, 0, length // 2, 5, 5, -7]):
        check_partition(x, kth)
    for k in (1, 30, length // 2):
        check_top_k(x, k)
    q = [0, 0.4, 0.401, 1]
    with warnings.catch_warnings(action="ignore"):
        compare(lambda xp, x: [f(x, q, -1, method="lower") for f in (xp.quantile, xp.nanquantile)], x)


def test_rows_of_each_length(each_form, rng):
    for shape in SHAPES:
        x = sample(rng, shape, "float32")
        # In sorted rows, one chunk has all the candidates.
        for values in (x, np.sort(x), with_ties(rng, shape, "float32"), np.ones_like(x)):
            check_partition(values, [shape[1] // 3, -2])
            check_top_k(values, 30)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32"])
def test_dtypes(dtype, each_form, rng):
    for shape in SHAPES[1:]:
        check_everything(with_ties(rng, shape, dtype))


@pytest.mark.slow
def test_64_bit_indices(each_form, wide_indices, rng):
    check_partition(with_ties(rng, SHAPES[-1], "float32"), [9, 40_000])


@pytest.mark.slow
def test_axes_views_and_what_is_sorted_instead(rng):
    x = with_ties(rng, (150, 3, 160), "float32")
    for axis in (0, 1, None):
        check_partition(x[::-1, :, 1::2], [1, -1], axis, ca.asarray(x)[::-1, :, 1::2])
        check_top_k(x[::-1, :, 1::2], 2, axis, ca.asarray(x)[::-1, :, 1::2])
    check_top_k(x[1:], 160, on_device=ca.asarray(x)[1:])
    for count in (16, 17):
        check_partition(x.reshape(5, -1), np.arange(count) * 800)
    z = rng.integers(0, 5, (2, 100)) + 1j * rng.integers(0, 5, (2, 100))
    check_partition(z, 40)
    check_top_k(z, 40)


@pytest.mark.slow
def test_medians_and_interpolation(rng):
    x = sample(rng, (4, 5000), "float32")
    x[1, 7], x[2], x[3, ::3] = np.nan, np.nan, np.nan
    with warnings.catch_warnings(action="ignore"):
        compare(lambda xp, x: [xp.median(x, 1), xp.nanmedian(x, 1), xp.nanmedian(x)], x, ulps=4, scale=1)
        compare(lambda xp, x: [f(x, [5, 50], 1) for f in (xp.percentile, xp.nanpercentile)], x, ulps=4, scale=1)
    zeros = np.repeat(np.float32([-1e-45, -0.0, 1]), 1000)
    assert ca.quantile(zeros, [0.2, 0.5], method="lower").tobytes() == zeros[[0, 1000]].tobytes()


def test_empty_arrays():
    for shape, k in [((0, 5000), 3), ((3, 0), 0), ((3, 5000), 0)]:
        check_top_k(np.ones(shape, "float32"), k)
    for shape in [(0, 5000), (3, 0)]:
        compare(lambda xp, x: [xp.partition(x, 2), xp.argpartition(x, 2)], np.ones(shape, "float32"))


@pytest.mark.parametrize("name", ["partition", "argpartition"])
def test_numpys_errors(name):
    for error, kth, options in [
        (ValueError, 100, {}),
        (ValueError, [0, -101], {}),
        (ValueError, [[1]], {}),
        (ValueError, 1, {"kind": "quicksort"}),
        (TypeError, 1, {"kind": None}),
        (TypeError, 1.0, {}),
        (np.exceptions.AxisError, 1, {"axis": 1}),
    ]:
        for xp in (np, ca):
            with pytest.raises(error):
                getattr(xp, name)(xp.ones(100, "float32"), kth, **options)


def test_top_k_refuses_bad_arguments():
    for error, k, axis in [
        (ValueError, 4, 0),
        (ValueError, -1, 0),
        (TypeError, 1.0, 0),
        (np.exceptions.AxisError, 1, 1),
    ]:
        with pytest.raises(error):
            ca.top_k(ca.ones(3, "float32"), k, axis)


def test_launches_memory_and_programs(each_form):
    sources = []
    for shape, launches in [((300, 5001), 3), ((1, 1_000_003), 8), ((40, 7777), 3)]:
        x = ca.ones(shape, "float32")
        with ca.profile() as p:
            ca.top_k(x, 10)
        assert len(p.kernels) <= launches and p.peak_bytes <= x.nbytes / 4
        sources.append({kernel.source for kernel in p.kernels})
        with ca.profile() as p:
            ca.partition(x, 10)
        assert len(p.kernels) < launches and p.peak_bytes <= 1.25 * x.nbytes
    assert sources[0] == sources[2] and sources[0] <= sources[1]


@pytest.mark.slow
def test_jit_and_vmap(rng):
    def everything(x, kth, q):
        return *ca.top_k(x, 5), ca.partition(x, kth), ca.argpartition(x, kth), ca.nanquantile(x, q, -1), ca.median(x)

    hosts = sample(rng, (3, 2, 40_001), "float32"), np.array([7, -9, 20_000]), np.array([0.1, 0.5, 0.9])
    arrays = [ca.asarray(host) for host in hosts]
    for axes in [(0, 0, 0), (0, None, None), (None, 0, 0)]:
        examples = [
            everything(*(y[0 if axis is None else i] for y, axis in zip(arrays, axes, strict=True))) for i in range(3)
        ]
        given = [y[0] if axis is None else y for y, axis in zip(arrays, axes, strict=True)]
        for found, *expected in zip(ca.vmap(everything, axes)(*given), *examples, strict=True):
            assert_same(found, np.stack([y.get() for y in expected]))
    compiled = ca.jit(everything)
    for i in range(3):
        given = [y[i] for y in arrays]
        for found, expected in zip(compiled(*given), everything(*given), strict=True):
            assert_same(found, expected.get(), ulps=4, scale=1)
    with pytest.raises(ValueError, match="out of bounds"):
        compiled(arrays[0][0], ca.asarray([40_001])[0], arrays[2][0])[2].get()


@pytest.mark.slow
def test_gradients_go_to_the_elements_that_a_stable_sort_picks(rng):
    host, weights = rng.integers(0, 50, (2, 3001)).astype("float32"), sample(rng, (2, 3001), "float32")
    x, ascending = ca.asarray(host), np.argsort(host, stable=True)
    for function, order in [
        (lambda x: ca.top_k(x, 9)[0], largest_first(host)[:, :9]),
        (lambda x: ca.top_k(x, 2500)[0], largest_first(host)[:, :2500]),
        (lambda x: ca.partition(x, 700), ca.argpartition(x, 700).get()),
        (lambda x: ca.median(x, 1, keepdims=True), ascending[:, 1500:1501]),
        (lambda x: ca.quantile(x, 0.25, 1, keepdims=True), ascending[:, 750:751]),
    ]:
        used, expected = weights[:, : order.shape[1]], np.zeros_like(host)
        np.put_along_axis(expected, order, used, 1)
        gradient = ca.grad(lambda x, f=function, w=used: (f(x) * w).sum())
        assert_same(gradient(x), expected)
        assert_same(ca.jvp(function, (x,), (ca.asarray(weights),))[1], np.take_along_axis(weights, order, 1))
    assert_same(ca.jit(ca.vmap(gradient))(x[None])[0], expected)
