"""The gather primitive: reading through index arrays."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from clarrays._codegen.c_types import raw_type
from clarrays._codegen.walk import Axes, group_size, launch_shape, streaming_lanes
from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.bind import bind
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Op
from clarrays._core.upward import ca
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program


class _Gather(Op):
    """Its inputs are the table and the index arrays, as `Indexed` describes them."""

    def __str__(self) -> str:
        return "indexing"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _GatherPlan:
        return _GatherPlan(device, Indexed(inputs[0], inputs[1:]))

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return range(1, count)

    def backward(self, call: Backward, gradient: CLArray) -> None:
        ca._numpy.indexing.assignment.accumulate(ca._numpy.reductions.SUM, call.adjoint(0), call.inputs[1:], gradient)


_GATHER = _Gather()


def gather(table: CLArray, indices: Sequence[CLArray]) -> CLArray:
    """The selected elements, with zero wherever an index is out of range."""
    return bind(_GATHER, (table, *indices))


class _GatherPlan:
    def __init__(self, device: Device, indexed: Indexed) -> None:
        shape, dtype = indexed.shape, indexed.table.dtype
        self._device, self.result = device, contiguous(dtype, shape)
        if not self.result.size:
            return
        axes = Axes(shape, (indexed.table_strides, *indexed.index_strides, self.result.strides)).merged()
        wide = axes.is_wide or indexed.is_wide
        lanes = streaming_lanes(device, axes.rank, dtype.itemsize)
        self._kernel = program(
            device,
            "indexing/gather",
            type=raw_type(dtype),
            index_types=indexed.index_types,
            rank=axes.rank,
            wide=wide,
            lanes=lanes,
            group_size=group_size(device, lanes),
        ).kernel("gather")
        walk = axes.streaming_walk(device, wide, lanes)
        self._sizes, self._structs = launch_shape(device, walk.pieces, lanes), [walk.struct, indexed.struct(wide)]

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result)
        if self.result.size:
            self._kernel.launch(*self._sizes, [*array_arguments(*inputs, result), *self._structs])
        return result
