"""The transforms against SciPy's in extended precision, beside pocketfft's own error."""

import numpy as np
import pytest
import scipy.fft
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca
from clarrays._primitives.fft import tables


def error(found, exact):
    return np.linalg.norm((found - exact).ravel()) / np.linalg.norm(exact.ravel())


def assert_accurate(name, x, *arguments, **options):
    given, theirs = ca.asarray(x), getattr(scipy.fft, name)
    found, plain = getattr(ca.fft, name)(given, *arguments, **options).get(), theirs(x, *arguments, **options)
    exact = theirs(x.astype(np.result_type(x, np.longdouble)), *arguments, **options)
    assert (found.shape, found.dtype) == (plain.shape, plain.dtype)
    allowed = 3 * max(error(plain, exact), np.finfo(x.dtype).eps / 2)
    if np.finfo(x.dtype).eps == np.finfo(np.longdouble).eps:
        # As on Windows. Then `exact` has pocketfft's error too, which is told by its error in single precision.
        single = theirs(x.astype("complex64" if x.dtype.kind == "c" else "float32"), *arguments, **options)
        allowed = (3 + 1) * error(single, exact) * 2.0**-29
    assert error(found, exact) <= allowed
    np.testing.assert_array_equal(given.get(), x)


slow = pytest.mark.slow
# One radix, several, every small prime, Bluestein's method in one pass, two passes, and Bluestein's in several.
LENGTHS = [1, 17, 360, 2 * 1009, 9000]
MORE_LENGTHS = [2, 10_007, 6, 64, 7 * 11 * 13, 29 * 31, 37, 1024, 4096, 2 * 5003]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("n", [*LENGTHS, *(pytest.param(n, marks=slow) for n in MORE_LENGTHS)])
def test_lengths(n, rng, each_form):
    z = sample(rng, (19, n), "complex64")
    assert_accurate("fft", z)
    assert_accurate("ifft", z)
    assert_accurate("rfft", z.real.copy())
    assert_accurate("irfft", z, n)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("n", [240, 101, 2 * 1500])
def test_columns_in_double_precision(n, rng, each_form):
    z = sample(rng, (3, n, 21), "complex128")
    assert_accurate("fft", z, axis=1)
    assert_accurate("ihfft", z.real, axis=1)
    assert_accurate("hfft", z, n, axis=1)


@slow
@pytest.mark.parametrize(("n", "dtype"), [(1_000_003, "complex64"), (1_000_003, "complex128"), (5 << 20, "complex64")])
def test_long_rows(n, dtype, rng):
    assert_accurate("fft", sample(rng, n, dtype))


def test_wide_indices(rng, wide_indices):
    tables._by_length.clear()
    assert_accurate("rfft", sample(rng, (3, 10_000)))
    tables._by_length.clear()


@pytest.mark.slow
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_arguments(norm, rng):
    x = sample(rng, (6, 12, 10))

    def calls(xp, x):
        view, fft = x[::-1, ::2].T, xp.fft
        return [
            *(
                f(view, n, 1, norm)
                for f in (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft)
                for n in (4, 9)
            ),
            *(f(x, norm=norm) for f in (fft.fft2, fft.ifftn, fft.rfftn, fft.irfft2)),
            *(f(x, (4, -1), (2, 0), norm) for f in (fft.fftn, fft.ifft2, fft.rfft2, fft.irfftn)),
            fft.fft(xp.broadcast_to(x[0, 0], (3, 10)), norm=norm),
        ]

    compare(calls, x, ulps=16, scale=30)


def test_out_dtypes_and_empty_batches():
    z = ca.arange(8).astype(ca.complex64)
    assert ca.fft.fft(z, out=z) is z
    assert_same(z, np.fft.fft(np.arange(8, dtype="complex64")), ulps=4, scale=28)
    compare(lambda xp, x: (xp.fft.fft(x), xp.fft.rfft(x > 3)), np.arange(8), ulps=4, scale=28)
    assert ca.fft.rfft(ca.ones(8, ca.float16)).dtype == "complex64"
    compare(lambda xp, x: (xp.fft.rfft2(x), xp.fft.irfft(x), xp.fft.fft(x.T, 4)), np.zeros((0, 3, 6), "float32"))


def test_values_that_others_get_wrong():
    assert_same(ca.fft.fft(np.eye(17, dtype="float32")[1]), np.exp(-2j * np.pi * np.arange(17) / 17).astype("F"), 4, 1)
    for n in (4, 8192):
        half = np.zeros(n // 2 + 1, "complex64")
        half[0], half[-1] = n + 9j, 7j
        assert_same(ca.fft.irfft(half), np.ones(n, "float32"))


def test_scipy_stays_on_the_device(rng):
    x = sample(rng, (19, 360))
    given = ca.asarray(x)
    with ca.profile() as profile:
        found = scipy.fft.fftshift(scipy.fft.irfft(scipy.fft.rfft(given)))
    assert not any(transfer.direction == "to_host" for transfer in profile.transfers)
    assert_same(found, np.fft.fftshift(x), ulps=16, scale=4)


def test_refusals():
    x = ca.ones((2, 4))
    for call, kind, message in [
        (lambda: ca.fft.fft(x, 0), ValueError, "number of FFT data points"),
        (lambda: ca.fft.irfft(x[:, :1]), ValueError, "number of FFT data points"),
        (lambda: ca.fft.fft(x, norm="unit"), ValueError, "Invalid norm"),
        (lambda: ca.fft.fft(x, axis=2), IndexError, "axis 2"),
        (lambda: ca.fft.fftn(x, (2,), (0, 1)), ValueError, "different lengths"),
        (lambda: ca.fft.rfft(x * 1j), TypeError, "needs real"),
        (lambda: ca.fft.fft(x, out=x), TypeError, "cannot cast"),
        (lambda: ca.fft.fft(x, 2**40), ValueError, "at most"),
        (lambda: ca.fft.dct(x, 1), NotImplementedError, "types 2 and 3"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_frequencies_and_windows():
    for n in (1, 8, 9):
        compare(lambda xp, n=n: (xp.fft.fftfreq(n, 0.1), xp.fft.rfftfreq(n, 3)), ulps=2)
    compare(lambda xp, x: (xp.fft.fftshift(x), xp.fft.ifftshift(x, 1)), np.arange(20).reshape(4, 5))
    for n in (0, 1, 2, 301):
        compare(lambda xp, n=n: [f(n) for f in (xp.bartlett, xp.blackman, xp.hamming, xp.hanning)], ulps=4, scale=1)
        compare(lambda xp, n=n: [xp.kaiser(n, beta) for beta in (0, 5, 14)], ulps=32, scale=1)


@pytest.mark.parametrize("type", [2, 3])
def test_cosine_transforms(type, rng):
    x = sample(rng, (9, 360))
    for norm in (None, "ortho", "forward"):
        for name in ("dct", "idct"):
            assert_accurate(name, x, type, norm=norm)
            assert_accurate(f"{name}n", x, type, (17, 2), norm=norm, orthogonalize=True)
    assert_accurate("dct", x + 1j * x[::-1], type, 1, 0)


def transforms(xp, x):
    fft, cosine = xp.fft, scipy.fft if xp is np else ca.fft
    parts = [f(x, n) for f in (fft.fft, fft.irfft, fft.hfft) for n in (4, 9)]
    parts += [f(x.real, n=3) for f in (fft.rfft, fft.ihfft, fft.ifft, cosine.dct, cosine.idct)]
    return xp.concatenate([*parts, fft.rfft(x.imag, 4), fft.irfft(x, 18)], axis=-1) ** 2


@pytest.mark.slow
def test_gradients_and_batches(rng):
    x, direction = sample(rng, (2, 3, 6), "complex128")
    check_gradients(transforms, x, order=2)
    expected = (transforms(np, x + 1e-6 * direction) - transforms(np, x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(ca.jvp(lambda x: transforms(ca, x), (x,), (direction,))[1].get(), expected, atol=1e-6)
    assert_same(ca.vmap(lambda x: transforms(ca, x), 1)(x.T), transforms(np, x), ulps=64, scale=10)


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("n", "launches"), [(1000, 2), (1009, 2), (20_000, 5)])
def test_maps_fuse_into_the_transforms(n, launches, rng, each_form):
    def filtered(xp, x, h):
        return xp.fft.irfft(xp.fft.rfft(x * 2 - x[0]) * h, n) ** 2 + x

    x, h = sample(rng, (21, n)), sample(rng, n // 2 + 1, "complex64")
    function, arrays = ca.jit(lambda x, h: filtered(ca, x, h)), (ca.asarray(x), ca.asarray(h))
    for _ in range(2):
        assert_same(function(*arrays), filtered(np, x, h), ulps=32, scale=100)
    with ca.profile() as profile:
        function(*arrays)
    assert len(profile.kernels) == launches
    assert not any("double" in kernel.source for kernel in profile.kernels)


def test_the_tables_of_old_lengths_are_dropped(monkeypatch):
    monkeypatch.setattr(tables, "_MOST_BYTES", 0)
    for n in (17, 360, 17):
        ca.fft.fft(ca.ones((19, n), ca.complex64))
    tables.tables_for(123_456)
    assert not any(each.nbytes for each in tables._by_length.values())
