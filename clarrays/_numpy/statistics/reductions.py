"""Sums, products, extremes and their positions."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import ScalarOp, promoted
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import (
    BOOL,
    INT64,
    UINT64,
    DType,
    computed_as,
    is_complex,
    is_inexact,
    kind_of,
    requested_or_default,
)
from clarrays._core.layout import Shape, ShapeLike
from clarrays._core.views import layout_of
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import as_input, astype
from clarrays._numpy.creation.filled import empty, empty_like, ones_like
from clarrays._numpy.indexing.masked import Masked, call_reduction
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import broadcast_to, moveaxis
from clarrays._numpy.operands import as_mask
from clarrays._numpy.ordering.searching import where as select
from clarrays._numpy.ufuncs import arithmetic, logic
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._primitives.reduce.op import SUM, Reduce, Reduction, reduce_op


def lowest(dtype: DType) -> Any:
    return -highest(dtype) if is_inexact(dtype) else False if dtype == BOOL else np.iinfo(dtype).min


def highest(dtype: DType) -> Any:
    if is_inexact(dtype):
        return complex(math.inf, math.inf) if is_complex(dtype) else math.inf
    return True if dtype == BOOL else np.iinfo(dtype).max


def _extreme_gradient(g: CLArray, x: CLArray, out: CLArray, axes: Shape) -> CLArray:
    is_extreme = (x == out) | logic.isnan(x)
    return select(is_extreme, g / sum(is_extreme, axes, computed_as(g.dtype), keepdims=True), 0)  # ties share it


def _product_gradient(g: CLArray, x: CLArray, out: CLArray, axes: Shape) -> CLArray:
    last = tuple(range(-len(axes), 0))
    moved = moveaxis(x.astype(computed_as(x.dtype), copy=False), axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], math.prod(x.shape[axis] for axis in axes))
    others = moveaxis(_products_of_others(rows).reshape(moved.shape), last, axes)
    return g * (others.conj() if is_complex(x.dtype) else others)


def _products_of_others(x: CLArray) -> CLArray:
    """For each element, the product of the rest of its row. It never divides, so zeros are exact."""
    length = x.shape[-1]
    if length <= 1:
        return ones_like(x)
    half = length // 2
    left, right, odd = x[..., :half], x[..., half : 2 * half], x[..., 2 * half :]
    pairs = empty((*x.shape[:-1], length - half), x.dtype, device=x.device)
    pairs[..., :half], pairs[..., half:] = left * right, odd
    rest, others = _products_of_others(pairs), empty_like(x)
    others[..., :half], others[..., half : 2 * half] = rest[..., :half] * right, rest[..., :half] * left
    others[..., 2 * half :] = rest[..., half:]
    return others


def _beats(name: str, low: str, high: str) -> ScalarOp:
    """An operation that tells whether x replaces y as the best so far. The first NaN beats everything."""
    code = {
        "biu": f"{low} < {high}",
        "f": f"!({high} <= {low}) & (y == y)",
        "c": f"(complex_less({low}, {high}) || complex_isnan(x)) && !complex_isnan(y)",
    }
    return ScalarOp(name, promoted, code)


PRODUCT = Reduction("prod", arithmetic.multiply._scalar, lambda _: 1, _product_gradient)
MAX = Reduction("max", logic.maximum._scalar, lowest, _extreme_gradient)
MIN = Reduction("min", logic.minimum._scalar, highest, _extreme_gradient)
_ANY = Reduction("any", logic.logical_or._scalar, lambda _: False)
_ALL = Reduction("all", logic.logical_and._scalar, lambda _: True)
_ARGMAX = Reduction("argmax", _beats("is_larger", "y", "x"), lowest, locates=True)
_ARGMIN = Reduction("argmin", _beats("is_smaller", "x", "y"), highest, locates=True)


def _reduced_axes(x: CLArray, axis: ShapeLike | None) -> Shape:
    return () if x.ndim == 0 and axis in (0, -1) else as_axes(axis, x.ndim)  # NumPy allows these of a scalar


def _reduce(
    reduction: Reduction, x: CLArray, axis: ShapeLike | None, dtype: DType, keepdims: bool, where: Any
) -> CLArray:
    """The reduction in `dtype`, but as float32 for a 16-bit float."""
    if where is not True:
        mask = broadcast_to(as_mask(reduction.name, where, x.device), x.shape)
        x = select(mask, x.astype(dtype, copy=False), dtype.type(reduction.identity(dtype)))
    return bind(reduce_op(reduction, _reduced_axes(x, axis), dtype, bool(keepdims)), (x,))


def _finish(name: str, combine: Ufunc, total: CLArray, dtype: DType, initial: Any, out: Any) -> CLArray:
    if initial is not None:
        if np.ndim(initial):
            raise ValueError(f"{name}: `initial` must be one number, not a sequence of shape {np.shape(initial)}")
        total = combine(total, initial.astype(dtype) if isinstance(initial, CLArray) else dtype.type(initial))
    return deliver(name, total if total.dtype == dtype else total.astype(dtype), out)


def accumulator(x: CLArray, dtype: DTypeLike | None, out: Any = None) -> DType:
    """The dtype that sums and products are taken in."""
    if dtype is None and isinstance(out, CLArray):
        return np.result_type(accumulator(x, None), out.dtype) if is_inexact(out.dtype) else accumulator(x, None)
    return requested_or_default(dtype, {"b": INT64, "i": INT64, "u": UINT64}.get(kind_of(x.dtype), x.dtype), x.device)


def plain_op(reduction: Reduction, x: CLArray, axis: ShapeLike | None, keepdims: bool) -> Reduce | None:
    """For the usual reduction of floats, with no other option: the one operation that it takes."""
    layout = layout_of(x)
    if layout.size and (axis is None or type(axis) is int):
        return _plain_op(reduction, layout.dtype, len(layout.shape), axis, bool(keepdims))
    return None


@lru_cache(maxsize=1024)
def _plain_op(reduction: Reduction, dtype: DType, ndim: int, axis: int | None, keepdims: bool) -> Reduce | None:
    is_plain = ndim and is_inexact(dtype) and computed_as(dtype) == dtype
    return reduce_op(reduction, as_axes(axis, ndim), dtype, keepdims) if is_plain else None


def sum(
    a: Any,
    axis: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> CLArray:
    """The sum over `axis`, or over everything, as accurate as a pairwise sum along every axis."""
    if type(a) is Masked:
        return call_reduction(sum, a, axis, out, keepdims, where, dtype=dtype, initial=initial)
    a = as_input(a)
    if dtype is out is initial is None and where is True and (op := plain_op(SUM, a, axis, keepdims)):
        return bind(op, (a,))
    found = accumulator(a, dtype, out)
    return _finish("sum", arithmetic.add, _reduce(SUM, a, axis, found, keepdims, where), found, initial, out)


def prod(
    a: Any,
    axis: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> CLArray:
    """The product over `axis`, or over everything."""
    if type(a) is Masked:
        return call_reduction(prod, a, axis, out, keepdims, where, dtype=dtype, initial=initial)
    a = as_input(a)
    found = accumulator(a, dtype, out)
    return _finish("prod", arithmetic.multiply, _reduce(PRODUCT, a, axis, found, keepdims, where), found, initial, out)


def reduced_count(x: CLArray, axis: ShapeLike | None) -> int:
    return math.prod(x.shape[place] for place in _reduced_axes(x, axis))


def _extreme(
    reduction: Reduction,
    combine: Ufunc,
    x: Any,
    axis: ShapeLike | None,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> CLArray:
    x = as_input(x)
    if out is initial is None and where is True and (op := plain_op(reduction, x, axis, keepdims)):
        return bind(op, (x,))
    if initial is None and (where is not True or not reduced_count(x, axis)):
        raise ValueError(f"{reduction.name}: an empty or masked axis has no extreme; pass `initial`")
    return _finish(
        reduction.name, combine, _reduce(reduction, x, axis, x.dtype, keepdims, where), x.dtype, initial, out
    )


def max(
    a: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> CLArray:
    """The largest element over `axis`, or over everything. It is NaN if any element is."""
    if type(a) is Masked:
        return call_reduction(max, a, axis, out, keepdims, where, lowest(a.dtype), initial=initial)
    return _extreme(MAX, logic.maximum, a, axis, out, keepdims, initial, where)


def min(
    a: Any,
    axis: ShapeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> CLArray:
    """The smallest element over `axis`, or over everything. It is NaN if any element is."""
    if type(a) is Masked:
        return call_reduction(min, a, axis, out, keepdims, where, highest(a.dtype), initial=initial)
    return _extreme(MIN, logic.minimum, a, axis, out, keepdims, initial, where)


def any(
    a: Any, axis: ShapeLike | None = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> CLArray:
    """Whether some element over `axis` is true."""
    if type(a) is Masked:
        return call_reduction(any, a, axis, out, keepdims, where)
    return deliver("any", _reduce(_ANY, as_input(a), axis, BOOL, keepdims, where), out)


def all(
    a: Any, axis: ShapeLike | None = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> CLArray:
    """Whether every element over `axis` is true."""
    if type(a) is Masked:
        return call_reduction(all, a, axis, out, keepdims, where)
    return deliver("all", _reduce(_ALL, as_input(a), axis, BOOL, keepdims, where), out)


def count_nonzero(a: Any, axis: ShapeLike | None = None, *, keepdims: bool = False) -> CLArray:
    """The number of non-zero elements over `axis`, or in the whole array."""
    return sum(astype(a, BOOL, copy=False), axis, keepdims=keepdims)


def _locate(reduction: Reduction, x: Any, axis: int | None, out: Any, keepdims: bool) -> CLArray:
    x, axis = as_input(x), None if axis is None else operator.index(axis)
    if not reduced_count(x, axis):
        raise ValueError(f"{reduction.name}: an empty axis has no extreme, and the shape is {x.shape}")
    return deliver(reduction.name, _reduce(reduction, x, axis, x.dtype, keepdims, True), out, "same_kind")


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> CLArray:
    """The position of the first largest element (or NaN) along `axis`, or in the flattened array."""
    return _locate(_ARGMAX, a, axis, out, keepdims)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> CLArray:
    """The position of the first smallest element (or NaN) along `axis`, or in the flattened array."""
    return _locate(_ARGMIN, a, axis, out, keepdims)
