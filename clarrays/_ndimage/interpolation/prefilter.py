"""The recursive filter that turns samples into the coefficients of the spline through them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._codegen import walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, division, launch_shape, pack, round_up
from clarrays._codegen.work import traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import FLOAT64, INT64, DType, is_complex, is_exact, real_part
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._ndimage.arguments import Mode, as_mode, output_dtype, written_to
from clarrays._ndimage.float64 import is_emulated, stored_as, work_of_an_operation
from clarrays._ndimage.interpolation.arguments import as_spline_order, by_parts, working_dtype
from clarrays._ndimage.interpolation.splines import poles_and_gains
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.ordering.searching import where
from clarrays._primitives.map.filling import counting
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch
from clarrays._runtime.programs import program

_Extension: TypeAlias = Literal["mirror", "reflect", "grid-wrap"]
_EXTENSIONS: dict[Mode, _Extension] = {"grid-wrap": "grid-wrap", "reflect": "reflect", "nearest": "reflect"}

_FEWEST_NEIGHBOURS = 8  # lines side by side in memory that are worth reading across
_CPU_CHUNK, _CPU_LANES = 128, 64
_CHUNK_IN_REGISTERS, _CHUNK_IN_A_TILE = 128, 15  # in bytes, and in elements
_EMULATED_CHUNK = 32


@dataclass(frozen=True)
class SplineFilter(Op):
    """Filters the middle axis of three."""

    order: int
    extension: _Extension
    dtype: DType  # of the arithmetic
    result: DType  # the same, but an emulated float64 may be truncated to an integer
    reads_bits: bool  # the input is an emulated float64

    linear_input = 0

    def __str__(self) -> str:
        return "spline_filter"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        result = contiguous(stored_as(self.result, device), inputs[0].shape)
        return Plan(device, inputs, [result], partial(self._launches, device, inputs[0]))

    def _launches(self, device: Device, x: Layout, source: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
        (outer, length, inner), poles = x.shape, poles_and_gains(self.order)
        reach = math.ceil(math.log(np.finfo(self.dtype).eps / 4, max(abs(pole) for pole, _ in poles)))
        is_across, emulates = inner >= _FEWEST_NEIGHBOURS, is_emulated(self.dtype, device)
        if device._capabilities.is_serial:
            chunk, lanes, halo = _CPU_CHUNK, _CPU_LANES if is_across else 1, 0
        elif emulates:  # arithmetic costs more than memory
            chunk, lanes, halo = _EMULATED_CHUNK, 1, 0
        elif is_across:
            chunk, lanes, halo = _CHUNK_IN_REGISTERS // self.dtype.itemsize, 1, 0
        else:
            chunk, lanes, halo = _CHUNK_IN_A_TILE, 1, ceil_div(reach, _CHUNK_IN_A_TILE)
        along = ceil_div(length, chunk) + 2 * halo, (0, 0, chunk, 0)
        across = ceil_div(inner, lanes), (lanes * x.strides[2], lanes, 0, lanes)
        chunks = Axes.of(
            [(outer, (x.strides[0], length * inner, 0, 0)), *([across, along] if halo else [along, across])]
        )

        period = {"mirror": 2 * length - 2, "reflect": 2 * length, "grid-wrap": length}[self.extension]
        bias = round_up(reach + chunk, period)
        wide = chunks.is_wide or any_is_wide(x) or bias + period >= walk.NARROW_LIMIT
        turn = period - (self.extension == "reflect")
        lines = pack([length, inner, *x.strides[1:], period, *division(period, wide), turn, bias], wide)
        items, group = launch_shape(device, chunks.size, chunk)
        built = program(
            device,
            "ndimage/spline_filter",
            poles=poles,
            reach=reach,
            chunk=chunk,
            lanes=lanes,
            halo=halo,
            x=CType(x.dtype),
            out=CType(stored_as(self.result, device)),
            real="Double" if emulates else CType(self.dtype).value,
            reads_bits=self.reads_bits,
            writes_bits=is_emulated(self.result, device),
            wide=wide,
            group_size=group,
        )
        if halo:
            items = ceil_div(chunks.size, group - 2 * halo) * group
        of_a_step = traffic(self.dtype) + 4 * len(poles) * work_of_an_operation(self.dtype, device)
        work = items * lanes * 2 * (chunk + reach) * of_a_step
        kernel = built.kernel("spline_filter_rows" if halo else "spline_filter")
        yield Launch(kernel, items, group, (*source, *out, chunks.walk(wide).struct, lines), work)

    def backward(self, call: Backward) -> None:
        gradient = call.gradient
        if self.extension != "mirror":  # its matrix is symmetric
            call.accumulate(0, bind(self, (gradient,)))
            return
        # Each end occurs once in a period and the other elements twice, so it is symmetric but for that weight.
        positions = counting(gradient.device, gradient.shape[1])[:, None]
        is_end = (positions == 0) | (positions == len(positions) - 1)
        filtered = bind(self, (where(is_end, 2 * gradient, gradient),))
        call.accumulate(0, where(is_end, filtered / 2, filtered))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        (x,) = call.inputs
        return [bind(self, (x.reshape(len(x) * x.shape[1], *x.shape[2:]),)).reshape(x.shape)]


def filtered_axes(x: CLArray, axes: Iterable[int]) -> list[int]:
    """Along the others, the samples are their own coefficients."""
    return [axis for axis in axes if x.size and x.shape[axis] > 1]


def coefficients(x: CLArray, order: int, axes: Iterable[int], mode: Mode, dtype: DType) -> CLArray:
    """Those of the spline through a real `x`, in `dtype`. If there is nothing to filter, it is `x` itself."""
    for done, axis in enumerate(filtered_axes(x, axes)):
        x = _along(axis, x, order, mode, dtype, dtype, reads_bits=done > 0 and is_emulated(dtype, x.device))
    return x


def _along(axis: int, x: CLArray, order: int, mode: Mode, dtype: DType, result: DType, *, reads_bits: bool) -> CLArray:
    op = SplineFilter(order, _EXTENSIONS.get(mode, "mirror"), dtype, result, reads_bits)
    return bind(op, (x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1),)).reshape(x.shape)


def _truncated_coefficients(x: CLArray, order: int, axes: Iterable[int], mode: Mode, dtype: DType) -> CLArray:
    """An integer result is cast after each axis."""
    for axis in axes:
        if filtered_axes(x, [axis]):
            result = FLOAT64 if x.device.has_float64 else INT64
            x = _along(axis, x, order, mode, FLOAT64, result, reads_bits=False)
        x = x.astype(dtype, copy=False)
    return x


def _filtered(name: str, x: CLArray, order: int, axes: Sequence[int], mode: Any, output: Any, dtype: DType) -> CLArray:
    def of_part(part: CLArray) -> CLArray:
        own, result = real_part(dtype), part
        if axes and is_exact(own):
            result = _truncated_coefficients(part, order, axes, as_mode(name, mode), own)
        elif axes:
            result = coefficients(part, order, axes, as_mode(name, mode), working_dtype(part, own))
        return result.astype(own, copy=result is part)

    result = by_parts(of_part(x.real), of_part(x.imag)) if is_complex(x.dtype) else of_part(x)
    return written_to(name, output, result.astype(dtype, copy=False))


def spline_filter1d(input: Any, order: int = 3, axis: int = -1, output: Any = float, mode: str = "mirror") -> CLArray:
    """The coefficients of the spline through each line of `input` along `axis`."""
    name, x = "spline_filter1d", asarray(input)
    order = as_spline_order(name, order)
    dtype = output_dtype(name, output, x, x.shape, needs_complex=is_complex(x.dtype))
    axes = [normalize_axis_index(operator.index(axis), x.ndim)] if order > 1 else []
    return _filtered(name, x, order, axes, mode, output, dtype)


def spline_filter(input: Any, order: int = 3, output: Any = float, mode: str = "mirror") -> CLArray:
    """The coefficients of the spline through `input`, for interpolation with `prefilter=False`."""
    name, x = "spline_filter", asarray(input)
    order = as_spline_order(name, order, lowest=2)
    dtype = output_dtype(name, output, x, x.shape, needs_complex=is_complex(x.dtype))
    return _filtered(name, x, order, range(x.ndim), mode, output, dtype)
