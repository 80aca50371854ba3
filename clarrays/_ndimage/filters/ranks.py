"""Median, rank and percentile filters."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as
from clarrays._ndimage.arguments import chosen_axes, output_dtype, per_axis, written_to
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.extremes import Extreme, extreme_filter, in_dtype_of
from clarrays._ndimage.filters.generic import over_windows
from clarrays._ndimage.filters.windows import MOST_TAPS, as_footprint, as_result, filtered, real_image, shifts_of
from clarrays._numpy.ordering.sorting import partition


def median_filter(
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
    """The middle value in a box of `size` or under a `footprint`. Of two middle values it is the larger."""
    return _ranked("median_filter", lambda count: count // 2, input, size, footprint, output, mode, cval, origin, axes)


def rank_filter(
    input: Any,
    rank: int,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The value at index `rank` of each window in ascending order."""
    rank = operator.index(rank)
    return _ranked("rank_filter", lambda _: rank, input, size, footprint, output, mode, cval, origin, axes)


def percentile_filter(
    input: Any,
    percentile: float,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The value at a `percentile` of each window, with no interpolation. A negative one counts from 100."""
    share = percentile + 100.0 if percentile < 0 else percentile
    if not 0 <= share <= 100:
        raise RuntimeError(f"percentile_filter: invalid percentile {percentile}; it must be from -100 to 100")

    def rank_among(count: int) -> int:
        return min(int(float(count) * share / 100), count - 1)

    return _ranked("percentile_filter", rank_among, input, size, footprint, output, mode, cval, origin, axes)


def _ranked(
    name: str,
    rank_among: Callable[[int], int],
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> CLArray:
    x = real_image(name, input)
    axes, dtype = chosen_axes(name, axes, x.ndim), output_dtype(name, output, x, x.shape)
    footprint = as_footprint(name, size, footprint, axes)
    shifts = shifts_of(name, footprint, origin, axes, x.ndim)
    count = len(shifts)
    if not -count <= (rank := rank_among(count)) < count:
        raise RuntimeError(f"{name}: rank not within filter footprint size: {rank} is no index of {count} values")
    rank %= count
    if rank in (0, count - 1):
        which: Extreme = "max" if rank else "min"
        # A box goes by axes, which must be in the footprint's order.
        order = np.argsort(axes) if len(axes) < x.ndim else range(x.ndim)
        mode, origin = (
            [per_axis(name, *each, len(axes))[k] for k in order] if np.ndim(each[1]) else each[1]
            for each in [("mode", mode), ("origin", origin)]
        )
        return extreme_filter(name, which, x, None, footprint, None, output, mode, cval, origin, sorted(axes))
    boundary, term = in_dtype_of(x, Boundary.of(name, mode, cval)), computed_as(x.dtype)
    if count * term.itemsize <= MOST_TAPS:  # a work-item passes over its window once for each bit
        return written_to(name, output, filtered(name, "rank", x, shifts, boundary, term, dtype, rank=rank))
    result = over_windows(lambda windows: partition(windows, rank, 0)[rank], x.astype(term), shifts, boundary)
    return written_to(name, output, as_result(result, dtype))
