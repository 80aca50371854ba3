"""The condensed form of a symmetric matrix: the rows of its upper triangle, one after the other."""

from __future__ import annotations

import math
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT32, INT64
from clarrays._core.views import has_values
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.mathematics.elementwise import clip
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import maximum, minimum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._primitives.map.filling import counting
from clarrays._runtime.device import Device
from clarrays._transforms.jit.jitted import jit


def pairs(device: Device, n: int) -> tuple[CLArray, CLArray]:
    """The row and column of each condensed element. Under `jit` they are computed where they are used."""
    count = n * (n - 1) // 2
    back = count - 1 - counting(device, count)
    # Counted from the end, row r starts at r (r + 1) / 2. The root is r, or one more, for up to a million rows.
    row = sqrt((2 * back).astype(FLOAT32)).astype(INT64)
    row = row - (row * (row + 1) > 2 * back)
    return n - 2 - row, n - 1 - back + (row * (row + 1) >> 1)


def looked_up(table: CLArray, positions: CLArray) -> CLArray:
    """Clipping tells `jit` that the positions need no check, so they are never stored."""
    return table.ravel()[clip(positions, 0, table.size - 1)]


@jit
def condensed(matrix: CLArray) -> CLArray:
    i, j = pairs(matrix.device, len(matrix))
    return looked_up(matrix, i * len(matrix) + j)


@jit
def _square(vector: CLArray, n: int) -> CLArray:
    line = counting(vector.device, n)
    i, j = minimum(line[:, None], line), maximum(line[:, None], line)
    return where(i == j, vector.dtype.type(0), looked_up(vector, (i * (2 * n - 3 - i) >> 1) + j - 1))


@jit
def _is_distance_matrix(matrix: CLArray) -> CLArray:
    return (matrix == matrix.T).all() & (matrix.diagonal() == 0).all()


def squareform(X: Any, force: str = "no", checks: bool = True) -> CLArray:
    """The square matrix of a condensed vector of distances, as `pdist` gives, or the vector of such a matrix.

    `checks` refuses a matrix that is not symmetric with a zero diagonal. That reads it, so inside `jit` or `vmap`
    pass `checks=False`. `force` may be "tomatrix" or "tovector", to insist on a direction.
    """
    x = asarray(X)
    if x.ndim not in {"tomatrix": (1,), "tovector": (2,)}.get(force.lower(), (1, 2)):
        raise ValueError(f"squareform: cannot convert a {x.ndim}-d array with force={force!r}")
    if x.ndim == 1:
        n = math.isqrt(2 * x.size) + 1
        if n * (n - 1) != 2 * x.size:
            raise ValueError(f"squareform: incompatible vector size: {x.size} is not n (n - 1) / 2 for any n")
        return _square(x, n) if x.size else zeros((1, 1), x.dtype, device=x.device)
    if x.shape[0] != x.shape[1]:
        raise ValueError(f"squareform: the matrix must be square, not of shape {x.shape}")
    if checks and not has_values(x):
        raise TypeError("squareform: cannot check a matrix inside jit or vmap; pass checks=False")
    if checks and not _is_distance_matrix(x):
        raise ValueError("squareform: a distance matrix must be symmetric, and its diagonal must be zero")
    return condensed(x) if len(x) > 1 else zeros(0, x.dtype, device=x.device)
