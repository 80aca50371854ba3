"""Turns the arguments of the sparse arrays' classes into a pattern and its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._runtime.device import Device
from clarrays._sparse import conversion
from clarrays._sparse.base import SparseBase, classes, issparse
from clarrays._sparse.conversion import Matrix
from clarrays._sparse.coordinates import Coordinates
from clarrays._sparse.entries import Pair, index_dtype
from clarrays._sparse.positions import derived
from clarrays._sparse.validation import as_pair, checked, checked_coordinates, checked_pattern


def build(given: Any, format: str, shape: Pair | None, block: Pair | None, dtype: Any, device: Device) -> SparseBase:
    """A matrix from any argument but an array of ours, in the argument's own format, or in `format` if it has none."""

    def moved(array: Any, dtype: Any = None) -> CLArray:
        return asarray(array, dtype, device=device)

    if issparse(given):  # SciPy's
        if given.ndim != 2:
            raise ValueError(f"sparse: needs a matrix, not shape {given.shape}")
        format = "csr" if format == "bsr" and given.format != "bsr" else format
        given = given.asformat(format)
        parts = (given.data, (given.row, given.col)) if format == "coo" else (given.data, given.indices, given.indptr)
        return build(parts, format, given.shape, None, dtype, device)
    if isinstance(given, tuple) and len(given) == 3:
        if format == "coo":
            raise TypeError("coo_array: takes (data, (rows, columns)); give (data, indices, indptr) to csr_array")
        data, blocked = moved(given[0], dtype), format == "bsr"
        if data.ndim != (3 if blocked else 1):
            wanted = "(blocks, rows, columns)" if blocked else "a vector"
            raise ValueError(f"sparse: data must be {wanted}, not of shape {data.shape}")
        if blocked and block not in (None, data.shape[1:]):
            raise ValueError(f"sparse: blocksize {block} does not match data of shape {data.shape}")
        matrix = from_compressed(data, moved(given[1]), moved(given[2]), shape or (None, None), format == "csc")
        return classes[format]._of(*matrix)
    if isinstance(given, tuple) and len(given) == 2:
        if np.isscalar(given[0]):
            nothing, _ = derived(_no_coordinates, as_pair("shape", given), device)
            return classes["coo"]._of(nothing, zeros((0, 1, 1), dtype, device=device))
        if len(given[1]) != 2:
            raise ValueError(f"sparse: a matrix needs (rows, columns) as its coordinates, not {len(given[1])} arrays")
        values, (rows, columns) = moved(given[0], dtype), map(moved, given[1])
        if not values.shape == rows.shape == columns.shape:
            shapes = f"{values.shape}, {rows.shape} and {columns.shape}"
            raise ValueError(f"sparse: data, rows and columns have shapes {shapes}")
        coordinates = checked(checked_coordinates, [rows, columns], shape)

        return classes["coo"]._of(coordinates, values.reshape(values.size, 1, 1))
    dense = moved(given, dtype)
    if dense.ndim != 2:
        raise ValueError(f"sparse: needs a matrix, not shape {dense.shape}")
    if format == "csc":
        return classes["csc"]._of(*conversion.from_dense(dense.T, (1, 1)))
    return classes["bsr" if format == "bsr" else "csr"]._of(*conversion.from_dense(dense, block or (1, 1)))


def _no_coordinates(shape: Pair, device: Device) -> tuple[Coordinates, None]:
    nothing = zeros(0, index_dtype(*shape), device=device)
    return Coordinates(nothing, nothing, shape), None


def from_compressed(
    data: CLArray, indices: CLArray, indptr: CLArray, shape: tuple[Any, Any], by_columns: bool = False
) -> Matrix:
    """`data` is (nnz,) or (blocks, rows, columns), and is not copied. `by_columns` gives the transpose's pattern."""
    if data.ndim not in (1, 3) or data.shape[:1] != indices.shape[:1]:
        raise ValueError(f"sparse: data of shape {data.shape} does not match indices of shape {indices.shape}")
    if not data.device is indices.device is indptr.device:
        raise ValueError(f"sparse: data, indices and indptr are on {data.device}, {indices.device} and {indptr.device}")
    blocks = data if data.ndim == 3 else data.reshape(data.size, 1, 1)
    block, step = as_pair("block size", blocks.shape[1:], 1), -1 if by_columns else 1
    pattern = checked(checked_pattern, [indptr, indices], shape[::step], block, ("row", "column")[::step])
    return pattern, blocks if pattern.blocks == len(blocks) else blocks[: pattern.blocks]
