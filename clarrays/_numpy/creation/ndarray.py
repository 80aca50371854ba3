"""`clarrays.ndarray`: `CLArray` under NumPy's name, with NumPy's constructor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import requested_or_default
from clarrays._core.layout import ShapeLike, as_shape
from clarrays._core.views import layout_of, with_layout
from clarrays._numpy.arguments import device_of, taken_in
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._runtime.selection import DeviceLike, find_device


def _construct(
    shape: ShapeLike, dtype: Any, buffer: Any, offset: int, strides: Any, order: Any, device: DeviceLike | None
) -> CLArray:
    try:
        sizes = as_shape(shape)
    except TypeError as error:
        raise TypeError(f"ndarray: takes a shape, not data; use asarray for that ({error})") from None
    if buffer is None:
        new = empty(sizes, dtype, order, device=device)
        return new if strides is None else _construct(sizes, new.dtype, new, 0, strides, None, None)
    target = find_device(device_of([buffer]) if device is None else device)
    dtype = requested_or_default(dtype, float, target)
    if not isinstance(buffer, CLArray):
        return asarray(np.ndarray(sizes, dtype, taken_in(buffer), offset, strides, order), device=target)
    if target is not buffer.device:
        raise ValueError(f"ndarray: the buffer is on {buffer.device}, not {target}; move it with to_device")
    # NumPy checks that the buffer is contiguous and holds these elements.
    steps = np.ndarray(sizes, dtype, layout_of(buffer).phantom(), offset, strides, order).strides
    if 0 in sizes:
        return empty(sizes, dtype, device=target)
    if any(step % dtype.itemsize for step in steps):
        raise ValueError(f"ndarray: strides {steps} must be multiples of {dtype.itemsize}, the size of {dtype}")
    first = buffer.reshape(-1, order="A").view(np.uint8)[offset : offset + dtype.itemsize].view(dtype)
    layout = layout_of(first).viewed(sizes, [step // dtype.itemsize for step in steps])
    return with_layout(first, layout.without_double_writes())


class _StandsForCLArray(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, CLArray)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, CLArray)


if TYPE_CHECKING:
    ndarray = CLArray
else:

    class ndarray(CLArray, metaclass=_StandsForCLArray):
        """Stands for `CLArray` in `isinstance` and annotations. Calling it makes an array whose values are not set.

        If `buffer` is a `CLArray`, the result is a view of its bytes. Unlike in NumPy, a buffer on the host is copied.
        """

        __module__ = "clarrays"
        __slots__ = ()

        def __new__(
            cls,
            shape: ShapeLike,
            dtype: DTypeLike | None = None,
            buffer: Any = None,
            offset: int = 0,
            strides: Any = None,
            order: Any = None,
            *,
            device: DeviceLike | None = None,
        ) -> CLArray:
            return _construct(shape, dtype, buffer, offset, strides, order, device)
