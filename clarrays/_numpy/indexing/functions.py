"""Functions that read, write and find elements by index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, INT64, is_exact, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import broadcast_shapes, require_rank, reshaped
from clarrays._core.views import arranged, layout_of, read_only_view, with_layout
from clarrays._numpy.arguments import device_of, require_destination
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.indexing.bounds import checked
from clarrays._numpy.indexing.keys import on_device
from clarrays._numpy.indexing.selection import Selection, assign, select_along
from clarrays._numpy.manipulation.assignment import as_assigned, deliver
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import broadcast_arrays, moveaxis, reshape
from clarrays._numpy.manipulation.tiling import tile
from clarrays._numpy.mathematics.elementwise import clip
from clarrays._numpy.operands import as_arrays, on_its_side
from clarrays._numpy.ordering.searching import flatnonzero, truth_of
from clarrays._primitives.indexing.compact import Mask
from clarrays._primitives.indexing.op import gather


def _integers(name: str, indices: Any) -> Any:
    """`indices` as an integer array: on the device if it was there, and else on the host."""
    if type(indices) not in (CLArray, np.ndarray):
        has_dtype, indices = isinstance(indices, np.ndarray), on_its_side(indices)
        indices = indices if indices.size or has_dtype else indices.astype(INT64)
    if not is_exact(indices.dtype):
        raise TypeError(f"{name}: indices must be integers, not {indices.dtype}")
    return indices.astype(INT64) if indices.dtype == BOOL else indices


def _in_range(name: str, x: CLArray, indices: Any, axis: int, size: int, mode: str) -> CLArray:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = _integers(name, indices)
    if mode == "raise" or not size:
        return checked(indices, axis, size, x.device)
    signed = on_device(indices, x.device).astype(INT64, copy=False)
    return signed % size if mode == "wrap" else clip(signed, 0, size - 1)


def _flat_selection(x: CLArray, flat: CLArray) -> Selection:
    """The elements of `x` at these C-order positions, without copying `x` to flatten it."""
    _, view = reshaped(layout_of(x), (-1,))
    indices = [flat]
    if view is None:
        for size in x.shape[:0:-1]:
            indices[:1] = divmod(indices[0].astype(INT64, copy=False), size)  # also correct for a negative position
    table = x if view is None else with_layout(x, view)
    return Selection(arranged(table, [None] * flat.ndim + [*range(table.ndim)]), indices)


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> CLArray:
    """The elements at `indices` along `axis`, or of the flattened array.

    An index out of range is an `IndexError`. `mode="wrap"` wraps it round, and "clip" moves it to the nearest end.
    """
    a = asarray(a, device=device_of([a, indices]))
    if axis is None:
        table, chosen, _ = _flat_selection(a, _in_range("take", a, indices, 0, a.size, mode))
    else:
        a = a if a.ndim else reshape(a, 1)
        axis = normalize_axis_index(axis, a.ndim)
        index = _in_range("take", a, indices, axis, a.shape[axis], mode)
        table, chosen, _ = select_along(a, index, axis, axis)
    return deliver("take", gather(table, chosen), out, "same_kind")


def put(a: CLArray, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write `v`, repeated as often as needed, at the positions `ind` of the flattened array.

    An index out of range is an `IndexError`, unless `mode` is "wrap" or "clip".
    """
    require_destination("put", a)
    flat = reshape(_in_range("put", a, ind, 0, a.size, mode), -1)
    v = as_assigned("put", v, a)
    if isinstance(v, CLArray) and v.size != 1:
        if not v.size:
            return
        v = reshape(v, -1)
        v = (v if v.size >= flat.size else tile(v, -(-flat.size // v.size)))[: flat.size]
    assign(_flat_selection(a, flat), v)


def _along_axis(name: str, x: CLArray, indices: Any, axis: int | None) -> Selection:
    indices = on_its_side(indices)
    if not is_integer(indices.dtype):
        raise IndexError(f"{name}: indices must be integers, not {indices.dtype}")
    if indices.ndim != (1 if axis is None else x.ndim):
        raise ValueError(f"{name}: indices of shape {indices.shape} do not match shape {x.shape} and axis {axis}")
    if axis is None:
        return _flat_selection(x, checked(indices, 0, x.size, x.device))
    axis = normalize_axis_index(axis, x.ndim)
    table = arranged(x, [*(None if other == axis else other for other in range(x.ndim)), axis])
    try:
        broadcast_shapes(name, [table.shape[:-1], indices.shape])
    except ValueError:
        raise IndexError(f"{name}: indices of shape {indices.shape} do not broadcast with shape {x.shape}") from None
    return Selection(table, [checked(indices, axis, x.shape[axis], x.device)])


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> CLArray:
    """From each line of `arr` along `axis`, the elements at the positions in the matching line of `indices`."""
    table, chosen, _ = _along_axis("take_along_axis", asarray(arr, device=device_of([arr, indices])), indices, axis)
    return gather(table, chosen)


def along_lines(lines: CLArray, indices: CLArray) -> CLArray:
    """`take_along_axis` for the last axis, and indices that are known to be in range."""
    return gather(arranged(lines, [*range(lines.ndim - 1), None, lines.ndim - 1]), [indices])


def put_along_axis(arr: CLArray, indices: Any, values: Any, axis: int | None) -> None:
    """In each line of `arr` along `axis`, write `values` at the positions in the matching line of `indices`."""
    require_destination("put_along_axis", arr)
    assign(_along_axis("put_along_axis", arr, indices, axis), as_assigned("put_along_axis", values, arr))


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> CLArray:
    """The slices of `a` along `axis`, or its elements, for which the vector `condition` is true."""
    flags, a = as_arrays([condition, a])
    if flags.ndim != 1:
        raise ValueError(f"compress: the condition must be a vector, not of shape {flags.shape}")
    if (axis is None or a.ndim == 1) and flags.size <= a.size:
        normalize_axis_index(axis or 0, 1)
        return deliver("compress", Mask.of(truth_of(flags)).compress(reshape(a, -1)[: flags.size]), out, "same_kind")
    return take(a, flatnonzero(flags), axis, out)


def ix_(*vectors: Any) -> tuple[CLArray, ...]:
    """Index arrays that select the cross product of these integer or boolean vectors."""
    require_rank(len(vectors))
    crossed = []
    for axis, vector in enumerate(as_arrays(vectors)):
        if vector.ndim != 1:
            raise ValueError(f"ix_: each index must be a vector, not of shape {vector.shape}")
        chosen = flatnonzero(vector) if vector.dtype == BOOL else vector if vector.size else vector.astype(INT64)
        crossed.append(arranged(chosen, [0 if other == axis else None for other in range(len(vectors))]))
    return tuple(crossed)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> CLArray:
    """A read-only view of a diagonal of the matrices in `axis1` and `axis2`, as the last axis."""
    a, offset = asarray(a), operator.index(offset)
    if a.ndim < 2:
        raise ValueError(f"diagonal: needs at least 2 axes, not {a.ndim}")
    corner = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, layout_of(corner).strides
    return read_only_view(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> CLArray:
    """An array whose element `i` is `choices[a[i]][i]`, after broadcasting.

    An index out of range is a `ValueError`, unless `mode` is "wrap" or "clip".
    """
    index, *options = broadcast_arrays(a, *choices)
    index = _integers("choose", index)
    if mode == "raise":
        refuse_if(
            ((index < 0) | (index >= len(options))).any(), f"choose: an index is not among {len(options)} choices"
        )
    table = stack(options, -1)
    chosen = _in_range("choose", table, index, 0, len(options), "clip" if mode == "raise" else mode)
    return deliver("choose", gather(table, [chosen]), out, "same_kind")
