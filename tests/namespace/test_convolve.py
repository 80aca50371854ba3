"""`convolve` and `correlate` of long vectors."""

import numpy as np
import pytest
from conftest import disguised
from helpers import assert_same, compare, sample

import clarrays as ca


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_moving_average_after_a_loud_stretch(mode, each_form, rng):
    x, window = rng.random(100_003, "float32") * np.float32(1e-3), np.full(1000, 1e-3, "float32")
    x[20_000:21_000], x[22_000:25_000] = 1e8, 0
    for name in "convolve", "correlate":
        exact = getattr(np, name)(x.astype(float), window.astype(float), mode)
        assert_same(getattr(ca, name)(x, window, mode), exact.astype("float32"), ulps=32)


@pytest.mark.parametrize("count", [1, 300])
def test_a_long_sum_is_accurate(count, each_form):
    x, window = np.full(200_000 + count - 1, 0.1, "float32"), np.ones(200_000, "float32")
    # NumPy is 75 ulps off with OpenBLAS, and a sum of one term after another is 17,000.
    assert_same(ca.convolve(x, window, "valid"), np.full(count, 20_000, "float32"), ulps=128)


@pytest.mark.slow
@pytest.mark.parametrize("compute_units", [1, 6, 16, 96])
def test_a_long_sum_is_accurate_on_a_gpu_of_any_size(compute_units):
    with ca.use_device(disguised(is_serial=False, compute_units=compute_units)):
        test_a_long_sum_is_accurate(300, None)


@pytest.mark.pairwise
@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "float64", "complex64"])
@pytest.mark.parametrize("sizes", [(600_001, 128), (8200, 8200), (8191, 9001)])
def test_other_sizes_and_dtypes(sizes, dtype, each_form, rng):
    a, v = (rng.integers(-1, 2, size).astype(dtype) for size in sizes)
    for mode in "full", "same":
        assert_same(ca.convolve(a, v, mode), np.convolve(a.astype(np.result_type(a, float)), v, mode).astype(dtype))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_long_convolutions_keep_nans_in_place(mode, rng):
    a, v = sample(rng, 40_001), sample(rng, 2000)
    with ca.profile() as profile:
        compare(lambda xp, a, v: xp.convolve(a, v, mode), a, v, ulps=32, scale=100)
    assert any(kernel.name.startswith(("matmul_tiled", "matmul_cpu")) for kernel in profile.kernels)
    compare(lambda xp, a, v: xp.correlate(v * 1j, a, mode), a, v, ulps=32, scale=100)
    compare(lambda xp, a, v: xp.convolve(a, v, mode), *((x * 1e8).astype("int64") for x in (a, v)))
    a[[5000, 20_000]] = np.nan, np.inf
    compare(lambda xp, a, v: xp.convolve(a, v, mode), a, v, ulps=32, scale=100)


@pytest.mark.slow
def test_convolutions_under_transforms(rng):
    a, v = sample(rng, (2, 40_001)), sample(rng, 2000)
    function = ca.jit(ca.vmap(ca.convolve, (0, None)))
    for a[1, 7000] in (1, np.nan):
        assert_same(function(ca.asarray(a), ca.asarray(v)), [np.convolve(row, v) for row in a], ulps=32, scale=100)
    for taps in (100, 2000):
        arrays = ca.ones(100_000, ca.float32), ca.ones(taps, ca.float32)
        with ca.profile() as profile:
            slopes = ca.grad(lambda a, v: ca.convolve(a, v).sum(), (0, 1))(*arrays)
        assert profile.peak_bytes < 20 * arrays[0].nbytes
        for found, count in zip(slopes, (taps, 100_000), strict=True):
            assert_same(found, np.full(found.shape, count, "float32"), ulps=16)
