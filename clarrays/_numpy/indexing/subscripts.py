"""`x[key]`, `x[key] = value` and `x.oindex`."""

from __future__ import annotations

from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.bind import bind, read_element
from clarrays._core.stack import open_transforms
from clarrays._core.views import arranged, as_ndarray, as_scalar, is_same_view, layout_of
from clarrays._numpy.indexing.bounds import BoundsChecks
from clarrays._numpy.indexing.keys import Key, basic_view, on_device, read_key
from clarrays._numpy.indexing.masked import Masked
from clarrays._numpy.indexing.moving_slices import Box, has_only_integers, without_moving_slices
from clarrays._numpy.indexing.selection import assign, select_outer, select_pointwise
from clarrays._numpy.indexing.uncounted_masks import has_lone_mask, has_uncounted_mask, read_uncounted, write_uncounted
from clarrays._numpy.manipulation.assignment import as_assigned, copy_into, fitted
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._primitives.indexing.compact import Mask
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.map.filling import ASSIGN


def read(x: CLArray, subscript: Any, *, outer: bool = False) -> CLArray:
    if (view := basic_view(x, subscript)) is not None:
        return view if layout_of(view).shape else read_element(ASSIGN, view)
    key = read_key(x.copy() if layout_of(x).is_scalar else x, subscript)  # a write to a view must not reach a scalar
    result = _selected(key, outer)
    if type(result) is not CLArray or result.ndim:
        return result
    items = subscript if isinstance(subscript, tuple) else (subscript,)
    return as_ndarray(result) if any(item is ... for item in items) else as_scalar(result)


def _selected(key: Key, outer: bool) -> CLArray:
    if key.moving:
        if key.arrays and has_only_integers(key):
            return Box(key, takes_arrays=True).fetch()
        key = without_moving_slices(key)
    if not key.arrays:
        return key.view.copy() if key.names_element else key.view  # NumPy's scalar is a copy too
    if open_transforms and has_uncounted_mask(key):
        return read_uncounted(_placed(key, outer))  # type: ignore[return-value]
    if (flags := _whole_mask(key)) is not None:
        return Mask.of(flags).compress(key.view)
    checks = BoundsChecks()
    table, indices, _ = (select_outer if outer else select_pointwise)(key, checks)
    result = gather(table, indices)
    checks.finish()
    return result


def write(x: CLArray, subscript: Any, value: Any, *, outer: bool = False) -> None:
    view = basic_view(x, subscript)
    if view is not None and (layout := layout_of(view)).writeable:
        if type(value) is CLArray:
            given = layout_of(value)
            if given.dtype is layout.dtype and given.shape in (layout.shape, ()):
                if not is_same_view(value, view):  # as it is at the end of `x[key] += 1`
                    bind(ASSIGN, (value,), view)
                return
        elif type(value) in (int, float):
            bind(ASSIGN, (layout.dtype.type(value),), view)
            return
    key = read_key(x, subscript)
    if key.moving:
        if has_only_integers(key):
            box = Box(key, takes_arrays=True)
            if not box.is_shown_by(value):
                box.store(as_assigned("assignment", value, key.view))
            return
        key = without_moving_slices(key)
    if type(value) is Masked and has_lone_mask(key):
        write_uncounted(_placed(key, outer), value)
        return
    view = key.view
    value = as_assigned("assignment", value, view)
    if key.names_element and isinstance(value, CLArray) and value.ndim:
        raise ValueError(f"assignment: one element cannot be set to a sequence, of shape {value.shape}")
    if not key.arrays:
        copy_into("assignment", view, value)
        return
    item = key.arrays[0]
    if has_lone_mask(key) and (not isinstance(value, CLArray) or value.size == 1):
        # Assigning one value does not need the mask's count, so it does not wait for the device.
        mask_axes = [*range(item.array.ndim), *[None] * (view.ndim - item.view_axis - item.array.ndim)]
        value = value.reshape(()) if isinstance(value, CLArray) else value
        copy_into("assignment", view, value, where=arranged(on_device(item.array, view.device), mask_axes))
    elif open_transforms and has_uncounted_mask(key):
        write_uncounted(_placed(key, outer), value)
    elif (flags := _whole_mask(key)) is not None:
        mask = Mask.of(flags)
        values = broadcast_to(fitted("assignment", value, (mask.count,)).astype(view.dtype, copy=False), mask.count)
        mask.expand(values, view)
    else:
        checks = BoundsChecks()
        selection = (select_outer if outer else select_pointwise)(key, checks)
        checks.finish()
        assign(selection, value)


def _placed(key: Key, outer: bool) -> Key:
    """For a subscript with one array. Outer indexing never moves that array's axis to the front."""
    return key._replace(place=key.arrays[0].view_axis) if outer else key


def _whole_mask(key: Key) -> CLArray | None:
    """The subscript's only array, if that is a mask over all of the view."""
    item = key.arrays[0]
    is_whole = len(key.arrays) == 1 and item.is_mask and item.array.ndim == key.view.ndim
    return on_device(item.array, key.view.device) if is_whole else None


class OuterIndexer:
    """What `x.oindex` returns. In its subscripts, each array selects along its own axis."""

    def __init__(self, array: CLArray) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> CLArray:
        return read(self._array, key, outer=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        write(self._array, key, value, outer=True)
