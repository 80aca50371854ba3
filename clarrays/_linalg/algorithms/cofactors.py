"""Cofactors and their derivatives of any order, by sums that never divide by a pivot.

Elimination with complete pivoting gives a = X D Y at any rank, where X and Y are well conditioned and D is diagonal.
Then det(a + e) = ±det(D + X⁻¹ e Y⁻¹), and each derivative at D is a sum of minors times products of the other pivots.
"""

from __future__ import annotations

import itertools
from typing import Any

from clarrays._core.array import CLArray
from clarrays._linalg.algorithms import lu
from clarrays._linalg.matrix_parts import diagonal_of, identities, new, new_zeros
from clarrays._numpy.mathematics.cumulative import cumsum
from clarrays._numpy.mathematics.einsum import einsum
from clarrays._numpy.ufuncs.arithmetic import ldexp, rint
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._numpy.ufuncs.transcendental import log2
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.map.filling import counting
from clarrays._primitives.map.op import where


def cofactors(a: CLArray, *directions: CLArray) -> CLArray:
    """The cofactors of `a`, differentiated once in each direction. Each multiplies the memory by n."""
    x, pivots, y = _eliminated(a)
    identity, axes = identities(a, *a.shape[1:]), range(len(directions) + 1)
    left, right = lu.solution(x, identity)[0], lu.solution(y, identity)[0]
    moved = [left @ direction.copy() @ right for direction in directions]
    weights, total, stack = _products_without(pivots, len(axes)), new_zeros(a, *a.shape[1:]), len(axes)
    for columns in itertools.permutations(axes):  # Leibniz's formula for a minor, whose first row is left open
        operands: list[Any] = [weights, [stack, *axes]]
        for row, factor in enumerate(moved, 1):
            operands += factor, [stack, row, columns[row]]
        term = einsum(*operands, [stack, 0, columns[0]] if columns[0] else [stack, 0])
        target = total if columns[0] else diagonal_of(total)
        target += -term if sum(i > j for i, j in itertools.combinations(columns, 2)) % 2 else term
    sign = lu.determinant(x)[1] * lu.determinant(y)[1]
    return sign[:, None, None] * (left.mT @ total @ right.mT)


def _eliminated(a: CLArray) -> tuple[CLArray, CLArray, CLArray]:
    """X, the diagonal of D, and Y. The two are permuted triangles, with ones for the pivots."""
    n, places = a.shape[-1], counting(a.device, a.shape[-1])
    x, pivots, y = new(a, n, n), new(a, n), new(a, n, n)
    rest, is_done = a.copy(), new_zeros(a, n, n, dtype=bool)
    for step in range(n):
        largest = where(is_done, -1, abs(rest)).reshape(len(a), -1).argmax(-1, keepdims=True)
        i, j = largest // n, largest % n
        row, column = gather(rest.mT[:, :, None], [i[:, None]])[..., 0], gather(rest[:, :, None], [j[:, None]])[..., 0]
        pivots[:, step : step + 1] = pivot = gather(row[:, None], [j])
        divisor, is_row, is_column = where(pivot == 0, 1, pivot), places == i, places == j
        x[:, :, step], y[:, step] = where(is_row, 1, column / divisor), where(is_column, 1, row / divisor)
        is_done |= is_row[:, :, None] | is_column[:, None]
        rest = where(is_done, 0, rest - x[:, :, step, None] * row[:, None])
    return x, pivots, y


def _products_without(pivots: CLArray, count: int) -> CLArray:
    """For each `count` places the product of the other pivots, or zero if a place is named twice.

    Powers of two are kept apart, so only a product that is itself out of range overflows.
    """
    n, is_zero = pivots.shape[-1], pivots == 0
    factors = where(is_zero, 1, pivots)
    sizes = abs(factors)
    reached = rint(cumsum(where(isfinite(sizes), log2(sizes), 0), -1)).astype("int32")
    powers = reached.copy()
    powers[:, 1:] -= reached[:, :-1]
    factors = factors / sizes * ldexp(sizes, -powers)  # every running product of these is near 1
    product, power, zeros = factors.prod(-1), reached[:, -1], is_zero.sum(-1)
    places, is_repeated = counting(pivots.device, n), False
    for axis in range(count):
        own = (slice(None), *[None] * axis)
        product, power = product[..., None] / factors[own], power[..., None] - powers[own]
        zeros = zeros[..., None] - is_zero[own]
    for first, second in itertools.combinations(range(count), 2):
        is_repeated = is_repeated | (places.reshape(n, *[1] * first) == places.reshape(n, *[1] * second))
    return where((zeros != 0) | is_repeated, 0, product * ldexp(sizes.dtype.type(1), power))
