"""Restarted GMRES, with the preconditioner on the left. One step is a whole cycle of Arnoldi's process.

Reading the basis is most of the work. So a cycle orthogonalises once for as long as the new vectors come out orthogonal
to within √ε, which leaves the minimised residual as it is to that accuracy. From the first that does not, which is
computed again, it orthogonalises twice.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._numpy.creation.filled import arange, full_like, ones_like, zeros, zeros_like
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isnan, maximum, minimum
from clarrays._numpy.ufuncs.transcendental import hypot
from clarrays._primitives.indexing.op import Scatter
from clarrays._sparse.linalg.operators import conjugated
from clarrays._sparse.linalg.system import System, inner, norm
from clarrays._transforms.control_flow.functions import cond, scan, settling_loop, while_loop

# A trace has fixed shapes, so a loop's steps all work on the same rows of the basis. It is therefore used in stages,
# which have small matrices of their own size, and each stage in parts.
_NARROWEST_STAGE, _STAGE_GROWTH, _PARTS, _SHORTEST_PART = 16, 4, 5, 4


class _State(NamedTuple):
    x: CLArray
    residual: CLArray
    residual_norm: CLArray
    target: CLArray  # for the preconditioned residual, which is all that a cycle can see
    most_reduction: CLArray  # the largest share of that residual which the next target may be
    estimates: CLArray  # the norm of that residual after each step of the last cycle, and then -1
    milestone: CLArray  # half the residual's norm, when that last halved
    patience: CLArray  # the turn by which it should halve again
    turns: CLArray
    info: CLArray
    goes_on: CLArray


class _Arnoldi(NamedTuple):
    """The Hessenberg matrix is kept as its QR factors. Rotations are multiplied out, so that none waits for another."""

    vector: CLArray  # the next row of the basis
    probe: CLArray  # a mix of the earlier rows, to which a new one should be orthogonal
    needs_two_passes: CLArray
    columns: CLArray  # of R, as rows
    rotations: CLArray  # the finished rows of Q's adjoint
    last_rotation: CLArray  # its last row, whose first element is the residual's share of what it was
    estimates: CLArray
    estimate: CLArray
    turns: CLArray
    is_exhausted: CLArray  # the basis spans a space that the operator maps into itself
    goes_on: CLArray

    def widened(self, more: int) -> _Arnoldi:
        grown = {name: pad(getattr(self, name), (0, more)) for name in ("columns", "rotations", "last_rotation")}
        return self._replace(**grown)


@dataclass(frozen=True)
class Gmres:
    restart: int
    callback_type: str | None  # with "legacy", `maxiter` counts Arnoldi's steps and not the cycles

    def start(self, system: System, x: CLArray, residual: CLArray) -> _State:
        size, turns = norm(residual), zeros_like(system.maxiter)
        target = norm(system.preconditioned(system.b)) * minimum(system.tolerance / system.b_norm, 1)
        estimates = zeros(self.restart, size.dtype, device=x.device)
        is_open = ~system.is_solved(size)
        return _State(x, residual, size, target, ones_like(size), estimates, size, turns + 1, turns, turns, is_open)

    def run(self, system: System, state: _State) -> Any:
        return while_loop(lambda state: state.goes_on, partial(self.step, system), state)

    def step(self, system: System, state: _State) -> _State:
        is_legacy = self.callback_type == "legacy"
        most_steps = system.maxiter - state.turns if is_legacy else self.restart
        correction, cycle = self._cycle(system, state, most_steps)
        x = system.as_returned(state.x + correction)
        residual = system.b - system.A(x)
        size, turns = norm(residual), state.turns + (cycle.turns if is_legacy else 1)
        is_solved = size <= system.tolerance
        # An exhausted basis holds the best solution, but for rounding, which a further cycle may still mend.
        is_stuck = cycle.is_exhausted & (size > state.residual_norm / 2)
        # A slow error still shrinks beneath rounding's noise, so the wait is as long as all the progress took.
        has_halved = size < state.milestone
        is_idle = ~has_halved & (turns >= state.patience)
        is_stuck |= cond(is_idle, lambda: system.is_within_rounding(x, size), lambda: is_idle)
        milestone = where(has_halved, size / 2, state.milestone)
        patience = where(has_halved | is_idle, 2 * turns + 1, state.patience)
        goes_on = ~(is_solved | is_stuck | isnan(size)) & (turns < system.maxiter)
        # SciPy's control: ask more of the next cycle if this one met its target and the true residual is still large.
        most_reduction = where(
            cycle.estimate <= state.target,
            maximum(state.most_reduction / 4, np.finfo(x.dtype).eps),
            minimum(state.most_reduction * 1.5, 1),
        )
        target = cycle.estimate * minimum(most_reduction, system.tolerance / size)
        info = where(is_solved, 0, system.maxiter)
        return _State(
            x, residual, size, target, most_reduction, cycle.estimates, milestone, patience, turns, info, goes_on
        )

    def checked(self, system: System, state: _State) -> _State:
        return state  # each step ends with the true residual

    def _cycle(self, system: System, state: _State, most_steps: Any) -> tuple[CLArray, _Arnoldi]:
        """The best correction to `x` within the Krylov space of the residual."""
        first = system.preconditioned(state.residual)
        size, new = norm(first), partial(zeros, dtype=first.dtype, device=first.device)
        basis, widths = new((self.restart + 1, len(first))), [self.restart]
        while widths[0] >= _NARROWEST_STAGE * _STAGE_GROWTH:
            widths.insert(0, widths[0] // _STAGE_GROWTH)
        width, yes = widths[0], ones_like(state.goes_on)
        factors = new((width, width)), new((width, width + 1)), new(width + 1) + _is_at(0, width + 1, first)
        progress = full_like(state.estimates, -1), size, zeros_like(state.turns), ~yes, yes
        cycle = _Arnoldi(first * (1 / size), zeros_like(first), ~yes, *factors, *progress)

        column = new(self.restart + 1)  # padding the shares in each part would build kernels for each

        def filled_up(cycle: _Arnoldi, start: int, rows: int, passes: int) -> Any:
            step = partial(_extended, system, basis[: rows + 1], column, state.target, most_steps, passes)
            return settling_loop(partial(_is_live, rows=rows, passes=passes), step, cycle, rows - start)

        for start, width in pairwise([0, *widths]):
            if start:
                cycle = cycle.widened(width - start)
            length = max(2 * math.ceil((width - start) / _PARTS / 2), _SHORTEST_PART)  # odd ones copy the carry
            for rows in pairwise([*range(start, width, length), width]):
                cycle = filled_up(cycle, *rows, passes=1)
            cycle = filled_up(cycle, start, width, passes=2)
        return _substituted(cycle.columns, size * cycle.rotations[:, 0]) @ basis[:-1], cycle

    def report(self, system: System, before: _State, after: _State, callback: Callable[[Any], object]) -> None:
        if self.callback_type == "x":
            callback(after.x * system.scale)
            return
        for share in (after.estimates / system.b_norm).get():
            if not share < 0:
                callback(share)


def _is_live(cycle: _Arnoldi, rows: int, passes: int) -> CLArray:
    is_open = cycle.goes_on & (cycle.turns < rows)
    return is_open if passes == 2 else is_open & ~cycle.needs_two_passes


def _is_at(place: Any, length: int, beside: CLArray) -> CLArray:
    return arange(length, device=beside.device) == place


def _extended(
    system: System, basis: CLArray, column: CLArray, target: CLArray, most_steps: Any, passes: int, cycle: _Arnoldi
) -> _Arnoldi:
    """One step of Arnoldi's process. The rows of `basis` that it has not reached are zero, and so drop out."""
    rows, width, turns = len(basis) - 1, len(cycle.columns), cycle.turns
    is_live = _is_live(cycle, rows, passes)
    bind(Scatter(), (cycle.vector, turns[None]), basis.T)
    vector = system.preconditioned(system.A(cycle.vector))
    full_norm, column = norm(vector), column[: width + 1]
    for repeats in range(passes):  # of classical Gram-Schmidt, which takes far fewer launches than the modified one
        shares = conjugated(basis[:rows] @ conjugated(vector))
        vector = vector - shares @ basis[:rows]
        column[:rows] = column[:rows] + shares if repeats else shares
    below = norm(vector)
    if passes == 1:
        weight = 1 + ((turns * (turns + 1)) & 15).astype(below.dtype) / 16  # irregular, so that errors do not cancel
        probe = cycle.probe + weight * cycle.vector
        is_skewed = is_live & (abs(inner(probe, vector)) > np.finfo(vector.dtype).eps ** 0.5 * below)
        cycle = cycle._replace(probe=probe, needs_two_passes=cycle.needs_two_passes | is_skewed)
        is_live = is_live & ~is_skewed
    is_exhausted = below <= np.finfo(vector.dtype).eps * full_norm
    vector, below = where(is_exhausted, 0, vector * (1 / below)), where(is_exhausted, 0, below)

    above = (cycle.last_rotation * column).sum()
    diagonal = hypot(abs(above), below)
    cosine, sine = where(diagonal == 0, 1, above / diagonal), where(diagonal == 0, 0, below / diagonal)
    is_next, is_own = _is_at(turns + 1, width + 1, basis), _is_at(turns, width, basis)
    rotation = where(is_next, sine, conjugated(cosine) * cycle.last_rotation)
    last_rotation = where(is_next, cosine, -sine * cycle.last_rotation)
    estimate = cycle.estimate * sine
    rotated = where(is_own, diagonal, (cycle.rotations * column).sum(1))
    stepped = _Arnoldi(
        vector,
        cycle.probe,
        cycle.needs_two_passes,
        where(is_own[:, None], rotated, cycle.columns),
        where(is_own[:, None], rotation, cycle.rotations),
        last_rotation,
        where(_is_at(turns, len(cycle.estimates), basis), estimate, cycle.estimates),
        estimate,
        turns + 1,
        is_exhausted,
        (estimate > target) & (turns + 1 < most_steps),
    )
    return _Arnoldi(*(old if new is old else where(is_live, new, old) for new, old in zip(stepped, cycle, strict=True)))


def _substituted(columns: CLArray, right: CLArray) -> CLArray:
    """The solution of a triangular system. An unknown whose diagonal element is zero is taken as zero."""
    places = arange(len(right), device=right.device)

    def step(solution: CLArray, row: tuple[CLArray, ...]) -> tuple[CLArray, None]:
        place, factors, diagonal, value = row
        unknown = where(diagonal == 0, 0, (value - (factors * solution).sum()) / diagonal)
        return where(places == place, unknown, solution), None

    solution: CLArray = scan(step, zeros_like(right), (places, columns.T, columns.diagonal(), right), reverse=True)[0]
    return solution
