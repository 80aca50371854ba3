"""Many small initial value problems, against diffrax at the same tolerances."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.cases_jit import jitted
from benchmarks.cases_transforms import transforms
from benchmarks.harness import Case, Form, randoms

_TIMES = np.linspace(0, 2, 5, dtype=np.float32)
_RTOL, _ATOL, _MAX_STEPS = 1e-4, 1e-6, 400


def lorenz(xp: Any, y: Any, p: Any) -> Any:
    return xp.stack([10 * (y[1] - y[0]), y[0] * (10 + 10 * p - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


def robertson(xp: Any, y: Any, p: Any) -> Any:
    first, second, third = 0.04 * (1 + p) * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return xp.stack([second - first, first - second - third, third])


def ours(slope: Form, start: list[float], is_stiff: bool, xp: Any, parameters: Any) -> Any:
    def solve(p: Any) -> Any:
        y0, method = ca.asarray(start, ca.float32), "Rodas4" if is_stiff else "RK45"
        return ca.integrate.solve_ivp(
            lambda t, y: slope(ca, y, p), (0, 2), y0, method, _TIMES, rtol=_RTOL, atol=_ATOL, max_steps=_MAX_STEPS
        ).y.T

    return ca.vmap(solve)(parameters)


def by_diffrax(slope: Form, start: list[float], solver: str, xp: Any, parameters: Any) -> Any:
    import diffrax
    import jax

    def solve(p: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: slope(xp, y, p)),
            getattr(diffrax, solver)(),
            _TIMES[0],
            _TIMES[-1],
            None,
            xp.asarray(start, xp.float32),
            p,
            saveat=diffrax.SaveAt(ts=_TIMES),
            stepsize_controller=diffrax.PIDController(rtol=_RTOL, atol=_ATOL),
            max_steps=_MAX_STEPS,
        ).ys

    return jax.vmap(solve)(parameters)


def _gradient(form: Form, xp: Any, parameters: Any) -> Any:
    return transforms(xp).grad(lambda p: (form(xp, p) ** 2).sum())(parameters)


def _case(name: str, slope: Form, start: list[float], is_stiff: bool, is_gradient: bool = False) -> Case:
    solvers = ("Kvaerno3", "Kvaerno5") if is_stiff else ("Dopri5", "Tsit5")
    own: Form = partial(ours, slope, start, is_stiff)
    peers: list[Form] = [partial(by_diffrax, slope, start, solver) for solver in solvers]
    if is_gradient:
        own, peers = partial(_gradient, own), [partial(_gradient, form) for form in peers]
    forms = {"clarrays": jitted(own), "jax": peers, "cupy": [], "torch": [], "numpy": []}
    tolerance = 1e-2 if is_gradient else 1e-3  # diffrax does not control the error of a gradient
    return Case(name, partial(randoms, (100_000,)), own, forms, target=10, rival="jax", tolerance=tolerance)


CASES = [
    _case("100,000 Lorenz systems", lorenz, [1, 1, 1], False),
    _case("their gradient", lorenz, [1, 1, 1], False, is_gradient=True),
    _case("100,000 stiff Robertson systems", robertson, [1, 0, 0], True),
]
