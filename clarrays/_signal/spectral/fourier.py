"""Functions that change the Fourier transform of a whole signal."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, inferred, is_complex, real_part
from clarrays._fft.fourier import fft, ifft, irfft, rfft
from clarrays._fft.frequencies import fftfreq
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.joining import concatenate, roll
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._numpy.ordering.searching import where
from clarrays._primitives.map.filling import counting
from clarrays._signal.spectral.arguments import float_dtype, given_window, in_precision, named_window
from clarrays._signal.spectral.segments import padded
from clarrays._transforms.jit.jitted import jit


@jit
def _analytic(x: CLArray, length: int) -> CLArray:
    half = rfft(x, length)
    bins = counting(x.device, half.shape[-1])
    return ifft(where((bins > 0) & (2 * bins < length), 2 * half, half), length)


def hilbert(x: Any, N: int | None = None, axis: int = -1) -> CLArray:
    """The analytic signal, whose imaginary part is the Hilbert transform. `x` is first cut or padded to `N` samples."""
    line = moveaxis(asarray(x), axis, -1)
    length = line.shape[-1] if N is None else operator.index(N)
    if is_complex(line.dtype):
        raise ValueError(f"hilbert: x must be real, not {line.dtype}")
    if length <= 0:
        raise ValueError(f"hilbert: N must be positive, not {length}")
    return moveaxis(_analytic(line, length), -1, axis)


@jit
def _resampled(x: CLArray, count: int, window: CLArray | None, is_spectrum: bool) -> CLArray:
    length = x.shape[-1]
    shared = min(length, count)
    # For an even count, one bin of the shorter spectrum stands for two of the longer.
    has_double_bin = shared % 2 == 0 and count != length
    if not is_spectrum and not is_complex(x.dtype):
        half = rfft(x)[..., : shared // 2 + 1] * (count / length)
        if window is not None:
            half = half * ((window + roll(window[::-1], 1)) / 2)[: half.shape[-1]]
        if has_double_bin:
            half = where(counting(x.device, half.shape[-1]) == shared // 2, half * (2 if count < length else 0.5), half)
        return irfft(half, count)
    z = (x if is_spectrum else fft(x)) * (count / length if window is None else window * (count / length))
    positive, negative = z[..., : (shared + 1) // 2], z[..., length - shared // 2 :]
    if has_double_bin and count < length:
        negative = concatenate([negative[..., :1] + z[..., count // 2, None], negative[..., 1:]], -1)
    elif has_double_bin:
        positive = concatenate([positive, negative[..., :1] / 2], -1)
        negative = concatenate([negative[..., :1] / 2, negative[..., 1:]], -1)
    return ifft(concatenate([padded(positive, 0, count - positive.shape[-1] - negative.shape[-1]), negative], -1))


def resample(x: Any, num: int, t: Any = None, axis: int = 0, window: Any = None, domain: str = "time") -> Any:
    """`num` samples of a periodic signal, by cutting or padding its spectrum. With the times `t`, the new times too.

    `window` weighs the spectrum: a name, an array in the order of `fftfreq`, or a function of those frequencies.
    If `domain` is "freq", `x` is the spectrum.
    """
    line, count = moveaxis(asarray(x), axis, -1), operator.index(num)
    length = line.shape[-1]
    if domain not in ("time", "freq"):
        raise ValueError(f"resample: domain must be 'time' or 'freq', not {domain!r}")
    if count < 1 or length < 1:
        raise ValueError(f"resample: needs at least one sample, but is to make {count} from {length}")
    if callable(window):
        window = window(fftfreq(length, device=line.device))
    elif isinstance(window, str | tuple | float | int):
        window = np.fft.fftshift(named_window("resample", window, length))
    if window is not None:
        window = in_precision(given_window("resample", window, length), real_part(float_dtype(line)), line)
    line = line.astype(float_dtype(line), copy=False)
    result = moveaxis(_resampled(line, count, window, domain == "freq"), -1, axis)
    if t is None:
        return result
    first, second = asarray(t[:2], inferred(FLOAT64, line.device), device=line.device)
    return result, first + (second - first) * (length / count) * counting(line.device, count)
