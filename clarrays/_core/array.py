"""`CLArray`: a storage seen through a layout."""

from __future__ import annotations

import operator
import pickle
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Any, final

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.dtypes import DType, is_integer
from clarrays._core.elements import place_of
from clarrays._core.layout import Layout, Role, Shape, ShapeLike, as_integers, contiguous, memory_order, reshaped
from clarrays._core.namespaces import with_missing_names
from clarrays._core.refusals import refuse_read_in_batch, require_no_trace
from clarrays._core.stack import innermost_scope, open_transforms
from clarrays._core.storage import Storage
from clarrays._runtime.device import Device

# The methods that need the layers above are attached by `clarrays/_methods/array.py`. Type checkers see a base class.
if TYPE_CHECKING:
    from clarrays._methods.array import ArrayMethods as _Methods
else:
    _Methods = object


class Reshapes:
    """`latest` changes whenever a shape or a flag is assigned, which tells `jit` to look at its captured arrays."""

    latest = object()


@final
@with_missing_names(np.ndarray)
class CLArray(_Methods):
    """An N-dimensional array on an OpenCL device, which behaves as `numpy.ndarray` does.

    `CLArray(obj)` converts data, as `clarrays.asarray` does, and `get()` copies it back to a NumPy array.

    Where NumPy gives a scalar, as for a reduction or `x[2]`, the result is a 0-d array that `+=` does not write to.
    """

    __slots__ = ("__weakref__", "_layout", "_offset", "_storage")
    __module__ = "clarrays"

    _storage: Storage
    _layout: Layout
    _offset: int  # in elements

    # Attributes

    @property
    def shape(self) -> Shape:
        """The length of each axis. It can be set to a shape that needs no copy, but not under `jit` or `vmap`."""
        return self._layout.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        # A trace or a batch holds on to this very object, and would see its past change.
        if (scope := innermost_scope()) and (scope.trace or scope.batches):
            raise TypeError("shape cannot be assigned under jit, vmap, loops or branches; write `x = x.reshape(...)`")
        sizes, view = reshaped(self._layout, as_integers(shape))
        if view is None:
            raise AttributeError(
                f"shape {sizes} cannot be assigned, as strides {self.strides} need a copy; use reshape"
            )
        self._layout, Reshapes.latest = view.in_role(self._layout.role), object()

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The size of one element in bytes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all the elements in bytes."""
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The step in bytes from one element to the next along each axis."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    @property
    def device(self) -> Device:
        """The device that holds the array."""
        return self._storage.device

    # To the host

    def get(self) -> np.ndarray:
        """A copy on the host, as a NumPy array. It waits for the device to finish computing the values."""
        require_no_trace()
        advice = "read clarrays.stop_gradient(x) instead, or return x with has_aux=True"
        require_no_gradient(
            self, f"this array is being differentiated, and no gradient can flow through the host; {advice}"
        )
        return to_host(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a CLArray cannot reach the host without a copy; leave out copy=False")
        return np.asarray(self.get(), dtype)

    def _as_scalar(self) -> CLArray:
        if self.ndim:
            raise TypeError(f"only 0-dimensional arrays can be converted to Python scalars, not {self.shape}")
        return self

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous; use any or all")
        return bool(to_host(self))

    def __int__(self) -> int:
        return int(to_host(self._as_scalar()))

    def __float__(self) -> float:
        return float(self._as_scalar().get())

    def __complex__(self) -> complex:
        return complex(self._as_scalar().get())

    def __index__(self) -> int:
        if self.ndim or not is_integer(self.dtype):
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(to_host(self))

    def __format__(self, spec: str) -> str:
        return format(to_host(self), spec) if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._layout.is_scalar:  # it is loaded as `array[()]`
            return operator.getitem, (view_of(self._storage, self._layout.in_role(Role.ARRAY), self._offset), ())
        return CLArray, (self.get(),)

    def dump(self, file: Any) -> None:
        """Write the array, pickled, to a path or an open file."""
        pickled = self.dumps()
        (file.write if hasattr(file, "write") else Path(file).write_bytes)(pickled)

    def dumps(self) -> bytes:
        """The array pickled, as bytes."""
        return pickle.dumps(self)

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    __hash__ = None  # type: ignore[assignment]
    __class_getitem__: Any = classmethod(GenericAlias)


_blank = object.__new__


def view_of(storage: Storage, layout: Layout, offset: int) -> CLArray:
    array = _blank(CLArray)
    array._storage, array._layout, array._offset = storage, layout, offset
    return array


def allocate(device: Device, layout: Layout) -> CLArray:
    """A new array of the dense `layout`, with nothing written to it."""
    array = _blank(CLArray)
    scope = innermost_scope() if open_transforms else None
    if scope and scope.trace:
        array._storage = scope.trace.new_storage(device, layout)
    else:
        array._storage = Storage(device, device._queue.memory.allocate(layout.nbytes), layout)
    if scope:
        array._storage.made_in = scope.batches
    array._layout = layout
    array._offset = 0
    return array


def upload(device: Device, host: np.ndarray, dtype: DType) -> CLArray:
    """A copy of `host` on `device`, in the same memory order."""
    order = memory_order(host.shape, [host.strides])
    layout = contiguous(dtype, host.shape, order)
    buffer = device._queue.upload(np.asarray(host.transpose(order), dtype, order="C"))
    array = view_of(Storage(device, buffer, layout), layout, 0)
    if (scope := innermost_scope()) is None:
        return array
    array._storage.made_in = scope.batches
    return scope.trace.constant(array) if scope.trace else array


def to_host(x: CLArray) -> np.ndarray:
    """As `get`, but also for an array that is being differentiated: for printing it, or branching on it."""
    require_no_trace()
    if differs_by_example(x):
        raise refuse_read_in_batch()
    if not x._layout.shape:
        return np.ndarray((), x._layout.dtype, bytearray(_bytes_of_element(x)))
    dense = x if x._layout.is_dense else x.copy("K")
    order = dense._layout.order
    host = np.empty([x.shape[axis] for axis in order], x.dtype)
    x.device._queue.download(dense._storage.buffer, dense._offset * x.itemsize, host)
    return host if order == tuple(range(x.ndim)) else host.transpose(np.argsort(order))


def _bytes_of_element(x: CLArray) -> bytes:
    queue, nbytes = x._storage.device._queue, x._layout.nbytes
    with queue.lock:
        buffer, offset = place_of(x)
        return queue.read_element(buffer, offset * nbytes, nbytes)


def require_no_gradient(x: CLArray, message: str) -> None:
    """Raise a `TypeError` if `x` is being differentiated. It guards uses that would silently lose the gradient."""
    if is_differentiated(x):
        raise TypeError(message)


def is_differentiated(x: CLArray) -> bool:
    marks = x._storage.marks
    return bool(marks) and any(mark.examples is None or is_differentiated(mark.examples) for mark in marks)


def order_of_derivatives(x: CLArray) -> int:
    """At least the number of transforms that are differentiating `x`."""
    return sum(1 if mark.examples is None else order_of_derivatives(mark.examples) for mark in x._storage.marks)


def differs_by_example(x: CLArray) -> bool:
    marks = x._storage.marks
    return bool(marks) and any(mark.examples is not None for mark in marks)
