"""`cg`, `bicgstab`, `gmres` and `minres`: their arguments and results."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, inferred, real_part
from clarrays._core.views import has_values
from clarrays._numpy.arguments import refuse_options
from clarrays._numpy.creation.conversion import asarray
from clarrays._primitives.map.filling import filled
from clarrays._runtime.selection import use_device
from clarrays._sparse.linalg.arguments import (
    as_count,
    as_tolerance,
    as_vector,
    device_for,
    is_traced_or_batched,
    solved_in,
)
from clarrays._sparse.linalg.gmres import Gmres
from clarrays._sparse.linalg.gradient_methods import Bicgstab, ConjugateGradients
from clarrays._sparse.linalg.matrices import aslinearoperator
from clarrays._sparse.linalg.minres import Minres
from clarrays._sparse.linalg.operators import dtype_of
from clarrays._sparse.linalg.solving import DEFAULT_RTOL, Solver
from clarrays._sparse.linalg.system import Method, Problem
from clarrays._sparse.linalg.traced import TracedProduct

Callback: TypeAlias = Callable[[Any], object] | None

_DEFAULT_RESTART = 20


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = DEFAULT_RTOL,
    atol: Any = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
) -> tuple[CLArray, Any]:
    """Solve `A @ x == b` by conjugate gradients, for a Hermitian positive definite `A`. Returns `(x, info)`.

    `A`, and the preconditioner `M`, which is near its inverse, are dense or sparse matrices or `LinearOperator`s.
    `info` is 0 once the norm of `b - A @ x` is below `max(rtol * norm(b), atol)`. It is `maxiter` if that never is, or
    if rounding keeps it above, which ends the solve early. Under `jit` and `vmap` it is a 0-d array. `callback(x)` is
    called after each iteration, and cannot be used under those.
    """
    return _solved("cg", lambda size: ConjugateGradients(), A, b, x0, rtol, atol, maxiter, M, callback)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = DEFAULT_RTOL,
    atol: Any = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
) -> tuple[CLArray, Any]:
    """Solve `A @ x == b` by stabilised biconjugate gradients, for any square `A`. Returns `(x, info)`.

    The arguments and results are those of `cg`. An `info` of -10 or -11 means that the method broke down.
    """
    return _solved("bicgstab", lambda size: Bicgstab(), A, b, x0, rtol, atol, maxiter, M, callback)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = DEFAULT_RTOL,
    atol: Any = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
    callback_type: str | None = None,
) -> tuple[CLArray, Any]:
    """Solve `A @ x == b` by restarted GMRES, for any square `A`. Returns `(x, info)`, as `cg` does.

    `maxiter` counts cycles of `restart` iterations, 20 by default. With `callback_type="x"` the callback gets `x` after
    each cycle. With "pr_norm" it gets each iteration's preconditioned residual norm over that of `b`. "legacy", the
    default, is like "pr_norm", but with a callback it makes `maxiter` count iterations.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ValueError(f"gmres: callback_type must be 'x', 'pr_norm' or 'legacy', not {callback_type!r}")
    if callback is not None and callback_type is None:
        message = "gmres: a callback without a callback_type makes maxiter count iterations; pass callback_type"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    length = _DEFAULT_RESTART if restart is None else as_count("gmres: restart", restart)
    kind = None if callback is None else callback_type or "legacy"
    return _solved("gmres", lambda size: Gmres(min(length, size), kind), A, b, x0, rtol, atol, maxiter, M, callback)


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = DEFAULT_RTOL,
    shift: Any = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
    show: bool = False,
    check: bool = False,
) -> tuple[CLArray, Any]:
    """Solve `A @ x - shift * x == b` by MINRES, for a Hermitian `A` that may be indefinite. Returns `(x, info)`.

    The rest is as in `cg`. `M` must be positive definite, and `maxiter` is five times the size by default.
    """
    refuse_options("minres", show=show, check=check)
    with use_device(device := device_for(b, x0, A, M)):
        A = matrix = aslinearoperator(A)
        if np.ndim(shift) or np.iscomplexobj(shift):
            raise ValueError(f"minres: shift must be a real number, not {shift!r}")
        if A.shape[0] == A.shape[1] and (isinstance(shift, CLArray) or shift):
            b = asarray(b)
            dtype = inferred(np.result_type(solved_in(dtype_of(A)), solved_in(b.dtype)), device)
            amount = asarray(shift, real_part(dtype))
            A = SimpleNamespace(shape=A.shape, dtype=dtype, matvec=lambda x: matrix.matvec(x.copy()) - amount * x)
        maxiter = max(5 * A.shape[0], 1) if maxiter is None else maxiter
        return _solved("minres", lambda size: Minres(), A, b, x0, rtol, 0.0, maxiter, M, callback)


def _solved(
    name: str,
    method: Callable[[int], Method],
    A: Any,
    b: Any,
    x0: Any,
    rtol: Any,
    atol: Any,
    maxiter: Any,
    M: Any,
    callback: Callback,
) -> tuple[CLArray, Any]:
    if callback is not None:
        _check_callback(name, callback)
    with use_device(device := device_for(b, x0, A, M)):
        A, M = aslinearoperator(A), None if M is None else aslinearoperator(M)
        size = A.shape[0]
        if A.shape[1] != size:
            raise ValueError(f"{name}: A must be square, not of shape {A.shape}")
        if M is not None and tuple(M.shape) != (size, size):
            raise ValueError(f"{name}: the preconditioner M must have the shape of A, {A.shape}, not {M.shape}")
        b = asarray(b)
        dtype = inferred(np.result_type(solved_in(dtype_of(A)), solved_in(b.dtype)), device)
        b = as_vector(f"{name}: b", b, size, dtype)
        rtol, atol = (as_tolerance(f"{name}: {what}", x, dtype, device) for what, x in (("rtol", rtol), ("atol", atol)))
        count = 10 * size if maxiter is None else min(as_count(f"{name}: maxiter", maxiter), np.iinfo(INT64).max)
        if isinstance(x0, str):
            if x0 != "Mb":
                raise ValueError(f"{name}: x0 must be a vector or 'Mb', not {x0!r}")
            x0 = b if M is None else M.matvec(b.copy())
        x0 = None if x0 is None else as_vector(f"{name}: x0", asarray(x0), size, dtype)
        if size:
            A, M = (
                None if matrix is None else TracedProduct.of(f"{name}: {what}", matrix.matvec, size, dtype, device)
                for what, matrix in (("A", A), ("M", M))
            )
            problem = Problem(A, M, b, x0, rtol, atol, filled(device, INT64, (), count))
            x, info = Solver(name, method(size), callback).solve(problem)
        else:
            x, info = b.copy(), filled(device, INT64, (), 0)
    return x, info if is_traced_or_batched() or not has_values(info) else int(info)


def _check_callback(name: str, callback: Any) -> None:
    if not callable(callback):
        raise TypeError(f"{name}: callback must be a function, not a {type(callback).__name__}")
    if is_traced_or_batched():
        raise TypeError(f"{name}: a callback cannot be called under jit, vmap or in a loop; leave it out there")
