"""Sparse matrices on the device, modelled on `scipy.sparse`."""

from contextlib import suppress as _suppress
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names as _missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._sparse.base import issparse
from clarrays._sparse.creation import diags_array, eye_array, kron
from clarrays._sparse.formats import bsr_array, coo_array, csc_array, csr_array
from clarrays._sparse.matrices import bsr_matrix, coo_matrix, csc_matrix, csr_matrix, diags, eye, identity
from clarrays._sparse.products import matmul, pad_sparse_matrix, sddmm, sparse_dense, sparse_dense_padded
from clarrays.sparse import linalg

__all__ = [
    "bsr_array",
    "bsr_matrix",
    "coo_array",
    "coo_matrix",
    "csc_array",
    "csc_matrix",
    "csr_array",
    "csr_matrix",
    "diags",
    "diags_array",
    "eye",
    "eye_array",
    "identity",
    "issparse",
    "kron",
    "linalg",
    "matmul",
    "pad_sparse_matrix",
    "sddmm",
    "sparse_dense",
    "sparse_dense_padded",
]

if not TYPE_CHECKING:  # it would hide misspelt names from type checkers

    def __getattr__(name: str) -> None:
        if not name.startswith("_"):
            with _suppress(ImportError):  # the hint needs SciPy's names, and a program for this module may not use it
                _import_module("scipy.sparse")
        _missing_names(__name__, "scipy.sparse")(name)


_publish(__name__, follows="scipy.sparse")
