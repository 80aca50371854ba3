"""Means and variances."""

from __future__ import annotations

import warnings
from typing import Any

from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, computed_as, is_inexact, real_part, requested_or_default
from clarrays._core.layout import ShapeLike
from clarrays._creation import asarray, empty_like
from clarrays._data_types import result_type
from clarrays._manipulation import broadcast_to
from clarrays._operands import as_mask, deliver
from clarrays._reductions import reduced_count, sum
from clarrays._ufuncs.arithmetic import divide, square, subtract
from clarrays._ufuncs.logic import maximum
from clarrays._ufuncs.transcendental import sqrt


def _moment_dtype(x: CLArray, dtype: DTypeLike | None) -> DType:
    return requested_or_default(dtype, x.dtype if is_inexact(x.dtype) else float, x.device)


def _average(x: CLArray, axis: ShapeLike | None, dtype: DType, keepdims: bool, where: Any, lost: float = 0) -> CLArray:
    """The sum, divided by the number of its terms less `lost`."""
    total = sum(x, axis, computed_as(dtype), keepdims=keepdims, where=where)
    if where is True:
        count: Any = max(reduced_count(x, axis) - lost, 0)
        if not count:
            warnings.warn("an average over no degrees of freedom is not finite", RuntimeWarning, 3)
    else:
        mask = broadcast_to(as_mask("mean", where, x.device), x.shape)
        count = maximum(sum(mask, axis, keepdims=keepdims) - lost, 0)
    return divide(total, count, out=total if total.dtype == dtype else empty_like(total, dtype), casting="unsafe")


def mean(
    a: Any,
    axis: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> CLArray:
    """The mean over `axis`, or over everything."""
    a = asarray(a)
    return deliver("mean", _average(a, axis, _moment_dtype(a, dtype), keepdims, where), out)


def _variance(
    x: Any, axis: ShapeLike | None, dtype: DTypeLike | None, lost: float, keepdims: bool, where: Any, mean: Any
) -> tuple[CLArray, DType]:
    """The variance in the working precision, and the dtype that it is due in."""
    x = asarray(x)
    found = _moment_dtype(x, dtype)
    if mean is None:
        mean = _average(x, axis, computed_as(found), True, where)
    else:
        mean = broadcast_to(asarray(mean, computed_as(result_type(x, found)), device=x.device), x.shape)
    deviation = subtract(x, mean, where=where)
    is_complex = deviation.dtype.kind == "c"
    squares = square(deviation.real) + square(deviation.imag) if is_complex else square(deviation, out=deviation)
    due = real_part(found) if dtype is None else found
    return _average(squares, axis, computed_as(due), keepdims, where, lost), due


def _lost_degrees(ddof: float, correction: float | None) -> float:
    if ddof and correction is not None:
        raise ValueError("give one of ddof and correction, which mean the same")
    return ddof if correction is None else correction


def var(
    a: Any,
    axis: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> CLArray:
    """The variance over `axis`, from the deviations about the mean, which may be given with its axes kept."""
    variance, due = _variance(a, axis, dtype, _lost_degrees(ddof, correction), keepdims, where, mean)
    return deliver("var", variance.astype(due, copy=False), out)


def std(
    a: Any,
    axis: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> CLArray:
    """The standard deviation over `axis`."""
    variance, due = _variance(a, axis, dtype, _lost_degrees(ddof, correction), keepdims, where, mean)
    return deliver("std", sqrt(variance).astype(due, copy=False), out)
