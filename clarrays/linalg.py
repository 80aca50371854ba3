"""The parts of `numpy.linalg` that need no factorisation."""

from numpy.linalg import LinAlgError

from clarrays._linear_algebra import matmul, tensordot, vecdot
from clarrays._manipulation import matrix_transpose
from clarrays._matrices import cross, matrix_power, trace
from clarrays._missing import missing_names
from clarrays._norms import matrix_norm, norm, vector_norm

__all__ = [
    "LinAlgError",
    "cross",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
__getattr__ = missing_names(__name__, "numpy.linalg")
