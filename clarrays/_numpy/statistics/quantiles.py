"""Medians and quantiles, from the values at a few ranks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, computed_as, inferred, is_complex, is_inexact, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import expand_dims, moveaxis
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import at_ranks
from clarrays._numpy.ufuncs.logic import isnan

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


def _quantile(
    a: Any,
    q: Any,
    axis: ShapeLike | None,
    out: Any,
    method: str,
    keepdims: bool,
    *,
    skips_nan: bool = False,
    is_median: bool = False,
) -> CLArray:
    a, is_weak, q = asarray(a), q.__class__ in (int, float), on_its_side(q)
    if is_complex(a.dtype) and not is_median:
        raise TypeError("quantile: the values must be real")
    refuse_if(~((q >= 0) & (q <= 1)).all(), "quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    axes, dtype = as_axes(axis, a.ndim), a.dtype
    if method == "linear" and is_integer(q.dtype):  # q is 0 or 1, so nothing is interpolated
        method = "lower"
    if method not in _OF_ELEMENTS:
        dtype = inferred(
            float if not is_inexact(dtype) else dtype if is_weak else np.result_type(dtype, q.dtype), a.device
        )
    kept = [size for place, size in enumerate(a.shape) if place not in axes]
    length = math.prod(a.shape[place] for place in axes)
    if length:
        lines = moveaxis(a, axes, range(-len(axes), 0)).reshape(*kept, length)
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
        result = moveaxis(result, -1, 0).reshape((*q.shape, *kept))
    else:
        result = full((*q.shape, *kept), math.nan, dtype if is_inexact(dtype) else float, device=a.device)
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
) -> CLArray:
    """The `q`-th quantiles over `axis`, for `q` from 0 to 1, by any of NumPy's methods.

    The axes of `q` come first in the result. NumPy's `weights` is not supported.
    """
    return _quantile(a, q, axis, out, method, keepdims)


def nanquantile(
    a: Any,
    q: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> CLArray:
    """The `q`-th quantiles of the values that are not NaN, for `q` from 0 to 1. NumPy's `weights` is not supported."""
    return _quantile(a, q, axis, out, method, keepdims, skips_nan=True)


def percentile(a: Any, q: Any, *arguments: Any, **options: Any) -> CLArray:
    """The `q`-th percentiles, for `q` from 0 to 100. It takes the arguments of `quantile`, so no `weights`."""
    return quantile(a, _fraction(q), *arguments, **options)


def nanpercentile(a: Any, q: Any, *arguments: Any, **options: Any) -> CLArray:
    """The `q`-th percentiles of the values that are not NaN, for `q` from 0 to 100.

    It takes the arguments of `nanquantile`, so no `weights`.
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
