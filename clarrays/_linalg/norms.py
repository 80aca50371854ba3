"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clarrays._codegen.scalar import flat
from clarrays._core.array import CLArray, order_of_derivatives
from clarrays._core.dtypes import computed_as, is_complex, is_inexact, real_part
from clarrays._core.layout import Shape, ShapeLike
from clarrays._core.stack import active_trace, adopted
from clarrays._linalg.decompositions import svdvals
from clarrays._linalg.spectral_rules import with_corner
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.shapes import expand_dims, moveaxis
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.corners import root_of_squares, squared_side
from clarrays._numpy.ufuncs.powers import POWER_CODE
from clarrays._numpy.ufuncs.slopes import internal
from clarrays._numpy.ufuncs.ufunc import Ufunc

# |x| ** y. The slope of a power may be infinite at zero, but here it is taken as zero, like that of abs.
_power_of_size: Ufunc = internal(
    "power_of_size", np.power, POWER_CODE, lambda g, x, y: g * where(x == 0, 0, y * _power_of_size(x, y - 1)), flat
)


def _inexact(x: Any) -> CLArray:
    array = asarray(x)
    return array if is_inexact(array.dtype) else array.astype(float)


def _without(result: CLArray, axes: Shape, keepdims: bool) -> CLArray:
    return result if keepdims else result.squeeze(axes)


def _length(x: CLArray, axes: Shape, keepdims: bool) -> CLArray:
    squares = squared_side(x.real) + squared_side(x.imag) if is_complex(x.dtype) else squared_side(x)
    return root_of_squares(squares.sum(axes, keepdims=keepdims))


def _may_be_differentiated_twice(x: CLArray) -> bool:
    trace = active_trace()
    return bool(trace and trace.is_body) or order_of_derivatives(adopted(x)) > 1


def vector_norm(x: Any, /, *, axis: ShapeLike | None = None, keepdims: bool = False, ord: float = 2) -> CLArray:
    """The `ord`-norm over `axis`, or over all elements. Where the norm is zero, its gradient is zero too."""
    x = _inexact(x)
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: ord must be a number, not {ord!r}")
    axes, due = as_axes(axis, x.ndim), real_part(x.dtype)
    if ord == 0:
        return (x != 0).sum(axes, due, keepdims=keepdims)
    if ord in (1, math.inf, -math.inf):
        sizes = abs(x)
        if ord == 1:
            return sizes.sum(axes, keepdims=keepdims)
        return sizes.max(axes, keepdims=keepdims, initial=0) if ord > 0 else sizes.min(axes, keepdims=keepdims)
    x = x.astype(computed_as(x.dtype), copy=False)
    if ord == 2:
        return _length(x, axes, keepdims).astype(due, copy=False)
    total = _power_of_size(abs(x), float(ord)).sum(axes, keepdims=keepdims)
    found = _power_of_size(total, 1 / float(ord))
    if _may_be_differentiated_twice(x):
        # Above order 2 the only corner is the zero vector, and below it every zero entry is one. This adds zero.
        at_corner = where((x == 0).all(axes, keepdims=True) if ord > 2 else x == 0, x, 0)
        found = found + _length(at_corner, axes, keepdims)
    return found.astype(due, copy=False)


def _of_singular_values(values: CLArray, ord: Any) -> CLArray:
    """At a corner, `abs` and the extremes give the gradient that the other norms have there."""
    sizes = abs(values)
    if ord == "nuc":
        return with_corner(sizes, sizes == 0).sum(-1)
    found = sizes.max(-1, initial=0) if ord == 2 else sizes.min(-1)
    return with_corner(found, (found == 0) | ((sizes == found[..., None]).sum(-1) > 1))


def _matrix_norm(x: CLArray, ord: Any, axes: Shape, keepdims: bool) -> CLArray:
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        found = _of_singular_values(svdvals(moveaxis(x, axes, (-2, -1))), ord)
        return expand_dims(found, axes) if keepdims else found
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"norm: ord of a matrix must be 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    totals = abs(x).sum(summed, keepdims=True)
    extreme = totals.max(compared, keepdims=True, initial=0) if ord > 0 else totals.min(compared, keepdims=True)
    return _without(extreme, axes, keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> CLArray:
    """The norm of each matrix in the last two axes, for an `ord` of "fro", "nuc", ±1, ±2 or ±inf."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: Any, ord: Any = None, axis: ShapeLike | None = None, keepdims: bool = False) -> CLArray:
    """A vector norm along one axis, or a matrix norm along two. By default, the 2-norm of all the elements.

    For matrices, `ord` may be "fro", "nuc", ±1, ±2 or ±inf.
    """
    x = _inexact(x)
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"norm: needs one axis or two, not {len(axes)}")
    return _matrix_norm(x, ord, axes, keepdims)
