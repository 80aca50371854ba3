"""Conjugate gradients and BiCGStab, as the recurrences that `rounds.py` runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._numpy.creation.filled import ones_like, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isnan, maximum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._sparse.linalg.rounds import InRounds
from clarrays._sparse.linalg.system import System, inner, norm, squared_norm

_RHO_BREAKDOWN, _OMEGA_BREAKDOWN = -10, -11  # SciPy's codes


class _CgState(NamedTuple):
    x: CLArray
    residual: CLArray
    direction: CLArray
    rho: CLArray
    turns: CLArray
    info: CLArray
    goes_on: CLArray


@dataclass(frozen=True)
class ConjugateGradients(InRounds):
    def begin(self, system: System, x: CLArray, residual: CLArray) -> _CgState:
        z, rho, is_solved = self._measured(system, residual)
        turns = zeros_like(system.maxiter)
        return _CgState(x, residual, z, rho, turns, turns, ~is_solved)

    def _measured(self, system: System, residual: CLArray) -> tuple[CLArray, CLArray, CLArray]:
        z, square = system.preconditioned(residual), squared_norm(residual)
        return z, square if system.M is None else inner(residual, z), system.is_solved(sqrt(square))

    def iterate(self, system: System, state: _CgState) -> _CgState:
        x, residual, direction, old_rho, turns, info, is_live = state
        image = system.A(direction)
        alpha = old_rho / inner(direction, image)
        residual = where(is_live, residual - alpha * image, residual)
        z, rho, is_solved = self._measured(system, residual)
        x = where(is_live, x + alpha * direction, x)
        direction = where(is_live, z + rho / old_rho * direction, direction)
        turns = turns + is_live
        # As in SciPy, the last iteration's residual is not looked at. After a NaN, the rest would change nothing.
        fails = is_live & ((turns == system.maxiter) | isnan(alpha))
        info = where(fails, system.maxiter, info)
        return _CgState(x, residual, direction, rho, turns, info, is_live & ~fails & ~is_solved)


class _BicgstabState(NamedTuple):
    x: CLArray
    residual: CLArray
    shadow: CLArray  # the first residual
    direction: CLArray
    rho: CLArray
    turns: CLArray
    info: CLArray
    goes_on: CLArray


@dataclass(frozen=True)
class Bicgstab(InRounds):
    def begin(self, system: System, x: CLArray, residual: CLArray) -> _BicgstabState:
        rho, turns = inner(residual, residual), zeros_like(system.maxiter)
        is_open, breaks = ~system.is_solved(norm(residual)), self._has_vanished(system, rho)
        info = where(is_open & breaks, _RHO_BREAKDOWN, turns)
        return _BicgstabState(x, residual, residual, residual, rho, turns, info, is_open & ~breaks)

    def _has_vanished(self, system: System, rho: CLArray) -> CLArray:
        """SciPy's bound is absolute, and stops any system whose `b` is small. Here it shrinks with such a `b`."""
        scale = maximum(system.scale, ones_like(system.scale))
        return abs(rho) * scale * scale < np.finfo(rho.dtype).eps ** 2

    def iterate(self, system: System, state: _BicgstabState) -> _BicgstabState:
        x, residual, shadow, direction, old_rho, turns, info, is_live = state
        first = system.preconditioned(direction)
        first_image = system.A(first)
        projection = inner(shadow, first_image)
        takes_first = is_live & (projection != 0)
        alpha = old_rho / projection
        halfway = where(takes_first, residual - alpha * first_image, residual)

        takes_second = takes_first & ~system.is_solved(norm(halfway))
        second = system.preconditioned(halfway)
        second_image = system.A(second)
        omega = inner(second_image, halfway) / squared_norm(second_image)
        residual = where(takes_second, halfway - omega * second_image, halfway)
        rho, is_solved = inner(shadow, residual), system.is_solved(norm(residual))
        x = where(takes_first, x + alpha * first, x)
        x = where(takes_second, x + omega * second, x)

        turns, goes_on = turns + takes_second, takes_second
        info = where(is_live & ~takes_first, _OMEGA_BREAKDOWN, info)
        for ends, code in (  # in the order of SciPy's tests
            ((turns == system.maxiter) | isnan(omega), system.maxiter),
            (is_solved, 0),
            (self._has_vanished(system, rho), _RHO_BREAKDOWN),
            (abs(omega) < np.finfo(omega.dtype).eps ** 2, _OMEGA_BREAKDOWN),
        ):
            info, goes_on = where(goes_on & ends, code, info), goes_on & ~ends
        beta = (rho / old_rho) * (alpha / omega)
        direction = where(takes_second, (direction - omega * first_image) * beta + residual, direction)
        return _BicgstabState(x, residual, shadow, direction, rho, turns, info, goes_on)
