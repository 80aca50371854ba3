"""`LinearOperator`, and the operators that are made of others."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial, reduce
from types import GenericAlias
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, DType, is_complex
from clarrays._core.layout import ShapeLike, contiguous
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.joining import stack
from clarrays._runtime.device import Device
from clarrays._runtime.selection import default_device
from clarrays._sparse.arithmetic import is_scalar
from clarrays._sparse.base import issparse
from clarrays._sparse.validation import as_pair
from clarrays._transforms.control_flow.drafts import drafted

Product: TypeAlias = Callable[[CLArray], Any]


def conjugated(x: CLArray) -> CLArray:
    return x.conj() if is_complex(x.dtype) else x


class LinearOperator:
    """A matrix that is known by its products, as `scipy.sparse.linalg.LinearOperator`.

    `LinearOperator(shape, matvec, rmatvec=None, matmat=None, dtype=None, rmatmat=None)` takes functions of device
    arrays. `rmatvec` and `rmatmat` multiply by the conjugate transpose. Or write a subclass that has `shape`, `dtype`
    and `_matvec` or `_matmat`, and if you like `_rmatvec`, `_rmatmat` or `_adjoint`.
    """

    __module__ = "clarrays.sparse.linalg"
    __array_ufunc__ = None  # so that `array @ self` comes here
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    ndim = 2

    _own_device: Device | None = None  # to which arrays from the host are moved

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        made = super().__new__(_OfFunctions if cls is LinearOperator else cls)
        if not (_overrides(made, "_matvec") or _overrides(made, "_matmat")):
            warnings.warn(f"LinearOperator: {cls.__name__} should define _matvec or _matmat", RuntimeWarning, 2)
        return made

    def __init__(self, dtype: DTypeLike | None, shape: ShapeLike) -> None:
        self.dtype: Any = None if dtype is None else np.dtype(dtype)
        self.shape = as_pair("shape of a LinearOperator", shape)

    def _init_dtype(self) -> None:
        """As in SciPy, it is that of the product with a vector of int8. That product is only traced."""
        if self.dtype is None:
            probe = contiguous(np.dtype(np.int8), self.shape[1:])
            try:
                draft = drafted(lambda x: [self.matvec(x)], [probe], self._own_device or default_device())
                self.dtype = draft.body.results[0].layout.dtype
            except OverflowError:  # it multiplies by a large Python int
                self.dtype = INT64

    # What a subclass may define

    def _matvec(self, x: CLArray) -> Any:
        if not _overrides(self, "_matmat"):
            raise NotImplementedError(f"matvec: {type(self).__name__} defines neither _matvec nor _matmat")
        return self.matmat(x[:, None])

    def _rmatvec(self, x: CLArray) -> Any:
        if _overrides(self, "_adjoint"):
            return self.H.matvec(x)
        if _overrides(self, "_rmatmat"):
            return self.rmatmat(x[:, None])
        raise NotImplementedError(f"rmatvec: {type(self).__name__} defines none of _rmatvec, _rmatmat and _adjoint")

    def _matmat(self, X: CLArray) -> Any:
        return _by_columns(self.matvec, X, self.shape[0])

    def _rmatmat(self, X: CLArray) -> Any:
        return self.H.matmat(X) if _overrides(self, "_adjoint") else _by_columns(self.rmatvec, X, self.shape[1])

    def _adjoint(self) -> LinearOperator:
        return _derived([self], self.shape[::-1], partial(_adjoint_times, self))

    def _transpose(self) -> LinearOperator:
        return _derived([self], self.shape[::-1], partial(_transpose_times, self))

    # Products

    def matvec(self, x: Any) -> CLArray:
        """The product with `x`, of shape (n,) or (n, 1). The result has as many axes."""
        return _vector_product(self, "matvec", self._matvec, x, *self.shape)

    def rmatvec(self, x: Any) -> CLArray:
        """As `matvec`, for the conjugate transpose."""
        return _vector_product(self, "rmatvec", self._rmatvec, x, *self.shape[::-1])

    def matmat(self, X: Any) -> CLArray:
        """The product with the dense matrix `X`."""
        return _matrix_product(self, "matmat", self._matmat, X, self.shape[1])

    def rmatmat(self, X: Any) -> CLArray:
        """As `matmat`, for the conjugate transpose."""
        return _matrix_product(self, "rmatmat", self._rmatmat, X, self.shape[0])

    def dot(self, x: Any) -> Any:
        """The product with a vector or a matrix, or the operator that is the product with a scalar or another one."""
        if isinstance(x, LinearOperator):
            return _product(self, x)
        if is_scalar(x):
            return _scaled(self, x)
        x = _dense(self, "dot", x)
        return self.matvec(x) if x.shape[1:] in ((), (1,)) else self.matmat(x)

    # Other operators made of this one

    def adjoint(self) -> LinearOperator:
        """The conjugate transpose."""
        return self._adjoint()

    def transpose(self) -> LinearOperator:
        """The transpose."""
        return self._transpose()

    H, T = property(adjoint), property(transpose)

    def __call__(self, x: Any) -> Any:
        return self @ x

    def __mul__(self, x: Any) -> Any:
        return self.dot(x)

    def __rmul__(self, x: Any) -> Any:
        return _scaled(self, x) if is_scalar(x) else self.T.dot(_dense(self, "dot", x).T).T

    def __matmul__(self, x: Any) -> Any:
        return self * _no_scalar(x)

    def __rmatmul__(self, x: Any) -> Any:
        return self.__rmul__(_no_scalar(x))

    def __truediv__(self, x: Any) -> LinearOperator:
        if not is_scalar(x):
            raise ValueError(f"a LinearOperator can be divided only by a scalar, not by a {type(x).__name__}")
        return _scaled(self, 1.0 / x)

    def __neg__(self) -> LinearOperator:
        return _scaled(self, -1)

    def __add__(self, other: Any) -> LinearOperator:
        if not isinstance(other, LinearOperator):
            return NotImplemented
        if self.shape != other.shape:
            raise ValueError(f"cannot add {self!r} and {other!r}: shape mismatch")
        return _derived([self, other], self.shape, partial(_sum_times, self, other))

    def __sub__(self, other: Any) -> LinearOperator:
        return self + -other if isinstance(other, LinearOperator) else NotImplemented

    def __pow__(self, power: Any) -> LinearOperator:
        if not is_scalar(power):
            return NotImplemented
        if self.shape[0] != self.shape[1] or not isinstance(power, int | np.integer) or power < 0:
            raise ValueError(f"a power needs a square operator and an integer from 0, not {self!r} and {power!r}")
        return _derived([self], self.shape, partial(_power_times, self, int(power)))

    def __repr__(self) -> str:
        dtype = getattr(self, "dtype", None)
        name = "LinearOperator" if isinstance(self, _OfFunctions) else type(self).__name__
        return f"<{self.shape[0]}x{self.shape[1]} {name} with {'no dtype' if dtype is None else f'dtype={dtype}'}>"


class _OfFunctions(LinearOperator):
    def __init__(
        self,
        shape: ShapeLike,
        matvec: Product,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: DTypeLike | None = None,
        rmatmat: Product | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        self._functions = {"matvec": matvec, "rmatvec": rmatvec, "matmat": matmat, "rmatmat": rmatmat}
        for name, function in self._functions.items():
            if function is not None and not callable(function):
                raise TypeError(f"LinearOperator: {name} must be a function, not a {type(function).__name__}")
        self._init_dtype()

    def _of_vector(self, name: str, fallback: str, x: CLArray) -> Any:
        if (function := self._functions[name]) is not None:
            return function(x)
        if (function := self._functions[fallback]) is not None:
            return function(x[:, None])
        raise NotImplementedError(f"{name}: this LinearOperator was given none; pass {name}= to it")

    def _matvec(self, x: CLArray) -> Any:
        return self._of_vector("matvec", "matmat", x)

    def _rmatvec(self, x: CLArray) -> Any:
        return self._of_vector("rmatvec", "rmatmat", x)

    def _matmat(self, X: CLArray) -> Any:
        return (self._functions["matmat"] or super()._matmat)(X)

    def _rmatmat(self, X: CLArray) -> Any:
        return (self._functions["rmatmat"] or super()._rmatmat)(X)


def _overrides(matrix: LinearOperator, name: str) -> bool:
    return getattr(type(matrix), name) is not getattr(LinearOperator, name)


def _by_columns(product: Product, X: CLArray, rows: int) -> CLArray:
    if not X.shape[1]:
        return zeros((rows, 0), X.dtype, device=X.device)
    return stack(list(map(product, X.T)), axis=1)


def _dense(matrix: LinearOperator, name: str, x: Any) -> CLArray:
    if issparse(x):
        raise TypeError(f"{name}: a LinearOperator multiplies dense arrays; wrap a sparse one in aslinearoperator")
    return x if isinstance(x, CLArray) else asarray(x, device=matrix._own_device)


def _vector_product(
    matrix: LinearOperator, name: str, product: Product, given: Any, rows: int, columns: int
) -> CLArray:
    x = _dense(matrix, name, given)
    if x.shape not in ((columns,), (columns, 1)):
        raise ValueError(f"{name}: dimension mismatch: {matrix!r} needs a vector of {columns}, not shape {x.shape}")
    y = _returned(name, product(x.reshape(columns)), x)
    if y.size != rows:
        raise ValueError(f"{name}: the function of {matrix!r} must return {rows} values, not shape {y.shape}")
    return y.reshape(rows, *x.shape[1:])


def _matrix_product(matrix: LinearOperator, name: str, product: Product, given: Any, columns: int) -> CLArray:
    X = _dense(matrix, name, given)
    if X.ndim != 2 or len(X) != columns:
        raise ValueError(f"{name}: dimension mismatch: {matrix!r} needs a matrix of {columns} rows, not {X.shape}")
    return _returned(name, product(X), X)


def _times(matrix: LinearOperator, x: CLArray, adjoint: bool) -> CLArray:
    if x.ndim == 1:
        return matrix.rmatvec(x) if adjoint else matrix.matvec(x)
    return matrix.rmatmat(x) if adjoint else matrix.matmat(x)


def _returned(name: str, y: Any, x: CLArray) -> CLArray:
    if y is None:
        raise TypeError(f"{name}: the function of a LinearOperator must return the product, not None")
    return y if isinstance(y, CLArray) else asarray(y, device=x.device)


def _no_scalar(x: Any) -> Any:
    if is_scalar(x):
        raise ValueError("matmul: a LinearOperator and a scalar are multiplied by *, not @")
    return x


def dtype_of(matrix: LinearOperator) -> DType:
    """A subclass may have left it open."""
    if getattr(matrix, "dtype", None) is None:
        matrix.dtype = None
        matrix._init_dtype()
    return np.dtype(matrix.dtype)


def _derived(parts: list[Any], shape: ShapeLike, times: Callable[..., CLArray], *dtypes: Any) -> LinearOperator:
    """`times(x, adjoint)` is the product with a vector or a matrix, of the operator or of its conjugate transpose.

    It is not a closure, so that a deep copy of the operator multiplies by the copies of its parts.
    """
    forward, backward = (partial(times, adjoint=adjoint) for adjoint in (False, True))
    made = _OfFunctions(shape, forward, backward, forward, np.result_type(*map(dtype_of, parts), *dtypes), backward)
    made._own_device = next(filter(None, (part._own_device for part in parts)), None)
    return made


def _product(first: LinearOperator, second: LinearOperator) -> LinearOperator:
    if first.shape[1] != second.shape[0]:
        raise ValueError(f"cannot multiply {first!r} and {second!r}: shape mismatch")
    return _derived([first, second], (first.shape[0], second.shape[1]), partial(_product_times, first, second))


def _scaled(matrix: LinearOperator, factor: Any) -> LinearOperator:
    times = partial(_scaled_times, matrix, factor)
    return _derived([matrix], matrix.shape, times, np.result_type(getattr(factor, "dtype", factor)))


def _adjoint_times(matrix: LinearOperator, x: CLArray, adjoint: bool) -> CLArray:
    return _times(matrix, x, not adjoint)


def _transpose_times(matrix: LinearOperator, x: CLArray, adjoint: bool) -> CLArray:
    return conjugated(_times(matrix, conjugated(x), not adjoint))


def _sum_times(first: LinearOperator, second: LinearOperator, x: CLArray, adjoint: bool) -> CLArray:
    return _times(first, x, adjoint) + _times(second, x, adjoint)


def _product_times(first: LinearOperator, second: LinearOperator, x: CLArray, adjoint: bool) -> CLArray:
    inner, outer = (first, second) if adjoint else (second, first)
    return _times(outer, _times(inner, x, adjoint), adjoint)


def _power_times(matrix: LinearOperator, power: int, x: CLArray, adjoint: bool) -> CLArray:
    return reduce(partial(_times, matrix), [adjoint] * power, x.copy())


def _scaled_times(matrix: LinearOperator, factor: Any, x: CLArray, adjoint: bool) -> CLArray:
    return (factor.conjugate() if adjoint else factor) * _times(matrix, x, adjoint)
