"""The scan primitive: running sums and products along an axis."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import reading
from clarrays._codegen.scalar_form import Core, LaneCode, ScalarForm
from clarrays._codegen.walk import Axes, ceil_div, group_size, launch_shape, log2, next_power_of_two, pack
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, computed_as
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import RESULT, Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._primitives.reduce.op import Reduction
from clarrays._runtime.capabilities import CPU_VECTOR_WIDTH
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.programs import program


class _Settings(NamedTuple):
    # Lines are cut into chunks, at the price of a second read, until each compute unit has this many work-items.
    items_per_unit: int
    # A team takes this many tiles in about the time of the two launches that chunks add.
    tiles_worth_chunks: int


_CPU, _GPU = _Settings(256, 4096), _Settings(8192, 8)
_LONGEST_UNROLLED = 64


@dataclass(frozen=True)
class Scan(Op):
    reduction: Reduction
    gradient: Callable[..., CLArray] | None  # (g, x, out), with the scanned axis last
    axis: int
    dtype: DType

    linear_input = 0  # for a sum

    def __str__(self) -> str:
        return f"cum{self.reduction.name}"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (layout,) = inputs
        result = contiguous(self.dtype, layout.shape, layout.order)
        return Plan(device, inputs, [result], lambda x, out: _Levels(device, self, layout, result).launches(x, out))

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (0, RESULT) if self.reduction.reads_values else ()

    def backward(self, call: Backward) -> None:
        assert self.gradient
        given = call.gradient, call.inputs[0], call.results[0]
        arrays = (None if x is None else x.swapaxes(self.axis, -1) for x in given)
        call.accumulate(0, self.gradient(*arrays).swapaxes(self.axis, -1))

    def has_forward_rule(self, plan: Any) -> bool:
        return not self.reduction.reads_values

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return [bind(replace(self, axis=self.axis + 1), call.inputs)]

    def scalar_form(self, plan: Any) -> ScalarForm | None:
        (layout,), total = plan.inputs, computed_as(self.dtype)
        length, others = layout.shape[self.axis], [axis for axis in range(len(layout.shape)) if axis != self.axis]
        if length > _LONGEST_UNROLLED:
            return None
        cast, combine = reading(layout.dtype, self.dtype), self.reduction.combine.function([total] * 3)

        def element(code: LaneCode, line: Core, result: Core) -> list[Any]:
            terms = (code.evaluate(cast, [line.read(place)])[0] for place in range(length))
            for place, value in enumerate(itertools.accumulate(terms, partial(code.call, combine))):
                result.write([place], code.rounded(value, CType(self.dtype)))
            return []

        source, target = (x.permuted([*others, self.axis]) for x in (layout, *plan.results))
        return ScalarForm(source.shape[:-1], [source], [target], element, 4 * length)


class _Levels:
    """Where lines are cut into chunks, the totals of the chunks are scanned in turn, as the next level."""

    def __init__(self, device: Device, op: Scan, layout: Layout, result: Layout) -> None:
        self._device, self._name = device, f"scan_{op.reduction.name}"
        self._total = total = computed_as(op.dtype)
        self._identity = CType(total).pack(op.reduction.exact_identity(total))
        # A GPU's take 16 KB of local memory at most.
        self._lanes = device._capabilities.choose(cpu=CPU_VECTOR_WIDTH, gpu=min(8, 64 // total.itemsize))
        whole = Axes(layout.shape, (layout.strides, result.strides))
        self._wide, self._line = whole.is_wide, whole.taken([op.axis])
        self._lines = whole.taken([axis for axis in layout.order if axis != op.axis]).merged()
        self._built = program(
            device,
            "scan/scan",
            name=self._name,
            expression=reading(layout.dtype, op.dtype),
            partials=reading(total, total),
            stored=CType(op.dtype),
            combine=op.reduction.combine.function([total] * 3),
            rank=self._lines.rank + 1,
            wide=self._wide,
            lanes=self._lanes,
            group_size=group_size(device),
        )

    def launches(self, source: ArrayArgument, result: ArrayArgument) -> Iterator[Launch]:
        return self._level(self._name, self._lines, self._line, source, result.buffer)

    def _level(self, name: str, lines: Axes, line: Axes, source: ArrayArgument, target: Any) -> Iterator[Launch]:
        device, lanes, length = self._device, self._lanes, line.size
        settings = device._capabilities.choose(cpu=_CPU, gpu=_GPU)
        runs_along_line = lines.size < 32 or abs(line.strides[0][0]) <= abs(lines.strides[0][-1])
        team = min(
            next_power_of_two(ceil_div(length, lanes)), device._capabilities.largest_team if runs_along_line else 1
        )
        tiles, enough = ceil_div(length, team * lanes), device.compute_units * settings.items_per_unit
        stays_whole = tiles <= settings.tiles_worth_chunks or lines.size * team * 8 >= enough
        tiles_per_chunk = tiles if stays_whole else ceil_div(tiles, enough // (lines.size * team))
        chunks = ceil_div(tiles, tiles_per_chunk)

        carry_strides = tuple(stride * chunks for stride in contiguous(self._total, lines.shape).strides)
        strides = (*((0, *row) for row in lines.strides), (1, *carry_strides), (1,) + (0,) * lines.rank)
        walk = Axes((chunks, *lines.shape), strides).walk(self._wide)
        fields = [length, line.strides[0][0], line.strides[1][0], log2(team), tiles_per_chunk]
        carries = Scratch(walk.pieces * self._total.itemsize if chunks > 1 else 0)

        def launch(only_totals: bool) -> Launch:
            arguments = *source, carries, target, self._identity, walk.struct, pack([*fields, only_totals], self._wide)
            work = lines.size * length * 2 * (traffic(self._total) + arithmetic(self._total))
            return Launch(self._built.kernel(name), *launch_shape(device, walk.pieces * team), arguments, work)

        if chunks > 1:
            yield launch(only_totals=True)
            totals = Axes((lines.size,), ((chunks,),) * 2), Axes((chunks,), ((1,),) * 2)
            yield from self._level(f"partial_{self._name}", *totals, ArrayArgument(carries), carries)
        yield launch(only_totals=False)
