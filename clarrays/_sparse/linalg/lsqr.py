"""Paige and Saunders' LSQR. As in `rounds.py`, the true residual judges the recurrence, and may start another round."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, inferred
from clarrays._core.host_reads import refuse_if
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._core.views import has_values
from clarrays._linalg.norms import vector_norm
from clarrays._numpy.arguments import refuse_options
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full_like, zeros_like
from clarrays._numpy.manipulation.joining import concatenate, stack
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._numpy.ufuncs.transcendental import hypot, sqrt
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
from clarrays._sparse.linalg.matrices import aslinearoperator
from clarrays._sparse.linalg.operators import dtype_of
from clarrays._sparse.linalg.solving import differentiated_places, run_compiled
from clarrays._sparse.linalg.system import norm, normalized, power_of_two, squared_norm
from clarrays._sparse.linalg.traced import TracedProduct
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.control_flow.functions import settling_loop, while_loop
from clarrays._transforms.custom_rules.rules import Rules, called, needs_rules

_ILL_CONDITIONED, _SINGULAR, _UNFINISHED = 3, 6, 7  # SciPy's codes for failure


def lsqr(
    A: Any,
    b: Any,
    damp: Any = 0.0,
    atol: Any = 1e-6,
    btol: Any = 1e-6,
    conlim: Any = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[Any, ...]:
    """Minimise `norm(b - A @ x) ** 2 + (damp * norm(x - x0)) ** 2`, for an `A` of any shape and rank.

    Returns SciPy's `(x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var)`. By the true residual, `istop`
    is 1 if `x` solves the system and 2 if it minimises, within `atol` and `btol`, or 4 and 5 if it does so within
    rounding. It is 0 if the first `x` is exact, 3 or 6 if `A` is too ill-conditioned, and otherwise 7.
    """
    refuse_options("lsqr", show=show, calc_var=calc_var)
    with use_device(device := device_for(b, x0, A)):
        A, b = aslinearoperator(A), asarray(b)
        rows, columns = A.shape
        if not (rows and columns):
            raise ValueError(f"lsqr: A must not be empty, but has shape {A.shape}")
        dtype = inferred(np.result_type(solved_in(dtype_of(A)), solved_in(b.dtype)), device)
        b = right = as_vector("lsqr: b", b, rows, dtype)
        is_damped, given = isinstance(damp, CLArray) or damp != 0, {"atol": atol, "btol": btol, "conlim": conlim}
        damp = as_tolerance("lsqr: damp", damp, dtype, device)
        atol, btol, conlim = (as_tolerance(f"lsqr: {what}", x, dtype, device) for what, x in given.items())
        count = 2 * columns if iter_lim is None else min(as_count("lsqr: iter_lim", iter_lim), np.iinfo(INT64).max)
        if x0 is not None:
            x0 = as_vector("lsqr: x0", asarray(x0), columns, dtype)
            right = b - A.matvec(x0.copy())
        forward, backward = A.matvec, A.rmatvec
        if is_damped:  # which is the plain problem with `damp` times the identity beneath A
            right = pad(right, (0, columns))
            forward, backward = partial(_stacked, A, damp), partial(_stacked_adjoint, A, damp)
        sides = (forward, columns), (backward, len(right))
        products = [TracedProduct.of("lsqr: A", product, size, dtype, device) for product, size in sides]
        limits = atol, btol, conlim, filled(device, INT64, (), count)
        step, istop, turns, norms = _solve(_Problem(products[0], products[1], right, b, *limits), rows)
        numbers: list[Any] = [istop, turns, *stop_gradient(norms)]
        if needs_rules([step]):  # the norms of the solution and its residuals have gradients too
            residual = right - products[0](step)
            numbers[2], numbers[3], numbers[7] = map(vector_norm, (residual[:rows], residual, step))
        elif not is_traced_or_batched() and has_values(norms):
            numbers = [int(istop), int(turns), *norms.tolist()]
        return step if x0 is None else x0 + step, *numbers, zeros_like(step.real)


def _stacked(A: Any, damp: CLArray, x: CLArray) -> CLArray:
    return concatenate([A.matvec(x.copy()), damp * x])


def _stacked_adjoint(A: Any, damp: CLArray, y: CLArray) -> Any:
    return A.rmatvec(y[: A.shape[0]]) + damp * y[A.shape[0] :]


class _Problem(NamedTuple):
    A: TracedProduct
    adjoint: TracedProduct
    b: CLArray
    given_b: CLArray  # to which `btol` refers
    atol: CLArray
    btol: CLArray
    conlim: CLArray
    maxiter: CLArray


class _Recurrence(NamedTuple):
    """Golub and Kahan's process makes a bidiagonal matrix, and rotations make that triangular."""

    x: CLArray  # this round's correction
    u: CLArray
    v: CLArray
    direction: CLArray
    alpha: CLArray
    diagonal: CLArray  # the next one, before its rotation
    estimate: CLArray  # of the residual's norm
    matrix_square: CLArray  # the squared Frobenius norm of that matrix
    inverse_square: CLArray  # and of its inverse
    turns: CLArray
    istop: CLArray
    goes_on: CLArray


class _Round(NamedTuple):
    x: CLArray
    residual: CLArray
    slope: CLArray  # the adjoint's product with it
    matrix_norm: CLArray
    condition: CLArray
    turns: CLArray
    istop: CLArray
    goes_on: CLArray


def _first_code(tests: dict[int, CLArray], otherwise: Any) -> Any:
    for code, holds in reversed(tests.items()):
        otherwise = where(holds, code, otherwise)
    return otherwise


def _solution(rows: int, A: TracedProduct, adjoint: TracedProduct, b: CLArray, *rest: CLArray) -> list[CLArray]:
    """`x`, `istop`, the iterations, and SciPy's six norms. The first `rows` of the residual are not the damping's."""
    (given_b, atol, btol, conlim, maxiter), eps = rest, np.finfo(b.dtype).eps
    b_scale, b_inverse = power_of_two(abs(b).max())
    b = b * b_inverse
    slope = adjoint(b)
    scale, inverse = power_of_two(abs(slope).max())  # A is scaled too, to keep sums of squares in range
    given_scale, given_inverse = power_of_two(abs(given_b).max())
    b_norm = norm(given_b * given_inverse) * (given_scale * b_inverse)

    def successes(size: CLArray, slope: CLArray, A_norm: CLArray, x: CLArray, share: Any) -> dict[int, CLArray]:
        reach = A_norm * norm(x)
        return {
            1: size <= share * (btol * b_norm + atol * reach),
            2: slope <= share * atol * A_norm * size,
            4: size <= eps * (b_norm + reach),
            5: slope <= eps * A_norm * size,
        }

    def iterate(before: _Round, state: _Recurrence) -> _Recurrence:
        u, beta = normalized(A(state.v) * inverse - state.alpha * state.u)
        v, alpha = normalized(adjoint(u) * inverse - beta * state.v)
        pivot, is_live = hypot(state.diagonal, beta), state.goes_on
        cosine, sine = state.diagonal / pivot, beta / pivot
        x = where(is_live, state.x + (cosine * state.estimate / pivot) * state.direction, state.x)
        direction, estimate = v - (sine * alpha / pivot) * state.direction, sine * state.estimate
        squares = (
            state.matrix_square + where(is_live, state.alpha * state.alpha + beta * beta, 0),
            state.inverse_square + where(is_live, squared_norm(state.direction) / (pivot * pivot), 0),
        )
        A_norm, condition = maximum(sqrt(squares[0]), before.matrix_norm), sqrt(squares[0] * squares[1])
        share = where(before.turns == 0, 1, full_like(alpha, 1 / 4))  # a later round leaves room for rounding
        turns = state.turns + is_live
        tests = successes(estimate, alpha * abs(cosine) * estimate, A_norm, before.x + x, share) | {
            _ILL_CONDITIONED: (conlim > 0) & (condition >= conlim),
            _SINGULAR: condition * eps >= 1,
            _UNFINISHED: (turns >= maxiter) | ~isfinite(pivot),
        }
        istop = where(is_live, _first_code(tests, state.istop), state.istop)
        return _Recurrence(x, u, v, direction, alpha, -cosine * alpha, estimate, *squares, turns, istop, istop == 0)

    def one_round(before: _Round) -> _Round:
        (u, beta), (v, old_slope) = normalized(before.residual), normalized(before.slope)
        alpha, zero = old_slope / beta, zeros_like(beta)
        progress = before.turns, zeros_like(before.istop), before.goes_on
        first = _Recurrence(zeros_like(v), u, v, v, alpha, alpha, beta, zero, zero, *progress)
        ended = settling_loop(lambda state: state.goes_on, partial(iterate, before), first)
        x = (before.x + ended.x) * (b_scale * inverse) * (b_inverse * scale)  # less what will overflow or underflow
        residual = b - A(x) * inverse
        slope = adjoint(residual) * inverse
        size, slope_norm = norm(residual), norm(slope)
        A_norm = maximum(sqrt(ended.matrix_square), before.matrix_norm)
        condition = maximum(sqrt(ended.matrix_square * ended.inverse_square), before.condition)
        has_failed = _is_failure(ended.istop)
        has_gained = (size < beta / 2) | (slope_norm < old_slope / 2)
        tests = successes(size, slope_norm, A_norm, x, 1)
        # Rounding x leaves this much, which counts only once further rounds are of no use.
        tests[5] |= ~has_failed & ~has_gained & (slope_norm <= eps * A_norm * (b_norm + A_norm * norm(x)))
        istop = _first_code(tests, where(has_failed, ended.istop, _UNFINISHED))
        istop = where(isfinite(size + slope_norm + A_norm), istop, _UNFINISHED)
        goes_on = _is_failure(istop) & ~has_failed & has_gained & (ended.turns < maxiter)
        return _Round(x, residual, slope, A_norm, condition, ended.turns, istop, goes_on)

    zero, none = zeros_like(b_norm), zeros_like(maxiter)
    first = _Round(zeros_like(slope), b, slope * inverse, zero, zero, none, none, (slope != 0).any())
    last = while_loop(lambda state: state.goes_on, one_round, first)
    sizes = norm(last.residual[:rows]) * b_scale, norm(last.residual) * b_scale, last.matrix_norm * scale
    norms = stack([*sizes, last.condition, norm(last.slope) * b_scale * scale, norm(last.x) * b_scale * inverse])
    return [last.x * (b_scale * inverse), last.istop, last.turns, norms]


def _is_failure(istop: CLArray) -> Any:
    return (istop == _ILL_CONDITIONED) | (istop >= _SINGULAR)


def _solve(problem: _Problem, rows: int) -> Sequence[CLArray]:
    structure, places = outline(problem), differentiated_places(problem.A)

    def function(arrays: Sequence[CLArray]) -> list[CLArray]:
        return list(run_compiled(_solution, rows, *with_leaves(structure, arrays)))

    def forward(arrays: Sequence[CLArray]) -> tuple[list[CLArray], Any]:
        results = list(_solve(with_leaves(structure, arrays), rows))  # an outer gradient needs these rules too
        return results, (list(arrays), *results[:2])

    def backward(residuals: Any, cotangents: Sequence[Any]) -> list[Any]:
        """The derivative of `pinv(A) @ b`, where the rank does not change."""
        arrays, x, istop = residuals
        A, adjoint, b, _, *limits = with_leaves(structure, arrays)
        message = "lsqr: no gradient, as {} did not converge; raise iter_lim, conlim or the tolerances"
        refuse_if(_is_failure(istop), message.format("the solve"), LinAlgError)

        def divided(by: TracedProduct, other: TracedProduct, right: CLArray) -> CLArray:
            y, istop, *_ = _solve(_Problem(by, other, right, right, *limits), len(right))
            refuse_if(_is_failure(istop) & isfinite(right).all(), message.format("an adjoint solve"), LinAlgError)
            return y

        gradient = zeros_like(x) if cotangents[0] is None else cotangents[0]
        for_b = divided(adjoint, A, gradient)
        found = {len(leaves(structure[:2])): for_b}
        if places:
            terms = [
                A.gradients(x, -for_b, places),
                A.gradients(divided(A, adjoint, for_b), b - A(x), places),
                A.gradients(gradient - adjoint(for_b), divided(adjoint, A, x), places),
            ]
            found |= {place: terms[0][place] + terms[1][place] + terms[2][place] for place in places}
        return list(map(found.get, range(len(arrays))))

    return called(Rules("lsqr", function, forward, backward), leaves(problem))
