"""Histograms, interpolation and integration of samples."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, inferred, is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._creation import asarray, linspace, zeros
from clarrays._cumulative import diff
from clarrays._data_types import result_type
from clarrays._elementwise import clip, where
from clarrays._joining import concatenate
from clarrays._manipulation import moveaxis, reshape
from clarrays._operands import as_arrays
from clarrays._reductions import SUM
from clarrays._scatter import accumulate
from clarrays._sorting import argsort, searchsorted
from clarrays._ufuncs.logic import isnan


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> CLArray:
    """The edges that `histogram` uses: `bins` itself, or those of that many equal bins."""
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
    ends = range if range is not None else asarray([a.min(), a.max()]).get() if a.size else (0, 1)
    low, high = (x.get()[()] if isinstance(x, CLArray) else x for x in ends)
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"histogram: the range must be finite and in order, not [{low}, {high}]")
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    dtype = np.result_type(low, high, a.dtype)
    edges = linspace(
        low, high, count + 1, dtype=inferred(dtype if is_inexact(dtype) else float, a.device), device=a.device
    )
    return edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[CLArray, CLArray]:
    """How many values, or how much weight, each bin holds, and the edges. The last bin includes its right edge."""
    a, *weighted = as_arrays([a] if weights is None else [a, weights])
    if any(x.shape != a.shape for x in weighted):
        raise ValueError(f"histogram: weights of shape {weighted[0].shape} do not match shape {a.shape}")
    a = reshape(a.astype("uint8") if a.dtype.kind == "b" else a, -1)
    edges = histogram_bin_edges(a, bins, range)
    # One more bin at either end takes what lies outside.
    padded = zeros(edges.size + 1, weighted[0].dtype if weighted else INT64, device=a.device)
    places = searchsorted(edges[:-1], a, "right") + ~(a <= edges[-1, ...])
    accumulate(SUM, padded[None], [places], reshape(weighted[0], -1) if weighted else 1)
    counts = padded[1:-1]
    return counts / diff(edges).astype(float) / counts.sum() if density else counts, edges


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None) -> CLArray:
    """The piecewise linear function through the points `(xp, fp)`, at `x`. Without a `period`, `xp` must rise."""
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
    below = clip(searchsorted(xp, x, "right") - 1, 0, xp.size - 1)
    above = clip(below + 1, 0, xp.size - 1)
    x0, x1, y0, y1 = (each.take(index, mode="clip") for each in (xp, fp) for index in (below, above))
    is_level = (x1 == x0) | (y1 == y0) | (x == x0)
    inside = where(is_level, y0, (y1 - y0) / where(is_level, 1, x1 - x0) * (x - x0) + y0)
    inside = where(isnan(x) & (xp.size > 1), math.nan, inside)
    return where(
        x < xp[0], fp[0] if left is None else left, where(x > xp[-1], fp[-1] if right is None else right, inside)
    )


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> CLArray:
    """The integral of samples along `axis` by the trapezoidal rule, at the points `x` or `dx` apart."""
    y = moveaxis(y, axis, -1)
    if x is not None:
        x = asarray(x, device=y.device)
        dx = diff(x if x.ndim == 1 else moveaxis(x, axis, -1))
    total: CLArray = (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)
    return total
