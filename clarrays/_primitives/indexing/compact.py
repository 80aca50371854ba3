"""Masks: reading, writing and locating the elements that they select, with no array of indices."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from clarrays._codegen.c_types import raw_type
from clarrays._codegen.scalar import COPY
from clarrays._codegen.walk import Axes, ceil_div
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64
from clarrays._core.host_reads import worked_out
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.refusals import refuse_read_in_batch
from clarrays._primitives.indexing.op import Scatter, gather
from clarrays._primitives.map.filling import filled
from clarrays._primitives.map.op import map_op
from clarrays._primitives.reduce.op import SUM
from clarrays._primitives.scan.op import Scan
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.programs import program

_LANES = 16
_TILE = _LANES * GROUP_SIZE


class Mask(NamedTuple):
    """A boolean array whose true elements have been counted."""

    flags: CLArray
    ends: CLArray  # how many are true up to the end of each tile
    count: int  # type: ignore[assignment]

    @staticmethod
    def of(flags: CLArray) -> Mask:
        ends = _ends(flags)
        return Mask(flags, ends, worked_out(_count, flags, shortcuts=[ends]))

    def compress(self, array: CLArray) -> CLArray:
        """The selected elements of an array of the mask's shape."""
        return bind(_Compact("compress", self.count), (self.flags, self.ends, array))

    def locate(self, weights: Shape) -> CLArray:
        """For each selected element, its coordinates times `weights`, summed."""
        return bind(_Compact("locate", self.count, weights), (self.flags, self.ends))

    def coordinates(self) -> tuple[CLArray, ...]:
        axes = range(self.flags.ndim)
        return tuple(self.locate(tuple(int(other == axis) for other in axes)) for axis in axes)

    def expand(self, values: CLArray, array: CLArray) -> None:
        """Write a vector of `count` values to the selected elements of an array of the mask's shape."""
        bind(_Expand("expand", self.count), (self.flags, self.ends, values), array)


@dataclass(frozen=True)
class _Compact(Op):
    action: str
    count: int = 0
    weights: Shape = ()

    linear_input = 2

    def __str__(self) -> str:
        return "boolean indexing"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        flags, (out,) = inputs[0], outs
        if self.action == "count":
            axes, result = Axes(flags.shape, (flags.strides,)), contiguous(INT64, (ceil_div(flags.size, _TILE),))
        else:
            array = out or (inputs[2] if self.action == "compress" else None)
            strides, dtype = (array.strides, array.dtype) if array else (self.weights, INT64)
            axes, result = Axes(flags.shape, (flags.strides, strides)), out or contiguous(dtype, (self.count,))
        packed = inputs[2] if out else result
        return Plan(device, inputs, [result], partial(_launches, device, self.action, axes.merged(), packed))

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return 0, 1

    def backward(self, call: Backward) -> None:
        gradient = call.gradient
        spread = filled(gradient.device, gradient.dtype, call.layout(2).shape, 0)
        Mask(call.inputs[0], call.inputs[1], self.count).expand(gradient, spread)
        call.accumulate(2, spread)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return [gather(*self._by_indices(call, call.inputs[2:]))]

    def _by_indices(self, call: Batched, arrays: Sequence[CLArray]) -> tuple[CLArray, list[CLArray]]:
        """The table and the indices that select from each example what their common mask does."""
        if call.is_batched[0]:
            raise refuse_read_in_batch()
        mask = Mask(call.inputs[0][0, ...], call.inputs[1][0], self.count)
        return arrays[0][:, None], [index[None] for index in mask.coordinates()]


class _Expand(_Compact):
    updates_out = True

    def backward(self, call: Backward) -> None:
        mask, gradient = Mask(call.inputs[0], call.inputs[1], self.count), call.gradient
        selected = mask.compress(gradient) if call.wants(2) else None
        bind(map_op(COPY, masked=True), (0, mask.flags, gradient), gradient)
        if selected is not None:
            call.accumulate(2, selected)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        table, indices = self._by_indices(call, call.outs)
        bind(Scatter(), (call.inputs[2], *indices), table)
        return call.outs


def _launches(device: Device, action: str, axes: Axes, packed: Layout, *operands: ArrayArgument) -> Iterator[Launch]:
    """`packed` is the result or the values: one element for each true flag, or when counting, for each tile."""
    if not packed.size:
        return
    group = device._capabilities.largest_team
    built = program(
        device,
        "indexing/compact",
        action=action,
        type=raw_type(packed.dtype),
        rank=axes.rank,
        wide=axes.is_wide,
        lanes=_LANES,
        tile=_TILE,
        group_size=group,
    )
    flags, ends, *arrays = operands
    arguments = [*flags, ends.buffer]
    if action != "count":
        arguments += [
            ends.offset,
            *flattened(arrays[::-1] if action == "expand" else arrays),
            packed.strides[0],
            packed.size,
        ]
    items = ceil_div(axes.size, _TILE) * group
    yield Launch(built.kernel(f"mask_{action}"), items, group, (*arguments, axes.walk(axes.is_wide).struct))


def _ends(flags: CLArray) -> CLArray:
    return bind(Scan(SUM, None, 0, INT64), (bind(_Compact("count"), (flags,)),))


def _count(flags: CLArray, ends: CLArray | None = None) -> int:
    return int((_ends(flags) if ends is None else ends)[-1, ...]) if flags.size else 0


def coordinates(flags: CLArray) -> tuple[CLArray, ...]:
    """Where a boolean array is true, as one vector an axis."""
    return Mask.of(flags).coordinates()
