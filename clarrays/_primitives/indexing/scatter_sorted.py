"""Accumulation by sorting: in a fixed order, and for the dtypes that a device has no atomics for."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, Function
from clarrays._codegen.walk import Axes, ceil_div, group_size, index_dtype, launch_shape, pack
from clarrays._codegen.work import of_element
from clarrays._core.dtypes import computed_as
from clarrays._core.layout import contiguous
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.reduce.op import Reduction
from clarrays._primitives.sort.radix import index_sort
from clarrays._runtime import pacing
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.programs import program

_CHUNK = 64


class _Sorted(NamedTuple):
    """The updates, sorted by target, and the program whose other kernels apply them."""

    program: Any
    keys: Scratch
    sources: Scratch
    updates: int
    slices: Axes
    wide: bool
    structs: tuple[bytes, bytes]  # the last arguments of those kernels


def _sorting_launches(
    device: Device,
    name: str,
    values: Expression,
    combine: Function | None,
    indexed: Indexed,
    axes: Axes,
    indices: Sequence[Any],
) -> Generator[Launch, None, _Sorted]:
    """`axes` has the strides of the values, of each index array, and of the table."""
    table, count, wide = indexed.table, len(indexed.indices), axes.is_wide or indexed.is_wide
    value_strides, *index_strides, table_strides = axes.strides
    # Along these axes the indices are constant, so one update covers a whole slice of the table.
    sliced = [a for a in range(axes.rank) if table_strides[a] and not any(row[a] for row in index_strides)]
    updates = axes.taken([axis for axis in range(axes.rank) if axis not in sliced]).merged()
    slices = Axes(axes.shape, (value_strides, table_strides)).taken(sliced).merged()
    slices = Axes(slices.shape, (*slices.strides, contiguous(table.dtype, slices.shape).strides))

    # An update's key is where its slice starts in the table, counted in the largest unit that suits all of them.
    starts = table.viewed(updates.shape + table.shape[-count:], updates.strides[-1] + table.strides[-count:])
    unit = math.gcd(*(stride for size, stride in zip(starts.shape, starts.strides, strict=True) if size > 1)) or 1
    no_target = (starts.highest - starts.lowest) // unit + 1
    scale = pack([starts.lowest, unit, no_target], wide)

    built = program(
        device,
        "indexing/scatter_sorted",
        name=name,
        values=values,
        stored=CType(table.dtype),
        combine=combine,
        index_types=indexed.index_types,
        update_rank=updates.rank,
        slice_rank=slices.rank,
        wide=wide,
        chunk=_CHUNK,
        group_size=group_size(device),
    )
    sort = index_sort(device, updates.size, no_target.bit_length(), wide)
    (keys, sources), unsorted = targets, spares = sort.scratch(), sort.scratch()
    if not sort.passes % 2:  # the first pass writes to the spares
        unsorted = targets
    arguments = *flattened(indices), *unsorted, updates.walk(wide).struct, indexed.struct(wide), scale
    yield Launch(built.kernel(f"{name}_keys"), *launch_shape(device, updates.size), arguments)
    yield from sort.launches(ArrayArgument(unsorted[0]), unsorted[1:], targets, spares)
    return _Sorted(built, keys, sources, updates.size, slices, wide, (slices.walk(wide).struct, scale))


def sorted_launches(
    device: Device, reduction: Reduction, values: Expression, indexed: Indexed, axes: Axes, *operands: Any
) -> Iterator[Launch]:
    name, total = f"scatter_{reduction.combine.name}", values.result.type.dtype
    combine = reduction.combine.function([total] * 3)
    built, keys, sources, left, slices, wide, structs = yield from _sorting_launches(
        device, name, values, combine, indexed, axes, operands[1:-1]
    )

    # Each work-item combines a chunk of the sorted updates. Targets that span chunks are finished by further launches.
    kernel, given = f"{name}_runs", [*values.arguments(operands[:1]), sources, keys]
    carry_bytes = computed_as(total).itemsize * slices.size, index_dtype(wide).itemsize
    identity = CType(total).pack(reduction.exact_identity(total))
    while True:
        chunks = ceil_div(left, _CHUNK)
        carries = [Scratch(2 * chunks * nbytes) for nbytes in carry_bytes]
        arguments = *given, *carries, *operands[-1], identity, left, *structs
        yield Launch(built.kernel(kernel), *launch_shape(device, chunks * slices.size), arguments)
        if chunks == 1:
            return
        kernel, given, left = f"{name}_carries", carries, 2 * chunks


def in_turn_launches(
    device: Device, name: str, step: Expression, indexed: Indexed, axes: Axes, *operands: Any
) -> Iterator[Launch]:
    """`step` makes a target's next value from an update and from its present one, which is its last input."""
    name = f"scatter_{name}"
    built, keys, sources, count, slices, _, structs = yield from _sorting_launches(
        device, name, step, None, indexed, axes, operands[1:-1]
    )
    given = *step._replace(inputs=step.inputs[:-1]).arguments(operands[:1]), sources, keys, *operands[-1]
    steps = pacing.steps_at_once(device, count, of_element(step), pacing.MOST_WORK_OF_AN_ITEM)
    work: float = count * slices.size * of_element(step)
    for done in range(0, count, steps):
        arguments = *given, count, done, steps, *structs
        launch = Launch(built.kernel(f"{name}_in_turn"), *launch_shape(device, (count - done) * slices.size), arguments)
        yield launch._replace(work=work)
        work = min(work, pacing.MOST_WORK)  # the later ones often have nothing to do, and must not be timed
