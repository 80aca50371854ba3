"""Reading and writing through a mask whose true elements cannot be counted, and subscripts of the result."""

from __future__ import annotations

from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.host_reads import is_known
from clarrays._core.refusals import refuse_selection
from clarrays._core.views import arranged, broadcast_view, with_axes_moved
from clarrays._numpy.indexing.keys import Key, on_device
from clarrays._numpy.indexing.masked import Flags, Masked
from clarrays._numpy.manipulation.assignment import as_assigned, copy_into, fitted


def has_lone_mask(key: Key) -> bool:
    return len(key.arrays) == 1 and key.arrays[0].is_mask


def has_uncounted_mask(key: Key) -> bool:
    return has_lone_mask(key) and isinstance(mask := key.arrays[0].array, CLArray) and not is_known(mask)


def _in_result_order(key: Key) -> tuple[CLArray, CLArray, tuple[int, ...]]:
    """The view with the mask's axes where NumPy puts the selected one, the mask, and the shape that merges them."""
    item, place = key.arrays[0], key.place
    mask = on_device(item.array, key.view.device)
    axes = range(item.view_axis, item.view_axis + mask.ndim)
    view = with_axes_moved(key.view, axes, range(place, place + mask.ndim))
    return view, mask, (*view.shape[:place], mask.size, *view.shape[place + mask.ndim :])


def read_uncounted(key: Key) -> Masked:
    view, mask, shape = _in_result_order(key)
    return Masked(view.copy().reshape(shape), Flags.of(mask), key.place)


def write_uncounted(key: Key, value: Any) -> None:
    """Write a selection by the same mask, or values that are the same for every selected element."""
    view, mask, shape = _in_result_order(key)
    flags, trailing = Flags.of(mask), len(shape) - 1 - key.place
    # It stands for the destination, of which only the mask and the selected axis matter here.
    target = Masked(arranged(flags.vector, [0, *[None] * trailing]), flags, 0)
    if type(value) is not Masked:
        value = as_assigned("assignment", value, view)
    value = as_assigned("assignment", target._aligned(value), view)
    if isinstance(value, CLArray):
        value = broadcast_view(fitted("assignment", value, shape), shape).reshape(view.shape)
    copy_into("assignment", view, value, where=flags.vector.reshape(mask.shape + (1,) * trailing))


def subscripted(x: Masked, subscript: Any) -> Masked:
    """A view of a selection, such as `points[mask][:, 0]`. The selected axis must stay whole."""
    items = list(subscript if isinstance(subscript, tuple) else [subscript])
    if not all(item is None or item is Ellipsis or type(item) in (int, slice) for item in items):
        raise refuse_selection("is indexed by an array")
    values = x._values[subscript]
    items += [] if Ellipsis in items else [Ellipsis]
    skipped = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    place = items.index(Ellipsis)
    items[place : place + 1] = [slice(None)] * skipped
    selected = [position for position, item in enumerate(items) if item is not None][x._axis]
    if items[selected] != slice(None):
        raise refuse_selection("is indexed along its selected axis")
    return Masked(values, x._flags, sum(type(item) is not int for item in items[:selected]))


def write_subscripted(x: Masked, subscript: Any, value: Any) -> None:
    target = subscripted(x, subscript)
    target._values[...] = target._aligned(value)
