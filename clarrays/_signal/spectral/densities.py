"""Spectra that are averaged over a signal's segments."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.shapes import broadcast_shapes, moveaxis
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.statistics.quantiles import median
from clarrays._primitives.map.filling import filled
from clarrays._signal.spectral.arguments import spectrum_precision
from clarrays._signal.spectral.segments import Segments, padded, power_of, segments_of
from clarrays._transforms.jit.jitted import jit


def _lines(name: str, signals: list[Any], axis: int) -> list[CLArray]:
    lines = [moveaxis(x, axis, -1) for x in as_arrays(signals)]
    try:
        broadcast_shapes(*(x.shape[:-1] for x in lines))
    except ValueError:
        raise ValueError(f"{name}: x and y cannot be broadcast together, apart from axis {axis}") from None
    return lines


def _of_nothing(lines: list[CLArray], axis: int) -> tuple[CLArray, CLArray]:
    shape = *broadcast_shapes(*(x.shape[:-1] for x in lines)), min(x.shape[-1] for x in lines)
    nothing = moveaxis(zeros(shape, device=lines[0].device), -1, axis)
    return nothing, nothing


def _is_median(name: str, average: str) -> bool:
    if average not in ("mean", "median"):
        raise ValueError(f"{name}: average must be 'mean' or 'median', not {average!r}")
    return average == "median"


def _spectra(segments: Segments, lines: list[CLArray]) -> list[CLArray]:
    length = max(x.shape[-1] for x in lines)
    if is_complex(segments.window.dtype):  # SciPy conjugates it here, though not in `stft`
        segments = segments._replace(window=segments.window.conj())
    return [segments.spectra(padded(x, 0, length - x.shape[-1])) for x in lines]


def _unbiased_median(power: CLArray) -> CLArray:
    if is_complex(power.dtype):
        return _unbiased_median(power.real) + 1j * _unbiased_median(power.imag)
    # The expected median of exponential variables of mean 1: the sum of the upper half of the harmonic series' terms.
    half = (power.shape[-2] - 1) // 2
    return median(power, -2) / float((1 / np.arange(half + 1, 2 * half + 2)).sum())


@jit
def _density(segments: Segments, lines: list[CLArray], axis: int, is_median: bool) -> tuple[CLArray, CLArray]:
    x, *others = _spectra(segments, lines)
    power = x.conj() * others[0] if others else power_of(x)
    averaged = _unbiased_median(power) if is_median else power.mean(-2)
    return segments.frequencies(), moveaxis(segments.folded(averaged), -1, axis)


@jit
def _coherence(segments: Segments, lines: list[CLArray], axis: int) -> tuple[CLArray, CLArray]:
    def amplitude(spectra: CLArray, line: CLArray) -> CLArray:
        """Only the cross spectrum takes the segments that reach into a shorter signal's padding."""
        count = max(line.shape[-1] - segments.window.size, 0) // segments.hop + 1
        return power_of(spectra[..., :count, :]).mean(-2) ** 0.5

    x, y = _spectra(segments, lines)
    # The square of a power would leave the range of float32 for quite usual units.
    ratio = (x.conj() * y).mean(-2) / (amplitude(x, lines[0]) * amplitude(y, lines[1]))
    return segments.frequencies(), moveaxis(power_of(ratio), -1, axis)


def periodogram(
    x: Any,
    fs: float = 1.0,
    window: Any = "boxcar",
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[CLArray, CLArray]:
    """The frequencies and the power spectrum of all of `x`, which is first cut or padded to the length `nfft`."""
    line = moveaxis(asarray(x), axis, -1)
    if not line.size:
        return _of_nothing([line], axis)
    length = line.shape[-1] if nfft is None else min(int(nfft), line.shape[-1])
    if window is None or (isinstance(window, str) and window == "boxcar"):  # too long a table to upload
        window = filled(line.device, spectrum_precision(line), (max(length, 1),), 1)
    lines = [line[..., :length]]
    segments = segments_of("periodogram", lines, fs, window, length, 0, nfft, detrend, return_onesided, scaling)
    return segments.run(_density, lines, axis, False)


def welch(
    x: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[CLArray, CLArray]:
    """The frequencies, and the mean or median of the periodograms of overlapping segments.

    A segment has `nperseg` samples, 256 by default, and shares `noverlap` with the next, half by default.
    """
    lines = _lines("welch", [x], axis)
    if not lines[0].size:
        return _of_nothing(lines, axis)
    segments = segments_of("welch", lines, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling)
    return segments.run(_density, lines, axis, _is_median("welch", average))


def csd(
    x: Any,
    y: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[CLArray, CLArray]:
    """The frequencies and the cross spectrum `conj(X) * Y`, averaged as in `welch`. The shorter signal is padded."""
    lines = _lines("csd", [x, y], axis)
    if not all(line.size for line in lines):
        return _of_nothing(lines, axis)
    segments = segments_of("csd", lines, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling)
    return segments.run(_density, lines, axis, _is_median("csd", average))


def coherence(
    x: Any,
    y: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    axis: int = -1,
) -> tuple[CLArray, CLArray]:
    """The frequencies, and `abs(csd(x, y))**2` over the product of the two signals' `welch` spectra."""
    lines = _lines("coherence", [x, y], axis)
    if not all(line.size for line in lines):
        return _of_nothing(lines, axis)
    segments = segments_of("coherence", lines, fs, window, nperseg, noverlap, nfft, detrend, True, "spectrum")
    return segments.run(_coherence, lines, axis)
