"""Accumulation by sorting: in a fixed order, and for the dtypes that a device has no atomics for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression
from clarrays._codegen.walk import Axes, ceil_div, group_size, index_dtype, launch_shape, pack
from clarrays._core.array import CLArray, array_arguments
from clarrays._core.dtypes import computed_as
from clarrays._core.layout import contiguous
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.reduce.op import Reduction
from clarrays._primitives.sort.radix import sort_pairs
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program

_CHUNK = 64


class SortedPlan:
    """`axes` has the strides of the values, of each index array, and of the table."""

    def __init__(self, device: Device, reduction: Reduction, values: Expression, indexed: Indexed, axes: Axes) -> None:
        self._device, self._values = device, values
        self._wide = wide = axes.is_wide or indexed.is_wide
        value_strides, *index_strides, table_strides = axes.strides
        # Along these, one update moves through the table with its indices unchanged.
        sliced = [a for a in range(axes.rank) if table_strides[a] and not any(row[a] for row in index_strides)]
        updates = axes.taken([axis for axis in range(axes.rank) if axis not in sliced]).merged()
        slices = Axes(axes.shape, (value_strides, table_strides)).taken(sliced).merged()
        dtype, count = indexed.table.dtype, len(indexed.indices)
        slices = Axes(slices.shape, (*slices.strides, contiguous(dtype, slices.shape).strides))
        self._updates, self._slices = updates.walk(wide), slices.walk(wide)

        starts = indexed.table.viewed(
            updates.shape + indexed.table.shape[-count:], updates.strides[-1] + indexed.table.strides[-count:]
        )
        unit = math.gcd(*(stride for size, stride in zip(starts.shape, starts.strides, strict=True) if size > 1)) or 1
        no_target = (starts.highest - starts.lowest) // unit + 1
        self._key_bits, self._scale = no_target.bit_length(), pack([starts.lowest, unit, no_target], wide)
        self._indexed = indexed.struct(wide)
        self._carry_bytes = computed_as(dtype).itemsize * slices.size

        name = f"scatter_{reduction.combine.name}"
        built = program(
            device,
            "indexing/scatter_sorted",
            name=name,
            values=values,
            stored=CType(dtype),
            combine=reduction.combine.function([dtype] * 3),
            index_types=indexed.index_types,
            update_rank=updates.rank,
            slice_rank=slices.rank,
            wide=wide,
            chunk=_CHUNK,
            group_size=group_size(device),
        )
        self._keys, self._runs, self._carries = (built.kernel(f"{name}_{part}") for part in ("keys", "runs", "carries"))

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        assert out is not None
        device, count = self._device, self._updates.pieces
        allocate, key_bytes = device._queue.memory.allocate, index_dtype(self._wide).itemsize
        values = self._values.arguments(inputs[:1])
        keys, sources = allocate(count * key_bytes), allocate(count * key_bytes)
        structs = self._updates.struct, self._indexed, self._scale
        self._keys.launch(*launch_shape(device, count), [*array_arguments(*inputs[1:]), keys, sources, *structs])
        keys, sources = sort_pairs(device, keys, sources, count, self._key_bits, self._wide)

        # All memory is taken before the first write, so that running out of it changes nothing.
        counts = [count]
        while counts[-1] > _CHUNK:
            counts.append(ceil_div(counts[-1], _CHUNK))
        chunk_counts = [*counts[1:], 1]
        carried = [(allocate(chunks * self._carry_bytes), allocate(chunks * key_bytes)) for chunks in chunk_counts]
        kernel, source = self._runs, [*values, sources, keys]
        for count, chunks, carries in zip(counts, chunk_counts, carried, strict=True):
            arguments = [*source, *carries, *array_arguments(out), count, self._slices.struct, self._scale]
            kernel.launch(*launch_shape(device, chunks * self._slices.pieces), arguments)
            kernel, source = self._carries, list(carries)
        return out
