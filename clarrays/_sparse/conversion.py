"""Conversions between patterns and dense arrays, as array code: on the device, and differentiable in the values.

A matrix here is a pattern and its values, shaped (blocks, rows, columns).
"""

from __future__ import annotations

from typing import TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, INT64
from clarrays._numpy.creation import arange, empty, ones, zeros
from clarrays._numpy.joining import concatenate
from clarrays._numpy.padding import pad
from clarrays._numpy.searching import nonzero
from clarrays._numpy.tiling import repeat
from clarrays._numpy.ufuncs.arithmetic import add
from clarrays._numpy.ufuncs.logic import minimum
from clarrays._primitives.sort.op import stable_order
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.validation import check_blocks

Matrix: TypeAlias = tuple[Pattern, CLArray]
Pair: TypeAlias = tuple[int, int]


def _as_blocks(dense: CLArray, block: Pair) -> CLArray:
    rows, columns = dense.shape
    return dense.reshape(rows // block[0], block[0], columns // block[1], block[1]).swapaxes(1, 2)


def _narrowed(indices: CLArray, shape: Pair) -> CLArray:
    return indices.astype(INT32 if max(shape) < 2**31 else INT64, copy=False)


def from_dense(dense: CLArray, block: Pair) -> Matrix:
    shape = dense.shape[0], dense.shape[1]
    check_blocks(shape, block)
    blocks = _as_blocks(dense, block)
    rows, columns = nonzero(blocks.any((2, 3)))
    return AnalysedPattern.of_sorted(rows, _narrowed(columns, shape), shape, block), blocks[rows, columns]


def to_dense(pattern: Pattern, data: CLArray) -> CLArray:
    dense = zeros(pattern.shape, data.dtype, device=data.device)
    add.at(_as_blocks(dense, pattern.block), (pattern.block_rows, pattern.indices), data)
    return dense


def from_coordinates(rows: CLArray, columns: CLArray, values: CLArray, shape: Pair, block: Pair) -> Matrix:
    """A matrix from coordinates and values, sorted and with duplicates summed. The coordinates must be in range."""
    check_blocks(shape, block)
    (block_rows, inner_rows), (block_columns, inner_columns) = divmod(rows, block[0]), divmod(columns, block[1])
    order = stable_order(block_columns, shape[1] // block[1])
    order = order[stable_order(block_rows[order], shape[0] // block[0])]
    block_rows, block_columns = block_rows[order], block_columns[order]
    differs = (block_rows[1:] != block_rows[:-1]) | (block_columns[1:] != block_columns[:-1])
    is_first = concatenate([ones(min(order.size, 1), bool, device=values.device), differs])
    pattern = AnalysedPattern.of_sorted(block_rows[is_first], _narrowed(block_columns[is_first], shape), shape, block)
    data = zeros((pattern.blocks, *block), values.dtype, device=values.device)
    add.at(data, (is_first.cumsum() - 1, inner_rows[order], inner_columns[order]), values[order])
    return pattern, data


def to_entries(pattern: Pattern, data: CLArray) -> Matrix:
    """The same matrix with blocks of 1 × 1."""
    if pattern.block == (1, 1):
        return pattern, data
    (height, width), device = pattern.block, pattern.device
    lengths = pattern.lengths.astype(INT64)
    starts = pattern.indptr[pattern.block_rows].astype(INT64)[:, None, None]
    across, down = arange(width, device=device), arange(height, device=device)[:, None]
    within = arange(pattern.blocks, device=device)[:, None, None] - starts
    places = (starts * height + down * lengths[pattern.block_rows][:, None, None] + within) * width + across
    dtype = INT64 if data.size >= 2**31 else pattern.indices.dtype
    values, indices = empty((data.size, 1, 1), data.dtype, device=device), empty(data.size, dtype, device=device)
    values[places, 0, 0], indices[places] = data, pattern.indices[:, None, None] * width + across
    indptr = pad(repeat(lengths * width, height).cumsum(dtype=dtype), (1, 0))
    return AnalysedPattern(indptr, indices, pattern.shape, (1, 1), pattern.longest * width), values


def reblocked(pattern: Pattern, data: CLArray, block: Pair) -> Matrix:
    if block == pattern.block:
        return pattern, data
    entries, values = to_entries(pattern, data)
    if block == (1, 1):
        return entries, values
    return from_coordinates(entries.block_rows, entries.indices, values[:, 0, 0], pattern.shape, block)


def padded(pattern: Pattern, data: CLArray, multiple: int) -> Matrix:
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
