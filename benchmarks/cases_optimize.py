"""Many small fits under `vmap` and `jit`, beside optimistix."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.cases_transforms import against_jax
from benchmarks.harness import Case
from clarrays import optimize

_TOLERANCE = 1e-5


def decay(xp: Any, times: Any, p: Any) -> Any:
    return p[0] * xp.exp(-p[1] * times) + p[2]


def peak(xp: Any, times: Any, p: Any) -> Any:
    return p[0] * xp.exp(-(((times - p[1]) / p[2]) ** 2)) + p[3]


def measurements(model: Any, parameters: int, fits: int, points: int) -> list[np.ndarray]:
    rng, times = np.random.default_rng(0), np.linspace(0, 4, points)
    data = model(np, times, rng.uniform(1, 2, (parameters, fits, 1))) + rng.normal(0, 0.02, (fits, points))
    return [x.astype(np.float32) for x in (data, times, np.full(parameters, 1.5))]


def our_fits(model: Any, xp: Any, data: Any, times: Any, start: Any) -> Any:
    def fit(y: Any) -> Any:
        return optimize.least_squares(lambda p: model(xp, times, p) - y, start, ftol=_TOLERANCE, xtol=_TOLERANCE).x

    return ca.vmap(fit)(data)


def optimistix_fits(model: Any, xp: Any, data: Any, times: Any, start: Any) -> Any:
    import jax
    import optimistix  # type: ignore[import-not-found]

    def fit(y: Any) -> Any:
        solver = optimistix.LevenbergMarquardt(rtol=_TOLERANCE, atol=_TOLERANCE)
        return optimistix.least_squares(lambda p, y: model(xp, times, p) - y, solver, start, y, throw=False).value

    return jax.vmap(fit)(data)


def _case(name: str, model: Any, parameters: int, points: int) -> Case:
    inputs = partial(measurements, model, parameters, 100_000, points)
    title = f"100,000 fits of {name} to {points} points"
    return against_jax(title, inputs, partial(optimistix_fits, model), partial(our_fits, model), 1e-3, target=5)


CASES = [_case("a decay", decay, 3, 32), _case("a peak", peak, 4, 200)]
