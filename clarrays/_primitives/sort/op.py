"""The sort primitive, along the last axis of a real array in C order, and the search of a sorted vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen import walk
from clarrays._codegen.walk import (
    any_is_wide,
    ceil_div,
    group_size,
    index_dtype,
    launch_shape,
    log2,
    next_power_of_two,
    pack,
)
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT32, INT64, is_boolean
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.views import broadcast_view
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.sort.radix import Keys, RadixSort, index_sort
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.programs import program

_ENTRIES_PER_ITEM = 8
# Rows up to these lengths are sorted in local memory, in one launch.
_SHORT_ROW, _SHORT_CPU_ROW = _ENTRIES_PER_ITEM * GROUP_SIZE, 64


@dataclass(frozen=True)
class Sort(Op):
    gives_order: bool
    descending: bool
    # For a sort of values: `by_order(x, descending)` gathers them by their order instead, which has a gradient.
    by_order: Callable[..., CLArray] | None = None

    def __str__(self) -> str:
        return "argsort" if self.gives_order else "sort"

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        return self.by_order and partial(self.by_order, descending=self.descending)

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (layout,) = inputs
        form = _short_rows if is_short(device, layout.shape[-1]) else _long_rows
        result = contiguous(INT64 if self.gives_order else layout.dtype, layout.shape)
        return Plan(device, inputs, [result], partial(form, device, self, layout))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return [bind(self, (in_c_order(call.inputs[0]),))]


def in_c_order(x: CLArray) -> CLArray:
    return x.astype(x.dtype, "C", copy=False)


def is_short(device: Device, length: int) -> bool:
    """Whether one launch sorts rows of this length, with no memory beside its result."""
    return length <= device._capabilities.choose(cpu=_SHORT_CPU_ROW, gpu=_SHORT_ROW)


def _network(device: Device, layout: Layout, gives: str, descending: bool, width: int) -> Launch:
    length, group = layout.shape[-1], device._capabilities.largest_team
    rows, padded = layout.size // length, max(next_power_of_two(length), _ENTRIES_PER_ITEM)
    built = program(device, "sort/rows", keys=Keys.of(layout.dtype), gives=gives, tile=_SHORT_ROW, group_size=group)
    struct = pack([rows, length, log2(padded), descending, width], wide=True)
    return Launch(built.kernel("sort_rows"), ceil_div(rows, _SHORT_ROW // padded) * group, group, (struct,))


def _short_rows(device: Device, op: Sort, layout: Layout, x: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
    gives = "order" if op.gives_order else "values"
    yield _network(device, layout, gives, op.descending, layout.shape[-1]).on(*x, out.buffer)


def largest_of_short_rows(
    device: Device, layout: Layout, count: int, x: ArrayArgument, origins: Any, targets: Sequence[Any]
) -> Launch:
    """Writes the `count` largest values and their indices, which are their `origins` if that buffer is not None."""
    return _network(device, layout, "largest", False, count).on(*x, *targets, origins)


def _long_rows(device: Device, op: Sort, layout: Layout, x: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
    length, wide = layout.shape[-1], any_is_wide(layout)
    shape, bits = (layout.size // length, length), 1 if is_boolean(layout.dtype) else 8 * layout.dtype.itemsize
    sort = RadixSort(device, layout.dtype, shape, bits, wide=wide, has_payload=op.gives_order, descending=op.descending)
    targets, spares = sort.scratch(), sort.scratch()
    if not op.gives_order or wide:
        yield from sort.launches(x, [None] * op.gives_order, [*targets[:-1], out.buffer], spares)
        return
    # The positions are sorted as int32 and then widened. Until then, the result's memory serves as a spare.
    yield from sort.launches(x, [None], targets, [spares[0], out.buffer])
    widening = ASSIGN.plan(device, [contiguous(INT32, layout.shape)], [contiguous(INT64, layout.shape)])
    yield from widening.launches_on(ArrayArgument(targets[1]), out)


@dataclass(frozen=True)
class _StableOrder(Op):
    bits: int

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (layout,) = inputs

        def launches_on(keys: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
            sort = index_sort(device, layout.size, self.bits, layout.dtype == INT64)
            return sort.launches(keys, [None], [sort.scratch()[0], out.buffer], sort.scratch())

        return Plan(device, inputs, [contiguous(layout.dtype, layout.shape)], launches_on)


def stable_order(keys: CLArray, limit: int) -> CLArray:
    """The permutation that sorts a vector of integers in [0, limit), keeping equal ones in order."""
    dtype = index_dtype(max(limit, keys.size) >= walk.NARROW_LIMIT)
    return bind(_StableOrder((limit - 1).bit_length()), (keys.astype(dtype, "C", copy=False),))


@dataclass(frozen=True)
class Search(Op):
    """Its inputs are a sorted vector, and values of its dtype in C order.

    It also takes a matrix of sorted rows, each of which serves an equal share of the values.
    """

    counts_equal: bool

    def __str__(self) -> str:
        return "searchsorted"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        table, values = inputs

        def launches_on(*operands: ArrayArgument) -> Iterator[Launch]:
            built = program(device, "sort/search", keys=Keys.of(table.dtype), group_size=group_size(device))
            rows = table if len(table.shape) == 2 else table.permuted([None, 0])
            sizes = values.size, values.size // rows.shape[0], rows.shape[1]
            struct = pack([*sizes, *rows.strides, self.counts_equal], wide=True)
            arguments = *flattened(operands[:2]), operands[2].buffer, struct
            yield Launch(built.kernel("search_sorted"), *launch_shape(device, values.size), arguments)

        return Plan(device, inputs, [contiguous(INT64, values.shape)], launches_on)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        tables, values = call.inputs
        if call.is_batched[0] or tables.ndim > 2:
            tables, values = (broadcast_view(x, (call.size, *x.shape[1:])) for x in (tables, values))
        rows = tables.reshape(math.prod(tables.shape[:-1]), tables.shape[-1])
        return [bind(self, (rows if len(rows) != 1 else rows[0], in_c_order(values)))]
