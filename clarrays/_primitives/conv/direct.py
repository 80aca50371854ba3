"""Windows over few channels, where a tile would lie idle: depthwise convolutions, and pooling."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, TypeAlias

from clarrays._codegen.c_types import CType
from clarrays._codegen.fused import Around
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, group_size, pack, round_up
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.dtypes import DType, computed_as, is_complex
from clarrays._core.layout import Layout, Shape
from clarrays._primitives.conv.geometry import (
    Geometry,
    Pass,
    forward_pass,
    read_window,
    stack_of,
    strides_of,
    with_rows,
    written_window,
)
from clarrays._primitives.matmul.forms import dots_launch
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.problem import Problem
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._primitives.matmul.window import Window
from clarrays._runtime import pacing
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.programs import program

# What is made of a window's elements. "argmax" gives a position in space, counted as if space were one axis.
Combines: TypeAlias = Literal["products", "mean", "max", "argmax"]

_PLACES, _MOST_TAPS = 4, 9  # that a work-item takes together
_NEIGHBOURS = 32
_WAIT = 8  # how many operations a lone work-item could do in the time of one term
_ITEMS_PER_COMPUTE_UNIT, _CPU_ITEMS_PER_COMPUTE_UNIT = 512, 64
_SHORTEST_PART, _LONGEST_PART = 8, 4096  # places. A longer loop would round its sum badly


def window_launches(
    device: Device,
    dtype: DType,
    combines: Combines,
    courses: Pass,
    arrays: tuple[Operand, Operand | None, Operand],
    around: Around,
    *,
    is_transposed: bool = False,
    divisor: int = 1,
) -> Iterator[Launch]:
    """One pass from the first array to the last. The one between them has the weights, if there are any."""
    (a, w, out), rank = arrays, len(courses)
    weights = w.layout if w else out.layout.viewed([1] * (rank + 3), [0] * (rank + 3))
    *tap_strides, summed_stride, group_stride, own_stride = weights.strides[-rank - 3 :]
    if is_transposed:
        summed_stride, own_stride = own_stride, summed_stride
    window, stack, phases = read_window(a.layout, courses), stack_of(out.layout, rank), [x.phases for x in courses]
    written = written_window(out.layout, courses)._replace(channels=1)
    channels = Axes(
        out.layout.shape[-2:], ((a.layout.strides[-2], 0), (group_stride, own_stride), out.layout.strides[-2:])
    )
    channels, width, steps = _in_runs(device, dtype, channels)

    # A work-item's places lie above each other, so that they share what they read.
    run = (
        courses[-1].places if rank > 1 else min(ceil_div(_NEIGHBOURS, channels.size), ceil_div(window.places, _PLACES))
    )
    axes = [(size, (*strides, 0, 0)) for size, *strides in _stack_axes(stack, rank, a.layout, weights, out.layout)]
    axes += [(ceil_div(window.places, _PLACES * run), (0, 0, 0, _PLACES * run, 0)), (run, (0, 0, 0, 1, 0))]
    axes += [(size, (0, tap_strides[k], 0, 0, math.prod(phases[k + 1 :]))) for k, size in enumerate(phases)]
    axes += [(size, (*strides, 0, 0)) for size, *strides in zip(channels.shape, *channels.strides, strict=True)]
    pieces = Axes.of(axes).merged()
    wide = pieces.is_wide or window.is_wide or written.is_wide or any_is_wide(a.layout, weights, out.layout)

    first = _factor(device, a, dtype, width, steps[0], [*window.strides, window.channel_stride, *pieces.strides[0]])
    second = w and _factor(device, w, dtype, width, steps[1], [*tap_strides, summed_stride, *pieces.strides[1]])
    product = Product(first, second, CType(out.layout.dtype), dtype, pieces.rank, fused=around.code, window_rank=rank)
    if combines == "argmax":
        product = product._replace(dtype=out.layout.dtype)
    rows, row_of_taps = courses[0].taps, _PLACES * width * math.prod(x.taps for x in courses[1:]) * window.channels
    at_once = pacing.steps_at_once(device, rows, row_of_taps * _WAIT * arithmetic(dtype), pacing.MOST_WORK_OF_AN_ITEM)
    kernel = program(
        device,
        "conv/direct",
        product=product,
        combines=combines,
        resumes=at_once < rows,
        lanes=_PLACES,
        width=width,
        steps=steps,
        wide=wide,
        group_size=group_size(device, _PLACES * width),
    ).kernel(f"window_{combines}")
    start = sum(course.first * stride for course, stride in zip(courses, tap_strides, strict=True))
    sizes = [window.places, run, divisor, start, summed_stride, *(course.taps for course in courses)]
    sizes += [course.period * stride for course, stride in zip(courses, tap_strides, strict=True)]
    structs = window.struct(wide), written.struct(wide), pieces.walk(wide).struct, pack(sizes, wide)
    arguments = *a.argument, *(w.argument if w else ()), *out.argument, *around.inputs, *around.outs, *structs
    group = group_size(device, _PLACES * width)
    launch = partial(Launch, kernel, round_up(pieces.size, group), group)
    work_of_a_row = pieces.size * row_of_taps * _work_of_a_term(dtype)
    if at_once >= rows:
        yield launch(arguments, rows * work_of_a_row)
        return
    nbytes = pieces.size * _PLACES * width * max(dtype.itemsize, 8)
    kept = [Scratch(nbytes) for _ in range(1 if combines == "products" else 2)]
    for row in range(0, rows, at_once):
        end = min(row + at_once, rows)
        yield launch((*arguments, *kept, row, end), (end - row) * work_of_a_row)


def weights_launches(
    device: Device, dtype: DType, geometry: Geometry, x: Operand, y: Operand, w: Operand, around: Around
) -> Iterator[Launch]:
    """Each work-item sums over a part of the places, and a second launch adds the parts."""
    rank, window, total = len(geometry), read_window(x.layout, forward_pass(geometry)), computed_as(dtype)
    y, place_stride = yield from with_rows(device, y, rank)
    stack, result = stack_of(w.layout, rank), w.layout
    channels = Axes(result.shape[-2:], ((x.layout.strides[-2], 0), y.layout.strides[-2:], result.strides[-2:]))
    channels, width, steps = _in_runs(device, dtype, channels)
    chunks = ceil_div(window.taps, _MOST_TAPS)
    lanes = ceil_div(window.taps, chunks)
    parts, length = _parts(device, window, math.prod(stack) * chunks * channels.size)
    # On a GPU the parts take the places in turn, so that neighbours read adjacent memory.
    part_step, place_step = device._capabilities.choose(cpu=(length, 1), gpu=(1, parts))
    axes = [(size, (*strides, 0, 0)) for size, *strides in _stack_axes(stack, rank, x.layout, y.layout, result)]
    axes += [(chunks, (0, 0, 0, 0, lanes)), (parts, (0, 0, result.size, part_step, 0))]
    axes += [(size, (*strides, 0, 0)) for size, *strides in zip(channels.shape, *channels.strides, strict=True)]
    pieces = Axes.of(axes).merged()
    partial_sums = Axes((parts, result.size), ((result.size, 1),))
    wide = pieces.is_wide or window.is_wide or partial_sums.is_wide or any_is_wide(x.layout, y.layout)

    first = _factor(device, x, dtype, width, steps[0], [*window.strides, window.channel_stride, *pieces.strides[0]])
    second = _factor(device, y, dtype, width, steps[1], [place_stride, *pieces.strides[1]])
    product, group = (
        Product(first, second, CType(total), total, pieces.rank, window_rank=rank),
        group_size(device, lanes * width),
    )
    kernel = program(
        device, "conv/weights", product=product, lanes=lanes, width=width, steps=steps, wide=wide, group_size=group
    ).kernel("window_weights")
    sizes = [window.places, length, place_step, place_stride, window.taps, math.prod(result.shape[-2:])]
    sums = ArrayArgument(Scratch(partial_sums.size * total.itemsize))
    structs = window.struct(wide), pieces.walk(wide).struct, pack(sizes, wide)
    work = pieces.size * lanes * width * length * _work_of_a_term(dtype)
    yield Launch(kernel, round_up(pieces.size, group), group, (*x.argument, *y.argument, *sums, *structs), work)

    problem = Problem.sum_of(dtype, parts, result.size, Axes((result.size,), ((1,), (1,))), wide)._replace(
        fused=around.code
    )
    yield dots_launch(device, problem, only_sums=True).on(*sums, *w.argument, *around.inputs, *around.outs)


def _work_of_a_term(dtype: DType) -> int:
    return 2 * arithmetic(dtype) + traffic(dtype)


def _parts(device: Device, window: Window, items_per_part: int) -> tuple[int, int]:
    """How many parts the places are cut into, and how long each is."""
    per_unit = device._capabilities.choose(cpu=_CPU_ITEMS_PER_COMPUTE_UNIT, gpu=_ITEMS_PER_COMPUTE_UNIT)
    length = ceil_div(window.places * items_per_part, per_unit * device.compute_units)
    length = min(max(length, _SHORTEST_PART), _LONGEST_PART)
    return ceil_div(window.places, length), length


def _stack_axes(stack: Shape, rank: int, *layouts: Layout) -> Iterator[Shape]:
    return zip(stack, *(strides_of(layout, stack, rank) for layout in layouts), strict=True)


def _in_runs(device: Device, dtype: DType, channels: Axes) -> tuple[Axes, int, tuple[int, int]]:
    """The channels in runs that a work-item takes together, a run's width, and each input's step along it."""
    channels = channels.merged()
    first, second, written = (strides[-1] for strides in channels.strides)
    widest = device._capabilities.choose(cpu=16, gpu=min(16 // dtype.itemsize, 4))
    if not {first, second} <= {0, 1} or written != 1 or is_complex(dtype):
        return channels, 1, (0, 0)
    width = math.gcd(channels.shape[-1], widest)
    strides = tuple((*row[:-1], row[-1] * width) for row in channels.strides)
    return Axes((*channels.shape[:-1], channels.shape[-1] // width), strides), width, (first, second)


def _factor(device: Device, x: Operand, dtype: DType, width: int, step: int, strides: Sequence[int]) -> Factor:
    is_aligned = not any(number % width for number in (x.alignment, *strides))
    is_vector = step and is_aligned and x.layout.dtype == dtype and not device._capabilities.is_serial
    return Factor.of(x.layout.dtype, dtype, width=width if is_vector else 1)
