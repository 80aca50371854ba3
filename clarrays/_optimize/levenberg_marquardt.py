"""Nonlinear least squares by the Levenberg-Marquardt method, with steps that keep within the bounds.

A turn evaluates one trial point, and keeps only the normal equations. So its state is small, and a batch of small
problems is one kernel. The steps and the tests of convergence do not depend on the units of parameters or residuals.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32
from clarrays._numpy.creation.filled import eye, full, zeros, zeros_like
from clarrays._numpy.indexing.functions import diagonal
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import fmax, fmin, isfinite, maximum
from clarrays._numpy.ufuncs.powers import sqrt
from clarrays._numpy.ufuncs.transcendental import arctan, log1p
from clarrays._optimize.bounded_step import bounded_step
from clarrays._optimize.pointwise import pointwise
from clarrays._optimize.positive_systems import solve_positive
from clarrays._optimize.problem import RUNNING, Problem
from clarrays._transforms.autodiff.gradients import vjp
from clarrays._transforms.autodiff.jacobians import jacfwd
from clarrays._transforms.control_flow.functions import scan, while_loop

STUCK, OUT_OF_EVALUATIONS, GTOL, FTOL, XTOL, FTOL_AND_XTOL = range(-1, 5)
_FIRST_DAMPING = 1e-3
# One work-item visits up to so many points, for up to so many parameters. Larger problems take matrix products.
_MOST_POINTS_IN_TURN, _MOST_IN_REGISTERS = 1024, 8
_LEAST_CURVATURE = 0.25  # of a robust loss, relative to its slope. Its true curvature may be negative


def _huber(z: CLArray) -> tuple[CLArray, CLArray, CLArray]:
    root = sqrt(where(z > 1, z, 1))
    return where(z > 1, 2 * root - 1, z), 1 / root, where(z > 1, -0.5 / root**3, 0)


# Of a squared residual, each gives the loss and its first two derivatives.
LOSSES: dict[str, Callable[[CLArray], tuple[CLArray, CLArray, CLArray]]] = {
    "soft_l1": lambda z: (2 * z / (sqrt(1 + z) + 1), 1 / sqrt(1 + z), -0.5 / sqrt(1 + z) ** 3),
    "huber": _huber,
    "cauchy": lambda z: (log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2),
    "arctan": lambda z: (arctan(z), 1 / (1 + z * z), -2 * z / (1 + z * z) ** 2),
}


class Settings(NamedTuple):
    ftol: float
    xtol: float
    gtol: float
    max_nfev: int
    loss: str
    f_scale: float


class _Point(NamedTuple):
    x: CLArray
    cost: CLArray
    gradient: CLArray
    curvature: CLArray  # Gauss and Newton's estimate of the Hessian


class _State(NamedTuple):
    best: _Point
    trial: CLArray
    verdict: CLArray  # the status to end with, once the trial has been tried
    scales: CLArray  # the largest diagonal of the curvature so far
    damping: CLArray
    growth: CLArray  # of the damping, if the trial is rejected
    first_cost: CLArray
    nfev: CLArray
    status: CLArray


@dataclass(frozen=True)
class LeastSquares(Problem):
    def _linearised(self, x: CLArray) -> tuple[CLArray, CLArray]:
        """The residuals and their Jacobian."""
        if len(self.function.body.results) == 2:
            residuals, jacobian = self.function(x)
        else:
            jacobian, residuals = jacfwd(lambda x: tuple(self.function(x)) * 2, has_aux=True)(x)
        return residuals, jacobian

    def _loss(self, residuals: CLArray) -> tuple[CLArray, CLArray, CLArray | None, CLArray | None]:
        """The cost, its slope for each residual and, unless they are 1, that slope's secant and derivative."""
        if self.settings.loss == "linear":
            return (residuals * residuals).sum() / 2, residuals, None, None
        z = (residuals / self.settings.f_scale) ** 2
        loss, first, second = LOSSES[self.settings.loss](z)
        return loss.sum() * (self.settings.f_scale**2 / 2), first * residuals, first, first + 2 * z * second

    def gradient(self, x: CLArray) -> CLArray:
        if len(self.function.body.results) == 2:
            residuals, jacobian = self.function(x)
            return self._loss(residuals)[1] @ jacobian
        (residuals,), pullback = vjp(self.function, x)
        return pullback([self._loss(residuals)[1]])[0]

    def at(self, x: CLArray) -> dict[str, CLArray]:
        residuals, jacobian = self._linearised(x)
        cost, slopes, _, weights = self._loss(residuals)
        gradient = (slopes[:, None] * jacobian).sum(0)
        if weights is not None:
            jacobian = jacobian * sqrt(maximum(weights, float(np.finfo(x.dtype).eps)))[:, None]
        return {"cost": cost, "fun": residuals, "jac": jacobian, "grad": gradient}

    def _weighted(self, residuals: CLArray, jacobian: CLArray) -> tuple[CLArray, CLArray, CLArray]:
        """The cost, its slope for each residual, and the Jacobian times its curvature there."""
        cost, slopes, secants, weights = self._loss(residuals)
        if secants is not None:
            jacobian = jacobian * maximum(weights, _LEAST_CURVATURE * secants)[..., None]
        return cost, slopes, jacobian

    def _evaluated(self, x: CLArray) -> _Point:
        count = self.function.body.results[0].layout.size
        by_point = (
            pointwise(self.function, x) if count <= _MOST_POINTS_IN_TURN and x.size <= _MOST_IN_REGISTERS else None
        )
        if by_point is None:
            residuals, jacobian = self._linearised(x)
            cost, slopes, weighted = self._weighted(residuals, jacobian)
            return _Point(x, cost, slopes @ jacobian, weighted.T @ jacobian)
        of_point, columns = by_point

        def add(sums: Any, data: list[CLArray]) -> tuple[Any, None]:
            # In reverse mode, NaN in the branch that a `where` does not take would reach the row.
            row, residual = jacfwd(lambda x: (of_point(x, data),) * 2, has_aux=True)(x)
            cost, slope, weighted = self._weighted(residual, row)
            return (sums[0] + cost, sums[1] + slope * row, sums[2] + weighted[:, None] * row), None

        sums = tuple(zeros(x.shape * rank, x.dtype, device=x.device) for rank in range(3))
        return _Point(x, *scan(add, sums, columns, count)[0])

    def solve(self, x: CLArray) -> dict[str, Any]:
        def number(value: float, dtype: Any = x.dtype) -> CLArray:
            return full((), value, dtype, device=x.device)

        nowhere = _Point(x, number(math.inf), zeros_like(x), zeros((x.size, x.size), x.dtype, device=x.device))
        running, count = number(RUNNING, INT32), number(0, INT32)
        first = _State(nowhere, x, running, zeros_like(x), number(_FIRST_DAMPING), number(2), number(0), count, running)
        last = while_loop(lambda state: state.status == RUNNING, self._turn, first)
        x, gradient = last.best.x, last.best.gradient
        # Squares that underflow would pass for a perfect fit.
        tiny, free = float(np.finfo(x.dtype).tiny), self.free_part(gradient, self.is_held(x, gradient))
        underflows = (last.first_cost < tiny) & (self.function(x)[0] != 0).any()
        # Those of a huge parameter's derivatives would pass for one that has no effect.
        matters = abs(free * x) > math.sqrt(np.finfo(x.dtype).eps) * last.best.cost
        underflows |= (matters & (diagonal(last.best.curvature) < tiny)).any()
        status = where(underflows, STUCK, last.status)
        sides = zeros_like(x, INT32)
        if self.box is not None:
            sides = where(x <= self.box.lower, -1, where(x >= self.box.upper, 1, sides))
        optimality = abs(free).max()
        counts = {"nfev": last.nfev, "njev": last.nfev, "status": status, "success": status > 0}
        return {
            "x": x,
            "optimality": where(isfinite(last.best.cost), optimality, math.nan),
            "active_mask": sides,
        } | counts

    def _turn(self, state: _State) -> _State:
        settings, old, new = self.settings, state.best, self._evaluated(state.trial)
        epsilon, is_first = float(np.finfo(new.x.dtype).eps), state.nfev == 0

        step = new.x - old.x
        bend = step @ old.curvature @ step
        predicted, actual = -(old.gradient @ step) - bend / 2, old.cost - new.cost
        is_finite = isfinite(new.cost + diagonal(new.curvature).sum())
        is_last = state.verdict != RUNNING  # such a step gains too little for the cost to show it
        is_accepted = is_finite & (actual > where(is_last, -math.sqrt(epsilon) * old.cost, 0))
        best = _Point(*(where(is_accepted, x, y) for x, y in zip(new, old, strict=True)))

        # After Nielsen. A rejection shortens the step by `growth`, however small the damping had become.
        shrinking = fmax(1 - (2 * where(predicted > 0, actual / predicted, 0) - 1) ** 3, 0.1)
        along_step = fmax(bend / (state.scales * step * step).sum(), epsilon)
        raised = (state.damping + along_step) * state.growth - along_step
        damping = where(is_first, state.damping, where(is_accepted, state.damping * shrinking, raised))

        squares, is_held = diagonal(best.curvature), self.is_held(best.x, best.gradient)
        scales, gradient = maximum(state.scales, squares), self.free_part(best.gradient, is_held)
        first_cost, lengths = where(is_first, best.cost, state.first_cost), sqrt(squares)
        rounding = epsilon * (lengths * abs(best.x)).sum()  # of the residuals

        unit = fmin(sqrt(2 * first_cost) / lengths, 1)  # a parameter may be tiny and still matter

        def is_small(step: CLArray) -> CLArray:
            is_within = abs(step) <= settings.xtol * (settings.xtol * unit + abs(best.x))
            return (is_within | (abs(step) * lengths <= rounding)).all()

        # Damping makes any step small, so convergence is judged by the step without it.
        undamped, is_exact = self._step(best, is_held, 0)
        gain = -(best.gradient + best.curvature @ undamped / 2) @ undamped
        meets_ftol, meets_xtol = is_exact & (gain <= settings.ftol * best.cost), is_exact & is_small(undamped)
        verdict = where(meets_xtol, where(meets_ftol, FTOL_AND_XTOL, XTOL), where(meets_ftol, FTOL, RUNNING))
        trial = self._moved(best.x, where(verdict == RUNNING, self._step(best, is_held, damping * scales)[0], undamped))

        # When even a tiny step fails, that is rounding if the cost is flat, and else a cliff or a wrong Jacobian.
        gains_little = (predicted >= 0) & (predicted <= epsilon * best.cost)
        is_stalled = ~is_accepted & (gains_little | is_small(step) | ~isfinite(damping))
        is_flat = is_finite & (abs(gradient) <= 0.01 * sqrt(2 * scales * best.cost) + 100 * lengths * rounding).all()
        meets_gtol = (abs(gradient) <= settings.gtol * lengths * sqrt(2 * best.cost)).all()

        status = where(
            state.nfev + 1 >= settings.max_nfev, where(verdict == RUNNING, OUT_OF_EVALUATIONS, verdict), RUNNING
        )
        status = where(is_stalled, where(is_flat, XTOL, STUCK), status)
        status = where(is_last, state.verdict, where(meets_gtol, GTOL, status))
        status = where(isfinite(best.cost), status, STUCK)
        growth = where(is_accepted, 2, 2 * state.growth)
        verdict, status = verdict.astype(INT32), status.astype(INT32)
        return _State(best, trial, verdict, scales, damping, growth, first_cost, state.nfev + 1, status)

    def _step(self, point: _Point, is_held: Any, damping: Any) -> tuple[CLArray, Any]:
        """Also tells whether it is the model's best. Parameters that have no effect stay where they are."""
        x, squares = point.x, diagonal(point.curvature)
        least = 2 * x.size * float(np.finfo(x.dtype).eps)  # keeps a singular matrix positive, in spite of rounding
        on_diagonal = where(squares > 0, squares * (1 + least) + damping, 1)
        matrix = where(eye(x.size, dtype=bool, device=x.device), on_diagonal, point.curvature)
        if self.box is None:
            return solve_positive(matrix, -point.gradient), True
        return bounded_step(matrix, point.gradient, self.box.lower - x, self.box.upper - x, is_held)

    def _moved(self, x: CLArray, step: CLArray) -> CLArray:
        """A step to a bound ends exactly on it."""
        if (box := self.box) is None:
            return x + step
        return where(step <= box.lower - x, box.lower, where(step >= box.upper - x, box.upper, self.clipped(x + step)))
