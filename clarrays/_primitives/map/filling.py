"""New arrays with simple contents, for the layers below the public functions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar import COPY, ScalarOp, promoted
from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, DType
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.traced_number import computed
from clarrays._primitives.map.op import map_op
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch

ASSIGN = map_op(COPY)
# Counts from y in steps of z.
_RAMP = ScalarOp("ramp", promoted, {"iu": "(U)y + (U)x * (U)z", "f": "y + x * z", "c": "y + x.x * z"})


def filled(device: Device, dtype: DType, shape: Shape, value: Any) -> CLArray:
    return bind(ASSIGN, (computed(dtype.type, value),), allocate(device, contiguous(dtype, shape)))


def ramp(new: CLArray, first: Any, step: Any, dtype: DType) -> CLArray:
    """Fill `new` with evenly spaced values, which are computed in `dtype`."""
    return bind(map_op(_RAMP, dtype, counts=True), (first, step), new)


def counting(device: Device, length: int) -> CLArray:
    return ramp(allocate(device, contiguous(INT64, (length,))), INT64.type(0), INT64.type(1), INT64)


def clearing(device: Device, layout: Layout, target: ArrayArgument) -> Iterable[Launch]:
    """The launch that writes zeros, as a part of another plan."""
    return ASSIGN.plan(device, [int], [layout]).launches_on(CType(layout.dtype).pack(0), target)
