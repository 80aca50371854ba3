"""The functions that solve linear systems: NumPy's, and SciPy's for matrices that are already factored."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import broadcast_shapes
from clarrays._core.views import broadcast_view
from clarrays._linalg.checks import as_matrices, require_finite, require_success
from clarrays._linalg.matrix_parts import adjoint
from clarrays._linalg.solving_ops import CHOLESKY, LU_FACTORS, SOLVE, ZERO_PIVOTS, ExchangeRows, inverted, substituted
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._numpy.operands import as_arrays

_SINGULAR = "Singular matrix: {} has no inverse; use lstsq or pinv"
_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _solving(name: str, a: CLArray, b: CLArray, solver: Callable[[CLArray], CLArray]) -> CLArray:
    """`solver` takes matrices that are not empty. A `b` with one axis is a vector, and any other holds matrices."""
    columns = b[:, None] if b.ndim == 1 else b
    if b.ndim == 0 or columns.shape[-2] != a.shape[-1]:
        raise ValueError(f"{name}: mismatched shapes: a is {a.shape}, so b must have {a.shape[-1]} rows, not {b.shape}")
    shape = broadcast_shapes(name, [a.shape[:-2], columns.shape[:-2]]) + columns.shape[-2:]
    x = solver(columns) if math.prod(shape) else zeros(shape, a.dtype, device=a.device)
    return x[..., 0] if b.ndim == 1 else x


def solve(a: Any, b: Any) -> CLArray:
    """The `x` with `a @ x == b`, for square matrices. `b` is one vector, or matrices whose stack broadcasts.

    A singular matrix is a `LinAlgError`.
    """
    a, b = as_matrices("solve", a, b, square=True)

    def solver(columns: CLArray) -> CLArray:
        x, failed = SOLVE.broadcasting(a, columns)
        require_success(failed, "solve", _SINGULAR)
        return x

    return _solving("solve", a, b, solver)


def inv(a: Any) -> CLArray:
    """The inverse of each square matrix. A singular one is a `LinAlgError`."""
    (a,) = as_matrices("inv", a, square=True)
    if not a.size:
        return a.copy()
    inverse, failed = inverted(a)
    require_success(failed, "inv", _SINGULAR)
    return inverse


def cholesky(a: Any, /, *, upper: bool = False) -> CLArray:
    """The lower triangle `l` with `l @ l.conj().T == a`, or with `upper` its conjugate transpose.

    Only that triangle of `a` is read. A matrix that is not positive definite is a `LinAlgError`.
    """
    (a,) = as_matrices("cholesky", a, square=True)
    if not a.size:
        return a.copy()
    factor, failed = CHOLESKY(a.mT if upper else a)
    require_success(failed, "cholesky", "{} is not positive definite")
    return factor.mT if upper else factor


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> CLArray:
    """The `x` with `tensordot(a, x, x.ndim) == b`. The `axes` of `a` are first moved to its end."""
    a, b = as_arrays([a, b])
    if axes is not None:
        a = moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise LinAlgError(f"tensorsolve: the first {b.ndim} axes of shape {a.shape} must hold as much as the others")
    return solve(a.reshape(math.prod(shape), math.prod(shape)), b.reshape(b.size)).reshape(shape)


def tensorinv(a: Any, ind: int = 2) -> CLArray:
    """The inverse of `a` under `tensordot(..., ind)`. Its first `ind` axes must hold as much as the others."""
    a = asarray(a)
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}")
    first, rest = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(first), math.prod(rest))).reshape(rest + first)


def _require_no_zero_pivot(name: str, a: CLArray) -> None:
    require_success(ZERO_PIVOTS(a)[0], name, "singular matrix: {} has a zero on its diagonal")


def _transposed(name: str, a: CLArray, trans: Any) -> tuple[CLArray, bool]:
    """The matrix that SciPy's `trans` names, and whether its triangles have changed places."""
    letter = _TRANSPOSITIONS.get(trans)
    if letter is None:
        raise ValueError(f"{name}: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return a if letter == "N" else a.mT if letter == "T" else adjoint(a), letter != "N"


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> CLArray:
    """As `solve`, for the upper or `lower` triangle of `a`. It follows `scipy.linalg`, and never overwrites.

    `trans` is 1 or "T" to solve with the transpose, and 2 or "C" with the conjugate transpose.
    """
    a, b = as_matrices("solve_triangular", a, b, square=True)
    a, is_flipped = _transposed("solve_triangular", a, trans)

    def solver(columns: CLArray) -> CLArray:
        if check_finite:
            require_finite("solve_triangular", a, b)
        if not unit_diagonal:
            _require_no_zero_pivot("solve_triangular", a)
        return substituted(a, columns, lower=bool(lower) != is_flipped, unit=bool(unit_diagonal))

    return _solving("solve_triangular", a, b, solver)


def cho_solve(c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True) -> CLArray:
    """As `solve`, given a factor from `cholesky` and whether it is the lower one. It follows `scipy.linalg`."""
    c, lower = c_and_lower
    if np.any(lower) and not np.all(lower):  # SciPy's `cho_factor` gives one for each matrix of a stack
        raise ValueError("cho_solve: the factors of a stack must be all lower or all upper")
    c, b = as_matrices("cho_solve", c, b, square=True)

    def solver(columns: CLArray) -> CLArray:
        if check_finite:
            require_finite("cho_solve", c, b)
        _require_no_zero_pivot("cho_solve", c)
        first, second = (c, adjoint(c)) if np.all(lower) else (adjoint(c), c)
        return substituted(second, substituted(first, columns, lower=True), lower=False)

    return _solving("cho_solve", c, b, solver)


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[CLArray, CLArray]:
    """The LU factors of each matrix, as `scipy.linalg` gives them: `(lu, piv)`, for `lu_solve`.

    `lu` has U, and below it L without its diagonal of ones. Step k exchanged row k with row `piv[k]`. A singular matrix
    has a zero on U's diagonal, which `lu_solve` refuses.
    """
    (a,) = as_matrices("lu_factor", a)
    if not a.size:
        return a.copy(), zeros((*a.shape[:-2], min(a.shape[-2:])), INT32, device=a.device)
    if check_finite:
        require_finite("lu_factor", a)
    lu, pivots = LU_FACTORS(a)
    return lu, pivots


def lu_solve(
    lu_and_piv: tuple[Any, Any], b: Any, trans: int | str = 0, overwrite_b: bool = False, check_finite: bool = True
) -> CLArray:
    """As `solve`, given the result of `lu_factor`. It follows `scipy.linalg`, as `solve_triangular` does."""
    lu, b = as_matrices("lu_solve", lu_and_piv[0], b, square=True)
    pivots = asarray(lu_and_piv[1], device=lu.device)
    if pivots.shape != lu.shape[:-1] or (pivots.size and not is_integer(pivots.dtype)):
        raise ValueError(f"lu_solve: piv must be integers of shape {lu.shape[:-1]}, not {pivots.dtype} {pivots.shape}")
    factors, is_flipped = _transposed("lu_solve", lu, trans)

    def exchanged(x: CLArray) -> CLArray:
        stack = broadcast_shapes("lu_solve", [x.shape[:-2], lu.shape[:-2]])
        own = broadcast_view(pivots.astype(INT32, copy=False), stack + pivots.shape[-1:])
        return ExchangeRows(undoes=is_flipped)(broadcast_view(x, stack + x.shape[-2:]), own)[0]

    def solver(columns: CLArray) -> CLArray:
        if check_finite:
            require_finite("lu_solve", b)
        refuse_if(((pivots < 0) | (pivots >= lu.shape[-1])).any(), "lu_solve: piv names a row that is out of range")
        _require_no_zero_pivot("lu_solve", lu)
        x = substituted(factors, columns if is_flipped else exchanged(columns), lower=True, unit=not is_flipped)
        x = substituted(factors, x, lower=False, unit=is_flipped)
        return exchanged(x) if is_flipped else x

    return _solving("lu_solve", lu, b, solver)
