"""`aslinearoperator`, and the operator of a dense or sparse matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._numpy.creation.conversion import asarray
from clarrays._sparse.arrays import SparseArray
from clarrays._sparse.base import issparse
from clarrays._sparse.formats import csr_array
from clarrays._sparse.linalg.operators import LinearOperator, conjugated


class MatrixLinearOperator(LinearOperator):
    """It shares the matrix `A`, so it sees a change to that one's values."""

    def __init__(self, A: Any) -> None:
        super().__init__(A.dtype, A.shape)
        self.A, self._own_device = A, A.device

    def _matmat(self, X: CLArray) -> Any:
        return self.A @ X

    def _rmatmat(self, X: CLArray) -> CLArray:
        return conjugated(conjugated(X).T @ self.A).T

    _matvec, _rmatvec = _matmat, _rmatmat  # type: ignore[assignment]


def aslinearoperator(A: Any) -> LinearOperator:
    """`A` as a `LinearOperator`. It may be one, a dense or sparse matrix, or an object with `shape` and `matvec`."""
    if isinstance(A, LinearOperator):
        return A
    if isinstance(A, CLArray | np.ndarray):
        if A.ndim > 2:
            raise ValueError(f"aslinearoperator: an array may have two axes at most, not shape {A.shape}")
        dense = asarray(A)
        return MatrixLinearOperator(dense if dense.ndim == 2 else dense.reshape(1, dense.size))
    if issparse(A):
        return MatrixLinearOperator(A if isinstance(A, SparseArray) else csr_array(A))
    if type(A).__module__.startswith("scipy.sparse.linalg"):
        raise TypeError(
            f"aslinearoperator: SciPy's {type(A).__name__} computes on the host; pass the matrix itself, or a "
            "clarrays.sparse.linalg.LinearOperator whose matvec works on device arrays"
        )
    if hasattr(A, "shape") and hasattr(A, "matvec"):
        others = {name: getattr(A, name, None) for name in ("rmatvec", "rmatmat", "dtype")}
        return LinearOperator(A.shape, A.matvec, **others)
    raise TypeError(f"aslinearoperator: needs an array, a sparse array or a LinearOperator, not a {type(A).__name__}")
