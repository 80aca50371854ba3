"""Turns a subscript's arrays into the table and indices that gather and scatter take."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout, Shape, broadcast_shapes
from clarrays._core.views import arranged, broadcast_view, layout_of, with_layout
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.indexing.bounds import BoundsChecks
from clarrays._numpy.indexing.keys import ArrayIndex, Key, on_device, require_result_rank
from clarrays._numpy.manipulation.assignment import fitted
from clarrays._primitives.indexing.compact import coordinates
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.indexing.last_occurrence import Coupled, coupled, without_losers
from clarrays._primitives.indexing.op import Scatter
from clarrays._primitives.map.op import where

# A kernel's arguments have room for so many. Of more axes than that, most have length one.
_MOST_INDEX_ARRAYS = 32


class Selection(NamedTuple):
    """A table and its index arrays, as in `_primitives/indexing/indexed.py`. The indices have the selection's rank."""

    table: CLArray
    indices: list[CLArray]
    distinct: bool = False  # true if it is certain that no element is selected twice

    @property
    def shape(self) -> Shape:
        return _shape(layout_of(self.table), *[layout_of(index) for index in self.indices])


@lru_cache(maxsize=1024)
def _shape(table: Layout, *indices: Layout) -> Shape:
    return Indexed(table, indices).shape


class _Group(NamedTuple):
    """The integer arrays that one item of a subscript stands for, and the view's axes that they index."""

    arrays: list[Any]
    axes: Sequence[int | None]  # None for the axis of length one that a 0-dimensional mask adds
    item: ArrayIndex

    @property
    def shape(self) -> Shape:
        shape: Shape = self.arrays[0].shape
        return shape


def _group(view: CLArray, item: ArrayIndex) -> _Group:
    if not item.is_mask:
        return _Group([item.array], [item.view_axis], item)
    return _mask_as_group(view, item)


def _mask_as_group(view: CLArray, item: ArrayIndex) -> _Group:
    flags = on_device(item.array, view.device)
    if not flags.ndim:
        return _Group([zeros(int(bool(item.array)), int, device=view.device)], [None], item)
    return _Group(list(coordinates(flags)), range(item.view_axis, item.view_axis + flags.ndim), item)


def select_pointwise(key: Key, checks: BoundsChecks) -> Selection:
    """NumPy's rule: the index arrays broadcast against each other."""
    if len(key.arrays) == 1 and not (item := key.arrays[0]).is_mask:
        view = key.view
        index = checks.add(item.array, item.user_axis, view.shape[item.view_axis], view.device)
        return select_along(view, index, item.view_axis, key.place)
    groups = [_group(key.view, item) for item in key.arrays]
    try:
        shape = broadcast_shapes("indexing", [group.shape for group in groups])
    except ValueError:
        listed = " ".join(str(group.shape) for group in groups)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    free: list[int | None] = list(_free_axes(key.view, groups))
    after = len(free) - key.place
    free[key.place : key.place] = [None] * len(shape)
    # A mask has no duplicates, unless it is stretched to fit another index.
    distinct = any(group.item.is_mask and group.shape == shape for group in groups)
    return _assemble(key.view, groups, free, [after] * len(groups), distinct, None if 0 in shape else checks)


def select_along(x: CLArray, index: CLArray, axis: int, place: int) -> Selection:
    """One index array for one axis, with its own axes at `place` among the others."""
    table, spread = _along(layout_of(x), layout_of(index), axis, place)
    return Selection(with_layout(x, table), [with_layout(index, spread)])


@lru_cache(maxsize=1024)
def _along(x: Layout, index: Layout, axis: int, place: int) -> tuple[Layout, Layout]:
    others, own = [other for other in range(len(x.shape)) if other != axis], range(len(index.shape))
    require_result_rank(len(others) + len(own))
    table = x.permuted([*others[:place], *[None] * len(own), *others[place:], axis])
    return table, index.permuted([*[None] * place, *own, *[None] * (len(others) - place)])


def select_outer(key: Key, checks: BoundsChecks) -> Selection:
    """The rule of `oindex`: each index array's axes replace the axes that it indexes."""
    groups = [_group(key.view, item) for item in key.arrays]
    kept = _free_axes(key.view, groups)
    free: list[int | None] = []
    ends = []
    for axis in range(key.view.ndim + 1):
        for group in groups:
            if group.item.view_axis == axis:
                free += [None] * len(group.shape)
                ends.append(len(free))
        free += [axis] if axis in kept else []
    distinct = all(group.item.is_mask for group in groups)
    return _assemble(key.view, groups, free, [len(free) - end for end in ends], distinct, checks)


def _free_axes(view: CLArray, groups: Sequence[_Group]) -> list[int]:
    return [axis for axis in range(view.ndim) if not any(axis in group.axes for group in groups)]


def _assemble(
    view: CLArray,
    groups: Sequence[_Group],
    free: Sequence[int | None],
    trailing: Sequence[int],
    distinct: bool,
    checks: BoundsChecks | None,
) -> Selection:
    """Build the `Selection` for these groups of index arrays.

    For each axis of the selection, `free` has the view's axis, or None if it comes from an index array. For each group,
    `trailing` has the number of the selection's axes that follow the group's own.
    """
    require_result_rank(len(free))
    indices = []
    for group, after in zip(groups, trailing, strict=True):
        for array in group.arrays:
            if checks and not group.item.is_mask:
                array = checks.add(array, group.item.user_axis, view.shape[group.item.view_axis], view.device)
            before = len(free) - after - array.ndim
            indices.append(
                arranged(on_device(array, view.device), [None] * before + [*range(array.ndim)] + [None] * after)
            )
    axes = [axis for group in groups for axis in group.axes]
    if len(indices) > _MOST_INDEX_ARRAYS:
        axes, indices = _without_unit_axes(view, axes, indices)
    return Selection(arranged(view, [*free, *axes]), indices, distinct)


def _without_unit_axes(
    view: CLArray, axes: Sequence[int | None], indices: Sequence[CLArray]
) -> tuple[list[int | None], list[CLArray]]:
    """An index for an axis of length one can only be out of range. The first index then is so in its place."""
    sizes = [1 if axis is None else view.shape[axis] for axis in axes]
    kept = [place for place, size in enumerate(sizes) if size != 1 or not place]
    first = indices[0].astype(INT64)
    for place, index in enumerate(indices):
        if place not in kept:
            first = where((index == 0) | (index == -1), first, sizes[0])
    return [axes[place] for place in kept], [first, *(indices[place] for place in kept[1:])]


def assign(selection: Selection, value: Any) -> None:
    """Write a scalar or a device array, which broadcasts to the selection. Of duplicates, the last wins."""
    (table, indices, distinct), shape = selection, selection.shape
    unsettled: tuple[Coupled, ...] = ()
    if isinstance(value, CLArray):
        value = broadcast_view(fitted("assignment", value, shape), shape)
        if not distinct and value.size:
            # Duplicates need no winner along axes where the value is broadcast, as they all write the same thing.
            groups, strides = coupled(indices), layout_of(value).strides
            unsettled = tuple(group for group in groups if not any(strides[axis] for axis in group.axes))
            indices = without_losers(table, indices, [group for group in groups if group not in unsettled])
    bind(Scatter(unsettled=unsettled), (value, *indices), table)
