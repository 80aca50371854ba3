"""What every sparse array is made of, and how one format becomes another."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from clarrays._core.array import CLArray, differs_by_example, is_differentiated
from clarrays._core.dtypes import DType, is_16_bit_float
from clarrays._core.host_reads import refuse_if
from clarrays._core.stack import active_trace, open_transforms
from clarrays._core.views import has_values, layout_of, storage_of, with_layout
from clarrays._numpy.creation.conversion import asarray
from clarrays._runtime.device import Device
from clarrays._sparse import conversion
from clarrays._sparse.conversion import Matrix
from clarrays._sparse.entries import Pair, summed, taken
from clarrays._sparse.kept_zeros import Kept, refusal

if TYPE_CHECKING:
    from clarrays._sparse.arrays import SparseArray

classes: dict[str, type[SparseArray]] = {}  # the arrays, by format. `formats.py` fills it in
matrix_classes: dict[str, type[SparseArray]] = {}  # and `matrices.py` these


def issparse(x: Any) -> bool:
    """Whether `x` is a sparse array, of clarrays or of SciPy."""
    return hasattr(x, "tocsr") and not isinstance(x, type)


def read_only(x: CLArray) -> CLArray:
    return with_layout(x, layout_of(x).as_read_only())


def is_sparse_array(x: Any) -> bool:
    """Whether it is a sparse array, ours or SciPy's, and no sparse matrix."""
    scipys = getattr(sys.modules.get("scipy.sparse"), "sparray", ())
    return x._kind == "array" if isinstance(x, SparseBase) else isinstance(x, scipys)


class SparseBase:
    """A fixed pattern, and values that may change. A `csc_array` holds the compressed rows of its transpose."""

    format: ClassVar[str]
    ndim = 2

    _kind: ClassVar[str] = "array"  # or "matrix"
    _classes: ClassVar[dict[str, type[SparseArray]]] = classes  # those of that kind, which its results have too

    _pattern: Any  # `Coordinates` for a `coo_array`, and otherwise an `AnalysedPattern`
    _stack: CLArray | None = None  # in place of `_blocks`, once a transform has given the values other axes
    _kept = Kept.NONE

    @cached_property
    def _blocks(self) -> CLArray:
        """(blocks, rows, columns). Only a stack lacks this attribute, so only a stack gets here."""
        assert self._stack is not None
        raise ValueError(
            f"sparse: this array's values have shape {self._stack.shape}, which does not fit its pattern. A stack "
            "of sparse arrays can only be mapped over or scanned, or read with clarrays.tree.leaves; "
            "give a single sparse array None in vmap's in_axes"
        )

    def _adopt(self, pattern: Any, blocks: CLArray) -> Self:
        if is_16_bit_float(blocks.dtype):
            raise ValueError(f"sparse: values cannot be {blocks.dtype}, as in SciPy; convert them to float32")
        self._pattern, self._blocks, self._kept = pattern, blocks, Kept.NONE
        return self

    @classmethod
    def _of(cls, pattern: Any, blocks: CLArray) -> Self:
        return cls.__new__(cls)._adopt(pattern, blocks)

    def _with_blocks(self, blocks: CLArray, *, adds_zeros: bool = False) -> Self:
        return self._of(self._pattern, blocks)._made_from(self, adds_zeros=adds_zeros)

    def _made_from(self, *sources: SparseBase, adds_zeros: bool = False) -> Self:
        """A new array has the kept zeros of those that it took its entries from. `adds_zeros` if it may have others."""
        kept = max([source._kept for source in sources])
        self._kept = Kept.SOME if kept and adds_zeros else kept
        return self

    def _converted(self, blocks: CLArray) -> Self:
        """With the same values in another dtype."""
        return self._with_blocks(blocks, adds_zeros=not np.can_cast(self.dtype, blocks.dtype, "same_kind"))

    def _with_leaf(self, function: Callable[[Any], Any]) -> Self:
        """Lets gradients see this as a container of its `data`."""
        result, pattern = type(self).__new__(type(self)), self._pattern
        own = self._blocks if self._stack is None else self._stack
        result._pattern, result._kept, leaf = pattern, self._kept, function(own)
        if isinstance(leaf, CLArray) and leaf.shape != (pattern.blocks, *pattern.block):
            result._stack = leaf
            return result
        result._blocks = leaf
        is_array = self._kept and isinstance(own, CLArray) and isinstance(leaf, CLArray)
        if is_array and not open_transforms and has_values(leaf) and not has_values(own):  # `jit` returns it
            result._drop_kept_zeros()
        return result

    @property
    def shape(self) -> Pair:
        """The numbers of rows and columns."""
        shape: Pair = self._pattern.shape
        return (shape[1], shape[0]) if self.format == "csc" else shape

    @property
    def dtype(self) -> DType:
        """The type of the stored values."""
        return self._blocks.dtype

    @property
    def device(self) -> Device:
        """The device that holds the matrix."""
        device: Device = self._pattern.device
        return device

    def toarray(self) -> CLArray:
        """The dense matrix, on the device."""
        dense = conversion.to_dense(self._pattern, self._blocks)
        return dense.T if self.format == "csc" else dense

    # Other operands

    def _beside(self, name: str, other: Any) -> Any:
        """A sparse or dense operand as one of ours, of this kind. One that is on a device must be on this one."""
        if not isinstance(other, SparseBase | CLArray):
            if issparse(other):
                return self._classes.get(other.format, self._classes["csr"])(other, device=self.device)
            return asarray(other, device=self.device)
        if other.device is not self.device:
            raise ValueError(f"{name}: the arrays are on two devices, {self.device} and {other.device}")
        return other._of_the_kind_of(self) if isinstance(other, SparseBase) else other

    def _of_the_kind_of(self, other: Any) -> Any:
        """This matrix as a sparse array or a sparse matrix, whichever `other` is. It shares the values."""
        if not issparse(other) or is_sparse_array(other) == is_sparse_array(self):
            return self
        kind = classes if is_sparse_array(other) else matrix_classes
        return kind[self.format]._of(self._pattern, self._blocks)._made_from(self)

    # The same matrix, stored differently. These may share its values.

    def _canonical(self) -> Self:
        if self._pattern.is_canonical:
            return self
        pattern, places = self._pattern.merged
        return self._of(pattern, summed(self._blocks, places, pattern.blocks, are_many=True))._made_from(self)

    def _without_duplicates(self) -> Self:
        return self._canonical() if self._pattern.has_duplicates else self

    def _without_zeros(self) -> Self:
        return self._of(*conversion.without_zeros(self._pattern, self._blocks))

    def _tidied(self) -> Self:
        """Without zeros, as SciPy leaves a result, unless they cannot be seen or their gradients would be lost."""
        self._kept = Kept.ALL
        if not self._has_unknown_values():
            self._drop_kept_zeros()
        return self

    def _drop_kept_zeros(self) -> None:
        """In place, unless a gradient may flow through them, or it is not known which they are."""
        if self._kept is Kept.ALL and not is_differentiated(self._blocks):
            self._adopt(*conversion.without_zeros(self._pattern, self._blocks))
        elif self._blocks.any((1, 2)).all():
            self._kept = Kept.NONE

    def _shown(self, name: str) -> Self:
        """This array as eager code would store it, for `name` to look at its entries. It raises if that is unknown."""
        if not self._kept or self._stack is not None or not isinstance(self._blocks, CLArray):
            return self
        if self._has_unknown_values():
            refuse_if(~self._blocks.any((1, 2)), refusal(name, are_values_known=False), TypeError)
            if (trace := active_trace()) and not trace.owns(storage_of(self._blocks)):
                return self._as_stored()  # it outlives this check, which a branch may skip
            self._kept = Kept.NONE
            return self
        self._drop_kept_zeros()
        if self._kept is Kept.SOME:
            raise TypeError(refusal(name, are_values_known=True))
        if not self._kept:
            return self
        pattern, blocks = conversion.without_zeros(self._pattern, self._blocks)
        return self._of(pattern, read_only(blocks))  # a write to this copy would be lost

    def _as_stored(self) -> Self:
        """With any kept zeros as entries like the others."""
        return self._of(self._pattern, self._blocks) if self._kept and self._stack is None else self

    def _has_unknown_values(self) -> bool:
        return bool(active_trace()) or differs_by_example(self._blocks)

    def _transposed(self) -> SparseBase:
        """The transpose, in the format that needs no reordering if there is one."""
        if self.format == "coo":
            return self._of(self._pattern.swapped, self._blocks)._made_from(self)
        if self.format == "bsr":
            return self._of(*conversion.transposed(self._pattern, self._blocks))._made_from(self)
        return self._classes["csr" if self.format == "csc" else "csc"]._of(self._pattern, self._blocks)._made_from(self)

    def _compressed(self) -> Matrix:
        """The stored entries as the compressed rows that a product needs. For CSC they are the transpose's."""
        if self.format != "coo":
            return self._pattern, self._blocks
        pattern, order = self._pattern.by_rows
        return pattern, self._blocks if order is None else taken(self._blocks, order)

    def _as_rows(self, block: Pair = (1, 1)) -> Matrix:
        matrix = (self._canonical() if self.format == "coo" else self)._compressed()
        return conversion.reblocked(*(conversion.transposed(*matrix) if self.format == "csc" else matrix), block)

    def _as(self, format: str, block: Pair | None = None) -> Any:
        if format == "coo" and self.format == "coo":
            return self._with_blocks(self._blocks)
        if format == "coo":
            entries = conversion.to_coordinates(self._pattern, self._blocks, self.format == "csc")
            return self._classes["coo"]._of(*entries)._made_from(self, adds_zeros=self._pattern.block != (1, 1))
        block = (block or self._pattern.block) if format == "bsr" else (1, 1)
        result = self._classes[format]._of(*(self._transposed() if format == "csc" else self)._as_rows(block))
        return result._made_from(self, adds_zeros=self._pattern.block not in ((1, 1), block))

    def _apart_from(self, other: SparseBase) -> Self:
        """With values that no write to `other` changes."""
        is_shared = storage_of(self._blocks) is storage_of(other._blocks)
        return self._with_blocks(self._blocks.copy()) if is_shared else self

    def _entry_coordinates(self) -> tuple[CLArray, CLArray]:
        """The row and the column of each stored value. They broadcast to the shape of `_blocks`."""
        rows, columns = conversion.entry_coordinates(self._pattern)
        return (columns, rows) if self.format == "csc" else (rows, columns)
