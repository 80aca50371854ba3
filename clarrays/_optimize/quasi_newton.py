"""BFGS and its form with limited memory, with a line search along a path that is projected into the bounds.

A turn evaluates one trial point, whether that ends a line search or not. So there is one flat loop, in which the
examples of a batch never wait for each other's searches.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32
from clarrays._numpy.creation.filled import eye, full, zeros, zeros_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import tree_where, where
from clarrays._numpy.ufuncs.logic import fmax, fmin, isfinite, maximum, minimum
from clarrays._optimize.problem import RUNNING, Problem, real_array
from clarrays._transforms.autodiff.gradients import value_and_grad
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import scan, while_loop

CONVERGED, OUT_OF_STEPS, STALLED, NOT_FINITE = range(4)
_MOST_IDLE_SEARCHES, _MOST_IDLE_WHEN_FLAT = 20, 3
_LEVEL_SHARE = 0.01  # of its first slope, or of the value, that a parameter may still have when `ftol` ends the search


class Settings(NamedTuple):
    maxcor: int | None  # the pairs in the history. None keeps a dense inverse Hessian
    gtol: float
    ftol: float | None
    xrtol: float
    norm: float
    c1: float
    c2: float
    maxiter: int
    maxfun: int
    maxls: int
    stalled_gtol: float  # relative to the first gradient. Below it, a search that rounding has stopped is a success


@dataclass(frozen=True)
class History:
    """An estimate of the inverse Hessian, as the last steps and the gradient's changes in them, the newest first."""

    steps: CLArray
    changes: CLArray

    def matvec(self, vector: Any) -> CLArray:
        """Its product with a vector, by Nocedal's two loops. Pairs without positive curvature are left out."""
        products, squares = (self.steps * self.changes).sum(1), (self.changes * self.changes).sum(1)
        weights = where(products > 0, 1 / products, 0)

        def remove(rest: CLArray, pair: Any) -> tuple[CLArray, CLArray]:
            step, change, weight = pair
            share = weight * (step * rest).sum()
            return rest - share * change, share

        def restore(result: CLArray, pair: Any) -> tuple[CLArray, None]:
            step, change, weight, share = pair
            return result + (share - weight * (change * result).sum()) * step, None

        rows, vector = (self.steps, self.changes, weights), real_array("matvec", vector).astype(weights.dtype)
        rest, shares = scan(remove, vector, rows)
        scale = where(products[0] > 0, products[0] / squares[0], 1)
        return scan(restore, scale * rest, (*rows, shares), reverse=True)[0]

    __matmul__ = dot = matvec

    def todense(self) -> CLArray:
        return vmap(self.matvec)(eye(self.steps.shape[1], dtype=self.steps.dtype, device=self.steps.device))


class _Point(NamedTuple):
    x: CLArray
    value: CLArray
    gradient: CLArray


class _Search(NamedTuple):
    direction: CLArray
    length: CLArray  # of the next trial, in multiples of the direction
    too_short: CLArray
    too_long: CLArray
    tries: CLArray


class _State(NamedTuple):
    point: _Point
    search: _Search
    inverse: Any  # of the Hessian: a matrix or a `History`
    is_fresh: CLArray  # whether `inverse` is to be ignored, at the start and after a search has failed
    least_value: CLArray
    least_slope: CLArray
    first_slopes: CLArray  # of each parameter at the start, but at least 1
    idle: CLArray  # the searches since the least value or slope fell
    nit: CLArray
    nfev: CLArray
    status: CLArray


@dataclass(frozen=True)
class Minimisation(Problem):
    def _evaluated(self, x: CLArray) -> _Point:
        if len(self.function.body.results) == 2:
            return _Point(x, *self.function(x))
        return _Point(x, *value_and_grad(lambda x: self.function(x)[0])(x))

    def gradient(self, x: CLArray) -> CLArray:
        return self._evaluated(x).gradient

    def at(self, x: CLArray) -> dict[str, CLArray]:
        point = self._evaluated(x)
        return {"fun": point.value, "jac": point.gradient}

    def solve(self, x: CLArray) -> dict[str, Any]:
        def number(value: float, dtype: Any = x.dtype) -> CLArray:
            return full((), value, dtype, device=x.device)

        inverse: CLArray | History
        if self.settings.maxcor is None:
            inverse = eye(x.size, dtype=x.dtype, device=x.device)
        else:
            inverse = History(*(zeros((self.settings.maxcor, x.size), x.dtype, device=x.device) for _ in range(2)))
        zero, infinity, count = number(0), number(math.inf), number(0, INT32)
        point, search = _Point(x, infinity, zeros_like(x)), _Search(zeros_like(x), zero, zero, infinity, count)
        records, counts = (infinity, infinity, zeros_like(x)), (count, count, count)
        first = _State(point, search, inverse, number(True, bool), *records, *counts, number(RUNNING, INT32))
        last = while_loop(lambda state: state.status == RUNNING, self._turn, first)
        found = {"x": last.point.x, "hess_inv": last.inverse, "nit": last.nit, "nfev": last.nfev, "njev": last.nfev}
        return found | {"status": last.status, "success": last.status == CONVERGED}

    def _turn(self, state: _State) -> _State:
        settings, old, search, is_first = self.settings, state.point, state.search, state.nfev == 0
        unclipped = old.x + search.length * search.direction
        new = self._evaluated(self.clipped(unclipped))
        step, change = new.x - old.x, new.gradient - old.gradient
        is_finite, is_clipped = isfinite(new.value) & isfinite(new.gradient).all(), (new.x != unclipped).any()
        before, after = (old.gradient * step).sum(), (new.gradient * step).sum()

        is_found, has_failed, search = self._searched(
            search, old.value, new.value, before, after, is_finite, is_clipped
        )
        is_step, has_failed = is_found & ~is_first, has_failed & ~is_first
        point = tree_where(is_step | is_first, new, old)
        learns = is_step & (after > before)
        inverse = self._updated(state.inverse, step, change, learns, state.is_fresh)
        is_fresh, has_ended = (state.is_fresh & ~learns) | has_failed, is_first | is_step | has_failed
        search = tree_where(has_ended, self._new_search(point, inverse, is_fresh, search), search)

        slope = self._slope(point)
        slopes = self._slopes(point)
        first_slopes = where(is_first, maximum(slopes, 1), state.first_slopes)
        improves = (point.value < state.least_value) | (slope < state.least_slope)
        idle, nit, nfev = where(improves, 0, state.idle + has_ended), state.nit + is_step, state.nfev + 1
        is_flat = is_finite & (slopes <= settings.stalled_gtol * first_slopes).all()
        is_stalled = (has_failed & state.is_fresh) | (idle >= where(is_flat, _MOST_IDLE_WHEN_FLAT, _MOST_IDLE_SEARCHES))
        has_converged = slope <= settings.gtol
        if settings.ftol is not None:
            gain = maximum(old.value - new.value, -(before + after) / 2)  # the slopes show what rounding hides
            is_whole = learns & ~is_clipped & (after >= settings.c2 * before)  # a step that is cut short gains little
            # A steep parameter can make all steps tiny, so that the value hardly falls while another is far off.
            is_level = slopes <= _LEVEL_SHARE * maximum(first_slopes, abs(point.value) / maximum(abs(point.x), 1))
            has_converged |= is_whole & is_level.all() & (gain <= settings.ftol * maximum(abs(old.value), 1))
        if settings.xrtol:
            has_converged |= is_step & (abs(step).max() <= settings.xrtol * (settings.xrtol + abs(new.x).max()))

        status = where((nit >= settings.maxiter) | (nfev >= settings.maxfun), OUT_OF_STEPS, state.status)
        status = where(has_converged | (is_stalled & is_flat), CONVERGED, where(is_stalled, STALLED, status))
        status = where(is_first & ~is_finite, NOT_FINITE, status)
        records = minimum(state.least_value, point.value), minimum(state.least_slope, slope), first_slopes
        return _State(point, search, inverse, is_fresh, *records, idle, nit, nfev, status)

    def _searched(
        self,
        search: _Search,
        old: CLArray,
        new: CLArray,
        before: CLArray,
        after: CLArray,
        is_finite: CLArray,
        is_clipped: CLArray,
    ) -> tuple[CLArray, CLArray, _Search]:
        """Whether the trial meets Wolfe's conditions, whether the search has failed, and how it would go on.

        `old` and `new` are the values at the two ends of the step, and `before` and `after` the slopes along it.
        """
        settings, length, tries = self.settings, search.length, search.tries + 1
        # After Hager and Zhang: where rounding hides the decrease, the slopes tell it.
        is_level = abs(new - old) <= 8 * float(np.finfo(old.dtype).eps) * abs(old)
        descends = is_finite & (before < 0) & where(is_level, after <= -0.8 * before, new <= old + settings.c1 * before)
        is_found = descends & ((after >= settings.c2 * before) | is_clipped | (2 * tries > settings.maxls))
        has_not_moved = (before == 0) & ~is_clipped
        is_short = descends | has_not_moved
        has_failed = ~is_found & ((tries >= settings.maxls) | (has_not_moved & isfinite(search.too_long)))
        too_short, too_long = where(is_short, length, search.too_short), where(is_short, search.too_long, length)
        lowest_of_parabola = fmin(fmax(before / (2 * (before + old - new)), 0.1), 0.5)
        shorter = where(too_short > 0, (too_short + too_long) / 2, length * lowest_of_parabola)
        length = where(isfinite(too_long), shorter, 4 * length)
        return is_found, has_failed, _Search(search.direction, length, too_short, too_long, tries)

    def _new_search(self, point: _Point, inverse: Any, is_fresh: CLArray, old: _Search) -> _Search:
        is_held = self.is_held(point.x, point.gradient)
        downhill = -self.free_part(point.gradient, is_held)
        if self.box is not None:
            inverse = History(self.free_part(inverse.steps, is_held), self.free_part(inverse.changes, is_held))
        direction = where(is_fresh, downhill / abs(downhill).max(), inverse @ downhill)
        direction = self.free_part(direction, self.is_held(point.x, -direction))
        zero = zeros_like(old.length)
        return _Search(direction, zero + 1, zero, zero + math.inf, zeros_like(old.tries))

    def _updated(self, inverse: Any, step: CLArray, change: CLArray, learns: CLArray, is_fresh: CLArray) -> Any:
        if isinstance(inverse, History):
            pairs = (step, inverse.steps), (change, inverse.changes)
            return tree_where(
                learns, History(*(concatenate([x[None], where(is_fresh, 0, xs[:-1])]) for x, xs in pairs)), inverse
            )
        product = (step * change).sum()
        first = eye(step.size, dtype=step.dtype, device=step.device) * (product / (change * change).sum())
        matrix = where(is_fresh, first, inverse)
        image, scaled = matrix @ change, step / product
        half = (product + (change * image).sum()) / 2 * scaled - image
        return where(learns, matrix + (scaled[:, None] * half + half[:, None] * scaled), inverse)

    def _slope(self, point: _Point) -> CLArray:
        slopes, norm = self._slopes(point), self.settings.norm
        return slopes.max() if norm == math.inf else (slopes**norm).sum() ** (1 / norm)

    def _slopes(self, point: _Point) -> CLArray:
        """The sizes of the gradient's elements, each of which counts only as far as its bound."""
        gradient = point.gradient
        if self.box is not None:
            gradient = minimum(maximum(gradient, point.x - self.box.upper), point.x - self.box.lower)
        return abs(gradient)
