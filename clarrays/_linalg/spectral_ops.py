"""The orthogonal factorisations and the eigenvalue problems as operations, with the gradient of `qr`.

The gradients hold for functions that do not depend on a vector's phase. The public functions fix that by array code.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from clarrays._core.array import CLArray
from clarrays._core.op import RESULT, Backward
from clarrays._linalg.algorithms import eig, eigh, qr, svd, ties
from clarrays._linalg.matrix_parts import (
    adjoint,
    hermitian_from_lower,
    steps_above_diagonal,
    triangle,
)
from clarrays._linalg.solving_ops import SOLVE, InverseOrNan, gradient_of_product, substituted
from clarrays._linalg.spectral_rules import SettledEig, SettledEigh, SettledSvd
from clarrays._linalg.stacked import Stacked
from clarrays._numpy.creation.filled import eye, zeros_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import vjp


def _or_zeros(call: Backward, which: int) -> CLArray:
    gradient = call.gradients[which]
    return zeros_like(call.results[which]) if gradient is None else gradient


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
        (inverse,) = _InverseOfR(q.shape[-2])(r)
        call.accumulate(0, concatenate([(for_q + q @ inner) @ adjoint(inverse), *rest], -1))


@dataclass(frozen=True)
class _InverseOfR(InverseOrNan):
    """It is NaN for columns that are dependent up to rounding, which leave `qr` with no derivative."""

    rows: int  # of the factored matrix

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return [ties.inverse_if_independent(arrays[0], self.rows)]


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
    """Its results are the values, any `failure_numbers`, and with `has_vectors` those, which every derivative needs."""

    has_vectors: bool

    def __str__(self) -> str:
        return type(self).__name__.lower()


class Eigh(_Spectral):
    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 1 + self.has_vectors

    @property
    def differentiable_form(self) -> Callable[..., Sequence[CLArray]]:
        return lambda a: SettledEigh()(a)[: self.result_count]

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return eigh.eigh(arrays[0], self.has_vectors)


class Svd(_Spectral):
    """Of matrices that are not wide. The vectors are the thin U and V*."""

    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 2 + 2 * self.has_vectors

    @property
    def differentiable_form(self) -> Callable[..., Sequence[CLArray]]:
        return lambda a: SettledSvd()(a)[: self.result_count]

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return svd.svd(arrays[0], self.has_vectors)


class Eig(_Spectral):
    @property
    def result_count(self) -> int:  # type: ignore[override]
        return 2 + self.has_vectors

    @property
    def differentiable_form(self) -> Callable[..., Sequence[CLArray]]:
        return lambda a: SettledEig()(a)[: self.result_count]

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return eig.eig(arrays[0], self.has_vectors)
