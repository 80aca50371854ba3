"""Attention and its derivatives as array code, for what the kernels do not compute.

The formulas store scores, so each takes a block of the queries at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, DType
from clarrays._core.layout import Shape, broadcast_shapes
from clarrays._core.views import broadcast_view
from clarrays._numpy.creation.filled import arange
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._numpy.ufuncs.transcendental import exp
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.control_flow.functions import checkpoint

_SCORES_IN_A_BLOCK = 2**22  # or as many as the inputs have elements


def stack_of(shapes: Sequence[Shape]) -> Shape:
    return broadcast_shapes("attention", [shape[:-2] for shape in shapes])


class Formulas(NamedTuple):
    """Their `arrays` are q, k, v and any mask, and their results have the dtype `total`."""

    total: DType
    is_causal: bool
    scale: float

    def result(self, *arrays: CLArray) -> CLArray:
        def of_block(rows: slice, q: CLArray, k: CLArray, v: CLArray, *mask: CLArray) -> CLArray:
            sight = self._sight(rows, k, *mask)
            return sight.average(self._weights(sight, [q[..., rows, :]], [k]), v)

        widened = self._widened(arrays)
        return _joined([checkpoint(partial(of_block, rows))(*widened) for rows in _blocks(arrays)])

    def tangent(self, arrays: Sequence[CLArray], tangents: Sequence[CLArray | None]) -> CLArray:
        q, k, v, *mask = self._widened(arrays)
        dq, dk, dv, *of_mask = (None if x is None else x.astype(self.total, copy=False) for x in tangents)
        parts = []
        for rows in _blocks(arrays):
            sight = self._sight(rows, k, *mask)
            finite, of_queries = sight.finite, [x[..., rows, :] for x in (q, dq) if x is not None]
            weights = self._weights(sight, of_queries, [x for x in (k, v, dk, dv) if x is not None])
            slopes = [_rows(x, rows) for x in of_mask if x is not None]
            slopes += [] if dq is None else [finite(dq[..., rows, :]) * self.scale @ finite(k).mT]
            slopes += [] if dk is None else [finite(q[..., rows, :]) * self.scale @ finite(dk).mT]
            terms = [] if dv is None else [weights @ finite(dv)]
            terms += [_through_softmax(sight, weights, sum(slopes[1:], slopes[0])) @ finite(v)] if slopes else []
            parts.append(sum(terms[1:], terms[0]))
        return _joined(parts)

    def gradients(self, arrays: Sequence[CLArray], gradient: CLArray, *, of_scores: bool = False) -> list[CLArray]:
        """For q, k and v, each with the whole stack, and with `of_scores` for the scores too."""
        q, k, v, *mask = self._widened(arrays)
        for_queries, for_scores, for_keys = [], [], None
        for rows in _blocks(arrays):
            sight, own = self._sight(rows, k, *mask), gradient[..., rows, :].astype(self.total, copy=False)
            finite, weights = sight.finite, self._weights(sight, [q[..., rows, :], own], [k, v])
            slopes = _through_softmax(sight, weights, finite(own) @ finite(v).mT)
            for_queries.append(slopes @ finite(k) * self.scale)
            for_scores += [slopes] * of_scores
            terms = [slopes.mT @ finite(q[..., rows, :]) * self.scale, weights.mT @ finite(own)]
            for_keys = terms if for_keys is None else [x + y for x, y in zip(for_keys, terms, strict=True)]
        return [_joined(for_queries), *(for_keys or ()), *([_joined(for_scores)] if of_scores else ())]

    def _widened(self, arrays: Sequence[CLArray]) -> list[CLArray]:
        return [*(x.astype(self.total, copy=False) for x in arrays[:3]), *arrays[3:]]

    def _sight(self, rows: slice, k: CLArray, mask: CLArray | None = None) -> _Sight:
        own = None if mask is None else _rows(mask, rows)
        is_seen, bias = (own, None) if own is None or own.dtype == BOOL else (own != -math.inf, own)
        if self.is_causal:
            queries, keys = arange(rows.start, rows.stop, device=k.device), arange(k.shape[-2], device=k.device)
            is_seen = keys <= queries[:, None] if is_seen is None else is_seen & (keys <= queries[:, None])
        return _Sight(is_seen, bias)

    def _weights(self, sight: _Sight, of_queries: Sequence[CLArray], of_keys: Sequence[CLArray]) -> CLArray:
        """The lists start with q and k. A query that meets a NaN or an infinity in any of them has NaN for weights."""
        scores = sight.finite(of_queries[0]) @ sight.finite(of_keys[0]).mT * self.scale
        if sight.is_seen is not None:
            scores = scores + sum(map(_spoilt_rows, of_queries)) + reduce(add, map(_spoilt_rows, of_keys)).mT
        scores = sight.only(scores if sight.bias is None else scores + sight.bias, -math.inf)
        largest = stop_gradient(scores.max(-1, keepdims=True))
        terms = exp(scores - where(largest == -math.inf, 0, largest))
        total = terms.sum(-1, keepdims=True)
        return sight.only(terms / where(total == 0, 1, total))


class _Sight(NamedTuple):
    """Which keys a block of queries sees. None stands for all.

    A hidden key's weight is zero, but zero times a NaN or an infinity is NaN. So the products take only finite numbers,
    and the others are put back where they are seen.
    """

    is_seen: CLArray | None
    bias: CLArray | None

    def finite(self, x: CLArray) -> CLArray:
        return x if self.is_seen is None else where(isfinite(x), x, 0)

    def only(self, of_scores: CLArray, hidden: float = 0) -> CLArray:
        return of_scores if self.is_seen is None else where(self.is_seen, of_scores, hidden)

    def average(self, weights: CLArray, v: CLArray) -> CLArray:
        """`weights @ v`, without the hidden terms."""
        if self.is_seen is None:
            return weights @ v
        seen = broadcast_view(self.is_seen, (*self.is_seen.shape[:-1], v.shape[-2])).astype(v.dtype)
        above, below = (seen @ (~is_short).astype(v.dtype) > 0 for is_short in (v < math.inf, v > -math.inf))
        rest = (where(above, math.inf, 0) + where(below, -math.inf, 0)).astype(v.dtype)
        return weights @ self.finite(v) + rest * weights.sum(-1, keepdims=True)  # so that it reaches the gradient too


def _spoilt_rows(x: CLArray) -> CLArray:
    """A column with NaN for each row of `x` that is not finite, and else 0."""
    return (stop_gradient(x) * 0).sum(-1, keepdims=True)


def _blocks(arrays: Sequence[CLArray]) -> Iterator[slice]:
    queries, keys = arrays[0].shape[-2], arrays[1].shape[-2]
    most = max(_SCORES_IN_A_BLOCK, sum(x.size for x in arrays[:3]))
    step = max(most // (math.prod(stack_of([x.shape for x in arrays])) * keys), 1)
    return (slice(start, min(start + step, queries)) for start in range(0, queries, step))


def _rows(mask: CLArray, rows: slice) -> CLArray:
    return mask if mask.shape[-2] == 1 else mask[..., rows, :]


def _through_softmax(sight: _Sight, weights: CLArray, slopes: CLArray) -> CLArray:
    """A softmax's Jacobian is symmetric, so this serves both modes."""
    slopes = sight.only(slopes)
    return sight.only(weights * (slopes - (weights * slopes).sum(-1, keepdims=True)))


def _joined(blocks: Sequence[CLArray]) -> CLArray:
    return concatenate(blocks, -2) if len(blocks) > 1 else blocks[0]
