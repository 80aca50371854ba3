"""`pinv`, `lstsq`, `matrix_rank` and `cond`, which judge a matrix by its singular values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, INT64
from clarrays._core.layout import broadcast_shapes
from clarrays._core.views import broadcast_view, has_values
from clarrays._linalg.checks import as_matrices
from clarrays._linalg.decompositions import svd, svdvals
from clarrays._linalg.matrix_parts import conjugate, hermitian_from_lower
from clarrays._linalg.norms import matrix_norm
from clarrays._linalg.pseudo_inverse import Parts, pseudo_inverse, shortest_solution
from clarrays._linalg.solving_ops import inverted
from clarrays._numpy.conversion import asarray
from clarrays._numpy.creation import zeros
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import stop_gradient

_UNSET: Any = object()


def _decomposed(a: CLArray, cutoff: Any) -> tuple[Parts, CLArray, CLArray]:
    """The constant parts, the singular values, and whether each is above `cutoff` times the largest."""
    u, values, vh = svd(a, full_matrices=False)
    counts = values > _for_each(cutoff, values) * values[..., :1]
    reciprocals = where(counts, 1 / where(counts, values, 1), 0)
    return stop_gradient(Parts(u, reciprocals, where(counts, 0, values), vh)), values, counts


def _for_each(tolerance: Any, values: CLArray) -> CLArray:
    return asarray(tolerance, values.dtype, device=values.device)[..., None]


def _rounding(a: CLArray) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _default_cutoff(a: CLArray, numpys: float) -> float:
    """NumPy's suit the float64 that it computes in. In float32, the cutoff is just above the errors of `svd`."""
    limits = np.finfo(a.dtype)
    return numpys if limits.bits == 64 else 4 * math.sqrt(max(a.shape[-2:])) * float(limits.eps)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> CLArray:
    """The pseudo-inverse of each matrix. Singular values up to `rcond` times the largest count as zero.

    By default that is 1e-15, or in float32 4ε times the root of the longer side. `rtol` is another name for it, with
    which None means ε times the longer side.
    """
    (a,) = as_matrices("pinv", a, square=hermitian)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("pinv: `rtol` and `rcond` can't be both set")
    if rcond is None:
        rcond = _default_cutoff(a, 1e-15) if rtol is _UNSET else _rounding(a) if rtol is None else rtol
    a = hermitian_from_lower(a) if hermitian else a
    inverse: CLArray = pseudo_inverse(a, _decomposed(a, rcond)[0])
    return inverse


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[CLArray, CLArray, CLArray, CLArray]:
    """The shortest `x` that minimises `|a @ x - b|`, the squared residuals, the rank of `a`, and its singular values.

    Those up to `rcond` times the largest count as zero: by default ε times the longer side, or in float32 as in `pinv`.
    The residuals are empty unless `a` is tall and, outside `jit` and `vmap`, of full rank. It takes stacks too.
    """
    a, b = as_matrices("lstsq", a, b)
    columns = b[:, None] if b.ndim == 1 else b
    if not b.ndim or columns.shape[-2] != a.shape[-2]:
        raise LinAlgError(f"lstsq: Incompatible dimensions: a is {a.shape}, and b is {b.shape}")
    stack = broadcast_shapes("lstsq", [a.shape[:-2], columns.shape[:-2]])
    a, columns = (broadcast_view(x, stack + x.shape[-2:]) for x in (a, columns))
    rcond = _default_cutoff(a, _rounding(a)) if rcond is None else rcond
    cutoff = rcond if 0 <= rcond < 1 else float(np.finfo(a.dtype).eps) / 2
    parts, values, counts = _decomposed(a, cutoff)
    x, rank = shortest_solution(a, columns, parts), counts.sum(-1, INT32)
    if a.shape[-2] > a.shape[-1] and (not has_values(rank) or (rank == a.shape[-1]).all()):
        errors = columns - a @ x
        residuals = (errors * conjugate(errors)).real.sum(-2)
    else:
        residuals = zeros(0, values.dtype, device=a.device)
    return x[..., 0] if b.ndim == 1 else x, residuals, rank, values


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> CLArray:
    """How many singular values of each matrix are above `tol`, or above `rtol` times the largest.

    By default `rtol` is ε times the longer side.
    """
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: `tol` and `rtol` can't be both set")
    a = asarray(A)
    if a.ndim < 2:
        return a.any().astype(INT64)
    values = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        relative = max(a.shape[-2:]) * float(np.finfo(values.dtype).eps) if rtol is None else rtol
        return (values > _for_each(relative, values) * values[..., :1]).sum(-1)
    return (values > _for_each(tol, values)).sum(-1)


def cond(x: Any, p: Any = None) -> CLArray:
    """The condition number of each matrix in the norm `p`, the 2-norm by default. It is inf for a singular one."""
    by_values = p in (None, 2, -2)
    (x,) = as_matrices("cond", x, square=not by_values)
    if not math.prod(x.shape[-2:]):
        raise LinAlgError("cond is not defined on empty arrays")
    if by_values or not x.size:
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        inverse, failed = inverted(x)
        ratio = where(failed == 0, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p), math.nan)
    return where(isnan(ratio) & ~isnan(x).any((-2, -1)), math.inf, ratio)
