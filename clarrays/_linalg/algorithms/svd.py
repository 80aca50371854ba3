"""The thin singular value decomposition, of matrices with at least as many rows as columns.

A small one has its columns rotated until they are orthogonal. For a large one, with a = QR, the singular values and
vectors of R are the eigenvalues and eigenvectors of [[0, R], [R*, 0]]. Unlike R* R, that matrix loses no digits.
"""

from __future__ import annotations

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, real_part
from clarrays._linalg.algorithms.eigh import largest_of_scaled, work_of_rotations
from clarrays._linalg.algorithms.qr import qr
from clarrays._linalg.matrix_parts import (
    adjoint,
    diagonal_of,
    failure_numbers,
    new,
    new_zeros,
    scaled_or_zero,
    unit_scale,
)
from clarrays._numpy.ufuncs.logic import isnan, maximum
from clarrays._primitives.factor.calls import launch
from clarrays._primitives.factor.forms import small_form
from clarrays._primitives.map.op import where

_LARGEST_SMALL, _MOST_SMALL_ROWS = 48, 256
_REGISTERS = 48


def svd(a: CLArray, has_vectors: bool) -> list[CLArray]:
    """The descending singular values, the `failure_numbers` of the matrices that are not finite, and any U and V*."""
    _, m, n = a.shape
    form = small_form(a.device, a.dtype, m + n * has_vectors, n, _REGISTERS, spreads=True, m=m, n=n)
    if form and n <= _LARGEST_SMALL and m <= _MOST_SMALL_ROWS:
        results = {"singular_values": new(a, n, dtype=real_part(a.dtype)), "failed": new(a, dtype=INT64)}
        results |= {"u": new(a, m, n), "vh": new(a, n, n)} if has_vectors else {}
        sizes, work = {"m": m, "n": n}, work_of_rotations(a)
        launch("small_svd", "small_svd", form, {"a": a}, results, sizes, work=work, has_vectors=has_vectors)
        return list(results.values())
    scale = unit_scale(a, (1, 2))
    scaled = scaled_or_zero(a, scale)
    if m > n:
        *q, r = qr(scaled, "reduced" if has_vectors else "r")
        values, _, *vectors = svd(r, has_vectors)
        vectors = [q[0] @ vectors[0], vectors[1]] if has_vectors else []
    else:
        values, *vectors = _of_square(scaled, has_vectors)
    return [values / scale[:, 0], failure_numbers(isnan(scale[:, 0, 0])), *vectors]


def _of_square(a: CLArray, has_vectors: bool) -> list[CLArray]:
    count, n, _ = a.shape
    both = new_zeros(a, 2 * n, 2 * n)
    both[:, :n, n:], both[:, n:, :n] = a, adjoint(a)
    values, *vectors = largest_of_scaled(both, n, has_vectors)
    values = maximum(values[:, ::-1], 0)
    if not has_vectors:
        return [values]
    # The halves of the vectors are orthogonal only to about ε‖a‖ / σ. Mending that, largest σ first, moves a by ε‖a‖.
    q, r = qr(vectors[0][..., ::-1].reshape(2 * count, n, n), "reduced")
    halves = where(diagonal_of(r).real[:, None] < 0, -q, q).reshape(count, 2, n, n)
    return [values, halves[:, 0], adjoint(halves[:, 1])]
