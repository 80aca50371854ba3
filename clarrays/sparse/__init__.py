"""Sparse matrices on the device, modelled on `scipy.sparse`, and their products with dense arrays."""

from clarrays._core.namespaces import publish as _publish
from clarrays._sparse.arrays import bsr_array, csr_array
from clarrays._sparse.products import matmul, pad_sparse_matrix, sddmm, sparse_dense, sparse_dense_padded
from clarrays.sparse import linalg

__all__ = [
    "bsr_array", "csr_array", "linalg", "matmul", "pad_sparse_matrix", "sddmm", "sparse_dense", "sparse_dense_padded",
]  # fmt: skip


_publish(__name__, follows="scipy.sparse")
