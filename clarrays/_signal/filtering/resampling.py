"""Changes of the sampling rate by a ratio of whole numbers."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._codegen.walk import ceil_div
from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT32, computed_as, inferred, real_part
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._numpy.statistics.quantiles import median
from clarrays._signal.designs import designs
from clarrays._signal.filtering.lines import as_lines, as_table, filtered_as
from clarrays._signal.filtering.polyphase import polyphase
from clarrays._signal.filtering.recursive import filtfilt, lfilter, sosfilt, sosfiltfilt

_MODES = ("constant", "wrap", "edge", "smooth", "symmetric", "reflect", "antisymmetric", "antireflect", "line")
_BACKGROUNDS: dict[str, Any] = {"mean": "mean", "minimum": "min", "maximum": "max", "median": None}


def upfirdn(
    h: Any, x: Any, up: int = 1, down: int = 1, axis: int = -1, mode: str = "constant", cval: Any = 0
) -> CLArray:
    """Put `up - 1` zeros after each sample, filter by the taps `h`, and keep every `down`-th result.

    `mode` says how `x` goes on beyond its ends: "constant" with `cval`, "wrap", "edge", "smooth", "symmetric",
    "reflect", "antisymmetric", "antireflect" or "line".
    """
    x, h, (up, down) = asarray(x), as_table(h), _factors("upfirdn", up, down)
    if h.ndim != 1 or not h.size:
        raise ValueError(f"upfirdn: h must be 1-D with non-zero length, not of shape {h.shape}")
    count = ceil_div((x.shape[normalize_axis_index(axis, x.ndim)] - 1) * up + len(h), down)
    return _resampled("upfirdn", h, x, up, down, axis, mode, cval, 0, max(count, 0))


def resample_poly(
    x: Any,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: Any = None,
) -> CLArray:
    """`x` at `up / down` times its rate, by a low-pass filter that shifts no phase.

    `window` is one of SciPy's windows, to design the filter with, or the filter's own taps. `padtype` is a mode of
    `upfirdn`, or the "mean", "median", "minimum" or "maximum" of each line.
    """
    name, x = "resample_poly", asarray(x)
    (up, down), axis = _factors(name, up, down), normalize_axis_index(axis, x.ndim)
    if cval is not None and padtype != "constant":
        raise ValueError(f"{name}: cval has no effect when padtype is {padtype!r}")
    up, down = up // math.gcd(up, down), down // math.gcd(up, down)
    if up == down == 1:
        return x.copy()
    if isinstance(window, list | np.ndarray | CLArray):
        h = as_table(window)
        if h.ndim != 1 or not h.size:
            raise ValueError(f"{name}: window must be 1-D with non-zero length, not of shape {h.shape}")
    else:
        h = designs(name).firwin(20 * max(up, down) + 1, 1 / max(up, down), window=window)
        h = h.astype(real_part(filtered_as(x)))
    settings = up, down, axis
    place = (len(h) - 1) // 2, ceil_div(x.shape[axis] * up, down)
    if padtype not in _BACKGROUNDS:
        return _resampled(name, h * up, x, *settings, padtype, 0 if cval is None else cval, *place)
    method = _BACKGROUNDS[padtype]
    background = getattr(x, method)(axis, keepdims=True) if method else median(x, axis, keepdims=True)
    result: CLArray = _resampled(name, h * up, x - background, *settings, "constant", 0, *place) + background
    return result


def decimate(
    x: Any, q: int, n: int | None = None, ftype: Any = "iir", axis: int = -1, zero_phase: bool = True
) -> CLArray:
    """Every `q`-th sample, after a low-pass filter of order `n`.

    `ftype` is "iir" for a Chebyshev filter, by default of order 8, "fir" for a Hamming window, by default of order
    `20 * q`, or one of SciPy's `dlti` systems. With `zero_phase` the result is not delayed.
    """
    x, q, scipys = asarray(x), operator.index(q), designs("decimate")
    if q < 1:
        raise ValueError(f"decimate: q must be at least 1, not {q}")
    axis, n, dtype = normalize_axis_index(axis, x.ndim), None if n is None else operator.index(n), filtered_as(x)
    real, kept = real_part(dtype), (*[slice(None)] * axis, slice(None, None, q))
    if ftype == "iir":
        sos = scipys.cheby1(8 if n is None else n, 0.05, 0.8 / q, output="sos")
    elif ftype == "fir":
        taps = scipys.firwin((20 * q if n is None else n) + 1, 1 / q, window="hamming")
        return _decimated_by_taps(taps.astype(real), x, q, axis, zero_phase)
    elif isinstance(ftype, scipys.dlti):
        roots, ratio = ftype.to_zpk(), ftype.to_tf()
        if not len(roots.poles):
            return _decimated_by_taps(ratio.num / ratio.den, x, q, axis, zero_phase)
        if np.iscomplexobj(ratio.num) or np.iscomplexobj(ratio.den):
            return (filtfilt if zero_phase else lfilter)(ratio.num, ratio.den, x, axis)[kept].copy()
        sos = scipys.zpk2sos(roots.zeros, roots.poles, roots.gain)
    else:
        raise ValueError(f"decimate: invalid ftype {ftype!r}; it must be 'iir', 'fir' or a dlti")
    return (sosfiltfilt if zero_phase else sosfilt)(sos.astype(real), x, axis)[kept].copy()


def _decimated_by_taps(taps: np.ndarray, x: CLArray, q: int, axis: int, zero_phase: bool) -> CLArray:
    if zero_phase:
        return resample_poly(x, 1, q, axis, taps)
    return _resampled("decimate", taps, x, 1, q, axis, "constant", 0, 0, ceil_div(x.shape[axis], q))


def _factors(name: str, up: Any, down: Any) -> tuple[int, int]:
    if up != int(up) or down != int(down) or min(up, down) < 1:
        raise ValueError(f"{name}: up and down must be integers >= 1, not {up} and {down}")
    return int(up), int(down)


def _resampled(
    name: str, h: Any, x: CLArray, up: int, down: int, axis: int, mode: str, cval: Any, shift: int, count: int
) -> CLArray:
    """`count` results of `upfirdn`, from `shift` samples into the filtered signal."""
    if mode not in _MODES:
        raise ValueError(f"{name}: unknown mode {mode!r}; it must be one of {', '.join(_MODES)}")
    dtype = inferred(np.result_type(computed_as(x.dtype), computed_as(h.dtype), FLOAT32), x.device)
    x = moveaxis(x, axis, -1).astype(dtype, copy=False)
    if x.size and (mode != "constant" or isinstance(cval, CLArray) or cval != 0):
        margin = ceil_div(len(h), up)
        x, shift = _extended(name, x, margin, mode, cval), shift + margin * up
    y = polyphase(as_lines(x, dtype), asarray(h, dtype, device=x.device)[None], up, down, shift, count)
    return moveaxis(y.reshape(*x.shape[:-1], count), -1, axis)


def _extended(name: str, x: CLArray, margin: int, mode: str, cval: Any) -> CLArray:
    length, widths = x.shape[-1], [*[(0, 0)] * (x.ndim - 1), (margin, margin)]
    if length < 2 and mode in ("smooth", "line"):
        raise ValueError(f"{name}: the mode {mode!r} needs at least two samples")
    if mode == "constant":
        return pad(x, widths, constant_values=cval)
    if mode == "antireflect":
        return pad(x, widths, "reflect", reflect_type="odd")
    if mode == "antisymmetric":
        return pad(concatenate([x, -x[..., ::-1]], -1), widths, "wrap")[..., : length + 2 * margin]
    if mode not in ("smooth", "line"):
        return pad(x, widths, mode)
    span = 1 if mode == "smooth" else length - 1
    distances = asarray(np.arange(1, margin + 1) / span, real_part(x.dtype), device=x.device)
    before, after = (
        side[..., :1] + (side[..., :1] - side[..., span : span + 1]) * distances for side in (x, x[..., ::-1])
    )
    return concatenate([before[..., ::-1], x, after], -1)
