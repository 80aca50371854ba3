"""Subscripts of a sparse array."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, INT64, is_integer
from clarrays._core.views import as_scalar, broadcast_view
from clarrays._numpy.creation.filled import arange, zeros
from clarrays._numpy.ordering.searching import flatnonzero, where
from clarrays._numpy.ordering.sorting import searchsorted
from clarrays._primitives.sort.op import stable_order
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.base import SparseBase, classes, issparse
from clarrays._sparse.conversion import narrowed
from clarrays._sparse.entries import expanded, taken
from clarrays._sparse.positions import Source, derived
from clarrays._sparse.validation import checked, extremes


class _Picks(Source):
    """The rows or columns that an index array or a mask selects, checked and counted from the start."""

    def __init__(self, index: CLArray, size: int) -> None:
        index = index.reshape(-1)
        if index.dtype == BOOL:
            if index.size != size:
                raise IndexError(f"sparse: a mask of length {index.size} does not match an axis of length {size}")
            self.indices = flatnonzero(index)
            return
        lowest, highest = extremes(index)
        if lowest < -size or highest >= size:
            wrong = lowest if lowest < -size else highest
            raise IndexError(f"sparse: index {wrong} is out of range for an axis of length {size}")
        index = index.astype(INT64, copy=False)
        self.indices = where(index < 0, index + size, index)


def _rows(pattern: AnalysedPattern, picks: _Picks | range) -> tuple[AnalysedPattern, CLArray]:
    """The pattern of these rows, and the index of each of its entries in `pattern`."""
    if isinstance(picks, range):
        chosen = arange(len(picks), device=pattern.device) * picks.step + picks.start
    else:
        chosen = picks.indices
    starts = taken(pattern.indptr, chosen)
    rows, sources = expanded(starts, taken(pattern.indptr[1:], chosen) - starts)
    shape = chosen.size, pattern.shape[1]
    return AnalysedPattern.of_sorted(rows, taken(pattern.indices, sources), shape, (1, 1)), sources


def _columns(pattern: AnalysedPattern, picks: _Picks | range) -> tuple[AnalysedPattern, CLArray]:
    """As `_rows`. It makes no table with an element for each column, as there may be very many."""
    if isinstance(picks, range):
        columns, spare = divmod(pattern.indices.astype(INT64, copy=False) - picks.start, picks.step)
        sources = flatnonzero((spare == 0) & (columns >= 0) & (columns < len(picks)))
        columns, shape = taken(columns, sources), (pattern.shape[0], len(picks))
    else:
        order = stable_order(picks.indices, pattern.shape[1])
        ascending = taken(picks.indices, order)
        starts = searchsorted(ascending, pattern.indices)
        sources, matches = expanded(starts, searchsorted(ascending, pattern.indices, "right") - starts)
        columns, shape = taken(order, matches), (pattern.shape[0], order.size)
    rows = taken(pattern.block_rows, sources)
    return AnalysedPattern.of_sorted(rows, narrowed(columns, shape), shape, (1, 1)), sources


def _submatrix(pattern: AnalysedPattern, *picks: _Picks | range) -> tuple[AnalysedPattern, CLArray | None]:
    sources = None
    for select, own, size in zip([_rows, _columns], picks, pattern.shape, strict=True):
        if own != range(size):
            pattern, kept = select(pattern, own)
            sources = kept if sources is None else taken(sources, kept)
    return pattern, sources


def _selected(matrix: SparseBase, rows: Any, columns: Any) -> SparseBase:
    """The rows and the columns that two slices or vectors select."""
    if matrix.format == "csc":
        return _selected(matrix._transposed(), columns, rows)._transposed()
    picks = [
        _as_range(index, size) if isinstance(index, slice) else checked(_Picks, [index], size)
        for index, size in zip([rows, columns], matrix.shape, strict=True)
    ]
    whole, values = matrix._as_rows()
    pattern, sources = derived(_submatrix, whole, *picks)
    result = matrix._classes["csr"]._of(pattern, values.copy() if sources is None else taken(values, sources))
    return (result._as("coo") if matrix.format == "coo" else result)._made_from(
        matrix, adds_zeros=matrix._pattern.block != (1, 1)
    )


def _as_range(index: slice, size: int) -> range:
    picks = range(size)[index]
    return picks if len(picks) > 1 else range(picks.start, picks.start + len(picks))  # the step may be huge


def elements(matrix: SparseBase, rows: CLArray, columns: CLArray) -> CLArray:
    """The element at each pair of a row and a column, by bisection within the row."""
    if matrix.format == "csc":
        return elements(matrix._transposed(), columns, rows)
    canonical = classes["csr"]._of(*matrix._as_rows())._canonical()
    pattern = canonical._pattern
    # Indexing an array of the matrix's shape checks both ranges, under any transform.
    shape = broadcast_view(zeros((1, 1), BOOL, device=matrix.device), matrix.shape)[rows, columns].shape
    rows, columns = (
        broadcast_view(where(index < 0, index.astype(INT64) + size, index.astype(INT64)), shape).reshape(-1)
        for index, size in zip([rows, columns], matrix.shape, strict=True)
    )
    at, ends = taken(pattern.indptr, rows).astype(INT64), taken(pattern.indptr, rows + 1)
    for bit in reversed(range(pattern.longest.bit_length())):
        ahead = at + (1 << bit)
        at = where((ahead < ends) & (taken(pattern.indices, ahead) <= columns), ahead, at)
    is_stored = (at < ends) & (taken(pattern.indices, at) == columns)
    return as_scalar(taken(canonical._blocks[:, 0, 0], where(is_stored, at, pattern.blocks)).reshape(shape))


def _as_index(matrix: SparseBase, index: Any) -> slice | CLArray:
    if isinstance(index, slice):
        return index
    if index is None or issparse(index) or isinstance(index, bool | np.bool_ | str):
        raise IndexError(f"sparse: an index must be a slice, integers or a vector of booleans, not {index!r}")
    array: CLArray = matrix._beside("indexing", index)
    if not array.size and array.dtype != BOOL:
        return array.astype(INT64)
    if not (is_integer(array.dtype) or (array.dtype == BOOL and array.ndim == 1)):
        found = f"{array.dtype} of shape {array.shape}"
        raise IndexError(f"sparse: an index must be a slice, integers or a vector of booleans, not {found}")
    return array


def subscripted(matrix: SparseBase, key: Any) -> Any:
    """`matrix[key]`: a sparse matrix, or dense elements if two integers or vectors name them one by one."""
    if issparse(key) and key.dtype == BOOL:
        if key.shape != matrix.shape:
            raise IndexError(f"sparse: a mask of shape {key.shape} does not match a matrix of shape {matrix.shape}")
        key = matrix._beside("indexing", key).tocsr()._canonical().nonzero()
    given = list(key) if isinstance(key, tuple) else [key]
    dots = [place for place, index in enumerate(given) if index is ...]
    if len(dots) > 1 or len(given) - len(dots) > 2:
        raise IndexError(f"sparse: a matrix takes at most two indices and one `...`, not {len(given)} in all")
    place = dots[0] if dots else len(given)
    given[place : place + 1] = [slice(None)] * (2 - len(given) + len(dots))
    rows, columns = (_as_index(matrix, index) for index in given)
    ranks = sorted(1 if isinstance(index, slice) else index.ndim for index in (rows, columns))
    if matrix._kind == "matrix" and ranks == [0, 1]:  # one row or column of these keeps both axes
        return _selected(matrix, rows, columns)
    if isinstance(rows, CLArray) and isinstance(columns, CLArray):
        if max(rows.ndim, columns.ndim) <= 1:
            return elements(matrix, *(_without_mask(*pair) for pair in zip([rows, columns], matrix.shape, strict=True)))
        if rows.shape[1:] == (1,) and columns.ndim and columns.shape[:-1] in [(), (1,)]:  # as from `ix_`
            return _selected(matrix, rows, columns)
    elif ranks == [1, 1]:
        return _selected(matrix, rows, columns)
    elif ranks == [0, 1]:
        raise NotImplementedError(
            "sparse: there are no one-dimensional sparse arrays yet; keep both axes, as in a[[i]] or a[:, [j]]"
        )
    raise IndexError("sparse: index arrays must be vectors, or a column of rows and a row of columns as from ix_")


def _without_mask(index: CLArray, size: int) -> CLArray:
    return checked(_Picks, [index], size).indices if index.dtype == BOOL else index
