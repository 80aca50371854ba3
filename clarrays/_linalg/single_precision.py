"""The rank and pseudo-inverse of a float32 matrix whose small singular values are lost in the errors of its `svd`.

NumPy turns to float64, which a device may lack. Here the columns are scaled to one length, so that their units do not
matter, and what nearly cancels among them is measured again by a product with more digits.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._linalg.decompositions import eigh, qr, svd
from clarrays._linalg.matrix_parts import adjoint, diagonal_of, steps_above_diagonal, unit_scale
from clarrays._linalg.solving_ops import substituted
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._numpy.ufuncs.transcendental import log2, sqrt
from clarrays._primitives.map.op import where

EPSILON = float(np.finfo(np.float32).eps)


class Factors(NamedTuple):
    """The pseudo-inverse of a tall matrix is `right @ adjoint(left)`. Both have zeros in the columns past its rank."""

    left: CLArray  # whose other columns are orthonormal
    right: CLArray
    null: CLArray  # projects onto the directions that were dropped


def _extra_bits(terms: int) -> int:
    """So many products of two numbers of this many bits add up exactly, complex ones too."""
    return max((23 - (terms - 1).bit_length()) // 2, 0)


def split_product(a: CLArray, b: CLArray) -> tuple[CLArray, CLArray]:
    """`a @ b` as an exact part and a small rest. The exact part is the product of the factors' leading bits."""
    steps = 2.0 ** _extra_bits(a.shape[-1])

    def leading(x: CLArray, axis: int) -> CLArray:
        scale = unit_scale(x, (axis,))
        return rint(x * scale * steps) * (1 / steps) * (1 / scale)

    balance = unit_scale(a, (-2,))
    a, b = a * balance, b * (1 / balance.mT)
    left, right = leading(a, -1), leading(b, -2)
    return left @ right, left @ (b - right) + (a - left) @ b


def factored(a: CLArray, cutoff: CLArray, is_default: bool) -> tuple[Factors, CLArray]:
    """The factors of a tall matrix, and which of their columns count. `cutoff` has a last axis of length one.

    It drops each column that is no longer than `cutoff` times the longest. By default it also drops a combination of
    columns that is zero but for the rounding of their elements. A given cutoff may be as low as can be measured.
    """
    n = a.shape[-1]
    rough = unit_scale(a, (-2,))
    lengths = sqrt((abs(a * rough) ** 2).sum(-2, keepdims=True)) / rough
    is_negligible = lengths <= cutoff[..., None] * lengths.max(-1, keepdims=True)
    scale = unit_scale(where(is_negligible, lengths.max(-1, keepdims=True), lengths), (-2,))
    even = where(is_negligible, 0, a * scale)

    v = adjoint(svd(even, full_matrices=False).Vh)
    exact, rest = split_product(even, v)
    q, r = qr(exact + rest)  # the diagonal has the singular values, with errors far below ε times the largest
    sizes, noise = abs(diagonal_of(r)), 4 * math.sqrt(n) * EPSILON
    if is_default:
        # Rounding moves each column by about ε/4 of its length, and more where many terms made an element.
        spans = sqrt((abs(where(is_negligible, 1, lengths * scale).mT * v) ** 2).sum(-2))
        least = where(_may_be_gram(a), noise * sizes[..., :1], math.sqrt(n) * EPSILON / 2 * spans)
    else:
        least = cutoff.clip(noise / 2.0 ** _extra_bits(n), noise) * sizes[..., :1]
    counts = (sizes <= least).cumsum(-1) == 0
    rows, columns = counts[..., None], counts[..., None, :]

    identity = (steps_above_diagonal(r) == 0).astype(a.dtype)
    inverse = v @ substituted(where(columns, r, identity), where(rows, where(columns, identity, r), 0), lower=False)
    free = _separated(where(columns, 0, v - inverse), scale, counts) * scale.mT
    right, null = _shortest(where(columns, inverse * scale.mT, 0), free, identity)
    return Factors(where(columns, q, 0), right, null), counts


def _may_be_gram(a: CLArray) -> CLArray | bool:
    """Whether it is Hermitian but for rounding, as a covariance is, whose elements carry the errors of long sums."""
    if a.shape[-2] != a.shape[-1]:
        return False
    return (abs(a - adjoint(a)).max((-2, -1)) <= 16 * EPSILON * abs(a).max((-2, -1)))[..., None]


def _separated(free: CLArray, scale: CLArray, counts: CLArray) -> CLArray:
    """Another basis of the null space, in the first columns, whose vectors keep to columns of like `scale` if they can.

    Rounding's traces in the other columns are removed, since undoing the scale could make them the largest elements.
    """
    heights = log2(scale.max(-1, keepdims=True) / scale)
    heights = heights / maximum(heights.max(-1, keepdims=True), 1)
    last = where((steps_above_diagonal(free) == 0) & counts[..., None], 2, (adjoint(free) * heights) @ free)
    turned = free @ eigh(last).eigenvectors
    return where((abs(turned) < 8 * EPSILON) | counts[..., None, ::-1], 0, turned)


def _shortest(solutions: CLArray, free: CLArray, identity: CLArray) -> tuple[CLArray, CLArray]:
    """The solutions without their parts along the columns of `free`, and the projection onto those."""
    free = free * unit_scale(free, (-2,))
    q, r = qr(free)
    is_spare = diagonal_of(r)[..., None, :] == 0
    q = where(is_spare, 0, q)
    shares = substituted(where(is_spare | is_spare.mT, identity, r), adjoint(q), lower=False)
    # Multiples of `free` leave the fit as it is, where those of the rounded `q` would not. Once leaves a trace.
    for _ in range(2):
        solutions = solutions - free @ (shares @ solutions)
    return solutions, q @ adjoint(q)
