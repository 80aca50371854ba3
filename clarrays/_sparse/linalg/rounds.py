"""Runs a recurrence until the true residual meets the tolerance, or rounding keeps it from falling.

A recurrence updates its residual rather than computing it, and rounding makes the two drift apart. So when it claims
success, `b - A x` is computed. If that is too large, another round solves for a correction to `x`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._numpy.creation.filled import full_like, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isinf, maximum
from clarrays._sparse.linalg.system import System, norm
from clarrays._transforms.control_flow.functions import settling_loop, while_loop

# A later round aims below the tolerance, to leave room for rounding. It is short, as it may well gain nothing.
_SHARE_OF_TOLERANCE, _SHARE_OF_RESIDUAL = 1 / 4, 1 / 32


class _State(NamedTuple):
    base: CLArray  # what the earlier rounds found. Added to it step by step, a correction would be rounded away
    base_norm: CLArray  # of its true residual, or inf during the first round
    target: CLArray  # for the recurrence's own residual
    recurrence: Any

    @property
    def x(self) -> CLArray:
        total: CLArray = self.base + self.recurrence.x
        return total

    @property
    def info(self) -> Any:
        return self.recurrence.info

    @property
    def goes_on(self) -> Any:
        return self.recurrence.goes_on


class InRounds:
    """A `Method`, given a recurrence whose state has `x`, `turns`, `info` and `goes_on`."""

    def begin(self, system: System, x: CLArray, residual: CLArray) -> Any:
        raise NotImplementedError

    def iterate(self, system: System, state: Any) -> Any:
        """An iteration that comes after the end leaves `x` and `info` as they are."""
        raise NotImplementedError

    def start(self, system: System, x: CLArray, residual: CLArray) -> _State:
        unknown = full_like(system.tolerance, math.inf)
        return _State(zeros_like(x), unknown, system.tolerance, self.begin(system, x, residual))

    def step(self, system: System, state: _State) -> _State:
        return state._replace(recurrence=self.iterate(system._replace(tolerance=state.target), state.recurrence))

    def run(self, system: System, state: _State) -> Any:
        def one_round(state: _State) -> _State:
            iterate = partial(self.iterate, system._replace(tolerance=state.target))
            ended = settling_loop(lambda recurrence: recurrence.goes_on, iterate, state.recurrence)
            return self.checked(system, state._replace(recurrence=ended))

        return while_loop(lambda state: state.goes_on, one_round, state)

    def checked(self, system: System, state: _State) -> _State:
        ended, x = state.recurrence, system.as_returned(state.x)
        residual = system.b - system.A(x)
        size, is_first = norm(residual), isinf(state.base_norm)
        has_failed = is_first & (ended.info != 0)
        is_solved = system.is_solved(size) & ~has_failed
        target = maximum(system.tolerance * _SHARE_OF_TOLERANCE, size * _SHARE_OF_RESIDUAL)
        fresh = self.begin(system._replace(tolerance=target), zeros_like(x), residual)
        has_gained = is_solved | (size < state.base_norm / 2)
        goes_on = fresh.goes_on & has_gained & ~is_solved & ~has_failed & (ended.turns < system.maxiter)
        info = where(has_failed, ended.info, where(is_solved | goes_on, 0, system.maxiter))
        best = where(is_first | has_gained, x, state.base)
        return _State(best, size, target, fresh._replace(turns=ended.turns, info=info, goes_on=goes_on))

    def report(self, system: System, before: _State, after: _State, callback: Callable[[Any], object]) -> None:
        if after.recurrence.turns > before.recurrence.turns:
            callback(after.x * system.scale)
