"""What the methods have in common: the problem that they are given, and its scaled form, on which they work."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._numpy.creation.filled import ones_like, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import frexp, ldexp
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._sparse.linalg.operators import conjugated
from clarrays._sparse.linalg.traced import TracedProduct

_ANY_FACTOR, _MARGIN = 0.7390851332151607, 8


class Problem(NamedTuple):
    """The numbers are 0-d arrays, so that one trace serves all their values."""

    A: TracedProduct
    M: TracedProduct | None
    b: CLArray
    x0: CLArray | None
    rtol: CLArray
    atol: CLArray
    maxiter: CLArray


class System(NamedTuple):
    """A problem divided by `scale`, a power of two. That changes no rounding, and keeps sums of squares in range."""

    A: TracedProduct
    M: TracedProduct | None
    b: CLArray
    b_norm: CLArray
    tolerance: CLArray  # on the norm of the residual
    maxiter: CLArray
    scale: CLArray

    def preconditioned(self, x: CLArray) -> CLArray:
        return x if self.M is None else self.M(x)

    def is_solved(self, residual_norm: CLArray) -> CLArray:
        return (residual_norm < self.tolerance) | (residual_norm == 0)

    def as_returned(self, x: CLArray) -> CLArray:
        """`x` without what will overflow or underflow when the scale is undone."""
        return x * self.scale * (1 / self.scale)

    def is_within_rounding(self, x: CLArray, residual_norm: CLArray) -> CLArray:
        """Whether rounding `x` and its product accounts for its residual, so that the dtype allows no better `x`.

        Any multiple of `x` rounds in another way, which shows how large that effect is. Where it rivals `b`, as it does
        for a singular matrix, `x` means nothing.
        """
        noise = norm(self.A(x * _ANY_FACTOR) - self.A(x) * _ANY_FACTOR) + np.finfo(x.dtype).eps * self.b_norm
        return (residual_norm <= _MARGIN * noise) & (_MARGIN * noise < self.b_norm)


class Method(Hashable, Protocol):
    """A method's state is a named tuple of arrays, with `x`, SciPy's `info`, and the flag `goes_on`."""

    def start(self, system: System, x: CLArray, residual: CLArray) -> Any: ...

    def step(self, system: System, state: Any) -> Any: ...

    def checked(self, system: System, state: Any) -> Any:
        """For steps that have come to an end, the verdict of the true residual. It may make them go on."""

    def run(self, system: System, state: Any) -> Any:
        """Take steps, and check their ends, for as long as `goes_on`."""

    def report(self, system: System, before: Any, after: Any, callback: Callable[[Any], object]) -> None:
        """Call the user's function, as SciPy would have during this step."""


def started(method: Method, problem: Problem) -> tuple[System, Any]:
    system, x, residual = _scaled(problem)
    return system, method.start(system, x, residual)


def is_as_good_as_can_be(problem: Problem, x: CLArray) -> CLArray:
    system, x, residual = _scaled(problem._replace(x0=x))
    return system.is_within_rounding(x, norm(residual))


def _scaled(problem: Problem) -> tuple[System, CLArray, CLArray]:
    """The system, its first `x`, and that one's residual."""
    A, M, b, x0, rtol, atol, maxiter = problem
    largest = abs(b).max()
    if x0 is None:
        x, residual = zeros_like(b), b
    else:
        x, residual = (where(largest == 0, 0, y) for y in (x0, b - A(x0)))
    scale, inverse = power_of_two(maximum(largest, atol))
    b = b * inverse
    b_norm = norm(b)
    system = System(A, M, b, b_norm, maximum(atol * inverse, rtol * b_norm), maxiter, scale)
    return system, x * inverse, residual * inverse


def power_of_two(size: CLArray) -> tuple[CLArray, CLArray]:
    """One that is near `size`, and its inverse."""
    limit = -np.finfo(size.dtype).minexp  # so that neither is subnormal
    exponent = (frexp(size)[1] - 1).clip(-limit, limit)
    return ldexp(ones_like(size), exponent), ldexp(ones_like(size), -exponent)


def normalized(x: CLArray) -> tuple[CLArray, CLArray]:
    """`x` over its norm, or zero if it is zero, and that norm."""
    size = norm(x)
    return x * where(size == 0, 0, 1 / size), size


def inner(x: CLArray, y: CLArray) -> CLArray:
    """A sum, unlike a matrix product, can share its kernel with the update that makes `x`."""
    return (conjugated(x) * y).sum()


def squared_norm(x: CLArray) -> CLArray:
    return (x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x).sum()


def norm(x: CLArray) -> CLArray:
    return sqrt(squared_norm(x))
