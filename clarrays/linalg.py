"""The parts of `numpy.linalg` that need no factorisation."""

from numpy.linalg import LinAlgError

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._linalg.matrices import cross, diagonal, matrix_power, outer, trace
from clarrays._linalg.norms import matrix_norm, norm, vector_norm
from clarrays._numpy.manipulation import matrix_transpose
from clarrays._numpy.products import matmul, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
__getattr__ = missing_names(__name__, "numpy.linalg")


_publish(__name__, follows="numpy.linalg")
