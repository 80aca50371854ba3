"""The orthogonal factorisations and the eigenvalue problems as operations, with their gradients.

The gradients hold for functions that do not depend on a vector's phase. The public functions fix that by array code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from clarrays._codegen.scalar import promoted
from clarrays._core.array import CLArray
from clarrays._core.op import RESULT, Backward
from clarrays._linalg.algorithms import eig, eigh, qr, svd
from clarrays._linalg.matrix_parts import (
    adjoint,
    folded_to_lower,
    hermitian_from_lower,
    steps_above_diagonal,
    triangle,
)
from clarrays._linalg.solving_ops import SOLVE, gradient_of_product, over_adjoint, substituted
from clarrays._linalg.stacked import Stacked
from clarrays._numpy.creation import eye, zeros_like
from clarrays._numpy.joining import concatenate
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import vjp


def _or_zeros(call: Backward, which: int) -> CLArray:
    gradient = call.gradients[which]
    return zeros_like(call.results[which]) if gradient is None else gradient


def _reciprocal_or_zero(x: CLArray) -> CLArray:
    return where(x == 0, 0, 1 / where(x == 0, 1, x))


def _over_gaps(x: CLArray, values: CLArray) -> CLArray:
    return x * _reciprocal_or_zero(values[..., None, :] - values[..., None])


def _nan_at_ties(turns: CLArray, values: CLArray, for_values: CLArray | None) -> CLArray | int:
    """Zeros, but NaN for two equal values if their vectors turn towards each other, or their gradients differ.

    Those vectors have no derivative. A function of the vectors alone that has one ignores their turning. One of the
    values too, such as `(v * f(w)) @ v.T`, needs the slope of `f` between them, which the gradients do not tell.
    """
    if for_values is None:
        return 0
    is_tied = (values[..., None, :] == values[..., None]) & (steps_above_diagonal(turns) != 0)
    is_told_apart = is_tied & (for_values[..., None, :] != for_values[..., None])
    return _nan_unless_zero(where(is_tied, turns, 0)) + where(is_told_apart, math.nan, zeros_like(turns))


# It is its own derivative, so that in either mode a vector that is not used adds no NaN.
_nan_unless_zero: Callable[..., CLArray] = helper(
    "nan_unless_zero",
    promoted,
    {"f": "x == 0 ? 0 : NAN", "c": "all(x == 0) ? (T)0 : (T)NAN"},
    lambda g: _nan_unless_zero(g),
)


@dataclass(frozen=True)
class Qr(Stacked):
    mode: str

    def __str__(self) -> str:
        return "qr"

    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 1 if self.mode == "r" else 2

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        return (lambda a: Qr("reduced")(a)[1]) if self.mode == "r" else None

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return qr.qr(arrays[0], self.mode)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, RESULT) if self.mode == "raw" else (RESULT,)

    def backward(self, call: Backward) -> None:
        (q, r), for_q, for_r = call.results, _or_zeros(call, 0), _or_zeros(call, 1)
        steps = min(call.layout(0).shape[-2:])
        if self.mode == "raw":
            reflections, tau, for_reflections, for_tau = q, r, for_q, for_r
            (q, r), for_r = Qr("reduced")(call.inputs[0]), for_reflections[..., :steps, :]
            for_q = _through_reflections(q, reflections[..., :steps], tau, for_reflections[..., :steps], for_tau)
        elif q.shape[-1] > steps:
            q, r, for_r, for_q, for_rest = (
                q[..., :steps],
                r[..., :steps, :],
                for_r[..., :steps, :],
                for_q[..., :steps],
                for_q[..., steps:],
            )
            for_q = for_q + vjp(_completion, q)[1](for_rest)[0]
        for_r, rest = triangle(for_r, lower=False), []
        if r.shape[-1] > steps:
            rest, for_q = [q @ for_r[..., steps:]], for_q + q @ (r[..., steps:] @ adjoint(for_r[..., steps:]))
            r, for_r = r[..., :steps], for_r[..., :steps]
        inner = hermitian_from_lower(r @ adjoint(for_r) - adjoint(for_q) @ q)
        call.accumulate(0, concatenate([over_adjoint(for_q + q @ inner, r, lower=False), *rest], -1))


def _less_identity(q: CLArray) -> CLArray:
    """Householder's vectors and -tau are the L and the diagonal of U in this matrix's LU factors, without pivoting."""
    return q - eye(q.shape[-2], q.shape[-1], dtype=q.dtype, device=q.device)


def _completion(q: CLArray) -> CLArray:
    """The further columns of a complete Q as a function of its first ones, less the identity's."""
    steps, moved = q.shape[-1], _less_identity(q)
    top, identity = adjoint(moved[..., :steps, :]), eye(steps, dtype=q.dtype, device=q.device)
    is_singular = SOLVE(top, top[..., :1])[1] != 0  # a column needed no reflection, and Q jumps there
    return moved @ SOLVE(where(is_singular[..., None, None], identity, top), adjoint(moved[..., steps:, :]))[0]


def _through_reflections(q: CLArray, v: CLArray, tau: CLArray, for_v: CLArray, for_tau: CLArray) -> CLArray:
    steps, above = q.shape[-1], steps_above_diagonal(q)
    upper = substituted(v[..., :steps, :], _less_identity(q)[..., :steps, :], lower=True, unit=True)
    upper = concatenate([upper, v[..., steps:, :]], -2)
    diagonal = where(tau == 0, 1, -tau)[..., None, :]
    factors = where(above < 0, v, where(above == 0, diagonal, upper))
    for_diagonal = where(tau == 0, 0, -for_tau)[..., None, :]
    return gradient_of_product(factors, where(above < 0, for_v, where(above == 0, for_diagonal, 0)))


@dataclass(frozen=True)
class _Spectral(Stacked):
    """Its results are the values, any `failure_numbers`, and with `has_vectors` those."""

    has_vectors: bool

    def __str__(self) -> str:
        return type(self).__name__.lower()

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (RESULT,) if self.has_vectors else (0,)

    def all_results(self, call: Backward) -> Sequence[CLArray]:
        """The values' gradient needs the vectors too."""
        return call.results if self.has_vectors else replace(self, has_vectors=True)(call.inputs[0])


class Eigh(_Spectral):
    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 1 + self.has_vectors

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return eigh.eigh(arrays[0], self.has_vectors)

    def backward(self, call: Backward) -> None:
        (values, vectors), (for_values, for_vectors, *_) = self.all_results(call), [*call.gradients, None]
        left = 0 if for_values is None else vectors * for_values[..., None, :]
        if for_vectors is not None:
            turns = adjoint(vectors) @ for_vectors
            left = left + vectors @ (_over_gaps(turns, values) + _nan_at_ties(turns, values, for_values))
        call.accumulate(0, folded_to_lower(left @ adjoint(vectors)))


class Eig(_Spectral):
    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 2 + self.has_vectors

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return eig.eig(arrays[0], self.has_vectors)

    def backward(self, call: Backward) -> None:
        (values, _, vectors), (for_values, _, for_vectors, *_) = self.all_results(call), [*call.gradients, None]
        rows = adjoint(vectors)
        right = 0 if for_values is None else for_values[..., None] * rows
        if for_vectors is not None:
            turns = rows @ for_vectors
            right = right + (_over_gaps(turns, values.conj()) + _nan_at_ties(turns, values, for_values)) @ rows
        call.accumulate(0, SOLVE(rows, right)[0])  # type: ignore[arg-type]


class Svd(_Spectral):
    """Of matrices that are not wide. The vectors are the thin U and V*."""

    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 2 + 2 * self.has_vectors

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return svd.svd(arrays[0], self.has_vectors)

    def backward(self, call: Backward) -> None:
        (values, _, u, vh), (for_values, _, for_u, for_vh, *_) = self.all_results(call), [*call.gradients, None, None]
        left = 0 if for_values is None else u * for_values[..., None, :]
        if for_u is not None or for_vh is not None:
            for_u = _or_zeros(call, 2)
            in_u, in_v = adjoint(u) @ for_u, vh @ adjoint(_or_zeros(call, 3))
            turn_u, turn_v = in_u - adjoint(in_u), in_v - adjoint(in_v)
            apart = (turn_u - turn_v) * _reciprocal_or_zero(values[..., None, :] + values[..., None])
            undefined = _nan_at_ties(in_u, values, for_values) + _nan_at_ties(adjoint(in_v), values, for_values)
            left = left + u @ ((_over_gaps(turn_u + turn_v, values) + apart) / 2 + undefined)
            if u.shape[-2] > u.shape[-1]:
                outward, sizes = for_u - u @ in_u, values[..., None, :]
                left = left + outward * _reciprocal_or_zero(sizes) + _nan_unless_zero(where(sizes == 0, outward, 0))
        call.accumulate(0, left @ vh)
