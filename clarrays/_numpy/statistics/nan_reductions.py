"""Reductions that ignore NaN. Each takes the arguments of the function without `nan` in its name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.mathematics.cumulative import cumprod, cumsum
from clarrays._numpy.operands import as_mask
from clarrays._numpy.ordering.searching import where as select
from clarrays._numpy.statistics.moments import mean, std, var
from clarrays._numpy.statistics.reductions import argmax, argmin, max, min, prod, sum
from clarrays._numpy.ufuncs.logic import isnan


def _replaced(a: Any, value: float) -> CLArray:
    a = asarray(a)
    return select(isnan(a), value, a) if is_inexact(a.dtype) else a


def nansum(a: Any, *arguments: Any, **options: Any) -> CLArray:
    """The sum over an axis, counting NaN as zero. It takes the arguments of `sum`."""
    return sum(_replaced(a, 0), *arguments, **options)


def nanprod(a: Any, *arguments: Any, **options: Any) -> CLArray:
    """The product over an axis, counting NaN as one. It takes the arguments of `prod`."""
    return prod(_replaced(a, 1), *arguments, **options)


def nancumsum(a: Any, *arguments: Any, **options: Any) -> CLArray:
    """The running sum along an axis, counting NaN as zero. It takes the arguments of `cumsum`."""
    return cumsum(_replaced(a, 0), *arguments, **options)


def nancumprod(a: Any, *arguments: Any, **options: Any) -> CLArray:
    """The running product along an axis, counting NaN as one. It takes the arguments of `cumprod`."""
    return cumprod(_replaced(a, 1), *arguments, **options)


def _extreme(
    plain: Callable[..., CLArray],
    worst: float,
    a: Any,
    axis: ShapeLike | None,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> CLArray:
    a = asarray(a)
    result = plain(_replaced(a, worst), axis, None, keepdims, initial, where)
    if initial is None and is_inexact(a.dtype):
        result = select(isnan(a).all(axis, keepdims=keepdims), math.nan, result)
    return deliver(f"nan{plain.__name__}", result, out)


def nanmax(
    a: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> CLArray:
    """The largest value that is not NaN, or NaN if there is none."""
    return _extreme(max, -math.inf, a, axis, out, keepdims, initial, where)


def nanmin(
    a: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> CLArray:
    """The smallest value that is not NaN, or NaN if there is none."""
    return _extreme(min, math.inf, a, axis, out, keepdims, initial, where)


def _locate(plain: Callable[..., CLArray], worst: float, a: Any, axis: int | None, out: Any, keepdims: bool) -> CLArray:
    a = asarray(a)
    if is_inexact(a.dtype) and a.size:
        refuse_if(isnan(a).all(axis).any(), f"nan{plain.__name__}: a slice holds nothing but NaN")
    return plain(_replaced(a, worst), axis, out, keepdims=keepdims)


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> CLArray:
    """The position of the largest value that is not NaN, along `axis` or in the flattened array."""
    return _locate(argmax, -math.inf, a, axis, out, keepdims)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> CLArray:
    """The position of the smallest value that is not NaN, along `axis` or in the flattened array."""
    return _locate(argmin, math.inf, a, axis, out, keepdims)


def _masked(plain: Callable[..., CLArray], a: Any, arguments: Any, options: dict[str, Any]) -> CLArray:
    a, where = asarray(a), options.pop("where", True)
    if is_inexact(a.dtype):
        where = ~isnan(a) if where is True else ~isnan(a) & as_mask(f"nan{plain.__name__}", where, a.device)
    return plain(a, *arguments, where=where, **options)


def nanmean(a: Any, *arguments: Any, **options: Any) -> CLArray:
    """The mean of the values that are not NaN. It takes the arguments of `mean`."""
    return _masked(mean, a, arguments, options)


def _spread(
    plain: Callable[..., CLArray], a: Any, axis: Any, dtype: Any, out: Any, *arguments: Any, **options: Any
) -> CLArray:
    a, name = asarray(a), f"nan{plain.__name__}"
    lost = arguments[0] if arguments else options.get("ddof") or options.get("correction") or 0
    if lost and is_inexact(a.dtype):
        # Such a slice is left out whole, which gives NaN and no gradient.
        where = as_mask(name, options.get("where", True), a.device)
        options["where"] = where & ((~isnan(a) & where).sum(axis, keepdims=True) > lost)
    return deliver(name, _masked(plain, a, (axis, dtype, None, *arguments), options), out)


def nanvar(
    a: Any, axis: ShapeLike | None = None, dtype: Any = None, out: Any = None, *arguments: Any, **options: Any
) -> CLArray:
    """The variance of the values that are not NaN. It takes the arguments of `var`.

    The result is NaN where there are no more than `ddof` such values.
    """
    return _spread(var, a, axis, dtype, out, *arguments, **options)


def nanstd(
    a: Any, axis: ShapeLike | None = None, dtype: Any = None, out: Any = None, *arguments: Any, **options: Any
) -> CLArray:
    """The standard deviation of the values that are not NaN. It takes the arguments of `std`."""
    return _spread(std, a, axis, dtype, out, *arguments, **options)
