"""The scatter primitive: assigning and accumulating through index arrays."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._codegen.atomics import can_be_atomic
from clarrays._codegen.expression import Expression, ExpressionBuilder
from clarrays._codegen.walk import (
    Axes,
    group_size,
    launch_shape,
    streaming_lanes,
)
from clarrays._core.array import CLArray, array_arguments
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout
from clarrays._core.op import Backward, Op, Plan, Signature
from clarrays._primitives.indexing.gather import gather
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.indexing.scatter_atomic import atomic_plan
from clarrays._primitives.indexing.scatter_sorted import SortedPlan
from clarrays._primitives.reduce.op import Reduction
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program


@dataclass(frozen=True)
class Scatter(Op):
    """Its inputs are the values (an array or a scalar) and the index arrays, and `out` is the table.

    Updates whose index is out of range are skipped. Assignment expects no target to get two different
    values. The gradient here is that of assignment and of sums.
    """

    reduction: Reduction | None = None
    ordered: bool = False  # combine in a fixed order

    updates_out = True

    def __str__(self) -> str:
        return f"{self.reduction.combine.name}.at" if self.reduction else "indexed assignment"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> Plan:
        assert out is not None
        values, indexed = inputs[0], Indexed(out, inputs[1:])
        shape = indexed.shape
        value_strides = values.strides_within(shape) if isinstance(values, Layout) else (0,) * len(shape)
        axes = Axes(shape, (value_strides, *indexed.index_strides, indexed.table_strides))
        if not axes.size or not out.size:
            return _Nothing()
        expression = _values_as(values, out.dtype)
        if self.reduction and not can_be_atomic(device, out.dtype, self.ordered):
            return SortedPlan(device, self.reduction, expression, indexed, axes)
        axes = Axes(shape, axes.strides[0 if expression.strided else 1 :]).merged()
        if self.reduction:
            return atomic_plan(device, self.reduction, expression, indexed, axes)
        return _AssignPlan(device, expression, indexed, axes)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return range(1, count)

    def backward(self, call: Backward, gradient: CLArray) -> None:
        indices = call.inputs[1:]
        selected = gather(gradient, indices) if call.wants(0) else None
        if not self.reduction:
            bind(self, (0, *indices), gradient)
        if selected is not None:
            call.accumulate(0, selected)


def _values_as(values: Signature, dtype: DType) -> Expression:
    build = ExpressionBuilder()
    given = build.input("array", values.dtype) if isinstance(values, Layout) else build.input("scalar", dtype)
    return build.finish(build.cast(given, dtype))


class _Nothing:
    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        assert out is not None
        return out


class _AssignPlan:
    def __init__(self, device: Device, values: Expression, indexed: Indexed, axes: Axes) -> None:
        wide = axes.is_wide or indexed.is_wide
        lanes = streaming_lanes(device, axes.rank, indexed.table.dtype.itemsize)
        self._kernel = program(
            device,
            "indexing/scatter",
            name="scatter",
            values=values,
            combine=None,
            atomic=None,
            index_types=indexed.index_types,
            rank=axes.rank,
            wide=wide,
            lanes=lanes,
            group_size=group_size(device, lanes),
        ).kernel("scatter")
        walk = axes.streaming_walk(device, wide, lanes)
        self._values, self._sizes = values, launch_shape(device, walk.pieces, lanes)
        self._structs = [walk.struct, indexed.struct(wide)]

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        assert out is not None
        arguments = [*self._values.arguments(inputs[:1]), *array_arguments(*inputs[1:], out), *self._structs]
        self._kernel.launch(*self._sizes, arguments)
        return out
