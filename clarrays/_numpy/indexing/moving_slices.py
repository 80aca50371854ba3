"""`x[i : i + n]`, where `i` is on the device and cannot be read: under `jit`, or as it differs by example."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray, to_host
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, is_integer
from clarrays._core.host_reads import require
from clarrays._core.refusals import refuse_moving_slice
from clarrays._core.trace import Check
from clarrays._core.views import arranged, is_same_view, layout_of, with_layout
from clarrays._core.windows import Window, handle_for, window_of
from clarrays._numpy.indexing.bounds import checked
from clarrays._numpy.indexing.clipped import is_clipped_to
from clarrays._numpy.indexing.distances import fixed_distance
from clarrays._numpy.indexing.keys import Key, MovingSlice
from clarrays._numpy.manipulation.assignment import fitted
from clarrays._numpy.provenance import is_new_check, provenance_of
from clarrays._primitives.indexing.op import Scatter, gather
from clarrays._primitives.map.filling import counting


class _Run(NamedTuple):
    """Evenly spaced positions along one axis."""

    axis: int
    start: CLArray
    length: int | None  # None for a lone position, whose axis is dropped
    step: int = 1


class Box:
    """The elements of a view that a subscript's moving slices choose."""

    def __init__(self, key: Key, *, takes_arrays: bool) -> None:
        """With `takes_arrays`, the subscript's arrays are single integers, and the box is narrowed to those."""
        self.view = view = key.view
        self._runs = [_run(item, view.shape[item.view_axis]) for item in key.moving]
        for array, axis, user_axis in key.arrays if takes_arrays else ():
            self._runs.append(_Run(axis, checked(array, user_axis, view.shape[axis], view.device), None))
        lengths = dict(enumerate(view.shape)) | {run.axis: run.length for run in self._runs}
        self._axes = [axis for axis, length in lengths.items() if length is not None]
        self.shape = tuple(length for length in lengths.values() if length is not None)

    def fetch(self) -> CLArray:
        moving, indices = [run.axis for run in self._runs], []
        for axis, start, length, step in self._runs:
            index = start
            if length is not None:
                offsets = counting(start.device, length)
                index = start.astype(INT64, copy=False) + (offsets if step == 1 else offsets * step)
            indices.append(arranged(index, [0 if other == axis else None for other in self._axes]))
        kept = [None if axis in moving else axis for axis in self._axes]
        return gather(arranged(self.view, [*kept, *moving]), indices)

    def store(self, value: Any) -> None:
        """Write a scalar or a device array.

        The table is a view of every place that the box could be in, so each axis needs only one integer as its index.
        """
        value = fitted("assignment", value, self.shape) if isinstance(value, CLArray) else value
        layout = layout_of(self.view)
        strides, places, indices, shift = list(layout.strides), [], [], 0
        for axis, start, length, step in self._runs:
            reach = (length - 1) * step if length else 0
            places.append(layout.shape[axis] - abs(reach))
            indices.append(arranged(start if reach >= 0 else start.astype(INT64) + reach, [None] * len(self.shape)))
            shift += max(-reach, 0) * strides[axis]
            strides[axis] *= step
        if min(places) > 0:  # otherwise the box fits nowhere, and its check fails
            steps = [*(strides[axis] for axis in self._axes), *(layout.strides[run.axis] for run in self._runs)]
            table = with_layout(self.view, layout.viewed([*self.shape, *places], steps), shift)
            bind(Scatter(), (value, *indices), table)

    def as_view(self) -> CLArray:
        """An array that follows later writes to the box, and whose own writes reach it."""
        place = self._place()
        self._runs = [run._replace(start=run.start.copy()) for run in self._runs]  # the user may go on to `i += 1`
        return handle_for(_BoxWindow(self, place))

    def is_shown_by(self, value: Any) -> bool:
        """Whether `value` is certainly a view of this same box, as it is at the end of `x[i : i + n] += 1`."""
        window = window_of(value)
        if not isinstance(window, _BoxWindow) or not is_same_view(window.source, self.view):
            return False
        place, is_whole = self._place(), layout_of(value) is layout_of(window.contents())
        return is_whole and place is not None and place == window.place

    def _place(self) -> list[Any] | None:
        runs = [(provenance_of(run.start), run.axis, run.length, run.step) for run in self._runs]
        return runs if runs[0][0] else None


class _BoxWindow(Window):
    def __init__(self, box: Box, place: list[Any] | None) -> None:
        super().__init__(box.view, box.fetch, box.store)
        self.place = place


def has_only_integers(key: Key) -> bool:
    """Whether each of a subscript's arrays is one integer, such as a loop's counter."""
    return all(not item.array.ndim and not item.is_mask for item in key.arrays)


def without_moving_slices(key: Key) -> Key:
    """The same subscript, with the moving slices applied to its view as the others have been."""
    return key._replace(view=Box(key, takes_arrays=False).as_view(), moving=())


def _run(item: MovingSlice, size: int) -> _Run:
    start, stop = item.slice.start, item.slice.stop
    step = 1 if item.slice.step is None else operator.index(item.slice.step)
    if not step:
        raise ValueError("slice step cannot be zero")
    for end in (start, stop):
        if isinstance(end, CLArray) and (end.ndim or not is_integer(end.dtype)):
            raise TypeError(f"slice indices must be single integers, not {end.dtype} of shape {end.shape}")
    if not (isinstance(start, CLArray) and isinstance(stop, CLArray)):
        raise refuse_moving_slice()
    dtype = np.result_type(start.dtype, stop.dtype)
    if not is_integer(dtype) or (distance := fixed_distance(start, stop, dtype)) is None:
        raise refuse_moving_slice()
    length = len(range(0, distance, step))
    # Neither end may be negative or overflow, and every element must exist.
    limit = min(np.iinfo(dtype).max + 1, np.iinfo(INT64).max) - max(distance, 0)
    if length:
        limit = min(limit, size - max((length - 1) * step, 0))
    allowed = range(max(-distance, 0), limit)
    if not is_clipped_to(start, allowed) and is_new_check(start, allowed):
        refuse = partial(_refuse_if_outside, allowed, item.user_axis, size, distance)
        require(Check(start, allowed, refuse, partial(_start_checking, refuse)))
    return _Run(item.view_axis, start, length, step)


def _refuse_if_outside(allowed: range, axis: int, size: int, distance: int, start: int) -> None:
    if start not in allowed:
        raise IndexError(
            f"slice {start}:{start + distance} is out of bounds for axis {axis} with size {size}. A slice that starts "
            "at a device array keeps its length, so neither end may be negative and it cannot be cut short; "
            "clip its start, or pad the array"
        )


def _start_checking(refuse: Callable[[int], None], starts: CLArray) -> Callable[[], None]:
    """There is one start, or under `vmap` one for each example."""
    extremes = [starts.min(), starts.max()] if starts.size > 1 else [starts] * starts.size

    def finish() -> None:
        for extreme in extremes:
            refuse(to_host(extreme).item())

    return finish
