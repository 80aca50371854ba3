"""The launches of the sparse products."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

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
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType
from clarrays._core.layout import Layout
from clarrays._core.views import storage_of
from clarrays._primitives.map.filling import clearing
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._primitives.sparse.forms import Choice, Outline, choose
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.memory import Buffer
from clarrays._runtime.programs import program

_LONG_TEAM = 32


class Options(NamedTuple):
    """Of a sparse × dense product."""

    is_aligned: bool  # where `x` starts
    padded: bool
    skips_zeros: bool


def _product(dtype: DType, out: DType, width: int = 1) -> Product:
    return Product(Factor.of(dtype, dtype), None, CType(out), dtype, 0, width)


def _buffers(pattern: Pattern, wide: bool, *arrays: CLArray) -> list[Buffer]:
    return [storage_of(pattern.for_kernel(array, wide)).buffer for array in arrays]


def spmm_indices(pattern: Pattern, x: Layout, result: Layout) -> list[CLArray]:
    """The pattern's arrays that a product's kernels read. Each begins its storage."""
    tasks, wide = pattern.tasks, pattern.is_wide or any_is_wide(x, result)
    rows = [*tasks[:3], tasks.segment_pointer, tasks.long_rows] if tasks else [pattern.indptr]
    return [pattern.for_kernel(array, wide) for array in (pattern.indices, *rows)]


def spmm_launches(
    device: Device,
    pattern: Pattern,
    x: Layout,
    result: Layout,
    options: Options,
    *operands: ArrayArgument,
) -> Iterable[Launch]:
    indices = [ArrayArgument(storage_of(array).buffer) for array in spmm_indices(pattern, x, result)]
    data, dense, out = operands
    return outlined_launches(device, Outline.of(pattern), x, result, options, data, dense, *indices, out)


def outlined_launches(
    device: Device,
    pattern: Outline,
    x: Layout,
    result: Layout,
    options: Options,
    *operands: ArrayArgument,
) -> Iterable[Launch]:
    """The operands are the values, `x`, the `spmm_indices` and the result."""
    if not pattern.blocks:
        return clearing(device, result, operands[-1])
    best, plain = (
        choose(device, pattern, x, options.is_aligned, options.padded, may_stage) for may_stage in (True, False)
    )
    form = partial(_spmm_in_form, device, pattern, x, result, options.skips_zeros, operands)
    return first_working([partial(form, best)] if best != plain else [], partial(form, plain))


def _spmm_in_form(
    device: Device,
    pattern: Outline,
    x: Layout,
    result: Layout,
    skips_zeros: bool,
    operands: Sequence[ArrayArgument],
    choice: Choice,
) -> list[Launch]:
    wide, is_balanced = pattern.is_wide or any_is_wide(x, result), bool(pattern.segments)
    (form, width, team), columns = choice, x.shape[1]
    built = program(
        device,
        "sparse/spmm",
        product=_product(x.dtype, result.dtype, width),
        block=pattern.block,
        form=form,
        skips_zeros=skips_zeros,
        wide=wide,
        group_size=group_size(device),
    )
    teams, long_groups = pattern.tasks * (pattern.block[0] // form.item_rows), 0
    if form.name == "vector" and team < _LONG_TEAM:
        long_groups = pattern.long_tasks * pattern.block[0] * _LONG_TEAM // form.group_size
    long_teams = long_groups * form.group_size // _LONG_TEAM
    groups = long_groups + ceil_div((teams - long_teams) * team, form.group_size)
    tiles, row_size = ceil_div(columns, team * form.vectors * width), pattern.block[0] * columns
    join_team = min(_LONG_TEAM, device._capabilities.largest_team) if row_size < _LONG_TEAM else 1
    fields = [pattern.tasks, pattern.blocks, columns, *x.strides, *result.strides, log2(team), groups]
    struct = pack([*fields, *division(groups, wide), long_teams, long_groups, log2(join_team), is_balanced], wide)

    kernel, inputs, out = built.kernel(f"spmm_{form.name}"), operands[:2], operands[-1]
    indices, *rows = (array.buffer for array in operands[2:-1])
    work = pattern.blocks * pattern.block[1] * columns * (2 * pattern.block[0] * arithmetic(x.dtype) + traffic(x.dtype))
    work += result.size * traffic(result.dtype)
    product = Launch(kernel, groups * tiles * form.group_size, form.group_size, (struct,), work).tried_out()
    partials = Scratch(pattern.segments * row_size * x.dtype.itemsize) if is_balanced else None
    launches = [product.on(*(rows[:3] if is_balanced else rows * 3), indices, *flattened(inputs), partials, *out)]
    if is_balanced:  # the segments of each long row are added up
        sizes = launch_shape(device, pattern.long_rows * row_size * join_team)
        arguments = *rows[3:], partials, *out, pattern.long_rows, struct
        launches.append(Launch(built.kernel("spmm_join"), *sizes, arguments))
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
    work = values * k * 2 * (arithmetic(a.dtype) + traffic(a.dtype))
    yield Launch(built.kernel("sddmm"), *launch_shape(device, values * team), arguments, work)
