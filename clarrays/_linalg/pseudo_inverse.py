"""The pseudo-inverse and its product with a matrix, from a singular value decomposition, with their gradients.

The gradients go round the singular vectors, which have none where two values are equal. So the decomposition is a
constant, and each rule is written in terms of the matrix and of functions that have such a rule themselves.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._linalg.matrix_parts import adjoint, conjugate
from clarrays._linalg.single_precision import Factors, split_product
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.custom_rules.decorator import custom_vjp


class Parts(NamedTuple):
    """A thin decomposition of the matrix, or of its transpose if it is wide, and the factors of that one's inverse.

    Each singular value is in at most one of the two vectors, and has a zero in the other.
    """

    u: CLArray
    reciprocals: CLArray
    dropped: CLArray
    vh: CLArray
    factors: Factors


def is_wide(a: CLArray) -> bool:
    return a.shape[-2] < a.shape[-1]


def _two_factors(a: CLArray, parts: Parts) -> tuple[CLArray, CLArray]:
    left, right, _ = parts.factors
    return (conjugate(left), right.mT) if is_wide(a) else (right, adjoint(left))


@custom_vjp
def pseudo_inverse(a: CLArray, parts: Parts) -> CLArray:
    first, second = _two_factors(a, parts)
    return first @ second


@custom_vjp
def shortest_solution(a: CLArray, b: CLArray, parts: Parts) -> CLArray:
    first, second = _two_factors(a, parts)
    x = first @ (second @ b)
    if np.finfo(a.dtype).bits == 64 or not (a.size and b.size):
        return x
    exact, rest = split_product(a, x)  # a step of refinement wins back digits that NumPy has from float64
    return x + first @ (second @ (b - exact - rest))


@custom_vjp
def _series(first: CLArray, left: CLArray, right: CLArray, parts: Parts) -> CLArray:
    """The sum of left^k first right^k, where those two are the squared reciprocals and dropped values in V's basis."""
    vh, ratios = parts.vh, parts.reciprocals[..., None] * parts.dropped[..., None, :]
    return adjoint(vh) @ (vh @ first @ adjoint(vh) / (1 - ratios**2)) @ vh


def _with_value(value: CLArray, rough: CLArray) -> CLArray:
    """`rough` has the right derivatives, but its own value is noisy."""
    return value + (rough - stop_gradient(rough))


def unexplained(b: CLArray, fit: CLArray, parts: Parts) -> CLArray:
    """`b - fit`, for its least-squares fit by a tall matrix. The terms of that may have been far larger than `b`."""
    basis, fixed = parts.factors.left, stop_gradient(b)
    return _with_value(fixed - basis @ (adjoint(basis) @ fixed), b - fit)


def _gradient_of_inverse(a: CLArray, inverse: CLArray, gradient: CLArray, parts: Parts) -> CLArray:
    """By Golub and Pereyra's formula, in an order that never makes a square of the longer side."""
    if is_wide(a):
        return _gradient_of_inverse(a.mT, inverse.mT, gradient.mT, parts).mT
    back, null = adjoint(inverse), parts.factors.null
    left = adjoint(gradient) @ (inverse @ back)
    left = unexplained(left, a @ (inverse @ left), parts)
    right = back @ (inverse @ (adjoint(gradient) @ _with_value(null, -inverse @ a)))
    of_null_space = where(null.any((-2, -1), keepdims=True), right + _through_dropped(a, inverse, gradient, parts), 0)
    return left + of_null_space - back @ (gradient @ back)


def _through_dropped(a: CLArray, inverse: CLArray, gradient: CLArray, parts: Parts) -> CLArray:
    """What that formula leaves out if the dropped values are not zero, as their vectors turn towards the others."""
    rest = _with_value((parts.u * parts.dropped[..., None, :]) @ parts.vh, a - a @ (inverse @ a))
    back, turn = adjoint(inverse), inverse @ adjoint(gradient)
    squared = inverse @ back
    total = _series(squared @ ((gradient + turn @ adjoint(rest)) @ rest), squared, adjoint(rest) @ rest, parts)
    return back @ total + rest @ adjoint(total + turn) @ squared


def _forward_of_inverse(a: CLArray, parts: Parts) -> tuple[CLArray, Any]:
    inverse = pseudo_inverse(a, parts)
    return inverse, (a, inverse, parts)


def _backward_of_inverse(residuals: Any, gradient: CLArray) -> tuple[CLArray, None]:
    a, inverse, parts = residuals
    return _gradient_of_inverse(a, inverse, gradient, parts), None


def _forward_of_solution(a: CLArray, b: CLArray, parts: Parts) -> tuple[CLArray, Any]:
    return shortest_solution(a, b, parts), (a, b, parts)


def _backward_of_solution(residuals: Any, gradient: CLArray) -> tuple[CLArray, CLArray, None]:
    a, b, parts = residuals
    inverse = pseudo_inverse(a, parts)
    return _gradient_of_inverse(a, inverse, gradient @ adjoint(b), parts), adjoint(inverse) @ gradient, None


def _forward_of_series(first: CLArray, left: CLArray, right: CLArray, parts: Parts) -> tuple[CLArray, Any]:
    total = _series(first, left, right, parts)
    return total, (total, left, right, parts)


def _backward_of_series(residuals: Any, gradient: CLArray) -> tuple[CLArray, CLArray, CLArray, None]:
    total, left, right, parts = residuals
    for_first = _series(gradient, left, right, parts)
    return for_first, for_first @ adjoint(total @ right), adjoint(left @ total) @ for_first, None


pseudo_inverse.defvjp(_forward_of_inverse, _backward_of_inverse)
shortest_solution.defvjp(_forward_of_solution, _backward_of_solution)
_series.defvjp(_forward_of_series, _backward_of_series)
