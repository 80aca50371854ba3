"""Writing values into an existing array."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.layout import Shape
from clarrays._core.traced_number import SCALAR_TYPES, computed
from clarrays._core.views import as_scalar, is_same_view, layout_of
from clarrays._numpy.arguments import as_output, require_destination
from clarrays._numpy.creation.conversion import asarray, check_cast
from clarrays._numpy.host_outputs import is_on_host, through_device
from clarrays._numpy.operands import as_mask
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.map.op import map_op

_ASSIGN_WHERE = map_op(COPY, masked=True)


def as_assigned(name: str, value: Any, target: CLArray, casting: str = "unsafe") -> Any:
    """`value` as a scalar or a device array, ready to be written to `target`."""
    if type(value) in SCALAR_TYPES:
        source = np.result_type(target.dtype, value) if not hasattr(value, "dtype") else value.dtype
        if not np.can_cast(source, target.dtype, casting):  # type: ignore[arg-type]
            check_cast(name, source, target.dtype, casting)
        return computed(target.dtype.type, value)
    if not isinstance(value, CLArray):
        value = asarray(value, target.dtype if casting == "unsafe" else None, device=target.device)
    if value.dtype != target.dtype:
        check_cast(name, value.dtype, target.dtype, casting)
    return value


def fitted(name: str, value: CLArray, shape: Shape) -> CLArray:
    """`value`, checked to broadcast to `shape`. Extra leading axes of length one are dropped, as in NumPy."""
    extra = value.ndim - len(shape)
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = value.reshape(value.shape[extra:])
    try:
        layout_of(value).strides_within(shape)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return value


def copyto(dst: CLArray, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    """Copy `src` into `dst`, with broadcasting, wherever `where` is true."""
    if is_on_host(dst):
        return through_device("copyto", lambda copy: copyto(copy, src, casting, where), [dst], [src, where])
    require_destination("copyto", dst)
    copy_into("copyto", dst, as_assigned("copyto", src, dst, casting), where)


def copy_into(name: str, dst: CLArray, value: Any, where: Any = True) -> None:
    """Write what `as_assigned` returned, on behalf of the operation `name`."""
    if isinstance(value, CLArray):
        value = fitted(name, value, dst.shape)
    if where is not True:
        bind(_ASSIGN_WHERE, (value, as_mask(name, where, dst.device), dst), dst)
    elif not (isinstance(value, CLArray) and is_same_view(value, dst) and layout_of(dst).writeable):
        bind(ASSIGN, (value,), dst)  # `x[1:] += 1` ends by assigning a view to itself


def deliver(name: str, result: CLArray, out: Any, casting: str = "unsafe") -> CLArray:
    """A new `result`, which is a scalar if it has no axes. Or `out`, after copying the result into it."""
    if out is not None and is_on_host(out):
        return through_device(name, lambda copy: deliver(name, result, copy, casting), [out], [result])
    target = as_output(name, out)
    if target is None:
        return as_scalar(result)
    if target.shape != result.shape:
        raise ValueError(f"{name}: the result has shape {result.shape}, but the output has shape {target.shape}")
    copy_into(name, target, as_assigned(name, result, target, casting))
    return target
