"""New arrays with simple contents, for the layers below the public functions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar import COPY, ScalarOp, promoted
from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, DType
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.plan_cache import plan_for
from clarrays._core.traced_number import computed
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._primitives.map.op import map_op
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch

ASSIGN = map_op(COPY)
DETACH = replace(ASSIGN, stops_gradient=True)
# Counts from y in steps of z.
_RAMP = ScalarOp("ramp", promoted, {"iu": "(U)y + (U)x * (U)z", "f": "y + x * z", "c": "y + x.x * z"})


def filled(device: Device, dtype: DType, shape: Shape, value: Any) -> CLArray:
    return bind(ASSIGN, (computed(dtype.type, value),), allocate(device, contiguous(dtype, shape)))


def conformed(x: CLArray, layout: Layout) -> CLArray:
    """`x` if it is all of a storage of this dense layout, and else a copy that is."""
    own = layout_of(x)
    fits = (own.dtype, own.shape) == (layout.dtype, layout.shape) and own.is_contiguous_in(layout.order)
    return x if fits and not offset_of(x) and own.fills(storage_of(x).layout) else copied_as(x, layout)


def copied_as(x: Any, layout: Layout, device: Device | None = None) -> CLArray:
    return bind(ASSIGN, (x,), allocate(device or x.device, layout))


def copied_unseen(source: CLArray, target: CLArray) -> CLArray:
    """`target` after a copy that no transform sees, for a plan that the host runs."""
    plan_for(ASSIGN, [source], [target]).run([source, target])
    return target


def ramp(new: CLArray, first: Any, step: Any, dtype: DType) -> CLArray:
    """Fill `new` with evenly spaced values, which are computed in `dtype`."""
    return bind(map_op(_RAMP, dtype, counts=True), (first, step), new)


def counting(device: Device, length: int) -> CLArray:
    return ramp(allocate(device, contiguous(INT64, (length,))), INT64.type(0), INT64.type(1), INT64)


def clearing(device: Device, layout: Layout, target: ArrayArgument) -> Iterable[Launch]:
    """The launch that writes zeros, as a part of another plan."""
    return ASSIGN.plan(device, [int], [layout]).launches_on(CType(layout.dtype).pack(0), target)
