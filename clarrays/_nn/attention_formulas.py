"""Attention and its derivatives as array code, for what the kernels do not compute.

The formulas store scores, so each takes a block of the queries at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, DType
from clarrays._core.layout import Shape, broadcast_shapes
from clarrays._numpy.creation import arange
from clarrays._numpy.joining import concatenate
from clarrays._numpy.searching import where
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
        q, k, v, *mask = self._widened(arrays)

        def of_block(rows: slice) -> CLArray:
            return checkpoint(lambda q, k, v, *mask: self._weights(rows, q, k, *mask) @ v)(q, k, v, *mask)

        return _joined(list(map(of_block, _blocks(arrays))))

    def tangent(self, arrays: Sequence[CLArray], tangents: Sequence[CLArray | None]) -> CLArray:
        q, k, v, *mask = self._widened(arrays)
        dq, dk, dv, *of_mask = (None if x is None else x.astype(self.total, copy=False) for x in tangents)
        parts = []
        for rows in _blocks(arrays):
            weights = self._weights(rows, q, k, *mask)
            slopes = [_rows(x, rows) for x in of_mask if x is not None]
            slopes += [] if dq is None else [dq[..., rows, :] * self.scale @ k.mT]
            slopes += [] if dk is None else [q[..., rows, :] * self.scale @ dk.mT]
            terms = [] if dv is None else [weights @ dv]
            terms += [_through_softmax(weights, sum(slopes[1:], slopes[0])) @ v] if slopes else []
            parts.append(sum(terms[1:], terms[0]))
        return _joined(parts)

    def gradients(self, arrays: Sequence[CLArray], gradient: CLArray, *, of_scores: bool = False) -> list[CLArray]:
        """For q, k and v, each with the whole stack, and with `of_scores` for the scores too."""
        q, k, v, *mask = self._widened(arrays)
        for_queries, for_scores, for_keys = [], [], None
        for rows in _blocks(arrays):
            weights, own = self._weights(rows, q, k, *mask), gradient[..., rows, :].astype(self.total, copy=False)
            slopes = _through_softmax(weights, own @ v.mT)
            for_queries.append(slopes @ k * self.scale)
            for_scores += [slopes] * of_scores
            terms = [slopes.mT @ q[..., rows, :] * self.scale, weights.mT @ own]
            for_keys = terms if for_keys is None else [x + y for x, y in zip(for_keys, terms, strict=True)]
        return [_joined(for_queries), *(for_keys or ()), *([_joined(for_scores)] if of_scores else ())]

    def _widened(self, arrays: Sequence[CLArray]) -> list[CLArray]:
        return [*(x.astype(self.total, copy=False) for x in arrays[:3]), *arrays[3:]]

    def _weights(self, rows: slice, q: CLArray, k: CLArray, mask: CLArray | None = None) -> CLArray:
        scores = q[..., rows, :] @ k.mT * self.scale
        if mask is not None:
            own = _rows(mask, rows)
            scores = where(own, scores, -math.inf) if own.dtype == BOOL else where(own == -math.inf, own, scores + own)
        if self.is_causal:
            queries, keys = arange(rows.start, rows.stop, device=q.device), arange(k.shape[-2], device=q.device)
            scores = where(keys <= queries[:, None], scores, -math.inf)
        largest = stop_gradient(scores.max(-1, keepdims=True))
        terms = exp(scores - where(largest == -math.inf, 0, largest))
        total = terms.sum(-1, keepdims=True)
        return terms / where(total == 0, 1, total)


def _blocks(arrays: Sequence[CLArray]) -> Iterator[slice]:
    queries, keys = arrays[0].shape[-2], arrays[1].shape[-2]
    most = max(_SCORES_IN_A_BLOCK, sum(x.size for x in arrays[:3]))
    step = max(most // (math.prod(stack_of([x.shape for x in arrays])) * keys), 1)
    return (slice(start, min(start + step, queries)) for start in range(0, queries, step))


def _rows(mask: CLArray, rows: slice) -> CLArray:
    return mask if mask.shape[-2] == 1 else mask[..., rows, :]


def _through_softmax(weights: CLArray, slopes: CLArray) -> CLArray:
    """A softmax's Jacobian is symmetric, so this serves both modes."""
    return weights * (slopes - (weights * slopes).sum(-1, keepdims=True))


def _joined(blocks: Sequence[CLArray]) -> CLArray:
    return concatenate(blocks, -2) if len(blocks) > 1 else blocks[0]
