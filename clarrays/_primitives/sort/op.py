"""The sort primitive, along the last axis of a real array in C order, and the search of a sorted vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
from clarrays._core.array import CLArray, allocate, array_arguments, view_of
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Op
from clarrays._core.storage import Storage
from clarrays._primitives.sort.radix import Keys, RadixSort
from clarrays._runtime.device import GROUP_SIZE, Device
from clarrays._runtime.programs import program

_ENTRIES_PER_ITEM = 8
# Rows up to these lengths are sorted in local memory, in one launch.
_SHORT_ROW, _SHORT_CPU_ROW = _ENTRIES_PER_ITEM * GROUP_SIZE, 64


@dataclass(frozen=True)
class Sort(Op):
    """It has no gradient: values that need one are gathered by their order."""

    gives_order: bool
    descending: bool

    def __str__(self) -> str:
        return "argsort" if self.gives_order else "sort"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _ShortRows | _LongRows:
        (layout,) = inputs
        is_short = layout.shape[-1] <= (_SHORT_CPU_ROW if device._serial else _SHORT_ROW)
        result = contiguous(INT64 if self.gives_order else layout.dtype, layout.shape)
        return (_ShortRows if is_short else _LongRows)(device, self, layout, result)


class _ShortRows:
    def __init__(self, device: Device, op: Sort, layout: Layout, result: Layout) -> None:
        length, group = layout.shape[-1], 1 if device._serial else GROUP_SIZE
        rows, padded = layout.size // length, max(next_power_of_two(length), _ENTRIES_PER_ITEM)
        self._device, self.result = device, result
        self._kernel = program(
            device,
            "sort/rows",
            keys=Keys.of(layout.dtype),
            gives_order=op.gives_order,
            tile=_SHORT_ROW,
            group_size=group,
        ).kernel("sort_rows")
        self._sizes = (ceil_div(rows, _SHORT_ROW // padded) * group,), (group,)
        self._struct = pack([rows, length, log2(padded), op.descending], wide=True)

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result)
        self._kernel.launch(*self._sizes, [*array_arguments(*inputs), result._storage.buffer, self._struct])
        return result


class _LongRows:
    def __init__(self, device: Device, op: Sort, layout: Layout, result: Layout) -> None:
        length, wide = layout.shape[-1], any_is_wide(layout)
        self._device, self.result = device, result
        self._positions = contiguous(index_dtype(wide), layout.shape) if op.gives_order else None
        self._sort = RadixSort(
            device,
            layout.dtype,
            (layout.size // length, length),
            1 if layout.dtype.kind == "b" else 8 * layout.dtype.itemsize,
            wide=wide,
            has_payload=op.gives_order,
            descending=op.descending,
        )

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        device, layout, payloads = self._device, self._positions or self.result, [None] if self._positions else []
        buffer = self._sort.run(inputs[0]._storage.buffer, inputs[0]._offset, *payloads)[-1]
        return view_of(Storage(device, buffer, layout), layout, 0).astype(self.result.dtype, copy=False)


@dataclass(frozen=True)
class Search(Op):
    """Its inputs are a sorted vector, and values of its dtype in C order."""

    counts_equal: bool

    def __str__(self) -> str:
        return "searchsorted"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _SearchPlan:
        return _SearchPlan(device, self, *inputs)


class _SearchPlan:
    def __init__(self, device: Device, op: Search, table: Layout, values: Layout) -> None:
        self._device, self.result = device, contiguous(INT64, values.shape)
        built = program(device, "sort/search", keys=Keys.of(table.dtype), group_size=group_size(device))
        self._kernel = built.kernel("search_sorted")
        self._struct = pack([values.size, table.size, *table.strides, op.counts_equal], wide=True)

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        result = allocate(self._device, self.result)
        arguments = [*array_arguments(*inputs), result._storage.buffer, self._struct]
        self._kernel.launch(*launch_shape(self._device, result.size), arguments)
        return result
