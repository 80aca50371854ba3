"""The launches that give attention's three gradients. `kernels/attention/backward.mako` explains stripes and turns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial

from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, pack, round_up
from clarrays._codegen.work import arithmetic
from clarrays._core.layout import contiguous
from clarrays._primitives.attention.source import Problem
from clarrays._primitives.attention.tiles import Tiles, contest_of, fitting
from clarrays._primitives.attention.units import unit_gradients
from clarrays._primitives.map.filling import ASSIGN, clearing
from clarrays._primitives.matmul import problem as matmul
from clarrays._primitives.matmul.forms import dots_launch
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.source import Product
from clarrays._runtime import pacing
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.programs import program

_MOST_STRIPES = 64
_ITEMS_AT_ONCE = 256  # on each compute unit of a GPU, with as many registers as these take
_TILES_IN_A_LAUNCH = 0.5  # what starting a launch, or a tile of keys, costs beside a tile of scores


def backward_launches(
    device: Device, problem: Problem, stats: Operand, delta: Operand, gradients: Sequence[Operand]
) -> list[Launch]:
    """`gradients` are for q, k and v. They are dense, of the type of the totals, and have the whole stack."""

    def time(tiles: Tiles) -> float:
        extra = max(tiles.queries, tiles.keys) * problem.is_causal
        scores = round_up(problem.queries + extra, tiles.queries) * round_up(problem.keys, tiles.keys)
        return scores / tiles.speed(problem.source)

    by_tiles = partial(_launches, device, problem, stats, delta, gradients)
    choices = sorted(fitting(device, problem.total, problem.source, is_backward=True), key=time)
    plainest = fitting(device, problem.total, problem.source, is_backward=True, surely=True)[-1]
    on_units = unit_gradients(device, problem, stats, delta, gradients)
    return first_working([*on_units, *(partial(by_tiles, tiles) for tiles in choices)], partial(by_tiles, plainest))


def _launches(
    device: Device, problem: Problem, stats: Operand, delta: Operand, gradients: Sequence[Operand], tiles: Tiles
) -> list[Launch]:
    source, stack, members = problem.source, problem.stack, math.prod(problem.stack)
    q_tiles, k_tiles = ceil_div(problem.queries, tiles.queries), ceil_div(problem.keys, tiles.keys)
    at_once = device.compute_units * device._capabilities.choose(cpu=1, gpu=max(_ITEMS_AT_ONCE // tiles.group_size, 1))
    # Stripes cannot outnumber the tiles of the shorter side. So a much longer side is first cut into parts, each with
    # a gradient of its own for the shorter side.
    wanted = ceil_div(at_once, members * min(q_tiles, k_tiles))
    q_parts, k_parts = (max(min(wanted, own // other), 1) for own, other in [(q_tiles, k_tiles), (k_tiles, q_tiles)])
    score = 2 * (3 * source.qk_width + 2 * source.v_width) * arithmetic(problem.total)
    work, pairs = members * problem.queries * problem.keys * score, members * q_parts * k_parts
    # A group does one of stripes² blocks of a pair of parts, which must not hold a card for long.
    fewest = math.ceil(math.sqrt(work / pairs / pacing.MOST_WORK_OF_A_GROUP)) if pacing.has_watchdog(device) else 1
    stripes = _stripes(pairs, ceil_div(q_tiles, q_parts), ceil_div(k_tiles, k_parts), at_once, max(fewest, 1))

    dq = _temporary(problem, k_parts, source.qk_width, problem.queries)
    dk, dv = (
        result if q_parts == 1 and width % 4 == 0 else _temporary(problem, q_parts, problem.keys, width)
        for result, width in zip(gradients[1:], (source.qk_width, source.v_width), strict=True)
    )
    stats_strides, delta_strides = (x.layout.strides_within(stack + x.layout.shape[-2:]) for x in (stats, delta))
    strides = stats_strides, delta_strides, dq.layout.strides, dk.layout.strides, dv.layout.strides
    nothing, (dq_size, dk_size, dv_size) = (
        (0,) * (len(problem.arrays) + 2),
        (math.prod(x.layout.shape[-2:]) for x in (dq, dk, dv)),
    )
    axes = [(size, (*own, 0, 0, 0)) for size, own in problem.stack_axes(*strides)]
    axes.append((q_parts, (*nothing, 0, dk_size, dv_size, 0, stripes, 0)))
    axes.append((k_parts, (*nothing, dq_size, 0, 0, 0, 0, stripes)))
    axes.append((stripes, (*nothing, 0, 0, 0, 1, 0, 1)))
    pieces = Axes.of(axes).merged()
    wide = problem.is_wide or any_is_wide(*(x.layout for x in (stats, delta, dq, dk, dv)))

    assert source.v
    product = Product(source.v, None, CType(problem.total), problem.total, pieces.rank)
    built = program(device, "attention/backward", source=source, product=product, tiles=tiles, wide=wide)
    arrays = *problem.arguments, *flattened(x.argument for x in (stats, delta, dq, dk, dv))
    sizes = [q_parts * stripes * tiles.queries, k_parts * stripes * tiles.keys]
    sizes += [*problem.strides("g")[-2:], *stats_strides[-2:], delta_strides[-2]]
    launches = list(clearing(device, dq.layout, dq.argument))
    kernel, group = built.kernel("attention_backward"), tiles.group_size
    for turn in range(stripes):
        values = (
            problem.packed_scale,
            pieces.walk(wide).struct,
            problem.struct(wide),
            pack([stripes, turn, *sizes], wide),
        )
        launch = Launch(
            kernel, pieces.size * group, group, values, work / stripes, contest_of(source, is_backward=True)
        )
        launches.append(launch.tried_out().on(*arrays))
    dq = dq._replace(layout=dq.layout.permuted([*range(len(stack) + 1), len(stack) + 2, len(stack) + 1]))
    for parts, result in zip((dq, dk, dv), gradients, strict=True):
        launches += () if parts is result else _joined(device, parts, result)
    return launches


def _stripes(members: int, q_tiles: int, k_tiles: int, at_once: int, fewest: int) -> int:
    def time(count: int) -> float:
        group = ceil_div(k_tiles, count) * (ceil_div(q_tiles, count) + _TILES_IN_A_LAUNCH)
        return count * (ceil_div(members * count, at_once) * group + _TILES_IN_A_LAUNCH)

    most = min(q_tiles, k_tiles, max(_MOST_STRIPES, fewest))
    return min(range(min(fewest, most), most + 1), key=time)


def _temporary(problem: Problem, parts: int, rows: int, columns: int) -> Operand:
    layout = contiguous(problem.total, (*problem.stack, parts, rows, round_up(columns, 4)))
    return Operand(layout, ArrayArgument(Scratch(layout.nbytes)))


def _joined(device: Device, parts: Operand, result: Operand) -> Iterable[Launch]:
    """The sum over the parts, without their padding."""
    layout, (*stack, part_stride, row_stride, column_stride) = result.layout, parts.layout.strides
    first, count = layout.viewed(layout.shape, (*stack, row_stride, column_stride)), parts.layout.shape[-3]
    if count == 1:
        return ASSIGN.plan(device, [first], [layout]).launches_on(parts.argument, result.argument)
    elements = Axes(layout.shape, (first.strides, layout.strides)).merged()
    problem = matmul.Problem.sum_of(layout.dtype, count, part_stride, elements, any_is_wide(parts.layout))
    return [dots_launch(device, problem, only_sums=True).on(*parts.argument, *result.argument)]
