"""Reshapes, transposes and broadcasts: views, wherever NumPy's are."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from clarrays._core import layout as layouts
from clarrays._core.array import CLArray
from clarrays._core.layout import Shape, ShapeLike, as_integers, as_shape, reshaped, strided
from clarrays._creation import asarray
from clarrays._data_types import axis_order
from clarrays._operands import as_arrays, as_axes


def reshape(x: Any, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> CLArray:
    """`x` with a new shape, in which one size may be -1: a view if possible, unless `copy` says otherwise."""
    x, sizes = asarray(x), as_integers(shape)
    if order != "C":
        if order == "K":
            raise ValueError("reshape: order must be 'C', 'F' or 'A', not 'K'")
        if order == "F" or axis_order(x, order) != axis_order(x, "C"):
            return transpose(reshape(transpose(x), sizes[::-1], copy=copy))
    sizes, view = reshaped(x._layout, sizes)
    if view and not copy:
        return x._view(view)
    if copy is False:
        raise ValueError(f"reshape: strides {x.strides} cannot be viewed with shape {sizes}; drop copy=False")
    return reshape(x.copy(), sizes)


def ravel(x: Any, order: str = "C") -> CLArray:
    """`x` as a contiguous vector, copied only if it has to be."""
    x = asarray(x)
    x = transpose(x, axis_order(x, order))
    return reshape(x if x._layout.is_c_contiguous else x.copy(), -1)


def transpose(x: Any, axes: ShapeLike | None = None) -> CLArray:
    """A view of `x` with its axes in the order `axes`, or reversed."""
    x = asarray(x)
    order = range(x.ndim)[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"transpose: axes {axes} do not match an array of {x.ndim} axes")
    return x._view(x._layout.permuted(order))


def swapaxes(x: Any, axis1: int, axis2: int) -> CLArray:
    """A view of `x` with two axes exchanged."""
    x = asarray(x)
    first, second = normalize_axis_index(axis1, x.ndim), normalize_axis_index(axis2, x.ndim)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return x._view(x._layout.permuted(order))


def matrix_transpose(x: Any) -> CLArray:
    """A view of `x` with its last two axes exchanged."""
    x = asarray(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: needs at least 2 axes, not {x.ndim}")
    return swapaxes(x, -1, -2)


def moveaxis(x: Any, source: ShapeLike, destination: ShapeLike) -> CLArray:
    """A view of `x` with the axes `source` moved to `destination`."""
    x = asarray(x)
    moved, places = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {len(moved)} source axes cannot go to {len(places)} destinations")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x._view(x._layout.permuted(order))


def expand_dims(x: Any, axis: ShapeLike = 0) -> CLArray:
    """A view of `x` with new axes of length one at the result's positions `axis`."""
    x = asarray(x)
    ndim = x.ndim + len(as_integers(axis))
    added, sizes = as_axes(axis, ndim), iter(x.shape)
    return reshape(x, [1 if place in added else next(sizes) for place in range(ndim)])


def squeeze(x: Any, axis: ShapeLike | None = None) -> CLArray:
    """A view of `x` without the named axes of length one, or without all such."""
    x = asarray(x)
    named = as_axes(axis, x.ndim)
    if axis is not None and any(x.shape[place] != 1 for place in named):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} does not have length one")
    return x._view(x._layout.permuted([i for i, size in enumerate(x.shape) if size != 1 or i not in named]))


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that these broadcast to."""
    return layouts.broadcast_shapes("broadcast_shapes", [as_shape(shape) for shape in shapes])


def broadcast_to(x: Any, shape: ShapeLike) -> CLArray:
    """A read-only view of `x` with the given shape."""
    x, sizes = asarray(x), as_shape(shape)
    layouts.contiguous(x.dtype, sizes)  # refuses a size that overflows
    return x._view(strided(x.dtype, sizes, x._layout.strides_within(sizes), False))


def broadcast_arrays(*arrays: Any) -> tuple[CLArray, ...]:
    """The arrays, as views of one shape."""
    operands = as_arrays(arrays)
    shape = layouts.broadcast_shapes("broadcast_arrays", [x.shape for x in operands])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in operands)
