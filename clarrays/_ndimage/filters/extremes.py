"""Minimum and maximum filters."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, FLOAT64, DType, computed_as, inferred, is_exact, is_integer
from clarrays._ndimage.arguments import chosen_axes, output_dtype, per_axis, written_to
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.windows import (
    Shifts,
    as_result,
    centre_of,
    filtered,
    on_host,
    parts_of,
    real_image,
    shifts_along,
    shifts_of,
    warn_of_unused_size,
)
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.ufuncs.logic import maximum, minimum

Extreme: TypeAlias = Literal["min", "max"]

_OF_TWO = {"min": minimum, "max": maximum}


def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The smallest value in a box of `size`, or under a `footprint`, around each element."""
    return extreme_filter("minimum_filter", "min", input, size, footprint, None, output, mode, cval, origin, axes)


def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The largest value in a box of `size`, or under a `footprint`, around each element."""
    return extreme_filter("maximum_filter", "max", input, size, footprint, None, output, mode, cval, origin, axes)


def minimum_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> CLArray:
    """The smallest of `size` neighbours along one axis."""
    return _filter1d("minimum_filter1d", "min", input, size, axis, output, mode, cval, origin)


def maximum_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> CLArray:
    """The largest of `size` neighbours along one axis."""
    return _filter1d("maximum_filter1d", "max", input, size, axis, output, mode, cval, origin)


def _filter1d(
    name: str, which: Extreme, input: Any, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int
) -> CLArray:
    x = real_image(name, input)
    axis, dtype = normalize_axis_index(axis, x.ndim), output_dtype(name, output, x, x.shape)
    if operator.index(size) < 1:
        raise RuntimeError(f"{name}: incorrect filter size {size}")
    centre, boundary = centre_of(name, size, origin), Boundary.of(name, mode, cval)
    return written_to(name, output, _along(name, which, x, axis, size, centre, boundary, dtype))


def extreme_filter(
    name: str,
    which: Extreme,
    input: Any,
    size: Any,
    footprint: Any,
    structure: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    *,
    mirrored: bool = False,
) -> CLArray:
    """A `structure` is subtracted for a minimum, and added for a maximum. A dilation's window is `mirrored`."""
    warn_of_unused_size(size, footprint)
    x = real_image(name, input)
    dtype, axes = output_dtype(name, output, x, x.shape), chosen_axes(name, axes, x.ndim)
    if structure is not None:
        structure = structure if isinstance(structure, CLArray) else np.asarray(structure, float)
        footprint = np.ones(structure.shape, bool) if footprint is None else footprint
    if footprint is not None:
        footprint = on_host(footprint, bool)
        if (footprint.size and not footprint.any()) or (structure is None and not footprint.size):
            raise ValueError(f"{name}: All-zero footprint is not supported")
        size = footprint.shape
    elif size is None:
        raise RuntimeError(f"{name}: no footprint provided, and no size")

    if structure is None and (footprint is None or footprint.all()):
        result = x
        settings = (per_axis(name, *each, len(axes)) for each in [("size", size), ("origin", origin), ("mode", mode)])
        for axis, length, own_origin, own_mode in zip(axes, *settings, strict=True):
            if length > 1:
                centre = centre_of(name, int(length), own_origin, mirrored=mirrored)
                result = _along(
                    name, which, result, axis, int(length), centre, Boundary.of(name, own_mode, cval), dtype
                )
        return written_to(name, output, x.astype(dtype) if result is x else result)

    order = (slice(None, None, -1 if mirrored else 1),) * footprint.ndim
    shifts = shifts_of(name, footprint[order], origin, axes, x.ndim, mirrored=mirrored)
    boundary = in_dtype_of(x, Boundary.of(name, mode, cval))
    if structure is None:
        return written_to(name, output, _extreme(name, which, x, shifts, boundary, computed_as(x.dtype), dtype))
    if structure.shape != footprint.shape:
        raise RuntimeError(f"{name}: structure array has incorrect shape {structure.shape}, not {footprint.shape}")
    heights = structure[order].reshape(-1)[np.flatnonzero(footprint[order])].astype(inferred(FLOAT64, x.device))
    result = _with_heights(name, which, x, shifts, boundary, -heights if which == "min" else heights, dtype)
    return written_to(name, output, result)


def in_dtype_of(x: CLArray, boundary: Boundary) -> Boundary:
    """With the constant cast to the image's integers, as SciPy's footprints have it. Its boxes take it as it is."""
    if not is_exact(x.dtype):
        return boundary
    whole = int(boundary.cval) if math.isfinite(boundary.cval) else 0
    return boundary._replace(cval=np.array(whole % 2**64, np.uint64).astype(x.dtype).item())


def _extreme(
    name: str,
    which: Extreme,
    x: CLArray,
    shifts: Shifts,
    boundary: Boundary,
    term: DType,
    dtype: DType,
    heights: Any = None,
    **options: Any,
) -> CLArray:
    parts = parts_of(shifts)
    if len(parts) == 1:
        return filtered(name, which, x, shifts, boundary, term, dtype, heights, **options)
    results = (
        filtered(
            name, which, x, shifts[part], boundary, term, term, None if heights is None else heights[part], **options
        )
        for part in parts
    )
    return as_result(reduce(_OF_TWO[which], results), dtype)


def _with_heights(
    name: str, which: Extreme, x: CLArray, shifts: Shifts, boundary: Boundary, heights: Any, dtype: DType
) -> CLArray:
    if not is_exact(x.dtype):
        return _extreme(name, which, x, shifts, boundary, computed_as(x.dtype), dtype, heights)
    # SciPy adds the first height as a float, and the others in the image's dtype, where they wrap.
    real, term = inferred(FLOAT64, x.device), np.dtype(np.uint8) if x.dtype == BOOL else x.dtype
    result = _extreme(name, which, x, shifts[:1], boundary, real, real, heights[:1])
    if len(shifts) > 1:
        others = _extreme(name, which, x, shifts[1:], boundary, term, term, heights[1:].astype(np.int64))
        result = _OF_TWO[which](result, others.astype(real))
    return as_result(asarray(result), dtype)


def _along(
    name: str, which: Extreme, x: CLArray, axis: int, size: int, centre: int, boundary: Boundary, dtype: DType
) -> CLArray:
    if boundary.mode == "constant" and is_integer(x.dtype):
        limits = np.iinfo(x.dtype)
        if boundary.cval >= limits.max if which == "min" else boundary.cval <= limits.min:
            boundary = Boundary.of(name, "nearest", 0)  # the constant never wins, and would need floats
    holds_constant = not is_exact(x.dtype) or in_dtype_of(x, boundary) == boundary
    term, length = computed_as(x.dtype) if holds_constant else inferred(FLOAT64, x.device), x.shape[axis]
    # Beyond a whole period on either side, a window meets no new value.
    before, after = min(centre, 2 * length), min(size - 1 - centre, 2 * length)
    shifts = shifts_along(axis, x.ndim, np.arange(-before, after + 1))
    return _extreme(name, which, x, shifts, boundary, term, dtype, is_box=True)
