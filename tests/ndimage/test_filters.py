"""The filters and grey morphology, against SciPy."""

import numpy as np
import pytest
import scipy.ndimage

import clarrays as ca
from clarrays import ndimage
from clarrays._ndimage.filters import generic, ranks, sums, windows
from clarrays._ndimage.filters.networks import selection_network

MODES = ["reflect", "mirror", "wrap", "nearest", "constant", "grid-wrap", "grid-constant", "grid-mirror"]
slow = pytest.mark.slow


def image(shape, dtype=np.float32, seed=0):
    values = np.random.default_rng(seed).random(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * np.flip(values)
    return values < 0.5 if dtype is bool else (values * 200 - 100 * (np.dtype(dtype).kind != "u")).astype(dtype)


def check(name, x, *arguments, **options):
    expected = getattr(scipy.ndimage, name)(x, *arguments, **options)
    result = getattr(ndimage, name)(ca.asarray(x), *arguments, **options).get()
    assert result.dtype == expected.dtype
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(result, expected)
    else:
        scale = max(abs(x).max(initial=0), abs(expected).max(initial=0))
        np.testing.assert_allclose(result, expected, rtol=0, atol=8 * np.finfo(expected.dtype).eps * scale)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_origin_and_axis(each_form, mode):
    x, weights = image((23, 1301)), image((4, 3), float) / 100
    footprint = np.array([[1, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 0]])
    for origin in [0, (-2, 1), (1, -1)]:
        options = {"mode": mode, "cval": 7.5, "origin": origin}
        check("correlate", x, weights, **options)
        check("convolve", x, weights, **options)
        check("uniform_filter", x, (4, 3), **options)
        check("maximum_filter", x, (4, 3), **options)
        check("grey_dilation", x, footprint=footprint, **options)
        check("median_filter", x, footprint=footprint, **options)
    check("convolve", image((19, 70, 3)), weights, mode=mode, axes=(0, 1))
    check("convolve", image((3, 19, 70)), weights, mode=mode, axes=(-1, 1), origin=(1, -2))


@pytest.mark.parametrize("mode", MODES[:5])
def test_long_windows(each_form, mode):
    for shape in [(1, 7), (2, 7), (5, 7), (300, 7), (30, 300)]:
        x = image(shape)
        for size in (12, 65, 256, 701):
            check("convolve1d", x, image(size, float) / size, 0, mode=mode, cval=3)
            check("uniform_filter1d", x, size, 0, mode=mode, cval=3, origin=-4)
            check("maximum_filter1d", x, size, 0, mode=mode, cval=3, origin=5)


def test_integers_are_truncated_after_each_axis_as_in_scipy(each_form):
    x = image((90, 131), np.uint8)
    x[:60] = np.arange(131) // 26 * 51  # in a flat region, the last bit of the sum decides
    for sigma in (0.6, 1, 2.5):
        check("gaussian_filter", x, sigma)
        check("gaussian_filter", x, sigma, order=(2, 1))


@slow
def test_even_weights_on_the_device_give_scipys_integers():
    x, weights = np.arange(256, dtype=np.uint8).repeat(6), ca.asarray([1, 3, 2, 3, 1]) / 10
    result = ndimage.correlate1d(x, weights)
    np.testing.assert_array_equal(result.get(), scipy.ndimage.correlate1d(x, weights.get()))


@slow
def test_windows_that_span_a_short_last_axis():
    x = image((19, 70, 3))
    check("gaussian_filter", x, 2)
    check("uniform_filter", x, 40, mode="constant")
    check("convolve", x, image((2, 3, 4), float) / 100, origin=(0, 1, -1))


@slow
def test_derivatives():
    x = image((9, 20, 31))
    for name in ("sobel", "prewitt"):
        check(name, x, 1, mode=["wrap", "constant", "mirror"], cval=2)
    check("laplace", x, axes=(0, 2))
    check("gaussian_laplace", x, (1, 2), axes=(2, 0), truncate=3)
    check("gaussian_gradient_magnitude", x, 1.5)
    check("gaussian_filter1d", x, 2, order=3, radius=5)
    result = ndimage.generic_gradient_magnitude(x, ndimage.sobel).get()
    np.testing.assert_allclose(result, scipy.ndimage.generic_gradient_magnitude(x, scipy.ndimage.sobel), atol=1e-3)


@slow
def test_long_sums_do_not_drift():
    x = 1000 + image(40_000) / 100
    check("uniform_filter1d", x, 5001)
    check("correlate1d", x[:2000], np.full(5000, 1 / 5000))


@slow
@pytest.mark.parametrize("dtype", [bool, np.uint16, np.float64])
def test_morphology(dtype):
    x, structure = image((31, 47), dtype), image((3, 4), float) / 20
    check("minimum_filter", x, footprint=structure > -2, mode="constant", cval=1)
    names = ["grey_opening", "grey_closing", "white_tophat", "black_tophat"]
    for name in names if dtype is bool else [*names, "morphological_gradient", "morphological_laplace"]:
        check(name, x, (2, 5), origin=(0, 1))
        check(name, x, structure=structure, footprint=structure > -2, origin=(1, -1))


@slow
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_ranks_among_many(each_form, dtype):
    x = image((7, 13, 41), dtype)
    check("median_filter", x, 5)
    check("rank_filter", x, -2, (5, 5, 6), mode="constant", cval=40_000.5)
    check("percentile_filter", x, -75, (5, 5, 6), mode="wrap")


@slow
def test_complex_images_and_weights():
    x, weights = image((20, 33), np.complex64), image((2, 3), complex) / 100
    for name in ("correlate", "convolve"):
        check(name, x, weights, mode="constant", cval=1 - 2j)
        check(name, x.real, weights)
        check(f"{name}1d", x, weights[0])
    check("gaussian_filter", x, 1)


def test_networks_select_every_rank():
    for size in range(2, 65):
        values = np.random.default_rng(size).integers(size, size=(size, 200))
        for rank in {0, size // 3, size // 2, size - 1}:
            network, rows = selection_network(size, rank), values.copy()
            for pair in network.exchanges:
                rows[list(pair)] = np.sort(rows[list(pair)], 0)
            np.testing.assert_array_equal(rows[network.wanted], np.sort(values, 0)[rank])


@slow
def test_nan_wins_an_extreme_and_ranks_last(each_form):
    x = np.array([1, -np.nan, -3, np.inf, 2, -np.inf, 0], np.float32)
    each = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "symmetric"), 3)
    np.testing.assert_array_equal(ndimage.minimum_filter(x, 3).get(), each.min(1))
    np.testing.assert_array_equal(ndimage.median_filter(x, 3).get(), np.sort(each)[:, 1])
    weights = np.array([1, 0, 1], np.float32)
    np.testing.assert_array_equal(ndimage.correlate(x, ca.asarray(weights)).get(), scipy.ndimage.correlate(x, weights))


@slow
def test_outputs_and_views():
    host = image((30, 41))
    expected = scipy.ndimage.uniform_filter(host, 3)
    x, whole = ca.asarray(host), ca.zeros((41, 60), np.float32)
    np.testing.assert_allclose(ndimage.uniform_filter(x.T[::-1], 3).get(), expected.T[::-1], atol=1e-4)
    for output in (whole.T[::2], x):
        assert ndimage.uniform_filter(x, 3, output) is output
        np.testing.assert_allclose(output.get(), expected, atol=1e-4)
    assert not ca.shares_memory(ndimage.gaussian_filter(x, 0), x)
    for name in ("gaussian_filter", "median_filter", "minimum_filter"):
        check(name, np.zeros((0, 4), np.float32), 3)


@slow
def test_windows_too_large_for_one_launch(monkeypatch):
    for module in (windows, sums, ranks):
        monkeypatch.setattr(module, "MOST_TAPS", 8)
    x, weights = image((20, 33)), image((5, 5), float) / 100
    check("correlate", x, weights)
    check("gaussian_filter", x, 3)
    check("maximum_filter", x, footprint=weights > -0.5)
    check("median_filter", x, 5)


@slow
def test_boxes_too_long_for_one_launch():
    x = image(70_000)
    check("uniform_filter1d", x, 40_000)
    check("maximum_filter1d", x, 40_000, origin=9)


@slow
def test_wide_indices(each_form, wide_indices):
    check("correlate", image((20, 33)), image((3, 4), float) / 100)


@slow
def test_without_float64_integers_are_scipys(each_form, basic_device):
    x = image((40, 50), np.uint8)
    x[:25] = np.arange(50) // 17 * 127
    for options in {}, {"mode": "constant", "cval": 127.1}:
        for sigma in (0.6, 1, 2):
            check("gaussian_filter", x, sigma, **options)
        check("gaussian_laplace", x, 1, **options)
        check("convolve1d", x, [0.1, 0.2, 0.3, 0.4], **options)


@slow
def test_without_float64_sums_round_as_float64_does(rng, basic_device):
    """Such large integers show every bit of the sum."""
    x = rng.integers(-(2**59), 2**59, 3000) >> rng.integers(0, 60, 3000)
    for weights in rng.normal(size=4), [0.1, -0.7, 0.1], [0.3, 1, -0.3], [1, 1], [1, 2**-53, 1e-30, -1], [5e-324, 1]:
        check("correlate1d", x, weights)
    check("uniform_filter1d", x >> 12, 7)
    for size in 3, 7, 1000:  # one term in each window, so only the division rounds
        spikes = np.zeros(20 * size, np.int64)
        spikes[size::size] = rng.integers(-(2**52), 2**52, 19) << 10
        np.testing.assert_array_equal(
            ndimage.uniform_filter1d(spikes, size, mode="constant").get()[size::size],
            (spikes[size::size] / size).astype(np.int64),
        )


@slow
def test_without_float64_large_integers_are_not_rounded(rng, basic_device):
    x = rng.integers(-(2**27), 2**27, (20, 50), np.int32)
    check("sobel", x)
    check("uniform_filter", x, (40, 3))
    check("gaussian_filter", x, 1)
    # With k = 2 j², k² + (2 j)² is one less than a square.
    sides = np.int32([[2 * j * j, 2 * j] for j in range(153)])

    def derivative(x, axis, output, *_):
        side = x[:, [axis, axis]]
        if not isinstance(output, np.dtype):
            output[...] = side
        return side

    check("generic_gradient_magnitude", sides, derivative)


@slow
def test_without_float64_a_long_sum_goes_on_from_launch_to_launch(monkeypatch, basic_device):
    for module in (windows, sums):
        monkeypatch.setattr(module, "MOST_TAPS", 8)
    x = np.arange(256, dtype=np.uint8).repeat(30).reshape(2, -1)
    check("gaussian_filter1d", x, 3)
    check("uniform_filter1d", x.astype(np.int32) * -100_001, 20)
    weights = np.full((2, 10), 0.1, np.float32)
    batch = ca.jit(ca.vmap(lambda x, weights: ndimage.correlate(x, weights) + 1))(ca.asarray(x), ca.asarray(weights))
    np.testing.assert_array_equal(batch.get(), scipy.ndimage.correlate(x, weights[:1]) + 1)


@slow
def test_memory_stays_near_that_of_the_image(monkeypatch):
    monkeypatch.setattr(generic, "_LEAST_CHUNK", 1)
    x = ca.asarray(image((20, 30, 40)))
    for run, most in [(ndimage.median_filter, 2), (lambda x, size: ndimage.generic_filter(x, np.median, size), 16)]:
        with ca.profile() as profile:
            run(x, 5)
        assert profile.peak_bytes <= most * x.nbytes


@slow
def test_generic_filter():
    check("generic_filter", image((9, 14)), lambda v, k: v.max() - k * v[1], (2, 3), extra_arguments=(2,))
    with pytest.raises(TypeError, match="where"):
        ndimage.generic_filter(image((9, 14)), lambda v: v[0] if v[1] > 0 else v[2], 3)
    with pytest.raises(TypeError, match="one real number"):
        ndimage.generic_filter(image((9, 14)), lambda v: v, 3)


@slow
def test_generic_filters_in_chunks_and_by_lines(monkeypatch):
    monkeypatch.setattr(generic, "_LEAST_CHUNK", 1)
    x = image((13, 17), np.uint8)
    check("generic_filter", x, np.median, footprint=[[1, 0, 1], [1, 1, 0]], mode="constant", cval=-1.5, origin=(0, 1))
    check("generic_filter", x, np.std, 3, output=np.float64, axes=0)

    check("vectorized_filter", x, np.max, size=(2, 5), origin=(0, -1), mode="mirror")
    check("vectorized_filter", x, np.median, footprint=[1, 0, 1], axes=0, mode="valid")

    def differences(line, result):
        result[...] = line[3:] - line[:-3]

    check("generic_filter1d", x, differences, 4, axis=0, output=np.float64, origin=1)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("correlate", ([1, 2],), {}),
        ("correlate", ([[1, 2]],), {"origin": 1}),
        ("correlate", ([[1, 2]],), {"mode": ["wrap", "wrap"]}),
        ("convolve1d", ([1, 2],), {"origin": 1}),
        ("correlate1d", ([],), {}),
        ("correlate1d", ([1],), {"axis": 2}),
        ("correlate1d", ([1j],), {"mode": "constant", "cval": 1j}),
        ("gaussian_filter", (1,), {"order": -1}),
        ("gaussian_filter", (1,), {"radius": 1.5}),
        ("gaussian_filter", ([1, 2, 3],), {}),
        ("uniform_filter1d", (0,), {}),
        ("minimum_filter", (), {}),
        ("minimum_filter", (), {"footprint": np.zeros((2, 2))}),
        ("maximum_filter", (3,), {"mode": "edge"}),
        ("rank_filter", (9, 3), {}),
        ("rank_filter", (1.5, 3), {}),
        ("percentile_filter", (101, 3), {}),
        ("grey_erosion", (), {}),
    ],
)
def test_bad_arguments_get_scipys_errors(name, arguments, options):
    with pytest.raises((RuntimeError, ValueError, TypeError)) as theirs:
        getattr(scipy.ndimage, name)(image((4, 5)), *arguments, **options)
    with pytest.raises(theirs.type):
        getattr(ndimage, name)(image((4, 5)), *arguments, **options)


@slow
@pytest.mark.parametrize(("name", "size"), [("gaussian_filter", 1), ("uniform_filter", 3), ("uniform_filter", 61)])
def test_the_largest_float_does_not_overflow(name, size, each_form):
    x = np.ones((9, 250), np.float32)
    x[:, :100] = np.finfo(np.float32).min
    expected = getattr(scipy.ndimage, name)(x.astype(float), size)
    np.testing.assert_allclose(getattr(ndimage, name)(x, size).get(), expected, rtol=0, atol=4e32)


@slow
def test_a_constant_that_never_wins_leaves_integers_exact():
    x = np.array([1, 3, 5]) + 2**60
    assert ndimage.minimum_filter(x, 3, mode="constant", cval=np.inf).tolist() == x[[0, 0, 1]].tolist()
    assert ndimage.maximum_filter(x, 3, mode="constant", cval=-np.inf).tolist() == x[[1, 2, 2]].tolist()


@slow
@pytest.mark.parametrize("transform", [ca.vmap, lambda f: ca.grad(lambda x: f(x).sum())])
def test_a_generic_filter_holds_few_windows_under_a_transform(transform, monkeypatch):
    monkeypatch.setattr(generic, "_LEAST_CHUNK", 30_000)
    x = ca.asarray(image((40, 30, 25)))
    filtered = transform(lambda x: ndimage.generic_filter(x, lambda v: (v * v).sum(), 5, mode="wrap", axes=(-2, -1)))
    with ca.profile() as profile:
        result = filtered(x).get()
    squares = 25 * scipy.ndimage.uniform_filter(x.get().astype(float) ** 2, (1, 5, 5), mode="wrap")
    np.testing.assert_allclose(result, squares if transform is ca.vmap else 50 * x.get(), rtol=1e-5)
    assert profile.peak_bytes < 24 * x.nbytes
