"""The Fourier filters, against SciPy."""

import numpy as np
import pytest
import scipy.ndimage

import clarrays as ca
from tests.helpers import assert_same, check_gradients

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("fourier_gaussian", (32, 19)),
        ("fourier_uniform", (32, 19)),
        ("fourier_shift", (32, 19)),
        ("fourier_ellipsoid", (32, 19)),
        ("fourier_ellipsoid", (40, 9, 8)),
    ],
)
def test_filters(rng, name, shape):
    spectrum = (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype("complex64")
    for n in -1, 2 * shape[0] - 1:
        arguments = spectrum, [2.5, 1.2, 7][: len(shape)], n, 0
        assert_same(getattr(ca.ndimage, name)(*arguments), getattr(scipy.ndimage, name)(*arguments), 8, 4)


def test_the_gradient_of_a_shift(rng):
    if not ca.default_device().has_float64:
        pytest.skip("finite differences need float64")
    spectrum = np.fft.fft2(rng.normal(size=(6, 7)))
    check_gradients(
        lambda xp, by: (ca if xp is ca else scipy).ndimage.fourier_shift(spectrum, by), np.array([0.3, 4.2])
    )


def test_bad_arguments():
    spectrum = ca.zeros((4, 5), "complex64")
    with pytest.raises(RuntimeError, match="output type"):
        ca.ndimage.fourier_gaussian(spectrum, 1, output="float32")
    with pytest.raises(RuntimeError, match="length equal to input rank, 2"):
        ca.ndimage.fourier_uniform(spectrum, [1, 2, 3])
    with pytest.raises(NotImplementedError):
        ca.ndimage.fourier_ellipsoid(spectrum[None, None], 1)
