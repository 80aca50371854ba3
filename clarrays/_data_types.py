"""Casts and copies, and questions about dtypes."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import BOOL, DType, inferred, requested, supported
from clarrays._core.layout import Shape, contiguous
from clarrays._core.upward import ca
from clarrays._operands import SCALAR_TYPES, as_operands, device_of
from clarrays._primitives.map import map_op
from clarrays._primitives.scalar import COPY

_ASSIGN, _ASSIGN_WHERE = map_op(COPY), map_op(COPY, masked=True)


def axis_order(x: CLArray, order: str) -> Shape:
    """The axes of a copy of `x` in NumPy's memory `order`, the slowest first."""
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    layout, ascending = x._layout, tuple(range(x.ndim))
    if order == "A":
        order = "F" if layout.is_f_contiguous and not layout.is_c_contiguous else "C"
    return layout.order if order == "K" else ascending if order == "C" else ascending[::-1]


def _check_cast(name: str, source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"{name}: cannot cast {source} to {target} under casting={casting!r}")
    if source.kind == "c" and target.kind not in "cb":
        warnings.warn(
            f"{name}: casting {source} to {target} discards the imaginary part",
            np.exceptions.ComplexWarning,
            3,
        )


def astype(x: Any, dtype: DTypeLike, /, *, order: str = "K", casting: str = "unsafe", copy: bool = True) -> CLArray:
    """`x` converted to `dtype`; with `copy=False`, `x` itself if nothing would change."""
    x = ca.asarray(x)
    target, axes = requested(dtype, x.device), axis_order(x, order)
    if target != x.dtype:
        _check_cast("astype", x.dtype, target, casting)
    elif not copy and (order == "K" or x._layout.is_contiguous_in(axes)):
        return x
    return bind(_ASSIGN, (x,), allocate(x.device, contiguous(target, x.shape, axes)))


def copy(x: Any, order: str = "K") -> CLArray:
    """A copy of `x`."""
    x = ca.asarray(x)
    return astype(x, x.dtype, order=order)


def ascontiguousarray(x: Any, dtype: DTypeLike | None = None) -> CLArray:
    """`x` in C order with at least one axis, copied only if it has to be."""
    x = ca.array(x, dtype, copy=None, ndmin=1)
    return astype(x, x.dtype, order="C", copy=False)


def asfortranarray(x: Any, dtype: DTypeLike | None = None) -> CLArray:
    """`x` in Fortran order with at least one axis, copied only if it has to be."""
    x = ca.array(x, dtype, copy=None, ndmin=1)
    return astype(x, x.dtype, order="F", copy=False)


def as_assigned(name: str, value: Any, target: CLArray, casting: str = "unsafe") -> Any:
    """`value` as a scalar or a device array, ready to be written to `target`."""
    if type(value) in SCALAR_TYPES:
        source = np.result_type(target.dtype, value) if not hasattr(value, "dtype") else value.dtype
        if not np.can_cast(source, target.dtype, casting):  # type: ignore[arg-type]
            _check_cast(name, source, target.dtype, casting)
        return target.dtype.type(value)
    if not isinstance(value, CLArray):
        value = ca.asarray(value, target.dtype if casting == "unsafe" else None, device=target.device)
    if value.dtype != target.dtype:
        _check_cast(name, value.dtype, target.dtype, casting)
    return value


def without_leading_ones(value: CLArray, ndim: int) -> CLArray:
    """NumPy lets an assigned value have more than `ndim` axes, if the extra ones have length one."""
    extra = value.ndim - ndim
    return value.reshape(value.shape[extra:]) if extra > 0 and set(value.shape[:extra]) == {1} else value


def copyto(dst: CLArray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Broadcast `src` into `dst`, wherever `where` is true."""
    if not isinstance(dst, CLArray):
        raise TypeError(f"copyto: the destination must be a CLArray, not {type(dst).__name__}")
    value = as_assigned("copyto", src, dst, casting)
    if isinstance(value, CLArray):
        value = without_leading_ones(value, dst.ndim)
    if where is not True:
        (mask,) = as_operands([where], beside=dst)
        _check_cast("copyto", result_type(mask), BOOL, "safe")
        bind(_ASSIGN_WHERE, (value, mask, dst), dst)
    elif not (isinstance(value, CLArray) and value._is_same_view(dst) and dst._layout.writeable):
        bind(_ASSIGN, (value,), dst)  # `x[1:] += 1` ends by assigning a view to itself


def result_type(*operands: Any) -> DType:
    """The dtype that NumPy's promotion gives these arrays, dtypes and scalars."""
    found = np.result_type(*(x.dtype if isinstance(x, CLArray) else x for x in operands))
    device = device_of(operands)
    return inferred(found, device) if device else supported(found)


def can_cast(source: Any, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether an array or a dtype can be cast to `to` under the rule `casting`."""
    return np.can_cast(source.dtype if isinstance(source, CLArray) else source, to, casting)
