"""The launches of the sparse products."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from clarrays._codegen.c_types import CType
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
from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout
from clarrays._core.views import storage_of
from clarrays._primitives.map.filling import clearing
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._primitives.sparse.forms import Choice, choose
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.memory import Buffer
from clarrays._runtime.programs import first_working, program

_LONG_TEAM = 32


def _product(dtype: DType, out: DType, width: int = 1) -> Product:
    return Product(Factor.of(dtype, dtype), None, CType(out), dtype, 0, width)


def _buffers(pattern: Pattern, wide: bool, *arrays: CLArray) -> list[Buffer]:
    return [storage_of(pattern.for_kernel(array, wide)).buffer for array in arrays]


def spmm_launches(
    device: Device,
    pattern: Pattern,
    x: Layout,
    result: Layout,
    is_aligned: bool,
    padded: bool,
    *operands: ArrayArgument,
) -> Iterable[Launch]:
    if not pattern.blocks:
        return clearing(device, result, operands[-1])
    best, plain = (choose(device, pattern, x, is_aligned, padded, may_stage) for may_stage in (True, False))
    form = partial(_spmm_in_form, device, pattern, x, result, operands)
    return first_working([partial(form, best)] if best != plain else [], partial(form, plain))


def _spmm_in_form(
    device: Device, pattern: Pattern, x: Layout, result: Layout, operands: Sequence[ArrayArgument], choice: Choice
) -> list[Launch]:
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
    count = tasks.starts.size if tasks else pattern.rows
    teams, long_groups = count * (pattern.block[0] // form.item_rows), 0
    if tasks and form.name == "vector" and team < _LONG_TEAM:
        long_groups = tasks.long_tasks * pattern.block[0] * _LONG_TEAM // form.group_size
    long_teams = long_groups * form.group_size // _LONG_TEAM
    groups = long_groups + ceil_div((teams - long_teams) * team, form.group_size)
    tiles, row_size = ceil_div(columns, team * form.vectors * width), pattern.block[0] * columns
    join_team = min(_LONG_TEAM, device._capabilities.largest_team) if row_size < _LONG_TEAM else 1
    fields = [count, pattern.blocks, columns, *x.strides, *result.strides, log2(team), groups]
    struct = pack([*fields, *division(groups, wide), long_teams, long_groups, log2(join_team), bool(tasks)], wide)

    kernel, (*inputs, out) = built.kernel(f"spmm_{form.name}"), operands
    product = Launch(kernel, groups * tiles * form.group_size, form.group_size, (struct,)).tried_out()
    rows = _buffers(pattern, wide, *(tasks[:3] if tasks else [pattern.indptr] * 3), pattern.indices)
    partials = Scratch(tasks.segments * row_size * x.dtype.itemsize) if tasks else None
    launches = [product.on(*rows, *flattened(inputs), partials, *out)]
    if tasks:  # the segments of each long row are added up
        segments, long_rows = _buffers(pattern, wide, tasks.segment_pointer, tasks.long_rows), tasks.long_rows.size
        sizes = launch_shape(device, long_rows * row_size * join_team)
        launches.append(Launch(built.kernel("spmm_join"), *sizes, (*segments, partials, *out, long_rows, struct)))
    return launches


def sddmm_launches(
    device: Device, pattern: Pattern, a: Layout, b: Layout, *operands: ArrayArgument
) -> Iterator[Launch]:
    wide, k, values = pattern.is_wide or any_is_wide(a, b), a.shape[1], pattern.blocks * math.prod(pattern.block)
    team = min(next_power_of_two(ceil_div(k, 4)), 32, device._capabilities.largest_team)
    product = _product(a.dtype, a.dtype)
    built = program(
        device, "sparse/sddmm", product=product, block=pattern.block, wide=wide, group_size=group_size(device)
    )
    places = _buffers(pattern, wide, pattern.block_rows, pattern.indices)
    struct = pack([values, k, log2(team), *a.strides, *b.strides], wide)
    arguments = *places, *flattened(operands[:2]), operands[2].buffer, struct
    yield Launch(built.kernel("sddmm"), *launch_shape(device, values * team), arguments)
