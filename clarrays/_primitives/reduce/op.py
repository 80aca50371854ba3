"""The reduce primitive: sums, products, extremes and their positions, over any axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from clarrays._codegen.atomics import can_be_atomic
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, Function, reading
from clarrays._codegen.scalar import ADD, ScalarOp
from clarrays._codegen.scalar_form import LaneCode, ScalarForm, Total, keeps_sums, spread
from clarrays._codegen.shuffles import program_with_shuffles
from clarrays._codegen.walk import Axes, group_size, lanes_for_size, round_up
from clarrays._codegen.work import of_call, of_element, traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import BOOL, INT64, DType, computed_as, is_complex, is_inexact
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import RESULT, Backward, Batched, Forward, Op
from clarrays._core.plan import Plan, Signature
from clarrays._core.views import as_ndarray
from clarrays._primitives.reduce.teams import Style, plan_pass
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened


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


SUM = Reduction("sum", ADD, lambda _: 0, lambda g, x, out, axes: g, reads_values=False)


@dataclass(frozen=True, eq=False)
class Reduce(Op):
    """Make these with `reduce_op`, which reuses them: plans are looked up by identity."""

    reduction: Reduction
    axes: Shape
    dtype: DType  # that the input is cast to; a 16-bit float is then combined, and returned, as float32
    keepdims: bool = False
    atomic: bool = False  # groups that share a result may add to it in any order

    plans_by_pattern = True

    def __str__(self) -> str:
        return self.reduction.name

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> ReducePlan:
        (layout,) = inputs
        locates = self.reduction.locates
        result = contiguous(
            INT64 if locates else computed_as(self.dtype), _with_ones(layout.shape, self.axes), layout.order
        )
        visible = [axis for axis in range(len(layout.shape)) if self.keepdims or axis not in self.axes]
        expression = reading(layout.dtype, self.dtype, "position" if locates else None)
        spaces = _spaces(layout, result, self)
        return ReducePlan(device, inputs, [result.permuted(visible)], self, f"reduce_{self}", expression, spaces)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, RESULT) if self.reduction.reads_values else ()

    def backward(self, call: Backward) -> None:
        gradient = call.gradient
        assert self.reduction.gradient
        kept = _with_ones(call.layout(0).shape, self.axes)
        x = out = None
        if self.reduction.reads_values:
            x, out = call.inputs[0].astype(self.dtype, copy=False), as_ndarray(call.results[0]).reshape(kept)
        call.accumulate(0, self.reduction.gradient(as_ndarray(gradient).reshape(kept), x, out, self.axes))

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray]:
        if not self.reduction.reads_values:
            return call.of_linear(0)
        assert self.reduction.gradient
        # The gradient rule weighs each term by the conjugate of its derivative.
        x, tangent = (each.astype(self.dtype, copy=False) for each in (call.inputs[0], call.tangents[0]))
        out = as_ndarray(call.results[0]).reshape(_with_ones(x.shape, self.axes))
        terms = self.reduction.gradient(_conjugate(tangent), x, out, self.axes)
        return [bind(reduce_op(SUM, self.axes, out.dtype, self.keepdims), (_conjugate(terms),))]

    def batched(self, call: Batched) -> Sequence[CLArray]:
        axes = tuple(axis + 1 for axis in self.axes)
        return [bind(reduce_op(self.reduction, axes, self.dtype, self.keepdims, self.atomic), call.inputs)]

    def scalar_form(self, plan: Any) -> ScalarForm:
        (layout,), (result,), locates = plan.inputs, plan.results, self.reduction.locates
        shape, kept, total = layout.shape, iter(range(len(result.shape))), computed_as(self.dtype)
        axes = [next(kept) if self.keepdims or axis not in self.axes else None for axis in range(len(shape))]
        sums = self.reduction is SUM and keeps_sums([self.dtype])

        def term(code: LaneCode, *inputs: Any) -> list[Any]:
            *position, x = inputs
            return [*code.evaluate(plan.expression, [x]), *position]

        return ScalarForm(
            shape,
            [layout],
            [spread(result.permuted(axes), shape)],
            term,
            1 + 3 * locates,
            position=_positions(shape, self.axes) if locates else None,
            total=Total(plan.combine, self.reduction.identity(total), CType(total), locates),
            sums=sums,
            summands=[0] if sums and keeps_sums([self.dtype, layout.dtype]) else (),
        )


def _conjugate(x: CLArray) -> CLArray:
    return x.conj() if is_complex(x.dtype) else x


reduce_op = lru_cache(maxsize=1024)(Reduce)


class Spaces(NamedTuple):
    kept: Axes  # with the strides of the strided inputs, of any further results, and then the result's
    reduced: Axes
    wide: bool
    shared_axis: int | None = None  # on a GPU, a short kept axis to put the lanes along, so that they share costly work


class ReducePlan(Plan):
    """Teams are arranged to suit the expression's first input. A reduction that locates has its positions last.

    The expression's results after the first are stored, and follow the reduction's own among the plan's results.
    """

    def __init__(
        self,
        device: Device,
        inputs: Sequence[Signature],
        results: Sequence[Layout],
        op: Reduce,
        name: str,
        expression: Expression,
        spaces: Spaces,
        *,
        is_fused: bool = False,
    ) -> None:
        total = computed_as(op.dtype)
        self.expression, self.spaces = expression, spaces
        self.combine = op.reduction.combine.function([total, total, BOOL if op.reduction.locates else total])
        self.identity = CType(total).pack(op.reduction.identity(total))
        passes = partial(_passes, device, op, name, expression, spaces, self.combine, self.identity, is_fused)
        super().__init__(device, inputs, results, passes)


def _passes(
    device: Device,
    op: Reduce,
    name: str,
    expression: Expression,
    spaces: Spaces,
    combine: Function,
    identity: bytes,
    is_fused: bool,
    *operands: Any,
) -> Iterator[Launch]:
    """A pass that leaves several rows of partial results is followed by another, which reduces those."""
    count = len(operands) - len(expression.results)
    (result, *sides), (kept, reduced, wide, shared_axis) = operands[count:], spaces
    total, locates, outputs = computed_as(op.dtype), op.reduction.locates, kept.size
    atomic = op.atomic and can_be_atomic(device, total, ordered=False)
    style = Style.of(device, total, wide, locates, combine.name == "add", atomic)
    if shared_axis is not None:
        style = style._replace(lanes=kept.shape[shared_axis])
    elif is_fused:
        style = style._replace(lanes=max(lanes_for_size(device, style.lanes, outputs * reduced.size), 2))
    passes = [plan_pass(device, kept, reduced, style._replace(shared_axis=shared_axis))]
    while (rows := passes[-1].rows) > 1:
        along, across = Axes((outputs,), ((1,),) * (2 + locates)), Axes((rows,), ((outputs,),) * (1 + locates))
        passes.append(plan_pass(device, along, across, style))
    needed = [(bool(place), each.lanes_are_kept) for place, each in enumerate(passes)]
    # An eager reduction builds all four kernels, so that no other size builds any. A fused one has only one size.
    kernels = set(needed) if is_fused else itertools.product([False, True], repeat=2)
    built = program_with_shuffles(
        device,
        "reduce/reduce",
        name=name,
        expression=expression,
        partials=reading(total, total, "array" if locates else None),
        combine=combine,
        kept_rank=kept.rank,
        reduced_rank=reduced.rank,
        wide=wide,
        lanes=style.lanes,
        steps_per_block=style.steps_per_block,
        group_size=group_size(device, style.lanes),
        locates=locates,
        atomic=atomic,
        state_words=style.state_words,
        kernels=tuple(sorted(kernels)),
        lane_steps=passes[0].lane_steps if is_fused else None,
        fixed=_fixed_inputs(spaces),
    )
    sources, scalars = [*expression.arguments(operands[:count]), *flattened(sides)], expression.zero_scalars
    work = outputs * (reduced.size * (of_element(expression) + of_call(combine)) + traffic(total))
    for stage, (is_partial, lanes_are_kept) in zip(passes, needed, strict=True):
        targets: list[Any] = [Scratch(stage.rows * outputs * each.itemsize) for each in [total, INT64][: 1 + locates]]
        if stage.rows == 1:
            targets[-1] = result.buffer
        if stage.adds_atomically:
            group = stage.sizes[1]
            yield Launch(built.kernel(f"{name}_clear"), round_up(outputs, group), group, (*targets, outputs))
        meeting: list[Any] = [] if device._capabilities.is_serial else [None, None]
        if stage.last_finishes:
            meeting = [Scratch(stage.splits * outputs * style.state_words * 4), device._queue.counters]
        kernel = built.kernel(f"{name}{'_partial' * is_partial}_{'columns' if lanes_are_kept else 'rows'}")
        launch = Launch(kernel, *stage.sizes, (identity, *stage.structs), work).tried_out(scalars)
        yield launch.on(*sources, *targets, *meeting)
        sources, scalars = flattened(map(ArrayArgument, targets)), []
        work = outputs * stage.rows * (traffic(total) + of_call(combine))


def _fixed_inputs(spaces: Spaces) -> tuple[frozenset[int], frozenset[int]]:
    """With a shared axis: the inputs that are the same in every slot, and those that are in every step."""
    kept, reduced, _, shared_axis = spaces
    if shared_axis is None:
        return frozenset(), frozenset()
    slots = kept.taken([axis for axis in range(kept.rank) if axis != shared_axis])
    in_slots, in_steps = ({x for x, row in enumerate(axes.strides) if not any(row)} for axes in (slots, reduced))
    return frozenset(in_slots), frozenset(in_steps)


def _with_ones(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _positions(shape: Shape, axes: Shape) -> Shape:
    """The strides of a count along these axes."""
    return contiguous(INT64, tuple(size if axis in axes else 1 for axis, size in enumerate(shape))).strides_within(
        shape
    )


def _spaces(layout: Layout, result: Layout, op: Reduce) -> Spaces:
    inputs = [layout.strides]
    reduced_order = [axis for axis in layout.order if axis in op.axes]
    if op.reduction.locates:
        reduced_order.sort()  # the first of equal values wins, so positions must be visited in order
        inputs.append(_positions(layout.shape, op.axes))
    whole = Axes(layout.shape, (*inputs, result.strides))
    kept = whole.taken([axis for axis in layout.order if axis not in op.axes])
    reduced = Axes(layout.shape, tuple(inputs)).taken(reduced_order)
    return Spaces(kept.merged(), reduced.merged(), whole.is_wide or kept.is_wide)
