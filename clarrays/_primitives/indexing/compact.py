"""Masks: reading, writing and locating the elements that they select, with no array of indices."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._codegen.c_types import raw_type
from clarrays._codegen.walk import Axes, ceil_div
from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, DType
from clarrays._core.host_reads import worked_out
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import Backward, Op
from clarrays._core.trace import active_trace
from clarrays._core.upward import ca
from clarrays._runtime.device import GROUP_SIZE, Device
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
        ends = ca.cumsum(bind(_Compact("count"), (flags,)))
        if active_trace():
            return Mask(flags, ends, worked_out(lambda constant: Mask.of(constant).count, flags))
        return Mask(flags, ends, int(ends[-1, ...]) if flags.size else 0)

    def compress(self, array: CLArray) -> CLArray:
        """The selected elements of an array of the mask's shape."""
        return bind(_Compact("compress", self.count), (self.flags, self.ends, array))

    def locate(self, weights: Shape) -> CLArray:
        """For each selected element, its coordinates times `weights`, summed."""
        return bind(_Compact("locate", self.count, weights), (self.flags, self.ends))

    def expand(self, values: CLArray, array: CLArray) -> None:
        """Write a vector of `count` values to the selected elements of an array of the mask's shape."""
        bind(_Expand("expand", self.count), (self.flags, self.ends, values), array)


@dataclass(frozen=True)
class _Compact(Op):
    action: str
    count: int = 0
    weights: Shape = ()

    def __str__(self) -> str:
        return "boolean indexing"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _Plan:
        flags = inputs[0]
        if self.action == "count":
            return _Plan(device, self, Axes(flags.shape, (flags.strides,)), INT64)
        array = out or (inputs[2] if self.action == "compress" else None)
        strides, dtype = (array.strides, array.dtype) if array else (self.weights, INT64)
        return _Plan(device, self, Axes(flags.shape, (flags.strides, strides)), dtype)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return 0, 1

    def backward(self, call: Backward, gradient: CLArray) -> None:
        spread = ca.zeros(call.shape(2), gradient.dtype)
        Mask(call.inputs[0], call.inputs[1], self.count).expand(gradient, spread)
        call.accumulate(2, spread)


class _Expand(_Compact):
    updates_out = True

    def backward(self, call: Backward, gradient: CLArray) -> None:
        mask = Mask(call.inputs[0], call.inputs[1], self.count)
        selected = mask.compress(gradient) if call.wants(2) else None
        ca.copyto(gradient, 0, where=mask.flags)
        if selected is not None:
            call.accumulate(2, selected)


class _Plan:
    def __init__(self, device: Device, op: _Compact, axes: Axes, dtype: DType) -> None:
        self._device, self._op = device, op
        tiles, axes = ceil_div(axes.size, _TILE), axes.merged()
        self.result = contiguous(dtype, (tiles if op.action == "count" else op.count,))
        if not tiles:
            return
        group = 1 if device._serial else GROUP_SIZE
        self._kernel = program(
            device,
            "indexing/compact",
            action=op.action,
            type=raw_type(dtype),
            rank=axes.rank,
            wide=axes.is_wide,
            lanes=_LANES,
            tile=_TILE,
            group_size=group,
        ).kernel(f"mask_{op.action}")
        self._sizes, self._walk = ((tiles * group,), (group,)), axes.walk(axes.is_wide).struct

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result) if out is None else out
        if not self.result.size:
            return result
        arguments = array_arguments(inputs[0])
        if self._op.action == "count":
            arguments.append(result._storage.buffer)
        else:
            *array, packed = (*inputs[2:], result) if out is None else (out, inputs[2])
            arguments += [inputs[1]._storage.buffer, *array_arguments(*array, packed)]
            arguments += [packed._layout.strides[0], packed.size]
        self._kernel.launch(*self._sizes, [*arguments, self._walk])
        return result
