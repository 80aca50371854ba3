"""Joining, splitting, flipping and rolling."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import INT64, UINT64, is_exact, requested
from clarrays._core.layout import Shape, ShapeLike, as_integers, contiguous, memory_order
from clarrays._core.trees import leaves
from clarrays._core.views import arranged, has_values, layout_of
from clarrays._numpy.arguments import as_axes, as_output, on_host
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty_like
from clarrays._numpy.data_types import result_type
from clarrays._numpy.host_outputs import is_on_host, through_device
from clarrays._numpy.manipulation.assignment import as_assigned, copy_into, deliver
from clarrays._numpy.manipulation.shapes import expand_dims, reshape
from clarrays._numpy.operands import as_arrays
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.map.filling import counting


def along(axis: int, chosen: slice) -> tuple[slice, ...]:
    """The subscript that slices one axis."""
    return (slice(None),) * axis + (chosen,)


def concatenate(
    arrays: Iterable[Any],
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> CLArray:
    """The arrays joined along an existing `axis`, or flattened and joined."""
    parts = as_arrays(list(arrays))
    if out is not None and is_on_host(out):
        join = partial(concatenate, parts, axis, dtype=dtype, casting=casting)
        return through_device("concatenate", join, [out], parts)
    out = as_output("concatenate", out)
    if out is not None and dtype is not None:
        raise TypeError("concatenate: give `out` or `dtype`, not both")
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    if not parts or not parts[0].ndim:
        raise ValueError("concatenate: needs at least one array, of at least one axis")
    first, axis = parts[0], normalize_axis_index(axis, parts[0].ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for place, part in enumerate(parts):
        if (part.ndim, part.shape[:axis], part.shape[axis + 1 :]) != (first.ndim, before, after):
            raise ValueError(
                f"concatenate: array {place} has shape {part.shape}, unlike {first.shape} beyond axis {axis}"
            )
    edges = [0, *accumulate(part.shape[axis] for part in parts)]
    dtype = out.dtype if out is not None else result_type(*parts) if dtype is None else dtype
    # Join into a new array first: `out` may overlap a part, and must stay untouched if a part's cast is refused.
    shape = (*before, edges[-1], *after)
    order = memory_order(shape, list({layout_of(part).strides_within(part.shape) for part in parts}))
    joined = allocate(first.device, contiguous(requested(dtype, first.device), shape, order))
    for part, (start, end) in zip(parts, pairwise(edges), strict=True):
        copy_into(
            "concatenate", joined[along(axis, slice(start, end))], as_assigned("concatenate", part, joined, casting)
        )
    return deliver("concatenate", joined, out)


def stack(
    arrays: Iterable[Any],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> CLArray:
    """Arrays of one shape joined along a new `axis`."""
    parts = as_arrays(list(arrays))
    shapes = list(dict.fromkeys(part.shape for part in parts))
    if len(shapes) != 1:
        raise ValueError(f"stack: needs arrays of one shape, not of shapes {shapes}")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[CLArray]:
    """Views of `ary` cut along `axis`: at the given indices, or into that many nearly equal sections."""
    ary = asarray(ary)
    axis, edges = normalize_axis_index(axis, ary.ndim), on_host(indices_or_sections)
    if np.ndim(edges) == 0:
        if (sections := operator.index(edges)) <= 0:
            raise ValueError(f"split: the number of sections must be positive, not {sections}")
        length, longer = divmod(ary.shape[axis], sections)
        edges = [section * length + min(section, longer) for section in range(1, sections)]
    return [ary[along(axis, slice(start, end))] for start, end in pairwise([None, *edges, None])]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[CLArray]:
    """Views of `ary` cut along `axis`: at the given indices, or into that many equal sections.

    A number of sections that does not divide the axis is a `ValueError`. `array_split` allows it.
    """
    ary, edges = asarray(ary), on_host(indices_or_sections)
    parts = array_split(ary, edges, axis)
    if np.ndim(edges) == 0 and ary.shape[axis] % len(parts):
        raise ValueError(f"split: {edges} sections do not divide an axis of length {ary.shape[axis]}; use array_split")
    return parts


def flip(m: Any, axis: ShapeLike | None = None) -> CLArray:
    """A view of `m` reversed along `axis`, or along every axis."""
    m = asarray(m)
    flipped = as_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if place in flipped else 1) for place in range(m.ndim))]


def _rolled_by_indices(a: CLArray, shifts: CLArray, axes: Shape) -> CLArray:
    """For shifts that cannot be read, such as a loop's counter."""
    if shifts.ndim > 1 or not is_exact(shifts.dtype):
        raise TypeError(f"roll: the shift must be integers, not {shifts.dtype} of shape {shifts.shape}")
    rolled = a
    for which, place in np.broadcast(range(shifts.size), axes) if a.size else ():
        axis = normalize_axis_index(place, a.ndim)
        size, shift = a.shape[axis], shifts.reshape(-1)[which]
        cut = (shift if shift.dtype == UINT64 else shift.astype(INT64)) % size
        index = (counting(a.device, size) - cut.astype(INT64)) % size
        table = arranged(rolled, [*(None if other == axis else other for other in range(a.ndim)), axis])
        rolled = gather(table, [arranged(index, [0 if other == axis else None for other in range(a.ndim)])])
    return a.copy("K") if rolled is a else rolled


def roll(a: Any, shift: ShapeLike, axis: ShapeLike | None = None) -> CLArray:
    """`a` with its elements moved `shift` places along `axis`, or along the flattened array, and wrapped round."""
    a = asarray(a)
    if axis is None:
        return reshape(roll(reshape(a, -1), shift, 0), a.shape)
    if any(isinstance(x, CLArray) and not has_values(x) for x in leaves(shift)):
        return _rolled_by_indices(a, asarray(shift, device=a.device), as_integers(axis))
    totals = [0] * a.ndim
    for amount, place in np.broadcast(np.array(as_integers(shift), object), as_integers(axis)):
        totals[normalize_axis_index(place, a.ndim)] += amount
    moves = []  # for each axis, its pieces as (from, to)
    for total, size in zip(totals, a.shape, strict=True):
        cut = total % max(size, 1)
        wrapped = [(slice(size - cut, None), slice(cut))] if cut else []
        moves.append([(slice(size - cut), slice(cut, None)), *wrapped])
    rolled = empty_like(a)
    for pieces in product(*moves):
        rolled[(*(to for _, to in pieces), ...)] = a[(*(source for source, _ in pieces), ...)]
    return rolled
