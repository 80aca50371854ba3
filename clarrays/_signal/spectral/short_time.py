"""Spectra that change with time, and the way back from them."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, inferred, is_complex, real_part
from clarrays._core.views import has_values
from clarrays._fft.fourier import ifft, irfft
from clarrays._numpy.arguments import on_host
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.shapes import broadcast_to, moveaxis
from clarrays._numpy.mathematics.elementwise import angle
from clarrays._numpy.mathematics.numerical import unwrap
from clarrays._numpy.ordering.searching import where
from clarrays._primitives.map.filling import counting
from clarrays._signal.spectral.arguments import float_dtype, given_window, in_precision, named_window
from clarrays._signal.spectral.segments import Segments, hop_for, padded, power_of, segments_of, window_scale
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.jit.jitted import jit

_BOUNDARIES: dict[str | None, dict[str, str]] = {
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
    "constant": {"mode": "edge"},
    "zeros": {},
    None: {},
}
_MODES = "psd", "complex", "magnitude", "angle", "phase"
_LEAST_WEIGHT = 1e-10  # of the windows at a sample, for it to be recovered


def _times(beside: CLArray, count: int, first: float, step: int, fs: Any) -> CLArray:
    return ((counting(beside.device, count) * step).astype(inferred(FLOAT64, beside.device)) + first) / fs


def _is_density(name: str, scaling: str) -> bool:
    if scaling not in ("spectrum", "psd"):
        raise ValueError(f"{name}: scaling must be 'spectrum' or 'psd', not {scaling!r}")
    return scaling == "psd"


@jit
def _over_time(
    segments: Segments, x: CLArray, axis: int, mode: str, boundary: str | None, is_padded: bool
) -> tuple[CLArray, CLArray, CLArray]:
    length = segments.window.size
    margin = length // 2 if boundary else 0
    rest = (length - x.shape[-1] - 2 * margin) % segments.hop % length if is_padded else 0
    if options := _BOUNDARIES[boundary]:
        x, margin = padded(in_precision(x, real_part(segments.window.dtype), x), margin, margin, -1, **options), 0
    z = segments.spectra(padded(x, margin, margin + rest))
    if mode == "psd":
        z = segments.folded(power_of(z))
    elif mode != "complex":
        z = abs(z) if mode == "magnitude" else angle(z) if mode == "angle" else unwrap(angle(z))
    times = _times(x, z.shape[-2], 0 if boundary else length / 2, segments.hop, segments.fs)
    return segments.frequencies(), times, moveaxis(z, -1, normalize_axis_index(axis, x.ndim))


def _of_nothing(x: CLArray) -> tuple[CLArray, CLArray, CLArray]:
    nothing = zeros(x.shape, device=x.device)
    return nothing, nothing, nothing


def _warn_of_two_sides(name: str, x: CLArray, is_onesided: bool) -> None:
    if is_onesided and is_complex(x.dtype):
        warnings.warn(f"{name}: the input is complex, switching to return_onesided=False", stacklevel=3)


def stft(
    x: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> tuple[CLArray, CLArray, CLArray]:
    """The frequencies, the times and the short-time Fourier transform, whose last axis is time.

    `boundary` extends `x` by half a segment at each end, and `padded` adds zeros to fill the last segment.
    """
    x, scaling = asarray(x), "density" if _is_density("stft", scaling) else "spectrum"
    if boundary not in _BOUNDARIES:
        raise ValueError(f"stft: boundary must be one of {list(_BOUNDARIES)}, not {boundary!r}")
    if not x.size:
        return _of_nothing(x)
    line = moveaxis(x, axis, -1)
    segments = segments_of("stft", [line], fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling)
    _warn_of_two_sides("stft", x, return_onesided)
    return segments.run(_over_time, line, axis, "complex", boundary, bool(padded))


def spectrogram(
    x: Any,
    fs: float = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> tuple[CLArray, CLArray, CLArray]:
    """The frequencies, the times and each segment's spectrum. By default, segments of 256 overlap by an eighth.

    `mode` is "psd", "complex", "magnitude", "angle", or "phase" for the angle unwrapped along the frequencies.
    """
    x = asarray(x)
    if mode not in _MODES:
        raise ValueError(f"spectrogram: mode must be one of {_MODES}, not {mode!r}")
    if not x.size:
        return _of_nothing(x)
    line = moveaxis(x, axis, -1)
    segments = segments_of(
        "spectrogram", [line], fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, overlap_share=8
    )
    _warn_of_two_sides("spectrogram", x, return_onesided)
    return segments.run(_over_time, line, axis, mode, None, False)


def _overlap_added(rows: CLArray, hop: int) -> CLArray:
    """The sum of the rows, each `hop` later than the one before."""
    *batch, count, length = rows.shape
    blocks = padded(rows, 0, -length % hop).reshape(*batch, count, -(-length // hop), hop)
    # Block j of row i lands at i + j. So the axes may be swapped, and the shorter one is summed over.
    blocks = blocks.swapaxes(-3, -2) if count > blocks.shape[-2] else blocks
    few, many = blocks.shape[-3:-1]
    # Read as lines that are one block shorter, each padded line starts one block later than the one before.
    flat = padded(blocks, 0, few, -2).reshape(*batch, few * (few + many) * hop)
    skewed = flat[..., : few * (few + many - 1) * hop].reshape(*batch, few, (few + many - 1) * hop)
    return skewed.sum(-2)[..., : (count - 1) * hop + length]


def _covers_every_sample(window: np.ndarray, count: int, hop: int, margin: int) -> bool:
    count = min(count, 2 * -(-window.size // hop) + 1)  # further segments only repeat the middle
    weights = np.zeros((count - 1) * hop + window.size)
    for start in range(0, count * hop, hop):
        weights[start : start + window.size] += abs(window) ** 2
    return bool((weights[margin : weights.size - margin] > _LEAST_WEIGHT).all())


@jit
def _restored(
    z: CLArray, window: CLArray, hop: int, nfft: int, margin: int, is_onesided: bool, is_density: bool, fs: Any
) -> tuple[CLArray, CLArray]:
    rows = (irfft if is_onesided else ifft)(z, nfft)[..., : window.size]
    scale = window_scale(window, is_density) * (fs**0.5 if is_density else 1)
    weights = _overlap_added(broadcast_to(window * window, rows.shape[-2:]), hop)
    x = _overlap_added(rows * (window * scale).astype(window.dtype), hop) / where(
        abs(weights) > _LEAST_WEIGHT, weights, 1
    )
    x = (x.real if is_onesided else x)[..., margin : x.shape[-1] - margin]
    return _times(x, x.shape[-1], 0, 1, fs), x


def istft(
    Zxx: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
    scaling: str = "spectrum",
) -> tuple[CLArray, CLArray]:
    """The times, and the signal whose `stft` with these arguments is nearest to `Zxx`."""
    z, is_density = asarray(Zxx), _is_density("istft", scaling)
    if z.ndim < 2:
        raise ValueError(f"istft: needs an axis of frequencies and one of times, but the input is {z.ndim}-d")
    time_axis, freq_axis = (normalize_axis_index(int(axis), z.ndim) for axis in (time_axis, freq_axis))
    if time_axis == freq_axis:
        raise ValueError("istft: time_axis and freq_axis must differ")
    z = moveaxis(z, (time_axis, freq_axis), (-2, -1))
    implied = 2 * (z.shape[-1] - 1) if input_onesided else z.shape[-1]
    length = implied if nperseg is None else int(nperseg)
    if nfft is None:
        nfft = implied + (bool(input_onesided) and length == implied + 1)
    if not 1 <= length <= nfft or not z.shape[-2]:
        raise ValueError(f"istft: needs a segment, and 1 <= nperseg <= nfft, but they are {length} and {nfft}")
    hop, margin = hop_for("istft", length, noverlap), length // 2 if boundary else 0
    table: Any = (named_window if isinstance(window, str | tuple) else given_window)("istft", window, length)
    known = stop_gradient(table) if isinstance(table, CLArray) else table
    is_known = not isinstance(known, CLArray) or has_values(known)
    if is_known and not _covers_every_sample(on_host(known), z.shape[-2], hop, margin):
        warnings.warn("istft: NOLA condition failed, so samples that no window covers are lost", stacklevel=2)
    table = in_precision(table, real_part(float_dtype(z)), z)
    times, x = _restored(z, table, hop, int(nfft), margin, bool(input_onesided), is_density, fs)
    return times, moveaxis(x, -1, time_axis - (freq_axis < time_axis))
