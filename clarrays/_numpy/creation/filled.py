"""New arrays that are filled with a constant, a count or the identity."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import computed_as, inferred, is_boolean, requested, requested_or_default
from clarrays._core.layout import ShapeLike, as_order, as_shape, contiguous
from clarrays._core.traced_number import SCALAR_TYPES
from clarrays._core.views import layout_of, with_layout
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import as_input, astype, axis_order
from clarrays._numpy.manipulation.assignment import copyto
from clarrays._numpy.operands import on_its_side
from clarrays._primitives.map.filling import ramp
from clarrays._runtime.selection import DeviceLike, find_device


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
        dtype = inferred(
            np.result_type(fill_value) if type(fill_value) in SCALAR_TYPES else on_its_side(fill_value).dtype, target
        )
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
    model = as_input(x)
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
    """A new array with the shape, dtype, memory order and device of `a`, filled with `fill_value`."""
    return _filled(empty_like(a, dtype, order, shape=shape, device=device), fill_value)


def zeros_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> CLArray:
    """A new array of zeros with the shape, dtype, memory order and device of `a`."""
    return full_like(a, 0, dtype, order, shape=shape, device=device)


def ones_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> CLArray:
    """A new array of ones with the shape, dtype, memory order and device of `a`."""
    return full_like(a, 1, dtype, order, shape=shape, device=device)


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
    # If the step is so large that `length` underflows to zero, the range still holds `start`.
    count = max(math.ceil(length), int(stop != start and (stop > start) == (step > 0)))
    if is_boolean(found):
        if count > 2:
            raise TypeError(f"arange: a boolean range has at most 2 elements, not {count}")
        return astype(arange(start, stop, step, device=target), found)
    working = computed_as(found)
    first, second = (
        np.array([number if count > place else 0], found) for place, number in enumerate((start, start + step))
    )
    return ramp(empty(count, found, device=target), first[0], (second.astype(working) - first)[0], working)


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
    diagonal = layout_of(corner).viewed([min(corner.shape)], [sum(layout_of(matrix).strides)])
    with_layout(corner, diagonal)[...] = 1
    return matrix


def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> CLArray:
    """The n × n identity matrix."""
    return eye(n, dtype=dtype, device=device)
