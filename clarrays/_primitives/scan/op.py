"""The scan primitive: running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import reading
from clarrays._codegen.walk import (
    CPU_VECTOR_WIDTH,
    Axes,
    ceil_div,
    group_size,
    launch_shape,
    log2,
    next_power_of_two,
    pack,
)
from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.dtypes import DType, computed_as
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import RESULT, Backward, Op
from clarrays._primitives.reduce.op import Reduction
from clarrays._runtime.device import GROUP_SIZE, Device
from clarrays._runtime.memory import Buffer
from clarrays._runtime.programs import Kernel, program

# Lines are cut into chunks, at the price of a second read, until a device has this many work-items.
_ITEMS_PER_COMPUTE_UNIT, _ITEMS_PER_CPU_CORE = 8192, 256
# A team takes this many tiles in about the time of the two launches that chunks add.
_TILES_WORTH_CHUNKS, _CPU_TILES_WORTH_CHUNKS = 8, 4096


@dataclass(frozen=True)
class Scan(Op):
    reduction: Reduction
    gradient: Callable[..., CLArray]  # (g, x, out), with the scanned axis last
    axis: int
    dtype: DType

    def __str__(self) -> str:
        return f"cum{self.reduction.name}"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _ScanPlan:
        return _ScanPlan(device, self, inputs[0])

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, RESULT) if self.reduction.reads_values else ()

    def backward(self, call: Backward, gradient: CLArray) -> None:
        arrays = (None if x is None else x.swapaxes(self.axis, -1) for x in (gradient, call.inputs[0], call.result))
        call.accumulate(0, self.gradient(*arrays).swapaxes(self.axis, -1))


class _Level(NamedTuple):
    """The scan of the input, or of the totals of the chunks of the level before."""

    kernel: Kernel
    sizes: tuple[tuple[int], tuple[int]]
    chunks: bytes
    line: bytes
    totals_line: bytes
    carries: int  # none where a line is one chunk


class _ScanPlan:
    def __init__(self, device: Device, op: Scan, layout: Layout) -> None:
        self._device, self.result = device, contiguous(op.dtype, layout.shape, layout.order)
        self._levels: list[_Level] = []
        if not layout.size:
            return
        self._total = total = computed_as(op.dtype)
        self._identity = CType(total).pack(op.reduction.exact_identity(total))
        self._lanes = (
            CPU_VECTOR_WIDTH if device._serial else min(8, 64 // total.itemsize)
        )  # 16 KB of local memory at most
        whole = Axes(layout.shape, (layout.strides, self.result.strides))
        self._wide = whole.is_wide
        lines, line = (
            whole.taken([axis for axis in layout.order if axis != op.axis]).merged(),
            whole.taken([op.axis]),
        )
        name = f"scan_{op.reduction.name}"
        built = program(
            device,
            "scan/scan",
            name=name,
            expression=reading(layout.dtype, op.dtype),
            partials=reading(total, total),
            stored=CType(op.dtype),
            combine=op.reduction.combine.function([total] * 3),
            rank=lines.rank + 1,
            wide=self._wide,
            lanes=self._lanes,
            group_size=group_size(device),
        )
        self._levels.append(self._level(built.kernel(name), lines, line))
        while carries := self._levels[-1].carries:
            chunks = carries // lines.size
            lines, line = Axes((lines.size,), ((chunks,),) * 2), Axes((chunks,), ((1,),) * 2)
            self._levels.append(self._level(built.kernel(f"partial_{name}"), lines, line))

    def _level(self, kernel: Kernel, lines: Axes, line: Axes) -> _Level:
        device, lanes, length = self._device, self._lanes, line.size
        runs_along_line = lines.size < 32 or abs(line.strides[0][0]) <= abs(lines.strides[0][-1])
        team = (
            min(next_power_of_two(ceil_div(length, lanes)), GROUP_SIZE) if runs_along_line and not device._serial else 1
        )
        tiles = ceil_div(length, team * lanes)
        enough = device.compute_units * (_ITEMS_PER_CPU_CORE if device._serial else _ITEMS_PER_COMPUTE_UNIT)
        worth = _CPU_TILES_WORTH_CHUNKS if device._serial else _TILES_WORTH_CHUNKS
        is_busy = lines.size * team * 8 >= enough
        tiles_per_chunk = tiles if tiles <= worth or is_busy else ceil_div(tiles, enough // (lines.size * team))
        chunks = ceil_div(tiles, tiles_per_chunk)

        carry_strides = tuple(stride * chunks for stride in contiguous(self._total, lines.shape).strides)
        strides = (*((0, *row) for row in lines.strides), (1, *carry_strides), (1,) + (0,) * lines.rank)
        walk = Axes((chunks, *lines.shape), strides).walk(self._wide)
        fields = [length, line.strides[0][0], line.strides[1][0], log2(team), tiles_per_chunk]
        scanning, totalling = (pack([*fields, only_totals], self._wide) for only_totals in (0, 1))
        return _Level(
            kernel,
            launch_shape(device, walk.pieces * team),
            walk.struct,
            scanning,
            totalling,
            walk.pieces * (chunks > 1),
        )

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result)
        if self._levels:
            self._scan(0, array_arguments(inputs[0]), result._storage.buffer)
        return result

    def _scan(self, depth: int, source: list[Any], target: Buffer) -> None:
        level = self._levels[depth]
        carries = self._device._queue.memory.allocate(level.carries * self._total.itemsize)
        arguments = [*source, carries, target, self._identity, level.chunks]
        if level.carries:
            level.kernel.launch(*level.sizes, [*arguments, level.totals_line])
            self._scan(depth + 1, [carries, 0], carries)
        level.kernel.launch(*level.sizes, [*arguments, level.line])
