"""The operations that eliminate or substitute, with their gradients. None of them raises for a singular matrix."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._codegen.scalar_form import ScalarForm
from clarrays._core.array import CLArray
from clarrays._core.layout import broadcast_shapes
from clarrays._core.op import RESULT, Backward, Batched, Forward
from clarrays._core.views import broadcast_view, with_axes_moved
from clarrays._linalg import small_matrices
from clarrays._linalg.algorithms import cholesky, lu, triangular
from clarrays._linalg.matrix_parts import (
    adjoint,
    diagonal_of,
    failure_numbers,
    folded_to_lower,
    hermitian_from_lower,
    identities,
    steps_above_diagonal,
    triangle,
)
from clarrays._linalg.stacked import Stacked
from clarrays._numpy.creation.filled import eye
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._primitives.map.op import where


class _Solver(Stacked):
    """Its inputs are square matrices and right sides, and its first result is the solutions."""

    def broadcasting(self, a: CLArray, b: CLArray) -> Sequence[CLArray]:
        """For stacks that broadcast. Right sides that share one matrix become its columns, so it is factored once."""
        if a.shape[:-2] == b.shape[:-2]:
            return self(a, b)
        stack = broadcast_shapes(str(self), [a.shape[:-2], b.shape[:-2]])
        if math.prod(a.shape[:-2]) > 1 or math.prod(stack) == 1:
            return self(*(broadcast_view(x, stack + x.shape[-2:]) for x in (a, b)))
        n, columns = b.shape[-2:]
        x, *rest = self(a.reshape(n, n), with_axes_moved(b, [b.ndim - 2], [0]).reshape(n, -1))
        return [
            with_axes_moved(x.reshape(n, *stack, columns), [0], [len(stack)]),
            *(broadcast_view(y, stack) for y in rest),
        ]

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return self.broadcasting(*call.inputs)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, RESULT) if 0 in wanted else (0,)

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        of_a, of_b = call.tangents
        if of_a is not None:
            moved = self.part_read(of_a) @ call.results[0]
            of_b = -moved if of_b is None else of_b - moved
        return [self(call.inputs[0], of_b)[0], *[None] * (self.result_count - 1)]

    def backward(self, call: Backward) -> None:
        gradient = self.for_adjoint()(adjoint(call.inputs[0]), call.gradient)[0]
        if call.wants(0):
            call.accumulate(0, self.part_read(-gradient @ adjoint(call.results[0])))
        if call.wants(1):
            call.accumulate(1, gradient)

    def part_read(self, a: CLArray) -> CLArray:
        return a

    def for_adjoint(self) -> _Solver:
        return self


class _Solve(_Solver):
    """Its second result has the `failure_numbers`."""

    result_count = 2

    def __str__(self) -> str:
        return "solve"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return lu.solution(*arrays)

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        return small_matrices.solve_form(plan)


@dataclass(frozen=True)
class _Substitute(_Solver):
    lower: bool
    unit: bool

    def __str__(self) -> str:
        return "solve_triangular"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return [triangular.solved(*arrays, lower=self.lower, unit=self.unit)]

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        return small_matrices.substitution_form(plan, self.lower, self.unit)

    def part_read(self, a: CLArray) -> CLArray:
        return triangle(a, lower=self.lower, strict=self.unit)

    def for_adjoint(self) -> _Solver:
        return _Substitute(not self.lower, self.unit)


SOLVE = _Solve()


def substituted(a: CLArray, b: CLArray, *, lower: bool, unit: bool = False) -> CLArray:
    return _Substitute(lower, unit).broadcasting(a, b)[0]


def over_adjoint(b: CLArray, a: CLArray, *, lower: bool) -> CLArray:
    """`b` times the inverse of the triangle's adjoint."""
    return adjoint(substituted(a, adjoint(b), lower=lower))


def inverted(a: CLArray) -> Sequence[CLArray]:
    """The inverses and their `failure_numbers`."""
    return SOLVE(a, broadcast_view(eye(a.shape[-1], dtype=a.dtype, device=a.device), a.shape))


class InverseOrNan(Stacked):
    """For gradients that need an inverse, and that do not exist without one."""

    def __str__(self) -> str:
        return "inv"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        inverse, failed = lu.solution(arrays[0], identities(arrays[0], *arrays[0].shape[1:]))
        return [where(failed[:, None, None], math.nan, inverse)]

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        return small_matrices.inverse_form(plan)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (RESULT,)

    def backward(self, call: Backward) -> None:
        back = adjoint(call.results[0])
        call.accumulate(0, -(back @ call.gradient @ back))


class _ZeroPivots(Stacked):
    """The `failure_numbers` of the triangles with a zero on their diagonal, counted through any batch too."""

    stops_gradient = True

    def __str__(self) -> str:
        return "solve_triangular"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return [failure_numbers((diagonal_of(arrays[0]) == 0).any(-1))]

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        return small_matrices.zero_pivots_form(plan)


ZERO_PIVOTS = _ZeroPivots()


class _Cholesky(Stacked):
    result_count = 2

    def __str__(self) -> str:
        return "cholesky"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return cholesky.cholesky(*arrays)

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        return small_matrices.cholesky_form(plan)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (RESULT,)

    def backward(self, call: Backward) -> None:
        factor = call.results[0]
        inner = hermitian_from_lower(adjoint(factor) @ triangle(call.gradient, lower=True)) / 2
        left = substituted(adjoint(factor), inner, lower=False)
        call.accumulate(0, folded_to_lower(over_adjoint(left, adjoint(factor), lower=False)))


CHOLESKY = _Cholesky()


@dataclass(frozen=True)
class ExchangeRows(Stacked):
    """Its inputs are matrices and int32 pivots."""

    undoes: bool = False

    core_ranks = (2, 1)
    linear_input = 0

    def __str__(self) -> str:
        return "lu_solve"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        x, pivots = arrays[0].copy(), arrays[1]
        lu.exchange_rows(x, pivots, range(pivots.shape[-1])[:: -1 if self.undoes else 1])
        return [x]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (1,)

    def backward(self, call: Backward) -> None:
        call.accumulate(0, ExchangeRows(not self.undoes)(call.gradient, call.inputs[1])[0])


class _Factors(Stacked):
    result_count = 2

    def __str__(self) -> str:
        return "lu_factor"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return lu.factors(*arrays)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (RESULT,)

    def backward(self, call: Backward) -> None:
        factors, pivots = call.results
        call.accumulate(0, ExchangeRows(undoes=True)(gradient_of_product(factors, call.gradient), pivots)[0])


LU_FACTORS = _Factors()


def gradient_of_product(factors: CLArray, gradient: CLArray) -> CLArray:
    """The gradient for L U, from that for the two factors, which share one matrix of any shape."""
    steps = min(factors.shape[-2:])
    top, inner, rest = factors[..., :steps, :steps], gradient[..., :steps, :steps], []
    for_lower, for_upper = inner, inner
    if factors.shape[-1] > steps:
        rest = [substituted(adjoint(top), gradient[..., steps:], lower=False, unit=True)]
        for_lower = inner - rest[0] @ adjoint(factors[..., steps:])
    elif factors.shape[-2] > steps:
        rest = [over_adjoint(gradient[..., steps:, :], top, lower=False)]
        for_upper = inner - adjoint(factors[..., steps:, :]) @ rest[0]
    for_lower, for_upper = triangle(for_lower, lower=True, strict=True), triangle(for_upper, lower=False)
    below = for_lower + adjoint(triangle(top, lower=True, strict=True)) @ for_lower
    middle = where(steps_above_diagonal(top) < 0, below, for_upper @ adjoint(triangle(top, lower=False)))
    square = over_adjoint(substituted(adjoint(top), middle, lower=False, unit=True), top, lower=False)
    return concatenate([square, *rest], -1 if factors.shape[-1] > steps else -2)
