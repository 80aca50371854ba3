"""Iterative solvers for sparse and matrix-free systems, modelled on `scipy.sparse.linalg`."""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names as _missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._sparse.linalg.eigensolvers import ArpackError, ArpackNoConvergence, eigsh, svds
from clarrays._sparse.linalg.lsqr import lsqr
from clarrays._sparse.linalg.matrices import aslinearoperator
from clarrays._sparse.linalg.operators import LinearOperator
from clarrays._sparse.linalg.solvers import bicgstab, cg, gmres, minres

__all__ = [
    "ArpackError",
    "ArpackNoConvergence",
    "LinearOperator",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "eigsh",
    "gmres",
    "lsqr",
    "minres",
    "svds",
]

if not TYPE_CHECKING:
    __getattr__ = _missing_names(__name__, "scipy.sparse.linalg")
_publish(__name__, follows="scipy.sparse.linalg")
