"""The launches that read through index arrays, and that assign through them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from clarrays._codegen.c_types import raw_type
from clarrays._codegen.expression import Expression
from clarrays._codegen.walk import Axes, group_size, launch_shape, streaming_lanes
from clarrays._core.layout import contiguous
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.programs import program


def gather_launches(device: Device, indexed: Indexed, *operands: ArrayArgument) -> Iterator[Launch]:
    shape, dtype = indexed.shape, indexed.table.dtype
    axes = Axes(shape, (indexed.table_strides, *indexed.index_strides, contiguous(dtype, shape).strides)).merged()
    yield _streaming(device, "gather", indexed, axes, type=raw_type(dtype)).on(*flattened(operands))


def assignment_launches(
    device: Device, values: Expression, indexed: Indexed, axes: Axes, *operands: Any
) -> Iterator[Launch]:
    launch = _streaming(device, "scatter", indexed, axes, name="scatter", values=values, combine=None, atomic=None)
    yield launch.on(*values.arguments(operands[:1]), *flattened(operands[1:]))


def _streaming(device: Device, kernel: str, indexed: Indexed, axes: Axes, **parameters: Any) -> Launch:
    wide = axes.is_wide or indexed.is_wide
    lanes = streaming_lanes(device, axes.rank, indexed.table.dtype.itemsize)
    built = program(
        device,
        f"indexing/{kernel}",
        index_types=indexed.index_types,
        rank=axes.rank,
        wide=wide,
        lanes=lanes,
        group_size=group_size(device, lanes),
        **parameters,
    )
    walk = axes.streaming_walk(device, wide, lanes)
    return Launch(built.kernel(kernel), *launch_shape(device, walk.pieces, lanes), (walk.struct, indexed.struct(wide)))
