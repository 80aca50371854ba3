"""Conversions between patterns and dense arrays, as array code: on the device, and differentiable in the values.

A matrix here is a pattern and its values, shaped (blocks, rows, columns).
"""

from __future__ import annotations

from functools import partial
from typing import TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64
from clarrays._core.host_reads import worked_out
from clarrays._numpy.creation.filled import arange, empty, zeros
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.tiling import repeat
from clarrays._numpy.ordering.searching import flatnonzero, nonzero
from clarrays._numpy.ufuncs.arithmetic import add
from clarrays._numpy.ufuncs.logic import minimum
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.coordinates import Coordinates
from clarrays._sparse.entries import Groups, Pair, index_dtype, summed, taken
from clarrays._sparse.positions import Positions, derived, keep_for_trace
from clarrays._sparse.validation import check_blocks

Matrix: TypeAlias = tuple[AnalysedPattern, CLArray]


def _as_blocks(dense: CLArray, block: Pair) -> CLArray:
    rows, columns = dense.shape
    return dense.reshape(rows // block[0], block[0], columns // block[1], block[1]).swapaxes(1, 2)


def narrowed(indices: CLArray, shape: Pair) -> CLArray:
    return indices.astype(index_dtype(*shape), copy=False)


def _pattern_of(dense: CLArray, block: Pair) -> AnalysedPattern:
    shape = dense.shape[0], dense.shape[1]
    check_blocks(shape, block)
    rows, columns = nonzero(_as_blocks(dense, block).any((2, 3)))
    return AnalysedPattern.of_sorted(rows, narrowed(columns, shape), shape, block)


def from_dense(dense: CLArray, block: Pair) -> Matrix:
    pattern = worked_out(partial(_pattern_of, block=block), dense)
    keep_for_trace(pattern)
    return pattern, _as_blocks(dense, block)[pattern.block_rows, pattern.indices]


def to_dense(pattern: Positions, data: CLArray) -> CLArray:
    dense = zeros(pattern.shape, data.dtype, device=data.device)
    add.at(_as_blocks(dense, pattern.block), (pattern.block_rows, pattern.indices), data)
    return dense


def entry_coordinates(pattern: Positions) -> tuple[CLArray, CLArray]:
    rows, columns = pattern.block_rows[:, None, None], pattern.indices[:, None, None]
    if pattern.block == (1, 1):
        return rows, columns
    down, across = (arange(size, dtype=rows.dtype, device=pattern.device) for size in pattern.block)
    return rows * down.size + down[:, None], columns * across.size + across


def transposed(pattern: AnalysedPattern, data: CLArray) -> Matrix:
    flipped, order = pattern.transposed
    return flipped, taken(data.mT, order)


def without_zeros(pattern: Positions, data: CLArray) -> tuple[Positions, CLArray]:
    """Without the blocks that hold only zeros. The host reads how many remain."""
    is_kept = data.any((1, 2))
    if is_kept.all():
        return pattern, data
    kept = flatnonzero(is_kept)
    rows, columns = taken(pattern.block_rows, kept), taken(pattern.indices, kept)
    return pattern.of_sorted(rows, columns, pattern.shape, pattern.block), taken(data, kept)


def _coordinates_of(pattern: AnalysedPattern, is_swapped: bool) -> tuple[Coordinates, None]:
    rows, columns = entry_coordinates(pattern)
    if pattern.block != (1, 1):
        rows, columns = repeat(rows, pattern.block[1], 2), repeat(columns, pattern.block[0], 1)
    coordinates = Coordinates(rows.reshape(-1), columns.reshape(-1), pattern.shape)
    return coordinates.swapped if is_swapped else coordinates, None


def to_coordinates(pattern: AnalysedPattern, data: CLArray, is_swapped: bool) -> tuple[Coordinates, CLArray]:
    return derived(_coordinates_of, pattern, is_swapped)[0], data.reshape(data.size, 1, 1)


def _split(pattern: AnalysedPattern) -> tuple[AnalysedPattern, CLArray]:
    """The pattern with blocks of 1 × 1, and the flat index of each of its entries among the old values."""
    (height, width), device = pattern.block, pattern.device
    lengths, size = pattern.lengths.astype(INT64), pattern.blocks * height * width
    starts = pattern.indptr[pattern.block_rows].astype(INT64)[:, None, None]
    across, down = arange(width, device=device), arange(height, device=device)[:, None]
    within = arange(pattern.blocks, device=device)[:, None, None] - starts
    places = (starts * height + down * lengths[pattern.block_rows][:, None, None] + within) * width + across
    dtype = INT64 if size >= 2**31 else pattern.indices.dtype
    sources, indices = empty(size, dtype, device=device), empty(size, dtype, device=device)
    sources[places] = arange(size, dtype=dtype, device=device).reshape(places.shape)
    indices[places] = pattern.indices[:, None, None] * width + across
    indptr = pad(repeat(lengths * width, height).cumsum(dtype=dtype), (1, 0))
    return AnalysedPattern(indptr, indices, pattern.shape, (1, 1), pattern.longest * width), sources


def _joined(pattern: AnalysedPattern, block: Pair) -> tuple[AnalysedPattern, CLArray]:
    """The canonical pattern with these blocks, and the flat index of each old value among its values."""
    shape, (height, width) = pattern.shape, block
    check_blocks(shape, block)
    entries, _ = _coordinates_of(pattern, False)
    (rows, down), (columns, across) = divmod(entries.block_rows, height), divmod(entries.indices, width)
    groups = Groups(rows, narrowed(columns, shape), (shape[0] // height, shape[1] // width))
    joined = AnalysedPattern.of_sorted(*groups.distinct(), shape, block)
    places = groups.places.astype(index_dtype(joined.blocks * height * width), copy=False)
    return joined, (places * height + down) * width + across


def reblocked(pattern: AnalysedPattern, data: CLArray, block: Pair) -> Matrix:
    if block == pattern.block:
        return pattern, data
    if block == (1, 1):
        entries, sources = derived(_split, pattern)
        return entries, taken(data.reshape(data.size, 1, 1), sources)
    joined, places = derived(_joined, pattern, block)
    return joined, summed(data.reshape(-1), places, joined.blocks * block[0] * block[1]).reshape(joined.blocks, *block)


def padded(pattern: AnalysedPattern, data: CLArray, multiple: int) -> Matrix:
    """Each row filled up to a multiple with zero blocks, which repeat its last column."""
    lengths = -(-pattern.lengths.astype(INT64) // multiple) * multiple
    indptr = pad(lengths.cumsum(), (1, 0))
    rows = repeat(arange(pattern.rows, device=pattern.device), lengths)
    sources = arange(rows.size, device=pattern.device) + (pattern.indptr - indptr)[rows]
    ends = pattern.indptr[1:][rows]
    stored = minimum(sources, ends - 1)
    values = data[stored]
    values[sources >= ends] = 0
    dtype = INT64 if rows.size >= 2**31 else pattern.indices.dtype
    longest = -(-pattern.longest // multiple) * multiple
    return AnalysedPattern(
        indptr.astype(dtype), pattern.indices[stored].astype(dtype), pattern.shape, pattern.block, longest
    ), values
