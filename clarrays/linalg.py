"""The parts of `numpy.linalg` that need no factorisation."""

from numpy.linalg import LinAlgError

from clarrays._core.missing import missing_names
from clarrays._linear_algebra import matmul, tensordot, vecdot
from clarrays._manipulation import matrix_transpose
from clarrays._matrices import cross, diagonal, matrix_power, outer, trace
from clarrays._norms import matrix_norm, norm, vector_norm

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
