"""Reshapes, transposes and broadcasts: views, wherever NumPy's are."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from clarrays._core import layout as layouts
from clarrays._core.array import CLArray
from clarrays._core.layout import Shape, ShapeLike, as_integers, as_order, as_shape, reshaped
from clarrays._core.views import arranged, broadcast_view, is_scalar, layout_of, with_axes_moved, with_layout
from clarrays._numpy.arguments import as_axes
from clarrays._numpy.creation.conversion import as_input, asarray, axis_order
from clarrays._numpy.operands import as_arrays


def reshape(x: Any, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> CLArray:
    """`x` with a new shape, in which one size may be -1: a view if possible, unless `copy` says otherwise."""
    sizes = as_integers(shape)
    if not sizes and is_scalar(x):
        return x.copy() if copy else x
    x = asarray(x)
    if order != "C":
        order = as_order(order, "C", "CFA")
        if order == "F" or axis_order(x, order) != axis_order(x, "C"):
            return transpose(reshape(transpose(x), sizes[::-1], copy=copy))
    sizes, view = reshaped(layout_of(x), sizes)
    if view and not copy:
        return with_layout(x, view)
    if copy is False:
        raise ValueError(f"reshape: strides {x.strides} cannot be viewed with shape {sizes}; drop copy=False")
    return reshape(x.copy(), sizes)


def ravel(a: Any, order: str = "C") -> CLArray:
    """`a` as a contiguous vector, copied only if it has to be."""
    a = asarray(a)
    a = transpose(a, axis_order(a, as_order(order, "C")))
    return reshape(a if layout_of(a).is_c_contiguous else a.copy(), -1)


def transpose(a: Any, axes: ShapeLike | None = None) -> CLArray:
    """A view of `a` with its axes in the order `axes`, or reversed."""
    a = as_input(a)
    order = range(a.ndim)[::-1] if axes is None else as_axes(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose: axes {axes} do not match an array of {a.ndim} axes")
    return a if is_scalar(a) else arranged(a, order)


def swapaxes(a: Any, axis1: int, axis2: int) -> CLArray:
    """A view of `a` with two axes exchanged."""
    a = asarray(a)
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order = list(range(a.ndim))
    order[first], order[second] = second, first
    return arranged(a, order)


def matrix_transpose(x: Any) -> CLArray:
    """A view of `x` with its last two axes exchanged."""
    x = asarray(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: needs at least 2 axes, not {x.ndim}")
    return swapaxes(x, -1, -2)


def moveaxis(a: Any, source: ShapeLike, destination: ShapeLike) -> CLArray:
    """A view of `a` with the axes `source` moved to `destination`."""
    a = asarray(a)
    moved, places = as_axes(source, a.ndim), as_axes(destination, a.ndim)
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {len(moved)} source axes cannot go to {len(places)} destinations")
    return with_axes_moved(a, moved, places)


def rollaxis(a: Any, axis: int, start: int = 0) -> CLArray:
    """A view of `a` with `axis` moved to just before the axis `start`."""
    a = asarray(a)
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim, "start")
    return with_axes_moved(a, [axis], [start - (axis < start)])


def expand_dims(a: Any, axis: ShapeLike = 0) -> CLArray:
    """A view of `a` with new axes of length one at the result's positions `axis`."""
    a = asarray(a)
    ndim = a.ndim + len(as_integers(axis))
    added, sizes = as_axes(axis, ndim), iter(a.shape)
    return reshape(a, [1 if place in added else next(sizes) for place in range(ndim)])


def squeeze(a: Any, axis: ShapeLike | None = None) -> CLArray:
    """A view of `a` without the named axes of length one, or without all such."""
    a = as_input(a)
    named = as_axes(axis, a.ndim)
    if axis is not None and any(a.shape[place] != 1 for place in named):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} does not have length one")
    return a if is_scalar(a) else arranged(a, [i for i, size in enumerate(a.shape) if size != 1 or i not in named])


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that arrays of these shapes would broadcast to."""
    return layouts.broadcast_shapes("broadcast_shapes", [as_shape(shape) for shape in shapes])


def broadcast_to(array: Any, shape: ShapeLike) -> CLArray:
    """A read-only view of `array` with the given shape."""
    array, sizes = as_input(array), as_shape(shape)
    layouts.contiguous(array.dtype, sizes)  # refuses a size that overflows
    return broadcast_view(array, sizes)


def broadcast_arrays(*arrays: Any) -> tuple[CLArray, ...]:
    """The arrays broadcast to one shape. Those that had another shape become read-only views."""
    operands = as_arrays(arrays)
    shape = layouts.broadcast_shapes("broadcast_arrays", [x.shape for x in operands])
    return tuple(asarray(x) if x.shape == shape else broadcast_to(x, shape) for x in operands)
