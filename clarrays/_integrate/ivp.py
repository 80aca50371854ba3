"""`solve_ivp`: its arguments and its result."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import computed_as, inferred, is_complex, is_inexact, real_part
from clarrays._core.host_reads import refuse_if
from clarrays._core.stack import innermost_scope
from clarrays._core.traced_number import is_per_call
from clarrays._core.trees import leaves
from clarrays._integrate import stepping
from clarrays._integrate.loops import DEFAULT_MAX_STEPS, Solution, after_each_step, at_times
from clarrays._integrate.methods import METHODS, Method, Rosenbrock
from clarrays._integrate.stepping import Stepper
from clarrays._integrate.system import Event, Function
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.autodiff.undefined import undefined_unless

_INSTEAD = {"DOP853": "RK45", "Radau": "Rodas4", "BDF": "Rodas4", "LSODA": "Rodas4"}
_LACKING = "jac", "jac_sparsity", "lband", "uband", "min_step"
_MESSAGES = {
    stepping.FINISHED: "The solver reached the end of the interval.",
    stepping.AT_EVENT: "A terminal event occurred.",
    stepping.STEP_TOO_SMALL: "The step size fell below the spacing between numbers.",
    stepping.TOO_MANY_STEPS: f"The solver used up max_steps, whose default under a transform is {DEFAULT_MAX_STEPS}.",
    stepping.NOT_FINITE: "The state or its derivative is not finite at the start.",
    stepping.ENDLESS: "The time overflowed before any event occurred.",
}


@dataclass
class OdeResult:
    """What `solve_ivp` returns, with SciPy's fields. Under `jit` and `vmap`, its numbers and flags are arrays too."""

    t: CLArray
    y: CLArray
    t_events: list[CLArray] | None
    y_events: list[CLArray] | None
    nfev: Any
    njev: Any
    nlu: Any
    status: Any
    success: Any
    _outcome: Any
    sol: None = None

    @property
    def message(self) -> str:
        """Why the solver stopped. For a batch, each reason that occurs."""
        return " ".join(_MESSAGES[code] for code in sorted(set(np.ravel(self._outcome.tolist()))))


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Sequence[Any] | None = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = math.inf,
    max_steps: int | None = None,
    **options: Any,
) -> OdeResult:
    """Solve `dy/dt = fun(t, y, *args)` from `y0` over `t_span`, with adaptive steps, in the precision of `y0`.

    `method` is "RK45", "RK23", or "Rodas4" for stiff systems. `fun` and `events` are traced, as a loop's body is, and
    each event must have `terminal = True`. The rest is as in `scipy.integrate`.

    Under `jit` and `vmap` it needs `t_eval`. Times that it does not reach, and events that do not occur, are then NaN.
    It fails after `max_steps` accepted and rejected steps: by default 4096 under a transform, and else no limit.
    """
    chosen = _method(method, dense_output, options)
    if max_steps is not None and not 0 < operator.index(max_steps) < 2**30:
        raise ValueError(f"solve_ivp: max_steps must be positive and below 2**30, not {max_steps}")
    try:
        args = () if args is None else tuple(args)
    except TypeError:
        raise TypeError(f"solve_ivp: args must be a tuple, such as args=({args},)") from None
    y0 = _initial_state(y0, [y0, t_span, t_eval, args], chosen)
    real = partial(_real, like=y0)
    t0, end, times = _times(t_span, t_eval, first_step, real)
    refuse_if(_is_not(_given(max_step) > 0), "solve_ivp: max_step must be positive")
    stepper = Stepper(
        chosen,
        Function.of(partial(_slope, fun, args, vectorized), t0, y0),
        end,
        where(end < t0, real(-1), real(1)),
        *_tolerances(rtol, atol, y0),
        real(max_step),
        max_steps,
        [_event(x, args, t0, y0) for x in ([events] if callable(events) else events or ())],
    )
    first = None if first_step is None else real(first_step)
    if times is not None:
        solution = at_times(stepper, t0, y0, first, times)
    elif _is_eager():
        solution = after_each_step(stepper, t0, y0, first)
    else:
        raise TypeError("solve_ivp: under jit, vmap and loops it needs t_eval, as the number of steps depends on data")
    if _is_eager() and int(solution.outcome) < 0:  # its last row is not the one that was asked for
        inputs = [x for x in leaves([stepper, t0, y0, times]) if isinstance(x, CLArray) and is_differentiated(x)]
        solution = solution._replace(y=undefined_unless(False, solution.y, inputs))
    return _result(solution, chosen, 2 if first is None else 1, events is not None)


def _is_eager() -> bool:
    scope = innermost_scope()
    return scope is None or not (scope.trace or scope.batches)


def _method(name: str, dense_output: bool, options: dict[str, Any]) -> Method:
    if name in _INSTEAD:
        raise NotImplementedError(f"solve_ivp: there is no method {name!r}; use method={_INSTEAD[name]!r}")
    if name not in METHODS:
        raise ValueError(f"solve_ivp: method must be one of {list(METHODS)}, not {name!r}")
    if dense_output:
        raise NotImplementedError("solve_ivp: dense_output is not supported; pass the times as t_eval")
    for option, value in options.items():
        if option not in _LACKING:
            raise TypeError(f"solve_ivp: there is no option {option!r}")
        if value is not None:
            raise NotImplementedError(f"solve_ivp: {option} is not supported; Rodas4 takes a dense Jacobian by jacfwd")
    return METHODS[name]


def _initial_state(y0: Any, arguments: Any, method: Method) -> CLArray:
    y0 = asarray(y0, device=next((x.device for x in leaves(arguments) if isinstance(x, CLArray)), None))
    y0 = y0.astype(computed_as(y0.dtype) if is_inexact(y0.dtype) else inferred(float, y0.device), copy=False)
    if y0.ndim != 1 or not y0.size:
        raise ValueError(f"solve_ivp: y0 must be a vector that is not empty, but has shape {y0.shape}")
    if is_complex(y0.dtype) and isinstance(method, Rosenbrock):
        raise ValueError("solve_ivp: Rodas4 needs a real y0; solve for the real and imaginary parts")
    if _is_eager():  # in a batch, only that system fails
        refuse_if(~isfinite(y0).all(), "solve_ivp: y0 must be finite")
    return y0


def _given(x: Any) -> Any:
    """Values from the host are checked there, which needs no kernel."""
    return asarray(x) if any(isinstance(leaf, CLArray) or is_per_call(leaf) for leaf in leaves(x)) else np.asarray(x)


def _is_not(is_right: Any) -> Any:
    return ~is_right.all()


def _real(x: Any, like: CLArray) -> CLArray:
    return asarray(x, real_part(like.dtype), device=like.device)


def _times(t_span: Any, t_eval: Any, first_step: Any, real: Callable[[Any], CLArray]) -> tuple[Any, Any, Any]:
    given: list[Any] = [None if x is None else _given(x) for x in (t_span, t_eval, first_step)]
    span, times, first = given
    if span is None or span.shape != (2,):
        raise ValueError("solve_ivp: t_span must be a pair of numbers")
    if times is not None and times.ndim != 1:
        raise ValueError(f"solve_ivp: t_eval must be a vector, but has shape {times.shape}")
    ends = real(span)
    if any(isinstance(x, CLArray) for x in (span, times, first)):  # they are compared as the solver will see them
        given = [None if x is None else real(x) for x in given]
        span, times, first = given
    elif span[0] != span[1] and ends.dtype.type(span[0]) == ends.dtype.type(span[1]):
        raise ValueError(f"solve_ivp: the ends of t_span are equal in {ends.dtype}; count time from the start")
    length = span[1] - span[0]
    refuse_if(_is_not((abs(span[0]) < math.inf) & (length == length)), "solve_ivp: t_span must be numbers")
    if first is not None:
        refuse_if(
            _is_not((first > 0) & (first <= abs(length))), "solve_ivp: first_step must be positive, and fit t_span"
        )
    if times is not None:
        is_within = (times >= span.min()) & (times <= span.max()) & (abs(times) < math.inf)
        refuse_if(_is_not(is_within), "solve_ivp: t_eval must lie within t_span")
        is_sorted = ((times[1:] > times[:-1]) == (length > 0)) & (times[1:] != times[:-1])
        refuse_if(_is_not(is_sorted), "solve_ivp: t_eval must be sorted in the direction of t_span, without repeats")
    return ends[0], ends[1], None if times is None else real(times)


def _tolerances(rtol: Any, atol: Any, y0: CLArray) -> tuple[CLArray, CLArray]:
    rtol, atol, least = _given(rtol), _given(atol), 100 * float(np.finfo(y0.dtype).eps)
    for name, x in ("rtol", rtol), ("atol", atol):
        if x.shape not in ((), y0.shape):
            raise ValueError(f"solve_ivp: {name} must be a number or have shape {y0.shape}, not {x.shape}")
        refuse_if(_is_not(x >= 0), f"solve_ivp: {name} must not be negative")
    if isinstance(rtol, CLArray):
        rtol = maximum(rtol, least)
    elif (rtol < least).any():
        warnings.warn(f"solve_ivp: rtol is too small for {y0.dtype}, and is raised to {least:.3g}", stacklevel=3)
        rtol = np.maximum(rtol, least)
    return _real(rtol, y0), _real(atol, y0)


def _slope(fun: Callable[..., Any], args: Sequence[Any], vectorized: bool, t: CLArray, y: CLArray) -> CLArray:
    slope = asarray(fun(t, y[:, None] if vectorized else y, *args), device=y.device)
    slope = slope.ravel() if vectorized else slope
    if slope.shape not in (y.shape, (), (1,)):
        raise ValueError(f"solve_ivp: fun must return shape {y.shape}, not {slope.shape}")
    if is_complex(slope.dtype) and not is_complex(y.dtype):
        raise TypeError("solve_ivp: fun returns complex values, so y0 must be complex too")
    return broadcast_to(slope, y.shape).astype(y.dtype)


def _event(function: Callable[..., Any], args: Sequence[Any], t0: CLArray, y0: CLArray) -> Event:
    if getattr(function, "terminal", False) != 1:
        raise NotImplementedError("solve_ivp: events that are not terminal are not supported; set terminal = True")

    def level(t: CLArray, y: CLArray) -> CLArray:
        value = asarray(function(t, y, *args), device=y.device)
        if value.size != 1 or is_complex(value.dtype):
            raise ValueError(f"solve_ivp: an event must return one real number, not {value.dtype} {value.shape}")
        return value.reshape(()).astype(t.dtype)

    return Event(Function.of(level, t0, y0), float(getattr(function, "direction", 0)))


def _result(solution: Solution, method: Method, first_evaluations: int, has_events: bool) -> OdeResult:
    parts: Sequence[Any] = solution
    t, y, reached, attempts, outcome, t_events, y_events = parts
    status: Any
    if _is_eager():
        t, y, attempts, status = t[: int(reached)], y[: int(reached)], int(attempts), max(int(outcome), -1)
        counts = [int(not math.isnan(stop_gradient(x).item())) for x in t_events]
        t_events, y_events = ([x[:n] for x, n in zip(own, counts, strict=True)] for own in (t_events, y_events))
    else:
        status = maximum(outcome, -1)
    t_events, y_events = (t_events, y_events) if has_events else (None, None)
    jacobians = attempts * int(isinstance(method, Rosenbrock))
    nfev = first_evaluations + len(method.stages) * attempts + jacobians  # it also checks its interpolant
    return OdeResult(t, y.T, t_events, y_events, nfev, jacobians, jacobians, status, status >= 0, outcome)
