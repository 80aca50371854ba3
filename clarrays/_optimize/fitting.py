"""`least_squares` and `curve_fit`."""

from __future__ import annotations

import inspect
import math
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.host_reads import refuse_if
from clarrays._core.trees import leaves
from clarrays._core.views import has_values
from clarrays._linalg.decompositions import qr
from clarrays._linalg.solving import cholesky
from clarrays._linalg.solving_ops import substituted
from clarrays._numpy.arguments import refuse_options
from clarrays._numpy.creation.filled import eye
from clarrays._numpy.indexing.functions import diagonal
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, isinf, isnan
from clarrays._numpy.ufuncs.powers import sqrt
from clarrays._optimize import levenberg_marquardt as lm
from clarrays._optimize.implicit import optimum
from clarrays._optimize.problem import (
    Box,
    OptimizeResult,
    is_own_derivative,
    real_array,
    traced_from,
)
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.autodiff.undefined import undefined_unless
from clarrays._transforms.jit.jitted import jit

_TOLERANCES = {4: 1e-6, 8: 1e-8}  # by the size of a float
_DEFAULT: Any = "by dtype"  # as None turns a test off


class OptimizeWarning(UserWarning):
    """A fit's covariance could not be estimated."""


class LeastSquaresResult(OptimizeResult):
    _messages: ClassVar[Mapping[int, str]] = {
        lm.STUCK: "No step lowers the cost: it or its derivatives are not finite, out of range, or do not match.",
        lm.OUT_OF_EVALUATIONS: "The function was evaluated `max_nfev` times without converging.",
        lm.GTOL: "Converged by `gtol`.",
        lm.FTOL: "Converged by `ftol`.",
        lm.XTOL: "Converged by `xtol`.",
        lm.FTOL_AND_XTOL: "Converged by `ftol` and `xtol`.",
    }


def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = (-math.inf, math.inf),
    method: str = "trf",
    ftol: float | None = _DEFAULT,
    xtol: float | None = _DEFAULT,
    gtol: float | None = _DEFAULT,
    x_scale: Any = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    diff_step: None = None,
    tr_solver: str | None = None,
    tr_options: None = None,
    jac_sparsity: None = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: None = None,
    workers: None = None,
) -> OptimizeResult:
    """Minimise half the sum of the squares of `fun(x, *args, **kwargs)`, or of their robust `loss`, within `bounds`.

    `fun` is traced, and its Jacobian is exact unless `jac` is a function. Every `method` is Levenberg-Marquardt, scaled
    by the Jacobian. The tolerances default to 1e-8, or 1e-6 in float32. The result has SciPy's items, as arrays.

    Under `vmap` each problem has its own `success`. Gradients are those of the optimum, and NaN for a failure.
    """
    name = "least_squares"
    refuse_options(
        name,
        x_scale=x_scale is not None and not (isinstance(x_scale, str) and x_scale == "jac"),
        diff_step=diff_step is not None,
        tr_solver=tr_solver not in (None, "exact"),
        tr_options=tr_options,
        jac_sparsity=jac_sparsity is not None,
        verbose=verbose,
        callback=callback,
        workers=workers,
        **{"a function as loss": callable(loss)},
    )
    if method not in ("trf", "dogbox", "lm"):
        raise ValueError(f"{name}: method must be 'trf', 'dogbox' or 'lm', not {method!r}")
    if loss != "linear" and loss not in lm.LOSSES:
        raise ValueError(f"{name}: loss must be one of {['linear', *lm.LOSSES]}, not {loss!r}")
    if not f_scale > 0 or (max_nfev is not None and operator.index(max_nfev) <= 0):
        raise ValueError(f"{name}: f_scale and max_nfev must be positive")
    has_jacobian = is_own_derivative(name, jac)

    def evaluate(x: CLArray) -> tuple[CLArray, ...]:
        residuals = real_array(name, fun(x, *args, **kwargs or {}), x.device)
        if residuals.ndim > 1 or not residuals.size:
            raise ValueError(f"{name}: the residuals must be a number or a vector, not of shape {residuals.shape}")
        if not has_jacobian:
            return (residuals.reshape(-1),)
        jacobian, shape = real_array(name, jac(x, *args, **kwargs or {}), x.device), (residuals.size, x.size)
        if (1, 1, *jacobian.shape)[-max(jacobian.ndim, 2) :] != shape:
            raise ValueError(f"{name}: jac must return shape {shape}, not {jacobian.shape}")
        return residuals.reshape(-1), jacobian.reshape(shape)

    function, x = traced_from(name, evaluate, x0)
    box = Box.of(name, *_ends(bounds), x, allows_equal=False)
    if method == "lm" and (box is not None or loss != "linear"):
        raise ValueError(f"{name}: method 'lm' takes neither bounds nor a loss; use 'trf'")
    if box is not None and has_values(outside := ((x < box.lower) | (x > box.upper)).any()) and outside:
        raise ValueError(f"{name}: the start is outside the bounds")
    ftol, xtol, gtol = (_TOLERANCES[x.itemsize] if tol is _DEFAULT else float(tol or 0) for tol in (ftol, xtol, gtol))
    settings = lm.Settings(ftol, xtol, gtol, min(max_nfev or 100 * x.size, 2**31 - 1), loss, float(f_scale))
    found = optimum(lm.LeastSquares(function, box, settings), x)
    if has_values(found["x"]) and not isfinite(found["fun"]).all():
        raise ValueError(f"{name}: the residuals are not finite at the start")
    return LeastSquaresResult(found)


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-math.inf, math.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *parameters)` to `ydata`. Returns the parameters and their covariance, `(popt, pcov)`.

    `sigma` has the errors of `ydata`, or their covariance matrix. Other keywords go to `least_squares`. With
    `full_output`, `infodict`, `mesg` and `ier` follow, and `ier` is positive for a success.

    A fit that fails is an error. Under `jit` and `vmap` it gives NaN instead, and `mesg` is None.
    """
    name = "curve_fit"
    if "args" in kwargs:
        raise ValueError(f"{name}: takes no args; let the function capture them")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"{name}: nan_policy must be None, 'raise' or 'omit', not {nan_policy!r}")
    if "maxfev" in kwargs:
        kwargs["max_nfev"] = kwargs.pop("maxfev") or None
    y = real_array(name, ydata)
    if y.ndim != 1 or not y.size:
        raise ValueError(f"{name}: ydata must be a vector with some elements, not of shape {y.shape}; batch with vmap")
    if isinstance(xdata, list | tuple | np.ndarray) or hasattr(xdata, "to_numpy"):
        xdata = real_array(name, xdata, y.device)
    data = [y, xdata] if isinstance(xdata, CLArray) else [y]
    for array in data:
        if check_finite or (check_finite is None and nan_policy is None and has_values(array)):
            refuse_if(~isfinite(array).all(), f"{name}: the data must not contain infs or NaNs")
        if nan_policy == "raise":
            refuse_if(isnan(array).any(), f"{name}: the data contain NaN")
    sigma = None if sigma is None else real_array(name, sigma, y.device)
    is_missing = None
    count: Any = y.size
    if nan_policy == "omit":
        refuse_options(name, **{"nan_policy='omit' with a matrix as sigma": sigma is not None and sigma.ndim == 2})
        is_missing, xdata = _missing_points(xdata, y)
        count, sigma = (~is_missing).sum(), None if sigma is None else where(is_missing, 1, sigma)
    whitened = _whitening(sigma, y.size)

    def weighted(columns: CLArray) -> CLArray:
        return whitened(columns if is_missing is None else where(is_missing[:, None], 0, columns))

    def residuals(parameters: CLArray) -> CLArray:
        model = broadcast_to(real_array(name, f(xdata, *parameters), y.device), y.shape)
        return weighted((model - y)[:, None])[:, 0]

    def jacobian(parameters: CLArray) -> CLArray:
        return weighted(real_array(name, jac(xdata, *parameters), y.device))

    start = _default_start(f, *_ends(bounds)) if p0 is None else p0
    fit = least_squares(residuals, start, jacobian if callable(jac) else jac, bounds, method or "trf", **kwargs)
    is_eager = has_values(fit.x)
    if is_eager and not fit.success:
        raise RuntimeError(f"Optimal parameters not found: {fit.message}")
    popt, pcov = _estimates(fit.x, fit.jac, fit.cost, fit.success, count, bool(absolute_sigma))
    if is_eager and isinf(pcov).any():
        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2)
    details = {"nfev": fit.nfev, "fvec": fit.fun}, fit.message if is_eager else None, fit.status
    return (popt, pcov, *details) if full_output else (popt, pcov)


def _ends(bounds: Any) -> tuple[Any, Any]:
    if hasattr(bounds, "lb"):  # SciPy's `Bounds`
        return bounds.lb, bounds.ub
    if len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), not {len(bounds)} items")
    return bounds[0], bounds[1]


def _default_start(f: Callable[..., Any], lower: Any, upper: Any) -> list[float]:
    """1 for each of the function's parameters, or the middle of its bounds, or 1 inside its only bound."""
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    count = sum(parameter.kind in kinds for parameter in inspect.signature(f).parameters.values()) - 1
    if count < 1:
        raise ValueError("curve_fit: the function's signature does not tell the number of parameters; give p0")
    if any(isinstance(part, CLArray) and not has_values(part) for part in leaves([lower, upper])):
        raise TypeError("curve_fit: bounds that are traced or batched need a p0")
    ends = zip(*(np.broadcast_to(np.asarray(end, float), count).tolist() for end in (lower, upper)), strict=True)
    return [
        (low + high) / 2
        if math.isfinite(high - low)
        else low + 1
        if low > -math.inf
        else high - 1
        if high < math.inf
        else 1
        for low, high in ends
    ]


def _missing_points(xdata: Any, y: CLArray) -> tuple[CLArray, Any]:
    """Also gives `xdata` with a valid point in their place, so that no NaN reaches a gradient."""
    if not isinstance(xdata, CLArray) or xdata.shape[-1:] != y.shape:
        return isnan(y), xdata
    is_bad = isnan(xdata).reshape(-1, y.size).any(0)
    return isnan(y) | is_bad, where(is_bad, xdata[..., is_bad.argmin()][..., None], xdata)


def _whitening(sigma: CLArray | None, count: int) -> Callable[[CLArray], CLArray]:
    """A function that gives columns of residuals independent errors of 1."""
    if sigma is None:
        return lambda columns: columns
    if sigma.size == 1 or sigma.shape == (count,):
        return lambda columns: columns / sigma.reshape(-1, 1)
    if sigma.shape != (count, count):
        raise ValueError(f"curve_fit: sigma must have shape (), ({count},) or ({count}, {count}), not {sigma.shape}")
    factor = cholesky(sigma)
    return lambda columns: substituted(factor.astype(columns.dtype), columns, lower=True)


@jit
def _estimates(
    x: CLArray, jacobian: CLArray, cost: CLArray, success: CLArray, count: Any, is_absolute: bool
) -> tuple[CLArray, CLArray]:
    """`popt` and `pcov`. The covariance comes from QR, as the normal equations would lose twice the digits."""
    # A failure's NaN must not pass for a cotangent.
    jacobian, cost = (where(success, y, stop_gradient(y)) for y in (jacobian, cost))
    identity = eye(x.size, dtype=x.dtype, device=x.device)
    if len(jacobian) < x.size:
        covariance = identity + math.inf
    else:
        lengths = sqrt((jacobian * jacobian).sum(0))
        triangle = qr(jacobian / lengths, mode="r")
        inverse = substituted(triangle, identity, lower=False) / lengths[:, None]
        is_regular = (abs(diagonal(triangle)) > 4 * math.sqrt(len(jacobian)) * float(np.finfo(x.dtype).eps)).all()
        covariance = (inverse[:, None] * inverse).sum(-1)
        if not is_absolute:
            covariance = covariance * (2 * cost / (count - x.size)).astype(x.dtype)
            is_regular = is_regular & (count > x.size)
        covariance = where(is_regular, covariance, math.inf)
    success = success & (count > 0)
    popt, pcov = (undefined_unless(success, where(success, y, math.nan), [x]) for y in (x, covariance))
    return popt, pcov
