"""The reduce primitive: sums, products, extremes and their positions, over any axes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import BOOL, INT64, DType, computed_as, is_inexact
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import RESULT, Backward, Op, Signature
from clarrays._primitives.atomics import can_be_atomic
from clarrays._primitives.c_types import CType
from clarrays._primitives.expression import reading
from clarrays._primitives.reduce_teams import Pass, Style, plan_pass
from clarrays._primitives.scalar import ScalarOp
from clarrays._primitives.walk import Axes, group_size, launch_shape
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program


@dataclass(frozen=True, eq=False)
class Reduction:
    """The one definition of a reduction."""

    name: str
    combine: ScalarOp
    identity: Callable[[DType], Any]
    # `gradient(g, x, out, axes)`, where `g` and `out` keep the reduced axes. It may still need broadcasting.
    gradient: Callable[..., CLArray] | None = None
    reads_values: bool = True  # whether the gradient uses `x` and `out`
    # The result is the first position of the best value, and `combine` tells whether `x` beats `y`.
    locates: bool = False

    def exact_identity(self, dtype: DType) -> Any:
        """An identity that leaves even the sign of a zero alone."""
        is_float_sum = self.combine.name == "add" and is_inexact(dtype)
        return -dtype.type(0) if is_float_sum else self.identity(dtype)


@dataclass(frozen=True, eq=False)
class Reduce(Op):
    """Make these with `reduce_op`, which reuses them: plans are looked up by identity."""

    reduction: Reduction
    axes: Shape
    dtype: DType  # that the input is cast to; float16 is then combined, and returned, as float32
    keepdims: bool = False
    atomic: bool = False  # groups that share a result may add to it in any order

    def __str__(self) -> str:
        return self.reduction.name

    def plan(self, device: Device, inputs: Sequence[Signature], out: Layout | None) -> ReducePlan:
        (layout,) = inputs
        assert isinstance(layout, Layout) and out is None
        return ReducePlan(device, self, layout)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, RESULT) if self.reduction.reads_values else ()

    def backward(self, call: Backward, gradient: CLArray) -> None:
        assert self.reduction.gradient
        kept = _with_ones(call.shape(0), self.axes)
        x = out = None
        if self.reduction.reads_values:
            x, out = call.inputs[0].astype(self.dtype, copy=False), call.result.reshape(kept)
        call.accumulate(0, self.reduction.gradient(gradient.reshape(kept), x, out, self.axes))


reduce_op = lru_cache(maxsize=1024)(Reduce)


class ReducePlan:
    def __init__(self, device: Device, op: Reduce, layout: Layout) -> None:
        reduction = op.reduction
        total = computed_as(op.dtype)
        self._device, self._total, self._locates = device, total, reduction.locates
        self._identity = CType(total).pack(reduction.identity(total))
        result = contiguous(INT64 if reduction.locates else total, _with_ones(layout.shape, op.axes), layout.order)
        visible = [axis for axis in range(len(layout.shape)) if op.keepdims or axis not in op.axes]
        self._result = result.permuted(visible)
        self._passes: list[Pass] = []
        if not result.size:
            return

        kept, reduced, wide = _spaces(layout, result, op)
        atomic = op.atomic and can_be_atomic(device, total, ordered=False)
        style = Style.of(device, total, wide, reduction.locates, reduction.combine.name == "add", atomic)
        name = f"reduce_{op}"
        built = program(
            device,
            "reduce",
            name=name,
            expression=reading(layout.dtype, op.dtype, "position" if reduction.locates else None),
            partials=reading(total, total, "array" if reduction.locates else None),
            combine=reduction.combine.function([total, total, BOOL if reduction.locates else total]),
            kept_rank=kept.rank,
            reduced_rank=reduced.rank,
            wide=wide,
            lanes=style.lanes,
            steps_per_block=style.steps_per_block,
            group_size=group_size(device),
            locates=reduction.locates,
            atomic=atomic,
        )
        self._passes.append(plan_pass(device, built, name, kept, reduced, style))
        inputs = len(reduced.strides)
        while (rows := self._passes[-1].rows) > 1:
            kept = Axes((result.size,), ((1,),) * (inputs + 1))
            reduced = Axes((rows,), ((result.size,),) * inputs)
            self._passes.append(plan_pass(device, built, f"{name}_partial", kept, reduced, style))
        self._clear = built.kernel(f"{name}_clear") if atomic else None

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        device, outputs = self._device, self._result.size
        memory = device._queue.memory
        result = allocate(device, self._result)
        sources = [inputs[0]._storage.buffer, inputs[0]._offset]
        for stage in self._passes:
            count = stage.rows * outputs
            targets = [memory.allocate(count * self._total.itemsize)] if self._locates or stage.rows > 1 else []
            if stage.rows == 1:
                targets.append(result._storage.buffer)
            elif self._locates:
                targets.append(memory.allocate(count * INT64.itemsize))
            if self._clear and stage.adds_atomically:
                self._clear.launch(*launch_shape(device, outputs), [*targets, outputs])
            stage.kernel.launch(stage.items, stage.group, [*sources, *targets, self._identity, *stage.structs])
            sources = [argument for buffer in targets for argument in (buffer, 0)]
        return result


def _with_ones(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _spaces(layout: Layout, result: Layout, op: Reduce) -> tuple[Axes, Axes, bool]:
    """The kept axes, the reduced ones, and whether they take 64-bit indices."""
    inputs = [layout.strides]
    reduced_order = [axis for axis in layout.order if axis in op.axes]
    if op.reduction.locates:
        reduced_order.sort()  # the first of equal values wins, so positions must be visited in order
        counted = tuple(size if axis in op.axes else 1 for axis, size in enumerate(layout.shape))
        inputs.append(contiguous(INT64, counted).strides_within(layout.shape))
    whole = Axes(layout.shape, (*inputs, result.strides))
    kept = whole.taken([axis for axis in layout.order if axis not in op.axes])
    reduced = Axes(layout.shape, tuple(inputs)).taken(reduced_order)
    return kept.merged(), reduced.merged(), whole.is_wide or kept.is_wide
