"""Float sums by scatter are as accurate as NumPy's."""

from contextlib import nullcontext

import numpy as np
import pytest
from conftest import disguised
from helpers import assert_same, compare

import clarrays as ca


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(params=["own", "basic"])
def with_and_without_float64(request, each_form):
    traits = {"is_serial": ca.default_device()._capabilities.is_serial, "has_float64": False, "has_atomics64": False}
    with ca.use_device(disguised(**traits)) if request.param == "basic" else nullcontext():
        yield


@pytest.mark.parametrize("dtype", ["float32", slow("float16"), slow("complex64")])
def test_weighted_histograms(dtype, with_and_without_float64, rng):
    x = rng.integers(0, 3, 1_000_003).astype("float32")
    weights = np.full(x.shape, 0.1 + 0.05j if dtype == "complex64" else 0.1, dtype)
    weights[[5, -5]], x[[5, -5]] = ([6e4, -6e4] if dtype == "float16" else [1e9, -1e9]), 1
    exact = np.array([weights[x == k].sum(dtype=np.result_type(dtype, float)) for k in range(3)])
    assert_same(ca.histogram(x, 3, (0, 3), weights=weights)[0], exact.astype(dtype), ulps=1)
    if dtype == "float32":
        for found in ca.bincount(x.astype(int), weights), ca.histogramdd([x], 3, [(0, 3)], weights=weights)[0]:
            np.testing.assert_allclose(found.get(), exact, rtol=2**-23)


@pytest.mark.sampled(1)
def test_precise_sums_under_transforms_and_beyond_the_finite(with_and_without_float64):
    def totals(weights):
        return ca.histogram(np.float32([0, 0, 1, 1, 2, 2]), 3, (0, 3), weights=weights)[0]

    weights = np.float32([np.inf, 1, np.inf, -np.inf, 1, 2])
    assert_same(ca.jit(totals)(ca.asarray(weights)), np.float32([np.inf, np.nan, 3]))
    ones = ca.ones(6, ca.float32)
    assert_same(ca.vjp(totals, ones)[1](np.float32([1, 2, 3]))[0], np.float32([1, 1, 2, 2, 3, 3]))
    assert_same(ca.jvp(totals, [ones], [ones])[1], np.float32([2, 2, 2]))


def test_a_16_bit_total_is_rounded_once(each_form):
    counts = [1, 63, 64, 130, 10_000, 2, 64, 70]
    index = np.repeat(np.arange(8), counts)
    signs = np.concatenate([np.where(np.arange(count) < count / 2, 1, -1) for count in counts])
    totals = ca.ones(8, "float16")
    ca.add.at(totals, index, (1024 * signs).astype("float16"))  # 64 of them exceed float16
    assert_same(totals, np.float16([1025, 1025, 1, 1, 1, 1, 1, 1]))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("size", [2, 100], ids=["by a copy", "by sorting"])
@pytest.mark.parametrize(
    ("name", "start", "value"),
    [
        ("add", np.float32(-1), np.float64(1 + 1e-9)),
        ("subtract", np.float16(60_000), np.float32(70_000)),
        slow("add", np.float16(-60_000), np.int64(70_000)),
        slow("subtract", np.float32(2**24), np.uint32(2**24 + 1)),
        slow("multiply", np.float32(1e30), np.float64(1e-50)),
        slow("multiply", np.float16(1e-3), np.float32(1e5)),
        slow("multiply", np.complex64(1e30j), np.complex128(1e-50j)),
        slow("add", np.complex64(1j), np.complex128(-1.000000001j)),
    ],
)
def test_values_are_not_narrowed_first(name, start, value, size, each_form):
    ca.zeros(1, np.result_type(start, value))  # skips the test if the device lacks that dtype

    def update(xp, x, index, values):
        getattr(xp, name).at(x, index, values)
        return x

    for index, values in ([1], value[None]), ([1], value.item()), (1, value):
        compare(lambda xp, x, index=index, values=values: update(xp, x, index, values), np.full(size, start))


def test_wide_values_under_transforms():
    def scaled(x, factor):
        ca.multiply.at(x, [1], factor)
        return x

    x, factor = np.float32([1, 2**100]), ca.asarray([2.0**-200], ca.float64)
    assert_same(ca.jit(scaled)(ca.asarray(x), 2.0**-200), np.float32([1, 2**-100]))
    assert_same(ca.grad(lambda factor: scaled(ca.asarray(x), factor).sum())(factor), np.float64([2**100]))


@pytest.mark.parametrize("mode", [nullcontext, slow(ca.deterministic)])
@pytest.mark.parametrize("count", [5, slow(600_000)])
def test_denormals_are_kept(count, mode, each_form):
    tiny, least = np.float32(2**-149), np.float32(2**-126)
    if not (ca.asarray(tiny) + ca.asarray(tiny)).get():
        pytest.skip("the device has no denormals")

    def update(xp, x, index, values):
        xp.add.at(x, index, values)
        return x

    # Denormal terms, a denormal that gets zeros, a denormal difference, a zero's sign, and an ordinary sum.
    x, index = np.float32([0, tiny, 1.5 * least, -0.0, tiny]), np.arange(count) % 5
    values = np.float32([tiny, 0, 0, 0, 1])[index]
    values[2] = -least
    with mode(), ca.profile() as profile:
        compare(update, x, index, values)
    assert not np.signbit(update(ca, ca.asarray(x), index, values).get()[3])
    if mode is nullcontext and ca.default_device()._capabilities.ptx_level >= 60:
        assert any("red.global" in kernel.source for kernel in profile.kernels)


def test_many_duplicates_in_a_sparse_array():
    values, places = np.full(10**6, 0.1, "float32"), np.zeros(10**6, "int32")
    matrix = ca.sparse.coo_array((values, (places, places)), shape=(2, 2))
    diagonal, expected = matrix.diagonal(), np.float32([values.sum(dtype="float64"), 0])
    matrix.sum_duplicates()
    assert_same(diagonal, expected, ulps=1)
    assert_same(matrix.data, expected[:1], ulps=1)
