"""Paige and Saunders' MINRES, as a recurrence that `rounds.py` runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._numpy.creation.filled import ones_like, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._numpy.ufuncs.transcendental import hypot, sqrt
from clarrays._sparse.linalg.rounds import InRounds
from clarrays._sparse.linalg.system import System, inner, norm

_SINGULAR = 10  # a pivot of this many ε, beside the matrix's norm, is only rounding


class _State(NamedTuple):
    """Lanczos' process makes a tridiagonal matrix, and reflections make that triangular."""

    x: CLArray
    vectors: tuple[CLArray, CLArray]  # Lanczos' last two, the newer one not yet divided by `beta`
    directions: tuple[CLArray, CLArray]  # the last two in which `x` moved
    preconditioned: tuple[CLArray, ...]  # only with M: its product with the newer vector, and the residual
    beta: CLArray
    reflection: tuple[CLArray, CLArray]  # the last one's cosine and sine
    column: tuple[CLArray, CLArray]  # what the next column has above its diagonal, before that reflection
    estimate: CLArray  # of the residual's norm, as M measures it
    matrix_norm: CLArray
    turns: CLArray
    info: CLArray
    goes_on: CLArray


@dataclass(frozen=True)
class Minres(InRounds):
    def begin(self, system: System, x: CLArray, residual: CLArray) -> _State:
        z, none, turns = system.preconditioned(residual), zeros_like(x), zeros_like(system.maxiter)
        beta = sqrt(inner(residual, z).real)
        zero, is_open = zeros_like(beta), ~system.is_solved(norm(residual))
        vectors = (none, residual), (none, none), () if system.M is None else (z, residual)
        return _State(x, *vectors, beta, (-ones_like(beta), zero), (zero, zero), beta, zero, turns, turns, is_open)

    def iterate(self, system: System, state: _State) -> _State:
        (older, newer), (cosine, sine), (far, near) = state.vectors, state.reflection, state.column
        current = newer * (1 / state.beta)
        v = state.preconditioned[0] * (1 / state.beta) if state.preconditioned else current
        image = system.A(v) - state.beta * older
        alpha = inner(v, image).real
        following = image - alpha * current
        z = system.preconditioned(following)
        beta = sqrt(inner(following, z).real)

        above, unreflected = cosine * near + sine * alpha, sine * near - cosine * alpha
        column, pivot = (sine * beta, -cosine * beta), hypot(unreflected, beta)
        matrix_norm = maximum(state.matrix_norm, hypot(alpha, beta))
        moves = state.goes_on & isfinite(pivot) & (pivot > _SINGULAR * np.finfo(pivot.dtype).eps * matrix_norm)
        cosine, sine = unreflected / pivot, beta / pivot
        direction = (v - far * state.directions[0] - above * state.directions[1]) * (1 / pivot)
        x = where(moves | (state.goes_on & ~isfinite(pivot)), state.x + cosine * state.estimate * direction, state.x)
        size = estimate = sine * state.estimate
        preconditioned: tuple[CLArray, ...] = ()
        if state.preconditioned:  # the tolerance is for the plain norm
            residual = sine * sine * state.preconditioned[1] - (state.estimate * cosine / pivot) * following
            preconditioned, size = (z, residual), norm(residual)

        turns, is_solved = state.turns + state.goes_on, moves & system.is_solved(size)
        goes_on = moves & ~is_solved & (turns < system.maxiter)
        info = where(state.goes_on & ~goes_on & ~is_solved, system.maxiter, state.info)
        vectors = (current, following), (state.directions[1], direction), preconditioned
        return _State(x, *vectors, beta, (cosine, sine), column, estimate, matrix_norm, turns, info, goes_on)
