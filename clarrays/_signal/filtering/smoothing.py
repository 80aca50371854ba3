"""Smoothing by local polynomials and by medians, over the filters of `ndimage`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, FLOAT16, is_complex
from clarrays._ndimage.filters.linear import convolve1d
from clarrays._ndimage.filters.ranks import median_filter
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._signal.filtering.lines import filtered_as


def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> CLArray:
    """At each sample, the polynomial that best fits the window around it, or its derivative for samples `delta` apart.

    With the mode "interp", the first and last windows' polynomials serve the ends. The other modes extend `x` as in
    `ndimage`: "mirror", "nearest", "wrap", or "constant" with `cval`.
    """
    x, (size, polyorder, deriv) = asarray(x), map(operator.index, (window_length, polyorder, deriv))
    if mode not in ("mirror", "constant", "nearest", "interp", "wrap"):
        raise ValueError(
            f"savgol_filter: mode must be 'mirror', 'constant', 'nearest', 'wrap' or 'interp', not {mode!r}"
        )
    if not 0 <= polyorder < size or deriv < 0:
        raise ValueError("savgol_filter: polyorder must be less than window_length, and neither it nor deriv negative")
    x = x.astype(filtered_as(x), copy=False)
    # Legendre's polynomials over the window keep the fit well conditioned, where powers would not.
    places, half = np.linspace(-1, 1, size), size // 2
    fit = np.linalg.pinv(legendre.legvander(places, polyorder))
    slopes = legendre.legder(np.eye(polyorder + 1), deriv, 2 / (max(size - 1, 1) * delta))
    taps = legendre.legval(0, slopes) @ fit
    y = convolve1d(x, taps[::-1], axis, mode="constant" if mode == "interp" else mode, cval=cval)
    if mode != "interp":
        return y
    if size > x.shape[axis]:
        raise ValueError("savgol_filter: if mode is 'interp', window_length must be at most the size of x")
    lines, results = moveaxis(x, axis, -1), moveaxis(y, axis, -1)
    to_series, values = (asarray(each, x.dtype, device=x.device) for each in (fit.T, legendre.legval(places, slopes)))
    if half:
        results[..., :half] = lines[..., :size] @ to_series @ values[:, :half]
        results[..., -half:] = lines[..., -size:] @ to_series @ values[:, -half:]
    return y


def medfilt(volume: Any, kernel_size: Any = None) -> CLArray:
    """The median of a box around each element, with zeros beyond the edges. Its sides are odd, and by default 3."""
    x = asarray(volume)
    if x.dtype in (BOOL, FLOAT16) or is_complex(x.dtype):
        raise ValueError(f"medfilt: dtype={x.dtype} is not supported")
    sides = np.asarray(3 if kernel_size is None else kernel_size)
    if (sides % 2 != 1).any():
        raise ValueError(f"medfilt: each element of kernel_size should be odd, not {kernel_size}")
    return median_filter(x if x.ndim else x[None], sides.tolist(), mode="constant")
