"""The elementwise operations of sparse arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import BOOL, is_exact
from clarrays._core.host_reads import refuse_if
from clarrays._core.traced_number import SCALAR_CLASSES
from clarrays._core.views import broadcast_view
from clarrays._numpy.arguments import PANDAS_PRIORITY, PandasData
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs import logic
from clarrays._primitives.indexing.op import gather
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.base import SparseBase, issparse
from clarrays._sparse.entries import Groups, Pair, summed
from clarrays._sparse.kept_zeros import harmless
from clarrays._sparse.multiplication import sparse_product
from clarrays._sparse.positions import derived

Binary: TypeAlias = Callable[[Any, Any], Any]

_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def is_scalar(x: Any) -> bool:
    return isinstance(x, SCALAR_CLASSES) or (isinstance(x, CLArray | np.ndarray) and not x.ndim)


def is_operand(x: Any) -> bool:
    return isinstance(x, (*SCALAR_CLASSES, CLArray, np.ndarray, list, tuple, PandasData)) or issparse(x)


def _as_flag(truth: Any) -> CLArray | bool:
    return truth if isinstance(truth, CLArray) else bool(truth)


def _fills(function: Binary, scalar: Any) -> CLArray | bool:
    """Whether `function(0, scalar)` is not zero. A number on the host is answered there, also under `jit`."""
    if isinstance(scalar, CLArray):
        return function(0, scalar) != 0
    zero = np.complex128(0) if isinstance(scalar, complex) else 0  # Python has no order for complex numbers
    if function in (logic.maximum, logic.minimum):
        return not (zero >= scalar if function is logic.maximum else zero <= scalar)
    return bool(function(zero, scalar))


def _union(first: AnalysedPattern, second: AnalysedPattern) -> tuple[AnalysedPattern, tuple[CLArray, CLArray]]:
    """The canonical pattern with the blocks of both, and where in it each one's blocks go."""
    rows, columns = concatenate([first.block_rows, second.block_rows]), concatenate([first.indices, second.indices])
    groups = Groups(rows, columns, first.grid)
    places, (rows, columns) = (groups.places[: first.blocks], groups.places[first.blocks :]), groups.distinct()
    for pattern in first, second:
        if pattern.blocks == rows.size and pattern.is_canonical:  # it holds the other, so its analysis still serves
            return pattern, places
    return AnalysedPattern.of_sorted(rows, columns, first.shape, first.block), places


def _combined(name: str, function: Binary, a: SparseBase, b: SparseBase) -> SparseBase:
    """`function(a, b)` wherever either has a stored value."""
    if a.shape != b.shape:
        raise ValueError(f"{name}: the sparse arrays have different shapes, {a.shape} and {b.shape}")
    if a.format == "csc":
        return _combined(name, function, a._transposed(), b._transposed())._transposed()
    (first, x), (second, y) = a._as_rows(a._pattern.block), b._as_rows(a._pattern.block)
    pattern = first
    if first is not second or first.has_duplicates:
        pattern, places = derived(_union, first, second)
        x = x if pattern is first else summed(x, places[0], pattern.blocks)
        y = y if pattern is second else summed(y, places[1], pattern.blocks)
    return a._classes["bsr" if a.format == "bsr" else "csr"]._of(pattern, function(x, y))._tidied()


def _difference(x: CLArray, y: CLArray) -> CLArray:
    return x != y if x.dtype == y.dtype == BOOL else x - y  # NumPy refuses booleans, but SciPy does not


def _common_shape(name: str, first: Pair, second: tuple[int, ...]) -> Pair:
    pairs = list(zip(first, (1, 1, *second)[-2:], strict=True))
    if len(second) > 2 or any(m != n and 1 not in (m, n) for m, n in pairs):
        raise ValueError(f"{name}: shapes {first} and {second} do not broadcast to a matrix")
    rows, columns = (n if m == 1 else m for m, n in pairs)
    return rows, columns


def _stretched(matrix: Any, shape: Pair) -> SparseBase:
    """A single row or column, repeated as broadcasting does."""
    for axis in 0, 1:
        if matrix.shape[axis] != shape[axis]:
            matrix = matrix[(slice(None),) * axis + (np.zeros(shape[axis], np.int64),)]
    return matrix


def _scaled(name: str, function: Binary, matrix: SparseBase, dense: CLArray) -> SparseBase:
    """`function` of each stored value and the element of `dense` at its position."""
    shape = _common_shape(name, matrix.shape, dense.shape)
    if is_exact(matrix.dtype):  # duplicates of a narrow integer wrap around, and those of a boolean count once
        matrix = matrix._without_duplicates()
    matrix = _stretched(matrix, shape)
    if not matrix._blocks.size:
        return matrix._with_blocks(function(matrix._blocks, zeros((), dense.dtype, device=dense.device)))
    factors = gather(broadcast_view(dense, (1, 1, 1, *shape)), matrix._entry_coordinates())
    return _by_factors(function, matrix, factors)


def _by_factors(function: Binary, matrix: Any, factors: Any) -> Any:
    """`function`, which multiplies or divides, of the stored values and a scalar or one factor for each."""
    divides = function in (operator.truediv, operator.itruediv)
    is_special = matrix._kept and (isinstance(factors, CLArray) or not 0 < abs(factors) < math.inf)
    if is_special:
        factors = asarray(factors, result_type(matrix._blocks, factors), device=matrix.device)
        factors = harmless(factors, matrix._blocks, divides=divides)
    return matrix._with_blocks(function(matrix._blocks, factors), adds_zeros=is_special and not divides)


def _sparse_multiple(a: SparseBase, b: SparseBase) -> SparseBase:
    shape = _common_shape("multiply", a.shape, b.shape)
    if a.shape == b.shape:
        return _combined("multiply", operator.mul, a, b)
    if shape not in (a.shape, b.shape):  # a row and a column
        return sparse_product(a, b) if a.shape[1] == 1 and b.shape[0] == 1 else sparse_product(b, a)
    matrix, vector = (a, b) if a.shape == shape else (b, a)
    return _scaled("multiply", operator.mul, matrix._without_duplicates(), vector.toarray())._tidied()


class Arithmetic(SparseBase):
    __array_ufunc__ = None  # so that `host @ self` and `np.float32(2) * self` come here
    __pandas_priority__ = PANDAS_PRIORITY

    # Of the values alone

    def __neg__(self) -> Self:
        return self._with_blocks(-self._blocks)

    def __abs__(self) -> Self:
        matrix = self._without_duplicates()
        return matrix._with_blocks(abs(matrix._blocks))

    def conjugate(self, copy: bool = True) -> Self:
        """The complex conjugate. With `copy=False`, a real matrix is returned itself."""
        if self.dtype.kind == "c":
            return self._with_blocks(self._blocks.conj())
        return self._with_blocks(self._blocks.copy()) if copy else self

    conj = conjugate

    @property
    def real(self) -> Self:
        """The real parts, which share memory with the values."""
        return self._with_blocks(self._blocks.real, adds_zeros=self.dtype.kind == "c")

    @property
    def imag(self) -> Self:
        """The imaginary parts, which share memory with complex values."""
        return self._with_blocks(self._blocks.imag, adds_zeros=True)

    def power(self, n: Any, dtype: DTypeLike | None = None) -> Self:
        """Each stored value to the power of the scalar `n`, after conversion to any `dtype`."""
        if not is_scalar(n):
            raise NotImplementedError(f"power: a sparse array's exponent must be a scalar, not a {type(n).__name__}")
        refuse_if(_as_flag(n == 0), "power: an exponent of 0 would fill a sparse array; use ones", NotImplementedError)
        matrix = self._without_duplicates()
        matrix = matrix._converted(values := asarray(matrix._blocks, dtype))
        if not matrix._kept:
            return matrix._with_blocks(values**n)
        is_spared = ~values.any((1, 2), keepdims=True) & (n.real < 1)  # else it, or its gradient, would be infinite
        return matrix._with_blocks(where(is_spared, False, where(is_spared, True, values) ** n))

    def __pow__(self, n: Any) -> Self:
        return self.power(n)

    # Products and quotients

    def multiply(self, other: Any) -> Any:
        """The elementwise product with a scalar or a sparse or dense array, with broadcasting. It is sparse.

        With a scalar or a dense array it keeps the format and the pattern, where SciPy gives a `coo_array`.
        """
        if is_scalar(other):
            return _by_factors(operator.mul, self, other)
        other = self._beside("multiply", other)
        return _sparse_multiple(self, other) if issparse(other) else _scaled("multiply", operator.mul, self, other)

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other) if is_operand(other) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        if is_scalar(other):
            return _by_factors(operator.truediv, self, other)
        if issparse(other):
            raise TypeError(
                "divide: a quotient of sparse arrays is NaN wherever both are zero; "
                "for the stored values alone write `a.multiply(b.power(-1.0))`, or else divide toarray()"
            )
        if not is_operand(other):
            return NotImplemented
        return _scaled("divide", operator.truediv, self, self._beside("divide", other))

    def __imul__(self, scalar: Any) -> Self:
        if not is_scalar(scalar):
            return NotImplemented
        return self._made_from(_by_factors(operator.imul, self, scalar))

    def __itruediv__(self, scalar: Any) -> Self:
        if not is_scalar(scalar):
            return NotImplemented
        return self._made_from(_by_factors(operator.itruediv, self, scalar))

    # Sums and differences

    def _sum_with(self, name: str, function: Binary, other: Any) -> Any:
        if is_scalar(other):
            message = f"{name}: any scalar but 0 would fill a sparse array; change its data, or use toarray()"
            has_gradient = isinstance(other, CLArray) and is_differentiated(other)  # which every zero would share in
            refuse_if(has_gradient or _as_flag(other != 0), message, NotImplementedError)
            return self._with_blocks(self._blocks.copy())
        if not is_operand(other):
            return NotImplemented
        other = self._beside(name, other)
        if issparse(other):
            return _combined(name, function, self, other)
        if _common_shape(name, self.shape, other.shape) != self.shape:
            raise ValueError(f"{name}: shape {other.shape} does not broadcast to the sparse array's, {self.shape}")
        return function(self.toarray(), other)

    def __add__(self, other: Any) -> Any:
        return self._sum_with("add", operator.add, other)

    def __radd__(self, other: Any) -> Any:
        return self._of_the_kind_of(other)._sum_with("add", operator.add, other)

    def __sub__(self, other: Any) -> Any:
        return self._sum_with("subtract", _difference, other)

    def __rsub__(self, other: Any) -> Any:
        result = self._of_the_kind_of(other)._sum_with("subtract", lambda x, y: _difference(y, x), other)
        return -result if is_scalar(other) else result

    # Comparisons

    def _compared(self, name: str, function: Binary, other: Any, remedy: str) -> Any:
        """`function(self, other)`. With a scalar or a sparse array, it must give zero where nothing is stored."""
        if not is_scalar(other):
            other = self._beside(name, other)
            if not issparse(other):
                return function(self.toarray(), other)
        message = f"sparse: `{name}` would store a value for every zero here; {remedy}use toarray()"
        refuse_if(_fills(function, 0 if issparse(other) else other), message, TypeError)
        if issparse(other):
            return _combined(name, function, self, other)
        matrix = (self if self.format != "coo" else self._as("csr"))._without_duplicates()
        return matrix._with_blocks(function(matrix._blocks, other))._tidied()

    def _comparison(self, sign: str, function: Binary, other: Any) -> Any:
        if not is_operand(other):
            return NotImplemented
        if sign in ("==", "!=") and issparse(other) and other.shape != self.shape:
            return sign == "!="
        return self._compared(sign, function, other, f"ask for the opposite with `{_OPPOSITES[sign]}`, or ")

    def __eq__(self, other: object) -> Any:
        return self._comparison("==", operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._comparison("!=", operator.ne, other)

    def __lt__(self, other: Any) -> Any:
        return self._comparison("<", operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._comparison("<=", operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._comparison(">", operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._comparison(">=", operator.ge, other)

    __hash__ = object.__hash__

    def maximum(self, other: Any) -> Any:
        """The elementwise maximum. It is dense if `other` is, and a scalar must not be positive."""
        return self._compared("maximum", logic.maximum, other, "")

    def minimum(self, other: Any) -> Any:
        """The elementwise minimum. It is dense if `other` is, and a scalar must not be negative."""
        return self._compared("minimum", logic.minimum, other, "")
