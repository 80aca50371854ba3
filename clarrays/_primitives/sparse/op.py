"""Sparse × dense products, and dense × dense sampled at a sparse pattern. Each is the other's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar import COPY
from clarrays._codegen.walk import (
    any_is_wide,
    ceil_div,
    division,
    group_size,
    launch_shape,
    log2,
    next_power_of_two,
    pack,
)
from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Plan
from clarrays._primitives.map.op import map_op
from clarrays._primitives.matmul.bilinear import Bilinear
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._primitives.sparse.forms import Choice, choose
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._runtime.device import Device
from clarrays._runtime.programs import first_working, program

_MOST_PLANS = 64  # for one pattern
_LONG_TEAM = 32


def spmm(pattern: Pattern, data: CLArray, x: CLArray, out: CLArray | None = None, *, padded: bool = False) -> CLArray:
    """The matrix with these blocks, shaped (blocks, rows, columns), times the matrix `x` of the same dtype."""
    if data._offset % 4 or not data._layout.is_dense or data._layout.order != (0, 1, 2):
        data = data.copy()  # kernels read it in aligned vectors
    if _is_reread_across(pattern, x):
        x = x.copy()
    return bind(_Spmm(pattern, x._offset % 4 == 0, padded), (data, x), out)


def spmm_transposed(pattern: Pattern, data: CLArray, x: CLArray, out: CLArray | None = None) -> CLArray:
    """As `spmm`, with the sparse matrix transposed."""
    flipped, order = pattern.transposed
    return spmm(flipped, data.mT[order], x, out)


def sddmm(pattern: Pattern, a: CLArray, b: CLArray) -> CLArray:
    """The pattern's blocks of `a @ b`, for matrices of one dtype."""
    a = a.copy() if _is_reread_across(pattern, a) else a
    b = b.T.copy().T if _is_reread_across(pattern, b.T) else b
    return bind(_Sddmm(pattern), (a, b))


def _is_reread_across(pattern: Pattern, x: CLArray) -> bool:
    """Whether rows of `x` that are not contiguous are read so often that a contiguous copy pays."""
    strides = x._layout.strides
    return (
        strides[1] not in (0, 1)
        and strides[0] != 0
        and x.shape[1] > 1
        and pattern.blocks * max(pattern.block) > 2 * x.shape[0]
    )


@dataclass(unsafe_hash=True, slots=True)  # one is made for each call, and freezing it would double that cost
class _SparseOp(Bilinear):
    pattern: Pattern

    keeps_plans = True

    def __str__(self) -> str:
        return "sparse product"

    @property
    def options(self) -> Any:
        """All but the pattern that sets this operation's plans apart."""
        return None

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        if len(self.pattern.plans) > _MOST_PLANS:
            self.pattern.plans.clear()
        return self.pattern.plans, self.options


@dataclass(unsafe_hash=True, slots=True)
class _Spmm(_SparseOp):
    is_aligned: bool
    padded: bool

    @property
    def options(self) -> Any:
        return self.is_aligned, self.padded

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> Plan:
        x = inputs[1]
        result = out or contiguous(x.dtype, (self.pattern.shape[0], x.shape[1]))
        if not (self.pattern.blocks and result.size):
            return _ZerosPlan(device, result)
        choice = partial(choose, device, self.pattern, x, self.is_aligned, self.padded)
        best, plain = choice(may_stage=True), choice(may_stage=False)
        form = partial(_SpmmPlan, device, self.pattern, x, result)
        return first_working([partial(form, best)] if best != plain else [], partial(form, plain))

    def backward(self, call: Backward, gradient: CLArray) -> None:
        data, x = self.conjugated_inputs(call)
        dtype = (x if data is None else data).dtype
        gradient = (gradient if dtype.kind == "c" else gradient.real).astype(dtype, copy=False)
        if call.wants(0):
            call.accumulate(0, sddmm(self.pattern, gradient, x.T))
        if call.wants(1):
            call.accumulate(1, spmm_transposed(self.pattern, data, gradient))


class _Sddmm(_SparseOp):
    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> Plan:
        return _SddmmPlan(device, self.pattern, *inputs)

    def backward(self, call: Backward, gradient: CLArray) -> None:
        a, b = self.conjugated_inputs(call)
        if call.wants(0):
            call.accumulate(0, spmm(self.pattern, gradient, b.T))
        if call.wants(1):
            call.accumulate(1, spmm_transposed(self.pattern, gradient, a).T)


def _product(dtype: DType, out: DType, width: int = 1) -> Product:
    return Product(Factor.of(dtype, dtype), None, CType(out), dtype, 0, width)


class _ZerosPlan:
    def __init__(self, device: Device, result: Layout) -> None:
        self.result, self._device, self._clear = result, device, map_op(COPY).plan(device, [int], result)

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        return self._clear.run([0], allocate(self._device, self.result) if out is None else out)


class _SpmmPlan:
    def __init__(self, device: Device, pattern: Pattern, x: Layout, result: Layout, choice: Choice) -> None:
        self._device, self.result = device, result
        wide, tasks = pattern.is_wide or any_is_wide(x, result), pattern.tasks
        (form, width, team), columns = choice, x.shape[1]
        built = program(
            device,
            "sparse/spmm",
            product=_product(x.dtype, result.dtype, width),
            block=pattern.block,
            form=form,
            wide=wide,
            group_size=group_size(device),
        )

        def buffers(*arrays: CLArray) -> list[Any]:
            return [pattern.for_kernel(array, wide)._storage.buffer for array in arrays]

        count = tasks.starts.size if tasks else pattern.rows
        teams, long_groups = count * (pattern.block[0] // form.item_rows), 0
        if tasks and form.name == "vector" and team < _LONG_TEAM:
            long_groups = tasks.long_tasks * pattern.block[0] * _LONG_TEAM // form.group_size
        long_teams = long_groups * form.group_size // _LONG_TEAM
        groups = long_groups + ceil_div((teams - long_teams) * team, form.group_size)
        tiles, row_size = ceil_div(columns, team * form.vectors * width), pattern.block[0] * columns
        join_team = _LONG_TEAM if row_size < _LONG_TEAM and not device._serial else 1
        fields = [count, pattern.blocks, columns, *x.strides, *result.strides, log2(team), groups]
        self._struct = pack(
            [*fields, *division(groups, wide), long_teams, long_groups, log2(join_team), bool(tasks)], wide
        )
        self._kernel, self._sizes = (
            built.kernel(f"spmm_{form.name}"),
            ((groups * tiles * form.group_size,), (form.group_size,)),
        )
        self._kernel.try_out(form.group_size, [self._struct])
        self._pattern = buffers(*(tasks[:3] if tasks else [pattern.indptr] * 3), pattern.indices)
        self._partial_bytes = 0
        if tasks:
            self._partial_bytes, self._long_rows = tasks.segments * row_size * x.dtype.itemsize, tasks.long_rows.size
            self._join, self._join_sizes = (
                built.kernel("spmm_join"),
                launch_shape(device, self._long_rows * row_size * join_team),
            )
            self._segments = buffers(tasks.segment_pointer, tasks.long_rows)

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result) if out is None else out
        partials, target = self._device._queue.memory.allocate(self._partial_bytes), array_arguments(result)
        self._kernel.launch(*self._sizes, [*self._pattern, *array_arguments(*inputs), partials, *target, self._struct])
        if self._partial_bytes:
            self._join.launch(*self._join_sizes, [*self._segments, partials, *target, self._long_rows, self._struct])
        return result


class _SddmmPlan:
    def __init__(self, device: Device, pattern: Pattern, a: Layout, b: Layout) -> None:
        self._device, self.result = device, contiguous(a.dtype, (pattern.blocks, *pattern.block))
        if not pattern.blocks:
            return
        wide, k = pattern.is_wide or any_is_wide(a, b), a.shape[1]
        team = 1 if device._serial else min(next_power_of_two(ceil_div(k, 4)), 32)
        self._kernel = program(
            device,
            "sparse/sddmm",
            product=_product(a.dtype, a.dtype),
            block=pattern.block,
            wide=wide,
            group_size=group_size(device),
        ).kernel("sddmm")
        self._pattern = [pattern.for_kernel(x, wide)._storage.buffer for x in (pattern.block_rows, pattern.indices)]
        self._sizes = launch_shape(device, self.result.size * team)
        self._struct = pack([self.result.size, k, log2(team), *a.strides, *b.strides], wide)

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result)
        if result.size:
            arguments = [*self._pattern, *array_arguments(*inputs), result._storage.buffer, self._struct]
            self._kernel.launch(*self._sizes, arguments)
        return result
