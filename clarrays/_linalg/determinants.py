"""`det` and `slogdet`."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, real_part
from clarrays._core.op import RESULT, Backward
from clarrays._core.views import has_values
from clarrays._linalg.algorithms import lu
from clarrays._linalg.checks import as_matrices
from clarrays._linalg.matrix_parts import adjoint, conjugate
from clarrays._linalg.solving_ops import inverted
from clarrays._linalg.spectral_ops import Svd
from clarrays._linalg.stacked import Stacked
from clarrays._numpy.creation import eye
from clarrays._numpy.ufuncs.logic import isinf
from clarrays._primitives.map.filling import filled
from clarrays._primitives.map.op import where
from clarrays._transforms.control_flow.functions import cond


class SlogdetResult(NamedTuple):
    """The sign of a determinant, and the logarithm of its absolute value."""

    sign: CLArray
    logabsdet: CLArray


class _Determinant(Stacked):
    """Its results are the determinant, its sign and its logarithm."""

    result_count = 3

    def __str__(self) -> str:
        return "det"

    def algorithm(self, *arrays: CLArray) -> Sequence[CLArray]:
        return lu.determinant(*arrays)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return 0, RESULT

    def backward(self, call: Backward) -> None:
        a, (for_value, for_sign, for_logarithm) = call.inputs[0], call.gradients
        if for_value is not None:
            call.accumulate(0, for_value[..., None, None] * conjugate(_cofactors(a, call.results[0])))
        weights = [] if for_logarithm is None else [for_logarithm]
        if for_sign is not None and is_complex(a.dtype):
            weights.append(1j * (for_sign * call.results[1].conj()).imag)
        if weights:
            call.accumulate(0, reduce(operator.add, weights)[..., None, None] * adjoint(inverted(a)[0]))


_DETERMINANT = _Determinant()


def _cofactors(a: CLArray, determinant: CLArray) -> CLArray:
    """A determinant that has underflowed or overflowed counts as singular, as the cofactors may still be in range."""
    determinant, identity = determinant[..., None, None], eye(a.shape[-1], dtype=a.dtype, device=a.device)
    is_singular = (abs(determinant) < float(np.finfo(a.dtype).tiny)) | isinf(determinant)
    regular = where(is_singular, 0, determinant) * inverted(where(is_singular, identity, a))[0].mT

    def with_singular() -> CLArray:
        values, _, u, vh = Svd(True)(where(is_singular, a, identity))
        others = where(identity == 1, 1, values[..., None, :]).prod(-1)
        sign = (_DETERMINANT(u)[0] * _DETERMINANT(vh)[0])[..., None, None]
        return where(is_singular, sign * conjugate((u * others[..., None, :]) @ vh), regular)

    if has_values(found := is_singular.any()):  # `cond` would trace a decomposition that is rarely needed
        return with_singular() if found else regular
    return cond(found, with_singular, lambda: regular)


def _all_three(name: str, a: Any) -> Sequence[CLArray]:
    (a,) = as_matrices(name, a, square=True)
    if a.size:
        return _DETERMINANT(a)
    return [
        filled(a.device, dtype, a.shape[:-2], x) for dtype, x in [(a.dtype, 1), (a.dtype, 1), (real_part(a.dtype), 0)]
    ]


def det(a: Any) -> CLArray:
    """The determinant of each square matrix. Its gradient is right for a singular one too."""
    return _all_three("det", a)[0]


def slogdet(a: Any) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its absolute value, which are 0 and -inf if it is zero."""
    return SlogdetResult(*_all_three("slogdet", a)[1:])
