"""Turns the arguments of `csr_array` and `bsr_array` into a pattern and its values."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.host_reads import worked_out
from clarrays._core.views import arranged
from clarrays._numpy.conversion import asarray
from clarrays._numpy.creation import zeros
from clarrays._runtime.device import Device
from clarrays._sparse import conversion
from clarrays._sparse.conversion import Matrix, Pair
from clarrays._sparse.validation import as_pair, checked_pattern, index_vector


def build(given: Any, shape: Pair | None, block: Pair | None, dtype: Any, device: Device, blocked: bool) -> Matrix:
    """A matrix from any argument but a `SparseArray`. `block` is the block size, unless the argument has its own."""

    def moved(array: Any, dtype: Any = None) -> CLArray:
        return asarray(array, dtype, device=device)

    if hasattr(given, "tocsr"):  # SciPy's
        if given.ndim != 2:
            raise ValueError(f"sparse: needs a matrix, not shape {given.shape}")
        given = given if given.format == "bsr" and blocked else given.tocsr()
        return from_compressed(moved(given.data, dtype), moved(given.indices), moved(given.indptr), given.shape)
    if isinstance(given, tuple) and len(given) == 3:
        data = moved(given[0], dtype)
        if data.ndim != (3 if blocked else 1):
            wanted = "(blocks, rows, columns)" if blocked else "a vector"
            raise ValueError(f"sparse: data must be {wanted}, not of shape {data.shape}")
        if blocked and block not in (None, data.shape[1:]):
            raise ValueError(f"sparse: blocksize {block} does not match data of shape {data.shape}")
        return from_compressed(data, moved(given[1]), moved(given[2]), shape or (None, None))
    if isinstance(given, tuple) and len(given) == 2:
        if np.isscalar(given[0]):
            nothing = zeros(0, "int32", device=device)
            return _from_coordinates(zeros(0, dtype, device=device), nothing, nothing, as_pair("shape", given), block)
        rows, columns = given[1]
        return _from_coordinates(moved(given[0], dtype), moved(rows), moved(columns), shape, block)
    dense = moved(given, dtype)
    if dense.ndim != 2:
        raise ValueError(f"sparse: needs a matrix, not shape {dense.shape}")
    return conversion.from_dense(dense, block or (1, 1))


def from_compressed(data: CLArray, indices: CLArray, indptr: CLArray, shape: tuple[Any, Any]) -> Matrix:
    """`data` is (nnz,) or (blocks, rows, columns), and is not copied."""
    if data.ndim not in (1, 3) or data.shape[:1] != indices.shape[:1]:
        raise ValueError(f"sparse: data of shape {data.shape} does not match indices of shape {indices.shape}")
    if not data.device is indices.device is indptr.device:
        raise ValueError(f"sparse: data, indices and indptr are on {data.device}, {indices.device} and {indptr.device}")
    blocks = data if data.ndim == 3 else arranged(data, [0, None, None])
    check = partial(checked_pattern, shape=shape, block=as_pair("block size", blocks.shape[1:], 1))
    pattern = worked_out(check, indptr, indices, may_change=True)
    return pattern, blocks if pattern.blocks == len(blocks) else blocks[: pattern.blocks]


def _from_coordinates(
    values: CLArray, rows: CLArray, columns: CLArray, shape: Pair | None, block: Pair | None
) -> Matrix:
    rows, columns = index_vector("rows", rows), index_vector("columns", columns)
    if not values.shape == rows.shape == columns.shape:
        raise ValueError(f"sparse: data, rows and columns have shapes {values.shape}, {rows.shape} and {columns.shape}")
    sizes = []
    for axis, (what, index) in enumerate([("row", rows), ("column", columns)]):
        lowest, highest = int(index.min(initial=0)), int(index.max(initial=-1))
        sizes.append(highest + 1 if shape is None else shape[axis])
        if lowest < 0 or highest >= sizes[-1]:
            raise ValueError(f"sparse: {what} index {lowest or highest} is out of range for {sizes[-1]} {what}s")
    return conversion.from_coordinates(rows, columns, values, (sizes[0], sizes[1]), block or (1, 1))
