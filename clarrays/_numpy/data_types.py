"""Casts and copies, and questions about dtypes."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, inferred, requested, supported
from clarrays._core.layout import Shape, as_order, contiguous
from clarrays._core.traced_number import computed
from clarrays._core.upward import ca
from clarrays._numpy.operands import SCALAR_TYPES, as_mask, device_of, require_destination
from clarrays._primitives.map.op import map_op
from clarrays._runtime.selection import DeviceLike

_ASSIGN, _ASSIGN_WHERE = map_op(COPY), map_op(COPY, masked=True)


def axis_order(x: CLArray, order: str | None) -> Shape:
    """The axes of a copy of `x` in NumPy's memory `order`, the slowest first."""
    layout, ascending, order = x._layout, tuple(range(x.ndim)), as_order(order, "K")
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


def astype(
    x: Any,
    dtype: DTypeLike,
    /,
    *,
    order: str = "K",
    casting: str = "unsafe",
    copy: bool = True,
    device: DeviceLike | None = None,
) -> CLArray:
    """`x` converted to `dtype`; with `copy=False`, `x` itself if nothing would change."""
    x = ca.asarray(x, device=device)
    target, axes = requested(dtype, x.device), axis_order(x, order)
    if target != x.dtype:
        _check_cast("astype", x.dtype, target, casting)
    elif not copy and (as_order(order, "K") == "K" or x._layout.is_contiguous_in(axes)):
        return x
    return bind(_ASSIGN, (x,), allocate(x.device, contiguous(target, x.shape, axes)))


def copy(a: Any, order: str = "K") -> CLArray:
    """A copy of `a`."""
    a = ca.asarray(a)
    return astype(a, a.dtype, order=order)


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> CLArray:
    """`a` in C order with at least one axis, copied only if it has to be."""
    return ca.array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> CLArray:
    """`a` in Fortran order with at least one axis, copied only if it has to be."""
    return ca.array(a, dtype, copy=None, order="F", ndmin=1)


def as_assigned(name: str, value: Any, target: CLArray, casting: str = "unsafe") -> Any:
    """`value` as a scalar or a device array, ready to be written to `target`."""
    if type(value) in SCALAR_TYPES:
        source = np.result_type(target.dtype, value) if not hasattr(value, "dtype") else value.dtype
        if not np.can_cast(source, target.dtype, casting):  # type: ignore[arg-type]
            _check_cast(name, source, target.dtype, casting)
        return computed(target.dtype.type, value)
    if not isinstance(value, CLArray):
        value = ca.asarray(value, target.dtype if casting == "unsafe" else None, device=target.device)
    if value.dtype != target.dtype:
        _check_cast(name, value.dtype, target.dtype, casting)
    return value


def fitted(name: str, value: CLArray, shape: Shape) -> CLArray:
    """An assigned value, known to broadcast to `shape`. NumPy lets it have extra leading axes of length one."""
    extra = value.ndim - len(shape)
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = value.reshape(value.shape[extra:])
    try:
        value._layout.strides_within(shape)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return value


def copyto(dst: CLArray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Broadcast `src` into `dst`, wherever `where` is true."""
    require_destination("copyto", dst)
    copy_into("copyto", dst, as_assigned("copyto", src, dst, casting), where)


def copy_into(name: str, dst: CLArray, value: Any, where: Any = True) -> None:
    """Write what `as_assigned` returned, on behalf of the operation `name`."""
    if isinstance(value, CLArray):
        value = fitted(name, value, dst.shape)
    if where is not True:
        bind(_ASSIGN_WHERE, (value, as_mask(name, where, dst.device), dst), dst)
    elif not (isinstance(value, CLArray) and value._is_same_view(dst) and dst._layout.writeable):
        bind(_ASSIGN, (value,), dst)  # `x[1:] += 1` ends by assigning a view to itself


def result_type(*operands: Any) -> DType:
    """The dtype that NumPy's promotion gives these arrays, dtypes and scalars."""
    found = np.result_type(*(x.dtype if isinstance(x, CLArray) else x for x in operands))
    device = device_of(operands)
    return inferred(found, device) if device else supported(found)


def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether an array or a dtype can be cast to `to` under the rule `casting`."""
    return np.can_cast(from_.dtype if isinstance(from_, CLArray) else from_, to, casting)
