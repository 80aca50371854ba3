"""The launches of attention: by tiles or by rows, and in parts of the keys where that fills the device."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.fused import PLAIN, Around
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, next_power_of_two, pack, round_up
from clarrays._codegen.work import arithmetic
from clarrays._core.layout import Shape, contiguous
from clarrays._primitives.attention.source import Problem
from clarrays._primitives.attention.tiles import Tiles, contest_of, fitting
from clarrays._primitives.attention.units import UnitTiles, unit_tiles
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.source import Product
from clarrays._runtime import pacing
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.programs import program

_FEW_QUERIES = 4
_SHORT = 1024  # keys, which one group goes through in less time than a second launch takes
_PART_UNIT, _GROUPS_PER_COMPUTE_UNIT = 256, 4
_COLUMNS_PER_MEMBER, _SMALLEST_GROUP = 16, 64


class _Targets(NamedTuple):
    """Each has the axes (*stack, queries, parts, columns), and its columns are adjacent."""

    out: Operand
    stats: Operand | None
    around: Around

    @property
    def strides(self) -> tuple[Shape, Shape]:
        out = self.out.layout
        return out.strides, self.stats.layout.strides if self.stats else (0,) * len(out.shape)

    @property
    def parts(self) -> int:
        return self.out.layout.shape[-2]


def forward_launches(
    device: Device, problem: Problem, out: Operand, stats: Operand | None, around: Around = PLAIN
) -> list[Launch]:
    in_one_part = [*range(len(problem.stack) + 1), None, len(problem.stack) + 1]
    out, stats = (
        out._replace(layout=out.layout.permuted(in_one_part)),
        stats and stats._replace(layout=stats.layout.permuted(in_one_part)),
    )
    by_tiles = partial(_launches, device, problem, _Targets(out, stats, around))
    choices = (
        fitting(device, problem.total, problem.source, is_backward=False) if problem.queries > _FEW_QUERIES else []
    )
    choices.sort(key=partial(_time, device, problem))
    forms = (partial(by_tiles, tiles) for tiles in (*unit_tiles(device, problem), *choices))
    return first_working(forms, partial(by_tiles, None))


def _time(device: Device, problem: Problem, tiles: Tiles) -> float:
    groups = math.prod(problem.stack) * ceil_div(problem.queries, tiles.queries)
    rounds = groups / device.compute_units if problem.keys > _SHORT else ceil_div(groups, device.compute_units)
    keys = min(problem.keys, problem.queries) + tiles.queries if problem.is_causal else problem.keys
    return rounds * tiles.queries * round_up(keys, tiles.keys) / tiles.speed(problem.source)


def _launches(device: Device, problem: Problem, targets: _Targets, tiles: Tiles | UnitTiles | None) -> list[Launch]:
    groups = math.prod(problem.stack) * ceil_div(problem.queries, tiles.queries if tiles else 1)
    parts = _GROUPS_PER_COMPUTE_UNIT * device.compute_units // groups
    length = round_up(ceil_div(problem.keys, parts or 1), _PART_UNIT)
    if problem.keys <= _SHORT or (tiles and groups >= device.compute_units):
        length = problem.keys
    # Nor may one group have so many keys that it holds a card for long.
    key = 2 * (tiles.queries if tiles else 1) * (problem.source.qk_width + problem.source.v_width)
    most = pacing.steps_at_once(device, problem.keys, key * arithmetic(problem.total), pacing.MOST_WORK_OF_A_GROUP)
    length, launch = min(length, round_up(most, _PART_UNIT)), partial(_tiled, tiles) if tiles else _by_rows
    if problem.keys <= length:
        return [launch(device, problem, targets, problem.keys)]

    rows, parts = (*problem.stack, problem.queries), ceil_div(problem.keys, length)
    layouts = (contiguous(problem.total, (*rows, parts, width)) for width in (problem.source.v_width, 2))
    out, stats = (Operand(layout, ArrayArgument(Scratch(layout.nbytes)), 4) for layout in layouts)
    # To the second launch, each query is a member of the stack, and each part a key.
    largest = stats._replace(layout=stats.layout.viewed((*rows, 1, parts), (*stats.layout.strides[:-2], 0, 2)))
    joining = Problem(problem.dtype, rows, 1, parts, {"v": out, "mask": largest})
    one_query = [*range(len(rows)), None, len(rows), len(rows) + 1]
    joined, kept = (x and x._replace(layout=x.layout.permuted(one_query)) for x in targets[:2])
    assert joined
    return [
        launch(device, problem, _Targets(out, stats, PLAIN), length),
        _by_rows(device, joining, _Targets(joined, kept, targets.around), parts),
    ]


def _tiled(tiles: Tiles | UnitTiles, device: Device, problem: Problem, targets: _Targets, length: int) -> Launch:
    (out, stats), blocks, nothing = (
        targets.strides,
        ceil_div(problem.queries, tiles.queries),
        (0,) * len(problem.arrays),
    )
    stack = [(size, (*strides, 0, 0)) for size, strides in problem.stack_axes(out, stats)]
    stack.append((targets.parts, (*nothing, out[-2], stats[-2], 0, length)))
    # Causal tiles differ in their work, so the longest of all members go first. Otherwise neighbours share their keys.
    stack.insert(0 if problem.is_causal else len(stack), (blocks, (*nothing, 0, 0, tiles.queries, 0)))
    sizes = [length, (blocks - 1) * tiles.queries, out[-3], stats[-3]]
    template = "units" if isinstance(tiles, UnitTiles) else "forward"
    return _launch(device, problem, targets, Axes.of(stack), sizes, template, tiles.group_size, tiles=tiles)


def _by_rows(device: Device, problem: Problem, targets: _Targets, length: int) -> Launch:
    (out, stats), source, nothing = targets.strides, problem.source, (0,) * len(problem.arrays)
    rows = (problem.strides(name)[-2] if name in ("q", "mask") else 0 for name in problem.arrays)
    axes = [(size, (*strides, 0, 0)) for size, strides in problem.stack_axes(out, stats)]
    axes.append((targets.parts, (*nothing, out[-2], stats[-2], 0, length)))
    axes.append((problem.queries, (*rows, out[-3], stats[-3], int(problem.is_causal), 0)))
    width = source.larger_width
    team = max(next_power_of_two(ceil_div(width, _COLUMNS_PER_MEMBER)), min(next_power_of_two(ceil_div(width, 4)), 8))
    lanes = 4 if width * problem.total.itemsize <= 32 * team else 2
    group = min(
        max(next_power_of_two(length * team // lanes), _SMALLEST_GROUP), GROUP_SIZE * 4 // problem.total.itemsize
    )
    if device._capabilities.is_serial:
        team, lanes, group = 1, 4, 1
    return _launch(device, problem, targets, Axes.of(axes), [length], "rows", group, team=team, lanes=lanes)


def _launch(
    device: Device,
    problem: Problem,
    targets: _Targets,
    axes: Axes,
    sizes: list[int],
    template: str,
    group: int,
    **parameters: int | Tiles | UnitTiles,
) -> Launch:
    (out, stats, around), source, pieces = targets, problem.source, axes.merged()
    wide = problem.is_wide or pieces.is_wide or any_is_wide(out.layout, (stats or out).layout)
    assert source.v
    product = Product(source.v, None, CType(out.layout.dtype), out.layout.dtype, pieces.rank, fused=around.code)
    kernel = program(
        device,
        f"attention/{template}",
        source=source,
        product=product,
        keeps_stats=bool(stats),
        wide=wide,
        group_size=group,
        **parameters,
    ).kernel("attention_tiled" if template == "forward" else f"attention_{template}")
    values = problem.packed_scale, pieces.walk(wide).struct, problem.struct(wide), pack(sizes, wide)
    work = 2 * math.prod(problem.stack) * problem.queries * problem.keys * (source.qk_width + source.v_width)
    work *= arithmetic(problem.total)
    contest = contest_of(source, is_backward=False) if template == "forward" else ()
    launch = Launch(kernel, pieces.size * group, group, values, work, contest).tried_out(around.zero_scalars)
    return launch.on(
        *problem.arguments, *out.argument, *(stats.argument if stats else ()), *around.inputs, *around.outs
    )
