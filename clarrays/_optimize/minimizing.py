"""`minimize`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from clarrays._core.array import CLArray
from clarrays._numpy.arguments import refuse_options
from clarrays._optimize import quasi_newton
from clarrays._optimize.implicit import optimum
from clarrays._optimize.problem import (
    Box,
    OptimizeResult,
    is_own_derivative,
    real_array,
    traced_from,
)

_OPTIONS = {
    "BFGS": {"gtol", "maxiter", "norm", "xrtol", "c1", "c2"},
    "L-BFGS-B": {"gtol", "maxiter", "ftol", "maxcor", "maxfun", "maxls"},
}
_STALLED_GTOL_OF_FLOAT32 = 1e-4
_LARGEST_COUNT = 2**31 - 1


class MinimizeResult(OptimizeResult):
    _messages: ClassVar[Mapping[int, str]] = {
        quasi_newton.CONVERGED: "Converged.",
        quasi_newton.OUT_OF_STEPS: "`maxiter` or `maxfun` was reached without converging.",
        quasi_newton.STALLED: "No step lowers the function: its precision is too low, or its gradient does not match.",
        quasi_newton.NOT_FINITE: "The function or its gradient is not finite at the start.",
    }


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: None = None,
    hessp: None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Find a local minimum of `fun(x, *args)` by "BFGS", or by "L-BFGS-B", which takes `bounds` and large problems.

    `fun` is traced, and its gradient is exact unless `jac` is a function, or is True because `fun` returns it too.
    `options` may have `gtol` and `maxiter`; for BFGS `norm`, `xrtol`, `c1` and `c2`; and for L-BFGS-B `ftol`, `maxcor`,
    `maxfun` and `maxls`. The result has SciPy's items, as arrays.

    Under `vmap` each problem has its own `success`. Gradients are those of the optimum, and NaN for a failure.
    """
    name = "minimize"
    chosen = str(method or ("BFGS" if bounds is None else "L-BFGS-B")).upper()
    refuse_options(name, hess=hess is not None, hessp=hessp, constraints=constraints, callback=callback)
    refuse_options(name, **{f"the method {method!r}": chosen not in _OPTIONS})
    if chosen == "BFGS" and bounds is not None:
        raise ValueError(f"{name}: BFGS takes no bounds; use L-BFGS-B")
    given = {key: value for key, value in (options or {}).items() if value is not None and (key != "disp" or value)}
    refuse_options(name, **{f"the option {key!r} of {chosen}": key not in _OPTIONS[chosen] for key in given})
    has_gradient = jac is True or (jac is not False and is_own_derivative(name, jac))
    args = args if isinstance(args, tuple) else (args,)

    def evaluate(x: CLArray) -> tuple[CLArray, ...]:
        returned = fun(x, *args) if jac is True else (fun(x, *args), *([jac(x, *args)] if has_gradient else []))
        value, *gradient = (real_array(name, y, x.device) for y in returned)
        if value.size != 1:
            raise ValueError(f"{name}: the function must return a single number, not shape {value.shape}")
        if has_gradient and [y.size for y in gradient] != [x.size]:
            raise ValueError(f"{name}: the gradient must have shape {x.shape}")
        return value.reshape(()), *(y.reshape(-1) for y in gradient)

    function, x = traced_from(name, evaluate, x0)
    box = None if bounds is None else Box.of(name, *_ends(bounds), x, allows_equal=True)
    settings = _settings(chosen == "BFGS", ({} if tol is None else {"gtol": tol, "ftol": tol}) | given, x)
    return MinimizeResult(optimum(quasi_newton.Minimisation(function, box, settings), x))


def _ends(bounds: Any) -> tuple[Any, Any]:
    if hasattr(bounds, "lb"):  # SciPy's `Bounds`
        return bounds.lb, bounds.ub
    if isinstance(bounds, CLArray) and bounds.shape[1:] == (2,):
        return bounds[:, 0], bounds[:, 1]
    lower = [-math.inf if low is None else low for low, _ in bounds]
    return lower, [math.inf if high is None else high for _, high in bounds]


def _settings(is_dense: bool, given: Mapping[str, Any], x: CLArray) -> quasi_newton.Settings:
    def count(key: str, default: int) -> int:
        return int(min(given.get(key, default), _LARGEST_COUNT))

    settings = quasi_newton.Settings(
        maxcor=None if is_dense else count("maxcor", 10),
        gtol=float(given.get("gtol", 1e-5)),
        ftol=None if is_dense else float(given.get("ftol", 2.220446049250313e-09)),
        xrtol=float(given.get("xrtol", 0)),
        norm=float(given.get("norm", math.inf)),
        c1=float(given.get("c1", 1e-4)),
        c2=float(given.get("c2", 0.9)),
        maxiter=count("maxiter", 200 * x.size if is_dense else 15_000),
        maxfun=count("maxfun", _LARGEST_COUNT if is_dense else 15_000),
        maxls=count("maxls", 40 if is_dense else 20),
        stalled_gtol=_STALLED_GTOL_OF_FLOAT32 if x.itemsize == 4 and "gtol" not in given else 0,
    )
    if not 0 < settings.c1 < settings.c2 < 1:
        raise ValueError("minimize: the options must have 0 < c1 < c2 < 1")
    if min(count("maxcor", 1), settings.maxls, settings.norm) <= 0:
        raise ValueError("minimize: maxcor, maxls and norm must be positive")
    return settings
