"""All of `numpy.fft`, and the cosine transforms of `scipy.fft`."""

from clarrays._core.namespaces import publish as _publish
from clarrays._fft.cosine import dct, dctn, idct, idctn
from clarrays._fft.fourier import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)
from clarrays._fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq

__all__ = [
    "dct",
    "dctn",
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "idct",
    "idctn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_publish(__name__, follows="numpy.fft")
