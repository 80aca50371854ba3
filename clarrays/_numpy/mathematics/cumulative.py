"""Running sums and products, and differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_boolean, is_complex
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import ones_like, zeros_like
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.joining import along, concatenate
from clarrays._numpy.manipulation.shapes import broadcast_to, reshape
from clarrays._numpy.statistics.reductions import PRODUCT, accumulator
from clarrays._primitives.reduce.op import SUM, Reduction
from clarrays._primitives.scan.op import Scan


def _sum_gradient(g: CLArray, x: None, out: None) -> CLArray:
    return cumsum(g[..., ::-1], -1)[..., ::-1]


def _product_gradient(g: CLArray, x: CLArray, out: CLArray) -> CLArray:
    """The gradient of `cumprod`, computed without dividing so that it is exact at zeros.

    For element i it is the product of the elements before i, times the sum over j ≥ i of `g[j] * prod(x[i+1 : j+1])`.
    """
    before, following = ones_like(out), zeros_like(out)
    before[..., 1:], following[..., :-1] = out[..., :-1], x[..., 1:]
    if is_complex(out.dtype):
        before, following = before.conj(), following.conj()
    return before * _recurrence(following[..., ::-1], g[..., ::-1])[..., ::-1]


def _recurrence(factors: CLArray, terms: CLArray) -> CLArray:
    """r[i] = factors[i] * r[i - 1] + terms[i] along the last axis, by solving it for the odd places first."""
    result = terms.copy()
    if (length := terms.shape[-1]) > 1:
        even, odd = (..., slice(0, length - 1, 2)), (..., slice(1, None, 2))
        solved = _recurrence(factors[odd] * factors[even], factors[odd] * terms[even] + terms[odd])
        result[odd] = solved
        result[..., 2::2] += factors[..., 2::2] * solved[..., : (length - 1) // 2]
    return result


def _scan(
    reduction: Reduction,
    gradient: Callable[..., CLArray],
    x: Any,
    axis: int | None,
    dtype: DTypeLike | None,
    out: Any,
) -> CLArray:
    x = asarray(x)
    x = reshape(x, -1) if axis is None or not x.ndim else x
    op = Scan(reduction, gradient, normalize_axis_index(axis or 0, x.ndim), accumulator(x, dtype, out))
    return deliver(str(op), bind(op, (x,)), out)


def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
    """The running sum along `axis`, or over the flattened array."""
    return _scan(SUM, _sum_gradient, a, axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
    """The running product along `axis`, or over the flattened array."""
    return _scan(PRODUCT, _product_gradient, a, axis, dtype, out)


def _cumulative(
    name: str,
    scan: Callable[..., CLArray],
    first: int,
    x: Any,
    axis: int | None,
    dtype: Any,
    out: Any,
    include_initial: bool,
) -> CLArray:
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{name}: give an axis for an array of {x.ndim} axes")
    result = scan(x, axis, accumulator(x, dtype, out))
    if include_initial:
        result = concatenate([_slab(result, axis or 0, first, result.dtype), result], axis or 0)
    return deliver(name, result, out)


def _slab(x: CLArray, axis: int, value: Any, dtype: DTypeLike | None = None) -> CLArray:
    """One slice along `axis`, filled with a scalar."""
    shape = list(x.shape)
    shape[axis] = 1
    return broadcast_to(asarray(value, dtype, device=x.device), shape)


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> CLArray:
    """The running sum along `axis`. With `include_initial`, it starts with a zero."""
    return _cumulative("cumulative_sum", cumsum, 0, x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> CLArray:
    """The running product along `axis`. With `include_initial`, it starts with a one."""
    return _cumulative("cumulative_prod", cumprod, 1, x, axis, dtype, out, include_initial)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> CLArray:
    """The differences of neighbours along `axis`, taken `n` times. `prepend` and `append` are joined to `a` first."""
    a = asarray(a)
    if n < 0 or not a.ndim:
        raise ValueError(f"diff: needs an order of at least 0 and an axis, not order {n} and shape {a.shape}")
    axis = normalize_axis_index(axis, a.ndim)
    parts = [x if np.ndim(x) else _slab(a, axis, x) for x in (prepend, a, append) if x is not None]
    result = concatenate(parts, axis) if n and len(parts) > 1 else a
    for _ in range(min(n, result.shape[axis])):
        later, earlier = result[along(axis, slice(1, None))], result[along(axis, slice(-1))]
        result = later != earlier if is_boolean(result.dtype) else later - earlier
    return result
