"""The matmul primitive, on stacks of matrices."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.dtypes import DType, computed_as
from clarrays._core.layout import Layout, broadcast_shapes, contiguous
from clarrays._core.op import Backward, Op
from clarrays._primitives.c_types import CType
from clarrays._primitives.matmul_source import MULTIPLY_ADD, Factor, Product, Tiling, casts
from clarrays._primitives.walk import Axes, ceil_div, division, pack
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program


@dataclass(frozen=True)
class Matmul(Op):
    """Its inputs have at least two axes each, and matching, non-empty inner ones."""

    dtype: DType

    def __str__(self) -> str:
        return "matmul"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _Plan:
        a, b = inputs
        shape = (*broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1])
        return _Plan(device, self.dtype, a, b, out or contiguous(self.dtype, shape))

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return [1 - position for position in wanted]

    def backward(self, call: Backward, gradient: CLArray) -> None:
        a, b = (x.conj() if x is not None and x.dtype.kind == "c" else x for x in call.inputs)
        if call.wants(0):
            call.accumulate(0, gradient @ b.mT)
        if call.wants(1):
            call.accumulate(1, a.mT @ gradient)


class _Plan:
    def __init__(self, device: Device, dtype: DType, a: Layout, b: Layout, result: Layout) -> None:
        self._device, self._result = device, result
        if not result.size:
            return
        *stack, m, n = result.shape
        k = a.shape[-1]
        whole = [a.strides_within((*stack, m, k)), b.strides_within((*stack, k, n)), result.strides]
        batch = Axes(tuple(stack), tuple(strides[:-2] for strides in whole)).merged()
        (a_m, a_k), (b_k, b_n), (out_m, out_n) = (strides[-2:] for strides in whole)
        wide = any(Axes(x.shape, (x.strides,)).is_wide for x in (a, b, result))
        total = computed_as(dtype)
        width = 64 // total.itemsize if device._serial and total.kind == "f" else 1
        product = Product(
            Factor(CType(a.dtype), casts(a.dtype, dtype), not device._serial and abs(a_k) <= abs(a_m)),
            Factor(CType(b.dtype), casts(b.dtype, dtype), not device._serial and abs(b_k) < abs(b_n)),
            CType(result.dtype),
            dtype,
            MULTIPLY_ADD.function([total] * 4, width),
            batch.rank,
        )
        if device._serial:
            form, tiling, group = "matmul_cpu", Tiling(96, 128, 128, 6, max(2 * width, 4)), 1
        else:
            tiling = Tiling(128, 128, 8, 8, 8) if total.itemsize <= 4 else Tiling(64, 64, 4, 4, 4)
            form, group = "matmul_tiled", tiling.group_size
        self._kernel = program(device, form, product=product, tiling=tiling, wide=wide).kernel(form)
        m_tiles, n_tiles = ceil_div(m, tiling.tile_m), ceil_div(n, tiling.tile_n)
        sizes = [m, n, k, a_m, a_k, b_n, b_k, out_m, out_n]
        sizes += [m_tiles, *division(m_tiles, wide), n_tiles, *division(n_tiles, wide)]
        self._structs = [batch.walk(wide).struct, pack(sizes, wide)]
        self._sizes = (batch.size * m_tiles * n_tiles * group,), (group,)

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self._result) if out is None else out
        if result.size:
            self._kernel.launch(*self._sizes, [*array_arguments(*inputs, result), *self._structs])
        return result
