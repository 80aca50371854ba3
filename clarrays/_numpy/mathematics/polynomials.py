"""Arithmetic on polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import INT64
from clarrays._core.host_reads import note_departure
from clarrays._core.views import has_values
from clarrays._numpy.creation.conversion import array, asarray
from clarrays._numpy.creation.filled import arange, full_like, ones, zeros, zeros_like
from clarrays._numpy.data_types import result_type
from clarrays._numpy.indexing.masked import Masked, call_elementwise
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.mathematics.convolution import convolve
from clarrays._numpy.operands import as_arrays


def as_polynomials(name: str, *given: Any) -> list[CLArray]:
    vectors = [array(x, copy=None, ndmin=1) for x in as_arrays(given)]
    if wrong := [x.shape for x in vectors if x.ndim > 1]:
        raise ValueError(f"{name}: the coefficients must be a vector, not of shape {wrong[0]}; use vmap for several")
    return vectors


def without_leading_zeros(p: CLArray, tolerance: float = 0) -> CLArray:
    """One coefficient always stays. All do under a transform, where they cannot be read or have gradients."""
    note_departure("without_leading_zeros")
    if len(p) < 2 or not has_values(p) or is_differentiated(p):
        return p
    counts = ~(abs(p) <= tolerance) if tolerance else p != 0
    counts[-1] = True
    return p[int(counts.argmax()) :]


def vander(x: Any, N: int | None = None, increasing: bool = False) -> CLArray:
    """A matrix whose `N` columns are the powers of the vector `x`, from the highest unless `increasing`."""
    if (x := asarray(x)).ndim != 1:
        raise ValueError(f"vander: needs a vector, not shape {x.shape}")
    matrix = ones((len(x), len(x) if N is None else N), result_type(x, INT64), device=x.device)
    powers = (matrix if increasing else matrix[:, ::-1])[:, 1:]
    powers[...] = broadcast_to(x[:, None], powers.shape).cumprod(1, matrix.dtype)
    return matrix


def polyval(p: Any, x: Any) -> CLArray:
    if type(x) is Masked:
        return call_elementwise(partial(polyval, *as_polynomials("polyval", p)), x)
    p, x = as_arrays([p, x])
    if not p.ndim:
        raise TypeError("polyval: the coefficients must be a vector, not one number; put that in a list")
    value = zeros_like(x)
    for power in range(len(p)):
        value = value * x + p[power, ...]
    return value


def aligned(name: str, a1: Any, a2: Any) -> list[CLArray]:
    pair = as_polynomials(name, a1, a2)
    length = max(map(len, pair))
    return [p if len(p) == length else pad(p, (length - len(p), 0)) for p in pair]


def polyadd(a1: Any, a2: Any) -> CLArray:
    """The sum of two polynomials."""
    first, second = aligned("polyadd", a1, a2)
    total: CLArray = first + second
    return total


def polysub(a1: Any, a2: Any) -> CLArray:
    """The difference of two polynomials."""
    first, second = aligned("polysub", a1, a2)
    difference: CLArray = first - second
    return difference


def polymul(a1: Any, a2: Any) -> CLArray:
    """The product of two polynomials. Under a transform their leading zeros are kept."""
    first, second = (
        without_leading_zeros(p) if p.size else full_like(p, 0, shape=1) for p in as_polynomials("polymul", a1, a2)
    )
    return convolve(first, second)


def polydiv(u: Any, v: Any) -> tuple[CLArray, CLArray]:
    u, v = as_polynomials("polydiv", u, v)
    if not (u.size and v.size):
        raise ValueError(f"polydiv: both need a coefficient, but their lengths are {len(u)} and {len(v)}")
    # Long division in place: each coefficient in turn becomes one of the quotient, and the last ones are left over.
    rest, steps = u.astype(result_type(result_type(u, 0.0), result_type(v, 0.0))), max(len(u) - len(v) + 1, 0)
    for step in range(steps):
        rest[step : step + 1] /= v[:1]
        rest[step + 1 : step + len(v)] -= rest[step : step + 1] * v[1:]
    quotient, remainder = (p if p.size else zeros(1, p.dtype, device=p.device) for p in (rest[:steps], rest[steps:]))
    return quotient, without_leading_zeros(remainder, 1e-8)  # NumPy's tolerance


def _order(name: str, m: int) -> int:
    if (order := operator.index(m)) < 0:
        raise ValueError(f"{name}: the order must not be negative, but is {m}")
    return order


def polyder(p: Any, m: int = 1) -> CLArray:
    """The `m`-th derivative of a polynomial."""
    (p,) = as_polynomials("polyder", p)
    for _ in range(min(_order("polyder", m), max(len(p), 1))):
        p = p[:-1] * arange(len(p) - 1, 0, -1, device=p.device)
    return p


def polyint(p: Any, m: int = 1, k: Any = None) -> CLArray:
    """The `m`-th antiderivative of a polynomial. `k` is the constant of every integration, or one for each."""
    (p, k), order = as_polynomials("polyint", p, [0.0] if k is None else k), _order("polyint", m)
    if len(k) < order and len(k) != 1:
        raise ValueError(f"polyint: {order} integrations take one constant, or one each, not {len(k)}")
    for step in range(order):
        p = concatenate([p / arange(len(p), 0, -1, device=p.device), k[step % len(k) :][:1]])
    return p
