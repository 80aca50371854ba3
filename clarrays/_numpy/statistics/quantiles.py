"""Medians and quantiles, from the values at a few ranks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, computed_as, inferred, is_complex, is_inexact, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full
from clarrays._numpy.indexing.functions import along_lines
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import broadcast_to, expand_dims, moveaxis
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import at_ranks, lexsort
from clarrays._numpy.statistics.moments import weights_along
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._primitives.sort.op import Search

# Hyndman and Fan's continuous methods, by the two constants of their plotting positions.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_OF_ELEMENTS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


def _place(method: str, q: Any, count: Any) -> Any:
    """The quantile's index among `count` sorted values, with a fraction where it lies between two.

    The NumPy functions called here run on the device when an argument is a `CLArray`.
    """
    linear, below = q * (count - 1), q * count - 1
    match method:
        case "linear":
            return linear
        case "lower" | "higher" | "nearest":
            return {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method](linear)
        case "midpoint":
            return (np.floor(linear) + np.ceil(linear)) / 2
        case "inverted_cdf":
            return np.ceil(below)
        case "averaged_inverted_cdf":
            return (np.ceil(below) + np.floor(below) + 1) / 2
        case "closest_observation":
            return np.rint(q * count) - 1
    if method not in _CONTINUOUS:
        raise ValueError(f"quantile: {method!r} is not one of NumPy's methods")
    alpha, beta = _CONTINUOUS[method]
    return count * q + (alpha + q * (1 - alpha - beta)) - 1


def _weighted(lines: CLArray, weights: CLArray, q: CLArray, skips_nan: bool) -> CLArray:
    """For each line and each `q`, the least value at which the running share of the weights reaches `q`."""
    refuse_if((weights < 0).any(), "quantile: the weights must not be negative")
    is_missing = isnan(lines)
    weights = where(is_missing, 0, weights) if skips_nan else weights
    is_nan = (is_missing.all if skips_nan else is_missing.any)(-1, keepdims=True)
    # Values of no weight go last, where rounding in the running sums cannot select them.
    order, last = lexsort([lines, weights == 0]), (weights != 0).sum(-1, keepdims=True) - 1
    running = along_lines(weights, order).cumsum(-1)
    total = along_lines(running, last.clip(0))
    is_wrong = ~((total > 0) & (total < math.inf))
    refuse_if(
        (is_wrong & ~is_nan if skips_nan else is_wrong).any(), "quantile: the weights must be finite, and not all zero"
    )
    shares = (running / total).astype(q.dtype, copy=False).reshape(-1, lines.shape[-1])
    ranks = bind(Search(False), (shares, broadcast_to(q, (*lines.shape[:-1], q.size)).copy()))
    found = along_lines(lines, along_lines(order, np.minimum(ranks, last)))
    return where(is_nan, math.nan, found) if is_inexact(lines.dtype) else found


def _quantile(
    a: Any,
    q: Any,
    axis: ShapeLike | None,
    out: Any,
    method: str,
    keepdims: bool,
    weights: Any = None,
    *,
    skips_nan: bool = False,
    is_median: bool = False,
) -> CLArray:
    a, is_weak, q = asarray(a), q.__class__ in (int, float), on_its_side(q)
    if is_complex(a.dtype) and not is_median:
        raise TypeError("quantile: the values must be real")
    refuse_if(~((q >= 0) & (q <= 1)).all(), "quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    axes, dtype = as_axes(axis, a.ndim), a.dtype
    if weights is not None:
        if method != "inverted_cdf":
            raise ValueError(f"quantile: only method='inverted_cdf' takes weights, not {method!r}")
        weights = weights_along("quantile", weights, a, axis).astype(float, casting="same_kind", copy=False)
    if method == "linear" and is_integer(q.dtype):  # q is 0 or 1, so nothing is interpolated
        method = "lower"
    if method not in _OF_ELEMENTS:
        dtype = inferred(
            float if not is_inexact(dtype) else dtype if is_weak else np.result_type(dtype, q.dtype), a.device
        )
    kept = [size for place, size in enumerate(a.shape) if place not in axes]
    length = math.prod(a.shape[place] for place in axes)

    def as_lines(x: CLArray) -> CLArray:
        return moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, length)

    if length and weights is not None:
        levels = asarray(q, inferred(q.dtype if is_inexact(q.dtype) else float, a.device), device=a.device)
        result = _weighted(as_lines(a), as_lines(broadcast_to(weights, a.shape)), levels.reshape(-1), skips_nan)
    elif length:
        lines = as_lines(a)
        has_nan = is_inexact(a.dtype)
        count = length - isnan(lines).sum(-1, keepdims=True) if skips_nan and has_nan else length
        fractions = q.reshape(*[1] * len(kept), q.size).astype(float)
        if is_median:  # in whole numbers, which are exact on a device without float64 too
            below, above = (np.maximum(count - lower, 0) // 2 + np.zeros(fractions.shape, int) for lower in (1, 0))
        else:
            fractions = asarray(fractions, float, device=a.device) if isinstance(count, CLArray) else fractions
            place = np.maximum(np.minimum(_place(method, fractions, count), count - 1), 0)
            below, above = np.floor(place), np.ceil(place)
        ranks = [below] if method in _OF_ELEMENTS else [below, above]
        if has_nan and not skips_nan:  # any NaN is the last
            ranks.append(np.full((*[1] * len(kept), 1), length - 1))
        found = at_ranks(lines, asarray(np.concatenate([x.astype(INT64) for x in ranks], -1), device=a.device))
        terms = found.astype(computed_as(dtype), copy=False) / 2 if is_median else found.astype(dtype, copy=False)
        result, above = terms[..., : q.size], terms[..., q.size : 2 * q.size]
        if is_median:
            result = (result + above).astype(dtype, copy=False)
        elif method not in _OF_ELEMENTS:
            weight, rise = asarray(place % 1, dtype, device=a.device), above - result
            result = where(
                weight == 0, result, where(weight < 0.5, result + rise * weight, above - rise * (1 - weight))
            )
        if has_nan and not skips_nan:
            result = where(isnan(found[..., -1:]), math.nan, result)
    else:
        result = full((*kept, q.size), math.nan, dtype if is_inexact(dtype) else float, device=a.device)
    result = moveaxis(result, -1, 0).reshape((*q.shape, *kept))
    return deliver("quantile", expand_dims(result, [q.ndim + place for place in axes]) if keepdims else result, out)


def _fraction(percent: Any) -> Any:
    return percent / 100 if percent.__class__ in (int, float) else on_its_side(percent) / 100


def quantile(
    a: Any,
    q: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> CLArray:
    """The `q`-th quantiles over `axis`, for `q` from 0 to 1, by any of NumPy's methods.

    The axes of `q` come first in the result. `weights`, of the shape of `a` or of the axes `axis`, need
    `method="inverted_cdf"`.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights)


def nanquantile(
    a: Any,
    q: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> CLArray:
    """The `q`-th quantiles of the values that are not NaN, for `q` from 0 to 1. The rest is as in `quantile`."""
    return _quantile(a, q, axis, out, method, keepdims, weights, skips_nan=True)


def percentile(a: Any, q: Any, *arguments: Any, **options: Any) -> CLArray:
    """The `q`-th percentiles, for `q` from 0 to 100. It takes the arguments of `quantile`."""
    return quantile(a, _fraction(q), *arguments, **options)


def nanpercentile(a: Any, q: Any, *arguments: Any, **options: Any) -> CLArray:
    """The `q`-th percentiles of the values that are not NaN, for `q` from 0 to 100.

    It takes the arguments of `nanquantile`.
    """
    return nanquantile(a, _fraction(q), *arguments, **options)


def median(
    a: Any, axis: ShapeLike | None = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> CLArray:
    """The middle value over `axis`, or the mean of the two middle ones."""
    return _quantile(a, 0.5, axis, out, "linear", keepdims, is_median=True)


def nanmedian(
    a: Any, axis: ShapeLike | None = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> CLArray:
    """The median over `axis` of the values that are not NaN."""
    return _quantile(a, 0.5, axis, out, "linear", keepdims, skips_nan=True, is_median=True)
