"""Finds the equal values of a decomposition that is being differentiated, and the gradients that they rule out.

Values that differ only by rounding are made the same, so a function that treats them alike gives them the same
gradient. Their vectors are turned to a basis with no pattern. A function with no derivative there then has a gradient
that tells the values or the vectors apart, where in a basis such as the identity that gradient may happen to be zero.
"""

from __future__ import annotations

import math

import numpy as np

from clarrays._core.array import CLArray
from clarrays._linalg.algorithms import lu, triangular
from clarrays._linalg.matrix_parts import adjoint, conjugate, identities, new, steps_above_diagonal
from clarrays._numpy.ufuncs.logic import isnan, maximum, minimum
from clarrays._numpy.ufuncs.transcendental import cos, sqrt
from clarrays._primitives.factor.calls import launch
from clarrays._primitives.factor.forms import single_items
from clarrays._primitives.map.filling import counting
from clarrays._primitives.map.op import where


def _launch(
    stage: str, reads: dict[str, CLArray], writes: dict[str, CLArray], teams: int, is_singular: bool, **sizes: int
) -> None:
    form = single_items(next(iter(writes.values())).device)
    launch("ties", f"ties_{stage}", form, reads, writes, sizes, teams, stage=stage, is_singular=is_singular)


def settled(given: CLArray, *vectors: CLArray) -> list[CLArray]:
    """The results of `eigh`, or with two sets of vectors those of `svd`. It overwrites the vectors."""
    (_, m, n), is_singular = vectors[0].shape, len(vectors) == 2
    values, right = new(given, n), vectors[1].mT if is_singular else vectors[0]
    writes = {"values": values, "errors": new(given, n)}
    _launch("settle", {"vectors": right, "given": given}, writes, 1, is_singular, m=m, n=n)

    def mixed(x: CLArray, is_left: bool = False) -> CLArray:
        operands = {"vectors": x, "values": values}  # the first gives the kernel its dtype
        _launch("mix", {}, operands, x.shape[1], False, m=x.shape[1], n=n, is_left=is_left)
        return x

    if not is_singular:
        return [values, mixed(right)]
    u = mixed(vectors[0], is_left=True)
    if m > n:
        _tilt_outwards(u, values)
    return [values, u, adjoint(mixed(conjugate(right)))]


def _tilt_outwards(u: CLArray, values: CLArray) -> None:
    """The left vector of a zero may also be any that is orthogonal to all the columns of U."""
    z = (cos(counting(u.device, u.shape[1]).astype(values.dtype) * 2.4 + 1) * u.shape[1] ** -0.5).astype(u.dtype)
    last = u[..., -1:]
    tilted = last + z[:, None] - u @ (adjoint(u) @ z[:, None])
    length = sqrt((tilted * conjugate(tilted)).real.sum(1, keepdims=True))
    last[...] = where(values[:, None, -1:] == 0, tilted / length, last)


def verdicts(
    values: CLArray, vectors: CLArray, is_singular: bool, for_values: CLArray | None, *of_vectors: CLArray
) -> CLArray:
    """For each value 1, or NaN if these gradients show that there is no derivative.

    `of_vectors` is empty, or has the vectors' gradients in their own basis, and then those gradients themselves.
    """
    (_, m, n), result = vectors.shape, new(values, values.shape[1])
    reads = {"vectors": vectors, "values": values} | ({} if for_values is None else {"for_values": for_values})
    reads |= dict(zip(("turns", "for_left", "for_right"), of_vectors, strict=False))
    _launch("judge", reads, {"verdicts": result}, n, is_singular, m=m, n=n)
    return result


def inverse_if_independent(r: CLArray, rows: int) -> CLArray:
    """For the R of a matrix with that many rows: its inverse, with a row of NaN for each dependent column."""
    n = r.shape[-1]
    inverse = triangular.solved(r, identities(r, n, n), lower=False, unit=False)
    _launch("columns", {"r": r}, {"inverse": inverse}, n, False, m=rows, n=n)
    return inverse


def settled_general(a: CLArray, values: CLArray, vectors: CLArray) -> list[CLArray]:
    """For `eig`: the turned vectors, and for each two values whether rounding `a` could have made them differ."""
    sizes, inverse = abs(values), lu.solution(vectors, identities(vectors, *a.shape[1:]))[0]
    rounding = (8 + math.sqrt(a.shape[-1])) * float(np.finfo(a.dtype).eps)
    errors = 2 * rounding * (abs(inverse).mT * (abs(a) @ abs(vectors))).sum(1)
    noise = rounding * sizes.max(1, keepdims=True)
    errors = where(isnan(errors), noise, errors) + where(sizes < noise, 2 * noise, 0)
    above = steps_above_diagonal(a)
    is_tied = (abs(values[..., None] - values[:, None]) <= minimum(errors[..., None], errors[:, None])) & (above != 0)
    # The shares of the other vectors add up to less than 1/2, so the vectors stay as independent as they were.
    shares = where(is_tied, (2 + cos(above.astype(sizes.dtype) + 1)) / 7, 0)
    shares /= maximum(is_tied.sum(1, sizes.dtype, keepdims=True), 1)
    return [vectors + vectors @ shares.astype(vectors.dtype), is_tied]
