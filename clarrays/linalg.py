"""All of `numpy.linalg`, and five functions of `scipy.linalg`."""

from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._linalg.decompositions import eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from clarrays._linalg.determinants import det, slogdet
from clarrays._linalg.exponential import expm
from clarrays._linalg.least_squares import cond, lstsq, matrix_rank, pinv
from clarrays._linalg.matrices import cross, diagonal, matrix_power, multi_dot, outer, trace
from clarrays._linalg.norms import matrix_norm, norm, vector_norm
from clarrays._linalg.solving import (
    cho_solve,
    cholesky,
    inv,
    lu_factor,
    lu_solve,
    solve,
    solve_triangular,
    tensorinv,
    tensorsolve,
)
from clarrays._numpy.manipulation.shapes import matrix_transpose
from clarrays._numpy.mathematics.products import matmul, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cho_solve",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "numpy.linalg")


_publish(__name__, follows="numpy.linalg")
