"""`eigh`, `svd` and `eig` as they are differentiated, also where values are equal.

For the first two, equal values split along any line through the matrix, and one basis of their vectors moves smoothly
along it. Forward mode works in that basis, which depends on the direction. So it also has the second derivative of a
smooth function of the values. Reverse mode has no direction, and gives NaN where it would need one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clarrays._codegen.scalar import flat, promoted
from clarrays._core.array import CLArray
from clarrays._core.op import RESULT, Backward, Forward
from clarrays._core.views import has_values
from clarrays._linalg.algorithms import eig, eigh, svd, ties
from clarrays._linalg.matrix_parts import (
    adjoint,
    diagonal_of,
    folded_to_lower,
    hermitian_from_lower,
    unit_scale,
)
from clarrays._linalg.solving_ops import inverted
from clarrays._linalg.stacked import Stacked
from clarrays._numpy.creation.filled import zeros_like
from clarrays._numpy.ordering.sorting import argsort
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._numpy.ufuncs.slopes import divide_or_zero
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import vjp
from clarrays._transforms.autodiff.tangents import jvp
from clarrays._transforms.control_flow.functions import cond

# Zero, but with a slope of NaN where y is true. It marks a formula that is right only at this very matrix.
_without_slope: Callable[..., CLArray] = helper(
    "without_slope", promoted, {"f": "(T)0"}, lambda g, y: g * where(y != 0, math.nan, zeros_like(g)), flat
)

# x, with no second derivative where y is true.
with_corner: Callable[..., CLArray] = helper(
    "with_corner", promoted, {"f": "x"}, lambda g, x, y: g * (1 + _without_slope(x, y)), flat
)


def if_any(flags: CLArray, rare: Callable[[], Any], usual: Callable[[], Any]) -> Any:
    """`cond`, but where the flags can be read, the rare branch is not even traced."""
    if has_values(found := flags.any()):
        return rare() if found else usual()
    return cond(found, rare, usual)


def _gaps(values: CLArray) -> CLArray:
    return values[..., None, :] - values[..., None]


def nan_where(has_none: CLArray, derivative: CLArray) -> CLArray:
    """As a factor, the NaN reaches the derivatives of higher order too."""
    return derivative * where(has_none, math.nan, derivative.real.dtype.type(1))


def _is_tied(values: CLArray) -> CLArray:
    return (_gaps(values) == 0).sum(-1) > 1


def _has_any(x: CLArray) -> CLArray:
    return (x != 0).any((-2, -1), keepdims=True)


class _Splitting(Stacked):
    """For sorted values and a Hermitian change in their basis: the eigenvectors of each run's block, in their order."""

    stops_gradient = True

    def __str__(self) -> str:
        return "eigh"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        change, values = arrays
        is_same = _gaps(values) == 0
        vectors = eigh.eigh(where(is_same, change, 0), True)[1]
        runs = gather(is_same.argmax(-1)[:, None], [abs(vectors).argmax(-2)])
        return [gather(vectors[:, :, None], [argsort(runs, stable=True)[:, None]])]


class _Rising(Stacked):
    """For a change times V, the singular values and U: the last columns are the vectors that the zeros rise with."""

    result_count = 2
    stops_gradient = True

    def __str__(self) -> str:
        return "svd"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        is_zero = arrays[1][:, None] == 0
        moved, others = where(is_zero, arrays[0], 0), where(is_zero, 0, arrays[2])
        moved = moved * unit_scale(moved, (1, 2))
        moved = moved - others @ (adjoint(others) @ moved)
        length = (abs(moved) ** 2).sum((1, 2), keepdims=True) ** 0.5
        # Shrunk to a norm below 1/2, their values come after the ones of the other columns.
        return svd.svd(others + moved / (2 * length + 1), True)[2:]


_SPLITTING, _RISING = _Splitting(), _Rising()


class Settled(Stacked):
    """A decomposition whose equal values are exactly so. Its *parts* are the values and each set of vectors."""

    parts: tuple[int, ...]  # their places among the results

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return 0, RESULT

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        parts, change = [call.results[place] for place in self.parts], call.tangents[0]
        _, (of_values, *of_vectors) = self.along(change, *parts)
        is_moved = _has_any(change)
        of_vectors = [nan_where(x & is_moved, y) for x, y in zip(self.arbitrary(parts[0]), of_vectors, strict=True)]
        found = dict(zip(self.parts, [of_values, *of_vectors], strict=True))
        return [found.get(place) for place in range(self.result_count)]

    def backward(self, call: Backward) -> None:
        parts, gradients = ([x[place] for place in self.parts] for x in (call.results, call.gradients))
        if any(x is not None for x in gradients[1:]):
            gradients[1:] = [zeros_like(x) if g is None else g for x, g in zip(parts[1:], gradients[1:], strict=True)]
        pullback = _Pullback(self, tuple(x is not None for x in gradients))
        call.accumulate(
            0, self.part_read(pullback(call.inputs[0], *parts, *(x for x in gradients if x is not None))[0])
        )

    def part_read(self, gradient: CLArray) -> CLArray:
        return gradient

    def arbitrary(self, values: CLArray) -> list[CLArray]:
        """For each set of vectors, a mask of those that have no derivative."""
        raise NotImplementedError

    def along(self, change: CLArray, values: CLArray, *vectors: CLArray) -> tuple[list[CLArray], list[CLArray]]:
        """The parts that move smoothly when the matrix does so in this direction, and their tangents."""
        raise NotImplementedError

    def pulled(self, parts: Sequence[CLArray], gradients: Sequence[Any]) -> tuple[CLArray, CLArray | None]:
        """The matrix's gradient if it has one, and any gradient of the vectors in their own basis."""
        raise NotImplementedError


@dataclass(frozen=True)
class SettledEigh(Settled):
    result_count = 2
    parts = (0, 1)

    def __str__(self) -> str:
        return "eigh"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return ties.settled(*eigh.eigh(arrays[0], True))

    def part_read(self, gradient: CLArray) -> CLArray:
        return folded_to_lower(gradient)

    def arbitrary(self, values: CLArray) -> list[CLArray]:
        return [_is_tied(values)[..., None, :]]

    def along(self, change: CLArray, values: CLArray, *vectors: CLArray) -> tuple[list[CLArray], list[CLArray]]:
        (given,), change, (is_tied,) = vectors, hermitian_from_lower(change), self.arbitrary(values)

        def aligned() -> CLArray:
            return where(is_tied, given @ _SPLITTING(adjoint(given) @ change @ given, values)[0], given)

        v = if_any(is_tied, aligned, lambda: given)
        inner = adjoint(v) @ change @ v
        return [values, v], [diagonal_of(inner).real, v @ divide_or_zero(inner, _gaps(values))]

    def pulled(self, parts: Sequence[CLArray], gradients: Sequence[Any]) -> tuple[CLArray, CLArray | None]:
        (values, v), (for_values, for_v), turns = parts, gradients, None
        left = 0 if for_values is None else v * for_values[..., None, :]
        if for_v is not None:
            turns = adjoint(v) @ for_v
            left = left + v @ divide_or_zero(turns, _gaps(values))
        return left @ adjoint(v), turns


@dataclass(frozen=True)
class SettledSvd(Settled):
    result_count = 4
    parts = (0, 2, 3)

    def __str__(self) -> str:
        return "svd"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        given, failed, *vectors = svd.svd(arrays[0], True)
        values, u, vh = ties.settled(given, *vectors)
        return values, failed, u, vh

    def arbitrary(self, values: CLArray) -> list[CLArray]:
        is_tied = _is_tied(values)
        return [(is_tied | (values == 0))[..., None, :], is_tied[..., None]]

    def along(self, change: CLArray, values: CLArray, *vectors: CLArray) -> tuple[list[CLArray], list[CLArray]]:
        sizes, is_special = values[..., None, :], self.arbitrary(values)[0]
        is_zero = sizes == 0

        def aligned() -> list[CLArray]:
            u, v = vectors[0], adjoint(vectors[1])
            inner = adjoint(u) @ (moved := change @ v)
            (turn,), (left, right) = _SPLITTING(-(inner + adjoint(inner)), values), _RISING(moved, values, u)
            return [
                where(is_special, where(is_zero, left, u @ turn), u),
                where(is_special, v @ where(is_zero, adjoint(right), turn), v),
            ]

        u, v = if_any(is_special, aligned, lambda: [vectors[0], adjoint(vectors[1])])
        inner = adjoint(u) @ (moved := change @ v)
        together = divide_or_zero(inner + adjoint(inner), 2 * _gaps(values))
        apart = divide_or_zero(inner - adjoint(inner), 2 * (sizes + values[..., None]))
        of_u = u @ (together + apart)
        if u.shape[-2] > u.shape[-1]:
            of_u = of_u + divide_or_zero(moved - u @ inner, sizes)
        of_values = diagonal_of(inner).real + _without_slope(values, values == 0)
        return [values, u, adjoint(v)], [of_values, of_u, adjoint(v @ (together - apart))]

    def pulled(self, parts: Sequence[CLArray], gradients: Sequence[Any]) -> tuple[CLArray, CLArray | None]:
        (values, u, vh), (for_values, for_u, for_vh), turns = parts, gradients, None
        left = 0 if for_values is None else u * for_values[..., None, :]
        if for_u is not None:
            sizes, in_u, in_v = values[..., None, :], adjoint(u) @ for_u, vh @ adjoint(for_vh)
            turns, opposed = in_u + in_v, in_u - in_v
            together = divide_or_zero(turns - adjoint(turns), _gaps(values))
            apart = divide_or_zero(opposed - adjoint(opposed), sizes + values[..., None])
            left = left + u @ ((together + apart) / 2)
            if u.shape[-2] > u.shape[-1]:
                left = left + divide_or_zero(for_u - u @ in_u, sizes)
        return left @ vh, turns


@dataclass(frozen=True)
class _Pullback(Stacked):
    """The gradient for a matrix. Its inputs are the matrix, its parts, and the gradients of those that are `used`.

    Forward mode follows the matrix and not the parts, whose tangents are NaN at ties. Reverse mode follows the parts.
    """

    of: Settled
    used: tuple[bool, ...]

    def __str__(self) -> str:
        return f"the gradient of {self.of}"

    def _split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], list[Any]]:
        given = iter(operands[len(self.used) :])
        return operands[: len(self.used)], [next(given) if is_used else None for is_used in self.used]

    def _formula(self, *operands: CLArray) -> CLArray:
        return self.of.pulled(*self._split(operands))[0]

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        parts, gradients = self._split([x.copy() if x.ndim == 3 else x for x in arrays[1:]])
        result, turns = self.of.pulled(parts, gradients)
        of_vectors = [] if turns is None else [turns, *gradients[1:]]
        verdicts = ties.verdicts(parts[0], parts[1], len(parts) == 3, gradients[0], *of_vectors)
        return [result * verdicts.prod(-1)[:, None, None]]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return *range(count), RESULT

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        count = 1 + len(self.used)
        (a, *parts), gradients, has_none = call.inputs[:count], call.inputs[count:], isnan(call.results[0])
        changes = [zeros_like(x) if t is None else t for x, t in zip(gradients, call.tangents[count:], strict=True)]
        if call.tangents[0] is None:
            return [nan_where(has_none, self(a, *parts, *changes)[0])]
        if self.used[1]:
            masks = self.of.arbitrary(parts[0])
            for mask, x, change in zip(masks, gradients[self.used[0] :], changes[self.used[0] :], strict=True):
                has_none = has_none | _has_any(mask & ((x != 0) | (change != 0)))
        aligned, tangents = self.of.along(call.tangents[0], *parts)
        found = jvp(self._formula, (*aligned, *gradients), (*tangents, *changes))[1]
        return [nan_where(has_none, found) * self._last_order(parts[0])]

    def backward(self, call: Backward) -> None:
        values, gradient = call.inputs[1], nan_where(isnan(call.results[0]), call.gradient)
        found = list(vjp(self._formula, *call.inputs[1:])[1](gradient * self._last_order(values)))
        if self.used[1]:
            for place, mask in enumerate(self.of.arbitrary(values), 1 - len(self.used)):
                found[place] = nan_where(mask & _has_any(gradient), found[place])
        for place, x in enumerate(found, 1):
            if call.wants(place):
                call.accumulate(place, x)

    def _last_order(self, values: CLArray) -> CLArray:
        """Ones, which make any further derivative NaN for a matrix with ties."""
        return 1 + _without_slope(values[..., None, :], self.of.arbitrary(values)[0]).sum(-1, keepdims=True)


@dataclass(frozen=True)
class SettledEig(Stacked):
    """Its results are those of `eig`, and for each two values whether they are tied."""

    result_count = 4

    def __str__(self) -> str:
        return "eig"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        values, failed, vectors = eig.eig(arrays[0], True)
        return values, failed, *ties.settled_general(arrays[0], values, vectors)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (RESULT,)

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        (values, _, vectors, is_tied), change = call.results, call.tangents[0]
        inner, has_none = inverted(vectors)[0] @ change @ vectors, is_tied.any(-2, keepdims=True) & _has_any(change)
        of_vectors = nan_where(has_none, vectors @ divide_or_zero(inner, _gaps(values)))
        return nan_where(has_none[..., 0, :], diagonal_of(inner)), None, of_vectors, None

    def backward(self, call: Backward) -> None:
        (values, _, vectors, is_tied), (for_values, _, for_vectors, _) = call.results, call.gradients
        inverse, rows = inverted(vectors)[0], adjoint(vectors)
        right: Any = 0
        has_none: Any = False
        if for_values is not None:
            # Tied values have a derivative only together, and only if they have independent vectors.
            noise = math.sqrt(np.finfo(values.dtype).eps)
            is_told_apart = abs(_gaps(for_values)) > noise * abs(for_values).max(-1)[..., None, None]
            has_none = is_told_apart | (abs(inverse).max(-1, keepdims=True) > noise**-0.5)
            right = for_values[..., None] * rows
        if for_vectors is not None:
            has_none = has_none | (for_vectors != 0).any(-2, keepdims=True)
            right = right + divide_or_zero(rows @ for_vectors, _gaps(values).conj()) @ rows
        call.accumulate(0, nan_where(_has_any(is_tied & has_none), adjoint(inverse) @ right))
