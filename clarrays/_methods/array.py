"""The methods and operators of `CLArray` that need the public functions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, view_of
from clarrays._core.dtypes import is_complex
from clarrays._core.views import (
    as_ndarray,
    become,
    has_values,
    in_role,
    is_same_view,
    is_scalar,
    note_question_about_memory,
    role_of,
    storage_of,
)
from clarrays._interop import array_api, dlpack, protocols
from clarrays._methods.operators import binary, equality, forwarded, in_three_ways, reflected, unary
from clarrays._numpy.arguments import PANDAS_PRIORITY
from clarrays._numpy.attributes import Flags, Flat, reinterpreted
from clarrays._numpy.creation.conversion import asarray, astype
from clarrays._numpy.indexing import subscripts
from clarrays._numpy.indexing.functions import choose, compress, diagonal, put, take
from clarrays._numpy.indexing.subscripts import OuterIndexer
from clarrays._numpy.manipulation.shapes import matrix_transpose, ravel, reshape, squeeze, swapaxes, transpose
from clarrays._numpy.manipulation.tiling import repeat
from clarrays._numpy.mathematics import elementwise
from clarrays._numpy.mathematics.cumulative import cumprod, cumsum
from clarrays._numpy.mathematics.elementwise import clip, imag, real
from clarrays._numpy.mathematics.products import dot, matmul, trace
from clarrays._numpy.ordering.searching import nonzero
from clarrays._numpy.ordering.sorting import argpartition, argsort, partition, searchsorted, sort
from clarrays._numpy.printing import text_of
from clarrays._numpy.statistics import reductions
from clarrays._numpy.statistics.moments import mean, std, var
from clarrays._numpy.statistics.reductions import argmax, argmin, prod
from clarrays._numpy.ufuncs import arithmetic
from clarrays._numpy.ufuncs.arithmetic import (
    absolute,
    add,
    divide,
    floor_divide,
    multiply,
    negative,
    positive,
    remainder,
    subtract,
)
from clarrays._numpy.ufuncs.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    invert,
    left_shift,
    less,
    less_equal,
    logical_and,
    logical_or,
    not_equal,
    right_shift,
)
from clarrays._numpy.ufuncs.powers import power
from clarrays._runtime.selection import DeviceLike, find_device


class ArrayMethods:
    """These are copied to `CLArray`, so each `self` is one."""

    def __init__(
        self: Any,
        obj: Any,
        dtype: DTypeLike | None = None,
        *,
        device: DeviceLike | None = None,
        copy: bool | None = None,
    ) -> None:
        become(self, asarray(obj, dtype, device=device, copy=copy))

    # Attributes

    @property
    def base(self: Any) -> CLArray | None:
        """For a view, a new array over all the memory that it is part of. Otherwise None."""
        note_question_about_memory()
        whole = view_of(storage_of(self), storage_of(self).layout, 0)
        return None if is_same_view(self, whole) else whole

    @property
    def flags(self: Any) -> Flags:
        """Whether the array is contiguous, owns its memory and is writeable. Only `writeable` can be set."""
        return Flags(self)

    @property
    def flat(self: Any) -> Flat:
        """The elements in C order, to be indexed, assigned to or iterated over as a vector."""
        return Flat(self)

    @flat.setter
    def flat(self: Any, value: Any) -> None:
        self.flat[:] = value

    def setflags(self: Any, write: bool | None = None, align: bool | None = None, uic: bool | None = None) -> None:
        """Allow or forbid writing through this view. An array is always aligned, and never a temporary copy."""
        if uic:
            raise ValueError("setflags: uic cannot be set to True")
        if write is not None:
            self.flags.writeable = write

    @property
    def T(self: Any) -> CLArray:
        """A view with the axes in reverse order."""
        return transpose(self)

    @property
    def mT(self: Any) -> CLArray:
        """A view with the last two axes exchanged."""
        return matrix_transpose(self)

    @property
    def real(self: Any) -> CLArray:
        """A view of the real part."""
        return real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        real(self)[...] = value

    @property
    def imag(self: Any) -> CLArray:
        """A view of the imaginary part: read-only zeros for a real array."""
        return imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if not is_complex(self.dtype):
            raise TypeError(f"an array of {self.dtype} has no imaginary part to set")
        imag(self)[...] = value

    def item(self: Any, *index: Any) -> Any:
        """One element as a Python scalar: the only one, or that at a flat position or at coordinates."""
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if not index and self.size != 1:
            raise ValueError(f"item: can only convert an array of size 1, not of shape {self.shape}")
        element = self.take(index[0]) if len(index) == 1 else as_ndarray(self)[(*index, ...)]
        return element.get().item()

    def tolist(self: Any) -> Any:
        """The elements on the host, as nested lists of Python scalars."""
        return self.get().tolist()

    def tobytes(self: Any, order: str = "C") -> bytes:
        """The bytes of the elements, on the host, in the memory order `order`."""
        return self.get().tobytes(order)

    def tofile(self: Any, /, file: Any, sep: str = "", format: str = "%s") -> None:
        """Write the elements in C order to a path or an open file: as bytes, or with a `sep` as text."""
        self.get().tofile(file, sep, format)

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        return round(self._as_scalar().item()) if ndigits is None else self._as_scalar().round(ndigits)

    def __repr__(self: Any) -> str:
        if not has_values(self):
            return f"CLArray(<traced>, shape={self.shape}, dtype={self.dtype})"
        return text_of(self, is_repr=True)

    def __str__(self: Any) -> str:
        return text_of(self, is_repr=False)

    # Copies

    def to_device(self: Any, device: DeviceLike, /, *, stream: None = None) -> CLArray:
        """A copy of this array on `device`, or the array itself if it is there already."""
        if stream is not None:
            raise ValueError(f"to_device: an OpenCL device has no streams, so stream must be None, not {stream!r}")
        return self if find_device(device) is self.device else in_role(asarray(self, device=device), role_of(self))

    def astype(
        self: Any, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> CLArray:
        """A copy converted to `dtype`. With `copy=False`, the array itself if nothing would change."""
        return astype(self, dtype, order=order, casting=casting, copy=copy)

    def view(self: Any, dtype: DTypeLike | None = None) -> CLArray:
        """A view of the same bytes, as `dtype`."""
        return reinterpreted(self, self.dtype if dtype is None else dtype)

    def byteswap(self: Any, inplace: bool = False) -> CLArray:
        """The elements with their bytes reversed, each part of a complex number on its own."""
        size = self.real.itemsize
        swapped = self.flatten().view("uint8").reshape(-1, size)[:, ::-1].flatten().view(self.dtype).reshape(self.shape)
        if inplace:
            self[...] = swapped
        return self if inplace else in_role(swapped, role_of(self))

    def copy(self: Any, order: str = "C") -> CLArray:
        """A copy on the same device, in the memory order `order`."""
        copy = astype(self, self.dtype, order=order)
        return in_role(copy, role_of(self)) if is_scalar(self) else copy

    def __copy__(self: Any) -> CLArray:
        return self.copy("K")

    def __deepcopy__(self: Any, memo: object) -> CLArray:
        return self.copy("K")

    def fill(self: Any, value: Any) -> None:
        """Write `value` to every element."""
        self[...] = value

    # Shape and indexing

    def __len__(self: Any) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-dimensional array")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[CLArray]:
        return (self[row] for row in range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool(reductions.any(self == value))

    def __getitem__(self: Any, key: Any) -> CLArray:
        return subscripts.read(self, key)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        subscripts.write(self, key, value)

    @property
    def oindex(self: Any) -> OuterIndexer:
        """Outer indexing: in `x.oindex[rows, columns]` each array selects along its own axis."""
        return OuterIndexer(self)

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> CLArray:
        """The elements in a new shape, in which one size may be -1: a view if possible, unless `copy` is true."""
        return reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def flatten(self: Any, order: str = "C") -> CLArray:
        """A copy of the elements as a vector."""
        flat = ravel(self, order)
        return flat.copy() if storage_of(flat) is storage_of(self) else flat

    def transpose(self: Any, *axes: Any) -> CLArray:
        """A view with the axes in the order `axes`, or reversed."""
        return transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def nonzero(self: Any) -> tuple[CLArray, ...]:
        """The coordinates of the non-zero elements, as one vector for each axis."""
        return nonzero(self)

    def compress(self: Any, condition: Any, axis: int | None = None, out: CLArray | None = None) -> CLArray:
        """The slices along `axis`, or the elements, for which the vector `condition` is true."""
        return compress(condition, self, axis, out)

    def choose(self: Any, choices: Any, *more: Any, out: Any = None, mode: str = "raise") -> CLArray:
        """`clarrays.choose` with this array as the index. The choices are one sequence, or separate arguments."""
        return choose(self, (choices, *more) if more else choices, out, mode)

    def sort(
        self: Any,
        axis: int = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = True,
        descending: bool = False,
    ) -> None:
        """Sort the array in place along `axis`. The sort is always stable, and puts NaN last."""
        self[...] = sort(self, operator.index(axis), kind, order, stable=stable, descending=descending)

    def partition(self: Any, kth: Any, axis: int = -1, kind: str = "introselect", order: None = None) -> None:
        """Move the `kth` elements to their sorted positions, in place."""
        self[...] = partition(self, kth, operator.index(axis), kind, order)

    def put(self: Any, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write `values`, repeated as often as needed, at the flat positions `indices`.

        An index out of range is an `IndexError`, unless `mode` is "wrap" or "clip".
        """
        put(self, indices, values, mode)

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> CLArray:
        """The elements limited to lie between two bounds, either of which may be None. It takes a ufunc's options."""
        low = options.pop("a_min", None) if min is None else min  # the function's names serve too
        high = options.pop("a_max", None) if max is None else max
        return clip(self, low, high, out, **options)

    def conjugate(self: Any, out: Any = None, **options: Any) -> CLArray:
        """The complex conjugate of each element. It takes a ufunc's options."""
        return arithmetic.conjugate(self, **options) if out is None else arithmetic.conjugate(self, out, **options)

    conj = conjugate

    # Methods that are the public function of the same name

    all = forwarded(reductions.all)
    any = forwarded(reductions.any)
    argmax = forwarded(argmax)
    argmin = forwarded(argmin)
    argpartition = forwarded(argpartition)
    argsort = forwarded(argsort)
    cumprod = forwarded(cumprod)
    cumsum = forwarded(cumsum)
    diagonal = forwarded(diagonal)
    dot = forwarded(dot)
    max = forwarded(reductions.max)
    mean = forwarded(mean)
    min = forwarded(reductions.min)
    prod = forwarded(prod)
    ravel = forwarded(ravel)
    repeat = forwarded(repeat)
    round = forwarded(elementwise.round)
    searchsorted = forwarded(searchsorted)
    squeeze = forwarded(squeeze)
    std = forwarded(std)
    sum = forwarded(reductions.sum)
    swapaxes = forwarded(swapaxes)
    take = forwarded(take)
    trace = forwarded(trace)
    var = forwarded(var)

    # Operators

    __add__, __radd__, __iadd__ = in_three_ways(add)
    __sub__, __rsub__, __isub__ = in_three_ways(subtract)
    __mul__, __rmul__, __imul__ = in_three_ways(multiply)
    __truediv__, __rtruediv__, __itruediv__ = in_three_ways(divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = in_three_ways(floor_divide)
    __mod__, __rmod__, __imod__ = in_three_ways(remainder)
    __pow__, __rpow__, __ipow__ = in_three_ways(power, is_plain=False)
    __matmul__, __rmatmul__, __imatmul__ = in_three_ways(matmul, is_plain=False)
    __and__, __rand__, __iand__ = in_three_ways(bitwise_and)
    __or__, __ror__, __ior__ = in_three_ways(bitwise_or)
    __xor__, __rxor__, __ixor__ = in_three_ways(bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = in_three_ways(left_shift)
    __rshift__, __rrshift__, __irshift__ = in_three_ways(right_shift)
    __divmod__, __rdivmod__ = binary(arithmetic.divmod), reflected(arithmetic.divmod)
    __lt__, __le__ = binary(less), binary(less_equal)
    __gt__, __ge__ = binary(greater), binary(greater_equal)
    __eq__: Any = equality(equal, "__eq__", lambda x: logical_and(x, False))
    __ne__: Any = equality(not_equal, "__ne__", lambda x: logical_or(x, True))
    __neg__: Callable[[Any], CLArray] = unary(negative)
    __pos__ = unary(positive)
    __abs__, __invert__ = unary(absolute), unary(invert)

    # Other libraries' protocols

    __array_priority__, __pandas_priority__ = 1.0, PANDAS_PRIORITY

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self: Any, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return protocols.call_function(function, types, arguments, options)

    def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> Any:
        return array_api.namespace(api_version)

    def __dlpack__(
        self: Any, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Any, /) -> tuple[int, int]:
        return dlpack.location_of(self)

    def __dask_tokenize__(self: Any) -> Any:
        return protocols.dask_token(self)
