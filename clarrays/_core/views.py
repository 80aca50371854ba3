"""The internal interface of `CLArray`: its three parts, and new views of them. Nothing here launches a kernel.

Code outside `_core` uses these functions, and never an array's own attributes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.layout import Layout, Role, Shape
from clarrays._core.stack import active_trace
from clarrays._core.storage import HollowStorage, Storage, TracedStorage

storage_of: Callable[[CLArray], Storage] = attrgetter("_storage")
layout_of: Callable[[CLArray], Layout] = attrgetter("_layout")
offset_of: Callable[[CLArray], int] = attrgetter("_offset")  # of its first element in its storage, in elements
role_of: Callable[[CLArray], Role] = attrgetter("_layout.role")
promoted_as: Callable[[CLArray], Any] = attrgetter("_layout.promoted_as")
parts_of: Callable[[CLArray], tuple[Storage, Layout, int]] = attrgetter("_storage", "_layout", "_offset")


def with_layout(x: CLArray, layout: Layout, shift: int = 0) -> CLArray:
    """Another view of the same storage, whose first element lies `shift` elements after that of `x`."""
    return view_of(x._storage, layout, x._offset + shift)


def is_scalar(x: Any) -> bool:
    """Whether `x` is a device array that stands for a scalar or a Python number."""
    return type(x) is CLArray and x._layout.is_scalar


def in_role(x: CLArray, role: Role) -> CLArray:
    """`x`, or if it is 0-d and has another role, a view of it."""
    layout = x._layout
    return x if layout.shape or layout.role is role else view_of(x._storage, layout.in_role(role), x._offset)


def as_scalar(x: CLArray) -> CLArray:
    """A result that NumPy gives as a scalar if it has no axes. It must not be a view of the user's array."""
    return x if x._layout.shape or x._layout.is_scalar else in_role(x, Role.SCALAR)


def as_ndarray(x: CLArray) -> CLArray:
    """A result that NumPy gives as an array even if it has no axes. Views of it share the memory of `x`."""
    return in_role(x, Role.ARRAY) if x._layout.is_scalar else x


def with_own_dtype(x: CLArray) -> CLArray:
    """`x`, but if it stands for a Python number, as a scalar that does not adapt to other operands."""
    return in_role(x, Role.SCALAR) if x._layout.role is Role.NUMBER else x


def note_question_about_memory() -> None:
    """Marks where a user learns of an array's memory or sets its flags, which `jit`'s stand-ins cannot serve."""


def become(x: CLArray, other: CLArray) -> None:
    """Make the object `x` the same view of the same storage as `other`."""
    x._storage, x._layout, x._offset = other._storage, other._layout, other._offset


def read_only_view(x: CLArray, shape: Iterable[int], strides: Iterable[int]) -> CLArray:
    return with_layout(x, x._layout.viewed(shape, strides).as_read_only())


def broadcast_view(x: CLArray, shape: Shape) -> CLArray:
    return read_only_view(x, shape, x._layout.strides_within(shape))


def arranged(x: CLArray, axes: Sequence[int | None]) -> CLArray:
    """A view of `x` with its axes in this order, and a new one of length one for each None."""
    return with_layout(x, x._layout.permuted(axes))


def widened(x: CLArray, ndim: int) -> CLArray:
    """A view with `ndim` axes, the new ones after the first. A batch then broadcasts as each of its examples would."""
    return arranged(x, [0, *[None] * (ndim - x.ndim), *range(1, x.ndim)])


def whole_of(x: CLArray) -> CLArray:
    """All of the storage that `x` is a view of."""
    return view_of(x._storage, x._storage.layout, 0)


def with_axes_moved(x: CLArray, axes: Sequence[int], places: Sequence[int]) -> CLArray:
    order = [axis for axis in range(x.ndim) if axis not in axes]
    for place, axis in sorted(zip(places, axes, strict=True)):
        order.insert(place, axis)
    return arranged(x, order)


def is_same_view(x: CLArray, other: CLArray) -> bool:
    if x._storage is not other._storage or x._offset != other._offset:
        return False
    ours, theirs = x._layout, other._layout
    return ours is theirs or (ours.dtype, ours.shape, ours.strides) == (theirs.dtype, theirs.shape, theirs.strides)


def alignment(x: CLArray) -> int:
    """The largest power of two that the offset of `x` is known to be a multiple of, in every call under `jit`."""
    return math.gcd(x._offset, x._layout.widest_vector)


def has_values(x: CLArray) -> bool:
    """Whether the values of `x` can be read: not during a trace, nor if they differ by example or `x` has escaped."""
    return not (active_trace() or isinstance(x._storage, TracedStorage | HollowStorage))


def without_broadcast(x: CLArray) -> CLArray:
    """`x` with its broadcast axes cut to length one."""
    layout = x._layout
    shape = [1 if axis in layout.broadcast_axes else size for axis, size in enumerate(layout.shape)]
    return with_layout(x, layout.viewed(shape, layout.strides))
