"""Finds how far apart the two ends of a slice are, when both are integers on the device."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray, to_host
from clarrays._core.dtypes import INT64, DType
from clarrays._core.examples import for_all_examples
from clarrays._core.layout import Layout, Shape, broadcast_shapes
from clarrays._core.stack import run_in
from clarrays._core.traced_number import is_per_call
from clarrays._numpy.provenance import Provenance, provenance_of
from clarrays._numpy.ufuncs.arithmetic import add, multiply, negative, subtract
from clarrays._primitives.map.op import Map

# The factors of each input, for the operations that are sums of their inputs.
_SUMS = {COPY: (1,), add._scalar: (1, 1), subtract._scalar: (1, -1), negative._scalar: (-1,)}


def fixed_distance(start: CLArray, stop: CLArray, dtype: DType) -> int | None:
    """`stop - start`, if it is the same in every call and example. It holds only where `dtype` does not overflow."""
    first, last = provenance_of(start), provenance_of(stop)
    if first and last:
        return _proved(first, last, dtype)
    distances = run_in(None, to_host, for_all_examples(stop.astype(INT64) - start.astype(INT64)))
    found = np.unique(distances)
    return None if len(found) > 1 else int(found[0]) if len(found) else 0


def _proved(start: Provenance, stop: Provenance, dtype: DType) -> int | None:
    """Write `stop - start` as a sum of arrays. Replace the newest by what it was computed from, until all cancel."""
    shape = broadcast_shapes("indexing", [start.layout.shape, stop.layout.shape])
    factors: Counter[Provenance] = Counter()
    pending: list[tuple[Any, int]] = [(stop, 1), (start, -1)]
    constant = 0
    while True:
        for term, factor in pending:
            if type(term) is Provenance:
                factors[term._replace(layout=_stretched(term.layout, shape))] += factor
            else:
                constant += int(term) * factor
        factors = Counter({term: factor for term, factor in factors.items() if factor})
        if not factors:
            return constant
        newest = max(factors, key=lambda term: term.contents.time)
        if (parts := _as_sum(newest, dtype)) is None:
            return None
        scale = factors.pop(newest)
        pending = [(part, factor * scale) for part, factor in parts]


def _stretched(layout: Layout, shape: Shape) -> Layout:
    """The shape is that of the examples under `vmap`, and otherwise has no axes."""
    return layout.viewed(shape, layout.strides_within(shape)).as_read_only()


def _as_sum(x: Provenance, dtype: DType) -> list[tuple[Any, int]] | None:
    """Arrays and numbers, each with a factor, that add up to `x`, if the step that made it says so."""
    made = x.contents
    if not (isinstance(made.op, Map) and made.written) or made.op.masked or made.op.counts:
        return None
    layout, offset = made.written
    # In another dtype the step would overflow at other values.
    if {layout.dtype, *made.plan.loops[0]} != {dtype} or any(map(is_per_call, made.inputs)):
        return None
    try:
        if (_stretched(layout, x.layout.shape), offset) != (x.layout, x.offset):
            return None
    except ValueError:  # `x` is only a part of the result
        return None
    scalar = made.op.scalars[0]
    if scalar in _SUMS:
        return list(zip(made.inputs, _SUMS[scalar], strict=True))
    if scalar is multiply._scalar:
        for term, factor in (made.inputs, made.inputs[::-1]):
            if type(factor) is not Provenance:
                return [(term, int(factor))]
    return None
