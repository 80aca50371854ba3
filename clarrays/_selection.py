"""Turns a subscript's arrays into the table and indices that gather and scatter take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.layout import Shape, broadcast_shapes
from clarrays._creation import zeros
from clarrays._index_bounds import checked
from clarrays._index_keys import ArrayIndex, Key, on_device
from clarrays._primitives.compact import Mask
from clarrays._primitives.indexed import Indexed


class Selection(NamedTuple):
    """See `Indexed`. The index arrays are in range, and have the selection's rank."""

    table: CLArray
    indices: list[CLArray]
    distinct: bool = False  # no element is known to be selected twice

    @property
    def shape(self) -> Shape:
        return Indexed(self.table._layout, [index._layout for index in self.indices]).shape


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
    flags = on_device(item.array, view.device)
    if not flags.ndim:
        return _Group([zeros(int(bool(item.array)), int, device=view.device)], [None], item)
    return _Group(list(coordinates(flags)), range(item.view_axis, item.view_axis + flags.ndim), item)


def coordinates(flags: CLArray) -> tuple[CLArray, ...]:
    """Where a boolean array is true, as one vector an axis."""
    mask, axes = Mask.of(flags), range(flags.ndim)
    return tuple(mask.locate(tuple(int(other == axis) for other in axes)) for axis in axes)


def select_pointwise(key: Key) -> Selection:
    """NumPy's rule: the index arrays broadcast against each other."""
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
    return _assemble(key.view, groups, free, [after] * len(groups), distinct, 0 not in shape)


def select_outer(key: Key) -> Selection:
    """Each index array takes the place of its own axes."""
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
    return _assemble(key.view, groups, free, [len(free) - end for end in ends], distinct, True)


def _free_axes(view: CLArray, groups: Sequence[_Group]) -> list[int]:
    return [axis for axis in range(view.ndim) if not any(axis in group.axes for group in groups)]


def _assemble(
    view: CLArray,
    groups: Sequence[_Group],
    free: Sequence[int | None],
    trailing: Sequence[int],
    distinct: bool,
    check: bool,
) -> Selection:
    """`free` has the view's axis for each of the selection's, and `trailing` the count of those after each group's."""
    indices = []
    for group, after in zip(groups, trailing, strict=True):
        for array in group.arrays:
            if check and not group.item.is_mask:
                array = checked(array, group.item.user_axis, view.shape[group.item.view_axis], view.device)
            before = len(free) - after - array.ndim
            indices.append(
                arranged(on_device(array, view.device), [None] * before + [*range(array.ndim)] + [None] * after)
            )
    return Selection(arranged(view, [*free, *(axis for group in groups for axis in group.axes)]), indices, distinct)


def arranged(x: CLArray, axes: Sequence[int | None]) -> CLArray:
    """A view of `x` with its axes in this order, and a new one of length one for each None."""
    shape, strides = x.shape, x._layout.strides
    return x._view(
        x._layout.viewed(
            [1 if axis is None else shape[axis] for axis in axes],
            [0 if axis is None else strides[axis] for axis in axes],
        )
    )
