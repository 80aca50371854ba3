"""The scatter of an operation whose updates cannot be reordered."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen.expression import ExpressionBuilder
from clarrays._codegen.scalar import ScalarOp
from clarrays._codegen.walk import Axes
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import inferred
from clarrays._core.op import OVERWRITTEN, Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.views import widened
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.indexing.scatter_sorted import in_turn_launches
from clarrays._runtime.device import Device


@dataclass(frozen=True)
class ScatterInTurn(Op):
    """Its inputs are an array of values and the index arrays, and `out` is the table.

    Each update in turn replaces its target by `step(target, value)`, cast to the table's dtype. A `step` of one input
    ignores the values.
    """

    step: ScalarOp
    # `gradients(g, before, values, indices)`, for the table and for the values.
    gradients: Callable[..., tuple[CLArray, CLArray]]

    updates_out = True

    def __str__(self) -> str:
        return f"{self.step.name}.at"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Any]) -> Plan:
        (table,), values = outs, inputs[0]
        indexed, build = Indexed(table, inputs[1:]), ExpressionBuilder()
        value, target = build.input("array", values.dtype), build.input("scalar", table.dtype)
        operands = [target, value][: len(self.step.gradients)]
        loop = [inferred(x, device) for x in self.step.dtypes([x.type.dtype for x in operands], None, None, "unsafe")]
        result = build.apply(self.step.function(loop), *map(build.cast, operands, loop))
        step = build.finish(build.cast(result, table.dtype))
        axes = Axes(
            indexed.shape, (values.strides_within(indexed.shape), *indexed.index_strides, indexed.table_strides)
        )
        launches = partial(in_turn_launches, device, self.step.name, step, indexed, axes)
        return Plan(device, inputs, outs, launches if axes.size else lambda *operands: ())

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [*range(count), OVERWRITTEN]

    def backward(self, call: Backward) -> None:
        (values, *indices), gradient = call.inputs, call.gradient
        gradient[...], selected = self.gradients(gradient, call.overwritten, values, indices)
        if call.wants(0):
            call.accumulate(0, selected)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        (table,), rank = call.outs, 1 + len(Indexed(call.plan.results[0], call.plan.inputs[1:]).shape)
        bind(self, [widened(x, rank) for x in call.inputs], widened(table, rank + len(call.inputs) - 1))
        return call.outs
