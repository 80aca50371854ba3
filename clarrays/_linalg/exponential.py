"""`expm`, by scaling, a Padé approximant and squaring (Higham, 2005)."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import real_part
from clarrays._core.views import has_values
from clarrays._linalg.checks import as_matrices
from clarrays._linalg.matrix_parts import adjoint, steps_above_diagonal, unit_scale
from clarrays._linalg.solving_ops import SOLVE
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import eye, zeros_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ufuncs.arithmetic import ceil
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._numpy.ufuncs.transcendental import exp, exp2, log2
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.control_flow.functions import while_loop
from clarrays._transforms.custom_rules.decorator import custom_vjp

# By the size of a real number: the approximant's degree, and the largest norm at which it is exact to rounding.
_DEGREES = {4: (7, 3.9), 8: (13, 5.3)}


def expm(A: Any) -> CLArray:
    """The exponential of each square matrix, as in `scipy.linalg`. One that is not finite gives NaN."""
    a = asarray(A)
    (a,) = as_matrices("expm", a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a, square=True)
    if a.shape[-1] == 1 or not a.size:
        return exp(a)
    is_lower = _is_upper(a.mT)  # as an upper triangle, it keeps its zeros through the pivoting
    result = _exponential(where(is_lower, a.mT, a))
    return where(is_lower, result.mT, result)


def _is_upper(a: CLArray) -> CLArray:
    return ((a == 0) | (steps_above_diagonal(a) >= 0)).all((-2, -1), keepdims=True)


@custom_vjp
def _exponential(a: CLArray) -> CLArray:
    degree, reach = _DEGREES[real_part(a.dtype).itemsize]
    halvings = ceil(log2(maximum(_growth(stop_gradient(a)) / reach, 1)))
    above = steps_above_diagonal(a)
    is_known = isfinite(halvings) & _is_upper(a) & ((above <= 0) | _is_upper(a.mT))

    def mended(power: CLArray, left: CLArray) -> CLArray:
        """A triangle's diagonal is known at every step, and squaring would lose its small entries beside the large."""
        return where(is_known, where(above == 0, exp(a * exp2(-maximum(left, 0))), 0), power)

    def square(state: tuple[CLArray, CLArray]) -> tuple[CLArray, CLArray]:
        power, left = state
        return mended(where(left > 0, power @ power, power), left - 1), left - 1

    def goes_on(state: tuple[CLArray, CLArray]) -> CLArray:
        return (state[1] > 0).any()

    state = mended(_pade(a * exp2(-halvings), degree), halvings), where(isfinite(halvings), halvings, 0)
    if not has_values(halvings):
        return while_loop(goes_on, square, state)[0]
    for _ in range(int(state[1].max())):  # a traced body would build kernels for each size
        state = square(state)
    return state[0]


def _growth(a: CLArray) -> CLArray:
    """A bound on the k-th root of the norm of |a|^k, for the powers that the approximant leaves out.

    It can be far below the norm of `a`, by which a matrix with a large corner would be halved until it lost its digits.
    """
    scale = unit_scale(a, (-2, -1))
    sizes = abs(a * scale)
    sums, roots = sizes.sum(-2, keepdims=True), []
    for power in range(2, 6):
        sums = sums @ sizes
        largest = sums.max(-1, keepdims=True)
        roots.append(maximum(largest, float(np.finfo(sizes.dtype).tiny)) ** (1 / power))
    return maximum(*roots[-2:]) / scale


def _pade(a: CLArray, degree: int) -> CLArray:
    factors = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    second = a @ a
    fourth = second @ second
    powers = [eye(a.shape[-1], dtype=a.dtype, device=a.device), second, fourth, fourth @ second]

    def in_squares(own: Sequence[float]) -> CLArray:
        low = reduce(operator.add, map(operator.mul, own, powers))
        return low + powers[3] @ reduce(operator.add, map(operator.mul, own[4:], powers[1:])) if own[4:] else low

    even, odd = in_squares(factors[::2]), a @ in_squares(factors[1::2])
    return SOLVE(even - odd, even + odd)[0]


def _backward(a: CLArray, gradient: CLArray) -> tuple[CLArray]:
    """The derivative of a matrix function in a direction is a corner of its value on [[a, direction], [0, a]]."""
    n, scale = a.shape[-1], unit_scale(stop_gradient(gradient), (-2, -1))
    rows = concatenate([a, adjoint(gradient) * scale], -1), concatenate([zeros_like(a), a], -1)
    return (adjoint(_exponential(concatenate(rows, -2))[..., :n, n:]) / scale,)


_exponential.defvjp(lambda a: (_exponential(a), a), _backward)
