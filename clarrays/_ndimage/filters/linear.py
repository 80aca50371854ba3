"""Correlation and convolution, and the Gaussian and uniform filters."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.polynomial import Polynomial

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, INT64, DType, is_complex, is_exact
from clarrays._ndimage.arguments import chosen_axes, output_dtype, per_axis, written_to
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.sums import EPSILON, boundary_for, by_parts, line_mean, line_sum, weighted_sum
from clarrays._ndimage.filters.windows import centre_of, shifts_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros

_LEAST_SIGMA = 1e-15


def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The sum of each element's neighbours, times the conjugates of `weights`."""
    return _correlation("correlate", input, weights, output, mode, cval, origin, axes, mirrored=False)


def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The sum of each element's neighbours, times `weights` in reverse order."""
    return _correlation("convolve", input, weights, output, mode, cval, origin, axes, mirrored=True)


def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> CLArray:
    """`correlate` along one axis."""
    return _correlation1d("correlate1d", input, weights, axis, output, mode, cval, origin, mirrored=False)


def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> CLArray:
    """`convolve` along one axis."""
    return _correlation1d("convolve1d", input, weights, axis, output, mode, cval, origin, mirrored=True)


def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> CLArray:
    """The convolution along one axis with a Gaussian, or with its derivative of some `order`."""
    name = "gaussian_filter1d"
    weights = _gaussian(name, sigma, order, truncate, radius)
    return _correlation1d(name, input, weights, axis, output, mode, cval, 0, mirrored=True)


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> CLArray:
    """`gaussian_filter1d` along each axis in turn. The result has the output's dtype after each."""
    name, x = "gaussian_filter", asarray(input)
    axes, dtype = chosen_axes(name, axes, x.ndim), result_dtype(name, output, x)
    settings = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    each_axis = zip(axes, *(per_axis(name, *each, len(axes)) for each in settings.items()), strict=True)
    lines = [
        (axis, _gaussian(name, sigma, order, truncate, radius)[::-1], mode)
        for axis, sigma, order, mode, radius in each_axis
        if sigma > _LEAST_SIGMA
    ]
    return written_to(name, output, separable(name, x, lines, cval, dtype))


def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> CLArray:
    """The mean of `size` neighbours along one axis."""
    name, x = "uniform_filter1d", asarray(input)
    axis, dtype = normalize_axis_index(axis, x.ndim), result_dtype(name, output, x)
    if operator.index(size) < 1:
        raise RuntimeError(f"{name}: incorrect filter size {size}")
    return written_to(name, output, _mean(name, x, axis, size, origin, boundary_for(name, x, mode, cval), dtype))


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """`uniform_filter1d` along each axis in turn. The result has the output's dtype after each."""
    name = "uniform_filter"
    result = x = asarray(input)
    axes, dtype = chosen_axes(name, axes, x.ndim), result_dtype(name, output, x)
    settings = (per_axis(name, *each, len(axes)) for each in [("size", size), ("origin", origin), ("mode", mode)])
    for axis, length, own_origin, own_mode in zip(axes, *settings, strict=True):
        if length > 1:
            result = _mean(name, result, axis, int(length), own_origin, boundary_for(name, x, own_mode, cval), dtype)
    return written_to(name, output, x.astype(dtype) if result is x else result)


def result_dtype(name: str, output: Any, x: CLArray, weights: Any = None) -> DType:
    return output_dtype(name, output, x, x.shape, needs_complex=is_complex(x.dtype) or np.iscomplexobj(weights))


def separable(name: str, x: CLArray, lines: Iterable[tuple[int, Any, str]], cval: Any, dtype: DType) -> CLArray:
    """Correlations in turn, each given by its axis, its centred weights and its mode."""
    result = x
    for axis, weights, mode in lines:
        along = partial(line_sum, name, axis, len(weights) // 2)
        result = by_parts(along, result, np.asarray(weights, float), boundary_for(name, x, mode, cval), dtype)
    return x.astype(dtype) if result is x else result


def _mean(name: str, x: CLArray, axis: int, size: int, origin: int, boundary: Boundary, dtype: DType) -> CLArray:
    along = partial(line_mean, name, axis, centre_of(name, size, origin))
    return by_parts(along, x, np.ones(size), boundary, dtype)


def _as_weights(given: Any, *, mirrored: bool) -> Any:
    """Those of a correlation. They stay where they are, on the host or on the device."""
    if not isinstance(given, CLArray):
        weights: Any = np.asarray(given, complex if np.iscomplexobj(given) else float)
    else:
        weights = given.astype(FLOAT64 if given.device.has_float64 else INT64) if is_exact(given.dtype) else given
    if mirrored:
        return weights[(*[slice(None, None, -1)] * weights.ndim, ...)]
    return weights.conj() if is_complex(weights.dtype) else weights


def _correlation1d(
    name: str, input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int, *, mirrored: bool
) -> CLArray:
    x, weights = asarray(input), _as_weights(weights, mirrored=mirrored)
    dtype, boundary = result_dtype(name, output, x, weights), boundary_for(name, x, mode, cval)
    if weights.ndim != 1 or not weights.size:
        raise RuntimeError(f"{name}: no filter weights given: they need one axis, not the shape {weights.shape}")
    axis, centre = normalize_axis_index(axis, x.ndim), centre_of(name, len(weights), origin, mirrored=mirrored)
    along = partial(line_sum, name, axis, centre)
    return written_to(name, output, by_parts(along, x, weights, boundary, dtype))


def _correlation(
    name: str, input: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Any, *, mirrored: bool
) -> CLArray:
    x, weights = asarray(input), _as_weights(weights, mirrored=mirrored)
    axes, dtype = chosen_axes(name, axes, x.ndim), result_dtype(name, output, x, weights)
    shifts = shifts_of(name, np.ones(weights.shape, bool), origin, axes, x.ndim, mirrored=mirrored, what="weights")

    def real_sum(x: CLArray, weights: Any, boundary: Boundary, dtype: DType) -> CLArray:
        if isinstance(weights, CLArray):
            return weighted_sum(name, shifts, x, weights, boundary, dtype, skips_zeros=True)
        counts = ~(abs(weights) <= EPSILON)
        if not counts.any():
            return zeros(x.shape, dtype, device=x.device)
        return weighted_sum(name, shifts[counts], x, weights[counts], boundary, dtype)

    return written_to(
        name, output, by_parts(real_sum, x, weights.reshape(-1), boundary_for(name, x, mode, cval), dtype)
    )


def _gaussian(name: str, sigma: Any, order: int, truncate: float, radius: Any) -> np.ndarray:
    """The weights of a convolution: a Gaussian whose samples add up to one, or a derivative of that."""
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ValueError(f"{name}: Radius must be a nonnegative integer, not {radius!r}")
    if order < 0:
        raise ValueError(f"{name}: order must be non-negative, not {order}")
    sigma = sigma if isinstance(sigma, np.floating) else float(sigma)
    variance, places = sigma * sigma, np.arange(-int(radius), int(radius) + 1)
    bell: np.ndarray = np.exp(-0.5 / variance * places**2)
    bell /= bell.sum()
    if not order:
        return bell
    # The derivative of p(x) exp(-x² / 2σ²) is (p'(x) - x p(x) / σ²) times the same exponential.
    factor = Polynomial([1.0])
    for _ in range(order):
        factor = factor.deriv() + factor * Polynomial([0, -1 / variance])
    weights: np.ndarray = np.vander(places.astype(float), len(factor.coef), increasing=True) @ factor.coef * bell
    return weights
