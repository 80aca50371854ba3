"""Sharing memory with `pyopencl.array`, so that your own kernels and libraries such as pyvkfft work on it."""

from __future__ import annotations

import sys
from typing import Any
from weakref import WeakValueDictionary

from clarrays._core.array import CLArray, view_of
from clarrays._core.dtypes import requested
from clarrays._core.layout import contiguous, strided
from clarrays._core.saved import share
from clarrays._core.storage import Storage
from clarrays._core.views import offset_of, storage_of
from clarrays._numpy.creation.conversion import other_arrays
from clarrays._numpy.creation.filled import empty
from clarrays._runtime import foreign
from clarrays._runtime.selection import DeviceLike, devices, find_device

__all__ = ["from_pyopencl", "queue", "to_pyopencl"]

# Storages by the address of their buffer. Arrays over one buffer must share a storage, or their overlaps would be
# missed.
_shared: WeakValueDictionary[int, Storage] = WeakValueDictionary()


def queue(device: DeviceLike | None = None) -> Any:
    """The in-order `pyopencl.CommandQueue` that clarrays uses for `device`.

    Work that you enqueue there runs in order with that of clarrays.
    """
    return foreign.queue_of(find_device(device))


def to_pyopencl(x: CLArray) -> Any:
    """A `pyopencl.array.Array` that shares the memory of `x`, on `queue(x.device)`."""
    if not isinstance(x, CLArray):
        raise TypeError(f"to_pyopencl: needs a CLArray, not {type(x).__name__}")
    share("to_pyopencl", x)
    if storage_of(x).buffer is not None:
        _shared[storage_of(x).buffer.int_ptr] = storage_of(x)
    return foreign.as_pyopencl(x.device, storage_of(x).buffer, x.shape, x.dtype, x.strides, offset_of(x) * x.itemsize)


def from_pyopencl(array: Any) -> CLArray:
    """A `CLArray` that shares the memory of a `pyopencl.array.Array`.

    If `array` belongs to a context that you made, that context counts as a separate device, which uses your queue.
    """
    device = foreign.device_for(array)
    dtype, buffer = requested(array.dtype, device), array.base_data
    if not array.size:
        return empty(array.shape, dtype, device=device)
    if dtype != array.dtype or any(step % dtype.itemsize for step in (array.offset, *array.strides)):
        raise ValueError(f"from_pyopencl: the elements must be aligned, and in the device's byte order, for {dtype}")
    storage = Storage(device, buffer, contiguous(dtype, (buffer.size // dtype.itemsize,)))
    layout = strided(dtype, array.shape, tuple(step // dtype.itemsize for step in array.strides), True)
    x = view_of(
        _shared.setdefault(buffer.int_ptr, storage), layout.without_double_writes(), array.offset // dtype.itemsize
    )
    share("from_pyopencl", x)
    return x


def _is_pyopencls(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("pyopencl.array"), "Array", ()))


def _for_asarray(array: Any, device: DeviceLike | None) -> tuple[CLArray, DeviceLike | None]:
    """An array of another context is copied, so that it can be used with other arrays."""
    x = from_pyopencl(array)
    return x, x.device if device is None and x.device in devices() else find_device(device)


other_arrays[_is_pyopencls] = _for_asarray
