"""The matmul primitive, on stacks of matrices."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from clarrays._codegen.atomics import can_be_atomic
from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._codegen.scalar_form import ScalarForm
from clarrays._codegen.walk import round_up
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, Shape, broadcast_shapes, contiguous
from clarrays._core.op import Backward, Batched
from clarrays._core.plan import Plan
from clarrays._core.views import alignment, broadcast_view, widened, with_axes_moved
from clarrays._primitives.map.filling import clearing
from clarrays._primitives.matmul.bilinear import Bilinear
from clarrays._primitives.matmul.contests import contest_of
from clarrays._primitives.matmul.forms import (
    AnyTiling,
    atomic_forms,
    choose_tilings,
    dots_launch,
    has_long_k,
    k_per_part,
    product_launch,
    tiled_launch,
)
from clarrays._primitives.matmul.problem import Problem
from clarrays._primitives.matmul.scalar_form import product_form
from clarrays._runtime import pacing
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch

_TILE_SIDE = 128  # about the largest


@dataclass(frozen=True)
class Matmul(Bilinear, Fusible):
    """Its inputs have at least two axes each, and matching, non-empty inner ones."""

    dtype: DType
    ordered: bool = False  # sum in a fixed order
    tiling: AnyTiling | None = None  # forced, for tuning: it gives way to no other
    # The `alignment` of each input. Kernels read aligned ones in vectors.
    alignments: tuple[int, int] = (1, 1)

    plans_by_pattern = True

    def __str__(self) -> str:
        return "matmul"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (a, b), (out,) = inputs, outs
        shape = (*broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1])
        result = out or contiguous(self.dtype, shape)
        launches = partial(self.launches, device, (a, b, result), is_users=out is not None)
        return Plan(device, inputs, [result], lambda *operands: launches(operands))

    def launches(
        self,
        device: Device,
        layouts: Sequence[Layout],
        operands: Sequence[ArrayArgument],
        around: Around = PLAIN,
        *,
        is_users: bool = False,
    ) -> Iterator[Launch]:
        (a, b, out), result, alignments = operands, layouts[2], self.alignments
        if around.code:  # a computed factor is not read in vectors
            first, second = (1 if code else own for code, own in zip(around.code.prologues, alignments, strict=True))
            alignments = first, second
        problem = Problem.of(self.dtype, *layouts)._replace(fused=around.code)
        problem = problem.with_batch_as_rows().transposed().with_batch_as_rows().transposed()
        # Kernels store along n, which should be the result's fastest axis.
        if problem.a.rows > 1 and (problem.b.rows == 1 or abs(problem.a.out_stride) < abs(problem.b.out_stride)):
            problem, a, b, alignments = problem.transposed(), b, a, alignments[::-1]
        can_add = result.dtype == self.dtype and can_be_atomic(device, self.dtype, self.ordered)
        users = result if is_users else None
        return problem_launches(
            device, problem, (a, b, out), alignments, around, forced=self.tiling, users=users, can_add=can_add
        )

    def backward(self, call: Backward) -> None:
        gradient = call.gradient
        a, b = self.conjugated_inputs(call)
        if call.wants(0):
            call.accumulate_product(0, gradient, b.mT)
        if call.wants(1):
            call.accumulate_product(1, a.mT, gradient)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        a, b = (widened(x, 1 + len(call.plan.results[0].shape)) for x in call.inputs)
        if a.shape[-1] == 1:  # each example's gradient for a matrix is such an outer product, and a map fuses better
            return [a.astype(self.dtype, copy=False) * b.astype(self.dtype, copy=False)]
        return [bind(replace(self, alignments=(alignment(a), alignment(b))), (a, b), call.outs[0])]

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        return product_form(plan.device, *plan.inputs, *plan.results) if plan.results[0].dtype == self.dtype else None


def summed_product(left: CLArray, right: CLArray, shape: Shape) -> CLArray:
    """`left @ right`, summed over the stack axes that `shape` lacks. They join k, so the stack is never built."""
    stack = broadcast_shapes("matmul", [left.shape[:-2], right.shape[:-2]])
    kept = (1,) * (len(stack) + 2 - len(shape)) + shape[:-2]
    summed = [axis for axis, size in enumerate(stack) if size != kept[axis]]
    if summed:
        inner = math.prod(stack[axis] for axis in summed) * left.shape[-1]
        last = range(len(stack) + 1 - len(summed), len(stack) + 1)
        left, right = (
            with_axes_moved(broadcast_view(x, stack + x.shape[-2:]), summed, last).reshape(*kept, x.shape[-2], inner)
            for x in (left, right.mT)
        )
        right = right.mT
    return (left @ right).reshape(shape)


def problem_launches(
    device: Device,
    problem: Problem,
    operands: Sequence[ArrayArgument],
    alignments: Sequence[int],
    around: Around = PLAIN,
    *,
    forced: AnyTiling | None = None,
    users: Layout | None = None,
    can_add: bool = False,
) -> Iterator[Launch]:
    """`operands` are the two factors and the result, and `users` is the result's layout if it is a user's `out`.

    The parts of a long k meet in a temporary, but in a user's `out` only by atomics, if it `can_add`, or not at all,
    unless one group would otherwise hold the device for too long.
    """
    a, b, out = operands
    is_long = has_long_k(device, problem) and not problem.out_window
    may_split = is_long and (can_add or not users)
    tilings = partial(choose_tilings, device, problem, may_split)
    depth = k_per_part(device, problem, forced or next(tilings(), None)) if may_split else problem.k
    if is_long:
        depth = min(depth, _deepest_part(device, problem))
    target, total = out, None
    if depth < problem.k and users and can_add:
        problem = problem.in_accumulating_parts(depth)
        yield from clearing(device, users, out)
    elif depth < problem.k:
        problem, total = problem.in_separate_parts(depth)
        target = ArrayArgument(Scratch(problem.outputs * problem.out_dtype.itemsize))
    if forced:
        launch = tiled_launch(device, problem, forced, alignments, atomic_forms(device, problem)[0])
    else:
        launch = product_launch(device, problem, tilings(), alignments)
        launch = launch._replace(contest=contest_of(device, problem.dtype, next(tilings(), None)))
    yield launch._replace(work=problem.work).on(*a, *b, *target, *around.inputs, *(() if total else around.outs))
    if total:
        launch = dots_launch(device, total, only_sums=True)._replace(work=total.work)
        yield launch.on(*target, *out, *around.inputs, *around.outs)


def _deepest_part(device: Device, problem: Problem) -> int:
    term = problem.work_of_a_term(min(problem.a.rows, _TILE_SIDE), min(problem.b.rows, _TILE_SIDE))
    return round_up(pacing.steps_at_once(device, problem.k, term, pacing.MOST_WORK_OF_A_GROUP), 64)


def tiled_product(tiling: AnyTiling, dtype: DType, a: CLArray, b: CLArray, out: CLArray | None = None) -> CLArray:
    """`a @ b` by one given tiling, for tuning and testing it."""
    return bind(Matmul(dtype, tiling=tiling, alignments=(alignment(a), alignment(b))), (a, b), out)
