"""The reduction of segments of lines, for `ufunc.reduceat`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import ROUNDINGS, Functions
from clarrays._codegen.scalar import ScalarOp
from clarrays._codegen.walk import Axes, any_is_wide, group_size, launch_shape, pack
from clarrays._codegen.work import of_call, traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import computed_as
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.views import broadcast_view
from clarrays._runtime import pacing
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.programs import program

_BLOCK = 16  # values under each node of the tree


@dataclass(frozen=True)
class ReduceSegments(Op):
    """Its inputs are the lines, along the last axis, and the int64 starts of their segments.

    Both have the same rank, and the starts broadcast to the lines. A segment ends at the next start, or with its line,
    but has at least one element.
    """

    combine: ScalarOp
    in_any_order: bool
    # For a sum: `transpose(g, starts, length)`, the gradient of the lines.
    transpose: Callable[..., CLArray] | None = None
    # For another operation: the same result by array code, from the two inputs.
    by_array_code: Callable[..., CLArray] | None = None

    def __str__(self) -> str:
        return f"{self.combine.name}.reduceat"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        lines, starts = inputs
        result = contiguous(lines.dtype, (*lines.shape[:-1], starts.shape[-1]), lines.order)
        return Plan(device, inputs, [result], partial(self._launches, device, lines, starts, result))

    def _launches(
        self, device: Device, lines: Layout, starts: Layout, result: Layout, *operands: ArrayArgument
    ) -> Iterator[Launch]:
        (x, indices, out), length = operands, lines.shape[-1]
        levels = _level_sizes(length) if self.in_any_order else []
        tree = contiguous(computed_as(lines.dtype), (*lines.shape[:-1], sum(levels)), lines.order)
        wide = any_is_wide(lines, starts, result)
        # Where the order is fixed, a 16-bit float is rounded at each step, as in NumPy.
        combine = self.combine.function([tree.dtype if self.in_any_order else lines.dtype] * 3)
        rounding = None if self.in_any_order else ROUNDINGS.get(lines.dtype)
        built = program(
            device,
            "reduce/segments",
            type=CType(lines.dtype),
            combine=combine,
            rounding=rounding,
            functions=Functions.of(filter(None, [combine, rounding])),
            block=_BLOCK if self.in_any_order else 0,
            rank=len(lines.shape),
            wide=wide,
            group_size=group_size(device),
        )
        index_strides = starts.strides_within(result.shape)
        line = pack([length, lines.strides[-1], tree.strides[-1], starts.shape[-1], index_strides[-1]], wide)
        nodes = Scratch(tree.nbytes)

        def launch(name: str, count: int, strides: Sequence[Shape], *own: Any) -> Launch:
            """With `count` work-items for each line, in the order of its memory."""
            counter = (*[0] * (len(lines.shape) - 1), 1)
            to_lines = [(*layout.strides[:-1], 0) for layout in (lines, tree)]
            walk = Axes((*lines.shape[:-1], count), (*to_lines, *strides, counter)).taken(lines.order).walk(wide)
            arguments = *x, nodes, *own, walk.struct, line
            return Launch(built.kernel(name), *launch_shape(device, walk.pieces), arguments)

        below = level = 0
        for size in levels:
            yield launch("total_blocks", size, [], below, level)
            below, level = level, level + size
        segments = partial(launch, "reduce_segments", starts.shape[-1], [index_strides, result.strides], *indices)
        if self.in_any_order:
            yield segments(out.buffer)
            return
        term = of_call(combine) + traffic(lines.dtype)
        steps = pacing.steps_at_once(device, length, of_call(combine), pacing.MOST_WORK_OF_AN_ITEM)
        work: float = (lines.size + result.size) * term
        for done in range(0, max(length - 1, 1), steps):
            yield segments(out.buffer, done, steps)._replace(work=work)
            work = min(work, pacing.MOST_WORK)  # the later ones often have nothing to do, and must not be timed

    @property
    def linear_input(self) -> int | None:  # type: ignore[override]
        return 0 if self.transpose else None

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        return self.by_array_code

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (1,)

    def backward(self, call: Backward) -> None:
        if not self.transpose:
            raise TypeError(f"{self}: its terms cannot be reordered, so it has no gradient; use `reduce` on slices")
        call.accumulate(0, self.transpose(call.gradient, call.inputs[1], call.layout(0).shape[-1]))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        lines, starts = call.inputs
        return [bind(self, (broadcast_view(lines, (call.size, *lines.shape[1:])), starts))]


def _level_sizes(length: int) -> list[int]:
    """The number of whole blocks on each level of a line's tree."""
    return [length // _BLOCK, *_level_sizes(length // _BLOCK)] if length >= _BLOCK else []
