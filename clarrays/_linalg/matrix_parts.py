"""Small pieces of array code that the algorithms and their gradients share."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import flat, promoted
from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_complex
from clarrays._core.layout import contiguous
from clarrays._core.views import layout_of, with_layout
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._primitives.map.filling import ASSIGN, counting
from clarrays._primitives.map.op import where


def conjugate(x: CLArray) -> CLArray:
    return x.conj() if is_complex(x.dtype) else x


def adjoint(x: CLArray) -> CLArray:
    """The conjugate transpose, which for real numbers is a view."""
    return conjugate(x).mT


def diagonal_of(x: CLArray, offset: int = 0) -> CLArray:
    """A view that may be written to, of the main diagonal or of one below it."""
    rest = x[..., -offset:, :]
    *strides, row, column = layout_of(rest).strides
    return with_layout(rest, layout_of(rest).viewed((*rest.shape[:-2], min(rest.shape[-2:])), (*strides, row + column)))


def new(like: CLArray, *shape: int, dtype: DTypeLike | None = None, by_columns: bool = False) -> CLArray:
    """An array for each of the matrices in `like`, with nothing written to it."""
    order = (0, 2, 1) if by_columns else None
    return allocate(
        like.device, contiguous(like.dtype if dtype is None else np.dtype(dtype), (len(like), *shape), order)
    )


def new_zeros(like: CLArray, *shape: int, dtype: DTypeLike | None = None, by_columns: bool = False) -> CLArray:
    return bind(ASSIGN, (False,), new(like, *shape, dtype=dtype, by_columns=by_columns))


def identities(like: CLArray, rows: int, columns: int) -> CLArray:
    result = new_zeros(like, rows, columns)
    diagonal_of(result)[...] = 1
    return result


def steps_above_diagonal(x: CLArray) -> CLArray:
    """For each place in a matrix like those of `x`, its column minus its row."""
    return counting(x.device, x.shape[-1]) - counting(x.device, x.shape[-2])[:, None]


def triangle(x: CLArray, *, lower: bool, strict: bool = False) -> CLArray:
    rows, columns = counting(x.device, x.shape[-2])[:, None], counting(x.device, x.shape[-1])
    first, second = (rows, columns) if lower else (columns, rows)
    return where(first > second if strict else first >= second, x, 0)


def hermitian_from_lower(x: CLArray) -> CLArray:
    columns = counting(x.device, x.shape[-1])
    whole = where(columns > columns[:, None], adjoint(x), x)
    return where(columns == columns[:, None], x.real, whole) if is_complex(x.dtype) else whole


def folded_to_lower(gradient: CLArray) -> CLArray:
    """The gradient for the lower triangle that a Hermitian matrix was read from."""
    above = steps_above_diagonal(gradient)
    return where(above < 0, gradient + adjoint(gradient), where(above == 0, gradient.real, 0))


def unit_scale(x: CLArray, axes: tuple[int, ...]) -> CLArray:
    """The power of two that brings the largest entry along `axes` near 1. It is NaN if one is not finite."""
    sizes = maximum(abs(x.real), abs(x.imag)) if is_complex(x.dtype) else abs(x)
    return _unit_scale(sizes.max(axes, keepdims=True))


_SCALE = "isfinite(x) ? x > 0 ? ldexp((T)1, clamp(-ilogb(x) - 1, -{0}, {0})) : 1 : NAN"
_unit_scale = helper("unit_scale", promoted, {"d": _SCALE.format(1022), "f": _SCALE.format(126)}, flat)


# For the algorithms, which are never differentiated. As one map each, they are fewer programs and fewer passes.
_SCALED = {"f": "isnan(y) ? 0 : x * y", "c": "isnan(y.x) ? (T)0 : x * y.x"}
scaled_or_zero = helper("scaled_or_zero", promoted, _SCALED)  # of an array and its `unit_scale`
nan_where_unscaled = helper("nan_where_unscaled", promoted, {"f": "isnan(y) ? y : x", "c": "isnan(y.x) ? y : x"})


def failure_numbers(has_failed: CLArray) -> CLArray:
    """For each matrix, zero or its number from 1, as the kernels report a failure."""
    return where(has_failed, counting(has_failed.device, len(has_failed) + 1)[1:], 0)
