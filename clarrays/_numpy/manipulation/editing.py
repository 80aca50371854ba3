"""Inserting, trimming and repeating elements, and filling them in by a mask."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, is_boolean, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import ShapeLike, as_shape
from clarrays._core.refusals import require_no_trace
from clarrays._numpy.arguments import as_axes, device_of, require_destination
from clarrays._numpy.creation.conversion import array, asarray
from clarrays._numpy.creation.filled import arange, empty_like, zeros
from clarrays._numpy.indexing.functions import along_lines, compress
from clarrays._numpy.indexing.selection import select_along
from clarrays._numpy.manipulation.assignment import as_assigned, copy_into, fitted
from clarrays._numpy.manipulation.joining import along
from clarrays._numpy.manipulation.shapes import moveaxis, reshape
from clarrays._numpy.manipulation.tiling import tile
from clarrays._numpy.operands import as_arrays, on_its_side
from clarrays._numpy.ordering.searching import truth_of, where
from clarrays._numpy.ordering.sorting import argsort, searchsorted
from clarrays._primitives.indexing.op import Scatter


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> CLArray:
    """A copy of `arr` with `values` before the positions `obj` along `axis`. With no axis, it is flattened first."""
    arr = asarray(arr, device=device_of([arr, obj, values]))
    arr = reshape(arr, -1) if axis is None else arr
    axis = normalize_axis_index(axis or 0, arr.ndim)
    length = arr.shape[axis]
    places, values = _insertion_places(obj, length), asarray(values, arr.dtype, device=arr.device)
    count = places.size
    if count == 1:  # one place takes any number of slices
        values = array(values, copy=None, ndmin=arr.ndim)
        values = values if places.ndim else moveaxis(values, 0, axis)
        count = values.shape[axis]
    before, after = arr.shape[:axis], arr.shape[axis + 1 :]
    values = fitted("insert", values, (*before, count, *after))
    result = empty_like(arr, order="A", shape=(*before, length + count, *after))
    if isinstance(places, np.ndarray) and places.size == 1:
        start = places.item()
        result[along(axis, slice(start))] = arr[along(axis, slice(start))]
        result[along(axis, slice(start, start + count))] = values
        result[along(axis, slice(start + count, None))] = arr[along(axis, slice(start, None))]
        return result
    places, old = reshape(asarray(places, device=arr.device), -1), arange(length, device=arr.device)
    if places.size == 1:
        new, old = places + arange(count, device=arr.device), where(old < places, old, old + count)
    else:
        order = argsort(places)
        new, old = places + argsort(order), old + searchsorted(along_lines(places, order), old, "right")
    for targets, source in [(old, arr), (new, values)]:
        table, indices, _ = select_along(result, targets, axis, axis)
        bind(Scatter(), (source, *indices), table)
    return result


def _insertion_places(obj: Any, length: int) -> Any:
    """As int64 from 0 to `length`, on the device if they were there."""
    places = np.arange(*obj.indices(length)) if isinstance(obj, slice) else on_its_side(obj)
    if places.ndim > 1 or (is_boolean(places.dtype) and not places.ndim):
        raise ValueError(f"insert: needs an integer, a slice or a vector, not {places.dtype} of shape {places.shape}")
    if is_boolean(places.dtype):
        places = np.flatnonzero(places)
    elif places.size and not is_integer(places.dtype):
        raise TypeError(f"insert: the positions must be integers, not {places.dtype}")
    is_outside = ((places < -length) | (places > length)).any()
    refuse_if(is_outside, f"insert: a position is out of bounds for an axis of length {length}", IndexError)
    places = places.astype(INT64, copy=False)
    return np.where(places < 0, places + length, places)


def _cycled(x: CLArray, length: int) -> CLArray:
    """The elements of `x`, repeated to make a vector of `length`. It may be a view."""
    x = reshape(x, -1)
    return (x if x.size >= length else tile(x, -(-length // x.size)))[:length]


def resize(a: Any, new_shape: ShapeLike) -> CLArray:
    """A new array of `new_shape`, filled with the elements of `a` as often as needed, or with zeros if it has none."""
    a, shape = asarray(a), as_shape(new_shape)
    if not a.size:
        return zeros(shape, a.dtype, device=a.device)
    size = math.prod(shape)
    return reshape(_cycled(a, size), shape, copy=size <= a.size or None)


def trim_zeros(filt: Any, trim: str = "fb", axis: ShapeLike | None = None) -> CLArray:
    """A view without the slices of zeros at the front ("f") and the back ("b") of `axis`, or of every axis."""
    filt, ends = asarray(filt), trim.lower()
    if ends not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}")
    require_no_trace()
    kept, flags = [slice(None)] * filt.ndim, truth_of(filt)
    for place in as_axes(axis, filt.ndim):
        is_used = flags.any(tuple(other for other in range(filt.ndim) if other != place))
        if not is_used.any():
            kept[place] = slice(0)
            continue
        start = int(is_used.argmax()) if "f" in ends else 0
        kept[place] = slice(start, len(is_used) - int(is_used[::-1].argmax()) if "b" in ends else None)
    return filt[(*kept, ...)]


def extract(condition: Any, arr: Any) -> CLArray:
    """The elements of `arr` where `condition` is true, after both are flattened."""
    condition, arr = as_arrays([condition, arr])
    return compress(reshape(condition, -1), arr)


def _mask_and_values(name: str, a: CLArray, mask: Any, values: Any) -> tuple[CLArray, CLArray]:
    require_destination(name, a)
    mask = truth_of(asarray(mask, device=a.device))
    if mask.size != a.size:
        raise ValueError(f"{name}: the mask has {mask.size} elements, but the array has {a.size}")
    casting = "safe" if isinstance(values, CLArray | np.ndarray) and values.ndim else "unsafe"
    values = asarray(as_assigned(name, values, a, casting), a.dtype, device=a.device)
    return reshape(mask, a.shape), reshape(values, -1)


def putmask(a: CLArray, /, mask: Any, values: Any) -> None:
    """Where `mask` is true, set `a.flat[n] = values[n]`, with `values` repeated as often as needed."""
    mask, values = _mask_and_values("putmask", a, mask, values)
    if values.size:
        copy_into("putmask", a, values if values.size == 1 else reshape(_cycled(values, a.size), a.shape), mask)


def place(arr: CLArray, mask: Any, vals: Any) -> None:
    """Write the first of `vals` where `mask` is first true, and so on, with `vals` repeated as often as needed."""
    mask, vals = _mask_and_values("place", arr, mask, vals)
    if not vals.size:
        refuse_if(mask.any(), "place: the mask selects elements, but there are no values for them")
        return
    chosen = vals if vals.size == 1 else reshape(along_lines(vals, (mask.cumsum() - 1) % vals.size), arr.shape)
    copy_into("place", arr, chosen, mask)
