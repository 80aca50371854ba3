"""Histograms, and the interpolation, integration and differences of samples."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import INT64, inferred, is_boolean, is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._core.trees import leaves
from clarrays._core.views import has_values
from clarrays._numpy.arguments import as_axes, on_host
from clarrays._numpy.conversion import asarray
from clarrays._numpy.creation import zeros
from clarrays._numpy.cumulative import diff
from clarrays._numpy.data_types import result_type
from clarrays._numpy.elementwise import clip
from clarrays._numpy.joining import along, concatenate
from clarrays._numpy.manipulation import moveaxis, reshape
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ranges import linspace
from clarrays._numpy.searching import where
from clarrays._numpy.sorting import argsort, searchsorted
from clarrays._numpy.ufuncs.logic import isfinite, isnan
from clarrays._numpy.ufuncs.slopes import divide_or_zero
from clarrays._primitives.indexing.op import accumulate
from clarrays._primitives.reduce.op import SUM


def _range_on_host(low: Any, high: Any) -> tuple[Any, Any]:
    """A histogram's range, checked, and widened if it is a single point."""
    low, high = (x.get()[()] if isinstance(x, CLArray) else x for x in (low, high))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"histogram: the range must be finite and in order, not [{low}, {high}]")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _range_on_device(low: Any, high: Any) -> tuple[Any, Any]:
    """The same, for ends that cannot be read, or whose gradient a read would lose."""
    is_point = low == high
    refuse_if(~(isfinite(low) & isfinite(high) & (low <= high)), "histogram: the range must be finite and in order")
    return where(is_point, low - 0.5, low), where(is_point, high + 0.5, high)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> CLArray:
    """The bin edges that `histogram` would use. `bins` is a number of equal bins, or the edges themselves.

    NumPy's rules such as `bins="auto"` are not supported.
    """
    a = asarray(a)
    if isinstance(bins, str):
        raise TypeError(f"histogram: rules such as {bins!r} are not there yet; give a number of bins, or their edges")
    if np.ndim(bins):
        edges = asarray(bins, device=a.device)
        refuse_if(
            edges.ndim != 1 or (edges[1:] < edges[:-1]).any(), "histogram: the bins must be a vector that never falls"
        )
        return edges
    if (count := operator.index(bins)) < 1:
        raise ValueError(f"histogram: the number of bins must be positive, not {count}")
    ends = range if range is not None else asarray([a.min(), a.max()]) if a.size else (0, 1)
    if all(has_values(x) and not is_differentiated(x) for x in leaves(ends) if isinstance(x, CLArray)):
        low, high = _range_on_host(*on_host(ends))
    else:
        low, high = _range_on_device(*ends)
    dtype = result_type(low, high, a.dtype)
    edges = linspace(
        low, high, count + 1, dtype=inferred(dtype if is_inexact(dtype) else float, a.device), device=a.device
    )
    return edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[CLArray, CLArray]:
    """A pair: the number of values (or the sum of their weights) in each bin, and the edges of the bins.

    `bins` is a number of equal bins, or the edges. The last bin includes its right edge. NumPy's rules such as
    `bins="auto"` are not supported.
    """
    a, *weighted = as_arrays([a] if weights is None else [a, weights])
    if any(x.shape != a.shape for x in weighted):
        raise ValueError(f"histogram: weights of shape {weighted[0].shape} do not match shape {a.shape}")
    a = reshape(a.astype("uint8") if is_boolean(a.dtype) else a, -1)
    edges = histogram_bin_edges(a, bins, range)
    # An extra bin at each end collects the values outside the range.
    padded = zeros(edges.size + 1, weighted[0].dtype if weighted else INT64, device=a.device)
    places = searchsorted(edges[:-1], a, "right") + ~(a <= edges[-1, ...])
    accumulate(SUM, padded[None], [places], reshape(weighted[0], -1) if weighted else 1)
    counts = padded[1:-1]
    return counts / diff(edges).astype(float) / counts.sum() if density else counts, edges


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None) -> CLArray:
    """Linear interpolation at `x` between the points `(xp, fp)`. Without a `period`, `xp` must be increasing."""
    x, xp, fp = as_arrays([x, xp, fp])
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp and fp must be non-empty vectors of one length, not {xp.shape} and {fp.shape}")
    x, xp = (each.astype(float, casting="same_kind", copy=False) for each in (x, xp))
    fp = fp.astype(result_type(fp, x), copy=False)
    if period is not None:
        if not (period := abs(period)):
            raise ValueError("interp: the period must not be zero")
        order, left, right = argsort(xp % period), None, None
        x, xp, fp = x % period, xp[order] % period, fp[order]
        xp, fp = concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]])
    below = clip(searchsorted(xp, x, "right") - 1, 0, max(xp.size - 2, 0))
    x0, x1, y0, y1 = (each.take(index, mode="clip") for each in (xp, fp) for index in (below, below + 1))
    beyond = where(x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right)
    # Elements that are not interpolated get a slope of zero, or their infinities and NaN would reach the gradients.
    is_beyond, is_missing = (x < xp[0]) | (x > xp[-1]), isnan(x)
    is_unused = is_beyond | is_missing
    x, slope = where(is_unused, x0, x), divide_or_zero(where(is_unused, 0, y1 - y0), x1 - x0)
    # Measure from the interval's right end where x is at that end, or where an infinity makes the left formula NaN.
    inside, from_right = slope * (x - x0) + y0, slope * (x - x1) + y1
    inside = where(isnan(inside) | (x == x1), from_right, inside)
    is_spoilt = isnan(inside)
    inside = where(is_spoilt & ((x == x0) | (y0 == y1)), y0, where(is_spoilt & (x == x1), y1, inside))
    return where(is_beyond, beyond, where(is_missing, math.nan, inside) if xp.size > 1 else inside)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> CLArray:
    """The integral of samples along `axis` by the trapezoidal rule, at the points `x` or `dx` apart."""
    y = asarray(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = asarray(x, device=y.device)
        dx = diff(x).reshape(-1, *[1] * (y.ndim - 1 - axis)) if x.ndim == 1 else diff(x, axis=axis)
    total: CLArray = (dx * (y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]) / 2.0).sum(axis)
    return total


def gradient(f: Any, *varargs: Any, axis: ShapeLike | None = None) -> Any:
    """The slope of the samples `f` along each axis, by central differences, and by one-sided ones at the ends.

    `varargs` is one spacing for all axes, or a spacing or coordinates for each. NumPy's `edge_order` is not supported.
    For the gradient of a function, use `grad`.
    """
    f = asarray(f)
    f, axes = f if is_inexact(f.dtype) else f.astype(float), as_axes(axis, f.ndim)
    spacings = (varargs or (1.0,)) * len(axes) if len(varargs) < 2 and not any(map(np.ndim, varargs)) else varargs
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: {len(axes)} axes need one spacing, or one each, not {len(varargs)}")
    results = []
    for place, spacing in zip(axes, spacings, strict=True):
        y = moveaxis(f, place, -1)
        if y.shape[-1] < 2 or np.shape(spacing) not in ((), y.shape[-1:]):
            raise ValueError(f"gradient: axis {place} needs 2 values or more, and any coordinates one for each")
        if np.ndim(spacing):
            steps = diff(asarray(spacing, float, device=f.device))
            slopes = diff(y) / steps
            middle, spans = y[..., 1:-1], steps[:-1] + steps[1:]
            inner = (slopes[..., 1:] * steps[:-1] + slopes[..., :-1] * steps[1:]) / spans
            # A middle value that is not finite makes both slopes so. With even steps it has no weight, and must be left
            # out.
            weighted = where((steps == steps[:1]).all(), 0, (steps[1:] - steps[:-1]) * middle)
            inner = where(isfinite(middle), inner, (y[..., 2:] - y[..., :-2]) / spans + weighted)
        else:
            slopes, inner = diff(y) / spacing, (y[..., 2:] - y[..., :-2]) / (2 * spacing)
        joined = concatenate([slopes[..., :1], inner, slopes[..., -1:]], -1, dtype=f.dtype)
        results.append(moveaxis(joined, -1, place))
    return results[0] if len(results) == 1 else tuple(results)
