"""The pooling primitive."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clarrays._codegen import walk
from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched
from clarrays._core.plan import Plan
from clarrays._core.views import alignment, arranged
from clarrays._primitives.conv.direct import Combines, window_launches
from clarrays._primitives.conv.geometry import Geometry, forward_pass, transposed_passes
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.map.filling import clearing
from clarrays._primitives.matmul.operand import Operand
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch


@dataclass(frozen=True)
class Pool(Fusible):
    """Its input has the axes (images, *space, channels), and is not empty. No window lies wholly in the padding."""

    combines: Combines
    geometry: Geometry
    is_transposed: bool = False  # only a mean can be
    alignment: int = 1

    linear_input = 0  # a maximum takes its differentiable form instead

    def __str__(self) -> str:
        return "avg_pool" if self.combines == "mean" else "max_pool"

    def __call__(self, x: CLArray) -> CLArray:
        return bind(replace(self, alignment=alignment(x)), (x,))

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (x,), space = inputs, [axis.size if self.is_transposed else axis.places for axis in self.geometry]
        dtype = walk.index_dtype(x.size >= walk.NARROW_LIMIT) if self.combines == "argmax" else x.dtype
        result = contiguous(dtype, (x.shape[0], *space, x.shape[-1]))
        return Plan(device, inputs, [result], lambda *operands: self.launches(device, [x, result], operands))

    def can_fuse(self, plan: Any) -> bool:
        return not self._has_gaps and self.combines != "argmax"

    @property
    def _has_gaps(self) -> bool:
        return self.is_transposed and any(axis.has_gaps for axis in self.geometry)

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> Iterator[Launch]:
        in_groups = (layout.permuted([*range(len(layout.shape)), None]) for layout in layouts)
        x, out = map(Operand, in_groups, operands, (self.alignment, 1))
        if self._has_gaps:
            yield from clearing(device, out.layout, out.argument)
        taps = math.prod(axis.taps for axis in self.geometry)
        for courses in transposed_passes(self.geometry) if self.is_transposed else [forward_pass(self.geometry)]:
            yield from window_launches(
                device, x.layout.dtype, self.combines, courses, (x, None, out), around, divisor=taps
            )

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        return self._gathered if self.combines == "max" else None

    def _gathered(self, x: CLArray) -> CLArray:
        winners = replace(self, combines="argmax")(x)
        table = arranged(x.reshape(len(x), -1, x.shape[-1]), [0, *[None] * len(self.geometry), 2, 1])
        return gather(table, [winners])

    def backward(self, call: Backward) -> None:
        call.accumulate(0, replace(self, is_transposed=not self.is_transposed)(call.gradient))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        (x,) = call.inputs
        result = self(x.reshape(-1, *x.shape[2:]))
        return [result.reshape(call.size, -1, *result.shape[1:])]
