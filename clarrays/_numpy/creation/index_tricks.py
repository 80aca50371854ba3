"""`mgrid`, `ogrid`, `r_` and `c_`, which build arrays from subscripts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, inferred
from clarrays._core.traced_number import SCALAR_TYPES
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import array
from clarrays._numpy.creation.filled import arange, empty
from clarrays._numpy.creation.ranges import linspace, meshgrid
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import concatenate, stack
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._runtime.device import Device
from clarrays._runtime.selection import find_device


def _bounds(name: str, span: Any) -> tuple[Any, Any, Any]:
    if not isinstance(span, slice) or span.stop is None:
        raise TypeError(f"{name}: needs slices with a stop, such as 0:5 or 0:1:11j, not {span!r}")
    return 0 if span.start is None else span.start, span.stop, 1 if span.step is None else span.step


def _device_among(items: tuple[Any, ...]) -> Device:
    return find_device(device_of([(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in items]))


def _is_count(step: Any) -> bool:
    return isinstance(step, complex | np.complexfloating)


def _points(start: Any, stop: Any, step: Any, device: Device) -> CLArray:
    """An imaginary step is a number of points, which then include `stop`."""
    if _is_count(step):
        points: CLArray = linspace(start, stop, int(abs(step)), device=device)
        return points
    return arange(start, stop, step, device=device)


class _Builder:
    def __init__(self, name: str, summary: str) -> None:
        self.__name__ = name
        self.__doc__ = f"{summary}\n\nAn imaginary step is a number of points, which then include the stop."

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"clarrays.{self.__name__}"


class _Grid(_Builder):
    """Builds the coordinates of a grid from a slice for each axis."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple | list):
            return _points(*_bounds(self.__name__, key), _device_among((key,)))
        device, spans = _device_among(tuple(key)), [_bounds(self.__name__, span) for span in key]
        numbers = (abs(x) if _is_count(x) else x for span in spans for x in span)
        dtype, vectors = inferred(result_type(0, *numbers), device), []
        for start, stop, step in spans:
            if _is_count(step):
                vectors.append(_points(start, stop, step, device).astype(dtype, copy=False))
            else:
                vectors.append(arange(math.ceil((stop - start) / step), dtype=dtype, device=device) * step + start)
        grids = meshgrid(*vectors, copy=False, sparse=self.__name__ == "ogrid", indexing="ij")
        return grids if self.__name__ == "ogrid" else stack(grids) if grids else empty(0, INT64, device=device)


class _Joiner(_Builder):
    """Joins ranges, numbers and arrays."""

    def __init__(self, name: str, options: tuple[int, int, int], summary: str) -> None:
        directive = "A first item such as '0,2,-1' gives the axis, the least rank, and where an item's own axes go."
        super().__init__(name, f"{summary}\n\n{directive}")
        self._options = options

    def _with_directive(self, directive: str) -> tuple[int, ...]:
        try:
            given = tuple(map(int, directive.split(",")))
        except ValueError:
            given = ()
        if not 1 <= len(given) <= 3:
            raise ValueError(
                f"{self.__name__}: a directive is up to three integers, such as '0,2', not {directive!r}; "
                "'r' and 'c' would make a matrix, which clarrays leaves out"
            )
        return given + self._options[len(given) :]

    def __getitem__(self, key: Any) -> CLArray:
        items = key if isinstance(key, tuple) else (key,)
        has_directive = bool(items) and isinstance(items[0], str)
        axis, rank, place = self._with_directive(items[0]) if has_directive else self._options
        items, device = items[has_directive:], _device_among(items)
        if not items or any(isinstance(item, str) for item in items):
            raise ValueError(f"{self.__name__}: needs something to join, and takes a string only as its first item")
        parts = [
            _points(*_bounds(self.__name__, x), device)
            if isinstance(x, slice)
            else x
            if type(x) in SCALAR_TYPES  # Python's numbers adapt to the arrays beside them
            else array(x, copy=None, device=device)
            for x in items
        ]
        dtype = inferred(result_type(*parts), device)
        return concatenate([self._raised(array(x, dtype, copy=None, device=device), rank, place) for x in parts], axis)

    def _raised(self, x: CLArray, rank: int, place: int) -> CLArray:
        """`x` with at least `rank` axes. Its own begin at `place`, or end there if that is negative."""
        added, raised = rank - x.ndim, array(x, copy=None, ndmin=rank)
        if added <= 0 or not x.ndim:
            return raised
        first = min(place, added) if place >= 0 else max(place + added + 1, 0)
        return moveaxis(raised, range(added, rank), range(first, first + x.ndim))


mgrid = _Grid("mgrid", "`mgrid[0:4, 0:1:11j]` is the coordinates of a grid, stacked along a first axis.")
ogrid = _Grid("ogrid", "`ogrid[0:4, 0:1:11j]` is the coordinates of a grid, as a tuple of arrays that broadcast.")
r_ = _Joiner("r_", (0, 1, -1), "`r_[1:4, 0, x]` joins ranges, numbers and arrays along their first axis.")
c_ = _Joiner("c_", (-1, 2, 0), "`c_[1:4, x]` joins ranges and arrays along their last axis, with vectors as columns.")
