"""Means, variances, ranges, covariances and correlations."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, computed_as, is_complex, is_inexact, real_part, requested_or_default
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._core.views import arranged, as_scalar
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty_like, full_like
from clarrays._numpy.data_types import result_type
from clarrays._numpy.indexing.masked import Masked, call_reduction
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.operands import as_arrays, as_mask
from clarrays._numpy.statistics.reductions import plain_op, reduced_count, sum
from clarrays._numpy.ufuncs.arithmetic import divide, square, subtract
from clarrays._numpy.ufuncs.corners import root_of_squares, squared_side
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._primitives.reduce.op import SUM


def _moment_dtype(x: CLArray, dtype: DTypeLike | None) -> DType:
    return requested_or_default(dtype, x.dtype if is_inexact(x.dtype) else float, x.device)


def _average(x: CLArray, axis: ShapeLike | None, dtype: DType, keepdims: bool, where: Any, lost: float = 0) -> CLArray:
    """The sum divided by `n - lost`, where n is the number of its terms."""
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
    if type(a) is Masked:
        return call_reduction(mean, a, axis, out, keepdims, where, dtype=dtype)
    a = asarray(a)
    if dtype is out is None and where is True and (op := plain_op(SUM, a, axis, keepdims)):
        total = bind(op, (a,))
        return bind(divide._plain, (total, a.size // total.size), total)
    return deliver("mean", _average(a, axis, _moment_dtype(a, dtype), keepdims, where), out)


def _variance(
    x: Any,
    axis: ShapeLike | None,
    dtype: DTypeLike | None,
    lost: float,
    keepdims: bool,
    where: Any,
    mean: Any,
    squared: Any = square,
) -> tuple[CLArray, DType]:
    """The variance in the working precision, and the dtype to return it in."""
    x = asarray(x)
    found = _moment_dtype(x, dtype)
    if mean is None:
        mean = _average(x, axis, computed_as(found), True, where)
    else:
        mean = broadcast_to(asarray(mean, computed_as(result_type(x, found)), device=x.device), x.shape)
    deviation = subtract(x, mean, where=where)
    has_parts = is_complex(deviation.dtype)
    squares = squared(deviation.real) + squared(deviation.imag) if has_parts else squared(deviation, out=deviation)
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
    """The variance over `axis`: the sum of the squared deviations from the mean, divided by `n - ddof`.

    If you already have the mean, computed with `keepdims=True`, pass it as `mean`.
    """
    if type(a) is Masked:
        return call_reduction(
            var, a, axis, out, keepdims, where, dtype=dtype, ddof=ddof, mean=mean, correction=correction
        )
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
    """The standard deviation over `axis`, or over everything. It is the square root of `var`."""
    if type(a) is Masked:
        return call_reduction(
            std, a, axis, out, keepdims, where, dtype=dtype, ddof=ddof, mean=mean, correction=correction
        )
    variance, due = _variance(a, axis, dtype, _lost_degrees(ddof, correction), keepdims, where, mean, squared_side)
    return deliver("std", root_of_squares(variance).astype(due, copy=False), out)


def ptp(a: Any, axis: ShapeLike | None = None, out: Any = None, keepdims: bool = False) -> CLArray:
    """The largest value minus the smallest, over `axis`."""
    a = a if type(a) is Masked else asarray(a)
    return subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims), out=out)


def weights_along(name: str, given: Any, a: CLArray, axis: ShapeLike | None) -> CLArray:
    """Weights of the shape of `a`, or of its axes `axis`, as an array that broadcasts to `a`."""
    weights, axes = asarray(given, device=a.device), as_axes(axis, a.ndim)
    if weights.shape == a.shape:
        return weights
    if axis is None or weights.shape != tuple(a.shape[place] for place in axes):
        error = TypeError if axis is None else ValueError
        raise error(f"{name}: weights of shape {weights.shape} do not fit shape {a.shape} and axis {axis}")
    return arranged(weights, [axes.index(place) if place in axes else None for place in range(a.ndim)])


def average(
    a: Any, axis: ShapeLike | None = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean over `axis`. With `returned`, a pair of that and the sum of the weights.

    `weights` has the shape of `a`, or the shape of the axes that are averaged over.
    """
    a = asarray(a)
    if weights is None:
        result, total = mean(a, axis, keepdims=keepdims), reduced_count(a, axis)
    else:
        weights = weights_along("average", weights, a, axis)
        dtype = result_type(a, weights, *([] if is_inexact(a.dtype) else [float]))
        total = sum(weights, axis, computed_as(dtype), keepdims=keepdims)  # type: ignore[assignment]
        refuse_if(np.any(total == 0), "average: the weights sum to zero", ZeroDivisionError)
        weighted = sum(a.astype(computed_as(dtype), copy=False) * weights, axis, keepdims=keepdims)
        result = (weighted / total).astype(dtype, copy=False)
    return (result, as_scalar(full_like(result, total))) if returned else result


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike | None = None,
) -> CLArray:
    """The covariance matrix of the rows of `m` and `y`, or of their columns if `rowvar` is false.

    `fweights` says how often each observation occurred, and `aweights` how much it counts.
    """
    covariance, due = _covariance(m, y, rowvar, int(not bias) if ddof is None else ddof, dtype, fweights, aweights)
    return covariance.astype(due, copy=False)


def _observation_weights(name: str, given: Any, x: CLArray) -> CLArray:
    weights = asarray(given, device=x.device).astype(float, casting="same_kind", copy=False)
    if weights.shape != x.shape[1:]:
        raise RuntimeError(f"cov: {x.shape[1]} observations cannot take {name} of shape {weights.shape}")
    if name == "fweights":
        refuse_if((weights != weights.round()).any(), "cov: fweights must be whole numbers; use aweights", TypeError)
    refuse_if((weights < 0).any(), f"cov: {name} must not be negative")
    return weights


def _covariance(
    m: Any, y: Any, rowvar: bool, lost: int, dtype: DTypeLike | None, fweights: Any = None, aweights: Any = None
) -> tuple[CLArray, DType]:
    """The matrix in the working precision, and the dtype to return it in."""
    parts = as_arrays([m] if y is None else [m, y])
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"cov: needs vectors or matrices, not shapes {[part.shape for part in parts]}")
    rows = [part.reshape(1, -1) if part.ndim < 2 else part if rowvar else part.T for part in parts]
    x = concatenate(rows, dtype=result_type(*parts, float) if dtype is None else dtype)
    if fweights is None and aweights is None:
        deviations = x - x.mean(1, computed_as(x.dtype), keepdims=True)
        return (deviations @ deviations.T.conj() / max(x.shape[1] - lost, 0)).squeeze(), x.dtype
    counts: Any = 1 if fweights is None else _observation_weights("fweights", fweights, x)
    importance: Any = 1 if aweights is None else _observation_weights("aweights", aweights, x)
    weights = counts * importance
    deviations, total = x - average(x, 1, weights, keepdims=True), weights.sum()
    degrees = maximum(total - lost * ((weights * importance).sum() / total), 0)
    return (deviations @ (deviations * weights).T.conj() / degrees).squeeze(), deviations.dtype


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> CLArray:
    """Pearson's correlation matrix of the rows of `x` and `y`, or of their columns if `rowvar` is false."""
    c, due = _covariance(x, y, rowvar, 1, dtype)
    if not c.ndim:
        return (c / c).astype(due, copy=False)
    deviations = sqrt(c.diagonal().real)
    c = c / deviations[:, None] / deviations
    return c if is_complex(c.dtype) else c.clip(-1, 1).astype(due, copy=False)
