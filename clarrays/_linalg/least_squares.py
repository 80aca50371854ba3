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
from clarrays._linalg.matrix_parts import adjoint, conjugate, hermitian_from_lower, unit_scale
from clarrays._linalg.norms import matrix_norm, vector_norm
from clarrays._linalg.pseudo_inverse import Parts, is_wide, pseudo_inverse, shortest_solution, unexplained
from clarrays._linalg.single_precision import EPSILON, Factors, factored
from clarrays._linalg.solving_ops import inverted
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import ones, zeros
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.control_flow import functions as control_flow
from clarrays._transforms.custom_rules.rules import needs_rules

_UNSET: Any = object()
_DOUBLE_EPSILON = float(np.finfo(np.float64).eps)
_WELL_CONDITIONED = 32  # up to this ratio of its singular values, a float32 `svd` is accurate enough
_MOST_ROTATED = 32  # columns. Up to here `svd` rotates them, which finds small values that come from short columns


def _decomposed(a: CLArray, cutoff: Any, is_default: bool) -> tuple[Parts, CLArray, CLArray]:
    """As constants: the parts, the singular values, and which count, at most those above `cutoff` times the largest."""
    # Under a derivative, `svd` would take values that are close for equal ones, and tiny ones for zeros.
    tall = stop_gradient(a.mT if is_wide(a) else a)
    u, values, vh = svd(tall, full_matrices=False)
    cutoff = stop_gradient(_for_each(cutoff, values))
    counts = values > cutoff * values[..., :1]
    parts = _parts(u, values, vh, counts)
    if np.finfo(a.dtype).bits == 32 and a.size:
        parts, counts = _in_single_precision(tall, values, cutoff, is_default, parts, counts)
    return parts, values, counts


def _parts(u: CLArray, values: CLArray, vh: CLArray, counts: CLArray) -> Parts:
    reciprocals, columns = where(counts, 1 / where(counts, values, 1), 0), counts[..., None, :]
    factors = Factors(
        where(columns, u, 0), adjoint(vh) * reciprocals[..., None, :], where(columns, 0, adjoint(vh)) @ vh
    )
    return Parts(u, reciprocals, where(counts, 0, values), vh, factors)


def _in_single_precision(
    a: CLArray, values: CLArray, cutoff: CLArray, is_default: bool, parts: Parts, counts: CLArray
) -> tuple[Parts, CLArray]:
    """Better `parts` and `counts` for each matrix in which `svd` may have taken its own errors for singular values."""
    is_in_doubt = (cutoff < 4 * math.sqrt(a.shape[-2]) * EPSILON) & (
        values[..., -1:] * _WELL_CONDITIONED < values[..., :1]
    )

    def measured() -> tuple[Parts, CLArray]:
        factors, own = factored(a, cutoff, is_default)
        # The inverse's longest column shows a last value below the cutoff, which the errors of `svd` may have raised.
        is_low = vector_norm(factors.right * (cutoff * values[..., :1])[..., None], axis=-2).max(-1, keepdims=True) > 1
        kept = counts & ~(is_in_doubt & is_low & (own.cumsum(-1) == own.sum(-1, keepdims=True)))
        plain = _parts(parts.u, values, parts.vh, kept)
        # Only a decomposition of the matrix itself can drop a value that is real but below the cutoff.
        is_cut = (kept < own).any(-1, keepdims=True) & ((cutoff >= EPSILON) | (a.shape[-1] <= _MOST_ROTATED))
        is_better = is_in_doubt & ~is_cut
        chosen = Factors(*(where(is_better[..., None], *pair) for pair in zip(factors, plain.factors, strict=True)))
        return plain._replace(factors=chosen, dropped=where(is_better, 0, plain.dropped)), where(is_better, own, kept)

    if has_values(found := is_in_doubt.any()):
        return measured() if found else (parts, counts)
    better: tuple[Parts, CLArray] = control_flow.cond(found, measured, lambda: (parts, counts))
    return better


def _scale_of(x: CLArray, axes: tuple[int, ...]) -> CLArray:
    """The rules of the gradients take up to the fourth power of an inverse, so they get operands of about 1."""
    return unit_scale(stop_gradient(x), axes) if x.size else ones((1, 1), x.real.dtype, device=x.device)


def _for_each(tolerance: Any, values: CLArray) -> CLArray:
    return asarray(tolerance, values.dtype, device=values.device)[..., None]


def _rounding(a: CLArray) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> CLArray:
    """The pseudo-inverse of each matrix. Singular values up to `rcond` times the largest count as zero.

    By default that is 1e-15, and in float32, columns that are dependent but for their rounding count as dependent.
    `rtol` is another name for it, with which None means ε times the longer side.
    """
    (a,) = as_matrices("pinv", a, square=hermitian)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("pinv: `rtol` and `rcond` can't be both set")
    is_default = rcond is None and rtol is _UNSET
    if rcond is None:
        rcond = 1e-15 if is_default else _rounding(a) if rtol is None else rtol
    a = hermitian_from_lower(a) if hermitian else a
    scale = _scale_of(a, (-2, -1))
    a = a * scale
    inverse: CLArray = pseudo_inverse(a, _decomposed(a, rcond, is_default)[0])
    return inverse * scale


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[CLArray, CLArray, CLArray, CLArray]:
    """The shortest `x` that minimises `|a @ x - b|`, the squared residuals, the rank of `a`, and its singular values.

    Those up to `rcond` times the largest count as zero: by default float64's ε times the longer side, and in float32
    also as in `pinv`. The residuals are empty unless `a` is tall and, outside `jit` and `vmap`, of full rank. It takes
    stacks too.
    """
    a, b = as_matrices("lstsq", a, b)
    columns = b[:, None] if b.ndim == 1 else b
    if not b.ndim or columns.shape[-2] != a.shape[-2]:
        raise LinAlgError(f"lstsq: Incompatible dimensions: a is {a.shape}, and b is {b.shape}")
    stack = broadcast_shapes("lstsq", [a.shape[:-2], columns.shape[:-2]])
    a, columns = (broadcast_view(x, stack + x.shape[-2:]) for x in (a, columns))
    is_default = rcond is None or not 0 <= rcond < 1  # which is LAPACK's way to ask for the machine's precision
    cutoff = _DOUBLE_EPSILON * (max(a.shape[-2:]) if rcond is None else 0.5) if is_default else rcond
    scale, scale_of_b = _scale_of(a, (-2, -1)), _scale_of(columns, (-2,))
    scaled = a * scale
    parts, values, counts = _decomposed(scaled, cutoff, is_default)
    x = shortest_solution(scaled, columns * scale_of_b, parts) * (scale / scale_of_b)
    rank, values = counts.sum(-1, INT32), (svdvals(scaled) if needs_rules([scaled]) else values) / scale[..., 0]
    if a.shape[-2] > a.shape[-1] and (not has_values(rank) or (rank == a.shape[-1]).all()):
        errors = unexplained(columns, a @ x, parts)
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
    values = svd(stop_gradient(a), compute_uv=False, hermitian=hermitian)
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
