"""Writing through index arrays: assignment, where the last duplicate wins, and accumulation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64
from clarrays._numpy.creation import arange
from clarrays._numpy.data_types import fitted
from clarrays._numpy.elementwise import where
from clarrays._numpy.indexing.selection import Selection
from clarrays._numpy.manipulation import broadcast_to
from clarrays._numpy.reductions import SUM
from clarrays._primitives.indexing.last_occurrence import LastOccurrence
from clarrays._primitives.indexing.scatter import Scatter
from clarrays._primitives.reduce.op import Reduction
from clarrays._runtime.settings import is_deterministic


def assign(selection: Selection, value: Any) -> None:
    """Write a scalar or a device array, which broadcasts to the selection."""
    table, indices, distinct = selection
    shape = selection.shape
    if isinstance(value, CLArray):
        value = broadcast_to(fitted("assignment", value, shape), shape)
        if not distinct and value.size:
            indices = _without_losers(table, indices, value)
    bind(Scatter(), (value, *indices), table)


def _without_losers(table: CLArray, indices: Sequence[CLArray], value: CLArray) -> list[CLArray]:
    """The indices, with every update but the last of each target moved out of range.

    Index arrays that share no axis are settled apart, so outer indexing builds nothing of the selection's size.
    """
    result, sizes = list(indices), table.shape[-len(indices) :]
    for members, axes in _coupled(indices):
        if not value._storage.nodes and not any(value._layout.strides[axis] for axis in axes):
            continue  # duplicates write the same value, and no gradient has to tell them apart
        parts = [(indices[member], sizes[member]) for member in members]
        for axis in sorted(axes):
            if (size := table.shape[axis]) > 1:  # it moves through the table too, as in `put_along_axis`
                parts.append((arange(size, device=table.device).reshape(size, *[1] * (value.ndim - 1 - axis)), size))
        keys = parts[0][0] if len(parts) == 1 else _flat_index(parts)
        is_last = bind(LastOccurrence(math.prod(size for _, size in parts)), (keys.reshape(-1),))
        first = members[0]
        result[first] = where(is_last.reshape(keys.shape), indices[first].astype(INT64, copy=False), sizes[first])
    return result


def _flat_index(parts: Sequence[tuple[CLArray, int]]) -> CLArray:
    flat: Any = 0
    for index, size in parts:
        flat = index.astype(INT64, copy=False) % size + flat * size
    result: CLArray = flat
    return result


def _coupled(indices: Sequence[CLArray]) -> list[tuple[list[int], set[int]]]:
    """The groups of index arrays that vary along common axes, each with those axes."""
    groups: list[tuple[list[int], set[int]]] = []
    for member, index in enumerate(indices):
        members, axes = [member], {axis for axis, size in enumerate(index.shape) if size > 1}
        for group in [group for group in groups if group[1] & axes]:
            groups.remove(group)
            members, axes = group[0] + members, group[1] | axes
        if axes:
            groups.append((members, axes))
    return groups


def accumulate(reduction: Reduction, table: CLArray, indices: Sequence[CLArray], value: Any) -> None:
    """Combine `value` into the table at every update, duplicates included."""
    if table.dtype.kind == "c" and reduction is SUM:  # the parts add apart, and each is a word that atomics take
        value = value.astype(table.dtype, copy=False) if isinstance(value, CLArray) else table.dtype.type(value)
        accumulate(reduction, table.real, indices, value.real)
        accumulate(reduction, table.imag, indices, value.imag)
    else:
        bind(Scatter(reduction, is_deterministic()), (value, *indices), table)
