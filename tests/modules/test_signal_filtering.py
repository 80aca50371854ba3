"""Filters, convolutions and resampling against SciPy's."""

from functools import partial

import numpy as np
import pytest
import scipy.signal
from helpers import check_gradients, sample

import clarrays as ca

slow = pytest.mark.slow
SOS = scipy.signal.butter(4, 0.02, output="sos")
B, A = scipy.signal.butter(2, 0.05)


def signal_of(xp):
    return ca.signal if xp is ca else scipy.signal


def error(found, exact):
    return np.linalg.norm(np.ravel(found - exact)) / (np.linalg.norm(np.ravel(exact)) or 1)


def check(name, *arguments, tolerance=1e-11, **options):
    found, expected = (getattr(module, name)(*arguments, **options) for module in (ca.signal, scipy.signal))
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in (found, expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert error(ours.get() * 1.0, theirs) <= tolerance, (name, options)


def test_sections_with_states(rng, each_form):
    check("sosfilt", SOS, rng.normal(size=70_001), zi=rng.normal(size=(2, 2)))
    for length in 1, 5, 64, 2049:
        check("sosfilt", SOS, rng.normal(size=(3, length)), zi=rng.normal(size=(2, 3, 2)))


def test_upfirdn(rng):
    for up, down, taps, length in (1, 1, 5, 1001), (3, 2, 61, 1001), (7, 4, 3, 50), (2, 9, 40, 7), (4, 6, 11, 1):
        check("upfirdn", rng.normal(size=taps), rng.normal(size=(2, length)), up, down)


@slow
@pytest.mark.parametrize(
    ("name", "design", "dtype"),
    [
        ("sosfilt", [scipy.signal.butter(4, 1e-3, output="sos")], "float32"),
        ("sosfilt", [scipy.signal.butter(4, 1e-3, "high", output="sos")], "float32"),
        ("sosfilt", [scipy.signal.butter(4, 1e-5, output="sos")], "float64"),
        ("lfilter", scipy.signal.butter(8, 0.015), "float64"),
    ],
)
def test_narrow_filters_are_as_accurate_as_scipys(name, design, dtype, rng, each_form):
    arguments = [x.astype(dtype) for x in (*design, 1 + rng.normal(size=1_000_000))]
    exact = getattr(scipy.signal, name)(*(x.astype(np.longdouble) for x in arguments))
    with ca.profile() as p:
        found = getattr(ca.signal, name)(*arguments).get()
    assert found.dtype == dtype and len(p.kernels) <= 10
    theirs = getattr(scipy.signal, name)(*arguments)
    assert error(found, exact) <= 1.5 * error(theirs, exact) + np.finfo(dtype).eps


@slow
def test_nan_and_unstable_filters(rng, each_form):
    x = rng.normal(size=50_000)
    x[33_333] = np.nan
    np.testing.assert_allclose(ca.signal.sosfilt(SOS, x).get(), scipy.signal.sosfilt(SOS, x), atol=1e-12)
    np.testing.assert_allclose(ca.signal.lfilter(B, 2, x).get(), scipy.signal.lfilter(B, 2, x), atol=1e-12)
    check("lfilter", B, [1, -1.001, 0], x[:30_000])
    check("lfilter", B, [1, -2, 1], x[:30_000], tolerance=1e-9)
    late = np.zeros(50_000)
    late[-100] = 1
    check("lfilter", B, [1, -3, 1], late)
    tiny = np.r_[1e-300, np.zeros(9000)]  # it grows by more than a float can hold
    np.testing.assert_allclose(ca.signal.lfilter(B, [1, -1.13], tiny).get(), scipy.signal.lfilter(B, [1, -1.13], tiny))


@slow
def test_axes_states_and_orders(rng, each_form):
    x = rng.normal(size=(3, 700, 2))
    check("sosfilt", SOS, x, 1, rng.normal(size=(2, 3, 2, 2)))
    check("lfilter", 3 * B, 3 * A, x, 1, rng.normal(size=(1, 2, 2)))
    comb = np.r_[1, np.zeros(149), -0.5]
    for b, a in (rng.normal(size=30), A), (rng.normal(size=30), [2.0]), (B, comb), ([2.0], [4.0]):
        check("lfilter", b, a, x, 1, rng.normal(size=(3, max(len(a), len(b)) - 1, 2)))
        check("lfilter", b, a, x, 0)
    check("sosfilt", scipy.signal.butter(20, 0.3, output="sos"), x, 1, rng.normal(size=(10, 3, 2, 2)))
    z = sample(rng, 9001, "complex128")
    check("lfilter", B * 1j, A * np.exp(0.3j * np.arange(3)), z, zi=z[:2])
    assert ca.signal.sosfilt(SOS, np.zeros((0, 5))).shape == (0, 5)


@slow
@pytest.mark.parametrize("padtype", ["odd", "even", "constant", None])
def test_both_ways(padtype, rng):
    x = 5 + rng.normal(size=(9001, 2))
    check("sosfiltfilt", SOS, x, 0, padtype)
    check("sosfiltfilt", scipy.signal.butter(3, 0.1, output="sos"), x[:, 0], 0, padtype)
    check("filtfilt", B, A, x, 0, padtype, 100)
    check("filtfilt", np.hanning(9), 1, x, 0, padtype)


@slow
def test_gradients(rng):
    x, zi, columns = rng.normal(size=(2, 60)), rng.normal(size=(2, 2, 2)), np.array([1, 1, 1, 0, 1, 1.0])

    def sections(xp, sos, x, zi):
        y, end = signal_of(xp).sosfilt(sos * columns + (1 - columns), x, zi=zi)
        return xp.concatenate([y, end[0], end[1]], 1)

    check_gradients(sections, scipy.signal.butter(4, 0.3, output="sos"), x, zi)
    b, a = scipy.signal.butter(2, 0.3)
    check_gradients(lambda xp, *arrays: signal_of(xp).filtfilt(*arrays), b, a, x)
    check_gradients(lambda xp, h, x: signal_of(xp).upfirdn(h, x, 6, 4), rng.normal(size=17), x)


@slow
def test_high_pass_gradient_keeps_its_digits(rng):
    sos = scipy.signal.butter(4, 0.005, "high", output="sos").astype("float32")
    weights = (1 + rng.normal(size=100_000)).astype("float32")
    found = ca.grad(lambda x: (ca.signal.sosfilt(sos, x) * weights).sum())(ca.asarray(weights)).get()
    exact, theirs = (scipy.signal.sosfilt(sos.astype(dtype), weights[::-1])[::-1] for dtype in ("float64", "float32"))
    assert error(found, exact) <= 1.5 * error(theirs, exact)


@slow
def test_jit_and_vmap(rng):
    x = rng.normal(size=(3, 5000))
    bank = np.stack([scipy.signal.butter(4, cutoff, output="sos") for cutoff in (0.1, 0.2, 0.3)])
    each = ca.jit(ca.vmap(ca.signal.sosfilt))(ca.asarray(bank), ca.asarray(x)).get()
    assert error(each, np.stack(list(map(scipy.signal.sosfilt, bank, x)))) < 1e-12
    shared = ca.vmap(partial(ca.signal.sosfilt, SOS))(ca.asarray(x)).get()
    assert error(shared, scipy.signal.sosfilt(SOS, x)) < 1e-12
    resampled = ca.jit(ca.vmap(lambda x: ca.signal.resample_poly(x, 3, 2)))(ca.asarray(x)).get()
    assert error(resampled, scipy.signal.resample_poly(x, 3, 2, 1)) < 1e-12


@slow
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(mode, rng):
    for first, second in ((301,), (8,)), ((8,), (301,)), ((21, 30), (4, 5)), ((4, 5), (21, 30)):
        a, b = rng.normal(size=first), rng.normal(size=second)
        for name in "convolve", "correlate":
            check(name, a, b, mode, "direct")
        if a.ndim == 2:
            for name, boundary in ("convolve2d", "symm"), ("correlate2d", "wrap"), ("correlate2d", "fill"):
                check(name, a, b, mode, boundary, 2.5)
    check("fftconvolve", a, b, mode)
    check("oaconvolve", rng.normal(size=(2, 9001)), rng.normal(size=(1, 200)), mode, 1)
    large = rng.integers(1 << 28, size=(9, 8))
    assert (
        ca.signal.convolve(large, large[:3, :2], mode).get()
        == scipy.signal.convolve(large, large[:3, :2], mode, "direct")
    ).all()


@slow
def test_resampling(rng):
    x = rng.normal(size=(2, 501))
    for mode in "constant", "wrap", "edge", "smooth", "symmetric", "reflect", "antisymmetric", "antireflect", "line":
        check("upfirdn", x[0, :20], x, 3, 2, mode=mode, cval=1.5)
    check("resample_poly", x, 147, 160, 1)
    check("resample_poly", x, 4, 6, 1, x[0, :10], "mean")
    for ftype in "iir", "fir":
        for zero_phase in True, False:
            check("decimate", x, 3, 4, ftype, zero_phase=zero_phase)


@slow
def test_wide_indices(rng, each_form, wide_indices):
    x = rng.normal(size=9001)
    check("sosfilt", SOS, x)
    check("upfirdn", x[:20], x, 3, 2)


@slow
def test_without_float64(rng, basic_device):
    x = rng.normal(size=5000).astype("float32")
    found = ca.signal.sosfilt(SOS, x).get()
    assert found.dtype == "float32" and error(found, scipy.signal.sosfilt(SOS, x)) < 1e-4
    with pytest.raises(TypeError, match="second-order sections"):
        ca.signal.lfilter(*scipy.signal.butter(8, 0.02), x)


@slow
def test_smoothing(rng):
    x = rng.normal(size=(3, 501))
    for size, deriv, mode in (11, 0, "interp"), (10, 1, "interp"), (11, 2, "mirror"), (11, 4, "interp"):
        check("savgol_filter", x, size, 3, deriv, 0.5, mode=mode)
    check("medfilt", x, [1, 5], tolerance=0)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lfilter", (B, [0, 1], np.ones(9))),
        ("lfilter", (B, A, np.ones(9), -1, np.ones(3))),
        ("sosfilt", (2 * SOS, np.ones(9))),
        ("sosfilt", (SOS, np.ones(9), -1, np.ones(2))),
        ("sosfiltfilt", (SOS, np.ones(15))),
        ("filtfilt", (B, A, np.ones(99), -1, "wrap")),
        ("convolve", (np.ones((2, 3)), np.ones((3, 2)), "valid")),
        ("convolve2d", (np.ones(3), np.ones(3))),
        ("fftconvolve", (np.ones((2, 3)), np.ones((3, 2)), "full", 1)),
        ("upfirdn", (B, np.ones(9), 0)),
        ("savgol_filter", (np.ones(9), 3, 3)),
        ("medfilt", (np.ones(9), 4)),
    ],
)
def test_bad_arguments(name, arguments):
    with pytest.raises(ValueError):
        getattr(scipy.signal, name)(*arguments)
    with pytest.raises(ValueError, match=name):
        getattr(ca.signal, name)(*arguments)


@slow
def test_the_products_of_a_large_template_are_not_stored(rng):
    images, template = rng.normal(size=(2, 150, 150)), rng.normal(size=(80, 80))
    match = partial(ca.signal.correlate2d, in2=template, mode="valid")
    due = np.array([scipy.signal.correlate(each, template, "valid") for each in images])
    with ca.profile() as batched:
        assert error(ca.vmap(match)(images).get(), due) < 1e-11
    with ca.profile() as backwards:
        slope = ca.grad(lambda x: (match(x) ** 2).sum())(ca.asarray(images[0]))
    assert error(slope.get(), 2 * scipy.signal.convolve(due[0], template)) < 1e-11
    assert batched.peak_bytes < 5e6
    assert backwards.peak_bytes < 5e7


@pytest.mark.slow
def test_sections_that_are_not_normalized_are_refused_under_jit():
    with pytest.raises(ValueError, match="all ones"):
        ca.jit(ca.signal.sosfilt)(ca.full((1, 6), 2, "float32"), ca.ones(100, "float32"))


@slow
def test_bad_denominators_on_the_device_are_refused():
    b, x = ca.ones(3, "float32"), ca.ones(100, "float32")
    for function in ca.signal.lfilter, ca.jit(ca.signal.lfilter), ca.signal.filtfilt:
        with pytest.raises(ValueError, match="must not be zero"):
            function(b, ca.asarray([0, 1, 0.5], "float32"), x)
    with pytest.raises(np.linalg.LinAlgError, match="pole at 1"):
        ca.signal.filtfilt(b, ca.asarray([1, -0.5, -0.5], "float32"), x)
