"""Sizes `kernels/reduce/rows.mako`, which evaluates an expression that has reductions along rows."""

from __future__ import annotations

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression
from clarrays._codegen.shuffles import program_with_shuffles
from clarrays._codegen.walk import Axes, ceil_div, group_size, launch_shape, next_power_of_two, pack
from clarrays._codegen.work import of_element
from clarrays._core.dtypes import FLOAT32
from clarrays._primitives.map.launch import MOST_LOADS_IN_FLIGHT
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.launches import Launch

# Every step of a CPU's kernel keeps a whole row on its stack.
_CPU_LANES = (16, 256, 2048)
_MOST_GPU_LANES = 32


def longest_row(device: Device) -> int:
    return device._capabilities.choose(cpu=_CPU_LANES[-1], gpu=_MOST_GPU_LANES * GROUP_SIZE)


def _gpu_lanes(length: int, expression: Expression) -> int:
    """More lanes mean fewer rounds of exchange, but a team must stay wide enough to read whole cache lines."""
    words = sum(max(value.type.dtype.itemsize // 4, 1) for value in expression.arrays)
    wanted = 4 if length <= 128 else 8 if length <= 512 else _MOST_GPU_LANES
    while wanted > 8 and wanted * words > MOST_LOADS_IN_FLIGHT:
        wanted //= 2
    return max(wanted, next_power_of_two(ceil_div(length, GROUP_SIZE)))


def row_launch(device: Device, name: str, expression: Expression, axes: Axes) -> Launch:
    """The last of `axes` is the row. A result with no stride along it is stored once a row."""
    length, wide, strides = axes.shape[-1], axes.is_wide, [row[-1] for row in axes.strides]
    lanes = (
        next(n for n in _CPU_LANES if n >= length) if device._capabilities.is_serial else _gpu_lanes(length, expression)
    )
    team = next_power_of_two(ceil_div(length, lanes))
    rows = axes.taken(range(axes.rank - 1)).merged()
    totals = [CType(FLOAT32), *(step.type for step in expression.steps if step.spans_row)]
    built = program_with_shuffles(
        device,
        "reduce/rows",
        name=name,
        expression=expression,
        once_a_row=tuple(not stride for stride in strides[len(expression.strided) :]),
        widest=max(totals, key=lambda total: total.dtype.itemsize),
        rank=rows.rank,
        wide=wide,
        lanes=lanes,
        team=team,
        group_size=group_size(device, lanes),
    )
    structs = rows.walk(wide).struct, pack([length, *strides], wide)
    launch = Launch(built.kernel(name), *launch_shape(device, rows.size * team, lanes), structs)
    return launch._replace(work=axes.size * of_element(expression)).tried_out(expression.zero_scalars)
