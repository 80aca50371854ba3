"""`ufunc.at` and `bincount`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, INT64, inferred, is_complex, is_exact, is_integer, real_part
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import with_own_dtype
from clarrays._numpy.arguments import require_destination
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import ones_like, zeros, zeros_like
from clarrays._numpy.host_outputs import through_device
from clarrays._numpy.indexing.bounds import BoundsChecks
from clarrays._numpy.indexing.in_turn import apply_in_turn
from clarrays._numpy.indexing.keys import read_key
from clarrays._numpy.indexing.moving_slices import without_moving_slices
from clarrays._numpy.indexing.selection import Selection, select_pointwise
from clarrays._numpy.manipulation.assignment import as_assigned, fitted
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.operands import as_arrays, on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import argsort
from clarrays._numpy.statistics.reductions import MAX, MIN, PRODUCT, highest, lowest
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._primitives.indexing.op import accumulate, combined_in, gather
from clarrays._primitives.indexing.precise_sums import add_precisely
from clarrays._primitives.map.filling import counting
from clarrays._primitives.reduce.op import SUM, Reduction

_REDUCTIONS = {"add": SUM, "subtract": SUM, "multiply": PRODUCT, "maximum": MAX, "minimum": MIN}


def apply_at(ufunc: Ufunc, x: Any, subscript: Any, values: Any) -> None:
    name = f"{ufunc.__name__}.at"
    if ufunc.nout != 1 or ufunc.nin > 2:
        raise ValueError(f"{name}: only a function of one or two inputs and one result has this method")
    if isinstance(x, np.ndarray):
        return through_device(name, lambda copy: apply_at(ufunc, copy, subscript, values), [x], [subscript, values])
    require_destination(name, x)
    if (values is None) != (ufunc.nin == 1):
        raise ValueError(
            f"{name}: {'give the values to combine with the array' if values is None else 'takes no values'}"
        )
    reduction, dtype = None if ufunc._scalar.is_users else _REDUCTIONS.get(ufunc.__name__), None
    if reduction:
        values = _as_updates(name, reduction, values, x)
        dtype = combined_in(reduction, x.dtype, values, x.device)
    elif values is not None:  # as in NumPy, a Python number has its default dtype
        values = with_own_dtype(asarray(values, device=x.device))
    key = read_key(x, subscript)
    key = without_moving_slices(key) if key.moving else key
    if not key.arrays:
        ufunc(*[key.view, values][: ufunc.nin], out=key.view, dtype=dtype, casting="unsafe")
        return
    checks = BoundsChecks()
    selection = select_pointwise(key, checks)
    checks.finish()
    if reduction is SUM and ufunc.__name__ == "subtract":
        values = -CLArray(values, dtype, device=x.device)
    if isinstance(values, CLArray) and values.shape != (shape := selection.shape):
        values = broadcast_to(fitted(name, values, shape), shape)
    if reduction:
        combine_at(reduction, selection, values)
    else:
        apply_in_turn(ufunc, selection, values)


def combine_at(reduction: Reduction, selection: Selection, values: Any) -> None:
    gradients = None if reduction is SUM else _products if reduction is PRODUCT else _extremes
    accumulate(reduction, selection.table, selection.indices, values, gradients)


def _as_updates(name: str, reduction: Reduction, values: Any, x: CLArray) -> Any:
    """`values`, ready for `x`. Integers wrap to fit an integer array, but floats are refused: each step would round."""
    if not is_exact(x.dtype) and reduction in (SUM, PRODUCT) and _would_be_rounded(values, x):
        values = asarray(float(values) if type(values) is int else values, device=x.device)
    if not is_exact(x.dtype) or (not is_exact((given := on_its_side(values)).dtype) and given.size):
        return as_assigned(name, values, x, "same_kind")
    if reduction in (MAX, MIN) and not np.can_cast(given.dtype, x.dtype):
        # Clip first, or a value too low for `maximum` (too high for `minimum`) could wrap round and win.
        given = given.clip(min=int(lowest(x.dtype))) if reduction is MAX else given.clip(max=int(highest(x.dtype)))
    if not isinstance(given, CLArray):
        given = given.astype(x.dtype)[()]
    return as_assigned(name, given, x)


def _would_be_rounded(values: Any, x: CLArray) -> bool:
    """Whether `values` is a number that the dtype of `x` may not hold. As an array, it keeps its own."""
    if not isinstance(values, int | float | complex | np.number):
        return is_per_call(values)
    with np.errstate(all="ignore"):
        return any(float(real_part(x.dtype).type(part)) != float(part) for part in (values.real, values.imag))


def _extremes(
    g: CLArray, before: CLArray, after: CLArray, values: CLArray, indices: Sequence[CLArray]
) -> tuple[CLArray, CLArray]:
    kept, won = (before == after) | isnan(before), (values == gather(after, indices)) | isnan(values)
    ties = kept.astype("int32")
    accumulate(SUM, ties, indices, won)
    share = g / ties.astype(g.dtype)
    return where(kept, share, 0), where(won, gather(share, indices), 0)


def _products(
    g: CLArray, before: CLArray, after: CLArray, values: CLArray, indices: Sequence[CLArray]
) -> tuple[CLArray, CLArray]:
    """It only multiplies, so that zeros are exact to any order."""
    if is_complex(g.dtype):
        before, values = before.conj(), values.conj()
    product = ones_like(before)
    combine_at(PRODUCT, Selection(product, list(indices)), values)
    numbers = counting(g.device, g.size + 1)[1:].reshape(g.shape)  # a skipped update reads 0
    others = _products_of_others(values.ravel(), gather(numbers, indices).ravel())
    return g * product, gather(g * before, indices) * others.reshape(values.shape)


def _products_of_others(values: CLArray, targets: CLArray) -> CLArray:
    """For each value, the product of the others with its target: of those before it in sorted order, and after."""
    order = argsort(targets)
    order = stack([order, order[::-1]])
    values, targets = gather(values[None, None], [order]), gather(targets[None, None], [order])
    running, reach = ones_like(values), 1
    running[:, 1:] = where(targets[:, 1:] == targets[:, :-1], values[:, :-1], 1)
    while reach < values.shape[1]:
        running[:, reach:] *= where(targets[:, reach:] == targets[:, :-reach], running[:, :-reach], 1)
        reach *= 2
    others = zeros_like(values[0])
    accumulate(SUM, others[None], [order[0]], running[0] * running[1, ::-1])
    return others


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> CLArray:
    """How often each non-negative integer occurs in the vector `x`, or the sum of its `weights`."""
    is_empty_list = isinstance(x, list | tuple) and not x
    x, *weighted = as_arrays([x] if weights is None else [x, weights])
    if not is_exact(x.dtype) and not is_empty_list:
        raise TypeError(f"bincount: the values must be integers, not {x.dtype}")
    if x.ndim != 1 or any(array.shape != x.shape for array in weighted):
        raise ValueError(f"bincount: needs vectors of one length, not shapes {[a.shape for a in (x, *weighted)]}")
    if (length := operator.index(minlength)) < 0:
        raise ValueError(f"bincount: minlength must not be negative, but is {minlength}")
    x = x if is_integer(x.dtype) else x.astype(INT64)
    if x.size:
        if (smallest := int(x.min())) < 0:
            raise ValueError(f"bincount: the values must not be negative, but one is {smallest}")
        length = max(length, int(x.max()) + 1)
    counts = zeros(length, inferred(FLOAT64, x.device) if weighted else INT64, device=x.device)
    add_precisely(counts[None], [x], as_assigned("bincount", weighted[0], counts, "same_kind") if weighted else 1)
    return counts
