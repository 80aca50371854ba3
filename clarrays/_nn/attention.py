"""`attention`: its arguments, grouped heads, and the choice between the kernels and plain products."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, DType, computed_as, inferred, is_complex, is_real_float
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import arranged, broadcast_view, without_broadcast
from clarrays._nn.attention_formulas import Formulas, stack_of
from clarrays._nn.attention_ops import Attention
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.data_types import result_type
from clarrays._numpy.operands import as_arrays
from clarrays._primitives.attention.tiles import has_kernels


def attention(q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False, scale: Any = None) -> CLArray:
    """`softmax(q @ k.mT * scale + mask) @ v`, without storing the scores.

    `q` is (..., queries, width), `k` is (..., keys, width) and `v` is (..., keys, any width). Leading axes broadcast.
    If the axis before the length has fewer heads in `k` and `v` than in `q`, neighbouring heads of `q` share one.

    `mask` broadcasts to (..., queries, keys). A boolean one is True where a query sees a key, and a floating-point one
    is added to the scores. With `causal`, query `i` sees only the keys up to `i`. A query that sees no key gives zeros.
    `scale` is one over the square root of the width by default.
    """
    if isinstance(mask, Real):
        raise TypeError(f"attention: the mask must be an array, not {mask!r}; give causal= and scale= by name")
    q, k, v, *masks = as_arrays([q, k, v] if mask is None else [q, k, v, mask])
    dtype = result_type(q, k, v)
    if is_complex(dtype):
        raise TypeError(f"attention takes real arrays, not {dtype}")
    dtype = dtype if is_real_float(dtype) else inferred(float, q.device)
    q, k, v = (x if is_real_float(x.dtype) else x.astype(dtype) for x in (q, k, v))
    _check_shapes(q, k, v)
    total, (queries, width), keys = computed_as(dtype), q.shape[-2:], k.shape[-2]
    arrays = _in_groups([q, k, v, *(_as_mask(x, total, queries, keys) for x in masks)])
    shape = *_stack(arrays, [q, k, v, *masks]), queries, v.shape[-1]

    if scale is None:
        scale = 1 / math.sqrt(width or 1)
    elif is_per_call(scale) or not isinstance(scale, Real):
        factor = asarray(scale, device=q.device)
        if factor.ndim or is_complex(factor.dtype):
            raise ValueError(f"attention: scale must be a real number, not {factor.dtype} of shape {factor.shape}")
        arrays[0], scale = arrays[0] * factor.astype(total), 1.0
    if not math.prod(shape) or not keys:
        result = zeros(shape, dtype, device=q.device)
    elif width and has_kernels(q.device, total, width, v.shape[-1]):
        (result,) = Attention(dtype, bool(causal), float(scale))(*arrays)
    else:
        result = Formulas(total, bool(causal), float(scale)).result(*arrays).astype(dtype, copy=False)
    return result if arrays[0].ndim == q.ndim else result.reshape(*shape[:-4], q.shape[-3], *shape[-2:])


def _check_shapes(q: CLArray, k: CLArray, v: CLArray) -> None:
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"attention: shapes {q.shape}, {k.shape} and {v.shape} do not fit "
            "(..., queries, width), (..., keys, width) and (..., keys, any width)"
        )


def _as_mask(mask: CLArray, total: DType, queries: int, keys: int) -> CLArray:
    if mask.dtype != BOOL and not is_real_float(mask.dtype):
        raise TypeError(f"attention: the mask must be boolean, or floating-point to be added, not {mask.dtype}")
    own = arranged(mask, [*[None] * (2 - mask.ndim), *range(mask.ndim)])
    if own.shape[-2] not in (1, queries) or own.shape[-1] not in (1, keys):
        raise ValueError(
            f"attention: a mask of shape {mask.shape} does not broadcast to {queries} queries and {keys} keys"
        )
    if own.itemsize <= total.itemsize:
        return own
    return broadcast_view(without_broadcast(own).astype(total), own.shape)


def _in_groups(arrays: list[CLArray]) -> list[CLArray]:
    """Where heads of q share keys and values, all arrays with the heads as two axes, which then broadcast."""
    heads = [x.shape[-3] if x.ndim > 2 else 1 for x in arrays]
    groups = max(heads[1:3])
    if not 1 < groups < heads[0] or heads[0] % groups or min(heads[1:3]) not in (1, groups):
        return arrays
    if heads[3:] and heads[3] not in (1, heads[0]):
        raise ValueError(f"attention: the mask has {heads[3]} heads, but must have 1 or the {heads[0]} of q")
    return [
        x.reshape(*x.shape[:-3], min(own, groups), max(own // groups, 1), *x.shape[-2:])
        for x, own in zip(arrays, heads, strict=True)
    ]


def _stack(arrays: list[CLArray], given: list[CLArray]) -> tuple[int, ...]:
    try:
        return stack_of([x.shape for x in arrays])
    except ValueError:
        shapes = ", ".join(str(x.shape) for x in given)
        raise ValueError(
            f"attention: the leading axes of {shapes} must broadcast, or the heads of k and v must divide those of q"
        ) from None
