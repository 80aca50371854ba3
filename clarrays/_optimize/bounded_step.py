"""The lowest point of a convex quadratic within a box, by an active-set method.

Merely to project a step onto the box would lead out of a narrow valley and uphill, so that a fit stalls early.
"""

from __future__ import annotations

from typing import NamedTuple

from clarrays._core.array import CLArray
from clarrays._numpy.creation.filled import eye, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._optimize.positive_systems import solve_positive
from clarrays._transforms.control_flow.functions import while_loop

_MOST_ROUNDS = 16


class _State(NamedTuple):
    step: CLArray
    is_held: CLArray
    is_done: CLArray


def bounded_step(
    hessian: CLArray, gradient: CLArray, lower: CLArray, upper: CLArray, is_held: CLArray
) -> tuple[CLArray, CLArray]:
    """The step, and whether it is the best. The box has zero in it, and `is_held` is a guess at the active bounds."""
    identity = eye(gradient.size, dtype=gradient.dtype, device=gradient.device)

    def value(step: CLArray) -> CLArray:
        return (gradient + hessian @ step / 2) @ step

    def improved(state: _State) -> _State:
        start, is_held, _ = state
        matrix = where(is_held | is_held[:, None], identity, hessian)
        change = solve_positive(matrix, where(is_held, 0, -gradient - hessian @ start))
        end = start + change
        is_outside, edge = (end < lower) | (end > upper), where(change < 0, lower, upper)
        shares = where(is_outside, (edge - start) / change, 1)
        is_first = is_outside & (shares == shares.min())
        # Stopping at the first bound always gains, but projecting can reach many at once.
        stopped, projected = where(is_first, edge, start + shares.min() * change), where(is_outside, edge, end)
        projects = value(projected) < value(stopped)
        step = where(projects, projected, stopped)
        slope, is_blocked = gradient + hessian @ step, is_outside.any()
        is_released = is_held & ~is_blocked & where(step <= lower, slope < 0, slope > 0)
        is_held = (is_held & ~is_released) | where(projects, is_outside, is_first)
        return _State(step, is_held, ~(is_blocked | is_released.any()))

    first = _State(zeros_like(gradient), is_held, zeros_like(is_held[0, ...]))
    step, _, is_done = while_loop(lambda state: ~state.is_done, improved, first, _MOST_ROUNDS)
    return step, is_done
