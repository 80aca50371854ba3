"""The convolution primitive. Asked for another of its arrays, it is the transpose or the weights' gradient."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, Shape, broadcast_shapes, contiguous
from clarrays._core.op import Backward, Batched
from clarrays._core.plan import Plan
from clarrays._core.views import alignment, widened
from clarrays._primitives.conv import direct, tiled
from clarrays._primitives.conv.geometry import Geometry, forward_pass, stack_of, transposed_passes
from clarrays._primitives.map.filling import clearing
from clarrays._primitives.matmul.bilinear import Bilinear
from clarrays._primitives.matmul.operand import Operand
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch

Role: TypeAlias = Literal["x", "w", "y"]

_INPUTS: dict[Role, tuple[Role, Role]] = {"y": ("x", "w"), "x": ("y", "w"), "w": ("x", "y")}
_FEW_CHANNELS = 4


@dataclass(frozen=True)
class Conv(Bilinear, Fusible):
    """From two of the arrays that `geometry.py` describes, the third. None is empty, and their stacks broadcast."""

    gives: Role
    geometry: Geometry
    dtype: DType
    alignments: tuple[int, int] = (1, 1)

    def __str__(self) -> str:
        return "conv"

    def __call__(self, first: CLArray, second: CLArray) -> CLArray:
        return bind(replace(self, alignments=(alignment(first), alignment(second))), (first, second))

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        stack = broadcast_shapes("conv", [stack_of(x, len(self.geometry)) for x in inputs])
        result = contiguous(self.dtype, stack + self._shape(*inputs))
        return Plan(device, inputs, [result], lambda *operands: self.launches(device, [*inputs, result], operands))

    def _shape(self, first: Layout, second: Layout) -> Shape:
        images, (groups, channels) = first.shape[-len(self.geometry) - 3], first.shape[-2:]
        if self.gives == "y":
            return images, *(axis.places for axis in self.geometry), groups, second.shape[-1]
        if self.gives == "x":
            return images, *(axis.size for axis in self.geometry), groups, second.shape[-3]
        return *(axis.taps for axis in self.geometry), channels, groups, second.shape[-1]

    def can_fuse(self, plan: Any) -> bool:
        return not self._has_gaps

    @property
    def _has_gaps(self) -> bool:
        return self.gives == "x" and any(axis.has_gaps for axis in self.geometry)

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> Iterator[Launch]:
        first, second, result = map(Operand, layouts, operands, (*self.alignments, 1))
        if self._has_gaps:
            yield from clearing(device, result.layout, result.argument)
        inputs, groups, outputs = (result if self.gives == "w" else second).layout.shape[-3:]
        if max(inputs, outputs) <= _FEW_CHANNELS or (groups > 1 and min(inputs, outputs) == 1):
            yield from self._direct(device, first, second, result, around)
        else:
            launches = {"y": tiled.forward_launches, "x": tiled.transposed_launches, "w": tiled.weights_launches}
            yield from launches[self.gives](device, self.dtype, self.geometry, first, second, result, around)

    def _direct(
        self, device: Device, first: Operand, second: Operand, out: Operand, around: Around
    ) -> Iterable[Launch]:
        if self.gives == "w":
            return direct.weights_launches(device, self.dtype, self.geometry, first, second, out, around)
        is_transposed, arrays = self.gives == "x", (first, second, out)
        of_pass = partial(direct.window_launches, device, self.dtype, "products", is_transposed=is_transposed)
        passes = transposed_passes(self.geometry) if is_transposed else [forward_pass(self.geometry)]
        return [launch for courses in passes for launch in of_pass(courses, arrays, around)]

    def backward(self, call: Backward) -> None:
        roles = _INPUTS[self.gives]
        known = {**dict(zip(roles, self.conjugated_inputs(call), strict=True)), self.gives: call.gradient}
        for position, role in enumerate(roles):
            if call.wants(position):
                call.accumulate(position, replace(self, gives=role)(*(known[each] for each in _INPUTS[role])))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        rank = len(self.geometry) + 3
        first, second = (widened(x, 1 + len(call.plan.results[0].shape)) for x in call.inputs)
        if self.gives != "w" and not call.is_batched[1] and first.ndim == rank + 1:  # more images fill more tiles
            result = self(first.reshape(-1, *first.shape[2:]), second[0])
            return [result.reshape(call.size, -1, *result.shape[1:])]
        return [self(first, second)]
