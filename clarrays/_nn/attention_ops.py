"""Attention and its gradient as operations. Their inputs are stacks of matrices that broadcast, and are not empty."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._core.array import CLArray
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import DType, computed_as
from clarrays._core.layout import Layout, contiguous, memory_order
from clarrays._core.op import RESULT, Backward, Batched, Forward, Op
from clarrays._core.plan import Plan
from clarrays._core.views import alignment, widened
from clarrays._nn.attention_formulas import Formulas, stack_of
from clarrays._numpy.mathematics.products import vecdot
from clarrays._primitives.attention.backward import backward_launches
from clarrays._primitives.attention.forward import forward_launches
from clarrays._primitives.attention.source import Problem
from clarrays._primitives.matmul.operand import Operand
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch


@dataclass(frozen=True)
class _OfAttention(Op):
    dtype: DType
    is_causal: bool
    scale: float
    alignments: tuple[int, ...] = ()

    def __str__(self) -> str:
        return "attention"

    @property
    def formulas(self) -> Formulas:
        return Formulas(computed_as(self.dtype), self.is_causal, self.scale)

    def _aligned_for(self, arrays: Sequence[CLArray]) -> Self:
        return replace(self, alignments=tuple(map(alignment, arrays)))

    def _operands(self, layouts: Sequence[Layout], arguments: Sequence[ArrayArgument]) -> list[Operand]:
        return list(map(Operand, layouts, arguments, (*self.alignments, 1, 1, 1)))

    def _problem(self, inputs: Sequence[Operand], result: Layout, **more: Operand) -> Problem:
        arrays = dict(zip(["q", "k", "v", "mask"], inputs, strict=False)) | more
        queries, keys = (x.layout.shape[-2] for x in inputs[:2])
        return Problem(self.dtype, result.shape[:-2], queries, keys, arrays, self.is_causal, self.scale)


@dataclass(frozen=True)
class Attention(_OfAttention, Fusible):
    """Its inputs are q, k, v and any mask."""

    keeps_stats: bool = False  # as a second result, from which the gradient computes the weights again

    def __call__(self, *arrays: CLArray) -> Sequence[CLArray]:
        return bind_all(self._aligned_for(arrays), arrays, [None] * (1 + self.keeps_stats))

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (q, _, v, *_), stack = inputs, stack_of([x.shape for x in inputs])
        rows = *stack, q.shape[-2]
        # It lies as q does, so that heads which were split by a view are joined by one.
        order = *memory_order(rows, [q.strides_within((*rows, q.shape[-1]))[:-1]]), len(rows)
        results = [contiguous(self.dtype, (*rows, v.shape[-1]), order)]
        results += [contiguous(computed_as(self.dtype), (*rows, 2))] * self.keeps_stats
        return Plan(device, inputs, results, lambda *operands: self.launches(device, [*inputs, *results], operands))

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> list[Launch]:
        arrays = self._operands(layouts, operands)
        stats = arrays.pop() if self.keeps_stats else None
        *inputs, out = arrays
        return forward_launches(device, self._problem(inputs, out.layout), out, stats, around)

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        return None if self.keeps_stats else lambda *arrays: replace(self, keeps_stats=True)(*arrays)[0]

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [*range(count), RESULT]

    def backward(self, call: Backward) -> None:
        (result, stats), gradient = call.results, call.gradient
        if len(call.inputs) > 3 and call.wants(3):
            gradients: Sequence[CLArray] = self.formulas.gradients(call.inputs, gradient, of_scores=True)
        else:
            delta = vecdot(gradient, result, dtype=stats.dtype)
            gradients = _Gradients(self.dtype, self.is_causal, self.scale)(
                *call.inputs, gradient, stats, delta[..., None]
            )
        for position, own in enumerate(gradients):
            if call.wants(position):
                call.accumulate(position, own)

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        return [self.formulas.tangent(call.inputs, call.tangents), None]

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return self(*(widened(x, 1 + len(call.plan.results[0].shape)) for x in call.inputs))


@dataclass(frozen=True)
class _Gradients(_OfAttention):
    """From the inputs of `Attention`, its result's gradient, its stats and delta, to the gradients of q, k and v."""

    def __call__(self, *arrays: CLArray) -> Sequence[CLArray]:
        return bind_all(self._aligned_for(arrays), arrays, [None] * 3)

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        stack = stack_of([x.shape for x in inputs])
        results = [contiguous(computed_as(self.dtype), stack + x.shape[-2:]) for x in inputs[:3]]

        def launches_on(*operands: ArrayArgument) -> list[Launch]:
            *arrays, gradient, stats, delta, dq, dk, dv = self._operands([*inputs, *results], operands)
            return backward_launches(device, self._problem(arrays, dq.layout, g=gradient), stats, delta, (dq, dk, dv))

        return Plan(device, inputs, results, launches_on)

    @property
    def differentiable_form(self) -> Callable[..., Sequence[CLArray]]:
        return lambda *arrays: self.formulas.gradients(arrays[:-3], arrays[-3])

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return self(*(widened(x, 1 + len(call.plan.results[0].shape)) for x in call.inputs))
