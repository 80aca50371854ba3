"""The public products of sparse arrays."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as, is_inexact, requested
from clarrays._core.views import arranged
from clarrays._numpy.arguments import as_output, device_of
from clarrays._numpy.data_types import result_type
from clarrays._numpy.mathematics.products import other_products
from clarrays._numpy.operands import as_arrays
from clarrays._primitives.sparse import op as primitives
from clarrays._runtime.device import Device
from clarrays._sparse import conversion
from clarrays._sparse.arrays import SparseArray
from clarrays._sparse.base import issparse
from clarrays._sparse.construction import from_compressed
from clarrays._sparse.entries import summed
from clarrays._sparse.formats import bsr_array, csr_array
from clarrays._sparse.multiplication import sparse_product


def _ours(matrix: Any, device: Device | None = None) -> SparseArray:
    if isinstance(matrix, SparseArray):
        return matrix
    return (bsr_array if getattr(matrix, "format", None) == "bsr" else csr_array)(matrix, device=device)


def _dense_beside(name: str, matrix: SparseArray, dense: Any) -> CLArray:
    if issparse(dense):
        raise TypeError(f"{name}: the factors must be dense; for sparse ones, write (a @ b) * (pattern != 0)")
    array: CLArray = matrix._beside(name, dense)
    return array


def _in_one_dtype(first: CLArray, second: CLArray) -> tuple[CLArray, CLArray]:
    if first.dtype == second.dtype == computed_as(first.dtype):
        return first, second
    dtype = computed_as(result_type(first, second))
    return first.astype(dtype, copy=False), second.astype(dtype, copy=False)


def _of_two_sparse(a: SparseArray, b: Any, out: Any, casting: str, dtype: DTypeLike | None) -> Any:
    if out is not None:
        raise TypeError("matmul: a product of two sparse arrays has a pattern of its own, so it takes no `out`")
    b = a._beside("matmul", b)
    if dtype is not None:
        a, b = (x.astype(dtype, casting, copy=False) for x in (a, b))
    return sparse_product(a, b)


def matmul(a: Any, b: Any, /, out: Any = None, *, casting: str = "same_kind", dtype: DTypeLike | None = None) -> Any:
    """`a @ b`, where one is sparse and the other is sparse too, or a dense vector or matrix.

    With a dense operand the result is dense, and the kernel writes straight into `out`.
    """
    if not isinstance(a, SparseArray) and not isinstance(b, SparseArray):
        a, b = [_ours(x, device_of([a, b])) if issparse(x) else x for x in (a, b)]
    on_left = issparse(a)
    if on_left == issparse(b):
        if not on_left:
            raise TypeError("matmul: needs a sparse operand; use clarrays.matmul for two dense ones")
        return _of_two_sparse(a if isinstance(a, SparseArray) else b._beside("matmul", a), b, out, casting, dtype)
    matrix, out = a if on_left else b, as_output("matmul", out)
    dense = matrix._beside("matmul", b if on_left else a)
    kept, inner = matrix.shape if on_left else matrix.shape[::-1]
    x = dense if on_left else dense.T
    if x.ndim not in (1, 2) or x.shape[0] != inner:
        shapes = (matrix.shape, dense.shape) if on_left else (dense.shape, matrix.shape)
        raise ValueError(
            f"matmul: mismatched shapes {shapes[0]} and {shapes[1]}; the dense one may have one axis or two"
        )
    pattern, data = matrix._compressed()
    if dtype is not None:
        data, x = (array.astype(requested(dtype, x.device), casting=casting, copy=False) for array in (data, x))
    data, x = _in_one_dtype(data, x)
    multiply = primitives.spmm if on_left != (matrix.format == "csc") else primitives.spmm_transposed
    product = partial(multiply, skips_zeros=True) if matrix._kept and is_inexact(x.dtype) else multiply
    columns = x if x.ndim == 2 else arranged(x, [0, None])
    if out is None:
        result = product(pattern, data, columns)
        return arranged(result, [0]) if x.ndim == 1 else result if on_left else result.T
    shape = (kept, *x.shape[1:])[:: 1 if on_left else -1]
    if out.shape != shape:
        raise ValueError(f"matmul: the result has shape {shape}, but the output has shape {out.shape}")
    if not np.can_cast(x.dtype, out.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"matmul: cannot cast the result from {x.dtype} to {out.dtype} under casting={casting!r}")
    product(pattern, data, columns, out[:, None] if x.ndim == 1 else out if on_left else out.T)
    return out


other_products[issparse] = matmul


def _weighted(name: str, operands: tuple[Any, ...], sparse_lhs: bool, padded: bool) -> CLArray:
    data, weight_data, indices, indptr = as_arrays(operands)
    if data.ndim != 2:
        raise ValueError(f"{name}: data must be a matrix, not of shape {data.shape}")
    pattern, blocks = from_compressed(weight_data, indices, indptr, (None, data.shape[1]))
    blocks, x = _in_one_dtype(blocks, data.T)
    result = primitives.spmm(pattern, blocks, x, padded=padded)
    return result if sparse_lhs else result.T


def sparse_dense(
    data: Any, weight_data: Any, weight_indices: Any, weight_indptr: Any, sparse_lhs: bool = False
) -> CLArray:
    """`data @ W.T` for an [M, K] `data` and a sparse [N, K] `W`, or `W @ data.T` with `sparse_lhs`.

    `weight_data` is [nnz] for CSR and [blocks, rows, columns] for BSR. Indices that are on the device are checked
    and analysed once, until they are written to.
    """
    return _weighted("sparse_dense", (data, weight_data, weight_indices, weight_indptr), sparse_lhs, padded=False)


def sparse_dense_padded(
    data: Any, weight_data: Any, weight_indices: Any, weight_indptr: Any, sparse_lhs: bool = False
) -> CLArray:
    """The same product as `sparse_dense`, by a kernel that copies each row of `W` to local memory first.

    It is meant for the rows of `pad_sparse_matrix`, and is right for rows of any length.
    """
    return _weighted("sparse_dense_padded", (data, weight_data, weight_indices, weight_indptr), sparse_lhs, padded=True)


def pad_sparse_matrix(matrix: Any, multiple: int | None = None) -> SparseArray:
    """`matrix` on the device, with zero blocks added so that each row's number of blocks is a multiple of `multiple`.

    The default is the device's SIMD width. The result suits `sparse_dense_padded`.
    """
    matrix = _ours(matrix)._shown("pad_sparse_matrix")
    multiple = matrix.device._capabilities.simd_width if multiple is None else operator.index(multiple)
    if multiple < 1:
        raise ValueError(f"pad_sparse_matrix: the multiple must be at least 1, not {multiple}")
    matrix = matrix if matrix.format == "bsr" else matrix.tocsr()
    return matrix._of(*conversion.padded(matrix._pattern, matrix._blocks, multiple))


def sddmm(pattern: Any, a: Any, b: Any) -> SparseArray:
    """`a @ b` at the stored positions of the sparse array `pattern`, whose own values are ignored."""
    matrix = _ours(pattern, device_of([a, b]))._shown("sddmm")
    a, b = _dense_beside("sddmm", matrix, a), _dense_beside("sddmm", matrix, b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] or (a.shape[0], b.shape[1]) != matrix.shape:
        raise ValueError(
            f"sddmm: mismatched shapes: {a.shape} @ {b.shape} must have the pattern's shape {matrix.shape}"
        )
    a, b = _in_one_dtype(b.T, a.T) if matrix.format == "csc" else _in_one_dtype(a, b)
    rows, order = matrix._pattern.by_rows if matrix.format == "coo" else (matrix._pattern, None)
    blocks = primitives.sddmm(rows, a, b)
    return matrix._with_blocks(blocks if order is None else summed(blocks, order, rows.blocks))
