"""The launch that checks indices inside a replay, and leaves its answer on the device."""

from __future__ import annotations

from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import Axes, group_size, launch_shape
from clarrays._core.layout import Layout
from clarrays._runtime.argument_limit import with_structs_in_buffers
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, BufferOf, Launch, Scratch
from clarrays._runtime.programs import program


def check_range_launch(
    device: Device, layout: Layout, x: ArrayArgument, allowed: range, number: int, status: Scratch | BufferOf
) -> Launch:
    """`status` starts as two int64 zeros. `kernels/indexing/check_range.mako` says what a failure leaves there."""
    distinct = tuple(size if stride else 1 for size, stride in zip(layout.shape, layout.strides, strict=True))
    axes = Axes(distinct, (layout.strides,)).taken(layout.order).merged()
    built = program(
        device,
        "indexing/check_range",
        type=CType(layout.dtype),
        rank=axes.rank,
        wide=axes.is_wide,
        group_size=group_size(device),
    )
    arguments = *x, status, number, allowed.start, allowed.stop, axes.walk(axes.is_wide).struct
    launch = Launch(built.kernel("check_range"), *launch_shape(device, axes.size), arguments)
    return with_structs_in_buffers(device, launch)  # it is part of no plan
