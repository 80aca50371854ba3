"""Which kernel of `kernels/map/map.mako` evaluates an expression, and at what size."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from clarrays._codegen.expression import Expression
from clarrays._codegen.walk import (
    Axes,
    ceil_div,
    division,
    group_size,
    lanes_for_size,
    launch_shape,
    pack,
    streaming_lanes,
)
from clarrays._codegen.work import of_element
from clarrays._core.dtypes import computed_as
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import Launch
from clarrays._runtime.programs import program

# Rows and columns, by the most bytes of staged operands for each element that 32 KB then holds.
_TILE_BY_BYTES = {4: (64, 64), 8: (32, 64), 28: (32, 32)}
# With fewer rows the cache keeps a transposed operand's lines between uses; with fewer columns, tiles idle.
_SHORTEST_TILED_SIDE = 12
_MOST_TILED_ARRAYS = 6
MOST_LOADS_IN_FLIGHT = 48  # each takes a register


class Tile(NamedTuple):
    rows: int
    columns: int
    staged: tuple[int, ...]  # the operands that pass through local memory


def choose_launch(device: Device, name: str, expression: Expression, axes: Axes, *, is_fused: bool = False) -> Launch:
    """`axes` has the strides of the expression's strided inputs and then the results', in the results' order."""
    row_axis, tile = (0, None) if device._capabilities.is_serial else _transposition(expression, axes)
    form = partial(_launch, device, name, expression, axes, row_axis, is_fused)
    return first_working([partial(form, tile)] if tile else [], partial(form, None))


def _launch(
    device: Device, name: str, expression: Expression, axes: Axes, row_axis: int, is_fused: bool, tile: Tile | None
) -> Launch:
    wide = axes.is_wide
    widest = max(value.type.dtype.itemsize for value in [*expression.pointers, *expression.results])
    lanes = streaming_lanes(device, axes.rank, widest)
    while not device._capabilities.is_serial and lanes > 1 and lanes * len(expression.arrays) > MOST_LOADS_IN_FLIGHT:
        lanes //= 2
    if is_fused:
        lanes = lanes_for_size(device, lanes, 1 if expression.has_loops else axes.size)
    built = program(
        device,
        "map/map",
        name=name,
        expression=expression,
        rank=axes.rank,
        wide=wide,
        lanes=lanes,
        group_size=group_size(device, lanes),
        tile=tile,
    )
    if tile and min(axes.shape[row_axis], axes.shape[-1]) >= _SHORTEST_TILED_SIDE:
        launch = _tiled_launch(built.kernel(f"{name}_tiled"), axes, row_axis, tile)
    else:
        walk = axes.streaming_walk(device, wide, lanes)
        launch = Launch(built.kernel(name), *launch_shape(device, walk.pieces, lanes), (walk.struct,))
    return launch._replace(work=axes.size * of_element(expression)).tried_out(expression.zero_scalars)


def _transposition(expression: Expression, axes: Axes) -> tuple[int, Tile | None]:
    """The axis that some inputs run fastest along instead of the last, and a tile that holds them."""
    fastest: dict[int, int] = {}
    for position, (value, strides) in enumerate(zip(expression.strided, axes.strides, strict=False)):
        if value.kind == "array" and strides[-1]:
            axis = min((abs(stride), axis) for axis, stride in enumerate(strides) if stride)[1]
            if axis != axes.rank - 1:
                fastest[position] = axis
    row_axis = next(iter(fastest.values()), 0)
    staged = tuple(position for position, axis in fastest.items() if axis == row_axis)
    staged_bytes = sum(computed_as(expression.strided[position].type.dtype).itemsize for position in staged)
    fitting = (Tile(*sides, staged) for most, sides in _TILE_BY_BYTES.items() if 0 < staged_bytes <= most)
    return row_axis, next(fitting, None) if len(expression.arrays) <= _MOST_TILED_ARRAYS else None


def _tiled_launch(kernel: Kernel, axes: Axes, row_axis: int, tile: Tile) -> Launch:
    wide = axes.is_wide
    rows, columns = axes.shape[row_axis], axes.shape[-1]
    row_tiles, column_tiles = ceil_div(rows, tile.rows), ceil_div(columns, tile.columns)
    others = tuple(1 if axis in (row_axis, axes.rank - 1) else size for axis, size in enumerate(axes.shape))
    planes = Axes(others, axes.strides).walk(wide)
    plane = [
        rows,
        columns,
        row_tiles,
        *division(row_tiles, wide),
        column_tiles,
        *division(column_tiles, wide),
    ]
    plane += [strides[axis] for axis in (row_axis, -1) for strides in axes.strides]
    items = planes.pieces * row_tiles * column_tiles * GROUP_SIZE
    return Launch(kernel, items, GROUP_SIZE, (planes.struct, pack(plane, wide)))
