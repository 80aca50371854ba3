"""Running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._creation import asarray, ones_like, zeros_like
from clarrays._manipulation import reshape
from clarrays._operands import deliver
from clarrays._primitives.reduce import Reduction
from clarrays._primitives.scan import Scan
from clarrays._reductions import PRODUCT, SUM, accumulator


def _sum_gradient(g: CLArray, x: None, out: None) -> CLArray:
    return cumsum(g[..., ::-1], -1)[..., ::-1]


def _product_gradient(g: CLArray, x: CLArray, out: CLArray) -> CLArray:
    """The product before each element, times what a unit there adds up to later. It never divides."""
    before, following = ones_like(out), zeros_like(out)
    before[..., 1:], following[..., :-1] = out[..., :-1], x[..., 1:]
    if out.dtype.kind == "c":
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
