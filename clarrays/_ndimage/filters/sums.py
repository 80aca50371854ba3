"""Weighted sums over a window. An integer result depends on the order of the terms, so that is SciPy's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    computed_as,
    inferred,
    is_complex,
    is_exact,
    real_part,
)
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.windows import (
    MOST_TAPS,
    Shifts,
    as_result,
    filtered,
    parts_of,
    shifts_along,
)
from clarrays._ndimage.float64 import is_emulated
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.ordering.searching import where

EPSILON = np.finfo(FLOAT64).eps  # SciPy takes weights that differ by no more as equal
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53


def boundary_for(name: str, x: CLArray, mode: Any, cval: Any) -> Boundary:
    boundary = Boundary.of(name, mode, cval)
    if not is_complex(x.dtype) and isinstance(boundary.cval, complex):
        raise ValueError(f"{name}: Cannot provide a complex-valued cval when the input is real")
    return boundary


def by_parts(real_sum: Callable[..., CLArray], x: CLArray, weights: Any, boundary: Boundary, dtype: DType) -> CLArray:
    """`real_sum(x, weights, boundary, dtype)`, for an image and weights that may be complex."""
    if not is_complex(dtype):
        return real_sum(x, weights, boundary, dtype)

    def of(part: str, factors: Any) -> CLArray:
        return real_sum(
            getattr(x, part), factors, boundary._replace(cval=getattr(boundary.cval, part)), real_part(dtype)
        )

    result = empty(x.shape, dtype, device=x.device)
    if not np.iscomplexobj(weights):
        result.real, result.imag = of("real", weights), of("imag", weights) if is_complex(x.dtype) else 0
    elif is_complex(x.dtype):
        result.real = of("real", weights.real) - of("imag", weights.imag)
        result.imag = of("real", weights.imag) + of("imag", weights.real)
    else:
        result.real, result.imag = of("real", weights.real), of("real", weights.imag)
    return result


def _summed_as(x: CLArray, weights: Any, boundary: Boundary, dtype: DType) -> DType:
    """float32 where that is exact, or as accurate as the image and the result. int64 may spare emulating float64."""
    is_short_integer = is_exact(x.dtype) and x.itemsize <= 2
    if computed_as(dtype) == FLOAT32 and (is_short_integer or computed_as(x.dtype) == FLOAT32):
        return FLOAT32
    if not is_exact(dtype):
        return inferred(FLOAT64, x.device)
    largest = _largest_whole_sum(x, weights, boundary.cval)
    if is_short_integer and largest < _EXACT_IN_FLOAT32:
        return FLOAT32
    return INT64 if largest < _EXACT_IN_FLOAT64 and not x.device.has_float64 else FLOAT64


def _largest_whole_sum(x: CLArray, weights: Any, cval: float) -> float:
    """A bound on the sums' sizes if all their terms are known to be whole numbers, and else infinity."""
    if not is_exact(x.dtype) or isinstance(weights, CLArray) or not float(cval).is_integer():
        return math.inf
    if not np.isfinite(weights).all() or (weights % 1).any():
        return math.inf
    return max(float(abs(weights).sum()), 1) * max(1.0 if x.dtype == BOOL else 256.0**x.itemsize, abs(cval))


def weighted_sum(
    name: str,
    shifts: Shifts,
    x: CLArray,
    weights: Any,
    boundary: Boundary,
    dtype: DType,
    *,
    divisor: int = 1,
    **options: Any,
) -> CLArray:
    """The terms are added in the order of the taps."""
    term = _summed_as(x, weights, boundary, dtype)
    if len(shifts) <= MOST_TAPS:
        return filtered(name, "sum", x, shifts, boundary, term, dtype, weights, divisor=divisor, **options)
    has_pairs = bool(options.pop("pairs", 0))
    if is_emulated(term, x.device):  # array code cannot add such parts, so each goes on from the last
        total = None
        for stop in reversed(range(len(shifts), 0, -MOST_TAPS)):  # cut from the end, which splits no pair
            k = slice(max(stop - MOST_TAPS, 0), stop)
            options |= {"earlier": total, "pairs": has_pairs * (len(shifts[k]) // 2), "divisor": divisor}
            own = dtype if stop == len(shifts) else term
            total = filtered(name, "sum", x, shifts[k], boundary, term, own, weights[k], **options)
        return asarray(total)
    parts = (filtered(name, "sum", x, shifts[k], boundary, term, term, weights[k], **options) for k in parts_of(shifts))
    total = sum(parts, next(parts))
    return as_result(
        where(total < 0, -(-total // divisor), total // divisor) if term == INT64 else total / divisor, dtype
    )


def line_sum(name: str, axis: int, centre: int, x: CLArray, weights: Any, boundary: Boundary, dtype: DType) -> CLArray:
    """Along one axis. Where the weights are even or odd, the two values that share a weight are combined first."""
    size, half = len(weights), len(weights) // 2

    def in_order(places: np.ndarray, factors: Any, pairs: int = 0) -> CLArray:
        return weighted_sum(name, shifts_along(axis, x.ndim, places - centre), x, factors, boundary, dtype, pairs=pairs)

    def one_by_one() -> CLArray:
        places = np.roll(np.arange(size), 1)
        return in_order(places, weights[places])

    def in_pairs(sign: int) -> CLArray:
        places = np.array([half, *(place for k in range(half) for place in (k, size - 1 - k))])
        factors = weights[np.minimum(places, size - 1 - places)] * np.where(places > half, sign, 1).astype(np.int8)
        return in_order(places, factors, half)

    is_on_device = isinstance(weights, CLArray)
    if size % 2 == 0 or size == 1 or (is_on_device and not is_exact(dtype)):
        return one_by_one()
    first, last = weights[:half], weights[:half:-1]
    with np.errstate(invalid="ignore"):
        is_even, is_odd = (abs(first - last) <= EPSILON).all(), (abs(first + last) <= EPSILON).all()
    if is_on_device:  # the host may not read them
        return where(is_even, in_pairs(1), where(is_odd, in_pairs(-1), one_by_one()))
    return in_pairs(1) if is_even else in_pairs(-1) if is_odd else one_by_one()


def line_mean(
    name: str, axis: int, centre: int, x: CLArray, ones: np.ndarray, boundary: Boundary, dtype: DType
) -> CLArray:
    shifts = shifts_along(axis, x.ndim, np.arange(len(ones)) - centre)
    return weighted_sum(name, shifts, x, ones, boundary, dtype, divisor=len(ones), is_box=True)
