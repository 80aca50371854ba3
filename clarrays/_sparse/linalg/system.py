"""What the methods have in common: the problem that they are given, and its scaled form, on which they work."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._numpy.creation import ones_like, zeros_like
from clarrays._numpy.searching import where
from clarrays._numpy.ufuncs.arithmetic import frexp, ldexp
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._sparse.linalg.operators import conjugated
from clarrays._sparse.linalg.traced import TracedProduct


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


class Method(Hashable, Protocol):
    """A method's state is a named tuple of arrays, with `x`, SciPy's `info`, and the flag `goes_on`."""

    def start(self, system: System, x: CLArray, residual: CLArray) -> Any: ...

    def step(self, system: System, state: Any) -> Any: ...

    def run(self, system: System, state: Any) -> Any:
        """Take steps for as long as `goes_on`."""

    def report(self, system: System, before: Any, after: Any, callback: Callable[[Any], object]) -> None:
        """Call the user's function, as SciPy would have during this step."""


def started(method: Method, problem: Problem) -> tuple[System, Any]:
    A, M, b, x0, rtol, atol, maxiter = problem
    largest = abs(b).max()
    if x0 is None:
        x, residual = zeros_like(b), b
    else:
        x, residual = (where(largest == 0, 0, y) for y in (x0, b - A(x0)))
    limit = -np.finfo(b.dtype).minexp  # so that neither factor is subnormal
    exponent = (frexp(maximum(largest, atol))[1] - 1).clip(-limit, limit)
    scale, inverse = ldexp(ones_like(largest), exponent), ldexp(ones_like(largest), -exponent)
    b = b * inverse
    b_norm = norm(b)
    system = System(A, M, b, b_norm, maximum(atol * inverse, rtol * b_norm), maxiter, scale)
    return system, method.start(system, x * inverse, residual * inverse)


def inner(x: CLArray, y: CLArray) -> CLArray:
    """A sum, unlike a matrix product, can share its kernel with the update that makes `x`."""
    return (conjugated(x) * y).sum()


def squared_norm(x: CLArray) -> CLArray:
    return (x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x).sum()


def norm(x: CLArray) -> CLArray:
    return sqrt(squared_norm(x))
