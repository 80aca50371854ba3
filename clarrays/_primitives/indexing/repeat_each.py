"""A gather whose indices are implied by repeat counts, so that none are stored."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen.c_types import raw_type
from clarrays._codegen.walk import Axes, any_is_wide, group_size, launch_shape, streaming_lanes
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import computed_as
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.refusals import refuse_read_in_batch
from clarrays._core.views import arranged
from clarrays._primitives.indexing.op import accumulate
from clarrays._primitives.map.filling import counting, filled
from clarrays._primitives.reduce.op import SUM
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch
from clarrays._runtime.programs import program


@dataclass(frozen=True)
class RepeatEach(Op):
    """Its inputs are the array and the running sum of the counts, a new int64 vector that ends in `length`."""

    axis: int
    length: int

    linear_input = 0

    def __str__(self) -> str:
        return "repeat"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        source = inputs[0]
        result = contiguous(source.dtype, self._on_axis(self.length, source.shape))
        return Plan(device, inputs, [result], partial(self._launches, device, source, result))

    def _on_axis(self, value: int, others: Sequence[int]) -> tuple[int, ...]:
        return (*others[: self.axis], value, *others[self.axis + 1 :])

    def _launches(self, device: Device, source: Layout, result: Layout, *operands: ArrayArgument) -> Iterator[Launch]:
        strides = self._on_axis(0, source.strides), self._on_axis(1, [0] * len(source.shape)), result.strides
        axes = Axes(result.shape, strides).merged()
        wide = axes.is_wide or any_is_wide(source)
        lanes = streaming_lanes(device, axes.rank, source.dtype.itemsize)
        built = program(
            device,
            "indexing/repeat_each",
            type=raw_type(source.dtype),
            rank=axes.rank,
            wide=wide,
            lanes=lanes,
            group_size=group_size(device, lanes),
        )
        (x, ends, out), walk = operands, axes.streaming_walk(device, wide, lanes)
        arguments = *x, *ends, *out, source.shape[self.axis], source.strides[self.axis], walk.struct
        yield Launch(built.kernel("repeat_each"), *launch_shape(device, walk.pieces, lanes), arguments)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (1,)

    def backward(self, call: Backward) -> None:
        ends, gradient = call.inputs[1], call.gradient
        sources = bind(RepeatEach(0, self.length), (counting(ends.device, ends.size), ends))
        totals, axes = filled(ends.device, computed_as(gradient.dtype), call.layout(0).shape, 0), range(gradient.ndim)
        table = arranged(totals, [*(None if axis == self.axis else axis for axis in axes), self.axis])
        accumulate(SUM, table, [arranged(sources, [0 if axis == self.axis else None for axis in axes])], gradient)
        call.accumulate(0, totals)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        if call.is_batched[1]:
            raise refuse_read_in_batch()
        return [bind(RepeatEach(self.axis + 1, self.length), (call.inputs[0], call.inputs[1][0]))]
