"""The functions of polynomials that need a factorisation: `poly`, `roots` and `polyfit`."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import computed_as, inferred, is_complex, is_inexact
from clarrays._core.host_reads import note_departure, refuse_if
from clarrays._core.views import has_values
from clarrays._linalg.decompositions import eigvals, qr
from clarrays._linalg.least_squares import lstsq
from clarrays._linalg.solving import inv
from clarrays._numpy.creation.conversion import array
from clarrays._numpy.creation.filled import arange, zeros
from clarrays._numpy.creation.grids import diag
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.editing import trim_zeros
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.mathematics.cumulative import diff
from clarrays._numpy.mathematics.polynomials import as_polynomials, vander, without_leading_zeros
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import sort
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._numpy.ufuncs.transcendental import exp2, log2, sqrt
from clarrays._transforms.autodiff.gradients import stop_gradient


def _inexact(x: CLArray) -> CLArray:
    return x.astype(computed_as(x.dtype) if is_inexact(x.dtype) else inferred(float, x.device), copy=False)


def poly(seq_of_zeros: Any) -> CLArray:
    """The coefficients of the polynomial with these roots, or of a square matrix's characteristic polynomial.

    Complex roots in conjugate pairs give real coefficients, but not under `jit` and `vmap`.
    """
    given = _inexact(array(seq_of_zeros, copy=None, ndmin=1))
    if given.ndim > 1 and not (given.ndim == 2 and given.shape[0] == given.shape[1] > 0):
        raise ValueError(f"poly: needs a vector or a non-empty square matrix, not shape {given.shape}")
    points = given if given.ndim == 1 else eigvals(given)
    p = zeros(len(points) + 1, points.dtype, device=points.device)
    p[0] = 1
    for count in range(1, len(p)):
        p[1 : count + 1] -= points[count - 1, ...] * p[:count]
    if is_complex(given.dtype):
        note_departure("poly")
    is_real = not is_complex(given.dtype) or (has_values(points) and (sort(points) == sort(points.conj())).all())
    p = p.real.copy() if is_real and is_complex(p.dtype) else p
    return p if points.size else p[0]


def roots(p: Any) -> CLArray:
    """The roots of a polynomial, in no fixed order. They are real if all of them and the coefficients are.

    Under `jit` and `vmap` they are always complex. Under any transform, a leading zero is a `ValueError`.
    """
    p = without_leading_zeros(_inexact(*as_polynomials("roots", p)))
    if len(p) < 2:
        return zeros(0, p.real.dtype, device=p.device)
    refuse_if(p[0] == 0, "roots: under a transform the degree is fixed, so the leading coefficient must not be zero")
    # Trailing zeros are roots at exactly zero.
    kept = trim_zeros(p, "b") if has_values(p) and not is_differentiated(p) else p
    found = eigvals(_companion(kept)) if len(kept) > 1 else kept[:0]
    found = concatenate([found, zeros(len(p) - len(kept), found.dtype, device=p.device)])
    return found.real.copy() if not is_complex(p.dtype) and has_values(found) and not found.imag.any() else found


def _companion(p: CLArray) -> CLArray:
    """A matrix whose eigenvalues are the roots, scaled by powers of two so that small roots survive beside large ones.

    Below the diagonal it has estimates of the roots' sizes: the slopes of the upper hull of log |p|.
    """
    heights, powers = log2(abs(stop_gradient(p))), arange(len(p), dtype=p.real.dtype, device=p.device)
    slopes = (heights[1:] - heights[:-1, None]) / (powers[1:] - powers[:-1, None])
    is_ahead = powers[1:] > powers[:-1, None]
    steepest = maximum.accumulate(where(is_ahead & (abs(p[1:]) > 0), slopes, -math.inf)[:, ::-1], 1)[:, ::-1]
    sizes = where(is_ahead & (abs(p[:-1, None]) > 0), steepest, math.inf).min(0)
    sizes = where(isfinite(sizes), sizes, where(isfinite(sizes), sizes, 0).min())  # for roots at zero
    exponents = concatenate([powers[:1], rint(sizes[:-1].cumsum())])
    matrix = diag(exp2(diff(exponents)), -1).astype(p.dtype, copy=False)
    half = rint(exponents / 2)  # in two steps, as the whole factor may overflow
    matrix[0] = -(p[1:] * exp2(-half)) / p[0] * exp2(half - exponents)
    return matrix


def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: bool = False, w: Any = None, cov: bool | str = False
) -> Any:
    """The polynomial of degree `deg` that fits the points `(x, y)` by least squares, for each column of `y`.

    `w` weighs the residuals. `full` adds the other results of `linalg.lstsq`, and `rcond`. `cov` adds the coefficients'
    covariance, scaled by the residuals unless it is "unscaled". `jit` and `vmap` give no `RankWarning`.
    """
    # Where there is no float64, other numbers become float32, whose cutoff would drop terms that NumPy fits.
    is_narrow = getattr(x, "dtype", None) in (np.float16, np.float32, np.complex64)
    x, y, *weights = (
        each.astype(result_type(each, 0.0), copy=False) for each in as_arrays([x, y, w][: 2 + (w is not None)])
    )
    if (count := int(deg) + 1) < 1:
        raise ValueError(f"polyfit: the degree must not be negative, but is {deg}")
    if (
        x.ndim != 1
        or not x.size
        or y.ndim > 2
        or y.shape[:1] != x.shape
        or any(each.shape != x.shape for each in weights)
    ):
        shapes = ", ".join(str(each.shape) for each in (x, y, *weights))
        raise TypeError(f"polyfit: needs a non-empty vector x, with a row of y and any weight for each, not {shapes}")
    if cov and cov != "unscaled" and not full and len(x) <= count:
        raise ValueError(f"polyfit: scaling the covariance takes more than {count} points, not {len(x)}")
    basis, per_row = vander(x, count), (..., *[None] * (y.ndim - 1))
    if rcond is None and is_narrow:
        rcond = len(x) * float(np.finfo(computed_as(x.dtype)).eps)
    for weight in weights:
        basis, y = basis * weight[:, None], y * weight[per_row]
    # Columns of one length make the problem far better conditioned. Their squares could leave float32's range.
    largest = abs(stop_gradient(basis)).max(0)
    scale = largest * sqrt(((basis / largest) ** 2).sum(0))
    basis = basis / scale
    scaled, residuals, rank, values = lstsq(basis, _inexact(y), rcond)
    p = scaled / scale[per_row]
    if full:
        return p, residuals, rank, values, len(x) * float(np.finfo(float).eps) if rcond is None else rcond
    if has_values(rank) and rank != count:
        warnings.warn("polyfit: the fit may be poorly conditioned; lower the degree", np.exceptions.RankWarning, 2)
    if not cov:
        return p
    variance = 1 if cov == "unscaled" else (abs(y - basis @ scaled) ** 2).sum(0) / (len(x) - count)
    q, r = qr(basis)  # the inverse of basis.T @ basis would lose twice the digits
    root = inv(r)
    inverse = root @ inv(q.T @ q) @ root.T if is_complex(q.dtype) else root @ root.T
    return p, (inverse / scale[:, None] / scale)[per_row] * variance
