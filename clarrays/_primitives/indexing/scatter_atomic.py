"""Accumulation by atomics, arranged so that few of them hit one address at the same time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from clarrays._codegen.atomics import atomic_methods
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression
from clarrays._codegen.walk import CPU_LANES, Axes, ceil_div, division, launch_shape, log2, pack
from clarrays._primitives.indexing.indexed import Indexed
from clarrays._primitives.reduce.op import Reduction
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import Launch, Scratch, flattened
from clarrays._runtime.programs import program

_CPU_PIECES_PER_ITEM = 256
_STRIP_WIDTH = 32
# Replicas are copies of the table that share out the updates, and cost two more launches. These limits say how many
# updates make them worthwhile, how many replicas there may be, and how many elements they may hold in all.
_UPDATES_WORTH_REPLICAS, _MOST_REPLICAS = 2**19, 32
_REPLICATED_FOR_SWAPS, _REPLICATED_FOR_INSTRUCTIONS = 2**20, 2**17


def _replicas(updates: int, span: int, method: str) -> int:
    room = min(_REPLICATED_FOR_SWAPS if method == "swap" else _REPLICATED_FOR_INSTRUCTIONS, updates // 4)
    return 1 << log2(min(room // span, _MOST_REPLICAS) or 1) if updates >= _UPDATES_WORTH_REPLICAS else 1


def atomic_launches(
    device: Device, reduction: Reduction, values: Expression, indexed: Indexed, axes: Axes, *operands: Any
) -> list[Launch]:
    *faster, portable = (
        partial(_by_method, device, reduction, values, indexed, axes, operands, method)
        for method in atomic_methods(device, reduction.combine.name, indexed.table.dtype)
    )
    return first_working(faster, portable)


def _by_method(
    device: Device,
    reduction: Reduction,
    values: Expression,
    indexed: Indexed,
    axes: Axes,
    operands: Sequence[Any],
    method: str,
) -> list[Launch]:
    table, wide = indexed.table, axes.is_wide or indexed.is_wide
    name = f"scatter_{reduction.combine.name}"
    # On a GPU, the number of lanes is limited by the 32 KB of local memory in which a group merges its updates.
    lanes, group = (
        (CPU_LANES, 1)
        if device._capabilities.is_serial
        else (8 if table.dtype.itemsize == 4 and not wide else 4, GROUP_SIZE)
    )
    built = program(
        device,
        "indexing/scatter",
        name=name,
        values=values,
        combine=reduction.combine.function([table.dtype] * 3),
        atomic=method,
        index_types=indexed.index_types,
        rank=axes.rank,
        wide=wide,
        lanes=lanes,
        group_size=group,
    )
    walk, span = axes.streaming_walk(device, wide, lanes), table.highest - table.lowest + 1
    is_sliced = axes.shape[-1] >= _STRIP_WIDTH and axes.lane_axis(lanes, innermost=False) < axes.rank - 1
    if device._capabilities.is_serial:
        row_length, width, replicas = _CPU_PIECES_PER_ITEM, _CPU_PIECES_PER_ITEM, 1
    else:
        row_length, width = (axes.shape[-1], _STRIP_WIDTH) if is_sliced else (GROUP_SIZE, GROUP_SIZE)
        replicas = _replicas(axes.size, span, method)
    strips = ceil_div(row_length, width)
    groups = strips * ceil_div(ceil_div(walk.pieces, row_length), max(group // width, 1))
    spread = pack([row_length, log2(width), strips, *division(strips, wide), replicas, span, table.lowest], wide)

    spreading = CType(table.dtype).pack(reduction.exact_identity(table.dtype)), spread
    launch = Launch(built.kernel(name), groups * group, group, (*spreading, walk.struct, indexed.struct(wide)))
    launch.tried_out(values.zero_scalars)
    sources, target = [*values.arguments(operands[:1]), *flattened(operands[1:-1])], operands[-1]
    if replicas == 1:
        return [launch.on(*sources, *target)]
    copies = Scratch(span * replicas * table.dtype.itemsize)
    return [
        Launch(built.kernel(f"{name}_clear"), *launch_shape(device, span * replicas), (copies, *spreading)),
        launch.on(*sources, copies, -table.lowest),
        Launch(built.kernel(f"{name}_gather"), *launch_shape(device, span), (copies, *target, *spreading)),
    ]
