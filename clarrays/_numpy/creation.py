"""Creation functions."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import ScalarOp, promoted
from clarrays._core.array import CLArray, allocate, upload
from clarrays._core.bind import bind
from clarrays._core.dtypes import FLOAT64, DType, computed_as, inferred, requested, requested_or_default
from clarrays._core.layout import ShapeLike, as_order, as_shape, contiguous, require_rank
from clarrays._core.traced_number import TracedNumber, value_of
from clarrays._core.upward import ca
from clarrays._numpy.data_types import astype, axis_order, copyto
from clarrays._numpy.operands import as_arrays, device_of, on_host, on_its_side, taken_in
from clarrays._primitives.map.op import map_op
from clarrays._runtime.selection import DeviceLike, find_device

# Counts from y in steps of z.
_RAMP = ScalarOp("ramp", promoted, {"iu": "(U)y + (U)x * (U)z", "f": "y + x * z", "c": "y + x.x * z"})


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> CLArray:
    """`a` as an array on a device. A `CLArray` is copied only if it has to be, or if `copy` is true."""
    if not isinstance(a, CLArray) or (device is not None and find_device(device) is not a.device):
        if copy is False:
            raise ValueError("asarray: moving data to a device takes a copy; drop copy=False")
        a, dtype, copy = _moved(on_host(a), dtype, device), None, None
    if dtype is None and order is None and not copy:
        return a
    order = as_order(order, "K")
    if order == "A" and not copy:  # any order will do
        order = "K"
    converted = astype(a, a.dtype if dtype is None else dtype, order=order, copy=bool(copy))
    if copy is False and converted is not a:
        raise ValueError(
            f"asarray: converting {a.dtype} to {converted.dtype} in order {order!r} takes a copy; drop copy=False"
        )
    return converted


def _moved(given: Any, dtype: DTypeLike | None, device: DeviceLike | None) -> CLArray:
    if (nested := device_of([given])) is not None:
        return _assemble(given, dtype, nested if device is None else device)
    target = find_device(device)
    if type(given) is TracedNumber:
        return full((), given, inferred(np.result_type(given), target) if dtype is None else dtype, device=target)
    host = np.asarray(taken_in(given), None if dtype is None else requested(dtype, target))
    # An array's own float64 is asked for; a Python float's is only NumPy's default.
    choose = requested if hasattr(given, "dtype") else inferred
    return upload(target, host, choose(host.dtype, target))


def _assemble(items: Any, dtype: DTypeLike | None, device: DeviceLike) -> CLArray:
    """A sequence that holds device arrays, joined without a trip through the host."""
    parts = [asarray(item, dtype, device=device) for item in items]
    shapes = dict.fromkeys(part.shape for part in parts)
    if len(shapes) > 1:
        raise ValueError(f"asarray: the items have different shapes, {', '.join(map(str, shapes))}")
    joined = empty((len(parts), *parts[0].shape), ca.result_type(*parts), device=device)
    for row, part in enumerate(parts):
        joined[row] = part
    return joined


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
    device: DeviceLike | None = None,
) -> CLArray:
    """As `asarray`, but a copy by default, with at least `ndmin` axes."""
    require_rank(ndmin)
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result if result.ndim >= ndmin else result[(None,) * (ndmin - result.ndim)]


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None
) -> CLArray:
    """A new array whose values are not set."""
    target, sizes = find_device(device), as_shape(shape)
    axes = tuple(range(len(sizes)))[::-1] if as_order(order, "C", "CF") == "F" else None
    return allocate(target, contiguous(requested_or_default(dtype, float, target), sizes, axes))


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> CLArray:
    """A new array filled with `fill_value`, which may be an array that broadcasts."""
    target = find_device(device_of([fill_value]) if device is None else device)
    if dtype is None:
        dtype = inferred(on_its_side(value_of(fill_value)).dtype, target)
    return _filled(empty(shape, dtype, order, device=target), fill_value)


def _filled(new: CLArray, value: Any) -> CLArray:
    copyto(new, value, "unsafe")
    return new


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None
) -> CLArray:
    """A new array of zeros."""
    return _filled(empty(shape, dtype, order, device=device), 0)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None
) -> CLArray:
    """A new array of ones."""
    return _filled(empty(shape, dtype, order, device=device), 1)


def empty_like(
    x: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> CLArray:
    """A new array with the shape, dtype, memory order and device of `x`, whose values are not set."""
    model = asarray(x)
    target = model.device if device is None else find_device(device)
    sizes = model.shape if shape is None else as_shape(shape)
    axes = axis_order(model, order)
    if len(sizes) != model.ndim:
        axes = tuple(range(len(sizes)))[:: -1 if as_order(order, "K") == "F" else 1]
    return allocate(target, contiguous(requested(model.dtype if dtype is None else dtype, target), sizes, axes))


def full_like(
    a: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> CLArray:
    """As `empty_like`, filled with `fill_value`."""
    return _filled(empty_like(a, dtype, order, shape=shape, device=device), fill_value)


def zeros_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> CLArray:
    """As `empty_like`, filled with zeros."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def ones_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> CLArray:
    """As `empty_like`, filled with ones."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


def _ramp(new: CLArray, first: Any, step: Any, dtype: DType) -> CLArray:
    return bind(map_op(_RAMP, dtype, counts=True), (first, step), new)


def _host_number(x: Any) -> Any:
    return x.get()[()] if isinstance(x, CLArray) else x


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> CLArray:
    """Values from `start` up to but excluding `stop`, `step` apart."""
    start, stop = (None, start) if stop is None else (start, stop)
    if stop is None:
        raise TypeError("arange: give a stop")
    start, stop, step = map(_host_number, (0 if start is None else start, stop, 1 if step is None else step))
    target = find_device(device)
    found = requested_or_default(dtype, np.result_type(np.intp, *map(np.asarray, (start, stop, step))), target)
    start, stop, step = (np.asarray(number).item() for number in (start, stop, step))
    if step == 0:
        raise ZeroDivisionError("arange: the step is zero")
    whole = all(isinstance(number, int) for number in (start, stop, step))
    length = -((start - stop) // step) if whole else (stop - start) / step
    if not math.isfinite(length):
        raise ValueError(f"arange: cannot count from {start} to {stop} in steps of {step}")
    # A step that is so large that the quotient vanishes still yields the start.
    count = max(math.ceil(length), int(stop != start and (stop > start) == (step > 0)))
    if found.kind == "b":
        if count > 2:
            raise TypeError(f"arange: a boolean range has at most 2 elements, not {count}")
        return astype(arange(start, stop, step, device=target), found)
    working = computed_as(found)
    first, second = (
        np.array([number if count > place else 0], found) for place, number in enumerate((start, start + step))
    )
    return _ramp(empty(count, found, device=target), first[0], (second.astype(working) - first)[0], working)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, which may be arrays; with `retstep`, also the step."""
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"linspace: the number of samples, {num}, must not be negative")
    target = find_device(device_of([start, stop]) if device is None else device)
    start, stop = (x if np.isscalar(x) else asarray(x, device=target) for x in (start, stop))
    working = ca.result_type(start, stop)
    working = inferred(working if working.kind in "fc" else FLOAT64, target)
    start, stop = (x.astype(working) if isinstance(x, CLArray) else working.type(x) for x in (start, stop))
    span, intervals = stop - start, num - 1 if endpoint else num
    step = span / intervals if intervals > 0 else math.nan
    counts = arange(num, dtype=working, device=target)[(..., *[None] * span.ndim)]
    values = counts * (step if intervals > 0 else span) + start
    if endpoint and num > 1:
        values[-1] = stop
    if dtype is not None:
        values = astype(ca.floor(values) if np.dtype(dtype).kind in "iu" else values, dtype, copy=False)
    values = ca.moveaxis(values, 0, axis)
    return (values, step) if retstep else values


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> CLArray:
    """An N × M matrix with ones on its `k`-th diagonal."""
    matrix = zeros((N, N if M is None else M), dtype, order, device=device)
    corner = matrix[max(-k, 0) :, max(k, 0) :]
    diagonal = corner._layout.viewed([min(corner.shape)], [sum(matrix._layout.strides)])
    corner._view(diagonal)[...] = 1
    return matrix


def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> CLArray:
    """The n × n identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> CLArray:
    """An N × M matrix with ones on and below its `k`-th diagonal."""
    matrix = empty((N, N if M is None else M), dtype, device=device)
    rows, columns = (arange(size, device=matrix.device) for size in matrix.shape)
    return ca.less_equal(columns, rows[:, None] + k, out=matrix)


def _triangle(x: Any, k: int) -> tuple[CLArray, CLArray, Any]:
    matrices = asarray(x)
    if not matrices.ndim:
        raise TypeError("a 0-dimensional array has no triangle; reshape it to a matrix")
    lower = tri(matrices.shape[-2:][0], matrices.shape[-1], k, bool, device=matrices.device)
    return lower, matrices, matrices.dtype.type(0)


def tril(m: Any, k: int = 0) -> CLArray:
    """`m` with zeros above the `k`-th diagonal of its last two axes."""
    return ca.where(*_triangle(m, k))


def triu(m: Any, k: int = 0) -> CLArray:
    """`m` with zeros below the `k`-th diagonal of its last two axes."""
    lower, matrices, zero = _triangle(m, k - 1)
    return ca.where(lower, zero, matrices)


def meshgrid(*vectors: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[CLArray, ...]:
    """Coordinate arrays from coordinate vectors."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = tuple(
        ca.reshape(vector, [-1 if other == axis else 1 for other in range(len(axes))])
        for vector, axis in zip(as_arrays(vectors), axes, strict=True)
    )
    grids = grids if sparse else ca.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids
