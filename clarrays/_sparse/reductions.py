"""The methods that turn a sparse array into a dense vector or a number."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, UINT64, is_exact, requested_or_default
from clarrays._core.views import broadcast_view
from clarrays._numpy.creation.filled import ones, zeros
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.mathematics.products import matmul
from clarrays._numpy.ordering.searching import where
from clarrays._sparse.base import SparseBase
from clarrays._sparse.entries import summed


def _axes(axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple((0, 1) if axis is None else axis, 2)


class Reductions(SparseBase):
    def _total(self, axis: Any, dtype: DTypeLike) -> CLArray:
        """The sum, computed in `dtype`."""
        axes = _axes(axis)
        if not axes:
            raise ValueError("sparse: a sum over no axes would be the dense matrix; use toarray()")
        # Duplicates of a narrow integer wrap around, and those of a boolean count once.
        matrix = self._without_duplicates() if is_exact(self.dtype) and self.dtype != dtype else self
        matrix = matrix._of(matrix._pattern, matrix._blocks.astype(dtype, copy=False))
        if len(axes) == 2:
            return matrix._blocks.sum(dtype=dtype)
        unit = broadcast_view(ones(1, dtype, device=self.device), (self.shape[axes[0]],))
        return matmul(matrix, unit) if axes[0] else matmul(unit, matrix)

    def sum(self, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        """The sum of all elements, or the dense vector of the sums along `axis`."""
        default = {"b": INT64, "i": INT64, "u": UINT64}.get(self.dtype.kind, self.dtype)
        wanted = requested_or_default(dtype, default, self.device)
        total = self._total(axis, wanted if np.can_cast(default, wanted) or not is_exact(wanted) else default)
        return deliver("sum", total.astype(wanted, copy=False), out)

    def mean(self, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        """The mean of all elements, zeros included, or the dense vector of the means along `axis`."""
        inexact = requested_or_default(None, float if is_exact(self.dtype) else self.dtype, self.device)
        mean = self._total(axis, inexact) / float(math.prod(self.shape[each] for each in _axes(axis)))
        return deliver("mean", mean if dtype is None else mean.astype(dtype, copy=False), out)

    def _extreme(self, name: str, axis: Any, out: Any) -> CLArray:
        if len(_axes(axis)) != 2:
            raise NotImplementedError(
                f"{name}: a sparse array takes no axis yet, though SciPy's does; use that on get()"
            )
        if 0 in self.shape:
            raise ValueError(f"{name}: an array of shape {self.shape} has no elements")
        values = self._without_duplicates()._blocks
        options = {} if values.size == math.prod(self.shape) else {"initial": self.dtype.type(0)}
        extreme: CLArray = getattr(values, name)(out=out, **options)
        return extreme

    def max(self, axis: None = None, out: Any = None) -> CLArray:
        """The greatest element, zeros included. Unlike SciPy's, it cannot be taken along an axis."""
        return self._extreme("max", axis, out)

    def min(self, axis: None = None, out: Any = None) -> CLArray:
        """The least element, zeros included. Unlike SciPy's, it cannot be taken along an axis."""
        return self._extreme("min", axis, out)

    def count_nonzero(self, axis: Any = None) -> CLArray:
        """The number of elements that are not zero, in all or along `axis`. `nnz` counts stored zeros too."""
        matrix = self._without_duplicates()
        return matrix._with_blocks((matrix._blocks != 0).astype(INT64))._total(axis, INT64)

    def diagonal(self, k: int = 0) -> CLArray:
        """The elements `[i, i + k]`, as a dense vector."""
        k, (height, width) = operator.index(k), self.shape
        length = min(height + min(k, 0), width - max(k, 0))
        if length <= 0:
            return zeros(0, self.dtype, device=self.device)
        rows, columns = self._entry_coordinates()
        places = where(columns - rows == k, rows if k >= 0 else columns, length)
        return summed(self._blocks.reshape(-1), places.reshape(-1), length, are_many=self._pattern.has_duplicates)

    def trace(self, offset: int = 0) -> CLArray:
        """The sum of `diagonal(offset)`."""
        return self.diagonal(offset).sum()
