"""The matmul primitive, on stacks of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen.atomics import can_be_atomic
from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, Shape, broadcast_shapes, contiguous
from clarrays._core.op import Backward
from clarrays._core.upward import ca
from clarrays._primitives.map.launch import Launch
from clarrays._primitives.map.op import MapPlan, map_op
from clarrays._primitives.matmul.bilinear import Bilinear
from clarrays._primitives.matmul.forms import (
    AnyTiling,
    atomic_forms,
    choose_tilings,
    dots_launch,
    has_long_k,
    k_per_part,
    product_launch,
    tiled_launch,
    vector_widths,
)
from clarrays._primitives.matmul.problem import Problem
from clarrays._runtime.device import Device


@dataclass(frozen=True)
class Matmul(Bilinear):
    """Its inputs have at least two axes each, and matching, non-empty inner ones."""

    dtype: DType
    ordered: bool = False  # sum in a fixed order
    tiling: AnyTiling | None = None  # forced, for tuning: it gives way to no other

    def __str__(self) -> str:
        return "matmul"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _Plan:
        a, b = inputs
        shape = (*broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1])
        return _Plan(device, self, a, b, out or contiguous(self.dtype, shape), is_users=out is not None)

    def backward(self, call: Backward, gradient: CLArray) -> None:
        a, b = self.conjugated_inputs(call)
        if call.wants(0):
            call.accumulate(0, _summed_product(gradient, b.mT, call.shape(0)))
        if call.wants(1):
            call.accumulate(1, _summed_product(a.mT, gradient, call.shape(1)))


def _summed_product(left: CLArray, right: CLArray, shape: Shape) -> CLArray:
    """`left @ right`, summed over the stack axes that `shape` lacks. They join k, so the stack is never built."""
    stack = ca.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    kept = (1,) * (len(stack) + 2 - len(shape)) + shape[:-2]
    summed = [axis for axis, size in enumerate(stack) if size != kept[axis]]
    if summed:
        inner = math.prod(stack[axis] for axis in summed) * left.shape[-1]
        last = range(-len(summed) - 1, -1)
        left, right = (
            ca.moveaxis(ca.broadcast_to(x, stack + x.shape[-2:]), summed, last).reshape(*kept, x.shape[-2], inner)
            for x in (left, right.mT)
        )
        right = right.mT
    return (left @ right).reshape(shape)


class _Plan:
    def __init__(self, device: Device, op: Matmul, a: Layout, b: Layout, result: Layout, is_users: bool) -> None:
        self._device, self.result = device, result
        if not result.size:
            return
        problem = Problem.of(op.dtype, a, b, result).with_batch_as_rows().transposed().with_batch_as_rows().transposed()
        # Kernels store along n, which should be the result's fastest axis.
        self._swaps = problem.a.rows > 1 and (
            problem.b.rows == 1 or abs(problem.a.out_stride) < abs(problem.b.out_stride)
        )
        problem = problem.transposed() if self._swaps else problem
        # The parts of a long k meet in a temporary, but in a user's `out` only by atomics or not at all.
        can_add = result.dtype == op.dtype and can_be_atomic(device, op.dtype, op.ordered)
        may_split = has_long_k(device, problem) and (can_add or not is_users)
        self._forced, self._tilings = op.tiling, partial(choose_tilings, device, problem, may_split)
        tiling = op.tiling or next(self._tilings(), None)
        self._sum: Launch | None = None
        self._clear: MapPlan | None = None
        depth = k_per_part(device, problem, tiling) if may_split else problem.k
        if depth < problem.k and is_users:
            problem, self._clear = problem.in_accumulating_parts(depth), map_op(COPY).plan(device, [int], result)
        elif depth < problem.k:
            problem, total = problem.in_separate_parts(depth)
            self._sum = dots_launch(device, total, only_sums=True)
        self._problem, self._widths = problem, vector_widths(device, problem, tiling)
        self._launches: dict[tuple[int, int], Launch] = {}  # by the widths that the offsets allow

    def _launch(self, a: CLArray, b: CLArray) -> Launch:
        a_width, b_width = self._widths
        widths = 1 if a._offset % a_width else a_width, 1 if b._offset % b_width else b_width
        if widths not in self._launches:
            device, problem = self._device, self._problem
            self._launches[widths] = (
                tiled_launch(device, problem, self._forced, widths, atomic_forms(device, problem)[0])
                if self._forced
                else product_launch(device, problem, self._tilings(), widths)
            )
        return self._launches[widths]

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result) if out is None else out
        if not self.result.size:
            return result
        a, b = reversed(inputs) if self._swaps else inputs
        target = parts = result._storage.buffer, result._offset
        if self._sum:
            parts = self._device._queue.memory.allocate(self._problem.outputs * self._problem.out_dtype.itemsize), 0
        kernel, items, group, structs = self._launch(a, b)
        if self._clear:
            self._clear.run([0], result)
        kernel.launch(items, group, [a._storage.buffer, a._offset, b._storage.buffer, b._offset, *parts, *structs])
        if self._sum:
            kernel, items, group, structs = self._sum
            kernel.launch(items, group, [*parts, *target, *structs])
        return result
