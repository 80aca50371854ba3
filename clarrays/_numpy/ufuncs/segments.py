"""`ufunc.reduceat`: its checks, and the array code behind its gradients.

That code covers each segment with the nodes of a binary tree, whose level k has a node for every 2 ** k elements. So
segments may overlap, nothing is ever subtracted, and a NaN stays within its own segment.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT32, INT64, computed_as, is_exact, kind_of
from clarrays._core.host_reads import refuse_if, require
from clarrays._core.trace import Check
from clarrays._core.views import has_values
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full_like, ones_like, zeros
from clarrays._numpy.indexing.functions import along_lines
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import add
from clarrays._numpy.ufuncs.powers import power
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._primitives.indexing.op import accumulate
from clarrays._primitives.reduce.op import SUM
from clarrays._primitives.reduce.segments import ReduceSegments
from clarrays._transforms.control_flow.functions import cond


def reduce_at(ufunc: Ufunc, x: CLArray, indices: Any, axis: int, in_any_order: bool) -> CLArray:
    """`x` already has the result's dtype."""
    name = f"{ufunc.__name__}.reduceat"
    if not x.ndim:
        raise TypeError(f"{name}: a 0-dimensional array has no segments; reshape it to one axis")
    if len(axes := as_axes(axis, x.ndim)) != 1:
        raise ValueError(f"{name}: segments lie along one axis, not {axis} of shape {x.shape}")
    (axis,) = axes
    given = _checked(name, indices, x.shape[axis])
    surely_rises = isinstance(given, np.ndarray) and bool((given[1:] >= given[:-1]).all())
    starts = asarray(given, INT64, device=x.device)[(None,) * (x.ndim - 1)]
    lines = moveaxis(x, axis, -1)
    if ufunc is power and kind_of(x.dtype) == "i":
        is_negative = (lines < 0).astype(INT64)
        exponents = bind(_op(add, True, surely_rises), (is_negative, starts)) - along_lines(is_negative, starts)
        refuse_if(exponents.any(), f"{name}: integers to negative integer powers are not allowed; convert to float")
    return moveaxis(bind(_op(ufunc, in_any_order, surely_rises), (lines, starts)), -1, axis)


@lru_cache(maxsize=256)
def _op(ufunc: Ufunc, in_any_order: bool, surely_rises: bool) -> ReduceSegments:
    if ufunc is add:
        return ReduceSegments(add._scalar, True, _spread_apart if surely_rises else _spread)
    return ReduceSegments(ufunc._scalar, in_any_order, None, partial(_by_tree, ufunc) if in_any_order else None)


def _checked(name: str, indices: Any, length: int) -> Any:
    """The indices as a vector, on the device if they were there."""
    indices = on_its_side(indices)
    if indices.size and not is_exact(indices.dtype):
        raise TypeError(f"{name}: the indices must be integers, not {indices.dtype}")
    if indices.ndim != 1:
        raise ValueError(f"{name}: the indices must be a vector, not of shape {indices.shape}")
    indices, refuse = indices.astype(INT64, copy=False), partial(_refuse_if_outside, name, length)
    if indices.size and isinstance(indices, np.ndarray):
        _start_check(refuse, indices)()
    elif indices.size:
        require(Check(indices, range(length), refuse, partial(_start_check, refuse)))
    return indices


def _refuse_if_outside(name: str, length: int, index: int) -> None:
    if not 0 <= index < length:
        raise IndexError(f"{name}: index {index} is out of bounds [0, {length})")


def _start_check(refuse: Callable[[int], None], indices: Any) -> Callable[[], None]:
    # As an unsigned number, a negative index is beyond every length.
    farthest = indices.view("uint64").max()
    return lambda: refuse(int(farthest.view(INT64)))


def _spread(g: CLArray, starts: CLArray, length: int) -> CLArray:
    """The transpose of the sum: each element gets the total of `g` over the segments that hold it."""
    apart = partial(_spread_apart, g, starts, length)
    rises = (starts[..., 1:] >= starts[..., :-1]).all()

    def overlapping() -> CLArray:
        *_, elements = _spread_by_levels(g.astype(computed_as(g.dtype), copy=False), starts, length)
        return elements.astype(g.dtype, copy=False)

    if has_values(rises):
        return apart() if rises else overlapping()
    return cond(rises, apart, overlapping)


def _spread_apart(g: CLArray, starts: CLArray, length: int) -> CLArray:
    """The same if the starts never fall. Then an element has one segment, and one more for each repeat of a start."""
    begun = zeros((*starts.shape[:-1], length), INT32, device=g.device)
    _add_at(begun, starts, 1)
    count = begun.cumsum(-1)
    spread = along_lines(g, where(count > 0, count - 1, g.shape[-1]))  # which gives zero beyond the end
    _add_at(spread, where(starts == _ends(starts, length), starts, length), g)
    return spread


def _add_at(lines: CLArray, places: CLArray, values: Any) -> None:
    """Places beyond the end are skipped."""
    accumulate(SUM, lines[..., None, :], [places], values)


def _ends(starts: CLArray, length: int) -> CLArray:
    ends = full_like(starts, length)
    ends[..., :-1] = starts[..., 1:]
    return ends


def _covers(starts: CLArray, length: int) -> Iterator[tuple[CLArray, CLArray]]:
    """For each level, the two nodes that each segment takes after its first element. `length` stands for none."""
    low, high = starts + 1, _ends(starts, length)
    for _ in range(length.bit_length()):
        is_open = low < high
        yield where(is_open & (low & 1 == 1), low, length), where(is_open & (high & 1 == 1), high - 1, length)
        low, high = (low + 1) >> 1, high >> 1


def _spread_by_levels(g: CLArray, starts: CLArray, length: int) -> list[CLArray]:
    """For each level from the top, the total of `g` over the segments that hold each node."""
    levels: list[CLArray] = []
    for level, cover in enumerate(_covers(starts, length)):
        nodes = zeros((*g.shape[:-1], length >> level), g.dtype, device=g.device)
        for places in cover if level else (starts, *cover):
            _add_at(nodes, places, g)
        levels.insert(0, nodes)
    for above, below in pairwise(levels):
        for child in (0, 1):
            below[..., child : 2 * above.shape[-1] : 2] += above
    return levels


def _by_tree(ufunc: Ufunc, lines: CLArray, starts: CLArray) -> CLArray:
    """Ones replace whatever no segment uses, as a gradient of zero times an infinity there would be NaN."""
    length = lines.shape[-1]
    if not (lines.size and starts.size):
        return along_lines(lines, starts)
    uses = _spread_by_levels(ones_like(starts, INT32), starts, length)
    nodes = lines.astype(computed_as(lines.dtype), copy=False)
    total = along_lines(nodes, starts)
    for level, cover in enumerate(_covers(starts, length)):
        if level:
            is_used, end = uses[-1 - level] > 0, length >> level << 1
            nodes = ufunc(where(is_used, nodes[..., 0:end:2], 1), where(is_used, nodes[..., 1:end:2], 1))
        for places in cover:
            takes = places < length
            total = where(takes, ufunc(where(takes, total, 1), where(takes, along_lines(nodes, places), 1)), total)
    return total.astype(lines.dtype, copy=False)
