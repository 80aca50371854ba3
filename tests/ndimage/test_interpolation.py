"""Interpolation and the spline filter, against SciPy."""

import numpy as np
import pytest
import scipy.ndimage

import clarrays as ca
from tests.helpers import assert_same

MODES = ["constant", "grid-constant", "nearest", "reflect", "grid-mirror", "mirror", "wrap", "grid-wrap"]
SHAPE = 37, 41
slow = pytest.mark.slow


def agree(name, image, *arguments, ulps=16, **options):
    expected = getattr(scipy.ndimage, name)(image, *arguments, **options)
    actual = getattr(ca.ndimage, name)(ca.asarray(image), *arguments, **options)
    assert_same(actual, expected, 0 if options.get("order") == 0 else ulps, np.nanmax(np.abs(expected), initial=1))


def noise(rng, shape=SHAPE, dtype="float32"):
    return (rng.uniform(0, 255, shape) if np.dtype(dtype).kind in "iu" else rng.normal(size=shape)).astype(dtype)


def quarters(rng):
    """Points on pixels, edges and ties, up to several periods away."""
    return np.concatenate([rng.integers(-reach, reach, (2, 1501)) / 4 for reach in (180, 900)], 1).astype("float32")


def transforms_agree(image, **options):
    agree("affine_transform", image, [[0.1, -0.7], [0.3, 1.1]], [-3.5, -9.2], (70, 91), **options)
    agree("affine_transform", image, [0.7, -0.3], [-3.5, 9.2], (70, 91), **options)
    agree("shift", image, [-3.5, 9.2], **options)
    agree("zoom", image, [3.3, 2], **options)
    for angle in (45, -90, 17):
        agree("rotate", image, angle, **options)
    if options["mode"] not in ("constant", "wrap"):
        agree("zoom", image, [1.5, 2 / 3], grid_mode=True, **options)


@pytest.mark.parametrize("order", [0, 3, *(pytest.param(order, marks=slow) for order in (1, 2, 4, 5))])
@pytest.mark.parametrize("mode", MODES)
def test_map_coordinates(rng, mode, order):
    agree("map_coordinates", noise(rng), quarters(rng), order=order, mode=mode, cval=2.5)
    for shape in (1, 2), (3, 4):
        agree("map_coordinates", noise(rng, shape), quarters(rng), order=order, mode=mode, cval=2.5, prefilter=False)


@pytest.mark.parametrize("order", [3, pytest.param(0, marks=slow)])
@pytest.mark.parametrize("mode", ["constant", "reflect", "wrap", "nearest", pytest.param("grid-constant", marks=slow)])
def test_transforms(rng, mode, order):
    transforms_agree(noise(rng), order=order, mode=mode, cval=0 if mode == "constant" else -1.5)


@slow
@pytest.mark.parametrize("mode", ["constant", "mirror", "reflect", "grid-wrap"])
def test_without_float64_the_same_pixels_are_chosen(rng, basic_device, mode):
    transforms_agree(rng.integers(0, 2**31, SHAPE, "int32"), order=0, mode=mode, cval=-1)


@slow
def test_without_float64_a_long_line_keeps_its_fractions(rng, basic_device):
    line = noise(rng, 1_000_003)
    agree("affine_transform", line, [[0.999_999_3]], 0.123, order=1)
    agree("map_coordinates", line, rng.uniform(0, len(line), (1, 999)), order=1)


@slow
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_integers_are_rounded_as_in_scipy(rng, dtype):
    image = noise(rng, dtype=dtype) - np.array(100, dtype)
    for mode in "mirror", "constant":
        transforms_agree(image, order=1, mode=mode, cval=1e6)
    agree("rotate", image, 17)


@slow
def test_without_float64_integers_are_rounded_as_in_scipy(rng, basic_device):
    image = rng.integers(-(2**31), 2**31, SHAPE, "int32")
    for mode in "mirror", "constant":
        agree("affine_transform", image, [[0.1, -0.7], [0.3, 1.1]], [-3.5, -9.2], order=1, mode=mode, cval=-1e30)
    agree("map_coordinates", image, rng.integers(-50, 50, (2, 99), "int32"), "int16", order=0, mode="mirror")


@slow
def test_without_float64_a_spline_has_its_precision(rng, each_form, basic_device):
    """Of such large values float32 would get hardly any right. Some overshoot, and are clipped."""
    agree("zoom", rng.integers(-(2**31), 2**31, SHAPE, "int32"), 1.3, mode="mirror")
    agree("spline_filter1d", rng.integers(-(2**27), 2**27, SHAPE, "int32"), output="int32")


@slow
def test_a_cval_beyond_the_images_dtype(rng):
    image, options = noise(rng, dtype="uint8"), {"mode": "grid-constant", "cval": -1, "output": "float32"}
    expected = scipy.ndimage.rotate(image.astype("float32"), 17, **options)
    assert_same(ca.ndimage.rotate(image, 17, **options), expected, 16, 255)


@pytest.mark.parametrize("mode", MODES)
def test_the_last_pixel_and_just_past_it(rng, mode):
    edges = np.float32([0, -1e-30, 40, np.nextafter(np.float32(40), 41), 40.5, -0.5, np.nextafter(np.float32(0.5), 0)])
    agree("map_coordinates", noise(rng), np.stack([np.full_like(edges, 36), edges]), order=0, mode=mode, cval=9)


@pytest.mark.parametrize("mode", MODES)
def test_wild_coordinates_stay_inside(mode):
    wild = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**31), 2**63, -(2**63)])
    surrounded = ca.full((20, 20), np.nan, "float32")
    surrounded[8:11, 8:12] = 1
    found = ca.ndimage.map_coordinates(surrounded[8:11, 8:12], [wild, wild], mode=mode, cval=5, prefilter=False)
    np.testing.assert_allclose(found.get(), [5, *[5 if "constant" in mode else 1] * 8], 1e-6)


@pytest.mark.parametrize(
    ("order", "dtype"), [(3, "float32"), pytest.param(5, "float64", marks=slow), pytest.param(2, "float32", marks=slow)]
)
def test_spline_filter(rng, each_form, order, dtype):
    if dtype == "float64" and not ca.default_device().has_float64:
        pytest.skip("needs float64")
    for mode in "mirror", "reflect", "grid-wrap":
        for shape in (301, 70), (20_011,):
            agree("spline_filter", noise(rng, shape, dtype), order, dtype, mode, ulps=64)
        agree("spline_filter1d", noise(rng, (5, 500, 3), dtype), order, 1, dtype, mode, ulps=64)


@pytest.mark.parametrize("mode", ["mirror", "reflect", "grid-wrap"])
def test_a_spline_passes_through_short_lines(rng, mode):
    image = noise(rng, (2, 3))
    found = ca.ndimage.map_coordinates(image, np.indices(image.shape, "float32").reshape(2, -1), mode=mode)
    assert_same(found, image.ravel(), 16, 1)


@slow
def test_volumes_and_planes_of_them(rng):
    volume = noise(rng, (9, 20, 13))
    agree("affine_transform", volume, np.c_[np.eye(3) + rng.normal(0, 0.1, (3, 3)), [1, -2, 0.5]], order=4)
    agree("zoom", volume, (2, 0.7, 1))
    agree("rotate", volume, 20, (0, 2), order=1, mode="nearest")


@slow
def test_wide_indices(rng, wide_indices):
    agree("rotate", noise(rng), 17, mode="mirror")


@slow
def test_complex_images_views_and_outputs(rng):
    agree("shift", noise(rng) + 1j * noise(rng), 2.5, cval=1 - 2j)
    host = noise(rng)
    image = ca.asarray(host)
    view = image[::-1, ::2].T
    assert ca.ndimage.shift(view, 1.25, output=view) is view
    host[::-1, ::2].T[...] = scipy.ndimage.shift(host[::-1, ::2].T, 1.25)
    assert_same(image, host, 16, 4)


@slow
def test_geometric_transform(rng):
    def mapping(index, step, *, row):
        return row, index[0] * step + index[1] / 4

    agree("geometric_transform", noise(rng), mapping, (9, 30), extra_arguments=(1.5,), extra_keywords={"row": 3.25})


def test_empty_arrays():
    assert ca.ndimage.zoom(ca.zeros((0, 4), "float32"), 2).shape == (0, 8)
    assert ca.ndimage.map_coordinates(ca.zeros((0, 4), "float32"), np.ones((2, 3)), cval=7).tolist() == [7] * 3
    assert ca.ndimage.map_coordinates(ca.zeros(SHAPE, "float32"), np.ones((2, 0))).shape == (0,)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda nd, x: nd.shift(x, 1, order=6)),
        (RuntimeError, lambda nd, x: nd.shift(x, 1, mode="edge")),
        (RuntimeError, lambda nd, x: nd.shift(x, [1, 2, 3])),
        (RuntimeError, lambda nd, x: nd.spline_filter(x, 1)),
        (RuntimeError, lambda nd, x: nd.map_coordinates(x, np.ones((3, 4)))),
        (RuntimeError, lambda nd, x: nd.map_coordinates(x, [1, 2])),
        (TypeError, lambda nd, x: nd.map_coordinates(x, [[1j], [2]])),
        (RuntimeError, lambda nd, x: nd.affine_transform(x, np.ones((4, 2)))),
        (ValueError, lambda nd, x: nd.affine_transform(x, np.ones((3, 3)))),
        (ValueError, lambda nd, x: nd.rotate(x, 10, (0, 2))),
        (ValueError, lambda nd, x: nd.zoom(x, -1)),
        (np.exceptions.AxisError, lambda nd, x: nd.spline_filter1d(x, axis=2)),
    ],
)
def test_bad_arguments_get_scipys_errors(error, call):
    for module in scipy.ndimage, ca.ndimage:
        with pytest.raises(error):
            call(module, np.ones((4, 5), "float32"))
