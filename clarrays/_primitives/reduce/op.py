"""The reduce primitive: sums, products, extremes and their positions, over any axes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from clarrays._codegen.atomics import can_be_atomic
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, reading
from clarrays._codegen.scalar import ScalarOp
from clarrays._codegen.walk import Axes, group_size, round_up
from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import BOOL, INT64, DType, computed_as, is_inexact
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import RESULT, Backward, Op, Signature
from clarrays._primitives.reduce.teams import Pass, Style, plan_pass
from clarrays._runtime.device import Device
from clarrays._runtime.programs import Kernel, program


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
        locates = self.reduction.locates
        result = contiguous(
            INT64 if locates else computed_as(self.dtype), _with_ones(layout.shape, self.axes), layout.order
        )
        visible = [axis for axis in range(len(layout.shape)) if self.keepdims or axis not in self.axes]
        expression = reading(layout.dtype, self.dtype, "position" if locates else None)
        return ReducePlan(
            device, self, f"reduce_{self}", expression, _spaces(layout, result, self), result.permuted(visible)
        )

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


class Spaces(NamedTuple):
    kept: Axes  # with the strides of the strided inputs, and then the result's
    reduced: Axes
    wide: bool


class ReducePlan:
    """Teams are arranged to suit the expression's first input. A reduction that locates has its positions last."""

    def __init__(
        self, device: Device, op: Reduce, name: str, expression: Expression, spaces: Spaces, result: Layout
    ) -> None:
        self.expression, self.spaces, self.result = expression, spaces, result
        self._device, self._op, self._name, self._locates = device, op, name, op.reduction.locates
        self._total = total = computed_as(op.dtype)
        self.combine = op.reduction.combine.function([total, total, BOOL if self._locates else total])
        self.identity = CType(total).pack(op.reduction.identity(total))
        self._clear: Kernel | None = None

    @cached_property
    def _passes(self) -> list[Pass]:
        """Built at first use, which never comes for an operation that `jit` fuses."""
        device, total, locates, name = self._device, self._total, self._locates, self._name
        (kept, reduced, wide), outputs = self.spaces, self.result.size
        if not outputs:
            return []
        atomic = self._op.atomic and can_be_atomic(device, total, ordered=False)
        style = Style.of(device, total, wide, locates, self.combine.name == "add", atomic)
        built = program(
            device,
            "reduce/reduce",
            name=name,
            expression=self.expression,
            partials=reading(total, total, "array" if locates else None),
            combine=self.combine,
            kept_rank=kept.rank,
            reduced_rank=reduced.rank,
            wide=wide,
            lanes=style.lanes,
            steps_per_block=style.steps_per_block,
            group_size=group_size(device, style.lanes),
            locates=locates,
            atomic=atomic,
        )
        passes, inputs = [plan_pass(device, built, name, kept, reduced, style)], 1 + locates
        while (rows := passes[-1].rows) > 1:
            kept, reduced = Axes((outputs,), ((1,),) * (inputs + 1)), Axes((rows,), ((outputs,),) * inputs)
            passes.append(plan_pass(device, built, f"{name}_partial", kept, reduced, style))
        self._clear = built.kernel(f"{name}_clear") if atomic else None
        return passes

    def try_out(self) -> None:
        """Build the kernels now, and try out the one that evaluates the expression."""
        for stage in self._passes[:1]:
            stage.kernel.try_out(stage.group[0], [*self.expression.zero_scalars, self.identity, *stage.structs])

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        device, outputs = self._device, self.result.size
        memory = device._queue.memory
        result = allocate(device, self.result)
        sources = self.expression.arguments(inputs)
        for stage in self._passes:
            count = stage.rows * outputs
            targets = [memory.allocate(count * self._total.itemsize)] if self._locates or stage.rows > 1 else []
            if stage.rows == 1:
                targets.append(result._storage.buffer)
            elif self._locates:
                targets.append(memory.allocate(count * INT64.itemsize))
            if self._clear and stage.adds_atomically:
                self._clear.launch((round_up(outputs, *stage.group),), stage.group, [*targets, outputs])
            stage.kernel.launch(stage.items, stage.group, [*sources, *targets, self.identity, *stage.structs])
            sources = [argument for buffer in targets for argument in (buffer, 0)]
        return result


def _with_ones(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _spaces(layout: Layout, result: Layout, op: Reduce) -> Spaces:
    inputs = [layout.strides]
    reduced_order = [axis for axis in layout.order if axis in op.axes]
    if op.reduction.locates:
        reduced_order.sort()  # the first of equal values wins, so positions must be visited in order
        counted = tuple(size if axis in op.axes else 1 for axis, size in enumerate(layout.shape))
        inputs.append(contiguous(INT64, counted).strides_within(layout.shape))
    whole = Axes(layout.shape, (*inputs, result.strides))
    kept = whole.taken([axis for axis in layout.order if axis not in op.axes])
    reduced = Axes(layout.shape, tuple(inputs)).taken(reduced_order)
    return Spaces(kept.merged(), reduced.merged(), whole.is_wide or kept.is_wide)
