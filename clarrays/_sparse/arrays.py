"""What the sparse arrays of every format offer."""

from __future__ import annotations

from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._core.stack import active_trace
from clarrays._core.trees import leaves
from clarrays._core.views import is_same_view, storage_of
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.mathematics.products import matmul
from clarrays._runtime.selection import DeviceLike, find_device
from clarrays._sparse import construction, conversion
from clarrays._sparse.arithmetic import Arithmetic, is_scalar
from clarrays._sparse.base import SparseBase, classes
from clarrays._sparse.reductions import Reductions
from clarrays._sparse.selection import elements, subscripted
from clarrays._sparse.validation import as_pair


class SparseArray(Arithmetic, Reductions):
    def __init__(
        self,
        arg1: Any,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        self._build(arg1, shape, None, dtype, copy, device)

    def _build(self, given: Any, shape: Any, block: Any, dtype: Any, copy: bool, device: DeviceLike | None) -> None:
        shape = None if shape is None else as_pair("shape", shape)
        block = None if block is None else as_pair("block size", block, 1)
        source: SparseBase
        if isinstance(given, SparseArray) and (device is None or find_device(device) is given.device):
            source = given._converted(asarray(given._blocks, dtype))
        else:
            own = device_of(given if isinstance(given, tuple) else [given])
            target = find_device(own if device is None else device)
            given = given.get() if isinstance(given, SparseArray) else given
            source = construction.build(given, self.format, shape, block, dtype, target)
        if shape not in (None, source.shape):
            raise ValueError(f"sparse: the matrix has shape {source.shape}, not {shape}")
        result = source._as(self.format, block)
        # Whether a conversion of coordinates moves the values depends on their order, so it never shares them.
        if copy or (source.format == "coo") != (self.format == "coo"):
            result = result._apart_from(source)
        self._adopt(result._pattern, result._blocks)._made_from(result)

    def _parts(self) -> tuple[Any, ...]:
        """The tuple from which the class, and SciPy's, makes this matrix, on the host."""
        raise NotImplementedError

    # The stored values

    @property
    def nnz(self) -> int:
        """The number of stored values, including any stored zeros."""
        return self._shown("nnz")._blocks.size

    size = nnz

    @property
    def data(self) -> CLArray:
        """The stored values. A change to them, in place or by assignment, is seen by the next product."""
        blocks = self._shown("data")._blocks
        return blocks if self.format == "bsr" else blocks[:, 0, 0]

    @data.setter
    def data(self, values: Any) -> None:
        values = asarray(values, device=self.device)
        if not is_same_view(values, self.data):  # it is at the end of `data *= 2`
            other = self.with_data(values)
            self._adopt(other._pattern, other._blocks)

    def with_data(self, data: Any) -> Self:
        """A matrix of this format and pattern with other stored values, which are not copied. SciPy has none."""
        matrix, values = self._shown("with_data"), asarray(data, device=self.device)
        if values.shape != matrix.data.shape:
            raise ValueError(f"sparse: data must have shape {matrix.data.shape}, not {values.shape}")
        return matrix._with_blocks(values.reshape(matrix._blocks.shape))

    def _leaf_for(self, gradient: Any) -> Any:
        """The values of this array's gradient, which may have been made from it once it had dropped its kept zeros."""
        is_pruned = self._kept and gradient._pattern is not self._pattern and gradient.shape == self.shape
        return elements(gradient, *self._entry_coordinates()) if is_pruned else leaves(gradient)[0]

    @property
    def has_canonical_format(self) -> bool:
        """Whether the entries are sorted and have no duplicates."""
        return bool(self._pattern.is_canonical)

    def sum_duplicates(self) -> None:
        """Sort the entries and add up those at one position, in place. Zeros stay."""
        if self._pattern.is_canonical:
            return
        if (trace := active_trace()) and not trace.owns(storage_of(self._blocks)):
            raise TypeError(
                "sum_duplicates: under jit, loops and branches, a sparse array from outside cannot get a new pattern; "
                "call it beforehand, or on a copy()"
            )
        canonical = self._canonical()
        self._adopt(canonical._pattern, canonical._blocks)._made_from(canonical)

    def _require_values(self, name: str) -> None:
        if self._has_unknown_values():
            raise TypeError(
                f"{name}: the size of its result depends on the stored values, which jit, vmap and loops do not know; "
                "call it outside them"
            )

    def eliminate_zeros(self) -> None:
        """Remove the stored zeros, in place. A block goes only if all its values are zero."""
        self._require_values("eliminate_zeros")
        pruned = self._without_zeros()
        self._adopt(pruned._pattern, pruned._blocks)

    def nonzero(self) -> tuple[CLArray, CLArray]:
        """The rows and the columns of the stored values that are not zero."""
        self._require_values("nonzero")
        kept = (self._as("csr") if self.format == "csc" else self)._as("coo")._without_zeros()
        return kept.row.copy(), kept.col.copy()

    # Conversions

    @property
    def T(self) -> Any:
        """The transpose. That of CSC is CSR, and shares the values as that of COO does. CSR and BSR copy them."""
        if self.format == "csr":
            return self._of(*conversion.transposed(self._pattern, self._blocks))._made_from(self)
        return self._transposed()

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        """The transpose, as `T`. Unlike in SciPy, that of CSR is CSR, with a copy of the values."""
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError(f"transpose: a sparse array's axes can only be (1, 0), not {axes!r}")
        return self.T._apart_from(self) if copy else self.T

    def get(self) -> Any:
        """A copy on the host, of SciPy's class of the same name."""
        import scipy.sparse

        return getattr(scipy.sparse, f"{self.format}_{self._kind}")(self._parts(), shape=self.shape)

    def todense(self) -> CLArray:
        """The same as `toarray`."""
        return self.toarray()

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """This matrix as "csr", "csc", "coo" or "bsr". If it is one already, or for None, itself unless `copy`."""
        if format in (None, self.format):
            return self.copy() if copy else self
        if format not in classes:
            raise ValueError(f"sparse: the format must be 'csr', 'csc', 'coo' or 'bsr', not {format!r}")
        return self._classes[format](self, copy=copy)

    def tocsr(self, copy: bool = False) -> Any:
        """This matrix as a `csr_array`: itself if it is one already. The duplicates of a `coo_array` are summed."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        """This matrix as a `csc_array`: itself if it is one already. The duplicates of a `coo_array` are summed."""
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> Any:
        """This matrix as a `coo_array`, with its values in the same order: itself if it is one already."""
        return self.asformat("coo", copy)

    def tobsr(self, blocksize: ShapeLike | None = None, copy: bool = False) -> Any:
        """This matrix as a `bsr_array` with blocks of `blocksize`.

        By default it keeps its blocks, which for the other formats are (1, 1). SciPy guesses a size instead.
        """
        blocked: Any = self._classes["bsr"]
        return blocked(self, blocksize=blocksize, copy=copy)

    def astype(self, dtype: DTypeLike, casting: str = "unsafe", copy: bool = True) -> Self:
        """This matrix with its values converted to `dtype`. With `copy=False`, they are copied only if need be."""
        return self._converted(self._blocks.astype(dtype, casting=casting, copy=copy))

    def copy(self) -> Self:
        """A matrix with a copy of the values. The indices never change, so they are shared."""
        return self._with_blocks(self._blocks.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._parts(), self.shape)

    def __copy__(self) -> Self:
        return self._with_blocks(self._blocks)

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()  # the pattern never changes, so it is shared

    # Products and subscripts

    def dot(self, other: Any) -> Any:
        """`self @ other`, or `self * other` for a scalar."""
        return self * other if is_scalar(other) else matmul(self, other)

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if hasattr(other, "matvec") else matmul(self, other)  # a `LinearOperator` answers

    def __rmatmul__(self, other: Any) -> Any:
        return matmul(other, self)

    def __getitem__(self, key: Any) -> Any:
        return subscripted(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a sparse array's elements cannot be assigned, as its pattern is fixed; change its data, add another "
            "sparse array, or make a new one from (data, (rows, columns))"
        )

    __iter__ = None  # rows would be one-dimensional sparse arrays

    def __bool__(self) -> bool:
        if self.shape != (1, 1):
            raise ValueError(
                f"the truth value of a sparse array of shape {self.shape} is ambiguous; use nnz or data.any()"
            )
        return self.nnz != 0

    def __len__(self) -> NoReturn:
        raise TypeError("the length of a sparse array is ambiguous; use nnz or shape[0]")

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise TypeError(f"a {self.format}_{self._kind} is never made dense implicitly; call toarray() or get()")

    def __repr__(self) -> str:
        blocks = f" in blocks of {self._pattern.block}" if self.format == "bsr" else ""
        stored = f"{'at most ' * bool(self._kept)}{self._blocks.size} stored values{blocks}"
        return f"<{self.format}_{self._kind} of {self.dtype}, shape {self.shape}, with {stored}>"
