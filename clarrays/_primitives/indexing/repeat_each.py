"""A gather whose indices are implied by repeat counts, so that none are stored."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._codegen.c_types import raw_type
from clarrays._codegen.walk import Axes, any_is_wide, group_size, launch_shape, streaming_lanes
from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.bind import bind
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Op
from clarrays._core.upward import ca
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program


@dataclass(frozen=True)
class RepeatEach(Op):
    """Its inputs are the array and the running sum of the counts, a new int64 vector that ends in `length`."""

    axis: int
    length: int

    def __str__(self) -> str:
        return "repeat"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _Plan:
        return _Plan(device, self, inputs[0])

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (1,)

    def backward(self, call: Backward, gradient: CLArray) -> None:
        ends = call.inputs[1]
        sources = bind(RepeatEach(0, self.length), (ca.arange(ends.size), ends))
        totals = ca.zeros(call.shape(0), gradient.dtype)
        ca.add.at(totals, (slice(None),) * self.axis + (sources,), gradient)
        call.accumulate(0, totals)


class _Plan:
    def __init__(self, device: Device, op: RepeatEach, source: Layout) -> None:
        def on_axis(value: int, others: Sequence[int]) -> tuple[int, ...]:
            return (*others[: op.axis], value, *others[op.axis + 1 :])

        self._device, self.result = device, contiguous(source.dtype, on_axis(op.length, source.shape))
        if not self.result.size:
            return
        strides = on_axis(0, source.strides), on_axis(1, [0] * len(source.shape)), self.result.strides
        axes = Axes(self.result.shape, strides).merged()
        wide = axes.is_wide or any_is_wide(source)
        lanes = streaming_lanes(device, axes.rank, source.dtype.itemsize)
        self._kernel = program(
            device,
            "indexing/repeat_each",
            type=raw_type(source.dtype),
            rank=axes.rank,
            wide=wide,
            lanes=lanes,
            group_size=group_size(device, lanes),
        ).kernel("repeat_each")
        walk = axes.streaming_walk(device, wide, lanes)
        self._sizes = launch_shape(device, walk.pieces, lanes)
        self._constants = [source.shape[op.axis], source.strides[op.axis], walk.struct]

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        (source, ends), result = inputs, allocate(self._device, self.result)
        if result.size:
            arguments = [
                *array_arguments(source),
                ends._storage.buffer,
                *array_arguments(result),
                *self._constants,
            ]
            self._kernel.launch(*self._sizes, arguments)
        return result
