"""`det` and `slogdet`."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, real_part
from clarrays._core.op import RESULT, Backward, Forward
from clarrays._linalg.algorithms import cofactors, lu
from clarrays._linalg.checks import as_matrices
from clarrays._linalg.matrix_parts import adjoint, conjugate, identities
from clarrays._linalg.solving_ops import InverseOrNan
from clarrays._linalg.spectral_rules import if_any
from clarrays._linalg.stacked import Stacked
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._primitives.map.filling import filled
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.gradients import stop_gradient


class SlogdetResult(NamedTuple):
    """The sign of a determinant, and the logarithm of its absolute value."""

    sign: CLArray
    logabsdet: CLArray


class _Determinant(Stacked):
    def __str__(self) -> str:
        return "det"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return lu.determinant(*arrays)[:1]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return 0, RESULT

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        return [(_cofactors(call.inputs[0], call.results[0]) * call.tangents[0]).sum((-2, -1))]

    def backward(self, call: Backward) -> None:
        call.accumulate(0, call.gradient[..., None, None] * conjugate(_cofactors(call.inputs[0], call.results[0])))


class _SignAndLogarithm(Stacked):
    result_count = 2

    def __str__(self) -> str:
        return "slogdet"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return lu.determinant(*arrays)[1:]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return 0, RESULT

    def backward(self, call: Backward) -> None:
        a, (for_sign, for_logarithm) = call.inputs[0], call.gradients
        weights = [] if for_logarithm is None else [for_logarithm]
        if for_sign is not None and is_complex(a.dtype):
            weights.append(1j * (for_sign * call.results[0].conj()).imag)
        if weights:
            call.accumulate(0, reduce(operator.add, weights)[..., None, None] * adjoint(_INVERSE(a)[0]))


class _Cofactors(Stacked):
    """The cofactors of its first input, differentiated in the direction of each further one, at any rank.

    The determinant's derivatives are symmetric in their directions, so each rule is this operation again.
    """

    def __str__(self) -> str:
        return "the gradient of det"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return [cofactors.cofactors(*arrays)]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return range(count)

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        terms = (self._along(call.inputs, place, x) for place, x in enumerate(call.tangents) if x is not None)
        return [reduce(operator.add, terms)]

    def backward(self, call: Backward) -> None:
        for place in filter(call.wants, range(len(call.inputs))):
            call.accumulate(place, conjugate(self._along(call.inputs, place, conjugate(call.gradient))))

    def _along(self, inputs: Sequence[CLArray], place: int, direction: CLArray) -> CLArray:
        return self(*(x for other, x in enumerate(inputs) if other != place or not place), direction)[0]


class _KnownCofactors(_Cofactors):
    """Its inputs are matrices and their cofactors as constants, to which it gives their derivatives."""

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return [arrays[1].copy()]

    def _along(self, inputs: Sequence[CLArray], place: int, direction: CLArray) -> CLArray:
        return _COFACTORS(inputs[0], direction)[0]


class _ByInverse(Stacked):
    """For matrices and their determinants: the cofactors, and whether they must be found in another way.

    The inverse has the determinant's pivots, so the product is accurate even if the last one is only rounding.
    """

    core_ranks = (2, 0)
    result_count = 2
    stops_gradient = True

    def __str__(self) -> str:
        return "the gradient of det"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        a, determinant = arrays[0], arrays[1][:, None, None]
        product = determinant * lu.solution(a, identities(a, *a.shape[1:]))[0].mT
        # The determinant or the inverse may be out of range while the cofactors are not.
        is_sound = (abs(determinant) >= float(np.finfo(a.dtype).tiny)) & isfinite(product).all((1, 2), keepdims=True)
        return product, ~is_sound


_DETERMINANT, _SIGN_AND_LOGARITHM, _INVERSE = _Determinant(), _SignAndLogarithm(), InverseOrNan()
_COFACTORS, _KNOWN_COFACTORS, _BY_INVERSE = _Cofactors(), _KnownCofactors(), _ByInverse()


def _cofactors(a: CLArray, determinant: CLArray) -> CLArray:
    usual, is_singular = _BY_INVERSE(a, determinant)
    found = if_any(is_singular, lambda: where(is_singular, _COFACTORS(stop_gradient(a))[0], usual), lambda: usual)
    return _KNOWN_COFACTORS(a, found)[0]


def det(a: Any) -> CLArray:
    """The determinant of each square matrix. Its derivatives of every order are right for a singular one too."""
    (a,) = as_matrices("det", a, square=True)
    return _DETERMINANT(a)[0] if a.size else filled(a.device, a.dtype, a.shape[:-2], 1)


def slogdet(a: Any) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its absolute value, which are 0 and -inf if it is zero."""
    (a,) = as_matrices("slogdet", a, square=True)
    if a.size:
        return SlogdetResult(*_SIGN_AND_LOGARITHM(a))
    return SlogdetResult(*(filled(a.device, t, a.shape[:-2], x) for t, x in [(a.dtype, 1), (real_part(a.dtype), 0)]))
