"""`csr_array` and `bsr_array`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_16_bit_float
from clarrays._core.layout import ShapeLike, strided
from clarrays._core.traced_number import SCALAR_CLASSES
from clarrays._core.views import is_same_view, layout_of, with_layout
from clarrays._numpy.arguments import device_of
from clarrays._numpy.conversion import asarray
from clarrays._numpy.products import matmul
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike, find_device
from clarrays._sparse import construction, conversion
from clarrays._sparse.validation import as_pair


class SparseArray:
    """What the two formats share: a fixed pattern, and values that may change."""

    format: ClassVar[str]
    ndim = 2
    __array_ufunc__ = None  # so that `host @ self` and `np.float32(2) * self` come here

    _pattern: Pattern
    _stack: CLArray | None = None  # in place of `_blocks`, once a transform has given the values other axes

    @cached_property
    def _blocks(self) -> CLArray:
        """(blocks, rows, columns). Only a stack lacks this attribute, so only a stack gets here."""
        assert self._stack is not None
        raise ValueError(
            f"sparse: this array's values have shape {self._stack.shape}, which does not fit its pattern. A stack "
            "of sparse arrays can only be mapped over or scanned, or read with clarrays.tree.leaves; "
            "give a single sparse array None in vmap's in_axes"
        )

    def _build(self, given: Any, shape: Any, block: Any, dtype: Any, copy: bool, device: DeviceLike | None) -> None:
        shape = None if shape is None else as_pair("shape", shape)
        block = None if block is None else as_pair("block size", block, 1)
        if isinstance(given, SparseArray) and (device is None or find_device(device) is given.device):
            pattern, blocks = given._pattern, asarray(given._blocks, dtype)
        else:
            own = device_of(given if isinstance(given, tuple) else [given])
            source = given.get() if isinstance(given, SparseArray) else given
            target = find_device(own if device is None else device)
            pattern, blocks = construction.build(source, shape, block, dtype, target, self.format == "bsr")
        if shape not in (None, pattern.shape):
            raise ValueError(f"sparse: the matrix has shape {pattern.shape}, not {shape}")
        self._adopt(*conversion.reblocked(pattern, blocks.copy() if copy else blocks, block or pattern.block))

    def _adopt(self, pattern: Pattern, blocks: CLArray) -> Self:
        if is_16_bit_float(blocks.dtype):
            raise ValueError(f"sparse: values cannot be {blocks.dtype}, as in SciPy; convert them to float32")
        self._pattern, self._blocks = pattern, blocks
        return self

    @classmethod
    def _of(cls, pattern: Pattern, blocks: CLArray) -> Self:
        return cls.__new__(cls)._adopt(pattern, blocks)

    def _with_leaf(self, function: Callable[[Any], Any]) -> Self:
        """Lets gradients see this as a container of its `data`."""
        result, pattern = type(self).__new__(type(self)), self._pattern
        result._pattern, leaf = pattern, function(self._blocks if self._stack is None else self._stack)
        if isinstance(leaf, CLArray) and leaf.shape != (pattern.blocks, *pattern.block):
            result._stack = leaf
        else:
            result._blocks = leaf
        return result

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._pattern.shape

    @property
    def dtype(self) -> DType:
        """The type of the stored values."""
        return self._blocks.dtype

    @property
    def device(self) -> Device:
        """The device that holds the matrix."""
        return self._pattern.device

    @property
    def nnz(self) -> int:
        """The number of stored values, including any stored zeros."""
        return self._blocks.size

    @property
    def data(self) -> CLArray:
        """The stored values. A change to them, in place or by assignment, is seen by the next product."""
        return self._blocks if self.format == "bsr" else self._blocks[:, 0, 0]

    @data.setter
    def data(self, values: Any) -> None:
        values = asarray(values, device=self.device)
        if is_same_view(values, self.data):  # as at the end of `data *= 2`
            return
        if values.shape != self.data.shape:
            raise ValueError(f"sparse: data must have shape {self.data.shape}, not {values.shape}")
        self._adopt(self._pattern, values.reshape(self._blocks.shape))

    @property
    def indices(self) -> CLArray:
        """The column of each entry or block. It is read-only, as products rely on its analysis."""
        return _read_only(self._pattern.indices)

    @property
    def indptr(self) -> CLArray:
        """Where each row starts in `indices`. It is read-only."""
        return _read_only(self._pattern.indptr)

    @property
    def T(self) -> Self:
        """The transpose, in the same format, with a copy of the values."""
        flipped, order = self._pattern.transposed
        return self._of(flipped, self._blocks.mT[order])

    def transpose(self) -> Self:
        """The transpose. Unlike in SciPy, it always has the same format and a copy of the values."""
        return self.T

    def get(self) -> Any:
        """A copy on the host, as SciPy's array of the same format."""
        import scipy.sparse

        parts = self.data.get(), self.indices.get(), self.indptr.get()
        return getattr(scipy.sparse, f"{self.format}_array")(parts, shape=self.shape)

    def toarray(self) -> CLArray:
        """The dense matrix, on the device."""
        return conversion.to_dense(self._pattern, self._blocks)

    def tocsr(self) -> csr_array:
        """This matrix as a `csr_array`: itself if it is one already."""
        return self if isinstance(self, csr_array) else csr_array(self)

    def tobsr(self, blocksize: ShapeLike | None = None) -> bsr_array:
        """This matrix as a `bsr_array` with blocks of `blocksize`.

        By default it keeps its blocks, which for CSR are (1, 1). SciPy guesses a size instead.
        """
        return bsr_array(self, blocksize=blocksize)

    def astype(self, dtype: DTypeLike, casting: str = "unsafe", copy: bool = True) -> Self:
        """This matrix with its values converted to `dtype`. With `copy=False`, they are copied only if need be."""
        return self._of(self._pattern, self._blocks.astype(dtype, casting=casting, copy=copy))

    def copy(self) -> Self:
        """A matrix with a copy of the values. The indices never change, so they are shared."""
        return self._of(self._pattern, self._blocks.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(part.get() for part in (self.data, self.indices, self.indptr)), self.shape)

    def __copy__(self) -> Self:
        return self._of(self._pattern, self._blocks)

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()  # the pattern never changes, so it is shared

    def __mul__(self, scalar: Any) -> Self:
        return self._of(self._pattern, self._blocks * scalar) if _is_scalar(scalar) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, scalar: Any) -> Self:
        return self._of(self._pattern, self._blocks / scalar) if _is_scalar(scalar) else NotImplemented

    def __imul__(self, scalar: Any) -> Self:
        if not _is_scalar(scalar):
            return NotImplemented
        self._blocks *= scalar
        return self

    def __itruediv__(self, scalar: Any) -> Self:
        if not _is_scalar(scalar):
            return NotImplemented
        self._blocks /= scalar
        return self

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise TypeError(
            f"a {self.format}_array cannot be compared yet; compare toarray() on the device, or get() with SciPy"
        )

    def __eq__(self, other: object) -> bool:
        return False if other is None else self._refuse_comparison(other)

    __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if self.shape != (1, 1):
            raise ValueError(
                f"the truth value of a sparse array of shape {self.shape} is ambiguous; use nnz or data.any()"
            )
        return self.nnz != 0

    def __len__(self) -> NoReturn:
        raise TypeError("the length of a sparse array is ambiguous; use nnz or shape[0]")

    def __neg__(self) -> Self:
        return self._of(self._pattern, -self._blocks)

    def __matmul__(self, other: Any) -> CLArray:
        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> CLArray:
        return matmul(other, self)

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise TypeError(f"a {self.format}_array is never made dense implicitly; call toarray() or get()")

    def __repr__(self) -> str:
        blocks = f" in blocks of {self._pattern.block}" if self.format == "bsr" else ""
        return f"<{self.format}_array of {self.dtype}, shape {self.shape}, with {self.nnz} stored values{blocks}>"


def _is_scalar(x: Any) -> bool:
    return isinstance(x, SCALAR_CLASSES) or (isinstance(x, CLArray | np.ndarray) and not x.ndim)


def _read_only(x: CLArray) -> CLArray:
    return with_layout(x, strided(x.dtype, x.shape, layout_of(x).strides, False))


class csr_array(SparseArray):
    """A matrix of compressed sparse rows on a device, as `scipy.sparse.csr_array`.

    It is made from a SciPy sparse matrix, a dense matrix, a shape, `(data, indices, indptr)` or
    `(data, (rows, columns))`. A `data` that is already on the device is shared, unless `copy` is true.
    """

    __module__ = "clarrays.sparse"
    format = "csr"

    def __init__(
        self,
        arg1: Any,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        self._build(arg1, shape, (1, 1), dtype, copy, device)


class bsr_array(SparseArray):
    """A matrix of dense blocks in compressed sparse rows on a device, as `scipy.sparse.bsr_array`.

    It takes `csr_array`'s arguments, with `data` shaped (blocks, rows, columns). `blocksize` defaults to that of
    the argument, or to (1, 1).
    """

    __module__ = "clarrays.sparse"
    format = "bsr"

    def __init__(
        self,
        arg1: Any,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
        blocksize: ShapeLike | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        self._build(arg1, shape, blocksize, dtype, copy, device)

    @property
    def blocksize(self) -> tuple[int, int]:
        """The numbers of rows and columns in one block."""
        return self._pattern.block
