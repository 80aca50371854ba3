"""SciPy's older classes, the sparse *matrices*, for which `*` is the matrix product and `**` the matrix power."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import wraps
from types import EllipsisType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._runtime.selection import DeviceLike
from clarrays._sparse.arithmetic import is_operand, is_scalar
from clarrays._sparse.arrays import SparseArray
from clarrays._sparse.base import matrix_classes
from clarrays._sparse.creation import diags_array, eye_array
from clarrays._sparse.formats import Blocked, Compressed, OfCoordinates, with_coo_hints, with_hints


def _refuse_dense(what: str) -> NoReturn:
    raise TypeError(
        f"sparse: {what} would be a numpy.matrix, whose `*` is the matrix product, and clarrays has none; "
        "for a plain array, start from A.toarray() or clarrays.sparse.csr_array(A)"
    )


def _never_dense(method: Callable[..., Any], what: str) -> Any:
    @wraps(method)
    def checked(*arguments: Any) -> Any:
        result = method(*arguments)
        return _refuse_dense(what) if isinstance(result, CLArray) and result.ndim else result

    return checked


def _of_all_elements(method: Callable[..., CLArray]) -> Any:
    @wraps(method)
    def checked(self: Any, axis: Any = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        if axis is not None:
            _refuse_dense(f"a sparse matrix's {method.__name__} along an axis")
        return method(self, None, dtype, out)

    checked.__doc__ = f"The {method.__name__} of all elements. For one along an axis, convert to `csr_array`."
    return checked


class _Matrix(SparseArray):
    _kind = "matrix"
    _classes = matrix_classes

    def _build(self, given: Any, *arguments: Any) -> None:
        is_vector = isinstance(given, CLArray | np.ndarray | list) and np.ndim(given) == 1
        super()._build([given] if is_vector else given, *arguments)

    def __mul__(self, other: Any) -> Any:
        return self.dot(other) if is_operand(other) and not is_scalar(other) else super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__rmatmul__(other) if is_operand(other) and not is_scalar(other) else super().__mul__(other)

    def __pow__(self, n: Any) -> Any:
        if self.shape[0] != self.shape[1]:
            raise TypeError(f"sparse: a matrix power needs a square matrix, not shape {self.shape}")
        if not (is_scalar(n) and hasattr(n, "__index__")) or (n := operator.index(n)) < 0:
            raise ValueError(f"sparse: a matrix power needs an integer that is not negative, not {n}; see power()")
        if n < 2:
            return self.copy() if n else identity(self.shape[0], self.dtype, device=self.device)
        root = self ** (n // 2)
        return self @ root @ root if n % 2 else root @ root

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return (self[row : row + 1] for row in range(self.shape[0]))

    def todense(self) -> NoReturn:
        """A `TypeError`, as SciPy gives a `numpy.matrix`. Use `toarray`."""
        _refuse_dense("a sparse matrix's todense()")

    sum, mean = _of_all_elements(SparseArray.sum), _of_all_elements(SparseArray.mean)
    _sum_with = _never_dense(SparseArray._sum_with, "the sum or difference of a sparse matrix and a dense array")
    _compared = _never_dense(SparseArray._compared, "the comparison of a sparse matrix with a dense array")
    __getitem__ = _never_dense(SparseArray.__getitem__, "a list of a sparse matrix's elements")


@with_hints
class csr_matrix(_Matrix, Compressed):
    """As `csr_array`, but `*` is the matrix product and `**` the matrix power, as in `scipy.sparse.csr_matrix`."""

    __module__ = "clarrays.sparse"
    format = "csr"


@with_hints
class csc_matrix(_Matrix, Compressed):
    """As `csc_array`, but `*` is the matrix product and `**` the matrix power, as in `scipy.sparse.csc_matrix`."""

    __module__ = "clarrays.sparse"
    format = "csc"


@with_hints
class bsr_matrix(_Matrix, Blocked):
    """As `bsr_array`, but `*` is the matrix product and `**` the matrix power, as in `scipy.sparse.bsr_matrix`."""

    __module__ = "clarrays.sparse"
    format = "bsr"


@with_coo_hints
class coo_matrix(_Matrix, OfCoordinates):
    """As `coo_array`, but `*` is the matrix product and `**` the matrix power, as in `scipy.sparse.coo_matrix`."""

    __module__ = "clarrays.sparse"
    format = "coo"


matrix_classes.update({kind.format: kind for kind in (csr_matrix, csc_matrix, bsr_matrix, coo_matrix)})


def eye(
    m: int,
    n: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    format: str | None = None,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """`eye_array` as a sparse matrix, whose `*` is the matrix product."""
    return csr_matrix(eye_array(m, n, k=k, dtype=dtype, device=device)).asformat(format)


def identity(n: int, dtype: DTypeLike = float, format: str | None = None, *, device: DeviceLike | None = None) -> Any:
    """The `n` × `n` identity as a sparse matrix, whose `*` is the matrix product."""
    return eye(n, dtype=dtype, format=format, device=device)


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: ShapeLike | None = None,
    format: str | None = None,
    dtype: DTypeLike | EllipsisType | None = ...,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """`diags_array` as a sparse matrix, whose `*` is the matrix product."""
    return csr_matrix(diags_array(diagonals, offsets=offsets, shape=shape, dtype=dtype, device=device)).asformat(format)
