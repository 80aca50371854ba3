"""Reads a subscript: applies its integers and slices to a view, and sets its arrays aside."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.dtypes import BOOL, is_boolean, is_exact, is_integer
from clarrays._core.layout import MAX_RANK, Shape, strided
from clarrays._core.stack import open_transforms
from clarrays._core.views import has_values, layout_of, parts_of, with_layout
from clarrays._numpy.operands import on_its_side
from clarrays._runtime.device import Device

_INTEGERS = frozenset([int, np.intp])
_INVALID = "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid indices"


class ArrayIndex(NamedTuple):
    """An array in a subscript."""

    array: Any  # a CLArray, or a NumPy array that has not been uploaded yet
    view_axis: int  # the first axis of the view that it indexes
    user_axis: int  # the same axis of the array that was subscripted

    @property
    def is_mask(self) -> bool:
        return bool(is_boolean(self.array.dtype))


class MovingSlice(NamedTuple):
    """A slice with an end that is on the device and cannot be read."""

    slice: slice
    view_axis: int
    user_axis: int


class Key(NamedTuple):
    view: CLArray
    arrays: list[ArrayIndex]
    # Where NumPy puts the arrays' axes among the view's others: in place if they are neighbours, else first.
    place: int
    names_element: bool  # one integer for each axis, and nothing else
    moving: Sequence[MovingSlice] = ()  # the view has the whole of their axes


def basic_view(x: CLArray, key: Any) -> CLArray | None:
    """The view for the usual subscripts without arrays, by a shorter way than `read_key`. None for any other."""
    storage, layout, offset = parts_of(x)
    sizes, steps = layout.shape, layout.strides
    if type(key) is int:
        if sizes and -(size := sizes[0]) <= key < size:
            return view_of(storage, layout.of_row, offset + key % size * steps[0])
        return None
    shape: Shape = ()
    strides: Shape = ()
    axis = 0
    try:
        for item in key if type(key) is tuple else (key,):
            if type(item) is slice:
                start, stop, step = item.indices(sizes[axis])
                count = stop - start if step == 1 else len(range(start, stop, step))
                if count < 1:
                    return None
                offset += start * (stride := steps[axis])
                shape += (count,)
                strides += (stride if step == 1 or count == 1 else stride * step,)
            elif type(item) in _INTEGERS and -(size := sizes[axis]) <= item < size:
                offset += int(item) % size * steps[axis]
            elif item is None and sizes and len(shape) + len(sizes) < MAX_RANK:
                shape, strides = (*shape, 1), (*strides, 0)
                continue
            else:
                return None
            axis += 1
    except (IndexError, TypeError):  # too many indices, or a moving slice
        return None
    if axis < len(sizes):
        shape, strides = shape + sizes[axis:], strides + steps[axis:]
    return view_of(storage, strided(layout.dtype, shape, strides, layout.writeable), offset)


def read_key(x: CLArray, key: Any) -> Key:
    given = key if isinstance(key, tuple) else (key,)
    if len(given) <= x.ndim and (lone := _lone_array(given)) is not None:
        return Key(x, [ArrayIndex(given[lone], lone, lone)], lone, False)
    items = list(map(as_item, given))
    used = sum(map(_axes_used, items))
    if used > x.ndim:
        raise IndexError(f"too many indices for array: array is {x.ndim}-dimensional, but {used} were indexed")
    ellipses = list(map(type, items)).count(EllipsisType)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")

    sizes, steps = x.shape, layout_of(x).strides
    shape: list[int] = []
    strides: list[int] = []
    arrays: list[ArrayIndex] = []
    advanced: list[int] = []  # where in the key its integers and arrays are
    moving: list[MovingSlice] = []
    axis = shift = place = 0
    for position, item in enumerate(items if ellipses else [*items, ...]):
        if item is None:
            shape.append(1)
            strides.append(0)
        elif isinstance(item, slice):
            if open_transforms and any(type(end) is CLArray and not has_values(end) for end in (item.start, item.stop)):
                moving.append(MovingSlice(item, len(shape), axis))
                item = slice(None)
            chosen = range(*item.indices(sizes[axis]))
            shift += chosen.start * steps[axis] if chosen else 0
            shape.append(len(chosen))
            strides.append(steps[axis] * (chosen.step if len(chosen) > 1 else 1))
            axis += 1
        else:
            if item is not Ellipsis:
                place = place if advanced else len(shape)
                advanced.append(position)
            if isinstance(item, int):
                shift += wrapped(item, axis, sizes[axis]) * steps[axis]
                axis += 1
                continue
            end = axis + (x.ndim - used if item is Ellipsis else _axes_used(item))
            lengths = sizes[axis:end]
            if item is not Ellipsis:
                arrays.append(ArrayIndex(item, len(shape), axis))
                if item.dtype == BOOL:
                    _check_mask_shape(item.shape, lengths, axis)
                    lengths = item.shape
            shape += lengths
            strides += steps[axis:end]
            axis = end
    if not arrays:
        require_result_rank(len(shape))
    together = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1
    names_element = not shape and not ellipses and not arrays
    view = with_layout(x, layout_of(x).viewed(shape, strides), shift)
    return Key(view, arrays, place if together else 0, names_element, moving)


def require_result_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise IndexError(f"an array has at most {MAX_RANK} axes, and this index would give {rank}")


def _lone_array(items: tuple[Any, ...]) -> int | None:
    """Where the integer array is in a subscript such as `[:, idx, :]`, which is common and needs no new view."""
    found = None
    for position, item in enumerate(items):
        if type(item) is CLArray and found is None and is_integer(item.dtype):
            found = position
        elif type(item) is not slice or not item.start is item.stop is item.step is None:
            return None
    return found


def as_item(item: Any) -> Any:
    """One item of a subscript as None, Ellipsis, a slice, an int, or an integer or boolean array."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if type(item) is CLArray and is_exact(item.dtype):
        return item
    if type(item) not in (CLArray, np.ndarray):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        has_dtype, item = isinstance(item, np.ndarray), on_its_side(item)
        item = item if item.size or has_dtype else item.astype(np.intp)  # an empty list has no dtype of its own
    if not is_exact(item.dtype):
        raise IndexError(f"{_INVALID}, not {item.dtype}")
    return item


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return 1 if type(item) in (int, slice) or not is_boolean(item.dtype) else item.ndim


def _check_mask_shape(mask: tuple[int, ...], indexed: tuple[int, ...], first_axis: int) -> None:
    for axis, (given, size) in enumerate(zip(mask, indexed, strict=True), first_axis):
        if given not in (size, 0):  # an empty axis of a mask fits any, and selects nothing
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; "
                f"size of axis is {size} but size of corresponding boolean axis is {given}"
            )


def wrapped(index: int, axis: int, size: int) -> int:
    """`index` as a non-negative position, or an `IndexError` if it is out of range."""
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {size}")
    return index + size if index < 0 else index


def on_device(array: Any, device: Device) -> CLArray:
    return array if isinstance(array, CLArray) else CLArray(array, device=device)
