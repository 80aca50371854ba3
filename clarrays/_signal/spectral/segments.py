"""The Fourier transforms of a signal's overlapping segments, which every spectrum starts from."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, inferred, is_complex, real_part
from clarrays._fft.fourier import fft, rfft
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.ordering.searching import where
from clarrays._primitives.map.filling import counting
from clarrays._signal.spectral.arguments import given_window, in_precision, named_window, spectrum_precision
from clarrays._signal.spectral.trends import is_linear, without_trend


class Segments(NamedTuple):
    window: CLArray  # scaled for a spectrum, or for a density at a rate of 1
    hop: int
    nfft: int
    trend: Any  # None, a function, or whether it has a slope
    is_onesided: bool
    is_density: bool
    fs: Any

    def spectra(self, x: CLArray) -> CLArray:
        """The last axis of `x` becomes two: segments and frequencies."""
        x = in_precision(x, real_part(self.window.dtype), x)
        rows = sliding_window_view(x, self.window.size, -1)[..., :: self.hop, :]
        if callable(self.trend):
            rows = asarray(self.trend(rows))
        elif self.trend is not None:
            rows = without_trend(rows, self.trend)
        window = self.window * self.fs**-0.5 if self.is_density else self.window
        rows = rows * window.astype(self.window.dtype, copy=False)
        return rfft(rows.real, self.nfft) if self.is_onesided else fft(rows, self.nfft)

    def folded(self, power: CLArray) -> CLArray:
        """With the power of the negative frequencies, if those are left out."""
        if not self.is_onesided:
            return power
        bins = counting(power.device, power.shape[-1])
        return where((bins > 0) & (2 * bins < self.nfft), 2 * power, power)

    def frequencies(self) -> CLArray:
        bins = counting(self.window.device, self.nfft // 2 + 1 if self.is_onesided else self.nfft)
        signed = bins if self.is_onesided else bins - self.nfft * (2 * bins >= self.nfft)
        return signed.astype(inferred(FLOAT64, bins.device)) * (self.fs / self.nfft)

    def run(self, function: Any, *arguments: Any) -> Any:
        """Call a jitted function. With a user's own trend it runs plainly, as that may read its argument."""
        return (function.__wrapped__ if callable(self.trend) else function)(self, *arguments)


def hop_for(name: str, length: int, noverlap: int | None, default_share: int = 2) -> int:
    overlap = length // default_share if noverlap is None else int(noverlap)
    if overlap >= length:
        raise ValueError(f"{name}: noverlap must be less than nperseg, but they are {overlap} and {length}")
    return length - overlap


def window_scale(window: Any, is_density: bool) -> Any:
    return (abs(window) ** 2).sum() ** 0.5 if is_density else abs(window.sum())


def segments_of(
    name: str,
    signals: list[CLArray],
    fs: Any,
    window: Any,
    nperseg: int | None,
    noverlap: int | None,
    nfft: int | None,
    detrend: str | Callable[..., Any] | bool | None,
    is_onesided: bool,
    scaling: str,
    overlap_share: int = 2,
) -> Segments:
    """Check SciPy's arguments, for signals that lie along their last axes."""
    available, length = max(x.shape[-1] for x in signals), None if nperseg is None else int(nperseg)
    if length is not None and length < 1:
        raise ValueError(f"{name}: nperseg must be a positive integer, not {nperseg}")
    if scaling not in ("density", "spectrum"):
        raise ValueError(f"{name}: scaling must be 'density' or 'spectrum', not {scaling!r}")
    if not isinstance(fs, CLArray) and not fs > 0:
        raise ValueError(f"{name}: the sampling frequency fs must be positive, not {fs}")
    if isinstance(window, str | tuple):
        if (length := length or 256) > available:
            message = f"{name}: nperseg = {length} is greater than the signal's length, using nperseg = {available}"
            warnings.warn(message, stacklevel=3)
        table = named_window(name, window, min(length, available))
    elif (table := given_window(name, window, length)).size > available:
        raise ValueError(f"{name}: the window of {table.size} is longer than the signal of {available}")
    if nfft is not None and nfft < table.size:
        raise ValueError(f"{name}: nfft must be at least nperseg, but they are {nfft} and {table.size}")
    is_density = scaling == "density"
    return Segments(
        in_precision(table / window_scale(table, is_density), spectrum_precision(*signals), signals[0]),
        hop_for(name, table.size, noverlap, overlap_share),
        table.size if nfft is None else int(nfft),
        detrend if callable(detrend) else is_linear(name, detrend) if detrend else None,
        bool(is_onesided) and not any(is_complex(x.dtype) for x in signals),
        is_density,
        fs * 1.0,  # another int would be another trace
    )


def padded(x: CLArray, before: int, after: int, axis: int = -1, **options: Any) -> CLArray:
    widths = [(0, 0)] * x.ndim
    widths[axis] = before, after
    return pad(x, widths, **options) if before or after else x


def power_of(z: CLArray) -> CLArray:
    return z.real * z.real + z.imag * z.imag
