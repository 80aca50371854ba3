"""Gather and scatter: reading and writing through index arrays. Each is the other's gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clarrays._codegen.atomics import can_be_atomic
from clarrays._codegen.expression import Expression, ExpressionBuilder
from clarrays._codegen.scalar_form import ScalarForm
from clarrays._codegen.walk import Axes
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, computed_as, inferred, is_complex, is_inexact
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import OVERWRITTEN, RESULT, Backward, Batched, Op
from clarrays._core.plan import Plan, Signature
from clarrays._core.views import broadcast_view, layout_of, widened
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.indexing.last_occurrence import Coupled, without_losers
from clarrays._primitives.indexing.scalar_forms import gather_form, scatter_form
from clarrays._primitives.indexing.scatter_atomic import atomic_launches
from clarrays._primitives.indexing.scatter_sorted import sorted_launches
from clarrays._primitives.indexing.streaming import assignment_launches, gather_launches
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.reduce.op import SUM, Reduction
from clarrays._runtime.device import Device
from clarrays._runtime.settings import is_deterministic

# To sort an update costs more than to copy so many elements of a table.
_COPIES_PER_SORTED = 8


class _Gather(Op):
    """Its inputs are the table and the index arrays, as `Indexed` describes them."""

    linear_input = 0

    def __str__(self) -> str:
        return "indexing"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        indexed = Indexed(inputs[0], inputs[1:])
        result = contiguous(indexed.table.dtype, indexed.shape)
        return Plan(device, inputs, [result], partial(gather_launches, device, indexed))

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return range(1, count)

    def backward(self, call: Backward) -> None:
        # A scatter to 16-bit floats takes each total in float32, and adds it once.
        accumulate(SUM, call.adjoint(0, adds_once=True), call.inputs[1:], call.gradient)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        rank, (table, *indices) = 1 + len(call.plan.results[0].shape), call.inputs
        return [gather(widened(table, rank + len(indices)), [widened(index, rank) for index in indices])]

    def scalar_form(self, plan: Any) -> ScalarForm:
        return gather_form(Indexed(plan.inputs[0], plan.inputs[1:]), plan.results[0])


GATHER = _Gather()


def gather(table: CLArray, indices: Sequence[CLArray]) -> CLArray:
    """The selected elements, with zero wherever an index is out of range."""
    return bind(GATHER, (table, *indices))


@dataclass(frozen=True)
class Scatter(Op):
    """Its inputs are the values (an array or a scalar) and the index arrays, and `out` is the table.

    Updates whose index is out of range are skipped. Without a reduction it assigns, and no target may get two
    different values.
    """

    reduction: Reduction | None = None
    ordered: bool = False  # combine in a fixed order
    # For assignment: the index arrays that may still name a target twice. Only the last update gets the gradient.
    unsettled: tuple[Coupled, ...] = ()
    # For a reduction other than the sum: `gradients(g, before, after, values, indices)` for the table and the values.
    gradients: Callable[..., tuple[CLArray, CLArray]] | None = None

    updates_out = True
    linear_input = 0  # unless it has `gradients`

    def __str__(self) -> str:
        return f"{self.reduction.combine.name}.at" if self.reduction else "indexed assignment"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Any]) -> Plan:
        (out,) = outs
        values, indexed = inputs[0], Indexed(out, inputs[1:])
        shape = indexed.shape
        value_strides = values.strides_within(shape) if isinstance(values, Layout) else (0,) * len(shape)
        axes = Axes(shape, (value_strides, *indexed.index_strides, indexed.table_strides))
        total = combined_in(self.reduction, out.dtype, values, device)
        expression, plan = _values_as(values, total), partial(Plan, device, inputs, outs)
        if not axes.size:
            return plan(lambda *operands: ())
        if self.reduction and not (total == out.dtype and can_be_atomic(device, total, self.ordered)):
            return plan(partial(sorted_launches, device, self.reduction, expression, indexed, axes))
        axes = Axes(shape, axes.strides[0 if expression.strided else 1 :]).merged()
        if self.reduction:
            return plan(partial(atomic_launches, device, self.reduction, expression, indexed, axes))
        return plan(partial(assignment_launches, device, expression, indexed, axes))

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [*range(count), RESULT, OVERWRITTEN] if self.gradients else range(1, count)

    def backward(self, call: Backward) -> None:
        (values, *indices), gradient = call.inputs, call.gradient
        if self.gradients:
            total = combined_in(self.reduction, call.results[0].dtype, values, gradient.device)
            values = broadcast_view(CLArray(values, total, device=gradient.device), _selected_shape(gradient, indices))
            before, after = (x.astype(total, copy=False) for x in (call.overwritten, call.results[0]))
            gradient[...], selected = self.gradients(gradient, before, after, values, indices)
        elif call.wants(0):
            selected = gather(gradient, without_losers(gradient, indices, self.unsettled))
        if not self.reduction:
            bind(Scatter(), (0, *indices), gradient)
        if call.wants(0):
            call.accumulate(0, selected)

    def has_forward_rule(self, plan: Any) -> bool:
        return not self.gradients

    def batched(self, call: Batched) -> Sequence[CLArray]:
        (table,), rank = call.outs, 1 + len(Indexed(call.plan.results[0], call.plan.inputs[1:]).shape)
        inputs = [widened(x, rank) if isinstance(x, CLArray) else x for x in call.inputs]
        unsettled = []
        for members, axes in self.unsettled:
            across = [0] * any(call.is_batched[1 + member] for member in members)
            unsettled.append(Coupled(members, frozenset([*across, *(axis + 1 for axis in axes)])))
        bind(replace(self, unsettled=tuple(unsettled)), inputs, widened(table, rank + len(inputs) - 1))
        return call.outs

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        (values, *indices), (table,) = plan.inputs, plan.results
        indexed, dtype = Indexed(table, indices), table.dtype
        if not self.reduction:
            return scatter_form(indexed, values, _values_as(values, dtype), None)
        if combined_in(self.reduction, dtype, values, plan.device) != dtype or computed_as(dtype) != dtype:
            return None  # its totals are rounded only once
        moving = table.permuted([axis for axis, stride in enumerate(table.strides) if stride])
        combine = self.reduction.combine.function([dtype] * 3)
        return None if moving.may_repeat else scatter_form(indexed, values, _values_as(values, dtype), combine)


def combined_in(reduction: Reduction | None, table: DType, values: Any, device: Device) -> DType:
    """The dtype that the values are cast to. As in NumPy, an array of them is not narrowed before its arithmetic."""
    does_arithmetic = reduction is not None and reduction.combine.name in ("add", "multiply")
    if not (does_arithmetic and is_inexact(table) and isinstance(values, CLArray | Layout)):
        return table
    return inferred(np.result_type(computed_as(table), values.dtype), device)


def _values_as(values: Signature, dtype: DType) -> Expression:
    build = ExpressionBuilder()
    given = build.input("array", values.dtype) if isinstance(values, Layout) else build.input("scalar", dtype)
    return build.finish(build.cast(given, dtype))


def accumulate(
    reduction: Reduction,
    table: CLArray,
    indices: Sequence[CLArray],
    value: Any,
    gradients: Callable[..., tuple[CLArray, CLArray]] | None = None,
) -> None:
    """Combine `value` into the table at every update, duplicates included."""
    total, ordered = combined_in(reduction, table.dtype, value, table.device), is_deterministic()
    if is_complex(total) and reduction is SUM:  # each part is small enough for an atomic
        value = value.astype(total, copy=False) if isinstance(value, CLArray) else table.dtype.type(value)
        accumulate(reduction, table.real, indices, value.real)
        accumulate(reduction, table.imag, indices, value.imag)
        return
    # Atomics cannot combine values that are wider than the table, but they can in a copy of it.
    is_widened = (
        total not in (table.dtype, computed_as(table.dtype))
        and can_be_atomic(table.device, total, ordered)
        and table.size <= _COPIES_PER_SORTED * math.prod(_selected_shape(table, indices))
    )
    target = table.astype(total) if is_widened else table
    bind(Scatter(reduction, ordered, (), gradients), (value, *indices), target)
    if is_widened:
        bind(ASSIGN, (target,), table)


def _selected_shape(table: CLArray, indices: Sequence[CLArray]) -> Shape:
    return Indexed(layout_of(table), list(map(layout_of, indices))).shape
