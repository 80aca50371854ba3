"""A convolution, its transpose and its weights' gradient, as matrix products that read through a window."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator

from clarrays._codegen.fused import Around
from clarrays._codegen.walk import Axes, any_is_wide
from clarrays._core.dtypes import DType
from clarrays._primitives.conv.geometry import (
    Geometry,
    Pass,
    common_stride,
    forward_pass,
    read_window,
    stack_of,
    strides_of,
    transposed_passes,
    with_rows,
    written_window,
)
from clarrays._primitives.matmul.op import problem_launches
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.problem import Problem, Side
from clarrays._runtime.device import Device
from clarrays._runtime.launches import Launch


def forward_launches(
    device: Device, dtype: DType, geometry: Geometry, x: Operand, w: Operand, y: Operand, around: Around
) -> Iterator[Launch]:
    return _product(device, dtype, forward_pass(geometry), x, w, y, around)


def weights_launches(
    device: Device, dtype: DType, geometry: Geometry, x: Operand, y: Operand, w: Operand, around: Around
) -> Iterator[Launch]:
    return _product(device, dtype, forward_pass(geometry), x, y, w, around, rows_are_taps=True)


def transposed_launches(
    device: Device, dtype: DType, geometry: Geometry, y: Operand, w: Operand, x: Operand, around: Around
) -> Iterator[Launch]:
    passes = transposed_passes(geometry)
    if any(course.first for courses in passes for course in courses):  # a launch can start within a temporary alone
        w = yield from w.copied(device)
    for courses in passes:
        weights = yield from _transposed_weights(device, w, courses)
        is_in_order = all(axis.stride == 1 for axis in geometry)
        yield from _product(device, dtype, courses, y, weights, x, around, has_out_window=not is_in_order)


def _transposed_weights(device: Device, w: Operand, courses: Pass) -> Generator[Launch, None, Operand]:
    """A pass's weights with the axes of a convolution's own, whose outputs are the phases and the inputs of `w`."""
    layout, rank = w.layout, len(courses)
    stack, (inputs, groups, outputs) = stack_of(layout, rank), layout.shape[-3:]
    *strides, input_stride, group_stride, output_stride = layout.strides[len(stack) :]
    taps, phases = [course.taps for course in courses], [course.phases for course in courses]
    tap_strides = [course.period * stride for course, stride in zip(courses, strides, strict=True)]
    own = layout.viewed(
        [*stack, *taps, outputs, groups, *phases, inputs],
        [*layout.strides[: len(stack)], *tap_strides, output_stride, group_stride, *strides, input_stride],
    )
    start = sum(course.first * stride for course, stride in zip(courses, strides, strict=True))
    copy = yield from Operand(own, w.argument._replace(offset=start) if start else w.argument).copied(device)
    shape = *stack, *taps, outputs, groups, math.prod(phases) * inputs
    return copy._replace(layout=own.viewed(shape, [*copy.layout.strides[: len(shape) - 1], 1]))


def _product(
    device: Device,
    dtype: DType,
    courses: Pass,
    a: Operand,
    b: Operand,
    out: Operand,
    around: Around,
    *,
    rows_are_taps: bool = False,
    has_out_window: bool = False,
) -> Iterator[Launch]:
    """`a` is read through the window, and `out` is dense."""
    rank, window = len(courses), read_window(a.layout, courses)
    b, k_stride = yield from with_rows(device, b, rank)
    m, k = (window.taps, window.places) if rows_are_taps else (window.places, window.taps)
    stack, layouts = stack_of(out.layout, rank), [a.layout, b.layout, out.layout]
    strides = [(*strides_of(each, stack, rank), each.strides[-2]) for each in layouts]
    batch = Axes((*stack, out.layout.shape[-2]), (*strides, (0,) * (len(stack) + 1))).merged()
    out_window = written_window(out.layout, courses) if has_out_window else None
    wide = any_is_wide(*layouts) or window.is_wide or bool(out_window and out_window.is_wide)
    out_stride = common_stride(out.layout, slice(-rank - 3, -2)) or 0
    left = Side(a.layout.dtype, m, 0, 0, out_stride, window, rows_are_taps)
    right = Side(b.layout.dtype, b.layout.shape[-1], b.layout.strides[-1], k_stride, 1)
    problem = Problem(dtype, dtype, left, right, k, k, batch, wide, fused=around.code, out_window=out_window)
    operands = a.argument, b.argument, out.argument
    yield from problem_launches(device, problem, operands, (a.alignment, b.alignment), around)
