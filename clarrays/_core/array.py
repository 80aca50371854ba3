"""`CLArray`: a storage seen through a layout."""

from __future__ import annotations

import operator
import pickle
from collections.abc import Iterator
from types import GenericAlias
from typing import TYPE_CHECKING, Any, final

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, Shape, contiguous, memory_order
from clarrays._core.missing import with_missing_names
from clarrays._core.operators import arithmetic, binary, forwarded, of_host_copy, reflected, unary
from clarrays._core.storage import Storage
from clarrays._core.trace import Trace, TracedStorage, active_trace, open_traces, refuse_host_read
from clarrays._core.upward import ca
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike

if TYPE_CHECKING:
    from clarrays._numpy.attributes import Flags, Flat
    from clarrays._numpy.indexing.subscripts import OuterIndexer


@final
@with_missing_names(np.ndarray)
class CLArray:
    """An N-dimensional array on an OpenCL device, which behaves as `numpy.ndarray` does.

    `CLArray(obj)` takes the arguments of `clarrays.asarray`. Methods take those of the function of the
    same name.
    """

    __slots__ = ("__weakref__", "_layout", "_offset", "_storage")
    __module__ = "clarrays"

    _storage: Storage
    _layout: Layout
    _offset: int  # in elements

    def __init__(
        self,
        obj: Any,
        dtype: DTypeLike | None = None,
        *,
        device: DeviceLike | None = None,
        copy: bool | None = None,
    ) -> None:
        array = ca.asarray(obj, dtype, device=device, copy=copy)
        self._storage, self._layout, self._offset = array._storage, array._layout, array._offset

    def _view(self, layout: Layout, shift: int = 0) -> CLArray:
        return view_of(self._storage, layout, self._offset + shift)

    def _on(self, trace: Trace) -> CLArray:
        """This view of the storage that stands for its own in a trace."""
        storage = trace.stand_in(self._storage)
        return self if storage is self._storage else view_of(storage, self._layout, self._offset)

    def _is_same_view(self, other: CLArray) -> bool:
        ours, theirs = self._layout, other._layout
        return (
            self._storage is other._storage
            and self._offset == other._offset
            and (ours.dtype, ours.shape, ours.strides) == (theirs.dtype, theirs.shape, theirs.strides)
        )

    def _without_broadcast(self) -> CLArray:
        """This view with its broadcast axes cut to length one."""
        layout = self._layout
        repeated = layout.broadcast_axes
        shape = [1 if axis in repeated else size for axis, size in enumerate(layout.shape)]
        return self._view(layout.viewed(shape, layout.strides))

    def _snapshot(self) -> CLArray:
        """A copy, for reading only, whose broadcast axes still take no memory."""
        compact = self._without_broadcast().copy("K")
        return compact._view(compact._layout.viewed(self.shape, compact._layout.strides_within(self.shape)))

    # Attributes

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """In bytes, as in NumPy."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    @property
    def device(self) -> Device:
        return self._storage.device

    @property
    def base(self) -> CLArray | None:
        """For a view, an array of all the memory that it is part of."""
        whole = view_of(self._storage, self._storage.layout, 0)
        return None if self._is_same_view(whole) else whole

    @property
    def flags(self) -> Flags:
        return ca._numpy.attributes.Flags(self)

    @property
    def flat(self) -> Flat:
        return ca._numpy.attributes.Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def setflags(self, write: bool | None = None) -> None:
        """Allow or forbid writing through this view."""
        if write is not None:
            self.flags.writeable = write

    @property
    def T(self) -> CLArray:
        return ca.transpose(self)

    @property
    def mT(self) -> CLArray:
        return ca.matrix_transpose(self)

    @property
    def real(self) -> CLArray:
        return ca.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        ca.real(self)[...] = value

    @property
    def imag(self) -> CLArray:
        return ca.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of {self.dtype} has no imaginary part to set")
        ca.imag(self)[...] = value

    # To the host

    def get(self) -> np.ndarray:
        """Copy the array to the host, once the work that it depends on is done."""
        if self._storage.nodes and not active_trace():
            raise TypeError(
                "this array is being differentiated, and no gradient can flow through the host; "
                "read clarrays.stop_gradient(x) instead, or return x with has_aux=True"
            )
        return self._to_host()

    def _to_host(self) -> np.ndarray:
        if active_trace():
            raise refuse_host_read()
        dense = self if self._layout.is_dense else self.copy("K")
        order = dense._layout.order
        host = np.empty([self.shape[axis] for axis in order], self.dtype)
        self.device._queue.download(dense._storage.buffer, dense._offset * self.itemsize, host)
        return host if order == tuple(range(self.ndim)) else host.transpose(np.argsort(order))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a CLArray cannot reach the host without a copy; leave out copy=False")
        return np.asarray(self.get(), dtype)

    def item(self, *index: Any) -> Any:
        """One element as a Python scalar: the only one, or that at a flat position or at coordinates."""
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if not index and self.size != 1:
            raise ValueError(f"item: can only convert an array of size 1, not of shape {self.shape}")
        element = self.take(index[0]) if len(index) == 1 else self[(*index, ...)]
        return element.get().item()

    tolist, tobytes, tofile = of_host_copy("tolist"), of_host_copy("tobytes"), of_host_copy("tofile")

    def _as_scalar(self) -> CLArray:
        if self.ndim:
            raise TypeError(f"only 0-dimensional arrays can be converted to Python scalars, not {self.shape}")
        return self

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous; use any or all")
        return bool(self._to_host())

    def __int__(self) -> int:
        return int(self._as_scalar()._to_host())

    def __float__(self) -> float:
        return float(self._as_scalar().get())

    def __complex__(self) -> complex:
        return complex(self._as_scalar().get())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._as_scalar().item()) if ndigits is None else self._as_scalar().round(ndigits)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self._to_host())

    def __repr__(self) -> str:
        if active_trace() or isinstance(self._storage, TracedStorage):
            return f"CLArray(<traced>, shape={self.shape}, dtype={self.dtype})"
        return ca._numpy.attributes.text_of(self, is_repr=True)

    def __str__(self) -> str:
        return ca._numpy.attributes.text_of(self, is_repr=False)

    def __format__(self, spec: str) -> str:
        return format(self._to_host(), spec) if spec else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return CLArray, (self.get(),)

    def dumps(self) -> bytes:
        """The array's pickle."""
        return pickle.dumps(self)

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    # Copies

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> CLArray:
        """This array on `device`: itself if it is there already."""
        if stream is not None:
            raise ValueError(f"to_device: an OpenCL device has no streams, so stream must be None, not {stream!r}")
        return ca.asarray(self, device=device)

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> CLArray:
        """See `clarrays.astype`."""
        return ca.astype(self, dtype, order=order, casting=casting, copy=copy)

    def view(self, dtype: DTypeLike | None = None) -> CLArray:
        """A view of the same bytes, as `dtype`."""
        return ca._numpy.attributes.reinterpreted(self, self.dtype if dtype is None else dtype)

    def byteswap(self, inplace: bool = False) -> CLArray:
        """The elements with their bytes reversed, each part of a complex number on its own."""
        size = self.real.itemsize
        swapped = self.flatten().view("uint8").reshape(-1, size)[:, ::-1].flatten().view(self.dtype).reshape(self.shape)
        if inplace:
            self[...] = swapped
        return self if inplace else swapped

    def copy(self, order: str = "C") -> CLArray:
        """See `clarrays.copy`."""
        return ca.copy(self, order)

    def __copy__(self) -> CLArray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> CLArray:
        return self.copy("K")

    def fill(self, value: Any) -> None:
        """Write `value` to every element."""
        self[...] = value

    # Shape and indexing

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-dimensional array")
        return self.shape[0]

    def __iter__(self) -> Iterator[CLArray]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(ca.any(self == value))

    def __getitem__(self, key: Any) -> CLArray:
        return ca._numpy.indexing.subscripts.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        ca._numpy.indexing.subscripts.write(self, key, value)

    @property
    def oindex(self) -> OuterIndexer:
        """Outer indexing: in `x.oindex[rows, columns]` each array selects along its own axis."""
        return ca._numpy.indexing.subscripts.OuterIndexer(self)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> CLArray:
        """See `clarrays.reshape`."""
        return ca.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def flatten(self, order: str = "C") -> CLArray:
        """A copy as a vector."""
        flat = ca.ravel(self, order)
        return flat.copy() if flat._storage is self._storage else flat

    def transpose(self, *axes: Any) -> CLArray:
        """See `clarrays.transpose`."""
        return ca.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def nonzero(self) -> tuple[CLArray, ...]:
        """See `clarrays.nonzero`."""
        return ca.nonzero(self)

    def compress(self, condition: Any, axis: int | None = None, out: CLArray | None = None) -> CLArray:
        """See `clarrays.compress`."""
        return ca.compress(condition, self, axis, out)

    def sort(self, axis: int = -1, *arguments: Any, **options: Any) -> None:
        """`clarrays.sort`, in place."""
        self[...] = ca.sort(self, operator.index(axis), *arguments, **options)

    def partition(self, kth: Any, axis: int = -1, *arguments: Any, **options: Any) -> None:
        """`clarrays.partition`, in place."""
        self[...] = ca.partition(self, kth, operator.index(axis), *arguments, **options)

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """See `clarrays.put`. NumPy names the method's parameters differently."""
        ca.put(self, indices, values, mode)

    # Methods that are the public function of the same name

    all = forwarded("all")
    any = forwarded("any")
    argmax = forwarded("argmax")
    argmin = forwarded("argmin")
    argpartition = forwarded("argpartition")
    argsort = forwarded("argsort")
    choose = forwarded("choose")
    clip = forwarded("clip")
    conj = conjugate = forwarded("conjugate")
    cumprod = forwarded("cumprod")
    cumsum = forwarded("cumsum")
    diagonal = forwarded("diagonal")
    dot = forwarded("dot")
    max = forwarded("max")
    mean = forwarded("mean")
    min = forwarded("min")
    prod = forwarded("prod")
    ravel = forwarded("ravel")
    repeat = forwarded("repeat")
    round = forwarded("round")
    searchsorted = forwarded("searchsorted")
    squeeze = forwarded("squeeze")
    std = forwarded("std")
    sum = forwarded("sum")
    swapaxes = forwarded("swapaxes")
    take = forwarded("take")
    trace = forwarded("trace")
    var = forwarded("var")

    # Operators

    __add__, __radd__, __iadd__ = arithmetic("add")
    __sub__, __rsub__, __isub__ = arithmetic("subtract")
    __mul__, __rmul__, __imul__ = arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = arithmetic("power", binary)
    __matmul__, __rmatmul__, __imatmul__ = arithmetic("matmul", binary)
    __and__, __rand__, __iand__ = arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = arithmetic("right_shift")
    __divmod__, __rdivmod__ = binary("divmod"), reflected("divmod")
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("greater"), binary("greater_equal")
    __eq__, __ne__ = binary("equal"), binary("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = unary("negative"), unary("positive")
    __abs__, __invert__ = unary("absolute"), unary("invert")
    __hash__ = None  # type: ignore[assignment]

    # Other libraries' protocols

    __array_priority__ = 1.0

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return ca._interop.protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return ca._interop.protocols.call_function(function, types, arguments, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return ca._interop.array_api.namespace(api_version)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return ca._interop.dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return ca._interop.dlpack.device_of(self)

    def __dask_tokenize__(self) -> Any:
        return ca._interop.protocols.dask_token(self)

    __class_getitem__: Any = classmethod(GenericAlias)


_blank = object.__new__


def view_of(storage: Storage, layout: Layout, offset: int) -> CLArray:
    array = _blank(CLArray)
    array._storage, array._layout, array._offset = storage, layout, offset
    return array


def allocate(device: Device, layout: Layout) -> CLArray:
    """A new array of the dense `layout`, with nothing written to it."""
    array = _blank(CLArray)
    if open_traces and (trace := active_trace()):
        array._storage = trace.new_storage(device, layout)
    else:
        array._storage = Storage(device, device._queue.memory.allocate(layout.nbytes), layout)
    array._layout = layout
    array._offset = 0
    return array


def upload(device: Device, host: np.ndarray, dtype: DType) -> CLArray:
    """A copy of `host` on `device`, in the same memory order."""
    order = memory_order(host.shape, [host.strides])
    layout = contiguous(dtype, host.shape, order)
    buffer = device._queue.upload(np.asarray(host.transpose(order), dtype, order="C"))
    array = view_of(Storage(device, buffer, layout), layout, 0)
    if trace := active_trace():  # each call gets a copy of its own, unless it only reads it
        constant, array = array._storage, array.copy("K")
        trace.constants.add(constant)
        trace.origins[array._storage] = constant, 0
    return array


def array_arguments(*arrays: CLArray) -> list[Any]:
    """What a kernel's `array_parameter`s take."""
    return [argument for array in arrays for argument in (array._storage.buffer, array._offset)]
