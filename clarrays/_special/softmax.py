"""`softmax`, `log_softmax` and `logsumexp`, which subtract the largest value so that `exp` stays in range."""

from __future__ import annotations

import math
from typing import Any

from clarrays._codegen.scalar import promoted
from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, computed_as, inferred, is_complex, is_inexact
from clarrays._core.layout import ShapeLike
from clarrays._core.views import as_scalar
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.shapes import broadcast_arrays, squeeze
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import absolute, sign
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._numpy.ufuncs.transcendental import exp, log, log1p
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._transforms.autodiff.gradients import stop_gradient

# x - y, but 0 for equal infinities, so that they share a gradient as they do in `max`.
_difference = helper("tied_difference", promoted, {"f": "x == y ? 0 : x - y"}, lambda g: g, lambda g: -g)


def _as_real(name: str, *operands: Any) -> tuple[DType, list[CLArray]]:
    """The result's dtype, and the arrays to compute with. Their sums, and their gradients', would overflow float16."""
    arrays = as_arrays(operands)
    dtype = result_type(
        *(given if isinstance(given, int | float) else x for given, x in zip(operands, arrays, strict=True))
    )
    if is_complex(dtype):
        raise TypeError(f"{name} takes real arguments, not {dtype}")
    dtype = dtype if is_inexact(dtype) else inferred(float, arrays[0].device)
    return dtype, [x.astype(computed_as(dtype), copy=False) for x in arrays]


def _largest(x: CLArray, axis: ShapeLike | None) -> CLArray:
    """The maximum, to subtract before `exp`. It cancels out of every result, so it needs no gradient."""
    return stop_gradient(x.max(axis, keepdims=True) if x.size else x.max(axis, keepdims=True, initial=-math.inf))


def softmax(x: Any, axis: ShapeLike | None = None) -> CLArray:
    """`exp(x)` divided by its sum along `axis`, or over everything, computed without overflow."""
    dtype, (x,) = _as_real("softmax", x)
    terms = exp(x - _largest(x, axis))
    return (terms / terms.sum(axis, keepdims=True)).astype(dtype, copy=False)


def log_softmax(x: Any, axis: ShapeLike | None = None) -> CLArray:
    """The logarithm of `softmax`, accurate also where that underflows."""
    dtype, (x,) = _as_real("log_softmax", x)
    largest = _largest(x, axis)
    shifted = x - where(isfinite(largest), largest, 0)
    return (shifted - log(exp(shifted).sum(axis, keepdims=True))).astype(dtype, copy=False)


def logsumexp(
    a: Any, axis: ShapeLike | None = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))` along `axis`, or over everything, computed without overflow.

    With `return_sign` it returns a pair: the logarithm of the sum's absolute value, and the sum's sign. Otherwise a
    negative sum gives NaN.
    """
    dtype, arrays = _as_real("logsumexp", a, *([] if b is None else [b]))
    a, *weights = broadcast_arrays(*arrays)
    a = a if a.ndim else a[None]
    # A term of weight zero must neither set the scale nor overflow, though its weight has a gradient.
    shift = _largest(where(weights[0] == 0, -math.inf, a) if weights else a, axis)
    if weights:  # infinite terms may have either sign, and must not cancel as finite ones do
        shift = where(shift == math.inf, 0, shift)
    exponents = _difference(a, shift)
    terms = exp(exponents)
    if weights:
        terms = weights[0] * exp(where((weights[0] == 0) & ~isfinite(terms), -math.inf, exponents))
    # The largest terms are summed separately, so that `log1p` can keep the digits of the smaller ones.
    is_largest = exponents == 0
    leading = where(is_largest, terms, 0).sum(axis, keepdims=True)
    others = where(is_largest, 0, terms).sum(axis, keepdims=True)
    if weights:  # the shift alone makes such a sum's logarithm -inf, and log(0) would make its gradient NaN
        leading = where((shift == -math.inf) & (leading <= 0), 1, leading)
    total = leading + others
    is_led = absolute(others) < absolute(leading)
    result = shift + (
        log(absolute(where(is_led, leading, total))) + log1p(where(is_led, others, 0) / where(is_led, leading, 1))
    )
    if return_sign:
        results = [result, where(shift == -math.inf, 0, sign(total))]
    else:
        results = [where(total < 0, math.nan, result) if weights else result]
    results = [x if keepdims else squeeze(x, as_axes(axis, a.ndim)) for x in results]
    results = [as_scalar(x.astype(dtype, copy=False)) for x in results]
    return tuple(results) if return_sign else results[0]
