"""The control of a step's size, the interpolant over the last step, and events. Gradients hold the sizes fixed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._integrate.methods import Method, Trial
from clarrays._integrate.probes import Probe, probes_for
from clarrays._integrate.system import Event, Function
from clarrays._numpy.creation.filled import full_like, ones_like, zeros_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import tree_where, where
from clarrays._numpy.ufuncs.arithmetic import nextafter
from clarrays._numpy.ufuncs.logic import fmax, fmin, isfinite, maximum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.autodiff.tangents import jvp
from clarrays._transforms.control_flow.functions import cond, fori_loop

FINISHED, AT_EVENT, RUNNING, STEP_TOO_SMALL, TOO_MANY_STEPS, NOT_FINITE, ENDLESS = 0, 1, 2, -1, -2, -3, -4

_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.9, 0.2, 10


class Progress(NamedTuple):
    """What the last accepted step left."""

    t: CLArray
    y: CLArray
    slope: CLArray
    old_t: CLArray
    old_y: CLArray
    polynomial: tuple[CLArray, ...]

    def at(self, t: CLArray) -> CLArray:
        h = self.t - self.old_t
        x, total = (t - self.old_t) / where(h == 0, 1, h), self.polynomial[-1]
        for coefficient in self.polynomial[-2::-1]:
            total = total * x + coefficient
        return self.old_y + total * x


class State(NamedTuple):
    progress: Progress
    size: CLArray  # of the next step
    growth: CLArray  # the greatest factor for the size after that, which is 1 after a rejection
    attempts: CLArray
    outcome: CLArray
    levels: tuple[CLArray, ...]  # the events' values
    changes: tuple[tuple[CLArray, ...], ...]  # the derivatives of y along each probe


class Stepper(NamedTuple):
    method: Method
    fun: Function
    end: CLArray
    direction: CLArray
    rtol: CLArray
    atol: CLArray
    max_step: CLArray
    max_steps: int | None
    events: Sequence[Event]
    # Reverse mode passes zeros through unused values, and 0 × NaN is NaN. So whatever may turn out to be NaN is first
    # tried without gradients, and then computed again if it is good.
    is_taped: bool = False
    probes: Sequence[Probe] = ()

    def prepared(self, is_taped: bool, start_order: int, orders: Sequence[int]) -> Stepper:
        """With probes for what is differentiated: the start, and some of `fun.arrays`.

        Its settings are in one array, as a kernel takes only so many.
        """
        probes = probes_for(self.fun, start_order, orders)
        parts, count = (self.direction, self.max_step, self.rtol, self.atol), 2 + self.rtol.size
        x = stop_gradient(concatenate([part.ravel() for part in parts]))
        return self._replace(
            direction=x[0, ...], max_step=x[1, ...], rtol=x[2:count], atol=x[count:], is_taped=is_taped, probes=probes
        )

    def start(self, t: CLArray, y: CLArray, first_step: CLArray | None) -> State:
        tried = self._tried(self.fun(t, y))
        is_finite = isfinite(y).all() & isfinite(tried).all()
        slope = cond(is_finite, partial(self.fun, t, y), partial(zeros_like, y)) if self.is_taped else tried
        slope = where(is_finite, slope, 0)
        size = self._first_size(t, y, slope) if first_step is None else first_step
        attempts = zeros_like(t, "int32")
        return State(
            Progress(t, y, slope, t, y, (slope, *(zeros_like(y) for _ in range(self.method.degree - 1)))),
            self._bounded(stop_gradient(size), t),
            full_like(t, _GREATEST_FACTOR),
            attempts,
            where(is_finite, where(t == self.end, FINISHED, attempts + RUNNING), NOT_FINITE),
            self._levels(t, y),
            tuple(probe.start(y, fmax(self.atol / self.rtol, 1)) for probe in self.probes),
        )

    def attempt(self, state: State) -> State:
        """Try one step. The state moves on only if its error is small enough."""
        old = state.progress
        t = old.t + self.direction * stop_gradient(state.size)
        is_last = self.direction * (t - self.end) >= 0
        t = where(is_last, self.end, t)

        def advanced() -> tuple[Progress, CLArray]:
            trial = self.method.step(self.fun, old.t, old.y, old.slope, t - old.t)
            return Progress(t, trial.y, trial.slope, old.t, old.y, trial.polynomial), trial.error

        new, error = self._tried(advanced())
        scale = self.atol + fmax(abs(old.y), abs(new.y)) * self.rtol
        ratio = _norm(where(isfinite(new.y) & isfinite(new.slope), error / scale, math.inf))
        probed = [self._probed(probe, x, old, t - old.t) for probe, x in zip(self.probes, state.changes, strict=True)]
        for _, own in probed:  # where a derivative jumps, no step may be short enough, but the solution goes on
            is_shortest = state.size * _LEAST_FACTOR <= 2 * _least_size(old.t, self.direction)
            ratio = maximum(ratio, where(is_shortest, fmin(own, 0.5), own))
        is_accepted = ratio < 1
        changes = tree_where(is_accepted, tuple(change for change, _ in probed), state.changes)
        if self.is_taped:
            progress = cond(is_accepted, lambda: advanced()[0], lambda: old)
        else:
            progress = tree_where(is_accepted, new, old)

        factor = fmax(_SAFETY * ratio ** (-1 / (self.method.error_order + 1)), _LEAST_FACTOR)
        size = stop_gradient(abs(t - old.t)) * fmin(factor, stop_gradient(state.growth))
        size = where(is_accepted, self._bounded(size, t), size)
        attempts = state.attempts + 1
        outcome = where(size >= _least_size(progress.t, self.direction), state.outcome, STEP_TOO_SMALL)
        outcome = where(isfinite(t), outcome, ENDLESS)
        if self.max_steps is not None:
            outcome = where(attempts >= self.max_steps, TOO_MANY_STEPS, outcome)
        outcome = where(is_accepted & is_last, FINISHED, outcome)
        levels = self._levels(progress.t, progress.y)
        for event, before, after in zip(self.events, state.levels, levels, strict=True):
            outcome = where(is_accepted & event.occurs(before, after), AT_EVENT, outcome)
        # After an event the earlier levels are kept, to tell which one it was.
        levels = tree_where(outcome == AT_EVENT, state.levels, levels)
        growth = where(is_accepted, _GREATEST_FACTOR, ones_like(t))
        return State(progress, size, growth, attempts, outcome, levels, changes)

    def first_event(self, state: State) -> tuple[CLArray, CLArray]:
        """The number of the event that ended the last step, or -1, and the time at which the solution ends."""
        last = state.progress
        which, t = zeros_like(state.outcome) - 1, last.t
        for number, (event, before) in enumerate(zip(self.events, state.levels, strict=True)):
            occurs = (state.outcome == AT_EVENT) & event.occurs(before, event.function(last.t, last.y))
            root = cond(occurs, partial(_root, event, last, before), lambda: last.t)
            is_first = occurs & ((which < 0) | (self.direction * (root - t) < 0))
            which, t = where(is_first, number, which), where(is_first, root, t)
        return which, t

    def _probed(
        self, probe: Probe, changes: Sequence[CLArray], old: Progress, h: CLArray
    ) -> tuple[tuple[CLArray, ...], CLArray]:
        """A probe's derivatives after a step, and the largest ratio of their errors."""
        trials = probe.step(self.method, self.fun, old.t, old.y, h, changes)
        new, ratios = zip(*map(self._judged, changes, trials), strict=True)
        return new, reduce(maximum, ratios)

    def _judged(self, change: CLArray, trial: Trial) -> tuple[CLArray, CLArray]:
        """One derivative after a step, and the ratio of its error. What is not finite is left out."""
        is_finite = isfinite(trial.y) & isfinite(trial.error)
        new = where(is_finite, trial.y, 0)
        sizes, limits = fmax(abs(stop_gradient(change)), abs(new)), np.finfo(change.dtype)
        rounding = sizes.max() * float(limits.eps) + float(limits.tiny)
        return new, _norm(where(is_finite, trial.error / (self.atol + sizes * self.rtol + rounding), 0))

    def _tried(self, values: Any) -> Any:
        return stop_gradient(values) if self.is_taped else values

    def _levels(self, t: CLArray, y: CLArray) -> tuple[CLArray, ...]:
        return tuple(stop_gradient(event.function(t, y)) for event in self.events)

    def _bounded(self, size: CLArray, t: CLArray) -> CLArray:
        return fmin(fmax(size, _least_size(t, self.direction)), self.max_step)

    def _first_size(self, t: CLArray, y: CLArray, slope: CLArray) -> CLArray:
        """Hairer, Nørsett and Wanner's guess, from the first derivative and an Euler step's estimate of the second."""
        scale, span = self.atol + abs(y) * self.rtol, abs(self.end - t)
        value, speed = _norm(y / scale), _norm(slope / scale)
        probe = fmin(where((value < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * value / speed), span)
        h = probe * self.direction
        change = fmax(speed, _norm((self.fun(t + h, y + h * slope) - slope) / scale) / probe)
        size = where(change <= 1e-15, fmax(1e-6, probe * 1e-3), (0.01 / change) ** (1 / (self.method.error_order + 1)))
        return fmin(fmin(100 * probe, size), span)


def _norm(x: CLArray) -> CLArray:
    x = stop_gradient(x)
    return sqrt((x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x).sum() / len(x))


def _least_size(t: CLArray, direction: CLArray) -> CLArray:
    t = stop_gradient(t)
    return fmax(10 * abs(nextafter(t, direction * math.inf) - t), float(np.finfo(t.dtype).tiny))


def _root(event: Event, last: Progress, before: CLArray) -> CLArray:
    """By bisection. Its gradient is that of the implicit function."""

    def level(t: CLArray) -> CLArray:
        return event.function(t, last.at(t))

    def halve(_: CLArray, ends: tuple[CLArray, CLArray]) -> tuple[CLArray, CLArray]:
        middle = ends[0] + (ends[1] - ends[0]) / 2
        is_early = where(before > 0, level(middle) > 0, level(middle) < 0)
        return stop_gradient((where(is_early, middle, ends[0]), where(is_early, ends[1], middle)))

    ends = fori_loop(0, np.finfo(last.t.dtype).nmant + 12, halve, stop_gradient((last.old_t, last.t)))
    t = stop_gradient(where(before == 0, last.old_t, ends[1]))
    value, rate = jvp(level, (t,), (ones_like(t),))
    return t - (value - stop_gradient(value)) / stop_gradient(where(abs(rate) > 0, rate, math.inf))
