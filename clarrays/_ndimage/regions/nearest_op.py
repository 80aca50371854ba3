"""One axis of a distance transform, as an operation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

from clarrays._codegen import work
from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import any_is_wide, ceil_div, division, group_size, launch_shape, pack
from clarrays._core.array import CLArray
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import INT32, DType, is_integer
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._primitives.map.filling import ASSIGN
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.pacing import MOST_WORK_OF_AN_ITEM, steps_at_once
from clarrays._runtime.programs import program

Metric: TypeAlias = Literal["euclidean", "taxicab", "chessboard"]
_RADIX, _ITEMS_PER_CORE = 4, 4


def unreached(dtype: DType) -> Any:
    """The cost of an element that has no source yet. Any real cost can be added to it."""
    return dtype.type(1 << (8 * dtype.itemsize - 2) if is_integer(dtype) else math.inf)


@dataclass(frozen=True)
class Nearest(Op):
    """From costs to each element's least cost by way of a source on its line, and that source's place on the line."""

    axis: int  # counted from the end, so that a batch changes nothing
    metric: Metric
    sampling: float = 1

    stops_gradient = True

    def __str__(self) -> str:
        return "distance transform"

    def __call__(self, costs: CLArray) -> Sequence[CLArray]:
        return bind_all(self, (costs,), [None, None])

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (costs,) = inputs
        results = [contiguous(costs.dtype, costs.shape), contiguous(INT32, costs.shape)]
        return Plan(device, inputs, results, partial(self._launches, device, costs, results[0]))

    def _launches(self, device: Device, given: Layout, dense: Layout, *operands: ArrayArgument) -> Iterator[Launch]:
        costs, *results = operands
        if given.strides != dense.strides:
            costs = ArrayArgument(Scratch(dense.size * dense.dtype.itemsize))
            yield from ASSIGN.plan(device, [given], [dense]).launches_on(operands[0], costs)
        type, wide = CType(dense.dtype), any_is_wide(dense)
        built = program(
            device,
            "ndimage/nearest",
            type=type,
            metric=self.metric,
            radix=_RADIX,
            wide=wide,
            group_size=group_size(device),
        )
        arguments = *flattened([costs, *results]), type.pack(self.sampling), type.pack(unreached(dense.dtype))
        length, stride = dense.shape[self.axis], math.prod(dense.shape[self.axis :][1:])
        if device._capabilities.is_serial:
            lines = dense.size // length
            lines_each = ceil_div(lines, _ITEMS_PER_CORE * device.compute_units)
            items = ceil_div(lines, lines_each)
            stacks = Scratch(items * length * (8 + dense.dtype.itemsize))
            yield Launch(
                built.kernel("nearest_by_envelope"), items, 1, (*arguments, stacks, lines, lines_each, length, stride)
            )
            return
        kernel = built.kernel("nearest_by_search")
        work_of_a_try = work.traffic(dense.dtype) + 4 * work.arithmetic(dense.dtype)
        window = steps_at_once(device, length, work_of_a_try, MOST_WORK_OF_AN_ITEM)
        spacing = 1
        while spacing * _RADIX <= length:
            spacing *= _RADIX
        while spacing:
            points = length // spacing
            items = dense.size // length * points
            level = items, length, spacing, stride, *division(stride, wide), points, *division(points, wide)
            tries = _RADIX * (items + dense.size // length * window)
            for start in range(0, length, window):
                struct = pack([*level, start, min(start + window, length) - 1], wide)
                yield Launch(kernel, *launch_shape(device, items), (*arguments, struct), tries * work_of_a_try)
            spacing //= _RADIX

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return self(call.inputs[0])
