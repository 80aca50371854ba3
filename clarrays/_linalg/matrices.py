"""Traces, diagonals, matrix powers, and the products that only `linalg` has."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._linalg.solving import inv
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import eye
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import broadcast_to, moveaxis
from clarrays._numpy.mathematics import products
from clarrays._numpy.operands import as_arrays


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> CLArray:
    """The sum along a diagonal of the matrices in the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


def matrix_power(a: Any, n: int) -> CLArray:
    """Square matrices raised to the integer power `n`, by repeated squaring. A negative one inverts them first."""
    square, n = asarray(a), operator.index(n)
    if square.ndim < 2 or square.shape[-1] != square.shape[-2]:
        raise LinAlgError(f"matrix_power: needs square matrices, not shape {square.shape}")
    if n < 0:
        square, n = inv(square), -n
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


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> CLArray:
    """The product of two or more matrices, in the order that takes the least arithmetic. Either end may be a vector."""
    given = as_arrays(list(arrays))
    if len(given) < 2:
        raise ValueError("multi_dot: expecting at least two arrays")
    if len(given) == 2:
        return products.dot(given[0], given[1], out)
    first, *middle, last = given
    chain = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    if any(x.ndim != 2 for x in chain):
        raise LinAlgError(f"multi_dot: needs matrices, not shapes {[x.shape for x in given]}")
    sides = [*map(len, chain), chain[-1].shape[1]]
    best = {(start, start + 1): (0, start) for start in range(len(chain))}  # the cost of a run, and where to cut it
    for length in range(2, len(chain) + 1):
        for start, end in enumerate(range(length, len(chain) + 1)):
            best[start, end] = min(
                (best[start, cut][0] + best[cut, end][0] + sides[start] * sides[cut] * sides[end], cut)
                for cut in range(start + 1, end)
            )

    def product(start: int, end: int) -> CLArray:
        cut = best[start, end][1]
        return chain[start] if cut == start else product(start, cut) @ product(cut, end)

    return deliver("multi_dot", product(0, len(chain)).reshape(first.shape[:-1] + last.shape[1:]), out, "same_kind")
