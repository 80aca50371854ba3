"""The interpolation, integration and differences of samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact, is_integer
from clarrays._core.layout import ShapeLike
from clarrays._core.views import as_scalar
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import along, concatenate
from clarrays._numpy.manipulation.shapes import moveaxis, reshape
from clarrays._numpy.mathematics.cumulative import diff
from clarrays._numpy.mathematics.elementwise import clip
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import argsort, searchsorted
from clarrays._numpy.ufuncs.logic import isfinite, isnan
from clarrays._numpy.ufuncs.slopes import divide_or_zero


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
    return as_scalar(where(is_beyond, beyond, where(is_missing, math.nan, inside) if xp.size > 1 else inside))


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> CLArray:
    """The integral of samples along `axis` by the trapezoidal rule, at the points `x` or `dx` apart."""
    y = asarray(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = asarray(x, device=y.device)
        dx = diff(x).reshape(-1, *[1] * (y.ndim - 1 - axis)) if x.ndim == 1 else diff(x, axis=axis)
    total: CLArray = (dx * (y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]) / 2.0).sum(axis)
    return total


def gradient(f: Any, *varargs: Any, axis: ShapeLike | None = None, edge_order: int = 1) -> Any:
    """The slope of the samples `f` along each axis, by central differences, and by one-sided ones at the ends.

    `varargs` is one spacing for all axes, or a spacing or coordinates for each. With `edge_order=2` the ends are exact
    for a parabola too. For the gradient of a function, use `grad`.
    """
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order!r}")
    f = asarray(f)
    f, axes = f if is_inexact(f.dtype) else f.astype(float), as_axes(axis, f.ndim)
    spacings = (varargs or (1.0,)) * len(axes) if len(varargs) < 2 and not any(map(np.ndim, varargs)) else varargs
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: {len(axes)} axes need one spacing, or one each, not {len(varargs)}")
    results = []
    for place, spacing in zip(axes, spacings, strict=True):
        y = moveaxis(f, place, -1)
        if y.shape[-1] <= edge_order or np.shape(spacing) not in ((), y.shape[-1:]):
            raise ValueError(
                f"gradient: axis {place} needs {edge_order + 1} values or more, and any coordinates one for each"
            )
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
        first, last = slopes[..., :1], slopes[..., -1:]
        if edge_order == 2:  # a parabola's slope is linear, and each of `slopes` is its value halfway along a step
            reach = (steps[:1] / spans[:1], steps[-1:] / spans[-1:]) if np.ndim(spacing) else (0.5, 0.5)
            first, last = first + reach[0] * (first - slopes[..., 1:2]), last + reach[1] * (last - slopes[..., -2:-1])
        joined = concatenate([first, inner, last], -1, dtype=f.dtype)
        results.append(moveaxis(joined, -1, place))
    return results[0] if len(results) == 1 else tuple(results)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> CLArray:
    """The differences of neighbours in the flattened array, with `to_begin` before them and `to_end` after."""
    flat = reshape(ary, -1)
    parts = [x for x in (to_begin, flat[1:] - flat[:-1], to_end) if x is not None]
    return parts[0] if len(parts) == 1 else concatenate(parts, None, dtype=flat.dtype)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> CLArray:
    """`p` with whole periods added, so that no step along `axis` is larger than `discont` and half of `period`."""
    p = asarray(p)
    steps, dtype = diff(p, axis=axis), result_type(p, period)
    if dtype.kind == "u":
        raise OverflowError(f"unwrap: {dtype} cannot hold a step downwards; convert to a signed integer")
    half = period // 2 if is_integer(dtype) else period / 2
    wrapped = (steps + half) % period - half
    # A step of exactly half a period keeps its direction.
    wrapped = where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    result = p.astype(dtype)
    result[along(normalize_axis_index(axis, p.ndim), slice(1, None))] += jumps.cumsum(axis)
    return result
