"""Distinct values, and membership."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, INT64, is_inexact, kind_of
from clarrays._core.views import as_ndarray
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty, full, ones
from clarrays._numpy.indexing.functions import take
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import moveaxis, reshape
from clarrays._numpy.mathematics.cumulative import diff
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import flatnonzero, where
from clarrays._numpy.ordering.sorting import argsort, lexsort, searchsorted, sort
from clarrays._numpy.ufuncs.logic import isnan


class UniqueAllResult(NamedTuple):
    """The distinct values, where each first occurs, each element's index among them, and how often each occurs."""

    values: CLArray
    indices: CLArray
    inverse_indices: CLArray
    counts: CLArray


class UniqueCountsResult(NamedTuple):
    """The distinct values, and how often each occurs."""

    values: CLArray
    counts: CLArray


class UniqueInverseResult(NamedTuple):
    """The distinct values, and each element's index among them."""

    values: CLArray
    inverse_indices: CLArray


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The sorted distinct elements of `ar`, or its distinct slices along `axis`.

    `return_index` adds where each first occurs, `return_inverse` each element's index among them, and `return_counts`
    how often each occurs. The result is sorted even with `sorted=False`.
    """
    ar = asarray(ar)
    items = reshape(ar, -1) if axis is None else moveaxis(ar, axis, 0)
    count = len(items)
    if items.ndim > 1:
        rows = items.reshape(count, math.prod(items.shape[1:]))
        order = lexsort(rows.T[::-1] if rows.shape[1] else [ones(count, BOOL, device=ar.device)])
        ordered = items[order]
        differs = (ordered[1:] != ordered[:-1]).any(tuple(range(1, items.ndim)))
    else:
        needs_order = return_index or return_inverse
        ordered = items[order := argsort(items)] if needs_order else sort(items)
        differs = ordered[1:] != ordered[:-1]
        if equal_nan and is_inexact(ar.dtype):
            differs &= ~isnan(ordered[:-1])
    is_first = concatenate([ones(min(count, 1), BOOL, device=ar.device), differs])
    firsts = flatnonzero(is_first)
    results = [moveaxis(ordered[firsts], 0, axis or 0)]
    if return_index:
        results.append(order[firsts])
    if return_inverse:
        inverse = empty(count, INT64, device=ar.device)
        inverse[order] = is_first.cumsum() - 1
        results.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(diff(firsts, append=count))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct values, where each first occurs, each element's index among them, and how often each occurs.

    Each NaN counts as a distinct value.
    """
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct values and how often each occurs, with each NaN distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct values and each element's index among them, with each NaN distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> CLArray:
    """The sorted distinct values, with each NaN distinct."""
    values: CLArray = unique(x, equal_nan=False)
    return values


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> CLArray:
    """Whether each of `element` equals one of `test_elements`."""
    values, table = as_arrays([element, test_elements])
    if not table.size:
        return full(values.shape, bool(invert), device=values.device)
    if {kind_of(values.dtype), kind_of(table.dtype)} == {"i", "u"}:  # their common dtype may be a float, which rounds
        cast = reshape(table, -1).astype(values.dtype)
        fits = cast == reshape(table, -1)
        ordered = sort(where(fits, cast, cast[fits.argmax()]))
        found = (take(ordered, searchsorted(ordered, values), mode="clip") == values) & fits.any()
    else:
        ordered = sort(table, None)
        found = take(ordered, searchsorted(ordered, values), mode="clip") == values
    return as_ndarray(~found if invert else found)


def union1d(ar1: Any, ar2: Any) -> CLArray:
    """The sorted values that are in either array."""
    values: CLArray = unique(concatenate([ar1, ar2], None))
    return values


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> CLArray:
    """The sorted distinct values that are in both arrays. NumPy's `return_indices` is not supported."""
    values = union1d(ar1, ar2)
    return values[isin(values, ar1) & isin(values, ar2)]


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> CLArray:
    """The values of `ar1` that are not in `ar2`: sorted and distinct, unless `assume_unique`."""
    values: CLArray = reshape(ar1, -1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> CLArray:
    """The sorted distinct values that are in exactly one of the arrays."""
    both = concatenate([x if assume_unique else unique(x) for x in as_arrays([ar1, ar2])], None)
    values, counts = unique_counts(both)
    return values[counts == 1]
