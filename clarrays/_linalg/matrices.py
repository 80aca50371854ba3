"""The functions of `linalg` other than norms: traces, diagonals, matrix powers, and cross and outer products."""

from __future__ import annotations

import operator
from typing import Any

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._numpy import products
from clarrays._numpy.conversion import asarray
from clarrays._numpy.creation import eye
from clarrays._numpy.joining import stack
from clarrays._numpy.manipulation import broadcast_to, moveaxis
from clarrays._numpy.operands import as_arrays


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> CLArray:
    """The sum along a diagonal of the matrices in the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


def matrix_power(a: Any, n: int) -> CLArray:
    """Square matrices raised to the integer power `n`, by repeated squaring.

    Unlike in NumPy, a negative `n` is a `NotImplementedError`.
    """
    square, n = asarray(a), operator.index(n)
    if square.ndim < 2 or square.shape[-1] != square.shape[-2]:
        raise LinAlgError(f"matrix_power: needs square matrices, not shape {square.shape}")
    if n < 0:
        raise NotImplementedError(f"matrix_power: a power of {n} needs an inverse, which clarrays does not have yet")
    if n == 0:
        return broadcast_to(eye(square.shape[-1], dtype=square.dtype, device=square.device), square.shape).copy()
    result = square
    for bit in f"{n:b}"[1:]:
        result = result @ result @ square if bit == "1" else result @ result
    return result


def cross(a: Any, b: Any, /, *, axis: int = -1) -> CLArray:
    """The cross products of the 3-vectors along `axis`. The other axes broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in as_arrays([a, b]))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross: needs vectors of length 3, not {a.shape[-1]} and {b.shape[-1]}")
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in [(1, 2), (2, 0), (0, 1)]], axis)


def cross_along(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> CLArray:
    """The cross products of the 3-vectors along `axisa` of `a` and `axisb` of `b`, placed along `axisc`.

    `axis` sets all three. Vectors of length 2 are a `ValueError`.
    """
    first, second, result = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    return moveaxis(cross(moveaxis(a, first, -1), moveaxis(b, second, -1)), -1, result)


def diagonal(x: Any, /, *, offset: int = 0) -> CLArray:
    """A read-only view of a diagonal of the matrices in the last two axes."""
    return asarray(x).diagonal(offset, -2, -1)


def outer(x1: Any, x2: Any, /) -> CLArray:
    """The outer product of two vectors."""
    a, b = as_arrays([x1, x2])
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer: needs two vectors, not shapes {a.shape} and {b.shape}")
    return products.outer(a, b)
