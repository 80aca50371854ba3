"""The public arrays, one for each format."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._core.namespaces import with_missing_names
from clarrays._runtime.selection import DeviceLike
from clarrays._sparse.arrays import SparseArray
from clarrays._sparse.base import classes, read_only

# The members that SciPy's classes have and ours lack. They are listed, as SciPy need not be installed.
_MISSING = (
    "arcsin", "arcsinh", "arctan", "arctanh", "argmax", "argmin", "ceil", "deg2rad", "expm1", "floor", "log1p",
    "nanmax", "nanmin", "rad2deg", "reshape", "resize", "rint", "setdiag", "sign", "sin", "sinh", "sqrt", "tan", "tanh",
    "todia", "todok", "tolil", "trunc",
)  # fmt: skip
_MISSING_IF_COMPRESSED = "check_format", "has_sorted_indices", "prune", "sort_indices", "sorted_indices"


class Compressed(SparseArray):
    @property
    def indices(self) -> CLArray:
        """The column of each entry or block, or for CSC its row. It is read-only, as products rely on its analysis."""
        return read_only(self._shown("indices")._pattern.indices)

    @property
    def indptr(self) -> CLArray:
        """Where each row, or for CSC each column, starts in `indices`. It is read-only."""
        return read_only(self._shown("indptr")._pattern.indptr)

    def _parts(self) -> tuple[Any, ...]:
        return self.data.get(), self.indices.get(), self.indptr.get()


class Blocked(Compressed):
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
        block: tuple[int, int] = self._pattern.block
        return block


class OfCoordinates(SparseArray):
    @property
    def row(self) -> CLArray:
        """The row of each entry. It is read-only."""
        return read_only(self._shown("row")._pattern.block_rows)

    @property
    def col(self) -> CLArray:
        """The column of each entry. It is read-only."""
        return read_only(self._shown("col")._pattern.indices)

    @property
    def coords(self) -> tuple[CLArray, CLArray]:
        """`(row, col)`."""
        return self.row, self.col

    def _parts(self) -> tuple[Any, ...]:
        return self.data.get(), (self.row.get(), self.col.get())


with_hints = with_missing_names((*_MISSING, *_MISSING_IF_COMPRESSED), "scipy.sparse")
with_coo_hints = with_missing_names((*_MISSING, "tensordot"), "scipy.sparse")


@with_hints
class csr_array(Compressed):
    """A matrix of compressed sparse rows on a device, as `scipy.sparse.csr_array`.

    It is made from a sparse matrix of any format, ours or SciPy's, a dense matrix, a shape, `(data, indices, indptr)`
    or `(data, (rows, columns))`. A `data` that is already on the device is shared, unless `copy` is true.
    """

    __module__ = "clarrays.sparse"
    format = "csr"


@with_hints
class csc_array(Compressed):
    """A matrix of compressed sparse columns on a device, as `scipy.sparse.csc_array`.

    It takes `csr_array`'s arguments, with `indptr` for the columns and rows in `indices`.
    """

    __module__ = "clarrays.sparse"
    format = "csc"


@with_hints
class bsr_array(Blocked):
    """A matrix of dense blocks in compressed sparse rows on a device, as `scipy.sparse.bsr_array`.

    It takes `csr_array`'s arguments, with `data` shaped (blocks, rows, columns). `blocksize` defaults to that of
    the argument, or to (1, 1).
    """

    __module__ = "clarrays.sparse"
    format = "bsr"


@with_coo_hints
class coo_array(OfCoordinates):
    """A matrix of coordinates and values on a device, as `scipy.sparse.coo_array`, but always with two axes.

    It takes `csr_array`'s arguments other than `(data, indices, indptr)`. The entries keep their order, and
    duplicates stand for their sum.
    """

    __module__ = "clarrays.sparse"
    format = "coo"


classes.update({kind.format: kind for kind in (csr_array, csc_array, bsr_array, coo_array)})
